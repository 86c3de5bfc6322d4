//! The fleet as a page: a line for each node, and in it a cell for each GPU, coloured by its distance from its peers.

use std::collections::BTreeMap;

use assay_verdict::node_history::fleet::Comparison;
use maud::{Markup, html};

use super::{
    attention,
    overview::{Entry, Overview, State},
};
use crate::{
    nodes::minute,
    output::{
        html::{class, page, table},
        sections::BRIEF,
        words::quantity,
    },
};

/// From how many percent behind its peers a GPU has each shade. Healthy ones differ by less than the first.
const SHADES: [(f64, &str); 4] = [(20.0, "d4"), (10.0, "d3"), (5.0, "d2"), (3.0, "d1")];
const AHEAD_PERCENT: f64 = -5.0;
/// A node of time-sliced GPUs offers hundreds.
const MAX_CELLS: usize = 16;

pub fn render(overview: &Overview) -> String {
    let mut models: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
    for node in &overview.nodes {
        models.entry(node.model.as_deref().unwrap_or("Model not known")).or_default().push(node);
    }
    // In the order of their names, so that a rack or a batch that is slow shows as a block.
    models.values_mut().for_each(|nodes| nodes.sort_by_cached_key(|node: &&Entry| natural(&node.name)));
    let mut worst = attention(overview, false, true);
    let mut rest = attention(overview, false, true);
    rest.rows = worst.rows.split_off(BRIEF.min(worst.rows.len()));
    let body = html! {
        header class=(class(Some(overview.verdict))) {
            h1 { "The fleet" }
            p { (overview.message) }
            p.quiet { "As of " (minute(overview.at)) " UTC." }
        }
        p.key.quiet {
            i.d0 {} "in line with its peers"
            @for (percent, shade) in SHADES.iter().rev() { i class=(shade) {} (percent) "% behind" }
            i.ahead {} "ahead" i.alone {} "no peers, or not measured" i.blamed { "×" } "at fault"
        }
        @for (model, nodes) in &models {
            h2 { (model) " " span.quiet { (nodes.len()) @if nodes.len() == 1 { " node" } @else { " nodes" } } }
            div.map { @for node in nodes { (line(node)) } }
        }
        p.quiet { "A cell is a GPU, at its worst benchmark. Point at one for its figure." }
        @if !worst.rows.is_empty() { h2 { (worst.title) } (table(&worst)) }
        @if !rest.rows.is_empty() { details { summary { (rest.rows.len()) " more" } (table(&rest)) } }
    };
    page(&overview.message, body)
}

fn line(node: &Entry) -> Markup {
    let tone = if node.state == State::Healthy { None } else { Some(node.state.verdict()) };
    let reason = node.reason.map(|reason| format!(", {reason}")).unwrap_or_default();
    html! {
        div class=(class(tone)) {
            span title={ (node.name) ": " (format!("{:?}", node.state)) (reason) } { bdi { (node.name) } }
            @for gpu in 0..node.gpus.min(MAX_CELLS) as u16 { (cell(node, gpu)) }
        }
    }
}

/// A figure of the whole node counts for each of its GPUs.
fn cell(node: &Entry, gpu: u16) -> Markup {
    let own = node.figures.iter().filter(|figure| figure.gpu.is_none_or(|own| own == gpu) && !figure.is_latency);
    let worst = own.max_by_key(|figure| figure.worse_percent);
    let is_blamed = node.blamed.iter().any(|card| card.index == gpu);
    let shade = match worst.and_then(|figure| figure.worse_percent).map(f64::from) {
        _ if is_blamed && !node.reason.is_some_and(|reason| reason.is_slowdown()) => "blamed",
        None => "alone",
        Some(percent) if percent <= AHEAD_PERCENT => "ahead",
        Some(percent) => SHADES.iter().find(|(least, _)| percent >= *least).map_or("d0", |(_, shade)| shade),
    };
    html! { i class=(shade) title=[worst.map(|figure| tip(gpu, figure))] { @if is_blamed { "×" } } }
}

fn tip(gpu: u16, figure: &Comparison) -> String {
    let peers = figure.peer_median.map(|median| format!("; peers {}", quantity(median, &figure.unit)));
    format!("GPU {gpu} {}: {}{}", figure.benchmark, quantity(figure.value, &figure.unit), peers.unwrap_or_default())
}

/// Sorts `gpu-9` before `gpu-10`.
fn natural(name: &str) -> Vec<(usize, &[u8])> {
    let parts = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    parts.map(|part| (if part[0].is_ascii_digit() { part.len() } else { 0 }, part)).collect()
}
