//! Follows each GPU workload, a Job or a pod that has none, from its creation to its end.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use assay_crds::tenant_slo::FailureCause;
use jiff::Timestamp;
use kube::runtime::watcher::Event;

use super::{
    health::Recorded,
    meters::{Meters, Wait},
    objects::{Job, JobEnd, JobFacts, Pod, PodFacts},
};
use crate::runtime::watch::Change;

/// How long the watches get to bring news before their silence is believed. Stored times are also cut to seconds.
const LAG: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct Tracker {
    pub meters: Meters,
    /// By the UID of the Job or the lone pod.
    workloads: HashMap<String, Workload>,
    pods: Watch,
    jobs: Watch,
    last_tick: Option<Timestamp>,
}

/// Which objects of one kind exist.
#[derive(Debug, Default)]
struct Watch {
    current: bool,
    lists: u64,
    /// The namespaces that have more objects than are kept.
    incomplete: HashSet<String>,
    /// For each object's UID: its workload's, and the last list that it was seen in or after.
    known: HashMap<String, (String, u64)>,
}

#[derive(Debug, Default)]
struct Workload {
    namespace: String,
    /// How many pods end the wait. Not known while a Job's pods have been seen and the Job has not.
    full_set: Option<usize>,
    wait: Option<Wait>,
    /// Boxed, since the smallest map has room for four and most workloads have one.
    pods: HashMap<String, Box<PodFacts>>,
    /// From the newest pod that went wrong, kept after that pod is deleted.
    failure: Option<(Timestamp, FailureCause)>,
    end: Ending,
    /// Whether the Job or the lone pod exists.
    exists: bool,
}

#[derive(Debug, Default)]
enum Ending {
    #[default]
    NotYet,
    /// Waiting for the last news of its pods, which holds the cause.
    Seen {
        noticed: Timestamp,
        at: Timestamp,
        how: JobEnd,
    },
    Counted,
}

impl Watch {
    /// Gives the object that the change brings, and the UIDs of those that are gone.
    fn take<K: kube::Resource>(&mut self, change: Change<K>) -> (Option<K>, Vec<String>) {
        match change {
            Change::Gap => self.current = false,
            Change::Ignored(_) => {}
            Change::Gone(metadata) => return (None, metadata.uid.into_iter().collect()),
            Change::Complete { namespace, is_complete: true } => _ = self.incomplete.remove(&namespace),
            Change::Complete { namespace, is_complete: false } => _ = self.incomplete.insert(namespace),
            Change::Event(Event::Init) => {
                self.current = false;
                self.lists += 1;
                self.incomplete.clear();
            }
            Change::Event(Event::InitApply(object) | Event::Apply(object)) => return (Some(object), Vec::new()),
            Change::Event(Event::Delete(object)) => {
                let uid = object.meta().uid.clone();
                return (Some(object), uid.into_iter().collect());
            }
            Change::Event(Event::InitDone) => {
                self.current = true;
                let missing = self.known.iter().filter(|(_, (_, list))| *list < self.lists);
                return (None, missing.map(|(uid, _)| uid.clone()).collect());
            }
        }
        (None, Vec::new())
    }

    /// An object stays with the workload that it was first seen in, so a pod that is orphaned does not wait again.
    fn note(&mut self, uid: &str, workload: &str) -> String {
        let entry = self.known.entry(uid.to_owned()).or_insert_with(|| (workload.to_owned(), 0));
        entry.1 = self.lists;
        entry.0.clone()
    }
}

impl Tracker {
    /// Whether both watches have listed and are unbroken.
    pub fn is_current(&self) -> bool {
        self.pods.current && self.jobs.current
    }

    /// The namespaces whose figures would leave some of their workloads out.
    pub fn incomplete(&self) -> HashSet<String> {
        &self.pods.incomplete | &self.jobs.incomplete
    }

    pub fn on_pod(&mut self, change: Change<Pod>, gpus: &[String]) {
        let (pod, gone) = self.pods.take(change);
        if let Some(pod) = pod.and_then(|pod| pod.facts(gpus)) {
            let key = self.pods.note(&pod.uid, pod.job_uid.as_ref().unwrap_or(&pod.uid));
            let alone = key == pod.uid;
            self.workloads.entry(key).or_default().see_pod(pod, alone, &mut self.meters);
        }
        for (uid, (key, _)) in gone.iter().filter_map(|uid| self.pods.known.remove_entry(uid)) {
            if let Some(workload) = self.workloads.get_mut(&key) {
                workload.pods.remove(&uid);
                workload.exists &= key != uid;
            }
        }
    }

    pub fn on_job(&mut self, change: Change<Job>, gpus: &[String], now: Timestamp) {
        let (job, gone) = self.jobs.take(change);
        if let Some(job) = job.and_then(|job| job.facts(gpus)) {
            let key = self.jobs.note(&job.uid, &job.uid);
            self.workloads.entry(key).or_default().see_job(&job, now);
            self.workloads.entry(job.uid).or_default().end_wait_if_placed(&mut self.meters);
        }
        for (key, _) in gone.iter().filter_map(|uid| self.jobs.known.remove(uid)) {
            self.workloads.entry(key).or_default().exists = false;
        }
    }

