//! Results as titled tables of text, what got worse first.

mod changes;
mod fabric;
mod limits;
mod overview;

use assay_crds::outcome::Verdict;
use assay_report::Finite;

use crate::results::{Node, Results};

/// How many rows a section shows, unless all are asked for.
pub const BRIEF: usize = 15;

pub struct Section {
    pub title: &'static str,
    pub header: Vec<&'static str>,
    pub rows: Vec<Row>,
    /// How many further rows there are.
    pub omitted: usize,
}

impl Section {
    /// One that leaves out no row.
    pub fn whole(title: &'static str, header: &[&'static str], rows: impl IntoIterator<Item = Row>) -> Self {
        Self { title, header: header.to_vec(), rows: rows.into_iter().collect(), omitted: 0 }
    }
}

pub struct Row {
    /// The verdict whose colour it takes.
    pub tone: Option<Verdict>,
    pub cells: Vec<String>,
}

/// Builds sections of at most `limit` rows. With a single node, the column that names it is left out.
#[derive(Clone, Copy)]
pub struct Sections<'a> {
    pub results: &'a Results,
    pub nodes: &'a [Node],
    pub limit: usize,
}

pub fn all(results: &Results, full: bool) -> Vec<Section> {
    let of = Sections { results, nodes: &results.nodes, limit: if full { usize::MAX } else { BRIEF } };
    let evidence = if let [only] = of.nodes { Some(of.evidence(only)) } else { None };
    let sections = [
        of.findings(),
        of.next_pairs(),
        of.limits_missed(),
        of.changes(full),
        of.nodes(),
        of.history(),
        of.figures(),
        of.scorecards(),
        of.calibration(),
    ];
    let rest = full.then(|| of.limits_met()).into_iter().chain(evidence).chain([of.warnings()]);
    sections.into_iter().chain(rest).filter(|section| !section.rows.is_empty()).collect()
}

impl Sections<'_> {
    fn section(
        self,
        title: &'static str,
        header: &[&'static str],
        rows: impl ExactSizeIterator<Item = Row>,
    ) -> Section {
        let skip = usize::from(self.nodes.len() == 1 && header.first() == Some(&"node"));
        let omitted = rows.len().saturating_sub(self.limit);
        let rows = rows.take(self.limit).map(|row| Row { cells: row.cells[skip..].to_vec(), ..row });
        Section { title, header: header[skip..].to_vec(), rows: rows.collect(), omitted }
    }
}

fn row<const N: usize>(tone: Option<Verdict>, cells: [String; N]) -> Row {
    Row { tone, cells: cells.into() }
}

/// The change from one value to another, in percent.
fn relative(from: Finite, to: Finite) -> Option<Finite> {
    Finite::new(100.0 * (to.get() - from.get()) / from.get().abs())
}
