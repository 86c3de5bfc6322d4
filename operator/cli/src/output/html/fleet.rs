//! The fleet's distribution: a strip for each metric, with a dot for each node.

use assay_crds::outcome::{Check, Figure, Verdict};
use maud::{Markup, html};

use super::{
    class,
    plot::{Scale, WIDTH},
};
use crate::{
    output::words::{figure_name, quantity},
    results::{Node, Results, like_figure},
};

const MAX_PLOTS: usize = 24;
/// In a larger fleet the dots are small and see-through.
const CROWD: usize = 100;
const NAMED: usize = 3;

struct Dot<'a> {
    node: &'a Node,
    own: &'a Figure,
    missed: Option<&'a Check>,
}

pub fn plots(results: &Results) -> Markup {
    let mut strips: Vec<(&Figure, Vec<Dot<'_>>)> =
        results.figures.iter().map(|figure| (figure, dots(results, figure))).collect();
    strips.retain(|(_, dots)| dots.len() > 1);
    strips.sort_by_key(|(_, dots)| dots.iter().all(|dot| dot.missed.is_none()));
    html! {
        @if !strips.is_empty() {
            h2 { "The fleet" }
            p.quiet { "A dot is a node, at its worst GPU. A ring marks an outlier or a missed limit, and the line is the median." }
            div.plots { @for (figure, dots) in strips.iter().take(MAX_PLOTS) { (strip(figure, dots)) } }
            @if strips.len() > MAX_PLOTS { p.quiet { "The other " (strips.len() - MAX_PLOTS) " metrics are under Figures." } }
        }
    }
}

fn dots<'a>(results: &'a Results, figure: &Figure) -> Vec<Dot<'a>> {
    let is_miss = |check: &&Check| {
        !check.passed
            && (&check.benchmark, &check.metric) == (&figure.benchmark, &figure.metric.name)
            && (check.dimensions.variant.is_none() || check.dimensions.variant == figure.variant)
    };
    let each = results.nodes.iter().filter_map(|node| {
        Some(Dot { node, own: like_figure(&node.figures, figure)?, missed: node.checks.iter().find(is_miss) })
    });
    each.collect()
}

fn strip(figure: &Figure, dots: &[Dot<'_>]) -> Markup {
    let x =
        Scale::around(dots.iter().map(|dot| dot.own.worst().get()).chain([figure.median.get()]), [24.0, WIDTH - 24.0]);
    let (marked, rest): (Vec<&Dot<'_>>, Vec<&Dot<'_>>) = dots.iter().partition(|dot| dot.missed.is_some());
    // Multiples of the golden ratio spread any number of dots evenly.
    let spread = |rank: usize| (14.0 + 72.0 * (0.5 + rank as f64 * 0.618_034).fract()).round();
    let tip =
        |dot: &Dot<'_>| html! { title { (&*dot.node.name) ": " (quantity(dot.own.worst(), &figure.metric.unit)) } };
    let name = figure_name(figure);
    let crowded = dots.len() > CROWD;
    let middle = x.at(figure.median.get());
    html! {
        figure {
            figcaption { (name) " " span.quiet { (&*figure.metric.unit) @if !figure.judged { ", recorded only" } } }
            svg viewBox={ "0 0 " (WIDTH) " 116" } role="img" aria-label={ (name) " of " (dots.len()) " nodes, " (marked.len()) " of them marked" } {
                @for tick in x.ticks() {
                    line.grid x1=(x.at(tick.get())) x2=(x.at(tick.get())) y1="4" y2="98" {}
                    text x=(x.at(tick.get())) y="112" text-anchor="middle" { (format!("{tick:.6}")) }
                }
                g.plain.crowd[crowded] { @for (rank, dot) in rest.iter().enumerate() {
                    circle.dot cx=(x.at(dot.own.worst().get())) cy=(spread(rank)) r=(if crowded { 2.2 } else { 4.0 }) { (tip(dot)) }
                } }
                line.middle x1=(middle) x2=(middle) y1="4" y2="98" {}
                g class=(class(Some(Verdict::Fail))) { @for (rank, dot) in marked.iter().enumerate() {
                    @let cx = x.at(dot.own.worst().get());
                    @let cy = spread(rank);
                    circle.ring cx=(cx) cy=(cy) r="6.5" {}
                    circle.dot cx=(cx) cy=(cy) r="3.5" { (tip(dot)) }
                    @if marked.len() <= NAMED {
                        @let (offset, anchor) = if cx < WIDTH / 2.0 { (11.0, "start") } else { (-11.0, "end") };
                        text.named x=(cx + offset) y=(cy + 4.0) text-anchor=(anchor) { (format!("{:.40}", dot.node.name)) }
                    }
                } }
            }
        }
    }
}
