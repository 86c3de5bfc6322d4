//! Which of a set of peers are too far behind the others.

use assay_crds::criteria::Outliers;
use assay_report::Better;

use crate::statistics::{center_and_spread, log_ratio, median, median_without, sorted, tail};

pub const LEAST_PEERS: usize = 4;
/// The share of healthy fleets in which the robust cutoff may find something.
const FALSE_ALARMS: f64 = 0.01;
/// In a larger set one value does not move the spread, so it is found once for all.
const LEAVE_ONE_OUT_UP_TO: usize = 64;

/// One GPU's figure, or a node's. A fleet holds many, so it is small.
#[derive(Clone, Copy)]
pub struct Value {
    pub node: u32,
    pub gpu: Option<u16>,
    pub value: f64,
}

pub struct Behind {
    pub who: Value,
    /// The median of the others.
    pub peers: f64,
    /// The share of that by which it could have been behind.
    pub allowed: f64,
    /// How many others there are.
    pub others: usize,
}

impl Behind {
    /// As a share of the peers' median.
    pub fn distance(&self) -> f64 {
        ((self.who.value - self.peers) / self.peers).abs()
    }

    /// Whether another value lies nearer to this one than to the peers.
    pub fn is_as_far_behind(&self, other: f64, better: Better) -> bool {
        better.worsening(other - self.peers.midpoint(self.who.value)) > 0.0
    }
}

/// Those that are further behind the median of the others than the share that is `allowed`.
pub fn past(values: &[Value], better: Better, allowed: f64) -> Vec<Behind> {
    let ordered = sorted(values.iter().map(|one| one.value));
    let found = values.iter().filter_map(|who| {
        let peers = median_without(&ordered, who.value).filter(|peers| *peers != 0.0)?;
        let is_past = better.worsening(who.value - peers) / peers.abs() > allowed;
        is_past.then_some(Behind { who: *who, peers, allowed, others: values.len() - 1 })
    });
    found.collect()
}

/// `values` are in the order of their nodes. `comparisons` counts the values of the whole run, which share one risk.
///
/// The GPUs of a node move together, so counting them as independent would trust a handful of nodes too much. Nodes
/// are therefore tested against nodes, and each GPU's distance from its siblings against the other GPUs' distances.
pub fn behind(values: &[Value], better: Better, settings: &Outliers, comparisons: usize) -> Vec<Behind> {
    let ordered = sorted(values.iter().map(|one| one.value));
    let Some(middle) = median(ordered.iter().copied()).filter(|middle| *middle != 0.0) else { return Vec::new() };
    let nodes: Vec<&[Value]> = values.chunk_by(|a, b| a.node == b.node).collect();
    let lags: Vec<Vec<f64>> = nodes
        .iter()
        .map(|gpus| gpus.iter().map(|one| better.worsening(log_ratio(middle, one.value))).collect())
        .collect();
    let of_nodes = Sample::new(lags.iter().filter_map(|gpus| median(gpus.iter().copied())).collect(), nodes.len());
    let within: Vec<Vec<f64>> = lags.iter().map(|gpus| behind_siblings(gpus)).collect();
    let of_gpus = Sample::new(within.concat(), values.len() - nodes.len() + 1);
    let risk = FALSE_ALARMS / 2.0 / comparisons as f64;

    let each = nodes
        .iter()
        .enumerate()
        .flat_map(|(node, gpus)| gpus.iter().enumerate().map(move |(gpu, who)| (node, gpu, *who)));
    let found = each.filter_map(|(node, gpu, who)| {
        let peers = median_without(&ordered, who.value)?;
        let worse = better.worsening(who.value - peers) / peers.abs();
        let unlikely = || {
            of_nodes.chance(of_nodes.values[node]) < risk
                || within[node].get(gpu).is_some_and(|lag| of_gpus.chance(*lag) < risk)
        };
        let [most, least] = [settings.max_deviation.share(), settings.min_deviation.share()];
        let allowed = if worse > most { most } else { Some(least).filter(|least| worse > *least && unlikely())? };
        Some(Behind { who, peers, allowed, others: values.len() - 1 })
    });
    found.collect()
}

fn behind_siblings(gpus: &[f64]) -> Vec<f64> {
    let ordered = sorted(gpus.iter().copied());
    gpus.iter().filter_map(|own| Some(own - median_without(&ordered, *own)?)).collect()
}

struct Sample {
    values: Vec<f64>,
    /// How many of the values are independent.
    size: usize,
    whole: Option<(f64, f64)>,
}

impl Sample {
    fn new(values: Vec<f64>, size: usize) -> Self {
        Self { whole: center_and_spread(&values).filter(|_| values.len() > LEAVE_ONE_OUT_UP_TO), values, size }
    }

    /// How likely one of the values is to lie as far above the others as `own`.
    fn chance(&self, own: f64) -> f64 {
        let others = self.whole.or_else(|| {
            let mut others = self.values.clone();
            others.swap_remove(others.iter().position(|value| *value == own)?);
            center_and_spread(&others)
        });
        // A median absolute deviation knows as much as a standard deviation of 37% as many values.
        let df = (0.37 * (self.size as f64 - 1.0)).max(1.0);
        others.filter(|_| self.size >= LEAST_PEERS).map_or(1.0, |(center, spread)| tail((own - center) / spread, df))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(nodes: &[Vec<f64>], comparisons: usize) -> Vec<f64> {
        let each =
            (0..).zip(nodes).flat_map(|(node, gpus)| gpus.iter().map(move |&value| Value { node, gpu: None, value }));
        let behind = behind(&Vec::from_iter(each), Better::Higher, &Outliers::default(), comparisons);
        behind.iter().map(|behind| behind.who.value).collect()
    }

    #[test]
    fn the_chance_of_a_value_matches_one_worked_by_hand() {
        // The others' median is 13 and their deviation 2 * 1.4826, so this lies 3 deviations out, at 0.37 * 7 degrees of freedom.
        let own = 13.0 + 6.0 * 1.4826;
        let sample = Sample::new(vec![10.0, 11.0, 12.0, 13.0, 14.0, 15.0, 16.0, own], 8);
        assert!((sample.chance(own) - tail(3.0, 2.59)).abs() < 1e-9);
        assert_eq!(Sample::new(vec![1.0, 2.0, 99.0], 3).chance(99.0), 1.0);
    }

    #[test]
    fn the_limits_are_exclusive() {
        let among = |peers: [f64; 3], own: f64| found(&[own, peers[0], peers[1], peers[2]].map(|it| vec![it]), 4).len();
        assert_eq!([85.0, 84.9].map(|own| among([90.0, 100.0, 110.0], own)), [0, 1]);
        assert_eq!([95.0, 94.9].map(|own| among([100.0; 3], own)), [0, 1]);
        let values = [75.0, 100.0, 100.0, 100.0].map(|value| Value { node: 0, gpu: None, value });
        assert!(past(&values, Better::Higher, 0.25).is_empty() && past(&values, Better::Higher, 0.24)[0].others == 3);
    }

    #[test]
    fn a_gpu_behind_its_siblings_is_found_though_the_nodes_differ_and_all_comparisons_share_the_risk() {
        let node = |level: f64| [0.996, 0.999, 1.001, 1.004].map(|share| share * level).to_vec();
        let mut nodes = [94.0, 97.0, 100.0, 103.0, 106.0].map(node);
        nodes[2][0] = 92.0;
        assert_eq!(found(&nodes, 20), [92.0]);
        assert_eq!(found(&nodes, 2_000), [92.0]);
        assert!(found(&nodes, 5_000).is_empty());
    }
}
