//! The next thing to do for one target.

use std::time::Duration;

use assay_crds::{
    benchmark_report::Attempt,
    benchmark_run::BenchmarkRunSpec,
    outcome::{Outcome, Reason},
};
use assay_report::{Text, plan::Allocation};
use jiff::Timestamp;

use super::{Memory, Target, admission, after};
use crate::cache::{AgentPod, PodState};

/// How long after the pod's own deadline the operator stops waiting for the kubelet to enforce it.
const BACKSTOP: Duration = Duration::from_secs(120);
/// A kubelet that restarts leaves its containers running, so a short silence loses nothing.
const NODE_SILENCE: Duration = Duration::from_secs(120);
const LOG_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// The node has its verdict.
    Done,
    /// Nothing to do until something changes, or until the time given.
    Wait {
        reason: Reason,
        message: Text,
        until: Option<Timestamp>,
    },
    Launch(Allocation),
    /// Look at the steps that have finished, and store them if they fail the node, in case the pod is lost later.
    Inspect,
    /// End the open attempt with what its pod reported, and with the fault that cut it short, if any.
    Collect(Option<Outcome>),
    /// Take back a pod that its node has too few cores for, and ask for at most these.
    Withdraw(u16),
    /// Give the node this outcome; it has no open attempt.
    Close(Outcome),
}

impl Next {
    pub fn wait(reason: Reason, message: impl Into<Text>, until: Option<Timestamp>) -> Self {
        Self::Wait { reason, message: message.into(), until }
    }

    fn fault(reason: Reason, message: impl Into<Text>) -> Self {
        Self::Collect(Some(Outcome::no_verdict(reason, message)))
    }
}

pub fn next(
    spec: &BenchmarkRunSpec,
    target: &Target,
    stop: Option<&Outcome>,
    memory: &mut Memory,
    now: Timestamp,
) -> Next {
    if target.stored.record.outcome.is_some() {
        return Next::Done;
    }
    let Some(attempt) = target.open_attempt() else {
        return stop.map_or_else(|| before_a_pod(spec, target, memory, now), |stop| Next::Close(stop.clone()));
    };
    let Some(pod) = &target.pod else {
        return Next::fault(Reason::PodLost, "the pod was deleted before its report was stored.");
    };
    let retry_at = memory.unreadable.get(&pod.uid).map(|(_, last)| after(*last, LOG_RETRY)).filter(|at| *at > now);
    match (with_a_pod(spec, target, attempt, pod, memory, now), stop) {
        (Next::Collect(None) | Next::Inspect, None) if retry_at.is_some() => {
            Next::wait(Reason::Measuring, "the pod's log cannot be read yet.", retry_at)
        }
        (Next::Collect(None), _) if retry_at.is_none() => Next::Collect(None),
        (_, Some(stop)) => Next::Collect(Some(stop.clone())),
        (next, None) => next,
    }
}

fn before_a_pod(spec: &BenchmarkRunSpec, target: &Target, memory: &mut Memory, now: Timestamp) -> Next {
    let attempts = &target.stored.record.attempts;
    if let Some(end) = attempts.last().and_then(|attempt| attempt.end.as_ref()) {
        let retry_at = after(end.at.0, backoff(attempts.len()));
        if now < retry_at {
            let message =
                format!("attempt {} of {} follows. The last: {}", attempts.len() + 1, spec.retries + 1, end.message);
            return Next::wait(end.reason, message, Some(retry_at));
        }
    }
    match admission::admit(spec, target.node.as_deref()) {
        Ok(allocation) => {
            memory.blocked_since.remove(&target.stored.name);
            match memory.hold.as_ref().filter(|(until, _)| now < *until) {
                Some((until, why)) => Next::wait(Reason::Queued, why.message.clone(), Some(*until)),
                None => Next::Launch(allocation),
            }
        }
        Err(obstacle) => {
            // A node that comes back from a reboot is short of GPUs anew. One that flaps must still run out of time.
            let clocks = memory.blocked_since.entry(target.stored.name.clone()).or_default();
            clocks.retain(|reason, _| [obstacle.outcome.reason, Reason::NodeNotReady].contains(reason));
            let since = *clocks.entry(obstacle.outcome.reason).or_insert(now);
            let give_up = after(since, obstacle.patience);
            if now < give_up {
                Next::wait(obstacle.outcome.reason, obstacle.outcome.message, Some(give_up))
            } else {
                Next::Close(obstacle.outcome)
            }
        }
    }
}

