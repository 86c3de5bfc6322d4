//! Each GPU's latest recorded figures beside those of its peers in the fleet. It shows, and decides nothing.

use std::collections::HashMap;

use assay_crds::node_verdict::{NodeHealth, TrackedMetric};
use assay_report::{Finite, Label};
use serde::Serialize;

use crate::statistics::median;

/// With fewer nodes, a median is as likely to be the slow one's.
const LEAST_NODES: usize = 3;

/// One figure beside its peers'.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub benchmark: Label,
    pub metric: Label,
    pub unit: Label,
    /// Absent for a figure of the whole node.
    pub gpu: Option<u16>,
    /// Healthy latencies differ too much for a distance to mean anything.
    #[serde(skip)]
    pub is_latency: bool,
    pub value: Finite,
    /// How many values the median is of; 0 where there are too few to have one.
    pub peers: usize,
    pub peer_median: Option<Finite>,
    /// By how many percent it is worse than that median; negative if it is better.
    pub worse_percent: Option<Finite>,
}

/// The same work on as many GPUs of the same model.
type Group<'a> = (&'a str, &'a str, usize);

/// The medians of a fleet.
pub struct Fleet<'a> {
    /// By the GPU's position, or over all positions.
    medians: HashMap<(Group<'a>, Option<usize>), (f64, usize)>,
}

impl<'a> Fleet<'a> {
    pub fn of(records: impl IntoIterator<Item = &'a NodeHealth>) -> Self {
        let mut groups: HashMap<Group<'a>, (bool, Vec<&[Finite]>)> = HashMap::new();
        for (group, metric, values) in records.into_iter().flat_map(latest) {
            groups.entry(group).or_insert((metric.siblings_agree, Vec::new())).1.push(values);
        }
        let mut medians = HashMap::new();
        for (group, (siblings_agree, nodes)) in groups {
            let mut note = |position: Option<usize>, values: Vec<f64>| {
                let count = values.len();
                medians.extend(median(values).map(|median| ((group, position), (median, count))));
            };
            if nodes.len() >= LEAST_NODES {
                (0..group.2).for_each(|at| note(Some(at), nodes.iter().map(|values| values[at].get()).collect()));
            } else if siblings_agree && nodes.len() * group.2 >= LEAST_NODES {
                note(None, nodes.iter().flat_map(|values| values.iter().map(|value| value.get())).collect());
            }
        }
        Self { medians }
    }

    pub fn compare(&self, health: &'a NodeHealth) -> Vec<Comparison> {
        let each = latest(health).flat_map(|(group, metric, values)| {
            values.iter().enumerate().map(move |(position, value)| {
                let peers = [Some(position), None].into_iter().find_map(|at| self.medians.get(&(group, at)));
                let worse = |(median, _): &(f64, usize)| metric.metric.better.worsening(value.get() / median - 1.0);
                Comparison {
                    benchmark: metric.name.clone(),
                    metric: metric.metric.name.clone(),
                    unit: metric.metric.unit.clone(),
                    gpu: metric.per_gpu.then_some(position as u16),
                    is_latency: crate::key::is_latency(&metric.metric),
                    value: *value,
                    peers: peers.map_or(0, |(_, count)| *count),
                    peer_median: peers.and_then(|(median, _)| Some(Finite::new(*median)?.rounded(4))),
                    worse_percent: peers.and_then(|peers| Finite::new((worse(peers) * 1e3).round() / 10.0)),
                }
            })
        });
        each.collect()
    }
}

/// Each metric's latest values.
fn latest(health: &NodeHealth) -> impl Iterator<Item = (Group<'_>, &TrackedMetric, &[Finite])> {
    let model = health.machine.as_ref().and_then(|machine| machine.cards.first()).map_or("", |card| &card.model);
    health.history.metrics.iter().filter_map(move |metric| {
        let values = health.history.measurements.iter().rev().find_map(|one| one.values.get(&*metric.name))?;
        Some(((model, &*metric.work, values.len()), metric, values.as_slice()))
    })
}
