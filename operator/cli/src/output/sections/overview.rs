//! The sections that list what the results hold as it stands.

use std::collections::BTreeMap;

use assay_report::Text;

use super::{Section, Sections, row};
use crate::{
    output::words::{figure_name, metric_name, or_dash, quantity, threshold},
    results::Node,
};

impl Sections<'_> {
    pub fn nodes(self) -> Section {
        let is_headline = matches!(self.nodes, [only] if self.results.message.contains(&*only.outcome.message));
        let rows =
            (if is_headline { &[] } else { self.nodes }).iter().map(|Node { name, members, outcome, .. }| {
                let name = if members.is_empty() { name.to_string() } else { members.join(" ") };
                row(
                    Some(outcome.verdict),
                    [name, outcome.verdict.to_string(), outcome.reason.to_string(), outcome.message.to_string()],
                )
            });
        let title = if self.nodes.iter().any(|node| !node.members.is_empty()) { "Groups" } else { "Nodes" };
        self.section(title, &["name", "verdict", "reason", "message"], rows)
    }

    pub fn figures(self) -> Section {
        let rows = self.results.figures.iter().map(|figure| {
            let [min, median, max] =
                [figure.min, figure.median, figure.max].map(|value| quantity(value, &figure.metric.unit));
            let judged = if figure.judged { "yes" } else { "recorded only" };
            row(None, [figure_name(figure), min, median, max, judged.to_owned()])
        });
        self.section("Figures", &["metric", "min", "median", "max", "judged"], rows)
    }

    pub fn scorecards(self) -> Section {
        let mut cards: Vec<_> = self.nodes.iter().filter_map(|node| Some((node, node.scorecard.as_ref()?))).collect();
        cards.sort_by_key(|(_, card)| card.total);
        let rows = cards.into_iter().map(|(node, card)| {
            let [a, b, c, d] = [card.correctness, card.stability, card.slo, card.throughput]
                .map(|part| or_dash(part, |part| format!("{:.3}", part.score.get())));
            row(None, [node.name.to_string(), format!("{:.3}", card.total.get()), a, b, c, d])
        });
        self.section("Scorecard", &["node", "total", "correctness", "stability", "slo", "throughput"], rows)
    }

    pub fn calibration(self) -> Section {
        let all = self.results.calibration.as_ref().map_or(&[][..], |calibration| &calibration.thresholds);
        let rows = all.iter().map(|one| {
            let name = metric_name(&one.benchmark, &one.metric, one.variant.as_ref());
            let [small, medium, large] = [one.small_percent, one.medium_percent, one.large_percent].map(threshold);
            row(None, [name, small, medium, large, one.hardware.to_string()])
        });
        self.section("Thresholds", &["metric", "to 1 MiB", "to 64 MiB", "larger", "on"], rows)
    }

    pub fn evidence(self, node: &Node) -> Section {
        let rows = node.notes.iter().map(|note| row(None, [note.name.to_string(), note.value.to_string()]));
        self.section("Evidence", &[], rows)
    }

    /// Each warning once, with the nodes that have it.
    pub fn warnings(self) -> Section {
        let mut nodes: BTreeMap<&Text, Vec<&str>> = BTreeMap::new();
        for node in self.nodes {
            node.warnings.iter().for_each(|warning| nodes.entry(warning).or_default().push(&node.name));
        }
        let of_nodes = nodes.into_iter().map(|(warning, names)| match names[..] {
            _ if names.len() == self.nodes.len() => warning.to_string(),
            [_, _, _, _, ..] => format!("{} and {} others: {warning}", names[0], names.len() - 1),
            _ => format!("{}: {warning}", names.join(", ")),
        });
        let lines: Vec<String> = self.results.warnings.iter().map(Text::to_string).chain(of_nodes).collect();
        self.section("Warnings", &[], lines.into_iter().map(|line| row(None, [line])))
    }
}
