//! What a schedule does now. Nothing here has a client, and the clock comes in as a value.

use std::{sync::Arc, time::Duration};

use assay_crds::{
    BenchmarkRun, BenchmarkSchedule, Share,
    benchmark_run::{BenchmarkRunSpec, NodeChoice, WhenBusy},
    benchmark_schedule::{ConcurrencyPolicy, ScheduleStatus, TriggerStatus, Triggers},
    conditions::{Conditions, READY, STALLED, time},
    names,
    outcome::{Outcome, Reason},
};
use jiff::Timestamp;
use kube::{Resource, ResourceExt};

use super::{
    timetable::Timetable,
    triggers::{MAX_NODES, Seen},
};
use crate::{
    cache::{NodeView, RunView},
    placement::targets,
    run::{self, Settings},
    runtime::after,
};

/// As many as a run can name.
const MAX_BATCH: usize = 5000;

pub struct Observed {
    pub own_runs: Vec<Arc<RunView>>,
    pub nodes: Vec<Arc<NodeView>>,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// The run of a time of the schedule. Its name follows from that time, so it cannot be made twice.
    pub timed: Option<BenchmarkRun>,
    /// The names of the runs that `timed` replaces.
    pub replaced: Vec<String>,
    /// A time that was left out for being too late.
    pub missed: Option<Timestamp>,
    /// The run of a batch of changed nodes. Its name follows from when the batch began.
    pub triggered: Option<BenchmarkRun>,
    /// The status once `timed` exists; `triggered` is entered by [`batch_done`].
    pub status: ScheduleStatus,
    pub wake: Option<Timestamp>,
}

pub fn decide(schedule: &BenchmarkSchedule, settings: &Settings, observed: &Observed, now: Timestamp) -> Decision {
    let previous = schedule.status.clone().unwrap_or_default();
    let ends = observed.own_runs.iter().filter_map(|run| run.end.clone()).chain(previous.last_run);
    let status = ScheduleStatus {
        observed_generation: schedule.metadata.generation.unwrap_or_default(),
        active_runs: active(observed).count() as u32,
        last_run: ends.max_by_key(|end| (end.finished_at.0, end.name.clone())),
        next_schedule_time: None,
        triggers: previous.triggers.filter(|_| schedule.spec.triggers.is_some()),
        ..previous
    };
    let mut decision = Decision { status, ..Decision::default() };
    let checked = check(schedule, settings, observed, now);
    if let Ok(timetable) = &checked {
        if let Some(timetable) = timetable.as_ref().filter(|_| !schedule.spec.suspend) {
            decide_timed(schedule, timetable, observed, now, &mut decision);
        }
        if let Some(triggers) = &schedule.spec.triggers {
            decide_triggered(schedule, triggers, observed, now, &mut decision);
        }
    }
    decision.status = with_conditions(schedule, decision.status, checked.err(), now);
    decision
}

fn active(observed: &Observed) -> impl Iterator<Item = &Arc<RunView>> {
    observed.own_runs.iter().filter(|run| run.end.is_none() && !run.deleting)
}

fn check(
    schedule: &BenchmarkSchedule,
    settings: &Settings,
    observed: &Observed,
    now: Timestamp,
) -> Result<Option<Timetable>, Outcome> {
    let spec = &schedule.spec;
    let invalid = |cause: String| Outcome::no_verdict(Reason::InvalidSpec, format!("{cause}."));
    let timetable =
        spec.schedule.as_ref().map(|cron| Timetable::parse(cron, &spec.time_zone)).transpose().map_err(invalid)?;
    if timetable.as_ref().is_some_and(|timetable| timetable.next_after(now).is_none()) {
        return Err(invalid("the schedule names no time that will ever come".to_owned()));
    }
    if spec.triggers.is_some() && targets::matching(&spec.template.spec, &observed.nodes).count() > MAX_NODES {
        return Err(invalid(format!("triggers follow {MAX_NODES} nodes at most: split the schedule")));
    }
    run::refusal(&spec.template.spec, &schedule.namespace().unwrap_or_default(), settings).map_or(Ok(timetable), Err)
}

fn decide_timed(
    schedule: &BenchmarkSchedule,
    timetable: &Timetable,
    observed: &Observed,
    now: Timestamp,
    decision: &mut Decision,
) {
    let spec = &schedule.spec;
    decision.wake = timetable.next_after(now);
    decision.status.next_schedule_time = decision.wake.map(time);
    let last = decision.status.last_schedule_time.clone().or(schedule.creation_timestamp()).map_or(now, |last| last.0);
    let Some(due) = timetable.latest_between(last, now) else { return };

    let run = run_of(schedule, &(due.as_second() / 60).to_string(), spec.template.spec.clone());
    // A reconcile that was cut off may have made this very run, which must not stand in its own way.
    let others: Vec<String> =
        active(observed).map(|run| run.name.clone()).filter(|name| *name != run.name_any()).collect();
    let made = observed.own_runs.iter().any(|own| own.name == run.name_any());
    let deadline = spec.starting_deadline_seconds.map(|seconds| after(due, Duration::from_secs(seconds.into())));
    match spec.concurrency_policy {
        _ if made => {}
        _ if deadline.is_some_and(|deadline| deadline <= now) => decision.missed = Some(due),
        ConcurrencyPolicy::Forbid if !others.is_empty() => {
            decision.wake = decision.wake.into_iter().chain(deadline).min();
            return;
        }
        ConcurrencyPolicy::Replace => {
            decision.timed = Some(run);
            decision.replaced = others;
        }
        ConcurrencyPolicy::Forbid | ConcurrencyPolicy::Allow => decision.timed = Some(run),
    }
    decision.status.last_schedule_time = Some(time(due));
}

