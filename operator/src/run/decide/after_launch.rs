//! A unit whose attempt is open: it waits for its pod, and then ends the attempt.

use std::{sync::Arc, time::Duration};

use assay_crds::{
    benchmark_report::Attempt,
    outcome::{Outcome, Reason},
};
use assay_report::{Text, plan::Allocation};

use super::{Facts, Next, Plans, before_launch, next::clock};
use crate::{
    attempt::{
        plan::PodPlan,
        resources,
        watch::{self, Stage},
    },
    cache::AgentPod,
    run::observe::Unit,
    runtime::after,
};

const LOG_RETRY: Duration = Duration::from_secs(5);
/// How long the watch may take to show a new pod before the API server is asked.
const WATCH_LAG: Duration = Duration::from_secs(5);

pub fn next(facts: &Facts<'_>, plans: &mut Plans, unit: &Unit, attempt: &Attempt) -> Next {
    let Some(node) = &unit.node else {
        return Next::Abandon(Outcome::no_verdict(Reason::NodeNotFound, "the node was deleted."));
    };
    if unit.is_replaced() {
        return Next::Abandon(before_launch::replaced());
    }
    let Some(pod) = unit.pod.as_ref().filter(|_| facts.stop.is_some() || !is_lookup_due(facts, unit)) else {
        return facts.stop.clone().map_or_else(|| without_its_pod(facts, unit, attempt), Next::Abandon);
    };
    let plan = match plans.get(facts.run, Allocation { count: attempt.gpus, sharing: attempt.sharing }) {
        Ok(plan) => plan,
        Err(invalid) => return Next::Abandon(invalid),
    };
    let log_retry = facts.state.unit(&unit.name).unreadable.map(|(_, last)| after(last, LOG_RETRY));
    let log_retry = log_retry.filter(|at| facts.now < *at);
    let next = match (watch::stage(pod, &plan, node, facts.now), &facts.stop) {
        (Stage::Altered(outcome), _) => return Next::Abandon(outcome),
        (Stage::Succeeded, _) if log_retry.is_none() => return Next::Collect(plan, None),
        (_, Some(stop)) if stop.reason == Reason::Cancelled && pod.finished_steps.is_empty() => {
            return Next::Abandon(stop.clone());
        }
        (_, Some(stop)) => return Next::Collect(plan, Some(stop.clone())),
        (Stage::Failed(fault), None) => return Next::Collect(plan, Some(fault)),
        (_, None) if let Some(at) = log_retry => {
            Next::pause(unit, Reason::Measuring, "the pod's log cannot be read yet.", at)
        }
        (Stage::Unscheduled(why), None) => unscheduled(facts, unit, attempt, plan, why),
        (Stage::Stuck(fault, patience), None) => stuck(facts, unit, plan, fault, patience),
        (Stage::Working(until), None) if !has_unread_steps(facts, unit, pod) => {
            // A container that runs shows that the pod is no longer stuck.
            let goes_on = |reason| reason == Reason::Queued || !pod.is_measuring();
            let clocks = unit.waits().iter().filter(|wait| goes_on(wait.reason)).cloned().collect();
            Next::wait(unit, Reason::Measuring, watch::progress(pod), Some(until), clocks)
        }
        (Stage::Working(_) | Stage::Succeeded, None) => Next::Inspect(plan),
    };
    with_lookup(facts, unit, next)
}

fn has_unread_steps(facts: &Facts<'_>, unit: &Unit, pod: &AgentPod) -> bool {
    pod.finished_steps.len() > facts.state.unit(&unit.name).steps_read
}

/// When a pod that only a lookup has shown must be looked up again.
fn next_lookup(facts: &Facts<'_>, unit: &Unit) -> Option<jiff::Timestamp> {
    let lookup = facts.state.unit(&unit.name).lookup.as_ref()?;
    Arc::ptr_eq(lookup.found.as_ref()?, unit.pod.as_ref()?).then(|| after(lookup.at, WATCH_LAG))
}

fn is_lookup_due(facts: &Facts<'_>, unit: &Unit) -> bool {
    next_lookup(facts, unit).is_some_and(|at| at <= facts.now)
}

fn with_lookup(facts: &Facts<'_>, unit: &Unit, mut next: Next) -> Next {
    if let Next::Wait { until, .. } = &mut next {
        *until = until.iter().copied().chain(next_lookup(facts, unit)).min();
    }
    next
}

/// The watch may be behind, and only the API server can say that the pod is gone.
fn without_its_pod(facts: &Facts<'_>, unit: &Unit, attempt: &Attempt) -> Next {
    let lookup =
        facts.state.unit(&unit.name).lookup.as_ref().filter(|lookup| attempt.pod_uid.as_deref() == Some(&lookup.uid));
    let due = after(attempt.started_at.0, WATCH_LAG);
    match lookup {
        Some(lookup) if lookup.found.is_none() => {
            Next::Abandon(Outcome::no_verdict(Reason::PodLost, "the pod was deleted before its report was stored."))
        }
        None if facts.now < due => Next::pause(unit, Reason::Starting, "the pod is being created.", due),
        _ => Next::FindPod,
    }
}

fn unscheduled(facts: &Facts<'_>, unit: &Unit, attempt: &Attempt, plan: Arc<PodPlan>, why: Text) -> Next {
    let queue = facts.run.spec.timeouts.queue;
    let fewer_cores = resources::fewer_cores(&facts.run.spec, attempt.cores, &why);
    let give_up = after(clock(unit, Reason::Queued, attempt.started_at.0).since.0, queue.get());
    if fewer_cores.is_some() {
        Next::Withdraw(fewer_cores)
    } else if give_up <= facts.now {
        let message = format!("the node had no room for the pod within timeouts.queue ({queue}): {why}");
        Next::Collect(plan, Some(Outcome::no_verdict(Reason::Unschedulable, message)))
    } else if facts.arbiter.is_outranked(&facts.rank, unit.members()) {
        Next::Withdraw(None)
    } else {
        Next::pause(unit, Reason::Queued, why, give_up)
    }
}

fn stuck(facts: &Facts<'_>, unit: &Unit, plan: Arc<PodPlan>, fault: Outcome, patience: Duration) -> Next {
    let own = clock(unit, fault.reason, facts.now);
    let give_up = after(own.since.0, patience.min(facts.run.spec.timeouts.queue.get()));
    if facts.now < give_up {
        Next::wait(unit, fault.reason, fault.message, Some(give_up), vec![own])
    } else {
        Next::Collect(plan, Some(fault))
    }
}
