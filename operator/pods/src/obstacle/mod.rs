//! Whether a node can take a run's pod, and with which GPUs.

#[cfg(test)]
mod tests;

use std::time::Duration;

use assay_crds::{
    benchmark_run::BenchmarkRunSpec,
    outcome::{Outcome, Reason, Verdict},
};
use assay_report::{
    Sharing,
    plan::{Allocation, BackendPolicy},
};

use crate::tolerations;
use crate::{
    NodeView, Settings,
    devices::{Gpus, Supply},
};

/// A device plugin, a DRA driver or a kubelet that restarts offers no GPU for a moment, which must not fail the node.
const RESTART_GRACE: Duration = Duration::from_secs(120);

/// The kubelet keeps the capacity of a plugin that has stopped for five minutes. If it stays longer, the plugin is alive.
const STOPPED_PLUGIN_GRACE: Duration = Duration::from_mins(8);

/// The GPU Operator's label, and its values from when it is about to cordon the node until it has uncordoned it.
const UPGRADE_LABEL: &str = "nvidia.com/gpu-driver-upgrade-state";
const UPGRADING: [&str; 9] = [
    "cordon-required",
    "wait-for-jobs-required",
    "pod-deletion-required",
    "drain-required",
    "node-maintenance-required",
    "post-maintenance-required",
    "pod-restart-required",
    "validation-required",
    "uncordon-required",
];

/// What keeps a node from taking the pod.
#[derive(Debug, PartialEq)]
pub struct Obstacle {
    /// The node's outcome, if the obstacle outlasts the patience.
    pub outcome: Outcome,
    pub patience: Duration,
}

/// The GPUs that a pod on the node would take now.
pub fn allocation(
    spec: &BenchmarkRunSpec,
    settings: &Settings,
    node: Option<&NodeView>,
) -> Result<Allocation, Obstacle> {
    let allocation = match node {
        Some(node) => check_reachable(spec, settings, node).and_then(|()| allocate(spec, &node.gpus)),
        None => Err(at_once(Reason::NodeNotFound, "the cluster has no node of this name.")),
    };
    // A node that is being upgraded is cordoned, tainted and short of GPUs for a while after its label changes.
    let queue = spec.timeouts.queue.get();
    let patience = |own: Duration| if spec.nodes.wait_for.is_some() { queue } else { own.min(queue) };
    // No timeout of the run makes it sure any sooner that the node is at fault, or should lose its Pass.
    let counts_against_the_node = |outcome: &Outcome| {
        outcome.verdict == Verdict::Fail || (spec.record_node_verdict && outcome.reason == Reason::NoDevice)
    };
    allocation.map_err(|it| {
        let least = if counts_against_the_node(&it.outcome) { it.patience } else { Duration::ZERO };
        Obstacle { patience: patience(it.patience).max(least), ..it }
    })
}

/// Whether a run would reach Pass or Fail on the node now. One that offers no GPU at all may still be starting.
pub fn is_measurable(spec: &BenchmarkRunSpec, settings: &Settings, node: &NodeView) -> bool {
    blocker(spec, settings, node).is_none()
}

/// Why it would not.
pub fn blocker(spec: &BenchmarkRunSpec, settings: &Settings, node: &NodeView) -> Option<Outcome> {
    let outcome = allocation(spec, settings, Some(node)).err()?.outcome;
    (outcome.verdict != Verdict::Fail || node.gpus.supply(&spec.gpus).offered == 0).then_some(outcome)
}

/// A run that takes all of a node's GPUs expects those too that are called unhealthy.
pub fn expected_gpus(spec: &BenchmarkRunSpec, supply: &Supply<'_>) -> Option<u16> {
    let takes_all = spec.gpus.count.is_none() && supply.installed > 0;
    spec.gpus.expected.max(takes_all.then(|| supply.installed / supply.replicas))
}

/// Why a pod that is on the node must leave it. Its emptyDirs would fail a driver upgrade or a drain, and of a drain
/// only the cordon can be seen.
pub fn must_leave(spec: &BenchmarkRunSpec, node: &NodeView) -> Option<Outcome> {
    let message = "the node was cordoned, as for a drain, and the pod gave way. Set nodes.includeCordoned to stay.";
    let is_drained = node.cordoned && !spec.nodes.include_cordoned;
    upgrade(spec, node).or_else(|| is_drained.then(|| Outcome::no_verdict(Reason::NodeCordoned, message)))
}

/// A run that waits for a step of the upgrade means to measure in it.
pub fn upgrade(spec: &BenchmarkRunSpec, node: &NodeView) -> Option<Outcome> {
    let state = node.labels.get(UPGRADE_LABEL).filter(|state| UPGRADING.contains(state))?;
    let is_awaited = spec.nodes.wait_for.as_ref().is_some_and(|awaited| {
        let others = |key: &str| node.labels.get(key).filter(|_| key != UPGRADE_LABEL);
        awaited.matches(|key| node.labels.get(key)) && !awaited.matches(others)
    });
    let message = format!("the GPU Operator is upgrading the node's driver ({state}), and the run gives way.");
    (!is_awaited).then(|| Outcome::no_verdict(Reason::DriverUpgrading, message))
}

/// For a member of a group that would give other GPUs than the one that gives the `most`.
pub fn unlike_its_group(spec: &BenchmarkRunSpec, own: Allocation, most: Allocation) -> Obstacle {
    let message = format!(
        "the node offers {} of {} ({:?}), and another member {} ({:?}). Look for a lost GPU, or set gpus.count.",
        own.count,
        spec.gpus.device_class_name.as_ref().unwrap_or(&spec.gpus.resource),
        own.sharing,
        most.count,
        most.sharing
    );
    Obstacle { patience: RESTART_GRACE.min(spec.timeouts.queue.get()), ..at_once(Reason::TooFewGpus, message) }
}

