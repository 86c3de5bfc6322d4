//! Evidence counts only from the node that was asked for, and only with every step of the plan.

use anyhow::Result;
use assay_crds::outcome::{Reason, Verdict};
use assay_e2e::faults::{Frozen, leader_and_standby};
use assay_e2e::runs::*;
use assay_e2e::{Needs, OPERATOR_NAMESPACE, Test, admission, stand_in};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::fleet::support::{rate_benchmark, rate_image};

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_that_a_webhook_moves_to_another_node_gives_no_verdict() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    let other = test.nodes[1].name;
    let moved =
        json!([{"op": "remove", "path": "/spec/affinity"}, {"op": "add", "path": "/spec/nodeName", "value": other}]);
    admission::intercept(&test, "CREATE", "pods", move |_| Ok(moved.clone())).await?;
    let status = run_to_end(&test, "moved", short(&test, on(test.nodes[0].name, json!({})))).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::PodAltered, &format!("was put on the node {other}"));
    no_pod_is_left(&test).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_whose_failing_step_a_webhook_drops_gives_no_verdict() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let image = "localhost/tests/slow:1";
    test.cluster.import(&rate_image(image, Some(1))?)?;
    let benchmarks = json!([{"name": "gemm", "gemm": {"size": 64}}, rate_benchmark("own", image)]);
    let mut spec = short(&test, json!({"benchmarks": benchmarks}));
    spec["budgets"] = json!([spec["budgets"][0], {"benchmark": "own", "metric": "throughput", "min": "600 TFLOP/s"}]);
    assert_eq!(run_to_end(&test, "whole", spec.clone()).await?.verdict, Some(Verdict::Fail));

    let dropped = json!([{"op": "remove", "path": "/spec/containers/0"}, {"op": "move", "from": "/spec/initContainers/1", "path": "/spec/containers/0"}]);
    admission::intercept(&test, "CREATE", "pods", move |_| Ok(dropped.clone())).await?;
    let status = run_to_end(&test, "shortened", spec).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::PodAltered, "does not have the 2 steps of its plan");
    Ok(())
}

#[tokio::test]
async fn a_node_that_takes_anothers_name_does_not_take_its_pass() -> Result<()> {
    let test = Test::start_trusted(Needs::WholeCluster).await?;
    let node = &test.nodes[0];
    stand_in::install(&node.driver_folder.join("lib64"), "")?;
    node.set_gpus(2).await?;
    let (leader, standby) = leader_and_standby(&test).await?;
    let changes = json!({"backendPolicy": null, "recordNodeVerdict": true, "sampling": {"cooldown": "5s"}});
    create(&test, "inherited", short(&test, on(node.name, changes)))?;
    let pod = running_pod(&test).await?.name_any();

    let frozen = [Frozen::new(&leader)?, Frozen::new(&standby)?];
    test.kubectl(&["wait", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m", "pod", &pod])?;
    let nodes = Api::<Node>::all(test.client.clone());
    let mut namesake = nodes.get(node.name).await?;
    namesake.metadata.resource_version = None;
    nodes.delete(node.name, &Default::default()).await?;
    nodes.create(&Default::default(), &namesake).await?;
    leader.signal(Signal::SIGKILL)?;
    drop(frozen);

    let status = finished(&test, "inherited").await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::NodeNotFound, "another has taken its name");
    assert_eq!(test.cluster.kubectl(&["get", "nodeverdicts", "--namespace", OPERATOR_NAMESPACE, "-o=name"])?, "");
    no_pod_is_left(&test).await
}
