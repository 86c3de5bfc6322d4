//! Which of the verdict crate's judgements applies to a run, and with what from earlier runs.

use std::{sync::Arc, time::Duration};

use assay_crds::{
    BenchmarkRun,
    benchmark_report::Evidence,
    benchmark_run::{BenchmarkRunSpec, Phase},
    criteria::{Criteria, Source},
    outcome::{Calibration, Outcome, Reason, Verdict},
};
use assay_verdict::Judgement;
use jiff::Timestamp;
use kube::ResourceExt;

use crate::{cache::RunView, runtime::after};

/// Runs that are applied together arrive in any order.
const ARRIVAL: Duration = Duration::from_secs(10);

/// What a node is held against besides the run's own criteria.
#[derive(Debug, Default)]
pub struct Referents {
    /// How many nodes share the run's risk of a false alarm.
    pub targets: usize,
    pub baseline: Option<Evidence>,
    /// The baseline comes from the schedule that made this run, so this run may start a new one.
    pub is_own_baseline: bool,
    pub calibration: Option<Calibration>,
}

/// Also says whether the evidence starts a new baseline.
pub fn judge(spec: &BenchmarkRunSpec, referents: &Referents, evidence: &Evidence) -> (Judgement, bool) {
    let (criteria, targets) = (&spec.criteria, referents.targets);
    let alone = || assay_verdict::judge_node(criteria, evidence.reports());
    if let Some(compare) = &spec.compare {
        return (
            assay_verdict::judge_pairs(criteria, compare, referents.calibration.as_ref(), targets, &evidence.steps),
            false,
        );
    }
    let Some(baseline) = &spec.baseline else { return (alone(), false) };
    let earlier = referents.baseline.clone().map(|earlier| with_the_same_cores(spec, earlier, evidence));
    let judged = assay_verdict::judge_against_baseline(criteria, baseline, targets, evidence, earlier.as_ref());
    let why = match judged.outcome.reason {
        Reason::NoBaseline if referents.is_own_baseline => "the schedule has none for the node".to_owned(),
        Reason::UnfairBaseline if referents.is_own_baseline => judged.outcome.message.to_string(),
        _ => return (judged, false),
    };
    let mut judged = alone();
    let starts = judged.outcome.verdict == Verdict::Pass || judged.outcome.reason == Reason::NothingJudged;
    if starts {
        judged.outcome.message = format!("this starts a new baseline; {}", judged.outcome.message).into();
        judged.warnings.push(format!("a new baseline starts: {why}").into());
    }
    (judged, starts)
}

/// The operator asks for the cores that a node has free, which is no change that the user made.
fn with_the_same_cores(spec: &BenchmarkRunSpec, mut earlier: Evidence, now: &Evidence) -> Evidence {
    if let Some(cpu) = now.resources.requests.get("cpu").filter(|_| spec.pod.resources.is_none()) {
        earlier.resources.requests.insert("cpu".to_owned(), cpu.clone());
    }
    earlier
}

/// The judgement of the steps that have finished, if no further step and no second try could change it for the better.
pub fn settled(spec: &BenchmarkRunSpec, referents: &Referents, evidence: &Evidence) -> Option<Judgement> {
    // A score of some of the steps says nothing of them all, and nor does a comparison of some of the pairs.
    let spec = BenchmarkRunSpec { criteria: Criteria { scoring: None, ..spec.criteria.clone() }, ..spec.clone() };
    let mut baseline = referents.baseline.clone();
    baseline.iter_mut().for_each(|baseline| baseline.steps.truncate(evidence.steps.len()));
    let (judged, _) = judge(&spec, &Referents { baseline, calibration: None, ..*referents }, evidence);
    let Outcome { verdict, reason, .. } = judged.outcome;
    let is_settled = match spec.compare {
        Some(_) => verdict == Verdict::Fail && !reason.is_slowdown(),
        None => verdict == Verdict::Fail || reason.is_breakdown(),
    };
    is_settled.then_some(judged)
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
    use crate::run::testing::{at, run, step};

    #[test]
    fn only_a_schedules_own_run_may_start_a_new_baseline() {
        let spec = run(json!({"baseline": {"schedule": "s"}})).spec;
        let evidence = |value| Evidence { steps: vec![step(1, &[value; 8])], ..Evidence::default() };
        let judged = |baseline, is_own_baseline| {
            let (judged, starts) =
                judge(&spec, &Referents { targets: 1, baseline, is_own_baseline, calibration: None }, &evidence(50));
            (judged.outcome.reason, starts)
        };
        assert_eq!(judged(None, false), (Reason::NoBaseline, false));
        assert_eq!(judged(None, true), (Reason::NothingJudged, true));
        assert_eq!(judged(Some(evidence(50)), true), (Reason::PassedOnFallback, false));
        assert_eq!(judged(Some(evidence(90)), true), (Reason::Regression, false));

        // As when a node has lost peer access, and copies by another way.
        let mut other_keys = evidence(50);
        other_keys.steps[0].report.results[0].measured.series[0].dimensions.variant = Some("direct".into());
        assert_eq!(judged(Some(other_keys), true), (Reason::KeysDiffer, false));

        let mut other_kernel = evidence(90);
        other_kernel.steps[0].report.environment.kernel_version = Some("6.1".into());
        assert_eq!(judged(Some(other_kernel.clone()), false), (Reason::UnfairBaseline, false));
        assert_eq!(judged(Some(other_kernel), true), (Reason::NothingJudged, true));
    }

    #[test]
    fn cores_that_the_operator_chose_do_not_make_a_baseline_unfair() {
        let with = |cpu: &str| Evidence {
            resources: serde_json::from_value(json!({"requests": {"cpu": cpu}})).unwrap(),
            steps: vec![step(1, &[50; 8])],
            ..Evidence::default()
        };
        let reason = |pod| {
            let referents = Referents { targets: 1, baseline: Some(with("250m")), ..Referents::default() };
            judge(&run(json!({"baseline": {"run": "before"}, "pod": pod})).spec, &referents, &with("8"))
                .0
                .outcome
                .reason
        };
        assert_eq!(reason(json!({})), Reason::PassedOnFallback);
        assert_eq!(reason(json!({"resources": {"requests": {"cpu": "8"}}})), Reason::UnfairBaseline);
    }

    #[test]
    fn a_regression_or_a_crash_in_the_first_step_is_settled() {
        let spec = run(json!({"baseline": {"run": "before"}})).spec;
        let baseline = Some(Evidence { steps: vec![step(1, &[90; 8]); 2], ..Evidence::default() });
        let referents = Referents { targets: 1, baseline, ..Referents::default() };
        let reason = |first| {
            settled(&spec, &referents, &Evidence { steps: vec![first], ..Evidence::default() })
                .map(|judged| judged.outcome.reason)
        };
        assert_eq!([reason(step(1, &[90; 8])), reason(step(1, &[50; 8]))], [None, Some(Reason::Regression)]);
        let mut crashed = step(1, &[90; 8]);
        crashed.report.results[0].measured.problem =
            Some(assay_report::Problem::new(assay_report::Cause::BenchmarkCrashed, ""));
        assert_eq!(reason(crashed), Some(Reason::BenchmarkCrashed));
    }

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
