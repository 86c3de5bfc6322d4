//! What earlier runs left for this one: a node's baseline, or a calibration.

use std::{sync::Arc, time::Duration};

use assay_crds::{
    BenchmarkRun,
    benchmark_report::Evidence,
    benchmark_run::Phase,
    criteria::Source,
    outcome::{Calibration, Outcome, Reason},
};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    cache::{NodeView, ReportView, RunView},
    runtime::after,
};

/// Runs that are applied together arrive in any order.
const ARRIVAL: Duration = Duration::from_secs(10);

/// What a node is held against besides the run's own criteria.
#[derive(Debug, Default)]
pub struct References {
    /// How many nodes share the run's risk of a false alarm.
    pub targets: usize,
    pub baseline: Option<Evidence>,
    /// The baseline comes from the schedule that made this run, so this run may start a new one.
    pub is_own_baseline: bool,
    pub calibration: Option<Calibration>,
}

/// Where those are stored.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub baseline_report: Option<String>,
    pub is_own_baseline: bool,
    pub control_run: Option<String>,
}

impl Sources {
    /// `report_in` gives the node's report in another run.
    pub fn find(
        run: &BenchmarkRun,
        neighbours: &[Arc<RunView>],
        node: Option<&NodeView>,
        report_in: impl Fn(&RunView) -> Option<Arc<ReportView>>,
    ) -> Self {
        let Some(source) = run.spec.sources().next() else { return Self::default() };
        let earlier = neighbours.iter().filter(|other| other.end.is_some() && other.is_from(source));
        if run.spec.baseline.is_none() {
            let control = earlier.filter(|other| other.has_calibration).max_by_key(|other| other.created_at);
            return Self { control_run: control.map(|control| control.name.clone()), ..Self::default() };
        }
        // A node that has taken another's name has not taken its past.
        let is_usable = |report: &Arc<ReportView>| {
            node.is_none_or(|node| report.is_of(node)) && (matches!(source, Source::Run(_)) || report.is_baseline())
        };
        let baseline =
            earlier.filter_map(|other| report_in(other)).filter(is_usable).max_by_key(|report| report.recency());
        let is_own = |other: &Arc<RunView>| Some(&other.uid) == run.metadata.uid.as_ref() && other.is_from(source);
        Self {
            baseline_report: baseline.map(|report| report.name.clone()),
            is_own_baseline: matches!(source, Source::Schedule(_)) && neighbours.iter().any(is_own),
            control_run: None,
        }
    }
}

/// Why the run cannot start on the earlier run that it names, and whether to wait for that to change.
pub fn unready_source(run: &BenchmarkRun, neighbours: &[Arc<RunView>], now: Timestamp) -> Option<(Outcome, bool)> {
    let Source::Run(name) = run.spec.sources().next()? else { return None };
    let reason = if run.spec.baseline.is_some() { Reason::NoBaseline } else { Reason::NoCalibration };
    let within = |patience: Duration| now < after(run.creation_timestamp().map_or(now, |time| time.0), patience);
    let (cause, waits) = match neighbours.iter().find(|other| other.name == *name && *name != run.name_any()) {
        None => ("does not exist in this namespace", within(ARRIVAL)),
        // With a limit, since two runs could wait for each other.
        Some(source) if source.phase == Phase::Pending => ("has not started", within(run.spec.timeouts.queue.get())),
        Some(source) if source.phase == Phase::Running => ("has not finished", true),
        Some(source) if reason == Reason::NoCalibration && !source.has_calibration => {
            ("published no calibration", false)
        }
        Some(_) => return None,
    };
    Some((Outcome::no_verdict(reason, format!("the run {name} {cause}.")), waits))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{at, run};

    #[test]
    fn a_run_waits_for_the_run_that_it_names_but_not_for_ever() {
        let gate = run(json!({"baseline": {"run": "before"}}));
        let waits = |phase: Option<Phase>, second| {
            let source = phase.map(|phase| Arc::new(RunView { name: "before".into(), phase, ..RunView::default() }));
            unready_source(&gate, source.as_slice(), at(second)).map(|(_, waits)| waits)
        };
        assert_eq!([waits(None, 9), waits(None, 10)], [Some(true), Some(false)]);
        assert_eq!([waits(Some(Phase::Pending), 1799), waits(Some(Phase::Pending), 1800)], [Some(true), Some(false)]);
        assert_eq!([waits(Some(Phase::Running), 9999), waits(Some(Phase::Finished), 0)], [Some(true), None]);
    }
}
