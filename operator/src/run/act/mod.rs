//! Everything that the run controller reads from and writes to the cluster.

mod collect;
mod finish;
mod launch;
mod referents;
mod start;
mod store;
mod usage;

use std::{sync::Arc, time::Duration};

use assay_crds::{BenchmarkRun, benchmark_run::RunStatus, outcome::Verdict};
pub use finish::finish;
use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    api::{DeleteParams, Preconditions},
};
pub use start::start;
pub use usage::would_skip_all;

use super::{
    Context,
    decide::{self, Decisions, Memory, Next, Observed, Target, after, conclude},
};
use crate::{
    cache::{AgentPod, Owner},
    runtime::{Error, cache::View, write},
};

/// Requests that one pass has under way at a time.
const CONCURRENT_REQUESTS: usize = 16;
/// A pass does no more than this many things of a kind, so that status keeps up and other runs get their turn.
const BATCH: usize = 128;
/// Status is written at most this often, except when the run finishes.
const STATUS_INTERVAL: Duration = Duration::from_secs(1);

pub async fn observe(context: &Context, run: &BenchmarkRun) -> Result<Observed, Error> {
    let group = Owner::group_of(run);
    let mut pods = context.caches.pods.group(&group);
    let mut targets = Vec::new();
    for stored in context.caches.reports.group(&group).into_values() {
        let mut target = Target { node: context.caches.node(&stored.record.node), stored, pod: None };
        if let Some(attempt) = target.open_attempt() {
            let is_own = |pod: &Arc<AgentPod>| attempt.pod_uid.as_deref() == Some(&pod.uid);
            target.pod = if pods.get(&*attempt.pod).is_some_and(is_own) {
                pods.remove(&*attempt.pod)
            } else {
                // The watch may be behind, and only the API server can say that the pod is gone.
                let live = write::api_beside::<Pod>(&context.operator.client, run).get_opt(&attempt.pod).await?;
                live.map(|pod| Arc::new(AgentPod::of(pod))).filter(is_own)
            };
        }
        targets.push(target);
    }
    Ok(Observed { targets, strays: pods.into_values().collect() })
}

/// Does what was decided. One target's error holds up no other. Returns when to come back for what is left.
pub async fn carry_out(
    context: &Context,
    run: &BenchmarkRun,
    observed: &Observed,
    decisions: &Decisions,
    memory: &mut Memory,
    now: Timestamp,
) -> Result<Option<Timestamp>, Error> {
    let swept = sweep(context, run, &observed.strays).await;

    let unreadable = memory.unreadable.clone();
    let work = observed.targets.iter().zip(&decisions.next);
    let endings =
        work.filter(|(_, next)| matches!(next, Next::Close(_) | Next::Collect(_) | Next::Inspect | Next::Withdraw(_)));
    let mut notes = as_they_end(endings.take(BATCH).map(async |(target, next)| match next {
        Next::Close(outcome) => {
            let record = conclude::close(&target.stored.record, outcome.clone(), now);
            store::save(context, run, target, record).await.map(|_| None)
        }
        Next::Collect(fault) => collect::collect(context, run, target, fault.clone(), &unreadable, now).await,
        Next::Withdraw(cores) => launch::withdraw(context, run, target, *cores).await,
        _ => collect::inspect(context, run, target).await,
    }));
    let mut ended = Ok(());
    while let Some(note) = notes.next().await {
        ended = ended.and(note.map(|note| collect::remember(run, note, memory, now)));
    }

    let launches: Vec<_> = decisions.launches(observed).take(BATCH).collect();
    // A pod on a dead node never goes, so there is no use in waiting for its share of a quota.
    let is_leaving = |pod: &Arc<AgentPod>| pod.gone_by.is_none_or(|due| now < after(due, Duration::from_secs(30)));
    let any_pod = observed.targets.iter().any(|target| target.pod.is_some()) || observed.strays.iter().any(is_leaving);
    let launched = launch::launch_all(context, run, &launches, any_pod, memory, now).await;

    ended.and(swept).and(launched)?;
    Ok(decisions.next.iter().any(|next| !matches!(next, Next::Done | Next::Wait { .. })).then_some(now))
}

