//! As a BenchmarkRun on four nodes.

use anyhow::{Context, Result, ensure};
use assay_crds::{
    names,
    outcome::{Reason, Verdict},
};
use assay_e2e::{
    Needs, OPERATOR_NAMESPACE, Run, Test,
    runs::{agent_pods, assert_ends, create, finished, no_pod_is_left, occupy, of_fabric, row, run_to_end},
    stand_in,
};
use kube::ResourceExt;
use serde_json::json;

/// Caps what each node's pods receive, until it is dropped. A node has its bridge once it has had a pod.
struct Caps<'a>(&'a Test);

impl<'a> Caps<'a> {
    async fn alike(test: &'a Test) -> Result<Self> {
        run_to_end(test, "first-pods", assay_e2e::runs::short(test, json!({}))).await?;
        let caps = Self(test);
        (1..=4).try_for_each(|node| caps.set(node, 100)).map(|()| caps)
    }

    fn set(&self, node: u8, megabits: u32) -> Result<()> {
        self.tc(&format!("qdisc replace dev pods{node} root tbf rate {megabits}mbit burst 64k latency 100ms"))
    }

    fn tc(&self, words: &str) -> Result<()> {
        self.0.cluster.inside("tc")?.args(words.split(' ')).run().map(drop)
    }
}

impl Drop for Caps<'_> {
    fn drop(&mut self) {
        (1..=4).for_each(|node| drop(self.tc(&format!("qdisc del dev pods{node} root"))));
    }
}

async fn taints(test: &Test, expected: &str) -> Result<()> {
    test.eventually("the taints", async || {
        let shown = test.kubectl(&["get", "nodes", "-o=jsonpath={range .items[*]}[{.spec.taints[*].key}]{end}"])?;
        ensure!(shown == expected, "{shown}");
        Ok(())
    })
    .await
}

/// The name of this node's pod, once it is in a test.
async fn pod_at_work(test: &Test, node: &str) -> Result<String> {
    test.eventually("a pod to be in a test", async || {
        let pods = agent_pods(test).await?;
        let name = pods.iter().find(|pod| pod.labels()[names::NODE_LABEL] == node).context("no pod")?.name_any();
        ensure!(test.kubectl(&["logs", &name])?.contains("round 1: with"), "not yet");
        Ok(name)
    })
    .await
}

#[tokio::test]
async fn a_node_that_tc_slows_is_named_and_tainted_alone_until_the_limit_is_lifted() -> Result<()> {
    let test = Test::start_trusted(Needs::FourNodes).await?;
    test.cluster.install_chart(&json!({"nodeActions": {"enabled": true, "taint": true}}))?;
    let caps = Caps::alike(&test).await?;
    caps.set(3, 70)?;
    let spec = of_fabric(&test, json!({"recordNodeVerdict": true}));
    let slow = run_to_end(&test, "slow", spec.clone()).await?;
    assert_ends(&slow, Verdict::Fail, Reason::NetworkSlow, "Node: node-3 is bad with each of 3 healthy nodes");
    assert_eq!((slow.counts.failed, slow.counts.passed, &*slow.fabric.unwrap().summary), (1, 3, "Node(node-3)"));
    taints(&test, "[][][gpuassay.dev/verdict][]").await?;
    assert_eq!(
        test.cluster.kubectl(&["get", "nodeverdicts", "-A", "-o=jsonpath={.items[*].metadata.name}"])?,
        "node-3"
    );

    caps.set(3, 100)?;
    let mended = run_to_end(&test, "mended", spec).await?;
    assert_ends(&mended, Verdict::Pass, Reason::PassedOnFallback, "4 of 4 nodes passed");
    assert_eq!(mended.fabric.unwrap().rounds, 3);
    taints(&test, "[][][][]").await?;
    no_pod_is_left(&test).await
}

#[tokio::test]
async fn a_lost_member_ends_only_its_own_tests_and_a_lost_coordinator_passes_nothing() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    let caps = Caps::alike(&test).await?;
    // So that a round lasts longer than it takes to end a pod.
    (1..=4).try_for_each(|node| caps.set(node, 2))?;
    // Such links are uneven: a burst is a large part of a test, and a new operator's lists share them.
    let lenient = json!({"fabric": {"testTimeout": "40s", "maxDeviation": "90%"}});
    create(&test, "member", of_fabric(&test, lenient))?;
    test.kubectl(&["delete", "pod", "--force", &pod_at_work(&test, "node-4").await?])?;
    test.cluster.kubectl(&["delete", "pods", "--all", "--force", "--namespace", OPERATOR_NAMESPACE])?;
    let status = finished(&test, "member").await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::PodLost, "3 of 4 nodes reached a verdict");
    no_pod_is_left(&test).await?;

    create(&test, "coordinator", of_fabric(&test, json!({})))?;
    test.kubectl(&["delete", "pod", "--force", &pod_at_work(&test, "node-1").await?])?;
    let status = finished(&test, "coordinator").await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::MemberLost, "the coordinator on node-1");
    assert_eq!(status.counts.no_verdict, 4);
    no_pod_is_left(&test).await
}

#[tokio::test]
async fn on_gpus_it_begins_at_the_queue_deadline_without_a_busy_node_and_two_checks_take_turns() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    for node in &test.nodes {
        stand_in::install(&node.driver_folder.join("lib64"), "rail_megabytes=5")?;
        node.set_gpus(2).await?;
    }
    let on_gpus = |changes| of_fabric(&test, changes);
    for name in ["a", "b"] {
        create(&test, name, on_gpus(json!({})))?;
    }
    for name in ["a", "b"] {
        assert_ends(&finished(&test, name).await?, Verdict::Pass, Reason::Passed, "4 of 4 nodes passed");
    }
    no_pod_is_left(&test).await?;

    occupy(&test, "tenant", "node-1")?;
    let status = run_to_end(&test, "busy", on_gpus(json!({"timeouts": {"queue": "25s"}}))).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::Unschedulable, "3 of 4 nodes reached a verdict");
    assert_eq!(row(&status, "node-2").reason, Reason::Passed);
    no_pod_is_left(&test).await
}