fn at_once(reason: Reason, message: impl Into<String>) -> Obstacle {
    Obstacle { outcome: Outcome::no_verdict(reason, message.into()), patience: Duration::ZERO }
}

fn check_reachable(spec: &BenchmarkRunSpec, settings: &Settings, node: &NodeView) -> Result<(), Obstacle> {
    let patiently = |reason: Reason, message: &str| Obstacle { patience: Duration::MAX, ..at_once(reason, message) };
    if spec.nodes.wait_for.as_ref().is_some_and(|labels| !labels.matches(|key| node.labels.get(key))) {
        return Err(patiently(Reason::AwaitingLabels, "the node does not have the labels of nodes.waitFor."));
    }
    if let Some(outcome) = upgrade(spec, node) {
        return Err(Obstacle { outcome, patience: Duration::MAX });
    }
    if node.cordoned && !spec.nodes.include_cordoned {
        return Err(at_once(Reason::NodeCordoned, "the node is cordoned. Set nodes.includeCordoned to measure it."));
    }
    if let Some(taint) = node.taints.iter().find(|taint| tolerations::keeps_out(spec, settings, taint)) {
        let taint = tolerations::show(taint);
        let message = format!(
            "the node has the taint {taint}. Add it to nodes.tolerations, or for every run to the chart's agent.tolerations."
        );
        return Err(at_once(Reason::NodeTainted, message));
    }
    if !node.is_ready {
        return Err(patiently(Reason::NodeNotReady, "the node is not Ready. Check its kubelet."));
    }
    Ok(())
}

fn allocate(spec: &BenchmarkRunSpec, gpus: &Gpus) -> Result<Allocation, Obstacle> {
    let supply = gpus.supply(&spec.gpus);
    let Supply { offered, sharing, .. } = supply;
    if offered > 0 && sharing != Sharing::Exclusive && !spec.gpus.allow_shared {
        let message = "the node's GPUs are shared, so other pods' work would be in the numbers. Set gpus.allowShared to measure one share.";
        return Err(at_once(Reason::SharedGpu, message));
    }
    if offered == 0 && (supply.offered_of_its_make == 0 || spec.gpus.expected.is_none()) {
        return without_gpus(spec, gpus, &supply);
    }
    let whole = offered / supply.replicas;
    if let Some(expected) = expected_gpus(spec, &supply).filter(|expected| whole < *expected) {
        let found = format!("the node offers {whole} of {supply}, and {expected} are expected.");
        if supply.offered_of_its_make > offered.into() {
            return Err(at_once(Reason::TooFewGpus, format!("{found} {}", under_another_name(spec))));
        }
        let message = format!("{found} Check {} and the {}.", supply.vendor.tool, supply.source());
        return Err(Obstacle { outcome: Outcome::fail(Reason::MissingGpus, message), patience: RESTART_GRACE });
    }
    let count = if sharing == Sharing::Exclusive { spec.gpus.count.unwrap_or(offered) } else { 1 };
    if count > offered {
        let message = format!("the node offers {offered} of {supply}, and gpus.count is {count}.");
        return Err(Obstacle { patience: RESTART_GRACE, ..at_once(Reason::TooFewGpus, message) });
    }
    Ok(Allocation { count, sharing })
}

fn under_another_name(spec: &BenchmarkRunSpec) -> String {
    format!("It offers GPUs under another name: see {}.", field(spec))
}

/// The field that says which GPUs a run takes.
pub fn field(spec: &BenchmarkRunSpec) -> &'static str {
    if spec.gpus.device_class_name.is_some() { "gpus.deviceClassName" } else { "gpus.resource" }
}

/// The CPU stands in only on a node that has no GPU. On any other, its Pass would hide that the GPUs do not work.
fn without_gpus(spec: &BenchmarkRunSpec, gpus: &Gpus, supply: &Supply<'_>) -> Result<Allocation, Obstacle> {
    let source = supply.source();
    if let installed @ 1.. = supply.installed
        && gpus.are_none_offered()
    {
        let tool = supply.vendor.tool;
        let message = format!(
            "the {source} calls all {installed} of {supply} unhealthy. Check {tool}, the kernel log and its own log."
        );
        return Err(Obstacle { outcome: Outcome::fail(Reason::MissingGpus, message), patience: STOPPED_PLUGIN_GRACE });
    }
    // With no slice, a node of a DRA driver may look like one with no GPU.
    let is_awaited = supply.is_expected || (supply.devices.is_some() && gpus.are_none_offered());
    let is_gpu_node = gpus.exist() || is_awaited || spec.gpus.expected.is_some();
    if !is_gpu_node && spec.backend_policy == BackendPolicy::AllowFallback {
        return Ok(Allocation::default());
    }
    let advice = if !gpus.are_none_offered() {
        under_another_name(spec)
    } else if supply.devices.is_some() {
        "It has no complete ResourceSlice: check its driver and its DRA driver.".to_owned()
    } else if !is_gpu_node {
        "Check its device plugin or DRA driver. If it has no GPU, set backendPolicy: AllowFallback to use the CPU."
            .to_owned()
    } else {
        let sign = if gpus.exist() { "It has GPUs: check" } else { "Check" };
        format!("{sign} its driver, its device plugin or DRA driver, and gpus.resource.")
    };
    let patience = if is_awaited { RESTART_GRACE } else { Duration::ZERO };
    Err(Obstacle { patience, ..at_once(Reason::NoDevice, format!("the node offers no {supply}. {advice}")) })
}
