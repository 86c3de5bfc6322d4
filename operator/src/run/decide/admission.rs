//! Whether a node can take a run's pod, and with which GPUs.

use std::time::Duration;

use assay_crds::{
    benchmark_run::{BenchmarkRunSpec, Toleration, TolerationOperator},
    node_verdict::VERDICT_KEY,
    outcome::{Outcome, Reason, Verdict},
};
use assay_report::{
    Sharing,
    plan::{Allocation, BackendPolicy},
};
use k8s_openapi::api::core::v1::Taint;

use crate::cache::NodeView;

pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
/// A failed node must stay open to the run that clears it.
pub const ALWAYS_TOLERATED: [&str; 2] = ["nvidia.com/gpu", VERDICT_KEY];
/// A device plugin that restarts offers no GPU for a moment, which must not fail the node.
const DEVICE_PLUGIN_GRACE: Duration = Duration::from_secs(120);

/// What keeps a node from taking the pod.
#[derive(Debug, PartialEq)]
pub struct Obstacle {
    /// The node's outcome, if the obstacle outlasts the patience.
    pub outcome: Outcome,
    pub patience: Duration,
}

pub fn admit(spec: &BenchmarkRunSpec, node: Option<&NodeView>) -> Result<Allocation, Obstacle> {
    let admitted = match node {
        Some(node) => check_reachable(spec, node).and_then(|()| allocate(spec, node)),
        None => Err(at_once(Reason::NodeNotFound, "the cluster has no node of this name.")),
    };
    // A node that is being upgraded is cordoned, tainted and short of GPUs for a while after its label changes.
    let queue = spec.timeouts.queue.get();
    let patience = |own: Duration| if spec.nodes.wait_for.is_some() { queue } else { own.min(queue) };
    admitted.map_err(|obstacle| Obstacle { patience: patience(obstacle.patience), ..obstacle })
}

/// Whether a run would reach Pass or Fail on the node now. One that offers no GPU at all may still be starting.
pub fn is_measurable(spec: &BenchmarkRunSpec, node: &NodeView) -> bool {
    let is_short =
        |obstacle: Obstacle| obstacle.outcome.verdict == Verdict::Fail && node.offered(&spec.gpus.resource) > 0;
    admit(spec, Some(node)).err().is_none_or(is_short)
}

/// All that the run's pods tolerate.
pub fn tolerations(spec: &BenchmarkRunSpec) -> Vec<Toleration> {
    let exists = |key: &str| Toleration {
        key: Some(key.to_owned()),
        operator: TolerationOperator::Exists,
        ..Default::default()
    };
    let cordon = spec.nodes.include_cordoned.then(|| exists(CORDON_TAINT));
    ALWAYS_TOLERATED.map(exists).into_iter().chain(cordon).chain(spec.nodes.tolerations.iter().cloned()).collect()
}

fn at_once(reason: Reason, message: impl Into<String>) -> Obstacle {
    Obstacle { outcome: Outcome::no_verdict(reason, message.into()), patience: Duration::ZERO }
}

fn check_reachable(spec: &BenchmarkRunSpec, node: &NodeView) -> Result<(), Obstacle> {
    let patiently = |reason: Reason, message: &str| Obstacle { patience: Duration::MAX, ..at_once(reason, message) };
    if spec.nodes.wait_for.as_ref().is_some_and(|labels| !labels.matches(|key| node.labels.get(key))) {
        return Err(patiently(Reason::AwaitingLabels, "the node does not have the labels of nodes.waitFor."));
    }
    if node.cordoned && !spec.nodes.include_cordoned {
        return Err(at_once(Reason::NodeCordoned, "the node is cordoned. Set nodes.includeCordoned to measure it."));
    }
    let tolerations = tolerations(spec);
    // Kubernetes' own taints pass by themselves, so for them the pod waits and the scheduler gives its reason.
    let repels = |taint: &&Taint| taint.effect != "PreferNoSchedule" && !taint.key.starts_with("node.kubernetes.io/");
    if let Some(taint) =
        node.taints.iter().filter(repels).find(|taint| !tolerations.iter().any(|own| tolerates(own, taint)))
    {
        let message = format!(
            "the node has the taint {}:{}. Add it to nodes.tolerations to measure it.",
            taint.key, taint.effect
        );
        return Err(at_once(Reason::NodeTainted, message));
    }
    if node.unready_since.is_some() {
        return Err(patiently(Reason::NodeNotReady, "the node is not Ready. Check its kubelet."));
    }
    Ok(())
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    toleration.key.as_ref().is_none_or(|key| *key == taint.key)
        && toleration.effect.as_ref().is_none_or(|effect| *effect == taint.effect)
        && (toleration.operator == TolerationOperator::Exists
            || toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default())
}

