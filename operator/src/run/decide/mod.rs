//! Every decision about a run. Nothing here has a client, and the clock comes in as a value.

pub mod admission;
pub mod conclude;
pub mod fit;
pub mod judge;
mod next;
mod permission;
mod pool;
pub mod speaks;
pub mod status;
pub mod targets;

use std::{collections::HashMap, sync::Arc};

pub use admission::is_measurable;
use assay_crds::{
    BenchmarkRun,
    benchmark_report::Attempt,
    benchmark_run::BenchmarkRunSpec,
    outcome::{Outcome, Reason},
};
use assay_report::plan::Allocation;
use jiff::Timestamp;
use kube::ResourceExt;
pub use next::Next;
pub use pool::Pool;
pub use targets::matching;

use super::Settings;
use crate::cache::{AgentPod, NodeView, ReportView};
pub use crate::{
    attempt::{plan, pod},
    runtime::after,
};

/// After so many nodes have ended in the same fault of the cluster, and none otherwise, the rest are not tried.
const EARLY_STOP_NODES: usize = 3;

/// One target as it is now.
#[derive(Clone, Debug)]
pub struct Target {
    pub stored: Arc<ReportView>,
    pub node: Option<Arc<NodeView>>,
    /// The pod of the open attempt, under the UID that the report holds.
    pub pod: Option<Arc<AgentPod>>,
}

pub struct Observed {
    pub targets: Vec<Target>,
    /// Pods that carry the run's label and belong to no open attempt.
    pub strays: Vec<Arc<AgentPod>>,
}

/// What is remembered of a run between passes. Losing it can lengthen a wait or repeat a read, and nothing else.
#[derive(Default)]
pub struct Memory {
    /// By report and obstacle: since when it has kept the node from taking a pod.
    blocked_since: HashMap<String, HashMap<Reason, Timestamp>>,
    /// By pod UID: how many of its steps have been looked at.
    pub inspected: HashMap<String, usize>,
    /// By pod UID: when its log first could not be read, and when last.
    pub unreadable: HashMap<String, (Timestamp, Timestamp)>,
    /// By report: the most cores to ask for, since more were refused.
    pub most_cores: HashMap<String, u16>,
    /// No pod is launched until then, for this reason.
    pub hold: Option<(Timestamp, Outcome)>,
    pub status_written: Option<Timestamp>,
    pub pool: Pool,
}

/// What to do next for each target, in the order of the targets.
pub struct Decisions {
    pub next: Vec<Next>,
    run_deadline: Option<Timestamp>,
}

impl Target {
    pub fn open_attempt(&self) -> Option<&Attempt> {
        self.stored.record.attempts.last().filter(|attempt| attempt.end.is_none())
    }

    /// A node keeps its turn between attempts, so that a fault of the cluster is found before it reaches every node.
    fn has_turn(&self) -> bool {
        self.stored.record.outcome.is_none() && !self.stored.record.attempts.is_empty()
    }
}

impl Decisions {
    pub fn launches<'a>(&'a self, observed: &'a Observed) -> impl Iterator<Item = (&'a Target, Allocation)> {
        observed.targets.iter().zip(&self.next).filter_map(|(target, next)| match next {
            Next::Launch(allocation) => Some((target, *allocation)),
            _ => None,
        })
    }

    pub fn wake(&self) -> Option<Timestamp> {
        let waits = self.next.iter().filter_map(|next| if let Next::Wait { until, .. } = next { *until } else { None });
        waits.chain(self.run_deadline).min()
    }
}

pub fn pass(
    run: &BenchmarkRun,
    settings: &Settings,
    observed: &Observed,
    memory: &mut Memory,
    now: Timestamp,
) -> Decisions {
    let targets = &observed.targets;
    let stop = stop(run, settings, now).or_else(|| early_stop(targets));
    let turns = run.spec.nodes.max_concurrent.of(targets.len());
    let mut free_turns = turns.saturating_sub(targets.iter().filter(|target| target.has_turn()).count());
    let decide = |target: &Target| match next::next(&run.spec, target, stop.as_ref(), memory, now) {
        Next::Launch(_) if !target.has_turn() && free_turns == 0 => {
            Next::wait(Reason::Queued, format!("waits for its turn: maxConcurrent is {turns}."), None)
        }
        Next::Launch(allocation) => {
            free_turns -= usize::from(!target.has_turn());
            Next::Launch(allocation)
        }
        other => other,
    };
    Decisions {
        next: targets.iter().map(decide).collect(),
        run_deadline: run_deadline(run).filter(|deadline| *deadline > now),
    }
}

/// Why the run must end now, whatever its nodes are doing.
pub fn stop(run: &BenchmarkRun, settings: &Settings, now: Timestamp) -> Option<Outcome> {
    if run.spec.cancel {
        return Some(Outcome::no_verdict(Reason::Cancelled, "the run was cancelled."));
    }
    if let Some(total) = run.spec.timeouts.total.filter(|_| run_deadline(run).is_some_and(|deadline| deadline <= now)) {
        return Some(Outcome::no_verdict(Reason::RunTimedOut, format!("the run reached timeouts.total ({total}).")));
    }
    // On every pass, since the operator's settings can change while a run lasts.
    permission::check(&run.spec, &run.namespace().unwrap_or_default(), settings)
        .err()
        .map(|refusal| Outcome::no_verdict(Reason::NotPermitted, refusal))
}

