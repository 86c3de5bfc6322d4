//! Fleet outliers: each GPU and node against its peers.

mod cutoff;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use assay_crds::{
    criteria::{OutlierAction, Outliers},
    outcome::{Check, CheckKind, Figure, Outcome, Reason, Verdict},
};
use assay_report::{Backend, Better, Dimensions, Finite, Label, Metric, Quantity, Report, Series, Statistic, Text};
use cutoff::{Behind, LEAST_PEERS, Value};
use serde_json::json;

use crate::{
    correctness,
    key::{self, check_name},
    statistics::median,
    validity::{ValidResult, validate_all},
};

/// How many outliers of one node are described.
const MAX_FINDINGS: usize = 16;

/// The figures of a run's nodes, at 16 bytes each, so that reports can be read one at a time and dropped.
#[derive(Default)]
pub struct PeerGroups {
    nodes: Vec<String>,
    /// Each distinct hardware and plan, with its number.
    groups: BTreeMap<String, usize>,
    keys: BTreeMap<Key, Peers>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    group: usize,
    metric: Label,
    /// Without the GPU, unless it is one of a pair: pairs differ by topology, so only like pairs are peers.
    dimensions: Dimensions,
    size: Option<u64>,
}

struct Peers {
    benchmark: Label,
    metric: Metric,
    only_warns: bool,
    values: Vec<Value>,
}

/// Where one node stands among its peers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// The limits that it missed, the furthest first.
    pub checks: Vec<Check>,
    /// Its outliers that only warn.
    pub warnings: Vec<Text>,
    failure: Option<Outcome>,
    /// The benchmarks and metrics by which it could have failed.
    judged: BTreeSet<(Label, Label)>,
}

impl PeerGroups {
    /// Takes the believed speeds of one node. A node with a wrong result or a hardware fault is nobody's peer.
    pub fn add<'a>(&mut self, name: &str, reports: impl IntoIterator<Item = &'a Report>) {
        let reports: Vec<&Report> = reports.into_iter().filter(|report| report.plan.launch.is_none()).collect();
        if reports.iter().any(|report| !correctness::failures(report).is_empty()) {
            return;
        }
        let node = self.nodes.len() as u32;
        self.nodes.push(name.to_owned());
        for one in validate_all(reports).flatten().filter(ValidResult::is_speed) {
            let next = self.groups.len();
            let group = *self.groups.entry(peer_group(&one)).or_insert(next);
            one.series
                .iter()
                .filter(|series| !key::is_count(one.benchmark, &series.metric))
                .for_each(|series| self.add_series(node, group, &one, series));
        }
    }

    fn add_series(&mut self, node: u32, group: usize, one: &ValidResult<'_>, series: &Series) {
        let (Series { metric, dimensions, .. }, Some((size, value))) = (series, figure(series)) else { return };
        let shared =
            Dimensions { gpu: dimensions.peer.and(dimensions.gpu), ..key::without_route(one.benchmark, dimensions) };
        let peers = self
            .keys
            .entry(Key { group, metric: metric.name.clone(), dimensions: shared, size })
            .or_insert_with(|| Peers {
                benchmark: one.benchmark.name.as_str().into(),
                metric: metric.clone(),
                only_warns: key::is_latency(metric) || one.report.backend == Some(Backend::Fallback),
                values: Vec::new(),
            });
        peers.values.push(Value { node, gpu: dimensions.gpu, value });
    }

    /// Each node that had at least three peers in something, by name.
    pub fn standings(&self, settings: &Outliers) -> BTreeMap<String, Standing> {
        let is_comparable = |peers: &Peers| {
            peers.values.len() >= LEAST_PEERS && median(peers.values.iter().map(|one| one.value)) != Some(0.0)
        };
        let keys: Vec<(&Key, &Peers)> = self.keys.iter().filter(|(_, peers)| is_comparable(peers)).collect();
        let comparisons = keys.iter().map(|(_, peers)| peers.values.len()).sum();
        let mut found: BTreeMap<u32, (Standing, f64)> = BTreeMap::new();
        for (key, peers) in keys {
            let fails = settings.action == OutlierAction::Fail && !peers.only_warns;
            for node in peers.values.chunk_by(|a, b| a.node == b.node) {
                let (standing, _) = found.entry(node[0].node).or_default();
                standing.judged.extend(fails.then(|| (peers.benchmark.clone(), peers.metric.name.clone())));
            }
            for behind in cutoff::behind(&peers.values, peers.metric.better, settings, comparisons) {
                let (standing, furthest) = found.entry(behind.who.node).or_default();
                let (check, message, distance) = describe(key, peers, &behind);
                if !fails {
                    standing.warnings.push(message.into());
                } else if distance > *furthest {
                    standing.checks.insert(0, check);
                    (standing.failure, *furthest) =
                        (Some(Outcome::fail(Reason::Outlier, message + " Examine the node.")), distance);
                } else {
                    standing.checks.push(check);
                }
                standing.checks.truncate(MAX_FINDINGS);
                standing.warnings.truncate(MAX_FINDINGS);
            }
        }
        found.into_iter().map(|(node, (standing, _))| (self.nodes[node as usize].clone(), standing)).collect()
    }
}

