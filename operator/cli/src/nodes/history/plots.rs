//! One plot for each metric, with a line for each GPU over time, and the events marked by their numbers.

use assay_crds::{
    node_verdict::{Measurement, TrackedMetric},
    outcome::Verdict,
};
use assay_report::Finite;
use assay_verdict::node_history::trend;
use jiff::Timestamp;
use maud::{Markup, html};

use super::{NodeHistory, tone};
use crate::{
    nodes::minute,
    output::{
        html::{
            class,
            plot::{Scale, WIDTH},
        },
        words::quantity,
    },
};

const LEFT: f64 = 46.0;
const RIGHT: f64 = WIDTH - 62.0;
const TOP: f64 = 20.0;
const BOTTOM: f64 = 196.0;
/// Events that are nearer than this share a label.
const LABEL_WIDTH: f64 = 30.0;
/// The axis spans this share of the values at least, so that noise does not look like a change.
const LEAST_SPAN: f64 = 0.1;

pub fn all(node_history: &NodeHistory) -> Markup {
    let history = &node_history.history;
    let times = history.measurements.iter().map(|one| &one.at).chain(history.events.iter().map(|event| &event.at));
    let seconds: Vec<i64> = times.map(|at| at.0.as_second()).collect();
    let span = [seconds.iter().min(), seconds.iter().max()].map(|end| end.copied().unwrap_or_default());
    html! {
        @if !history.metrics.is_empty() {
            h2 { "Each GPU over time" }
            p.quiet { "A red line is a GPU that got slow. A dashed line is an event, with its number in the table below." }
            div.plots { @for metric in &history.metrics { (plot(node_history, metric, span)) } }
        }
    }
}

fn plot(node_history: &NodeHistory, metric: &TrackedMetric, [first, last]: [i64; 2]) -> Markup {
    let lines: Vec<Vec<(&Measurement, f64)>> = (0..trend::lines(&node_history.history, metric))
        .map(|position| trend::line(&node_history.history, metric, position))
        .collect();
    let values = || lines.iter().flatten().map(|(_, value)| *value);
    let most = values().fold(0.0, f64::max);
    let x = Scale::around([0.0, (last - first) as f64], [LEFT, RIGHT]);
    let y = Scale::around(values().chain([most * (1.0 - LEAST_SPAN)]), [BOTTOM, TOP]);
    let x_of = |at: Timestamp| x.at((at.as_second() - first) as f64);
    let slowdown = node_history.slowdowns.iter().find(|slowdown| slowdown.metric.name == metric.name);
    let is_slow = |position: usize| slowdown.is_some_and(|it| !metric.per_gpu || it.gpus.contains(&(position as u16)));
    let name = |position: usize| if metric.per_gpu { format!("GPU {position}") } else { "the node".to_owned() };
    let ends = lines.iter().enumerate().filter(|(position, _)| is_slow(*position) && metric.per_gpu);
    let ends: Vec<(usize, f64)> = ends.filter_map(|(position, line)| Some((position, y.at(line.last()?.1)))).collect();
    let date_format = if last - first > 3 * 86_400 { "%b %d" } else { "%b %d %R" };
    let dates = [first, first.midpoint(last), last].map(|second| Timestamp::from_second(second).unwrap_or_default());
    html! {
        figure {
            figcaption { (&*metric.name) " " (&*metric.metric.name) " " span.quiet { (&*metric.metric.unit) } }
            svg viewBox={ "0 0 " (WIDTH) " 216" } role="img" aria-label={ (&*metric.name) " over time" } {
                @for tick in y.ticks() {
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(y.at(tick.get())) y2=(y.at(tick.get())) {}
                    text x=(LEFT - 5.0) y=(y.at(tick.get()) + 4.0) text-anchor="end" { (format!("{tick:.6}")) }
                }
                @for date in dates.iter().take(if first == last { 1 } else { 3 }) {
                    text x=(x_of(*date)) y="212" text-anchor="middle" { (date.strftime(date_format).to_string()) }
                }
                (events(node_history, x_of))
                @for (position, line) in lines.iter().enumerate() {
                    g class=(if is_slow(position) { class(Some(Verdict::Fail)) } else { "plain siblings" }) {
                        polyline.trace points={ @for (one, value) in line { (x_of(one.at.0)) "," (y.at(*value)) " " } } {}
                        @for (one, value) in line {
                            circle.dot cx=(x_of(one.at.0)) cy=(y.at(*value)) r="2.2" {
                                title { (name(position)) ", " (minute(one.at.0)) ": " (quantity(Finite::new(*value).unwrap_or_default(), &metric.metric.unit)) }
                            }
                        }
                    }
                }
                g.fail { @for (label, height) in end_labels(&ends, lines.len()) { text.named x=(RIGHT + 4.0) y=(height + 4.0) { (label) } } }
            }
        }
    }
}

fn events(node_history: &NodeHistory, x_of: impl Fn(Timestamp) -> f64) -> Markup {
    let mut labels: Vec<(f64, usize, usize)> = Vec::new();
    for (index, event) in node_history.history.events.iter().enumerate() {
        match labels.last_mut().filter(|(x, ..)| x_of(event.at.0) - x < LABEL_WIDTH) {
            Some((.., last)) => *last = index + 1,
            None => labels.push((x_of(event.at.0), index + 1, index + 1)),
        }
    }
    html! {
        @for event in &node_history.history.events {
            @let x = x_of(event.at.0);
            line class={ "event " (tone(event.kind).map_or("reference", |tone| class(Some(tone)))) } x1=(x) x2=(x) y1=(TOP - 5.0) y2=(BOTTOM) {
                title { (minute(event.at.0)) ": " (&*event.message) }
            }
        }
        @for (x, first, last) in labels {
            text x=(x) y=(TOP - 8.0) text-anchor="middle" { (first) @if last > first { "–" (last) } }
        }
    }
}

/// The names of the slow GPUs at the ends of their lines. Those that end at about one height share a label.
fn end_labels(ends: &[(usize, f64)], gpus: usize) -> Vec<(String, f64)> {
    let mut sorted = ends.to_vec();
    sorted.sort_by(|a, b| a.1.total_cmp(&b.1));
    let label = |group: &[(usize, f64)]| match group {
        [(gpu, _)] => format!("GPU {gpu}"),
        _ if group.len() == gpus => "all GPUs".to_owned(),
        _ => format!("{} GPUs", group.len()),
    };
    sorted.chunk_by(|a, b| b.1 - a.1 < 12.0).map(|group| (label(group), group[group.len() / 2].1)).collect()
}
