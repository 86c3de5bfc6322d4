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

use super::tolerations;
use crate::{cache::NodeView, devices::Gpus, run::Settings};

/// A device plugin that restarts offers no GPU for a moment, which must not fail the node.
const DEVICE_PLUGIN_GRACE: Duration = Duration::from_secs(120);

/// The kubelet keeps the capacity of a plugin that has stopped for five minutes. If it stays longer, the plugin is alive.
const STOPPED_PLUGIN_GRACE: Duration = Duration::from_mins(8);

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
    // No timeout of the run makes that sure any sooner.
    let least = |own: Duration| if own == STOPPED_PLUGIN_GRACE { own } else { Duration::ZERO };
    allocation.map_err(|it| Obstacle { patience: patience(it.patience).max(least(it.patience)), ..it })
}

/// Whether a run would reach Pass or Fail on the node now. One that offers no GPU at all may still be starting.
pub fn is_measurable(spec: &BenchmarkRunSpec, settings: &Settings, node: &NodeView) -> bool {
    blocker(spec, settings, node).is_none()
}

/// Why it would not.
pub fn blocker(spec: &BenchmarkRunSpec, settings: &Settings, node: &NodeView) -> Option<Outcome> {
    let outcome = allocation(spec, settings, Some(node)).err()?.outcome;
    (outcome.verdict != Verdict::Fail || node.gpus.offered(&spec.gpus.resource) == 0).then_some(outcome)
}

/// A run that takes all of a node's GPUs expects those too that the device plugin calls unhealthy.
pub fn expected_gpus(spec: &BenchmarkRunSpec, gpus: &Gpus) -> Option<u16> {
    let resource = &spec.gpus.resource;
    let takes_all = spec.gpus.count.is_none() && gpus.installed(resource) > 0;
    spec.gpus.expected.max(takes_all.then(|| gpus.installed(resource) / gpus.replicas()))
}

/// For a member of a group that would give other GPUs than the one that gives the `most`.
pub fn unlike_its_group(spec: &BenchmarkRunSpec, own: Allocation, most: Allocation) -> Obstacle {
    let message = format!(
        "the node offers {} of {} ({:?}), and another member {} ({:?}). Check its device plugin, or set gpus.count.",
        own.count, spec.gpus.resource, own.sharing, most.count, most.sharing
    );
    Obstacle { patience: DEVICE_PLUGIN_GRACE.min(spec.timeouts.queue.get()), ..at_once(Reason::TooFewGpus, message) }
}

fn at_once(reason: Reason, message: impl Into<String>) -> Obstacle {
    Obstacle { outcome: Outcome::no_verdict(reason, message.into()), patience: Duration::ZERO }
}

fn check_reachable(spec: &BenchmarkRunSpec, settings: &Settings, node: &NodeView) -> Result<(), Obstacle> {
    let patiently = |reason: Reason, message: &str| Obstacle { patience: Duration::MAX, ..at_once(reason, message) };
    if spec.nodes.wait_for.as_ref().is_some_and(|labels| !labels.matches(|key| node.labels.get(key))) {
        return Err(patiently(Reason::AwaitingLabels, "the node does not have the labels of nodes.waitFor."));
    }
    if node.cordoned && !spec.nodes.include_cordoned {
        return Err(at_once(Reason::NodeCordoned, "the node is cordoned. Set nodes.includeCordoned to measure it."));
    }
    if let Some(taint) = node.taints.iter().find(|taint| tolerations::keeps_out(spec, settings, taint)) {
        let taint = format!("{}:{}", taint.key, taint.effect);
        let message = format!("the node has the taint {taint}. Add it to nodes.tolerations to measure it.");
        return Err(at_once(Reason::NodeTainted, message));
    }
    if !node.is_ready {
        return Err(patiently(Reason::NodeNotReady, "the node is not Ready. Check its kubelet."));
    }
    Ok(())
}

fn allocate(spec: &BenchmarkRunSpec, gpus: &Gpus) -> Result<Allocation, Obstacle> {
    let resource = &spec.gpus.resource;
    let offered = gpus.offered(resource);
    let sharing = gpus.sharing(resource);
    if offered > 0 && sharing != Sharing::Exclusive && !spec.gpus.allow_shared {
        let message = "the node's GPUs are shared, so other pods' work would be in the numbers. Set gpus.allowShared to measure one share.";
        return Err(at_once(Reason::SharedGpu, message));
    }
    if offered == 0 && (gpus.offered_of_any_kind() == 0 || spec.gpus.expected.is_none()) {
        return without_gpus(spec, gpus);
    }
    let whole = offered / gpus.replicas();
    if let Some(expected) = expected_gpus(spec, gpus).filter(|expected| whole < *expected) {
        let found = format!("the node offers {whole} of {resource}, and {expected} are expected.");
        if gpus.offered_of_any_kind() > offered.into() {
            return Err(at_once(Reason::TooFewGpus, format!("{found} {UNDER_ANOTHER_NAME}")));
        }
        let outcome = Outcome::fail(Reason::MissingGpus, format!("{found} Check nvidia-smi and the device plugin."));
        return Err(Obstacle { outcome, patience: DEVICE_PLUGIN_GRACE });
    }
    let count = if sharing == Sharing::Exclusive { spec.gpus.count.unwrap_or(offered) } else { 1 };
    if count > offered {
        let message = format!("the node offers {offered} of {resource}, and gpus.count is {count}.");
        return Err(Obstacle { patience: DEVICE_PLUGIN_GRACE, ..at_once(Reason::TooFewGpus, message) });
    }
    Ok(Allocation { count, sharing })
}

const UNDER_ANOTHER_NAME: &str = "It offers GPUs under another name: see gpus.resource.";

/// The CPU stands in only on a node that has no GPU. On any other, its Pass would hide that the GPUs do not work.
fn without_gpus(spec: &BenchmarkRunSpec, gpus: &Gpus) -> Result<Allocation, Obstacle> {
    let resource = &spec.gpus.resource;
    if let installed @ 1.. = gpus.installed(resource)
        && gpus.are_none_offered()
    {
        let message = format!(
            "the device plugin calls all {installed} of {resource} unhealthy. Check nvidia-smi, the kernel log and the plugin's log."
        );
        return Err(Obstacle { outcome: Outcome::fail(Reason::MissingGpus, message), patience: STOPPED_PLUGIN_GRACE });
    }
    let is_gpu_node = gpus.exist() || gpus.should_offer(resource) || spec.gpus.expected.is_some();
    if !is_gpu_node && spec.backend_policy == BackendPolicy::AllowFallback {
        return Ok(Allocation::default());
    }
    let advice = if !gpus.are_none_offered() {
        UNDER_ANOTHER_NAME
    } else if spec.gpus.expected.is_some() && !gpus.exist() {
        "Check its driver, its device plugin and gpus.resource."
    } else if is_gpu_node {
        "It has GPUs: check its driver, its device plugin and gpus.resource."
    } else {
        "Check its device plugin. If it has no GPU, set backendPolicy: AllowFallback to use the CPU."
    };
    let patience = if gpus.should_offer(resource) { DEVICE_PLUGIN_GRACE } else { Duration::ZERO };
    Err(Obstacle { patience, ..at_once(Reason::NoDevice, format!("the node offers no {resource}. {advice}")) })
}
