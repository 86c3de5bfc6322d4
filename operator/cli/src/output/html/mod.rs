//! One page that needs nothing else: no script, no font and no request.

mod fleet;
mod matrix;
pub mod plot;
mod sweep;

use assay_crds::outcome::Verdict;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::sections::{BRIEF, Section, Sections};
use crate::results::{Node, Results};

/// These keep the page of a thousand nodes small enough to open at once. The JSON has everything.
const NODES_WITH_EVIDENCE: usize = 50;
const NODES_WITH_SWEEPS: usize = 3;
const ROWS: usize = 5000;

pub fn render(results: &Results) -> String {
    let brief = Sections { results, nodes: &results.nodes, limit: BRIEF };
    let long = Sections { limit: ROWS, ..brief };
    let count = |verdict: Verdict| results.nodes.iter().filter(|node| node.outcome.verdict == verdict).count();
    let compared = results.nodes.iter().filter(|node| node.changes.is_some());
    let body = html! {
        header class=(class(Some(results.verdict))) {
            h1 { b { (results.verdict.to_string()) } " " (&*results.subject) }
            p { @for reason in &results.reasons { code { (reason.to_string()) } " " } }
            p { (&*results.message) }
            @if results.nodes.len() > 1 {
                p.quiet { (count(Verdict::Pass)) " passed, " (count(Verdict::Fail)) " failed, " (count(Verdict::NoVerdict)) " with no verdict" }
            }
        }
        (folded(brief.findings(), long.findings()))
        (folded(brief.next_pairs(), long.next_pairs()))
        @if let Some(fabric) = &results.fabric { (matrix::plots(&fabric.matrices)) }
        (folded(brief.limits_missed(), long.limits_missed()))
        (section(&brief.changes(false)))
        (section(&brief.warnings()))
        (fleet::plots(results))
        @for node in compared.take(NODES_WITH_SWEEPS) { (sweep::plots(node, results.nodes.len() > 1)) }
        (section(&long.figures()))
        (folded(brief.scorecards(), long.scorecards()))
        (section(&long.calibration()))
        (folded(brief.history(), long.history()))
        (folded(brief.nodes(), long.nodes()))
        @if !results.nodes.is_empty() { h2 { "Evidence" } }
        @for (rank, node) in results.nodes.iter().take(NODES_WITH_EVIDENCE).enumerate() {
            (evidence(results, node, rank < NODES_WITH_SWEEPS))
        }
        @if results.nodes.len() > NODES_WITH_EVIDENCE {
            p.quiet { "The other " (results.nodes.len() - NODES_WITH_EVIDENCE) " nodes' evidence is in " code { "-o json" } "." }
        }
    };
    page(&format!("{}: {}", results.verdict, results.subject), body)
}

pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { (body) }
        }
    };
    page.into_string() + "\n"
}

pub fn class(tone: Option<Verdict>) -> &'static str {
    match tone {
        Some(Verdict::Fail) => "fail",
        Some(Verdict::NoVerdict) => "doubt",
        Some(Verdict::Pass) => "pass",
        None => "plain",
    }
}

fn evidence(results: &Results, node: &Node, every_key: bool) -> Markup {
    let of = Sections { results, nodes: std::slice::from_ref(node), limit: ROWS };
    let verdict = node.outcome.verdict;
    html! {
        details {
            summary { (&*node.name) " " b class=(class(Some(verdict))) { (verdict.to_string()) } " " code { (node.outcome.reason.to_string()) } }
            p { (&*node.outcome.message) }
            @for part in [of.evidence(node), of.limits_missed(), of.limits_met(), of.changes(every_key)] {
                @if !part.rows.is_empty() { h3 { (part.title) } (table(&part)) }
            }
        }
    }
}

pub fn section(section: &Section) -> Markup {
    html! { @if !section.rows.is_empty() { h2 { (section.title) } (table(section)) } }
}

/// The first rows in sight, and the rest a click away.
fn folded(mut brief: Section, mut long: Section) -> Markup {
    long.rows.drain(..brief.rows.len());
    brief.omitted = 0;
    html! {
        (section(&brief))
        @if !long.rows.is_empty() { details { summary { (long.rows.len() + long.omitted) " more" } (table(&long)) } }
    }
}

pub fn table(section: &Section) -> Markup {
    html! {
        div.scroll { table {
            @if !section.header.is_empty() { thead { tr { @for name in &section.header { th { (name) } } } } }
            tbody { @for row in &section.rows {
                tr class=(class(row.tone)) { @for cell in &row.cells { td.long[cell.len() > 48] { (cell) } } }
            } }
        } }
        @if section.omitted > 0 { p.quiet { "And " (section.omitted) " more." } }
    }
}
