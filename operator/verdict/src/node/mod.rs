//! One node's verdict.

#[cfg(test)]
mod tests;

use assay_crds::{
    criteria::Criteria,
    outcome::{Check, CheckKind, Outcome, Reason},
};
use assay_report::Report;

use crate::{
    correctness, figures, floors,
    judgement::{Judgement, first_of, passed},
    limits, score,
    validity::{ValidResult, validate_all},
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

    let mut doubts: Vec<Outcome> = Vec::new();
    let valid: Vec<ValidResult<'_>> =
        validate_all(reports).filter_map(|result| set_aside(result, &mut doubts)).collect();
    let wrong = first_of(correctness::missed_budgets(&criteria.budgets, &valid).into_iter());
    // A score of what is left when a benchmark is in doubt would be another score.
    let scoring = criteria.scoring.as_ref().filter(|_| doubts.is_empty() && wrong.is_none());
    let scorecard = scoring.and_then(|scoring| set_aside(score::scorecard(scoring, &valid), &mut doubts));
    let gated = scoring.and_then(|scoring| scoring.min_score).zip(scorecard.as_ref());

    let checks = checks(criteria, &valid, &mut doubts);

    doubts.sort_by_key(|doubt| !doubt.reason.is_breakdown());
    let incomplete = !doubts.is_empty();
    let outcome = wrong
        .or_else(|| first_of(checks.iter().filter(|check| !check.passed).map(limits::missed)))
        .or_else(|| gated.and_then(|(least, scorecard)| score::missed(least, scorecard)))
        .or_else(|| doubts.into_iter().next())
        .or_else(|| unjudged(criteria, &valid, &checks, gated.is_some_and(score::gates_speed)))
        .unwrap_or_else(|| {
            let limits = checks.len() + usize::from(gated.is_some());
            passed(backend, &format!("benchmarks measured: {}; limits met: {limits}", valid.len()))
        });
    let figures = figures::node_figures(&valid, &checks);
    Judgement { incomplete, backend, figures, checks, scorecard, ..outcome.into() }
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

/// Why numbers that were measured and believed still do not make a Pass.
fn unjudged(criteria: &Criteria, valid: &[ValidResult<'_>], checks: &[Check], scored: bool) -> Option<Outcome> {
    if valid.is_empty() {
        return Some(Outcome::no_verdict(Reason::NothingJudged, "no benchmark applies to this node"));
    }
    let speed: Vec<&str> = valid.iter().filter(|one| one.is_speed()).map(|one| one.benchmark.name.as_str()).collect();
    let has_budget = |name: &str| checks.iter().any(|check| check.kind == CheckKind::Budget && check.benchmark == name);
    if let Some(name) = speed.iter().find(|name| criteria.require_budgets && !has_budget(name)) {
        return Some(Outcome::no_verdict(
            Reason::BudgetRequired,
            format!("{name} has no budget, and requireBudgets is set"),
        ));
    }
    let unchecked = |one: &&ValidResult<'_>| !one.is_speed() && one.answers().is_empty();
    if let Some(one) = valid.iter().filter(unchecked).find(|one| !has_budget(&one.benchmark.name)) {
        let message = format!("{} is to test correctness, but checked no value. Add a budget.", one.benchmark.name);
        return Some(Outcome::no_verdict(Reason::BudgetRequired, message));
    }
    (!speed.is_empty() && !scored && !checks.iter().any(|check| speed.contains(&&*check.benchmark))).then(|| {
        let message = format!("{}: speed was recorded, but held against no limit. Add a budget.", speed.join(", "));
        Outcome::no_verdict(Reason::NothingJudged, message)
    })
}