/// A run that takes all of a node's GPUs expects those too that the device plugin calls unhealthy. If that is every
/// one of them, it is the plugin that has stopped.
pub fn expected(spec: &BenchmarkRunSpec, node: &NodeView) -> Option<u16> {
    let resource = &spec.gpus.resource;
    let takes_all = spec.gpus.count.is_none() && node.offered(resource) > 0;
    spec.gpus.expected.max(takes_all.then(|| node.installed(resource) / node.replicas()))
}

fn allocate(spec: &BenchmarkRunSpec, node: &NodeView) -> Result<Allocation, Obstacle> {
    let resource = &spec.gpus.resource;
    let (offered, sharing) = (node.offered(resource), node.sharing(resource));
    let patience = if node.is_gpu_node(resource) { DEVICE_PLUGIN_GRACE } else { Duration::ZERO };
    let short = |outcome: Outcome| Err(Obstacle { outcome, patience });

    if offered > 0 && sharing != Sharing::Exclusive && !spec.gpus.allow_shared {
        let message = "the node's GPUs are shared, so other pods' work would be in the numbers. Set gpus.allowShared to measure one share.";
        return Err(at_once(Reason::SharedGpu, message));
    }
    let gpus = offered / node.replicas();
    if let Some(expected) = expected(spec, node).filter(|expected| gpus < *expected) {
        let found = format!("the node offers {gpus} of {resource}, and {expected} are expected.");
        if node.gpus_of_any_kind() > offered.into() {
            return Err(at_once(
                Reason::TooFewGpus,
                format!("{found} It offers GPUs under another name: see gpus.resource."),
            ));
        }
        let outcome = Outcome::fail(Reason::MissingGpus, format!("{found} Check nvidia-smi and the device plugin."));
        return Err(Obstacle { outcome, patience: DEVICE_PLUGIN_GRACE });
    }
    if offered == 0 && spec.backend_policy == BackendPolicy::AllowFallback {
        return Ok(Allocation::default());
    }
    if offered == 0 {
        let message = format!(
            "the node offers no {resource}. Check its device plugin, or set backendPolicy: AllowFallback to use the CPU."
        );
        return short(Outcome::no_verdict(Reason::NoDevice, message));
    }
    let count = if sharing == Sharing::Exclusive { spec.gpus.count.unwrap_or(offered) } else { 1 };
    if count > offered {
        return short(Outcome::no_verdict(
            Reason::TooFewGpus,
            format!("the node offers {offered} of {resource}, and gpus.count is {count}."),
        ));
    }
    Ok(Allocation { count, sharing })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::run::testing::{node, run};

    /// The count of GPUs taken, or the reason and the seconds of patience.
    fn admitted(spec: Value, section: &str, field: &str, value: Value) -> Result<u16, (Reason, u64)> {
        let admitted = admit(&run(spec).spec, Some(&node("n", |node| node[section][field] = value)));
        admitted
            .map(|allocation| allocation.count)
            .map_err(|obstacle| (obstacle.outcome.reason, obstacle.patience.as_secs()))
    }

    #[test]
    fn gpus_are_counted() {
        let with = |spec, count: &str| admitted(spec, "status", "allocatable", json!({"nvidia.com/gpu": count}));
        assert_eq!(with(json!({"gpus": {"expected": 8}}), "8"), Ok(8));
        assert_eq!(with(json!({"gpus": {"count": 2}}), "2"), Ok(2));
        assert_eq!(with(json!({"gpus": {"expected": 8}}), "7"), Err((Reason::MissingGpus, 120)));
        assert_eq!(with(json!({"gpus": {"count": 2}}), "1"), Err((Reason::TooFewGpus, 120)));
        assert_eq!(with(json!({}), "0"), Err((Reason::NoDevice, 120)));
        assert_eq!(with(json!({"backendPolicy": "AllowFallback"}), "0"), Ok(0));
        assert_eq!(admitted(json!({}), "status", "allocatable", json!({})), Err((Reason::NoDevice, 0)));
    }

    #[test]
    fn an_unhealthy_gpu_is_missing_and_one_under_another_name_is_not() {
        let one_unhealthy = |spec| admitted(spec, "status", "capacity", json!({"nvidia.com/gpu": "9"}));
        assert_eq!(one_unhealthy(json!({})), Err((Reason::MissingGpus, 120)));
        assert_eq!(one_unhealthy(json!({"gpus": {"count": 2}})), Ok(2));
        let renamed =
            admitted(json!({"gpus": {"expected": 8}}), "status", "allocatable", json!({"nvidia.com/gpu.shared": "32"}));
        assert_eq!(renamed, Err((Reason::TooFewGpus, 0)));
    }

    #[test]
    fn shared_gpus_are_left_alone_or_give_one_share() {
        let sliced = |spec| admitted(spec, "metadata", "labels", json!({"nvidia.com/gpu.replicas": "4"}));
        assert_eq!(sliced(json!({})), Err((Reason::SharedGpu, 0)));
        assert_eq!(sliced(json!({"gpus": {"allowShared": true, "expected": 2}})), Ok(1));
        assert_eq!(sliced(json!({"gpus": {"allowShared": true, "expected": 3}})), Err((Reason::MissingGpus, 120)));
    }

    #[test]
    fn each_sign_of_sharing_is_seen() {
        let strategy =
            |name| admitted(json!({}), "metadata", "labels", json!({"nvidia.com/gpu.sharing-strategy": name}));
        assert_eq!(
            ["mps", "time-slicing", "none"].map(strategy),
            [Err((Reason::SharedGpu, 0)), Err((Reason::SharedGpu, 0)), Ok(8)]
        );
        let spec = json!({"gpus": {"resource": "nvidia.com/gpu.shared"}});
        assert_eq!(
            admitted(spec, "status", "allocatable", json!({"nvidia.com/gpu.shared": "32"})),
            Err((Reason::SharedGpu, 0))
        );
    }

    #[test]
    fn taints_need_a_matching_toleration() {
        let tainted = |toleration: Value| {
            let taints = json!([{"key": "k", "value": "v", "effect": "NoSchedule"}, {"key": VERDICT_KEY, "effect": "NoSchedule"}]);
            admitted(json!({"nodes": {"tolerations": [toleration]}}), "spec", "taints", taints).is_ok()
        };
        assert!(
            [
                json!({"key": "k", "value": "v"}),
                json!({"key": "k", "operator": "Exists"}),
                json!({"operator": "Exists"})
            ]
            .into_iter()
            .all(tainted)
        );
        assert!(
            ![
                json!({"key": "k"}),
                json!({"key": "j", "value": "v"}),
                json!({"operator": "Exists", "effect": "NoExecute"})
            ]
            .into_iter()
            .any(tainted)
        );
    }

    #[test]
    fn only_what_may_pass_is_awaited() {
        let cordoned = |nodes: Value| admitted(json!({"nodes": nodes}), "spec", "unschedulable", json!(true));
        assert_eq!(cordoned(json!({})), Err((Reason::NodeCordoned, 0)));
        assert_eq!(cordoned(json!({"includeCordoned": true})), Ok(8));
        assert_eq!(cordoned(json!({"waitFor": {}})), Err((Reason::NodeCordoned, 1800)));
        assert_eq!(cordoned(json!({"waitFor": {"matchLabels": {"a": "b"}}})), Err((Reason::AwaitingLabels, 1800)));
        let unready = admitted(json!({"gpus": {"expected": 9}}), "status", "conditions", json!([]));
        assert_eq!(unready, Err((Reason::NodeNotReady, 1800)));
    }
}
