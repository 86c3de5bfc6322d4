//! Rates of counters that may be born at their first event.

use std::time::Duration;

use crate::{
    builder::{BASE, Builder},
    promql::{Expr, Selector},
};

/// The labels that tell scrape targets apart.
const TARGET: &[&str] = &["job", "instance", "pod"];
/// Far enough back to hold a scrape from before the birth of a series that is five minutes old.
const WITNESSED: Duration = Duration::from_mins(7);
/// How far back a new series is looked for, in steps of five minutes.
const REMEMBERED: Duration = Duration::from_mins(30);

/// The rate of each series of `counter`. `siblings` are series that the same targets export.
///
/// Clients create a labelled counter at its first event, and `rate` cannot see the step from nothing to that value. So
/// a series counts from 0 when its target was scraped without it just before. Two kinds of new series may hold a
/// lifetime of events, and count from their first sample: one that appears together with its target, and one that
/// could be the continuation of a series that its target has lost, under other labels or after a gap.
///
/// `long` are labels whose regexes need not be repeated, since the series that they leave out are few.
pub(super) fn rates(rules: &Builder, counter: &Selector, siblings: &Selector, long: &[&str]) -> Expr {
    let alike = counter.without_regex_on(long);
    // A target whose labels change has a new `up`, and for a moment both.
    let up = rules.scope.up();
    let scrapes = up.over("sum_over_time", WITNESSED).and(up.now()).min().by(TARGET);
    let scrapes = scrapes.or(siblings.without_regex_on(long).ago(BASE).group().by(TARGET) * f64::INFINITY);
    let later_than_target = alike.over("count_over_time", WITNESSED).below(scrapes).group_left(TARGET, &[]);

    let earlier = alike.now().over_steps("last_over_time", REMEMBERED, BASE).ending(BASE);
    let least_lost = earlier.unless(alike.now().and(alike.ago(BASE))).min().by(TARGET);
    let continues = alike.now().at_least(least_lost).group_left(TARGET, &[]);

    let born = counter.now().unless(alike.ago(BASE)).and(later_than_target).unless(continues);
    (born / BASE.as_secs_f64()).or(counter.over("rate", BASE))
}
