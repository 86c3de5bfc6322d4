//! From the recorded 5-minute series to longer windows, and the public series of the objective's own.
//!
//! Nothing here depends on how often a group is evaluated: ratios divide two sums, and time is counted in subquery steps.

use std::time::Duration;

use crate::{
    builder::{BASE, Builder, Pace, tidy},
    promql::{Expr, number, vector},
    series::{self, SAMPLED_BAD, SAMPLED_TOTAL},
};

/// A window's coverage is counted at about this many moments, and at most every five minutes.
const COVERAGE_STEPS: u32 = 2880;

/// Records attainment, budget and coverage from the fast group's `bad` and `total`.
pub(crate) fn record(rules: &mut Builder, bad: &'static str, total: &'static str) {
    let window = rules.window();
    rules.record(Pace::Slow, series::TARGET, vector(tidy(rules.objective.target / 100.0)));
    // Long windows read these copies, which have a fifth of the samples and still hold every event.
    rules.record(Pace::Slow, SAMPLED_BAD, rules.latest(bad));
    rules.record(Pace::Slow, SAMPLED_TOTAL, rules.latest(total).and(rules.latest(bad)));
    let sli = (number(1.0) - share(rules, SAMPLED_BAD, window)).call_with("clamp_min", 0.0);
    rules.record(Pace::Long, series::SLI, rules.admitted(sli));
    let spent = (number(1.0) - rules.latest(series::SLI)) / rules.budget();
    // Rounded, or a budget that is exactly spent would be left with a trace of binary noise.
    rules.record(Pace::Long, series::BUDGET_REMAINING, (number(1.0) - spent).call_with("round", 1e-9));
    let covered = coverage(rules, window).call_with("clamp_max", 1.0);
    rules.record(Pace::Long, series::COVERAGE, rules.admitted(covered).or(rules.zero()));
}

/// The share of the total that the slow group's series `part` makes up over `window`.
pub(crate) fn share(rules: &Builder, part: &'static str, window: Duration) -> Expr {
    sum(rules, part, window).per(sum(rules, SAMPLED_TOTAL, window))
}

/// The share of events that were bad over `window`.
pub(crate) fn bad_share(rules: &Builder, window: Duration) -> Expr {
    match Pace::of(window) {
        Pace::Fast if window <= BASE => rules.latest(series::BAD_EVENTS).per(rules.latest(series::EVENTS)),
        Pace::Fast => sum(rules, series::BAD_EVENTS, window).per(sum(rules, series::EVENTS, window)),
        Pace::Slow | Pace::Long => share(rules, SAMPLED_BAD, window),
    }
}

/// The number of bad events in `window`.
pub(crate) fn bad_events(rules: &Builder, window: Duration) -> Expr {
    let (rate, step) = match Pace::of(window) {
        Pace::Fast => (series::BAD_EVENTS, Pace::Fast.interval()),
        Pace::Slow | Pace::Long => (SAMPLED_BAD, Pace::Slow.interval()),
    };
    rules.recorded(rate).now().over_steps("sum_over_time", window, step).sum().by(rules.groups()) * step.as_secs_f64()
}

/// The share of `window` in which the source was observed.
pub(crate) fn coverage(rules: &Builder, window: Duration) -> Expr {
    let step = BASE * ((window / COVERAGE_STEPS).div_duration_f64(BASE) as u32).max(1);
    let steps = rules.recorded(SAMPLED_TOTAL).now().over_steps("count_over_time", window, step);
    steps.sum().by(rules.groups()) / window.div_duration_f64(step)
}

pub(crate) fn sum(rules: &Builder, name: &'static str, window: Duration) -> Expr {
    rules.recorded(name).over("sum_over_time", window).sum().by(rules.groups())
}