/// When the status may be written again, if not yet.
pub fn status_due(memory: &Memory, now: Timestamp) -> Option<Timestamp> {
    memory.status_written.map(|written| after(written, STATUS_INTERVAL)).filter(|due| now < *due)
}

/// Writes the status if it changed.
pub async fn publish(
    context: &Context,
    run: &BenchmarkRun,
    status: RunStatus,
    memory: &mut Memory,
    now: Timestamp,
) -> Result<(), Error> {
    if run.status.as_ref() == Some(&status) {
        return Ok(());
    }
    write_status(context, run, &status).await?;
    memory.status_written = Some(now);
    Ok(())
}

async fn write_status(context: &Context, run: &BenchmarkRun, status: &RunStatus) -> Result<(), Error> {
    let wrote = write::status(&context.operator.client, run, run.status.as_ref(), status).await?;
    if wrote {
        write::caught_up(&context.runs, run).await;
    }
    if !wrote || super::phase(run) == status.phase {
        return Ok(());
    }
    let (events, message) = (&context.operator.events, &*status.message);
    tracing::info!(phase = ?status.phase, verdict = status.verdict.map(|verdict| verdict.to_string()), "{message}");
    match status.verdict {
        None => events.normal(run, "Started", &format!("Target nodes: {}", status.counts.total)).await,
        Some(Verdict::Pass) => events.normal(run, "Passed", message).await,
        Some(Verdict::Fail) => events.warning(run, "Failed", message).await,
        Some(Verdict::NoVerdict) => events.warning(run, "NoVerdict", message).await,
    }
    Ok(())
}

/// Looks after a finished run. Returns when its TTL ends.
pub async fn retire(context: &Context, run: &BenchmarkRun, now: Timestamp) -> Result<Option<Timestamp>, Error> {
    let pods: Vec<Arc<AgentPod>> = context.caches.pods.group(&Owner::group_of(run)).into_values().collect();
    sweep(context, run, &pods).await?;
    let finished_at = run.status.as_ref().and_then(|status| status.finished_at.as_ref());
    let ttl = run.spec.ttl_seconds_after_finished.map(|seconds| Duration::from_secs(seconds.into()));
    let expiry = finished_at.zip(ttl).map(|(finished_at, ttl)| after(finished_at.0, ttl));
    if expiry.is_some_and(|expiry| expiry <= now) {
        // By version, in case the TTL has just been lengthened.
        let params = DeleteParams::background()
            .preconditions(Preconditions { uid: run.uid(), resource_version: run.resource_version() });
        write::api_beside::<BenchmarkRun>(&context.operator.client, run).delete(&run.name_any(), &params).await?;
        return Ok(None);
    }
    write_status(context, run, &decide::status::reobserved(run, now)).await?;
    Ok(expiry)
}

async fn sweep(context: &Context, run: &BenchmarkRun, strays: &[Arc<AgentPod>]) -> Result<(), Error> {
    let live = strays.iter().filter(|pod| !pod.terminating);
    concurrently(live.map(|pod| delete_pod(context, run, &pod.name, &pod.uid))).await.into_iter().collect()
}

async fn delete_pod(context: &Context, run: &BenchmarkRun, name: &str, uid: &str) -> Result<(), Error> {
    let params =
        DeleteParams::default().preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
    match write::api_beside::<Pod>(&context.operator.client, run).delete(name, &params).await.map_err(Error::from) {
        Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
        _ => Ok(()),
    }
}

fn concurrently<T>(work: impl Iterator<Item = impl Future<Output = T>>) -> impl Future<Output = Vec<T>> {
    stream::iter(work.collect::<Vec<_>>()).buffered(CONCURRENT_REQUESTS).collect()
}

/// For results that are too large to be held all at once.
fn as_they_end<T>(work: impl Iterator<Item = impl Future<Output = T>>) -> impl Stream<Item = T> + Unpin {
    stream::iter(work.collect::<Vec<_>>()).buffer_unordered(CONCURRENT_REQUESTS)
}
