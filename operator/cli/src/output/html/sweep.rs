//! A compared sweep: both sides by size, and below that the change with its interval and its threshold.

use assay_crds::outcome::{Change, ChangedSeries};
use assay_report::{Better, Dimensions, Finite};
use assay_verdict::key_name;
use maud::{Markup, html};

use super::{
    class,
    plot::{Scale, WIDTH},
};
use crate::{output::words::tone, results::Node};

const MAX_PLOTS: usize = 20;
const LEFT: f64 = 52.0;

pub fn plots(node: &Node, name_it: bool) -> Markup {
    let is_drawn = |key: &&Change| key.size.is_some() && key.change_percent.is_some();
    let series = node.changes.iter().flat_map(|changes| &changes.series);
    let sweeps = series.map(|series| (series, series.keys.iter().filter(is_drawn).collect::<Vec<&Change>>()));
    let sweeps: Vec<(&ChangedSeries, Vec<&Change>)> = sweeps.filter(|(_, keys)| keys.len() > 1).collect();
    html! {
        @if !sweeps.is_empty() {
            h2 { "By size" @if name_it { ": " (&*node.name) } }
            p.quiet {
                "Above, " b.reference { "before (dashed)" } " and " b.plain { "after" } ", with bars from the lowest launch to the highest. "
                "Below, the change with its 95% interval, and the " b.fail { "threshold" } "."
            }
            div.plots { @for (series, keys) in sweeps.iter().take(MAX_PLOTS) { (sweep(series, keys)) } }
        }
    }
}

fn sweep(series: &ChangedSeries, keys: &[&Change]) -> Markup {
    let name = key_name(&series.benchmark, &series.metric.name, &series.dimensions, None);
    let doublings = |key: &Change| (key.size.unwrap_or(1) as f64).log2();
    let scale = Scale::around(keys.iter().map(|key| doublings(key)), [LEFT, WIDTH - 20.0]);
    let placed: Vec<(f64, &Change)> = keys.iter().map(|key| (scale.at(doublings(key)), *key)).collect();
    html! {
        figure {
            figcaption { (name) " " span.quiet { (&*series.metric.unit) } }
            svg viewBox={ "0 0 " (WIDTH) " 290" } role="img" aria-label={ (name) " by size, before and after" } {
                @for (x, key) in placed.iter().rev().step_by(placed.len().div_ceil(6)) {
                    line.grid x1=(x) x2=(x) y1="6" y2="272" {}
                    text x=(x) y="286" text-anchor=(if *x > WIDTH - 60.0 { "end" } else { "middle" }) {
                        (key_name("", "", &Dimensions::default(), key.size).trim_start_matches("at "))
                    }
                }
                (sides(&placed))
                (changes(series.metric.better, &placed))
            }
        }
    }
}

fn rule(y: f64, label: &str) -> Markup {
    html! {
        line.grid x1=(LEFT) x2=(WIDTH - 20.0) y1=(y) y2=(y) {}
        text x=(LEFT - 6.0) y=(y + 4.0) text-anchor="end" { (label) }
    }
}

fn path(points: impl Iterator<Item = (f64, f64)>) -> String {
    points.map(|(x, y)| format!("{x},{y}")).collect::<Vec<String>>().join(" ")
}

fn sides(placed: &[(f64, &Change)]) -> Markup {
    let value = |key: &Change, side: usize| [key.reference, key.candidate][side].unwrap_or_default().get();
    let launches = |key: &Change, side: usize| key.pairs.iter().map(|pair| pair[side]).collect::<Vec<Finite>>();
    let y = Scale::around(
        placed.iter().flat_map(|(_, key)| [0.0, 1.05 * value(key, 0), 1.05 * value(key, 1)]),
        [150.0, 6.0],
    );
    html! {
        @for tick in y.ticks() { (rule(y.at(tick.get()), &tick.to_string())) }
        @for (side, name) in ["reference", "plain"].into_iter().enumerate() { g class=(name) {
            polyline.trace stroke-dasharray=[(side == 0).then_some("5 3")] points=(path(placed.iter().map(|(x, key)| (*x, y.at(value(key, side)))))) {}
            @for (x, key) in placed {
                @if let (Some(low), Some(high)) = (launches(key, side).into_iter().min(), launches(key, side).into_iter().max()) {
                    @let x = x + 3.0 * side as f64 - 1.5;
                    line.trace x1=(x) x2=(x) y1=(y.at(low.get())) y2=(y.at(high.get())) {}
                }
            }
        } }
    }
}

fn changes(better: Better, placed: &[(f64, &Change)]) -> Markup {
    let percent = |key: &Change| key.change_percent.unwrap_or_default().get();
    let limit = |key: &Change| Some(better.worsening(key.threshold_percent?.get()));
    // An interval that a stall has blown up is cut at the edge, so that it does not flatten the rest.
    let span = |key: &Change| {
        let [low, high] = key.interval_percent.unwrap_or_default().map(|end| end.get().clamp(-30.0, 30.0));
        [low, high, percent(key), 1.1 * limit(key).unwrap_or(0.0)]
    };
    let y = Scale::around(placed.iter().flat_map(|(_, key)| span(key)).chain([0.0]), [272.0, 168.0]);
    html! {
        @for tick in y.ticks() { (rule(y.at(tick.get()), &format!("{tick}%"))) }
        line.middle x1=(LEFT) x2=(WIDTH - 20.0) y1=(y.at(0.0)) y2=(y.at(0.0)) stroke-width="0.5" {}
        polyline.limit points=(path(placed.iter().filter_map(|(x, key)| Some((*x, y.at(limit(key)?)))))) {}
        @for (x, key) in placed { g class=(if key.threshold_percent.is_some() { class(tone(key.finding)) } else { "reference" }) {
            @if let Some([low, high]) = key.interval_percent { line.trace x1=(x) x2=(x) y1=(y.at(low.get())) y2=(y.at(high.get())) {} }
            circle.dot cx=(x) cy=(y.at(percent(key))) r="3" { title { (format!("{:+.1}% {:?}", percent(key), key.finding)) } }
        } }
    }
}
