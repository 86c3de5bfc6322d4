//! A kubelet dies, and a node is deleted.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use assay_crds::outcome::Reason;
use assay_crds::{BenchmarkRun, benchmark_run::Phase};
use assay_e2e::faults::*;
use assay_e2e::objects::merge;
use assay_e2e::runs::{finished, on, resting, running_pod, status_where};
use assay_e2e::{Needs, OPERATOR_NAMESPACE, Test};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

#[tokio::test]
async fn a_result_that_is_ready_while_the_kubelet_is_down_is_collected_later() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let (mut ledger, mut tally, node) = (Ledger::open(&test), Tally::open(&test).await?, test.nodes[0].name);
    let leader = test.cluster.leader()?;
    ledger.start("across", Expected::Fail, on(node, resting("2s"))).await?;
    let pod = running_pod(&test).await?.name_any();

    let frozen = Frozen::new(&leader)?;
    test.kubectl(&["wait", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m", "pod", &pod])?;
    let outage = test.cluster.outage(&format!("{node}/kubelet"))?;
    drop(frozen);
    status_where(&test, "across", "to miss the log", |status| {
        status.nodes.iter().any(|row| row.message.contains("log cannot be read"))
    })
    .await?;
    drop(outage);
    ledger.settle().await?;
    tally.settle().await
}

#[tokio::test]
async fn a_node_whose_kubelet_stays_dead_gets_no_verdict_and_keeps_none_when_it_returns() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let (mut ledger, mut tally, node) = (Ledger::open(&test), Tally::open(&test).await?, test.nodes[0].name);
    let mut once = on(node, resting("10s"));
    merge(&mut once, json!({"retries": 0}));
    ledger.start("silent", Expected::NoVerdict(Reason::NodeNotReady), once).await?;
    running_pod(&test).await?;

    tally.start_brief_job().await?;
    let outage = test.cluster.outage(&format!("{node}/kubelet"))?;
    // As the node controller would say, which the local cluster has told to be patient.
    let unknown = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": Timestamp::now().to_string()});
    let patch = json!({"status": {"conditions": [unknown]}}).to_string();
    test.kubectl(&["patch", "node", node, "--subresource=status", "-p", &patch])?;
    tally.until_moved_to(test.nodes[1].name).await?;
    test.eventually_within(Duration::from_secs(300), "the run to give up on the node", async || {
        let status = test.api::<BenchmarkRun>().get("silent").await?.status.unwrap_or_default();
        ensure!(status.phase == Phase::Finished, "{status:#?}");
        Ok(())
    })
    .await?;
    drop(outage);
    ledger.settle().await?;
    tally.settle().await
}

#[tokio::test]
async fn a_node_that_is_deleted_gets_no_verdict_and_the_other_gets_its_own() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    // A leader on that node would go just as the Job is evicted, and what happens between two leaders is not counted.
    test.eventually("a leader on the other node", async || {
        let leader = test.cluster.leader()?;
        if leader.node == test.nodes[0].name {
            test.cluster.kubectl(&["delete", "pod", "--namespace", OPERATOR_NAMESPACE, &leader.name])?;
            bail!("it was on {}", leader.node);
        }
        Ok(())
    })
    .await?;
    let (mut ledger, mut tally, node) = (Ledger::open(&test), Tally::open(&test).await?, test.nodes[0].name);
    ledger.start("gone", Expected::NoVerdict(Reason::NodeNotFound), on(node, resting("5m"))).await?;
    running_pod(&test).await?;
    ledger.start("other", Expected::Pass, on(test.nodes[1].name, json!({}))).await?;

    tally.start_brief_job().await?;
    // A kubelet registers its node again when it starts.
    let outage = test.cluster.outage(&format!("{node}/kubelet"))?;
    test.kubectl(&["delete", "node", node])?;
    finished(&test, "gone").await?;
    tally.until_moved_to(test.nodes[1].name).await?;
    drop(outage);
    ledger.settle().await?;
    tally.settle().await
}
