//! What moved: against a reference or a baseline, and since the last check.

use std::cmp::Reverse;

use assay_crds::outcome::{Change, ChangedSeries, Finding};
use assay_report::{Better, Finite};
use assay_verdict::key_name;

use super::{Row, Section, Sections, relative, row};
use crate::{
    output::words::{figure_name, or_dash, quantity, signed, threshold, tone, with_statistic},
    results::{Node, like_figure},
};

/// How many of the keys that did not regress a brief table shows, to say how close it was.
const NEAREST: usize = 5;

impl Sections<'_> {
    /// Gravest and worst first. Unless `all` are wanted, few keys that did not change are shown.
    pub fn changes(self, all: bool) -> Section {
        let keys = self.nodes.iter().flat_map(|node| {
            node.changes.iter().flat_map(|changes| changes.keys()).map(move |(series, key)| (node, series, key))
        });
        let mut keys: Vec<(&Node, &ChangedSeries, &Change)> = keys.collect();
        // A skipped key is the user's own blind spot, so it comes before those that are in order.
        let rank = |finding: Finding| {
            if finding == Finding::Skipped { (Finding::Inconclusive, true) } else { (finding, false) }
        };
        keys.sort_by_key(|(_, series, key)| (rank(key.finding), worst_first(series.metric.better, key.change_percent)));
        let notable = keys.partition_point(|(_, _, key)| rank(key.finding).0 < Finding::Unchanged);
        let limit = if all { self.limit } else { self.limit.min(notable.max(NEAREST)) };
        let header = ["node", "key", "change", "95% interval", "threshold", "before", "after", "finding"];
        Self { limit, ..self }.section("Changes", &header, keys.into_iter().map(change_row))
    }

    pub fn history(self) -> Section {
        let mut moves = Vec::new();
        for (node, past) in self.nodes.iter().filter_map(|node| Some((node, node.previous.as_ref()?))) {
            let pairs = node.figures.iter().filter_map(|now| Some((like_figure(&past.figures, now)?, now)));
            moves.extend(pairs.map(|(then, now)| (node, past, then, now, relative(then.worst(), now.worst()))));
        }
        moves.sort_by_key(|(.., now, percent)| worst_first(now.metric.better, *percent));
        let rows = moves.into_iter().map(|(node, past, then, now, percent)| {
            let [before, after] = [then, now].map(|figure| quantity(figure.worst(), &figure.metric.unit));
            let when = format!("{:.0} ({})", past.checked_at, past.outcome.verdict);
            row(None, [node.name.to_string(), figure_name(now), or_dash(percent, signed), before, after, when])
        });
        let header = ["node", "metric", "change", "before", "now", "last check"];
        self.section("Since the last check (shown, not judged)", &header, rows)
    }
}

fn worst_first(better: Better, percent: Option<Finite>) -> Reverse<Option<Finite>> {
    Reverse(percent.and_then(|percent| Finite::new(better.worsening(percent.get()))))
}

fn change_row((node, series, key): (&Node, &ChangedSeries, &Change)) -> Row {
    let name = key_name(&series.benchmark, &series.metric.name, &series.dimensions, key.size);
    let value = |value: Option<Finite>| or_dash(value, |value| quantity(value, &series.metric.unit));
    let cells = [
        node.name.to_string(),
        with_statistic(name, series.statistic),
        or_dash(key.change_percent, signed),
        or_dash(key.interval_percent, |ends| ends.map(signed).join(" to ")),
        threshold(key.threshold_percent),
        value(key.reference),
        value(key.candidate),
        format!("{:?}", key.finding),
    ];
    row(tone(key.finding), cells)
}