impl Standing {
    /// Brings the node's own verdict and figures up to date. An outlier fails; a node that lacked only something to be
    /// held against passes. Applying it again changes nothing.
    pub fn apply(&self, outcome: &mut Outcome, figures: &mut [Figure]) {
        for figure in figures {
            figure.judged |= self.judged.contains(&(figure.benchmark.clone(), figure.metric.name.clone()));
        }
        match &self.failure {
            Some(failure) if outcome.verdict != Verdict::Fail => *outcome = failure.clone(),
            None if outcome.reason == Reason::NothingJudged && !self.judged.is_empty() => {
                let message = format!(
                    "in line with its peers; metrics compared: {}; no budget or floor applied",
                    self.judged.len()
                );
                *outcome = Outcome::pass(Reason::Passed, message);
            }
            _ => {}
        }
    }
}

/// What peers share.
fn peer_group(one: &ValidResult<'_>) -> String {
    let (plan, execution) = (&one.report.plan, one.execution());
    let power = one.report.environment.gpus.iter().filter_map(|gpu| gpu.power_limit_watts).max();
    let launch = execution.map(|run| (run.ranks, run.hosts));
    json!([
        key::hardware(one),
        power,
        plan.allocation.unwrap_or_default().sharing,
        one.benchmark.name,
        one.benchmark.kind.canonical(),
        plan.sampling.canonical(),
        launch
    ])
    .to_string()
}

/// A sweep counts by the middle of its three largest sizes, so that one stalled sample does not fail a node.
pub(crate) fn figure(series: &Series) -> Option<(Option<u64>, f64)> {
    let mut points: Vec<_> = series.points.iter().collect();
    points.sort_by_key(|point| std::cmp::Reverse(point.size));
    let size = points.first()?.size;
    // Sizes are rounded to whole elements, so a quarter of the largest can be a little less.
    let near = points.iter().take(3).filter(|point| point.size >= size.map(|size| size / 5));
    Some((size, median(near.filter_map(|point| Some(point.summarize()?.median.get())))?))
}

/// The missed check, its message, and the distance from the peers in percent.
fn describe(key: &Key, peers: &Peers, behind: &Behind) -> (Check, String, f64) {
    let is_higher = peers.metric.better == Better::Higher;
    let margin = behind.allowed * behind.peers.abs();
    let check = Check {
        kind: CheckKind::Peers,
        benchmark: peers.benchmark.clone(),
        metric: peers.metric.name.clone(),
        dimensions: Dimensions { gpu: behind.who.gpu, ..key.dimensions.clone() },
        size: key.size,
        statistic: Statistic::Median,
        observed: Finite::new(behind.who.value).unwrap_or_default(),
        min: Finite::new(behind.peers - margin).filter(|_| is_higher),
        max: Finite::new(behind.peers + margin).filter(|_| !is_higher),
        unit: peers.metric.unit.clone(),
        passed: false,
    };
    let distance = 100.0 * ((behind.who.value - behind.peers) / behind.peers).abs();
    let [own, theirs] = [behind.who.value, behind.peers]
        .map(|value| Quantity { value: Finite::new(value).unwrap_or_default(), unit: check.unit.clone() });
    let message = format!(
        "{}: {own:.4} is {distance:.1}% worse than the median of its {} peers, {theirs:.4}; the limit is {}%.",
        check_name(&check),
        peers.values.len() - 1,
        (behind.allowed * 1e6).round() / 1e4,
    );
    (check, message, distance)
}
