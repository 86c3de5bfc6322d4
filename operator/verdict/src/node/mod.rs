//! One node's verdict.

#[cfg(test)]
mod tests;
#[cfg(test)]
mod tool_tests;
mod unjudged;

use std::collections::HashSet;

use assay_crds::{
    criteria::Criteria,
    outcome::{Check, Outcome, Reason},
};
use assay_report::{Backend, Report, Text};
pub use unjudged::needs_own_limit;
use unjudged::{nothing_applies, unjudged};

use crate::{
    correctness, figures, floors, hardware,
    judgement::{Judgement, first_of, passed},
    limits, missed, score,
    validity::{ValidResult, validate},
};

/// Judges the reports of one node's steps: correctness first, then for each benchmark validity, then speed.
///
/// A believed number that misses its limit fails the node even if another benchmark is in doubt. Doubt is tried
/// again, and a second try must not erase a miss.
pub fn judge_node<'a>(criteria: &Criteria, reports: impl IntoIterator<Item = &'a Report>) -> Judgement {
    let reports: Vec<&Report> = reports.into_iter().collect();
    let backend = reports.iter().filter_map(|report| report.backend).max();
    if let Some(outcome) = first_of(reports.iter().flat_map(|report| correctness::failures(report))) {
        return Judgement { backend, ..outcome.into() };
    }

    let Results { valid, mut doubts, starved } = Results::of(criteria, &reports);
    let wrong = first_of(correctness::missed_budgets(&criteria.budgets, &valid).into_iter());
    // A score of what is left when a benchmark is in doubt would be another score.
    let scoring = criteria.scoring.as_ref().filter(|_| doubts.is_empty() && wrong.is_none());
    let scorecard = scoring.and_then(|scoring| set_aside(score::scorecard(scoring, &valid), &mut doubts));
    let gated = scoring.and_then(|scoring| scoring.min_score).zip(scorecard.as_ref());

    let checks = checks(criteria, &valid, &mut doubts);
    let mut speeds = valid.iter().filter(|one| one.is_speed());
    doubts.extend(speeds.find_map(|one| hardware::power_under_declared(one.report)));

    doubts.sort_by_key(|doubt| !doubt.reason.is_breakdown());
    let incomplete = !doubts.is_empty();
    let outcome = wrong
        .or_else(|| first_of(checks.iter().filter(|it| !it.passed).map(|it| missed::speed(it, &reports))))
        .or_else(|| gated.and_then(|(least, scorecard)| score::missed(least, scorecard)))
        .or_else(|| doubts.into_iter().next())
        .or_else(|| reports.iter().find_map(|report| hardware::judge_snapshot(report)))
        .or_else(|| valid.is_empty().then(|| nothing_applies(&reports)))
        .or_else(|| unjudged(criteria, &valid, &checks, gated.is_some_and(score::gates_speed)))
        .unwrap_or_else(|| pass(backend, &valid, &tally(&valid, &checks, gated.is_some())));
    let figures = figures::node_figures(&valid, &checks);
    Judgement { incomplete, backend, figures, checks, scorecard, warnings: starved, ..outcome.into() }
        .noting_unknown_throttling(reports.iter().copied())
}

/// A node's benchmarks, by whether they are believed.
struct Results<'a> {
    valid: Vec<ValidResult<'a>>,
    doubts: Vec<Outcome>,
    /// Of the speeds that are void for want of processors, and that nothing was to be held against.
    starved: Vec<Text>,
}

impl<'a> Results<'a> {
    fn of(criteria: &Criteria, reports: &[&'a Report]) -> Self {
        let mut results = Self { valid: Vec::new(), doubts: Vec::new(), starved: Vec::new() };
        let mut unasked = Vec::new();
        for (report, benchmark) in reports.iter().flat_map(|it| it.plan.benchmarks.iter().map(move |own| (*it, own))) {
            let is_asked_about = criteria.require_budgets
                || criteria.scoring.is_some()
                || criteria.budgets.iter().any(|budget| *budget.benchmark == benchmark.name);
            match validate(report, benchmark) {
                Ok(valid) => results.valid.extend(valid),
                Err(doubt) if doubt.reason == Reason::CpuStarved && !is_asked_about => unasked.push(doubt),
                Err(doubt) => results.doubts.push(doubt),
            }
        }
        match results.valid.iter().any(ValidResult::is_speed) {
            true => results.starved = unasked.into_iter().map(|doubt| doubt.message).collect(),
            false => results.doubts.extend(unasked),
        }
        results
    }
}

/// A tool's verdict with no number beside it may be of the software alone.
fn pass(backend: Option<Backend>, valid: &[ValidResult<'_>], tally: &str) -> Outcome {
    let is_without_speed = valid.iter().all(|one| one.has_own_verdict() && !one.is_speed());
    match backend {
        Some(Backend::Device) if is_without_speed => {
            Outcome::pass(Reason::PassedWithoutSpeed, format!("{tally}; no speed was measured"))
        }
        _ => passed(backend, tally),
    }
}

fn tally(valid: &[ValidResult<'_>], checks: &[Check], is_scored: bool) -> String {
    let checked: HashSet<&str> = checks.iter().map(|check| &*check.benchmark).collect();
    let speeds = valid.iter().filter(|one| one.is_speed() && !is_scored).map(|one| one.benchmark.name.as_str());
    let recorded: Vec<&str> = speeds.filter(|name| !checked.contains(name)).collect();
    let recorded =
        if recorded.is_empty() { String::new() } else { format!("; with no limit: {}", recorded.join(", ")) };
    format!("benchmarks measured: {}; limits met: {}{recorded}", valid.len(), checks.len() + usize::from(is_scored))
}

/// Of the budgets and of the floors that they leave, those that were missed first.
fn checks(criteria: &Criteria, valid: &[ValidResult<'_>], doubts: &mut Vec<Outcome>) -> Vec<Check> {
    let budgeted = criteria.budgets.iter().flat_map(|budget| limits::budget_checks(budget, valid));
    let mut checks: Vec<Check> = budgeted.filter_map(|check| set_aside(check, doubts)).collect();
    let floored = valid.iter().flat_map(|one| floors::checks(one, &checks));
    let floored: Vec<Check> = floored.filter_map(|check| set_aside(check, doubts)).collect();
    checks.extend(floored);
    checks.sort_by_key(|check| check.passed);
    checks
}

fn set_aside<T>(result: Result<T, Outcome>, doubts: &mut Vec<Outcome>) -> Option<T> {
    result.map_err(|doubt| doubts.push(doubt)).ok()
}
