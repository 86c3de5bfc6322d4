//! Makes the requests that were decided on. What comes of them goes into the state, for the next decision.

use assay_crds::{BenchmarkRun, benchmark_report::NodeRecord};
use futures::{Stream, StreamExt, stream};

use super::{
    cluster::Cluster,
    decide::{Action, PodId, Task, Work},
    report::{
        self,
        collection::{Collection, Fetched, Judged},
        conclude,
        references::References,
        size::{self, Room},
    },
    state::{Applied, Lookup, RefusedPod, State, is_lasting},
};
use crate::{
    attempt::launch::{Launch, Refusal},
    cache::ReportView,
    runtime::Error,
};

/// Requests that one reconcile has under way at a time.
const CONCURRENT_REQUESTS: usize = 16;

/// One unit's error holds up no other. Gives the first error that the run's status will not explain.
pub async fn apply(cluster: &impl Cluster, run: &BenchmarkRun, work: Work, state: &mut State) -> Result<(), Error> {
    let mut result = Ok(());
    let mut deletes =
        as_they_end(work.deletes, async |pod: PodId| cluster.delete_pod(&pod.name, &pod.uid).await.map(|()| pod.uid));
    while let Some(deleted) = deletes.next().await {
        result = result.and(deleted.map(|uid| _ = state.deleted.insert(uid)));
    }

    let requests = Requests { cluster, run, is_quota_full: false.into() };
    let mut tasks = as_they_end(work.tasks, async |task: Task| {
        (requests.perform(task.report.as_deref(), task.action).await, task.unit)
    });
    while let Some((applied, unit)) = tasks.next().await {
        // A node is claimed while its pod is made, and after that only under a UID that was stored.
        let pod_uid = if let Ok(Applied::Launched { pod_uid }) = &applied { Some(pod_uid.clone()) } else { None };
        cluster.settle_launch(&unit, pod_uid);
        match applied {
            Ok(applied) => state.note(&run.spec, unit, applied, cluster.now()),
            Err(error) => {
                state.note_failure(unit, &error, cluster.now());
                result = result.and(if is_lasting(&error) { Ok(()) } else { Err(error) });
            }
        }
    }
    if work.compares_peers {
        state.peers.compare(&run.spec);
    }
    result
}

/// Results are taken one by one, since together they are too large to hold.
fn as_they_end<T, F: Future>(work: Vec<T>, start: impl FnMut(T) -> F) -> impl Stream<Item = F::Output> + Unpin {
    stream::iter(work.into_iter().map(start).collect::<Vec<F>>()).buffer_unordered(CONCURRENT_REQUESTS)
}

struct Requests<'a, C> {
    cluster: &'a C,
    run: &'a BenchmarkRun,
    is_quota_full: std::sync::atomic::AtomicBool,
}

