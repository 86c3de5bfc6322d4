use assay_crds::node_verdict::VERDICT_KEY;
use serde_json::{Value, json};

use super::*;
use crate::testing::{dra_node, node, run, slice};

/// The count of GPUs taken, or the reason and the seconds of patience.
fn taken(spec: Value, section: &str, field: &str, value: Value) -> Result<u16, (Reason, u64)> {
    let taken =
        allocation(&run(spec).spec, &Settings::default(), Some(&node("n", |node| node[section][field] = value)));
    taken.map(|allocation| allocation.count).map_err(|obstacle| (obstacle.outcome.reason, obstacle.patience.as_secs()))
}

#[test]
fn gpus_are_counted() {
    let with = |spec, count: &str| taken(spec, "status", "allocatable", json!({"nvidia.com/gpu": count}));
    assert_eq!(with(json!({"gpus": {"expected": 8}}), "8"), Ok(8));
    assert_eq!(with(json!({"gpus": {"count": 2}}), "2"), Ok(2));
    assert_eq!(with(json!({"gpus": {"expected": 8}}), "7"), Err((Reason::MissingGpus, 120)));
    assert_eq!(with(json!({"gpus": {"count": 2}}), "1"), Err((Reason::TooFewGpus, 120)));
    assert_eq!(with(json!({}), "0"), Err((Reason::NoDevice, 120)));
    assert_eq!(taken(json!({}), "status", "allocatable", json!({})), Err((Reason::NoDevice, 0)));
}

#[test]
fn a_short_queue_timeout_blames_no_node_any_sooner() {
    let hurried = |mut spec: Value, count: &str| {
        spec["timeouts"] = json!({"queue": "10s"});
        taken(spec, "status", "allocatable", json!({"nvidia.com/gpu": count}))
    };
    assert_eq!(hurried(json!({"gpus": {"expected": 8}}), "7"), Err((Reason::MissingGpus, 120)));
    assert_eq!(hurried(json!({"recordNodeVerdict": true}), "0"), Err((Reason::NoDevice, 120)));
    assert_eq!(hurried(json!({}), "0"), Err((Reason::NoDevice, 10)));
}

#[test]
fn an_unhealthy_gpu_is_missing_and_one_under_another_name_is_not() {
    let one_unhealthy = |spec| taken(spec, "status", "capacity", json!({"nvidia.com/gpu": "9"}));
    assert_eq!(one_unhealthy(json!({})), Err((Reason::MissingGpus, 120)));
    assert_eq!(one_unhealthy(json!({"gpus": {"count": 2}})), Ok(2));
    let renamed =
        taken(json!({"gpus": {"expected": 8}}), "status", "allocatable", json!({"nvidia.com/gpu.shared": "32"}));
    assert_eq!(renamed, Err((Reason::TooFewGpus, 0)));
}

#[test]
fn no_gpu_at_all_never_fails_and_all_unhealthy_does_once_a_stopped_plugin_is_ruled_out() {
    let strict = || json!({"gpus": {"expected": 8}, "timeouts": {"queue": "1m"}, "backendPolicy": "AllowFallback"});
    for offered in [json!({}), json!({"nvidia.com/gpu": "0"}), json!({"amd.com/gpu": "8"})] {
        assert_eq!(taken(strict(), "status", "allocatable", offered).unwrap_err().0, Reason::NoDevice);
    }
    let unhealthy = node("n", |node| {
        node["status"]["capacity"] = json!({"nvidia.com/gpu": "2"});
        node["status"]["allocatable"] = json!({"nvidia.com/gpu": "0"});
    });
    let Obstacle { outcome, patience } =
        allocation(&run(strict()).spec, &Settings::default(), Some(&unhealthy)).unwrap_err();
    assert_eq!((outcome.verdict, outcome.reason, patience.as_secs()), (Verdict::Fail, Reason::MissingGpus, 480));
}

#[test]
fn shared_gpus_are_left_alone_or_give_one_share() {
    let sliced = |spec| taken(spec, "metadata", "labels", json!({"nvidia.com/gpu.replicas": "4"}));
    assert_eq!(sliced(json!({})), Err((Reason::SharedGpu, 0)));
    assert_eq!(sliced(json!({"gpus": {"allowShared": true, "expected": 2}})), Ok(1));
    assert_eq!(sliced(json!({"gpus": {"allowShared": true, "expected": 3}})), Err((Reason::MissingGpus, 120)));
}

#[test]
fn each_sign_of_sharing_is_seen() {
    let strategy = |name| taken(json!({}), "metadata", "labels", json!({"nvidia.com/gpu.sharing-strategy": name}));
    assert_eq!(
        ["mps", "time-slicing", "none"].map(strategy),
        [Err((Reason::SharedGpu, 0)), Err((Reason::SharedGpu, 0)), Ok(8)]
    );
    let spec = json!({"gpus": {"resource": "nvidia.com/gpu.shared"}});
    assert_eq!(
        taken(spec, "status", "allocatable", json!({"nvidia.com/gpu.shared": "32"})),
        Err((Reason::SharedGpu, 0))
    );
}

#[test]
fn taints_need_a_matching_toleration() {
    let tainted = |toleration: Value| {
        let taints =
            json!([{"key": "k", "value": "v", "effect": "NoSchedule"}, {"key": VERDICT_KEY, "effect": "NoSchedule"}]);
        taken(json!({"nodes": {"tolerations": [toleration]}}), "spec", "taints", taints).is_ok()
    };
    assert!(
        [json!({"key": "k", "value": "v"}), json!({"key": "k", "operator": "Exists"}), json!({"operator": "Exists"})]
            .into_iter()
            .all(tainted)
    );
    assert!(
        ![json!({"key": "k"}), json!({"key": "j", "value": "v"}), json!({"operator": "Exists", "effect": "NoExecute"})]
            .into_iter()
            .any(tainted)
    );
}

