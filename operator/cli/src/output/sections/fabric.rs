//! The sections of a fabric check.

use assay_crds::outcome::Verdict;
use assay_fabric::listed;

use super::{Section, Sections, row};

impl Sections<'_> {
    pub fn findings(self) -> Section {
        let findings = self.results.fabric.as_ref().map_or(&[][..], |fabric| &fabric.findings);
        let rows = findings.iter().map(|finding| {
            let nodes = match self.limit {
                ..=super::BRIEF => listed(&finding.nodes),
                _ => finding.nodes.iter().map(|node| &**node).collect::<Vec<&str>>().join(", "),
            };
            row(Some(Verdict::Fail), [finding.kind.to_string(), nodes, finding.message.to_string()])
        });
        self.section("Findings", &["kind", "nodes", "message"], rows)
    }

    pub fn next_pairs(self) -> Section {
        let pairs = self.results.fabric.as_ref().map_or(&[][..], |fabric| &fabric.next_pairs);
        self.section("Pairs to run next", &[], pairs.iter().map(|[a, b]| row(None, [format!("{a} with {b}")])))
    }
}