impl<C: Cluster> Requests<'_, C> {
    async fn perform(&self, report: Option<&ReportView>, action: Action) -> Result<Applied, Error> {
        // A cancel must not wait for what was decided before it.
        if self.cluster.has_newer_spec() {
            return Ok(Applied::Skipped);
        }
        Ok(match action {
            Action::Launch { launch, record, beside_own_pods } => {
                self.launch(report, launch, record, beside_own_pods).await?
            }
            Action::FindPod(PodId { name, uid }) => {
                let found = self.cluster.find_pod(&name).await?.filter(|pod| pod.uid == uid).map(Into::into);
                Applied::LookedUp(Box::new(Lookup { uid, found, at: self.cluster.now() }))
            }
            Action::Wait(record) => self.write(report, &record).await.map(|()| Applied::Waiting)?,
            Action::End { record, pod, most_cores } => {
                self.write(report, &record).await?;
                Applied::Ended { record: Box::new(record), deleted: self.delete(pod).await, most_cores }
            }
            Action::Collect(collection) => self.collect(report, &collection).await?,
            Action::ReadForPeers => {
                self.read(report).await?.map_or(Applied::Skipped, |record| Applied::ReadForPeers(Box::new(record)))
            }
            Action::Revise(standing, room) => {
                self.rewrite(report, room, |record| conclude::among_peers(record, &standing)).await?;
                Applied::Revised
            }
            Action::Compact(room) => self.rewrite(report, room, |record| record).await.map(|()| Applied::Compacted)?,
            Action::FailForBreakdown(failure, room) => {
                self.rewrite(report, room, |record| NodeRecord { outcome: Some(failure), ..record }).await?;
                Applied::Skipped
            }
            Action::RecordVerdict(result) => {
                self.cluster.record_verdict(&result).await.map(|()| Applied::VerdictRecorded(result.stage))?
            }
        })
    }

    async fn launch(
        &self,
        report: Option<&ReportView>,
        launch: Launch,
        mut record: NodeRecord,
        beside_own_pods: bool,
    ) -> Result<Applied, Error> {
        use std::sync::atomic::Ordering::Relaxed;
        if self.is_quota_full.load(Relaxed) {
            return Ok(Applied::Skipped);
        }
        let created = self.cluster.create_pod(&launch).await;
        let mut attempt = launch.attempt;
        let uid = match created {
            Ok(uid) => uid,
            Err(Error::Kube(kube::Error::Api(status))) if let Some(refusal) = Refusal::of(&status) => {
                self.is_quota_full.fetch_or(refusal == Refusal::OverQuota, Relaxed);
                let other =
                    if refusal == Refusal::NameTaken { self.cluster.find_pod(&attempt.pod).await? } else { None };
                let message = status.message.into();
                let other = other.map(Into::into);
                let refused = RefusedPod { attempt, refusal, message, beside_own_pods, other, at: self.cluster.now() };
                return Ok(Applied::Refused(Box::new(refused)));
            }
            Err(error) => return Err(error),
        };
        let pod = PodId { name: attempt.pod.to_string(), uid };
        attempt.pod_uid = Some(pod.uid.as_str().into());
        record.attempts.push(attempt);
        match self.write(report, &record).await {
            Ok(()) => Ok(Applied::Launched { pod_uid: pod.uid }),
            Err(error) => {
                // The write is known not to have happened, so nothing would ever read this pod's report.
                self.delete(Some(pod).filter(|_| error.code().is_some())).await;
                Err(error)
            }
        }
    }

    async fn collect(&self, report: Option<&ReportView>, collection: &Collection) -> Result<Applied, Error> {
        let fetched = self.fetch(report, collection).await?;
        Ok(match collection.judge(&self.run.spec, fetched) {
            Judged::Unreadable => Applied::Unreadable,
            Judged::Inspected(steps, None) => Applied::Inspected(steps),
            Judged::Inspected(steps, Some(record)) => {
                self.store(report, record, collection.room).await.map(|_| Applied::Inspected(steps))?
            }
            Judged::Ended(record) => {
                let record = Box::new(self.store(report, record, collection.room).await?);
                Applied::Ended { record, deleted: self.delete(collection.delete.clone()).await, most_cores: None }
            }
        })
    }

    /// The logs come last, so that they are not held while anything else is awaited.
    async fn fetch(&self, report: Option<&ReportView>, collection: &Collection) -> Result<Fetched, Error> {
        let Collection { sources, room, .. } = collection;
        let references =
            References { targets: room.targets, is_own_baseline: sources.is_own_baseline, ..References::default() };
        let mut fetched = Fetched { references, ..Fetched::default() };
        if let Some(baseline) = &sources.baseline_report {
            fetched.references.baseline = self.cluster.read_report(baseline).await?.and_then(|record| record.evidence);
        }
        if let Some(control) = &sources.control_run {
            fetched.references.calibration = self.cluster.read_calibration(control).await?;
        }
        let inspected = report.filter(|report| report.has_evidence && collection.may_need_stored_evidence());
        fetched.stored = self.read(inspected).await?.and_then(|record| record.evidence);
        if let Some((pod, _)) = &collection.read {
            if let Some(container) = collection.container_at_fault() {
                fetched.tail = self.cluster.read_tail(pod, container).await.ok();
            }
            fetched.logs = self.cluster.read_steps(pod).await;
        }
        Ok(fetched)
    }

    async fn read(&self, report: Option<&ReportView>) -> Result<Option<NodeRecord>, Error> {
        let Some(report) = report else { return Ok(None) };
        self.cluster.read_report(&report.name).await
    }

    async fn rewrite(
        &self,
        report: Option<&ReportView>,
        room: Room,
        change: impl FnOnce(NodeRecord) -> NodeRecord,
    ) -> Result<(), Error> {
        let Some(record) = self.read(report).await? else { return Ok(()) };
        self.store(report, change(record), room).await.map(drop)
    }

    /// Gives what was stored, with its evidence plain.
    async fn store(&self, report: Option<&ReportView>, record: NodeRecord, room: Room) -> Result<NodeRecord, Error> {
        let mut record = size::trimmed(record, room);
        record.compressed_evidence = size::compressed(&record, room);
        let plain = record.evidence.take_if(|_| record.compressed_evidence.is_some());
        let written = self.write(report, &record).await;
        record = NodeRecord { evidence: record.evidence.or(plain), compressed_evidence: None, ..record };
        match written {
            // A report is untrusted, and the API server may refuse what is in it.
            Err(error) if matches!(error.code(), Some(400 | 413 | 422)) && record.evidence.is_some() => {
                let record = size::without_evidence(record, &error.to_string());
                self.write(report, &record).await.map(|()| record)
            }
            written => written.map(|()| record),
        }
    }

    async fn write(&self, report: Option<&ReportView>, record: &NodeRecord) -> Result<(), Error> {
        self.cluster.write_report(report, record).await?;
        if let Some((reason, note)) = report::event(report.map(|report| &report.record), record) {
            self.cluster.warn(reason, &note).await;
        }
        Ok(())
    }

    /// Gives the UID of a pod that was deleted. One that was not is a stray in the next reconcile.
    async fn delete(&self, pod: Option<PodId>) -> Option<String> {
        let PodId { name, uid } = pod?;
        self.cluster.delete_pod(&name, &uid).await.ok().map(|()| uid)
    }
}
