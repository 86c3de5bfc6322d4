//! What is remembered of a Fail: the work that found it, and the limits that it missed.

use assay_crds::{
    criteria::Scoring,
    node_verdict::{Card, Failure},
    outcome::{Change, ChangedSeries, Check, CheckKind, Finding, Reason},
};
use assay_report::{Better, Finite, Measured, hardware::Record, plan::Benchmark};

use super::{Observation, cards};
use crate::{diagnosis, hardware, links};

/// As many as a NodeVerdict holds.
const MAX_FAILURES: usize = 16;
const MAX_BENCHMARKS: usize = 64;
const MAX_CHECKS: usize = 64;

pub fn of(fail: &Observation<'_>) -> Failure {
    let missed = fail.evidence.iter().flat_map(|evidence| &evidence.checks).filter(|check| !check.passed).cloned();
    let keys = fail.evidence.iter().flat_map(|evidence| &evidence.changes).flat_map(|changes| changes.keys());
    let planned = |check: &Check| {
        links::figure_of(check).is_some()
            || fail.plan.benchmarks.iter().any(|benchmark| *check.benchmark == benchmark.name)
    };
    let (checks, of_the_score): (Vec<Check>, Vec<Check>) = missed.chain(keys.filter_map(regression)).partition(planned);
    let scoring = missed_scoring(fail, of_the_score.first());
    let blamed =
        fail.evidence.map(|evidence| diagnosis::blamed_gpus(fail.outcome.reason, evidence)).unwrap_or_default();
    let cards: Vec<Card> = fail.cards().into_iter().filter(|card| blamed.contains(&card.index)).collect();
    Failure {
        origin: fail.origin.clone(),
        since: None,
        recurrences: 0,
        held: false,
        settings: Some(fail.settings.clone()),
        hardware: counters(fail, &cards),
        cards,
        outcome: fail.outcome.clone(),
        gpus: fail.gpus(),
        benchmarks: to_repeat(fail, &checks, scoring.is_some()),
        duration: fail.plan.sampling.duration.filter(|_| !fail.plan.benchmarks.is_empty()),
        checks: checks.into_iter().take(MAX_CHECKS).collect(),
        scoring,
    }
}

pub fn indexes(failure: &Failure) -> Vec<u16> {
    failure.cards.iter().map(|card| card.index).collect()
}

pub fn network(failure: &Failure) -> Option<&String> {
    failure.settings.as_ref()?.network.as_ref()
}

/// The failure of cards that are now in another node. Its limits on their old slots say nothing there.
pub fn moved(failure: &Failure, cards: Vec<Card>) -> Failure {
    let index_here = |index: u16| {
        let old = failure.cards.iter().find(|card| card.index == index)?;
        cards.iter().find(|card| card.uuid == old.uuid).map(|card| card.index)
    };
    let of_the_card = failure.checks.iter().filter(|it| it.dimensions.peer.is_none() && links::figure_of(it).is_none());
    let checks = of_the_card.filter_map(|check| {
        let mut check = check.clone();
        check.dimensions.gpu = Some(index_here(check.dimensions.gpu?)?);
        Some(check)
    });
    Failure {
        checks: checks.collect(),
        gpus: 1,
        scoring: None,
        hardware: None,
        cards: cards.clone(),
        ..failure.clone()
    }
}

