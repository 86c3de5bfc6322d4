//! What a TenantSLO's status says of its namespace's workloads: which wait, which missed, and which cannot be seen.

use std::collections::{BTreeMap, HashMap};

use assay_crds::{
    conditions,
    tenant_slo::{Indicator, Objective, Queue, Reason, SloStatus, TenantSLO, WORKLOADS_WATCHED, WorkloadNote},
};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{
    facts::Why,
    meters::{Miss, Missed},
    namespace::Namespace,
    reads::Reads,
    tracker::{Tracker, Unwatched},
};

/// A shorter wait is not worth two writes.
const SHORTEST: SignedDuration = SignedDuration::from_secs(4);

#[derive(Debug, Default)]
pub struct Digest {
    /// `None` until every watch has had its first answer.
    unwatched: Option<Unwatched>,
    /// The namespaces whose figures are current.
    tenants: HashMap<String, Own>,
}

#[derive(Debug)]
struct Own {
    queue: Option<Queue>,
    misses: BTreeMap<Reads, Vec<Miss>>,
}

/// The part of one status that comes from a [`Digest`].
#[derive(Debug, Default, PartialEq)]
pub struct Shown {
    pub queue: Option<Queue>,
    /// For each objective, in the spec's order.
    pub misses: Vec<Vec<WorkloadNote>>,
    /// The reason and message, while a kind cannot be watched.
    pub unwatched: Option<(String, String)>,
}

impl Digest {
    pub fn of(tracker: &Tracker, now: Timestamp) -> Self {
        let current = tracker.meters.tenants.iter().filter(|(name, _)| tracker.is_current(name));
        let tenants = current.map(|(name, tenant)| {
            let namespace = tracker.namespaces.get(name).filter(|_| !tenant.waits.is_empty());
            (name.clone(), Own { queue: namespace.and_then(|it| queue(it, now)), misses: tenant.misses() })
        });
        Self { unwatched: tracker.unwatched(now), tenants: tenants.collect() }
    }

    /// What is not known now stays as the status has it, so that a restart of the operator writes nothing.
    pub fn shown(&self, slo: &TenantSLO) -> Shown {
        let before = Shown::by(slo);
        let own = self.tenants.get(&slo.namespace().unwrap_or_default());
        let objectives = || slo.spec.objectives.iter();
        let has_queue_time = objectives().any(|objective| matches!(objective.indicator, Indicator::QueueTime(_)));
        let misses = objectives().zip(before.misses).map(|(objective, earlier)| misses(objective, own, earlier));
        let unwatched = self.unwatched.as_ref().map_or(before.unwatched, explain);
        Shown {
            queue: own.map_or(before.queue, |own| own.queue.clone()).filter(|_| has_queue_time),
            misses: misses.collect(),
            unwatched: unwatched.filter(|_| objectives().any(|objective| objective.indicator.needs_workloads())),
        }
    }
}

impl Shown {
    /// What the status says now.
    pub fn by(slo: &TenantSLO) -> Self {
        let none = SloStatus::default();
        let status = slo.status.as_ref().unwrap_or(&none);
        let misses = |objective: &Objective| {
            let line = status.objectives.iter().find(|line| line.name == objective.name.as_str());
            line.map(|line| line.misses.clone()).unwrap_or_default()
        };
        let unwatched = status.conditions.iter().find(|it| it.type_ == WORKLOADS_WATCHED);
        Self {
            queue: status.queue.clone(),
            misses: slo.spec.objectives.iter().map(misses).collect(),
            unwatched: unwatched.map(|condition| (condition.reason.clone(), condition.message.clone())),
        }
    }
}

fn queue(namespace: &Namespace, now: Timestamp) -> Option<Queue> {
    let waits = namespace.workloads.values().filter_map(|workload| Some((workload.wait()?.began, &workload.members)));
    let mut waits: Vec<_> = waits.filter(|(began, _)| *began + SHORTEST <= now).collect();
    let waiting = waits.len() as u32;
    // Names are looked up only for those that can be among the longest.
    waits.sort_unstable_by_key(|(began, _)| *began);
    let last = waits.get(Queue::LISTED - 1).or(waits.last())?.0;
    let mut longest: Vec<_> = waits.iter().take_while(|(began, _)| *began <= last).collect();
    longest.sort_by_cached_key(|(began, members)| (*began, members.name()));
    let listed = longest.into_iter().take(Queue::LISTED);
    Some(Queue { waiting, longest: listed.map(|(began, it)| note(it.name(), *began, it.obstacle())).collect() })
}

fn note(workload: &str, at: Timestamp, Why { reason, message }: Why) -> WorkloadNote {
    WorkloadNote { workload: workload.into(), at: conditions::time(at), reason, message }
}

fn misses(objective: &Objective, own: Option<&Own>, mut all: Vec<WorkloadNote>) -> Vec<WorkloadNote> {
    let indicator = &objective.indicator;
    let recent = own.zip(Reads::by(indicator)).and_then(|(own, reads)| own.misses.get(&reads));
    for Miss { at, workload, what, why } in recent.into_iter().flatten() {
        // Where an objective lists causes, the reason is one of them, and the controller's own goes into the message.
        let cause = match (what, indicator) {
            (Missed::Failure(cause), Indicator::JobCompletion(spec)) if spec.causes().contains(cause) => {
                cause.to_string()
            }
            (Missed::Eviction(cause), Indicator::Preemption(spec)) if spec.causes().contains(cause) => {
                cause.to_string()
            }
            (Missed::Threshold, _) => {
                all.push(note(workload, *at, why.clone()));
                continue;
            }
            _ => continue,
        };
        let words = [&*why.reason, &*why.message].into_iter().filter(|words| !words.is_empty());
        all.push(note(workload, *at, Why::new(&cause, &words.collect::<Vec<&str>>().join(": "))));
    }
    all.retain(|_| indicator.counts_workloads());
    all.sort_by(|a, b| (&b.at, &a.workload).cmp(&(&a.at, &b.workload)));
    all.dedup_by(|a, b| (&a.at, &a.workload) == (&b.at, &b.workload));
    all.truncate(WorkloadNote::MISSES);
    all
}

fn explain(Unwatched { forbidden, failing }: &Unwatched) -> Option<(String, String)> {
    let (reason, message) = if !forbidden.is_empty() {
        let kinds = forbidden.join(", ");
        (
            Reason::WatchForbidden,
            format!(
                "The operator may not list and watch {kinds}, so it cannot count such workloads. The platform team must add that to its ClusterRole."
            ),
        )
    } else if !failing.is_empty() {
        let kinds = failing.join(", ");
        (
            Reason::WatchFailing,
            format!(
                "The operator's watch of {kinds} keeps failing, so it cannot count such workloads. Its log has the cause."
            ),
        )
    } else {
        return None;
    };
    Some((reason.to_string(), message))
}
