//! Which nodes become a run's targets.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use assay_crds::benchmark_run::{BenchmarkRunSpec, LabelSelector, NodeChoice, WhenBusy};
use assay_report::plan::BackendPolicy;
use jiff::Timestamp;

use super::admission;
use crate::cache::NodeView;

/// What other pods hold on one node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub gpus: u32,
    pub another_run: bool,
}

/// What the choice depends on. The maps are by node name, and needed only where [`ranks_nodes`] says so.
#[derive(Default)]
pub struct Candidates {
    pub nodes: Vec<Arc<NodeView>>,
    pub usage: HashMap<String, Usage>,
    pub last_tested: HashMap<String, Timestamp>,
    /// Those for which a pass that was cut off has made a report already.
    pub already: BTreeSet<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Chosen {
    pub names: BTreeSet<String>,
    pub skipped_busy: u32,
    pub skipped_by_limit: u32,
    pub skipped_by_resource: u32,
}

pub fn ranks_nodes(spec: &BenchmarkRunSpec) -> bool {
    spec.nodes.when_busy == WhenBusy::Skip || spec.nodes.limit.is_some()
}

pub fn choose(spec: &BenchmarkRunSpec, candidates: &Candidates) -> Chosen {
    let by_name: HashMap<&str, &NodeView> = candidates.nodes.iter().map(|node| (node.name.as_str(), &**node)).collect();
    let admitted = |name: &str| admission::admit(spec, by_name.get(name).copied());
    let is_busy = |name: &str| {
        let (Some(usage), Some(node)) = (candidates.usage.get(name), by_name.get(name)) else { return false };
        let offered = node.offered(&spec.gpus.resource);
        let wanted = admitted(name).map_or(offered, |allocation| allocation.count);
        usage.another_run || usage.gpus + u32::from(wanted) > u32::from(offered)
    };
    let named: Vec<&str> = match &spec.nodes.choice {
        NodeChoice::Names(names) => names.iter().map(String::as_str).collect(),
        NodeChoice::Selector(_) => matching(spec, &candidates.nodes).map(|node| node.name.as_str()).collect(),
    };
    let new = named.into_iter().filter(|name| !candidates.already.contains(*name));
    let (busy, mut rest): (Vec<&str>, Vec<&str>) =
        new.partition(|name| spec.nodes.when_busy == WhenBusy::Skip && is_busy(name));

    // A node that cannot take a pod stays untested for ever, and would take a place in every limited run.
    rest.sort_by_cached_key(|name| {
        (
            !by_name.get(name).is_some_and(|node| admission::is_measurable(spec, node)),
            is_busy(name),
            candidates.last_tested.get(*name),
            *name,
        )
    });
    let room = spec.nodes.limit.map_or(usize::MAX, |limit| usize::from(limit).saturating_sub(candidates.already.len()));
    Chosen {
        skipped_busy: busy.len() as u32,
        skipped_by_limit: rest.len().saturating_sub(room) as u32,
        skipped_by_resource: candidates.nodes.iter().filter(|node| node.has_gpus() && is_left_out(spec, node)).count()
            as u32,
        names: rest.into_iter().take(room).map(str::to_owned).chain(candidates.already.iter().cloned()).collect(),
    }
}

/// The nodes that a spec names or selects.
pub fn matching<'a>(spec: &'a BenchmarkRunSpec, nodes: &'a [Arc<NodeView>]) -> impl Iterator<Item = &'a Arc<NodeView>> {
    let (names, selector): (BTreeSet<&String>, _) = match &spec.nodes.choice {
        NodeChoice::Names(names) => (names.iter().collect(), None),
        NodeChoice::Selector(selector) => (BTreeSet::new(), Some(selector)),
    };
    nodes.iter().filter(move |node| {
        let is_chosen = selector
            .map_or_else(|| names.contains(&node.name), |selector| selector.matches(|key| node.labels.get(key)));
        is_chosen && !is_left_out(spec, node)
    })
}

/// Why a spec matched no node, and what to do about it.
pub fn why_none(spec: &BenchmarkRunSpec) -> String {
    if !selects_by_resource(spec) {
        return "No node matches nodes.selector: see kubectl get nodes --show-labels.".to_owned();
    }
    format!(
        "No node has {}: check the device plugin and gpus.resource, or try the run on CPUs with backendPolicy: AllowFallback.",
        spec.gpus.resource
    )
}

/// An empty selector means the nodes that have the run's resource, unless the CPU may stand in.
fn selects_by_resource(spec: &BenchmarkRunSpec) -> bool {
    matches!(&spec.nodes.choice, NodeChoice::Selector(selector) if *selector == LabelSelector::default())
        && spec.backend_policy == BackendPolicy::RequireDevice
}

fn is_left_out(spec: &BenchmarkRunSpec, node: &NodeView) -> bool {
    selects_by_resource(spec) && !node.is_gpu_node(&spec.gpus.resource)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::run::testing::{at, node, run};

    fn choice(spec: Value, already: &[&str]) -> Chosen {
        let offering = |resources: Value| move |node: &mut Value| node["status"]["allocatable"] = resources;
        let candidates = Candidates {
            nodes: vec![
                node("busy", |_| ()),
                node("fresh", |_| ()),
                node("stale", |_| ()),
                node("untested", |_| ()),
                node("cpu", offering(json!({}))),
                node("dead", offering(json!({"nvidia.com/gpu": "0"}))),
                node("mig", offering(json!({"nvidia.com/gpu": "0", "nvidia.com/mig-1g.10gb": "7"}))),
            ],
            usage: HashMap::from([("busy".into(), Usage { gpus: 1, another_run: false })]),
            last_tested: HashMap::from([("fresh".into(), at(9)), ("stale".into(), at(1))]),
            already: already.iter().map(|name| name.to_string()).collect(),
        };
        choose(&run(spec).spec, &candidates)
    }

    fn chosen(spec: Value, already: &[&str]) -> (String, u32, u32) {
        let chosen = choice(spec, already);
        (Vec::from_iter(chosen.names).join(" "), chosen.skipped_busy, chosen.skipped_by_limit)
    }

    #[test]
    fn an_empty_selector_is_every_gpu_node_even_one_that_lost_its_gpus() {
        assert_eq!(chosen(json!({}), &[]).0, "busy dead fresh stale untested");
        assert_eq!(chosen(json!({"backendPolicy": "AllowFallback"}), &[]).0, "busy cpu dead fresh mig stale untested");
        assert_eq!(chosen(json!({"nodes": {"names": ["cpu", "unknown"]}}), &[]).0, "cpu unknown");
    }

    #[test]
    fn gpu_nodes_with_another_resource_are_counted() {
        assert_eq!(choice(json!({}), &[]).skipped_by_resource, 1);
        assert_eq!(choice(json!({"gpus": {"resource": "nvidia.com/mig-1g.10gb"}}), &[]).skipped_by_resource, 5);
        assert_eq!(choice(json!({"nodes": {"names": ["busy"]}}), &[]).skipped_by_resource, 0);
    }

    #[test]
    fn skip_counts_the_nodes_that_lack_room() {
        assert_eq!(chosen(json!({"nodes": {"whenBusy": "Skip"}}), &[]), ("dead fresh stale untested".into(), 1, 0));
        assert_eq!(chosen(json!({"nodes": {"whenBusy": "Skip"}, "gpus": {"count": 7}}), &[]).1, 0);
    }

    #[test]
    fn a_limit_takes_idle_and_longest_untested_first_and_keeps_what_was_chosen_before() {
        assert_eq!(chosen(json!({"nodes": {"limit": 2}}), &[]), ("stale untested".into(), 0, 3));
        assert_eq!(chosen(json!({"nodes": {"limit": 4}}), &[]).0, "busy fresh stale untested");
        assert_eq!(chosen(json!({"nodes": {"limit": 2}}), &["busy"]), ("busy untested".into(), 0, 3));
    }
}