#[test]
fn only_what_may_pass_is_awaited() {
    let cordoned = |nodes: Value| taken(json!({"nodes": nodes}), "spec", "unschedulable", json!(true));
    assert_eq!(cordoned(json!({})), Err((Reason::NodeCordoned, 0)));
    assert_eq!(cordoned(json!({"includeCordoned": true})), Ok(8));
    assert_eq!(cordoned(json!({"waitFor": {}})), Err((Reason::NodeCordoned, 1800)));
    assert_eq!(cordoned(json!({"waitFor": {"matchLabels": {"a": "b"}}})), Err((Reason::AwaitingLabels, 1800)));
    let unready = taken(json!({"gpus": {"expected": 9}}), "status", "conditions", json!([]));
    assert_eq!(unready, Err((Reason::NodeNotReady, 1800)));
}

#[test]
fn the_cpu_stands_in_only_where_nothing_shows_a_gpu_and_is_advised_only_there() {
    let offering = |labels: Value, allocatable: Value| {
        node("n", |node| {
            node["metadata"]["labels"] = labels;
            node["status"]["allocatable"] = allocatable;
        })
    };
    let on = |policy: &str, node: &NodeView| {
        allocation(&run(json!({"backendPolicy": policy})).spec, &Settings::default(), Some(node))
    };
    let plain = offering(json!({"nvidia.com/gpu.present": "false"}), json!({"rdma/hca": "1"}));
    assert_eq!(on("AllowFallback", &plain), Ok(Allocation::default()));
    assert!(on("RequireDevice", &plain).unwrap_err().outcome.message.contains("AllowFallback"));

    for node in [
        offering(json!({}), json!({"nvidia.com/gpu": "0"})),
        offering(json!({}), json!({"nvidia.com/mig-1g.10gb": "7"})),
        offering(json!({}), json!({"amd.com/gpu": "8"})),
        offering(json!({"nvidia.com/gpu.present": "true"}), json!({})),
        offering(json!({"cloud.google.com/gke-accelerator": "nvidia-l4"}), json!({})),
    ] {
        for policy in ["AllowFallback", "RequireDevice"] {
            let Outcome { reason, message, .. } = on(policy, &node).unwrap_err().outcome;
            assert!(reason == Reason::NoDevice && !message.contains("Fallback"), "{message}");
        }
    }
}

#[test]
fn a_dra_node_is_counted_like_any_other_and_with_no_slice_is_awaited() {
    let on = |spec: Value, node: &NodeView| {
        let taken = allocation(&run(spec).spec, &Settings::default(), Some(node));
        taken.map(|it| it.count).map_err(|it| (it.outcome.verdict, it.outcome.reason, it.patience.as_secs()))
    };
    let three = dra_node("n", &[slice("gpu.nvidia.com", &["gpu"; 3], |_| ())]);
    assert_eq!(on(json!({}), &three), Ok(3));
    assert_eq!(on(json!({"gpus": {"expected": 4}}), &three), Err((Verdict::Fail, Reason::MissingGpus, 120)));

    let awaited = Err((Verdict::NoVerdict, Reason::NoDevice, 120));
    let mut restarted = NodeView::clone(&dra_node("n", &[]));
    let by_class = json!({"backendPolicy": "AllowFallback", "gpus": {"deviceClassName": "gpu.nvidia.com"}});
    assert_eq!(on(by_class, &restarted), awaited);
    restarted.gpus.publish([], Some(&three.gpus));
    assert_eq!(on(json!({"backendPolicy": "AllowFallback"}), &restarted), awaited);
    assert_eq!(on(json!({"gpus": {"expected": 3}}), &restarted), awaited);
}

#[test]
fn a_driver_upgrade_is_awaited_from_its_cordon_on_unless_the_run_waits_for_that_very_step() {
    let in_state = |spec: Value, state: &str| taken(spec, "metadata", "labels", json!({UPGRADE_LABEL: state}));
    for state in ["upgrade-required", "upgrade-done", "upgrade-failed"] {
        assert_eq!(in_state(json!({}), state), Ok(8));
    }
    for nodes in [json!({}), json!({"includeCordoned": true}), json!({"waitFor": {}})] {
        assert_eq!(in_state(json!({"nodes": nodes}), "cordon-required"), Err((Reason::DriverUpgrading, 1800)));
    }
    let step = json!({"nodes": {"waitFor": {"matchLabels": {UPGRADE_LABEL: "validation-required"}}}});
    assert_eq!(in_state(step, "validation-required"), Ok(8));
}

#[test]
fn the_operators_tolerations_hold_for_every_run() {
    let aks =
        node("n", |node| node["spec"]["taints"] = json!([{"key": "sku", "value": "gpu", "effect": "NoSchedule"}]));
    let with = |toleration: &str| {
        let settings = Settings { agent_tolerations: vec![toleration.parse().unwrap()], ..Settings::default() };
        blocker(&run(json!({})).spec, &settings, &aks).map(|outcome| outcome.message)
    };
    assert_eq!(with("sku=gpu:NoSchedule"), None);
    assert!(with("sku=cpu").unwrap().contains("the taint sku=gpu:NoSchedule"));
}