/// 5 s, 15 s, 45 s and so on, up to 5 minutes.
fn backoff(attempts: usize) -> Duration {
    Duration::from_secs((5 * 3_u64.pow(attempts.clamp(1, 5) as u32 - 1)).min(300))
}

fn with_a_pod(
    spec: &BenchmarkRunSpec,
    target: &Target,
    attempt: &Attempt,
    pod: &AgentPod,
    memory: &Memory,
    now: Timestamp,
) -> Next {
    match (&pod.state, &target.node) {
        (PodState::Succeeded, _) => Next::Collect(None),
        (PodState::Broken(fault), _) => Next::Collect(Some(fault.clone())),
        (_, None) => Next::fault(Reason::NodeNotFound, "the node was deleted."),
        (PodState::Unscheduled(why), Some(_)) => {
            let why = why.as_deref().unwrap_or("the scheduler has not looked at the pod yet.");
            let give_up = after(attempt.started_at.0, spec.timeouts.queue.get());
            if let Some(cores) = crate::attempt::resources::fewer_cores(spec, attempt.cores, why) {
                Next::Withdraw(cores)
            } else if now < give_up {
                Next::wait(Reason::Queued, why, Some(give_up))
            } else {
                Next::fault(
                    Reason::Unschedulable,
                    format!("the node had no room for the pod within timeouts.queue ({}): {why}", spec.timeouts.queue),
                )
            }
        }
        (PodState::Placed { since }, Some(node)) => {
            let backstop = after(*since, Duration::from_secs(pod.deadline_seconds.unsigned_abs()) + BACKSTOP);
            let lost_at = node.unready_since.map_or(Timestamp::MAX, |since| after(since, NODE_SILENCE));
            if lost_at <= now {
                Next::fault(Reason::NodeNotReady, "the node stopped being Ready while it was measured.")
            } else if backstop <= now {
                Next::fault(Reason::PodTimedOut, "the pod outlived timeouts.perNode, and its kubelet did not end it.")
            } else if pod.finished_steps.len() > memory.inspected.get(&pod.uid).copied().unwrap_or(0) {
                Next::Inspect
            } else {
                Next::wait(Reason::Measuring, progress(pod), Some(backstop.min(lost_at)))
            }
        }
    }
}