fn decide_triggered(
    schedule: &BenchmarkSchedule,
    triggers: &Triggers,
    observed: &Observed,
    now: Timestamp,
    decision: &mut Decision,
) {
    let spec = &schedule.spec;
    let template = &spec.template.spec;
    let previous = decision.status.triggers.take();
    let mut seen = previous.as_ref().map(|status| Seen::decode(&status.seen)).unwrap_or_default();
    if previous.is_none() {
        // The nodes that are there when the triggers are set have not changed.
        targets::matching(template, &observed.nodes).for_each(|node| seen.mark(node));
    }
    let mut changed = seen.update(triggers, template, &observed.nodes);
    let started = previous.and_then(|status| status.batch_started_at);
    decision.status.triggers = Some(TriggerStatus {
        pending_nodes: (changed.ready.len() + changed.unready) as u32,
        batch_started_at: (!changed.ready.is_empty()).then(|| started.clone().unwrap_or(time(now))),
        seen: seen.encode(),
    });
    // The batch's start must be stored before a run is named after it.
    let Some(started) = started.filter(|_| !changed.ready.is_empty() && !spec.suspend) else { return };

    // A whole second at least, so that no two batches start in the same one.
    let due = after(started.0, triggers.batch_window.get().max(Duration::from_secs(1)));
    let is_free = spec.concurrency_policy == ConcurrencyPolicy::Allow
        || (active(observed).count() == 0 && decision.timed.is_none());
    if now < due {
        decision.wake = decision.wake.into_iter().chain([due]).min();
    } else if is_free {
        changed.ready.truncate(MAX_BATCH);
        let suffix = format!("nodes-{}", started.0.as_second());
        decision.triggered = Some(run_of(schedule, &suffix, for_nodes(template, changed.ready)));
    }
}

/// Enters the nodes of a triggered run, as it was stored, as seen.
pub fn batch_done(status: &mut ScheduleStatus, run: &BenchmarkRun, nodes: &[Arc<NodeView>]) {
    let Some(triggers) = &mut status.triggers else { return };
    let mut seen = Seen::decode(&triggers.seen);
    let handed = targets::matching(&run.spec, nodes).inspect(|node| seen.mark(node)).count() as u32;
    *triggers = TriggerStatus {
        pending_nodes: triggers.pending_nodes.saturating_sub(handed),
        batch_started_at: None,
        seen: seen.encode(),
    };
}

/// Every node of a batch is a target: one that was skipped would count as seen and never be measured.
fn for_nodes(template: &BenchmarkRunSpec, names: Vec<String>) -> BenchmarkRunSpec {
    let mut spec = template.clone();
    if spec.nodes.min_coverage.of(names.len()) > names.len() {
        spec.nodes.min_coverage = Share::ALL;
    }
    spec.nodes.choice = NodeChoice::Names(names);
    spec.nodes.when_busy = WhenBusy::Wait;
    spec.nodes.limit = None;
    spec
}

fn run_of(schedule: &BenchmarkSchedule, suffix: &str, spec: BenchmarkRunSpec) -> BenchmarkRun {
    let template = &schedule.spec.template.metadata;
    let name = names::label_value(&schedule.name_any());
    let mut run = BenchmarkRun::new(&format!("{name}-{suffix}"), spec);
    run.metadata.namespace = schedule.namespace();
    run.metadata.owner_references = schedule.controller_owner_ref(&()).map(|owner| vec![owner]);
    run.annotations_mut().extend(template.annotations.clone());
    run.labels_mut().extend(template.labels.clone());
    run.labels_mut().insert(names::SCHEDULE_LABEL.to_owned(), name);
    run
}

pub fn with_conditions(
    schedule: &BenchmarkSchedule,
    status: ScheduleStatus,
    refusal: Option<Outcome>,
    now: Timestamp,
) -> ScheduleStatus {
    let previous = schedule.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let conditions = Conditions::new(previous, schedule.metadata.generation, now);
    let conditions = match refusal {
        Some(Outcome { reason, message, .. }) => {
            conditions.with(READY, Some(false), reason, &message).with(STALLED, Some(true), reason, &message)
        }
        None if schedule.spec.suspend => conditions.with(READY, Some(true), "Suspended", "No run is started."),
        None => conditions.with(
            READY,
            Some(true),
            "Scheduled",
            "Runs are started as they fall due. Each has its own verdict.",
        ),
    };
    ScheduleStatus { conditions: conditions.build(), ..status }
}

#[cfg(test)]
mod tests;