/// How many nodes share the run's risk of a false alarm, and its room for evidence.
pub fn target_count(run: &BenchmarkRun) -> usize {
    run.status.as_ref().map_or(1, |status| status.counts.total as usize)
}

fn run_deadline(run: &BenchmarkRun) -> Option<Timestamp> {
    Some(after(run.metadata.creation_timestamp.as_ref()?.0, run.spec.timeouts.total?.get()))
}

fn early_stop(targets: &[Target]) -> Option<Outcome> {
    let works = |pod: &Arc<AgentPod>| !pod.finished_steps.is_empty() || pod.is_measuring();
    let tried = targets.iter().map(|target| &target.stored.record).filter(|record| !record.attempts.is_empty());
    let ends = tried.filter_map(|record| record.outcome.as_ref());
    let ends: Vec<&Outcome> = ends.filter(|outcome| outcome.reason != Reason::StoppedEarly).collect();
    let first = ends.first()?;
    let of_the_cluster = matches!(first.reason, Reason::ImageUnavailable | Reason::PodRejected | Reason::StartFailed);
    let all_alike = ends.iter().all(|outcome| outcome.reason == first.reason);
    let any_works = targets.iter().filter_map(|target| target.pod.as_ref()).any(works);
    (of_the_cluster && all_alike && ends.len() >= EARLY_STOP_NODES && !any_works).then(|| {
        let message =
            format!("the run stopped early, since its first nodes all ended in {}: {}", first.reason, first.message);
        Outcome::no_verdict(Reason::StoppedEarly, message)
    })
}

/// Why no run of this spec could work in this namespace.
pub fn refusal(spec: &BenchmarkRunSpec, namespace: &str, settings: &Settings) -> Option<Outcome> {
    let invalid = || {
        plan::validate(spec)
            .err()
            .map(|cause| Outcome::no_verdict(Reason::InvalidSpec, format!("{}.", cause.trim_end_matches('.'))))
    };
    permission::check(spec, namespace, settings)
        .err()
        .map(|cause| Outcome::no_verdict(Reason::NotPermitted, cause))
        .or_else(invalid)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::run::testing::{at, concluded, run, target};

    fn reasons(spec: Value, records: &[Value], second: i64) -> Vec<Reason> {
        let targets =
            records.iter().enumerate().map(|(index, record)| target(&index.to_string(), record.clone())).collect();
        let observed = Observed { targets, strays: Vec::new() };
        let decisions = pass(&run(spec), &Settings::default(), &observed, &mut Memory::default(), at(second));
        observed.targets.iter().zip(&decisions.next).map(|(target, next)| status::standing(target, next).0).collect()
    }

    #[test]
    fn nodes_take_turns_and_keep_them_between_attempts() {
        let mut retrying = concluded("NoVerdict", "PodLost");
        retrying["outcome"] = Value::Null;
        let records = [concluded("Pass", "Passed"), json!({}), retrying, json!({})];
        let expected = [Reason::Passed, Reason::Starting, Reason::Starting, Reason::Queued];
        assert_eq!(reasons(json!({"nodes": {"maxConcurrent": "50%"}}), &records, 600), expected);
    }

    #[test]
    fn the_run_stops_early_only_when_every_first_node_has_the_same_fault_of_the_cluster() {
        let last = |ends: &[&str]| {
            let records: Vec<Value> =
                ends.iter().map(|reason| concluded("NoVerdict", reason)).chain([json!({})]).collect();
            reasons(json!({}), &records, 0)[ends.len()]
        };
        assert_eq!(last(&["ImageUnavailable"; 3]), Reason::StoppedEarly);
        assert_eq!(last(&["ImageUnavailable"; 2]), Reason::Starting);
        assert_eq!(last(&["ImageUnavailable", "ImageUnavailable", "ImageUnavailable", "Throttled"]), Reason::Starting);
        assert_eq!(last(&["Unschedulable"; 3]), Reason::Starting);
    }

    #[test]
    fn the_total_timeout_ends_what_has_not_ended() {
        let spec = json!({"timeouts": {"total": "1m"}});
        let records = [concluded("Pass", "Passed"), json!({})];
        assert_eq!(reasons(spec.clone(), &records, 59), [Reason::Passed, Reason::Starting]);
        assert_eq!(reasons(spec, &records, 60), [Reason::Passed, Reason::RunTimedOut]);
    }

    #[test]
    fn a_node_that_measures_shows_that_the_fault_is_not_the_clusters() {
        let mut targets = vec![target("n", concluded("NoVerdict", "ImageUnavailable")); 3];
        assert!(early_stop(&targets).is_some());
        let pod = AgentPod { finished_steps: vec![Default::default()], ..AgentPod::default() };
        targets.push(Target { pod: Some(Arc::new(pod)), ..target("works", json!({})) });
        assert_eq!(early_stop(&targets), None);
    }
}