pub fn progress(pod: &AgentPod) -> String {
    if pod.is_measuring() || !pod.finished_steps.is_empty() {
        format!("step {} of {}.", (pod.finished_steps.len() + 1).min(pod.step_count), pod.step_count)
    } else {
        "the pod is starting.".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        cache::FinishedStep,
        run::testing::{at, concluded, node, run, target},
    };

    fn with_pod(state: PodState) -> Target {
        let pod = AgentPod { uid: "u".into(), state, deadline_seconds: 600, step_count: 2, ..AgentPod::default() };
        Target {
            pod: Some(Arc::new(pod)),
            ..target("n", json!({"attempts": [{"pod": "p", "podUid": "u", "startedAt": at(0)}]}))
        }
    }

    /// What is decided at each of these seconds, in short.
    fn over_time<const N: usize>(target: &Target, mut memory: Memory, seconds: [i64; N]) -> [String; N] {
        let spec = run(json!({"gpus": {"expected": 8}, "timeouts": {"queue": "5m"}})).spec;
        seconds.map(|second| match next(&spec, target, None, &mut memory, at(second)) {
            Next::Wait { reason, until, .. } => format!("{reason} until {}", until.unwrap().as_second()),
            Next::Collect(Some(outcome)) | Next::Close(outcome) => format!("{} {}", outcome.verdict, outcome.reason),
            Next::Launch(_) => "Launch".into(),
            other => format!("{other:?}"),
        })
    }

    #[test]
    fn the_queue_timeout_counts_only_until_the_pod_is_placed() {
        let queued = with_pod(PodState::Unscheduled(None));
        assert_eq!(over_time(&queued, Memory::default(), [299, 300]), ["Queued until 300", "NoVerdict Unschedulable"]);
        let placed = with_pod(PodState::Placed { since: at(100) });
        assert_eq!(over_time(&placed, Memory::default(), [819, 820]), ["Measuring until 820", "NoVerdict PodTimedOut"]);
    }

    #[test]
    fn a_lost_node_or_pod_ends_the_attempt() {
        let placed = with_pod(PodState::Placed { since: at(0) });
        let silent = node("n", |node| {
            node["status"]["conditions"] = json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": at(10)}])
        });
        let silent = Target { node: Some(silent), ..placed.clone() };
        assert_eq!(
            over_time(&silent, Memory::default(), [129, 130]),
            ["Measuring until 130", "NoVerdict NodeNotReady"]
        );
        assert_eq!(
            over_time(&Target { node: None, ..placed.clone() }, Memory::default(), [1]),
            ["NoVerdict NodeNotFound"]
        );
        assert_eq!(over_time(&Target { pod: None, ..placed }, Memory::default(), [1]), ["NoVerdict PodLost"]);
    }

    #[test]
    fn retries_back_off() {
        let mut record = concluded("NoVerdict", "PodLost");
        record["outcome"] = Value::Null;
        record["attempts"] = json!([record["attempts"][0], record["attempts"][0]]);
        assert_eq!(over_time(&target("n", record), Memory::default(), [14, 15]), ["PodLost until 15", "Launch"]);
    }

    #[test]
    fn missing_gpus_fail_a_node_only_once_they_stay_missing() {
        let short = node("n", |node| node["status"]["allocatable"]["nvidia.com/gpu"] = json!("7"));
        let short = Target { node: Some(short), ..target("n", json!({})) };
        assert_eq!(over_time(&short, Memory::default(), [1000, 1120]), ["MissingGpus until 1120", "Fail MissingGpus"]);
    }

    #[test]
    fn a_node_that_reboots_has_its_whole_grace_afterwards() {
        let short = node("n", |node| node["status"]["allocatable"]["nvidia.com/gpu"] = json!("0"));
        let down = node("n", |node| node["status"]["conditions"] = json!([]));
        let (spec, mut memory) = (run(json!({"gpus": {"expected": 8}})).spec, Memory::default());
        let waits = [(0, &short), (10, &down), (400, &short)].map(|(second, node)| {
            let target = Target { node: Some(Arc::clone(node)), ..target("n", json!({})) };
            let Next::Wait { until, .. } = next(&spec, &target, None, &mut memory, at(second)) else { panic!() };
            until.unwrap().as_second()
        });
        assert_eq!(waits, [120, 1810, 520]);
    }

    #[test]
    fn each_finished_step_is_inspected_once() {
        let mut target = with_pod(PodState::Placed { since: at(0) });
        Arc::make_mut(target.pod.as_mut().unwrap()).finished_steps.push(FinishedStep::default());
        assert_eq!(over_time(&target, Memory::default(), [1]), ["Inspect"]);
        assert_eq!(
            over_time(&target, Memory { inspected: [("u".into(), 1)].into(), ..Memory::default() }, [1]),
            ["Measuring until 720"]
        );
    }

    #[test]
    fn an_unreadable_log_is_tried_again_after_a_pause() {
        let memory = Memory { unreadable: [("u".into(), (at(0), at(10)))].into(), ..Memory::default() };
        assert_eq!(
            over_time(&with_pod(PodState::Succeeded), memory, [14, 15]),
            ["Measuring until 15", "Collect(None)"]
        );
    }

    #[test]
    fn a_stop_keeps_a_finished_pods_result() {
        let stop = Outcome::no_verdict(Reason::Cancelled, "");
        let stopped = |state| next(&run(json!({})).spec, &with_pod(state), Some(&stop), &mut Memory::default(), at(1));
        assert_eq!(stopped(PodState::Succeeded), Next::Collect(None));
        assert_eq!(stopped(PodState::Placed { since: at(0) }), Next::Collect(Some(stop.clone())));
    }
}
