//! What is remembered of a Fail: the work that found it, and the limits that it missed.

use assay_crds::{
    criteria::Scoring,
    node_verdict::Failure,
    outcome::{Change, ChangedSeries, Check, CheckKind, Finding, Reason},
};
use assay_report::{Answer, Better, Finite, plan::Benchmark};

use super::Measurement;
use crate::{hardware, links};

/// As many as a NodeVerdict holds.
const MAX_FAILURES: usize = 16;
const MAX_BENCHMARKS: usize = 64;
const MAX_CHECKS: usize = 64;

pub fn of(fail: &Measurement<'_>) -> Failure {
    let missed = fail.evidence.iter().flat_map(|evidence| &evidence.checks).filter(|check| !check.passed).cloned();
    let keys = fail.evidence.iter().flat_map(|evidence| &evidence.changes).flat_map(|changes| changes.keys());
    let planned = |check: &Check| {
        links::figure_of(check).is_some()
            || fail.plan.benchmarks.iter().any(|benchmark| *check.benchmark == benchmark.name)
    };
    let (checks, of_the_score): (Vec<Check>, Vec<Check>) = missed.chain(keys.filter_map(regression)).partition(planned);
    let scoring = missed_scoring(fail, of_the_score.first());
    Failure {
        origin: fail.origin.clone(),
        outcome: fail.outcome.clone(),
        gpus: fail.gpus(),
        benchmarks: to_repeat(fail, &checks, scoring.is_some()),
        duration: fail.plan.sampling.duration.filter(|_| !fail.plan.benchmarks.is_empty()),
        checks: checks.into_iter().take(MAX_CHECKS).collect(),
        scoring,
    }
}

/// A regression against a baseline, as the limit that it crossed.
pub fn regression((series, key): (&ChangedSeries, &Change)) -> Option<Check> {
    let reference = key.reference.filter(|_| key.finding == Finding::Regressed)?.get();
    let margin = reference.abs() * key.threshold_percent?.get() / 100.0;
    let is_higher = series.metric.better == Better::Higher;
    Some(Check {
        kind: CheckKind::Baseline,
        benchmark: series.benchmark.clone(),
        metric: series.metric.name.clone(),
        dimensions: series.dimensions.clone(),
        size: key.size,
        statistic: series.statistic,
        observed: key.candidate?,
        min: Finite::new(reference - margin).filter(|_| is_higher),
        max: Finite::new(reference + margin).filter(|_| !is_higher),
        unit: series.metric.unit.clone(),
        passed: false,
    })
}

/// The run's scoring, with the higher of the limits that the score missed: its own and its baseline's.
fn missed_scoring(fail: &Measurement<'_>, regressed: Option<&Check>) -> Option<Scoring> {
    let scoring = fail.scoring?;
    let total = fail.evidence.and_then(|evidence| Some(evidence.scorecard.as_ref()?.total));
    let is_missed =
        |least: &Finite| fail.outcome.reason == Reason::ScoreTooLow || total.is_some_and(|total| total < *least);
    let least = scoring.min_score.filter(is_missed).max(regressed.and_then(|check| check.min))?;
    Some(Scoring { min_score: Some(least), ..scoring.clone() })
}

/// The benchmarks that were wrong or slow. A fault of the hardware or a low score belongs to no one benchmark, so then
/// the whole load must be borne again.
fn to_repeat(fail: &Measurement<'_>, checks: &[Check], missed_score: bool) -> Vec<Benchmark> {
    let measured = |benchmark: &Benchmark| {
        let mut results = fail.reports().flat_map(|report| &report.results);
        results.find(|result| *result.name == benchmark.name).map(|result| &result.measured)
    };
    let is_blamed = |benchmark: &Benchmark| {
        measured(benchmark).is_some_and(|measured| !measured.answers.iter().all(Answer::is_right))
            || checks.iter().any(|check| *check.benchmark == benchmark.name)
    };
    let has_fault = fail.reports().any(|report| !hardware::faults(report).is_empty())
        || checks.iter().any(|check| links::figure_of(check).is_some());
    let is_whole = has_fault || missed_score || !fail.plan.benchmarks.iter().any(is_blamed);
    let applied = fail.plan.benchmarks.iter().filter(|one| measured(one).is_none_or(|it| it.not_applicable.is_none()));
    // With its defaults spelt out, it stays the same work in a release that has others.
    let spelt_out = |one: &Benchmark| Benchmark { name: one.name.clone(), timeout: None, kind: one.kind.canonical() };
    applied.filter(|one| is_whole || is_blamed(one)).map(spelt_out).collect()
}

/// A node that fails the same test each night keeps one failure. So that none is forgotten when the record is full, a
/// further one joins the latest.
pub fn add(failures: &mut Vec<Failure>, mut new: Failure) {
    let same_test =
        |old: &Failure| (&old.benchmarks, old.duration, &old.scoring) == (&new.benchmarks, new.duration, &new.scoring);
    let latest_if_full = failures.len().checked_sub(1).filter(|_| failures.len() >= MAX_FAILURES);
    if let Some(index) = failures.iter().position(same_test).or(latest_if_full) {
        join(&mut new, failures.remove(index));
    }
    failures.push(new);
}

/// Makes `new` ask for all that either asks for, with the stricter of two like limits.
fn join(new: &mut Failure, old: Failure) {
    for benchmark in old.benchmarks {
        if !new.benchmarks.contains(&benchmark) && new.benchmarks.len() < MAX_BENCHMARKS {
            new.benchmarks.push(benchmark);
        }
    }
    for check in old.checks {
        if let Some(same) = new.checks.iter_mut().find(|own| are_alike(own, &check)) {
            (same.min, same.max) = (same.min.max(check.min), same.max.into_iter().chain(check.max).min());
        } else if new.checks.len() < MAX_CHECKS {
            new.checks.push(check);
        }
    }
    (new.gpus, new.duration) = (new.gpus.max(old.gpus), new.duration.max(old.duration));
    new.scoring = new.scoring.take().into_iter().chain(old.scoring).max_by_key(|scoring| scoring.min_score);
    if old.origin.at > new.origin.at {
        (new.origin, new.outcome) = (old.origin, old.outcome);
    }
}

fn are_alike(a: &Check, b: &Check) -> bool {
    (&a.benchmark, &a.metric, &a.dimensions, a.size, a.statistic)
        == (&b.benchmark, &b.metric, &b.dimensions, b.size, b.statistic)
}
