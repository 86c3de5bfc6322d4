//! Each measured value beside its limit.

use std::cmp::Reverse;

use assay_crds::outcome::{Check, Verdict};
use assay_report::Finite;
use assay_verdict::key_name;

use super::{Row, Section, Sections, relative, row};
use crate::{
    output::words::{or_dash, quantity, signed, with_statistic},
    results::Node,
};

const HEADER: [&str; 6] = ["node", "key", "measured", "from limit", "limit", "set by"];

impl<'a> Sections<'a> {
    /// The furthest first.
    pub fn limits_missed(self) -> Section {
        let mut checks = self.checks(false);
        checks.sort_by_key(|(_, check)| Reverse(distance(check)));
        self.section("Limits missed", &HEADER, checks.into_iter().map(check_row))
    }

    /// The nearest first.
    pub fn limits_met(self) -> Section {
        let mut checks = self.checks(true);
        checks.sort_by_key(|(_, check)| distance(check));
        self.section("Limits met", &HEADER, checks.into_iter().map(check_row))
    }

    fn checks(self, passed: bool) -> Vec<(&'a Node, &'a Check)> {
        let all = self.nodes.iter().flat_map(|node| node.checks.iter().map(move |check| (node, check)));
        all.filter(|(_, check)| check.passed == passed).collect()
    }
}

/// Of two limits, the one that the value missed or is nearer to.
fn bound(check: &Check) -> (&'static str, Finite) {
    let bounds = [("at least", check.min), ("at most", check.max)].into_iter();
    let bounds = bounds.filter_map(|(words, limit)| Some((words, limit?)));
    bounds.min_by_key(|(_, limit)| Finite::new((limit.get() - check.observed.get()).abs())).unwrap_or_default()
}

/// How far the value is from its limit, in percent. Any distance from a limit of 0 is the greatest.
fn distance(check: &Check) -> (bool, Option<Finite>) {
    let percent = relative(bound(check).1, check.observed).and_then(|percent| Finite::new(percent.get().abs()));
    (percent.is_none() && check.observed != bound(check).1, percent)
}

fn check_row((node, check): (&Node, &Check)) -> Row {
    let key = key_name(&check.benchmark, &check.metric, &check.dimensions, check.size);
    let (words, limit) = bound(check);
    let cells = [
        node.name.to_string(),
        with_statistic(key, check.statistic),
        quantity(check.observed, &check.unit),
        or_dash(relative(limit, check.observed), signed),
        format!("{words} {}", quantity(limit, &check.unit)),
        format!("{:?}", check.kind).to_lowercase(),
    ];
    row((!check.passed).then_some(Verdict::Fail), cells)
}