    /// Lets time pass. Without current watches, a wait that seems to go on may have ended.
    pub fn tick(&mut self, verdict: impl Fn(&str) -> Option<Recorded>, now: Timestamp) {
        let since_last = self.last_tick.replace(now).and_then(|last| Duration::try_from(now.duration_since(last)).ok());
        if !self.is_current() {
            return;
        }
        self.workloads.retain(|_, workload| workload.advance(now - LAG, &mut self.meters));
        // Nothing is known of a long pause between two ticks.
        let passed = since_last.unwrap_or_default().min(LAG);
        for pod in self.workloads.values().flat_map(|workload| workload.pods.values()) {
            if let (Some((node, gpus)), Some(placed)) = (&pod.holding, pod.scheduled) {
                self.meters.held(&pod.namespace, passed * *gpus, placed, || verdict(node));
            }
        }
    }

    /// The namespace and length so far of each wait in progress.
    pub fn waiting(&self, now: Timestamp) -> impl Iterator<Item = (&str, Duration)> {
        self.workloads.values().filter_map(move |it| Some((it.namespace.as_str(), it.wait.as_ref()?.length(now))))
    }

    /// The namespace of each running pod.
    pub fn running(&self) -> impl Iterator<Item = &str> {
        self.workloads
            .values()
            .flat_map(|it| it.pods.values())
            .filter(|pod| pod.running)
            .map(|pod| pod.namespace.as_str())
    }
}

impl Workload {
    fn see_pod(&mut self, pod: PodFacts, alone: bool, meters: &mut Meters) {
        if alone && self.full_set.is_none() {
            self.full_set = Some(1);
            self.wait = Some(Wait::new(pod.created));
            self.exists = true;
        }
        if alone && pod.failed && pod.scheduled.is_none() {
            self.wait = None;
        }
        // Among pods of the same age, one that names a cause outranks one that only failed.
        let rank = |(created, cause): (Timestamp, FailureCause)| (created, cause != FailureCause::Other);
        let own = pod.failure.map(|cause| (pod.created, cause));
        self.failure = self.failure.into_iter().chain(own).max_by_key(|failure| rank(*failure));
        self.namespace.clone_from(&pod.namespace);
        self.pods.insert(pod.uid.clone(), Box::new(pod));
        self.end_wait_if_placed(meters);
    }

    fn see_job(&mut self, job: &JobFacts, now: Timestamp) {
        // A Job that had run before it was first seen ended its wait then, and may have been counted by a predecessor.
        if self.full_set.is_none() && !job.has_run && job.end.is_none() {
            self.wait = Some(Wait::new(job.created));
        }
        self.full_set = Some(job.full_set);
        self.exists = true;
        self.namespace.clone_from(&job.namespace);
        if let (Ending::NotYet, Some((at, how))) = (&self.end, job.end) {
            self.end = Ending::Seen { noticed: now, at, how };
        }
    }

    fn end_wait_if_placed(&mut self, meters: &mut Meters) {
        let Some(full_set) = self.full_set.filter(|full_set| self.wait.is_some() && self.pods.len() >= *full_set)
        else {
            return;
        };
        // A failed pod and its replacement are not two of a set.
        let members = self.pods.values().filter(|pod| !pod.failed || full_set == 1);
        let mut placed: Vec<Timestamp> = members.filter_map(|pod| pod.scheduled).collect();
        placed.sort_unstable();
        if let Some(&at) = placed.get(full_set - 1)
            && let Some(wait) = self.wait.take()
        {
            meters.scheduled(&self.namespace, wait, at);
        }
    }

    /// Counts what is certain to have happened by `certain`. Says whether the workload must be kept.
    fn advance(&mut self, certain: Timestamp, meters: &mut Meters) -> bool {
        let ended = if let Ending::Seen { at, .. } = self.end { at } else { certain };
        // One that was withdrawn within the threshold is neither good nor bad.
        if let Some(wait) = self.wait.as_mut().filter(|_| self.exists) {
            meters.still_waiting(&self.namespace, wait, certain.min(ended));
        }
        if let Ending::Seen { noticed, at, how } = self.end
            && noticed <= certain
        {
            let failure = match how {
                JobEnd::Complete => None,
                JobEnd::PastDeadline => Some(FailureCause::Deadline),
                JobEnd::Failed => Some(self.failure.map_or(FailureCause::Other, |(_, cause)| cause)),
            };
            meters.job_ended(&self.namespace, at, failure);
            self.end = Ending::Counted;
            self.wait = None;
        }
        self.wait.take_if(|_| !self.exists);
        self.exists || !self.pods.is_empty() || matches!(self.end, Ending::Seen { .. })
    }
}
