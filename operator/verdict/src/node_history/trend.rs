//! When a node got slow, and what changed then.

use assay_crds::node_verdict::{Event, History, Measurement, TrackedMetric};
use assay_report::Finite;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Serialize;

use crate::statistics::median;

/// As a baseline's default tolerance.
const SLOW_SHARE: f64 = 0.05;
/// A latency moves more by itself.
const SLOW_LATENCY_SHARE: f64 = 0.15;

/// A metric that has been worse than before in every measurement since some time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Slowdown {
    pub metric: TrackedMetric,
    /// The GPUs that are slow; none for a metric of the whole node.
    pub gpus: Vec<u16>,
    /// How many GPUs the metric has.
    pub of_gpus: usize,
    /// The first slow measurement.
    pub since: Time,
    /// The worst GPU's usual value before, and its latest.
    pub before: Finite,
    pub now: Finite,
    /// The changes of the machine between the last good measurement and the first slow one.
    pub changes: Vec<Event>,
}

/// One line of a metric: a GPU's values, or the node's, oldest first.
pub fn line<'a>(history: &'a History, metric: &TrackedMetric, position: usize) -> Vec<(&'a Measurement, f64)> {
    let value =
        |measurement: &'a Measurement| Some((measurement, measurement.values.get(&*metric.name)?.get(position)?.get()));
    history.measurements.iter().filter_map(value).collect()
}

/// How many lines the metric has.
pub fn lines(history: &History, metric: &TrackedMetric) -> usize {
    let each = history.measurements.iter().filter_map(|measurement| measurement.values.get(&*metric.name));
    each.map(Vec::len).max().unwrap_or(0)
}

pub fn slowdowns(history: &History) -> Vec<Slowdown> {
    history.metrics.iter().filter_map(|metric| slowdown(history, metric)).collect()
}

struct Step<'a> {
    position: usize,
    last_good: &'a Time,
    first_slow: &'a Time,
    before: f64,
    now: f64,
}

fn slowdown(history: &History, metric: &TrackedMetric) -> Option<Slowdown> {
    let of_gpus = lines(history, metric);
    let steps: Vec<Step<'_>> = (0..of_gpus).filter_map(|position| step(history, metric, position)).collect();
    let loss = |step: &&Step<'_>| Finite::new(metric.metric.better.worsening(step.now / step.before - 1.0));
    let worst = steps.iter().max_by_key(loss)?;
    let is_between =
        |event: &&Event| event.kind.is_change() && event.at > *worst.last_good && event.at <= *worst.first_slow;
    Some(Slowdown {
        metric: metric.clone(),
        gpus: steps.iter().filter(|_| metric.per_gpu).map(|step| step.position as u16).collect(),
        of_gpus,
        since: worst.first_slow.clone(),
        before: Finite::new(worst.before)?.rounded(4),
        now: Finite::new(worst.now)?,
        changes: history.events.iter().filter(is_between).cloned().collect(),
    })
}

/// The earliest measurement from which on every value is behind the median of those before it: the latest by the whole
/// margin, and the others by half of it, so that a slow decline is dated from its start.
fn step<'a>(history: &'a History, metric: &TrackedMetric, position: usize) -> Option<Step<'a>> {
    let line = line(history, metric, position);
    let margin = if crate::key::is_latency(&metric.metric) { SLOW_LATENCY_SHARE } else { SLOW_SHARE };
    let &(_, now) = line.last()?;
    (1..line.len()).find_map(|start| {
        let before = median(line[..start].iter().map(|(_, value)| *value)).filter(|before| *before != 0.0)?;
        let loss = |value: f64| metric.metric.better.worsening(value / before - 1.0);
        let is_slow = loss(now) > margin && line[start..].iter().all(|(_, value)| loss(*value) > margin / 2.0);
        is_slow.then(|| Step { position, last_good: &line[start - 1].0.at, first_slow: &line[start].0.at, before, now })
    })
}