/// From the start of the first step to the end of the last, of these cards or else of all.
fn counters(fail: &Observation<'_>, cards: &[Card]) -> Option<Record> {
    let mut records = fail.reports().filter_map(|report| report.hardware.as_ref());
    let mut record = records.next()?.clone();
    if let Some(last) = records.last() {
        record.after = last.after.clone();
    }
    for capture in [&mut record.before, &mut record.after] {
        capture.gpus.retain(|state| cards.is_empty() || cards.iter().any(|card| card.index == state.gpu));
    }
    Some(record)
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
fn missed_scoring(fail: &Observation<'_>, regressed: Option<&Check>) -> Option<Scoring> {
    let scoring = fail.scoring?;
    let total = fail.evidence.and_then(|evidence| Some(evidence.scorecard.as_ref()?.total));
    let is_missed =
        |least: &Finite| fail.outcome.reason == Reason::ScoreTooLow || total.is_some_and(|total| total < *least);
    let least = scoring.min_score.filter(is_missed).max(regressed.and_then(|check| check.min))?;
    Some(Scoring { min_score: Some(least), ..scoring.clone() })
}

/// The benchmarks that were wrong or slow. A fault of the hardware or a low score belongs to no one benchmark, so then
/// the whole load must be borne again.
fn to_repeat(fail: &Observation<'_>, checks: &[Check], missed_score: bool) -> Vec<Benchmark> {
    let measured = |benchmark: &Benchmark| {
        let mut results = fail.reports().flat_map(|report| &report.results);
        results.find(|result| *result.name == benchmark.name).map(|result| &result.measured)
    };
    let is_blamed = |benchmark: &Benchmark| {
        measured(benchmark).is_some_and(Measured::has_failed)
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
/// further one joins the latest. Says whether it is a failure that the node did not have.
pub fn add(failures: &mut Vec<Failure>, mut new: Failure) -> bool {
    let same = failures.iter().position(|old| old.origin == new.origin || is_same_test(old, &new));
    let latest_if_full = failures.len().checked_sub(1).filter(|_| failures.len() >= MAX_FAILURES);
    if let Some(index) = same.or(latest_if_full) {
        join(&mut new, failures.remove(index));
    }
    failures.push(new);
    same.is_none()
}

/// What comes and goes is cleared by other rules, and is counted for each card.
fn is_same_test(old: &Failure, new: &Failure) -> bool {
    let kind = |failure: &Failure| {
        let reason = failure.outcome.reason;
        (reason.gravity(), reason.is_intermittent(), reason.is_of_fabric().then(|| (reason, network(failure).cloned())))
    };
    let has_same_cards = || old.cards.len() == new.cards.len() && old.cards.iter().all(|it| cards::has(&new.cards, it));
    (&old.benchmarks, old.duration, &old.scoring) == (&new.benchmarks, new.duration, &new.scoring)
        && kind(old) == kind(new)
        && (!new.outcome.reason.is_intermittent() || has_same_cards())
}

/// Makes `new` ask for all that either asks for, with the stricter of two like limits.
fn join(new: &mut Failure, old: Failure) {
    let first_seen = old.first_seen().min(new.first_seen()).clone();
    new.recurrences = old.recurrences + u32::from(old.origin != new.origin);
    new.held |= old.held;
    for benchmark in old.benchmarks {
        if !new.benchmarks.contains(&benchmark) && new.benchmarks.len() < MAX_BENCHMARKS {
            new.benchmarks.push(benchmark);
        }
    }
    for check in old.checks {
        if let Some(same) = new.checks.iter_mut().find(|own| are_alike(own, &check)) {
            same.min = same.min.max(check.min);
            same.max = same.max.into_iter().chain(check.max).min();
        } else if new.checks.len() < MAX_CHECKS {
            new.checks.push(check);
        }
    }
    new.gpus = new.gpus.max(old.gpus);
    new.duration = new.duration.max(old.duration);
    new.scoring = new.scoring.take().into_iter().chain(old.scoring).max_by_key(|scoring| scoring.min_score);
    let rank = |reason: Reason| (!reason.is_intermittent(), reason.gravity());
    let [then, now] = [old.outcome.reason, new.outcome.reason].map(rank);
    if then < now || (then == now && old.origin.at > new.origin.at) {
        new.outcome = old.outcome;
        new.cards = old.cards;
        new.hardware = old.hardware;
    }
    if old.origin.at > new.origin.at {
        new.origin = old.origin;
    }
    new.since = Some(first_seen).filter(|first| *first != new.origin.at);
}

fn are_alike(a: &Check, b: &Check) -> bool {
    (&a.benchmark, &a.metric, &a.dimensions, a.size, a.statistic)
        == (&b.benchmark, &b.metric, &b.dimensions, b.size, b.statistic)
}
