//! The API server restarts, and watches expire.

use std::time::Duration;

use anyhow::{Result, ensure};
use assay_e2e::faults::*;
use assay_e2e::runs::{on, resting, running_pod};
use assay_e2e::{Needs, Test};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::DeleteParams;
use serde_json::json;

use super::{api_answers, until_leading};

/// The scheduler's and the kubelets' watches also back off in an outage, so the runs get longer than usual.
async fn settle(test: &Test, ledger: &Ledger<'_>, tally: &mut Tally) -> Result<()> {
    test.eventually_within(Duration::from_secs(300), "the runs to finish", async || {
        ensure!(ledger.unfinished().await? == 0, "{}", test.kubectl(&["get", "benchmarkruns,pods"])?);
        Ok(())
    })
    .await?;
    ledger.settle().await?;
    tally.settle().await
}

/// Waits until the watches of pods and of runs have both expired since then. Each may be in its backoff for a while.
async fn both_have_expired(test: &Test, since: Timestamp) -> Result<()> {
    let is_since = |line: &&str| line.split('"').nth(3).and_then(|time| time.parse().ok()) > Some(since);
    test.eventually("the watches to expire", async || {
        let log = test.cluster.operator_log(5000);
        let faults: Vec<&str> = log.lines().filter(|line| line.contains("cannot watch")).filter(is_since).collect();
        for resource in [r#""pods""#, r#""benchmarkruns""#] {
            let has_expired = |line: &&str| line.contains(resource) && line.contains("too old resource version");
            ensure!(faults.iter().any(has_expired), "{faults:#?}");
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn what_happens_while_a_watch_expires_with_the_api_server_is_caught_up_on() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let (mut ledger, mut tally) = (Ledger::open(&test), Tally::open(&test).await?);
    let (leader, standby) = leader_and_standby(&test).await?;
    tally.start_brief_job().await?;
    ledger.start("robbed", Expected::Fail, on(test.nodes[0].name, resting("3s"))).await?;
    ledger.allow_lost_pod("robbed");
    let robbed = running_pod(&test).await?;
    ledger.start("kept", Expected::Pass, on(test.nodes[1].name, json!({}))).await?;

    let before = Timestamp::now();
    // Frozen, the leader reads none of this. The standby is frozen so that the leader has to catch up itself.
    let (frozen_standby, frozen_leader) = (Frozen::new(&standby)?, Frozen::new(&leader)?);
    drop(test.cluster.outage("kube-apiserver")?);
    api_answers(&test).await?;
    test.api::<Pod>().delete(&robbed.name_any(), &DeleteParams::default().grace_period(0)).await?;
    ledger.start("unseen", Expected::Fail, on(test.nodes[1].name, json!({}))).await?;
    drop(frozen_leader);
    until_leading(&test, &leader, true).await?;
    drop(frozen_standby);

    settle(&test, &ledger, &mut tally).await?;
    both_have_expired(&test, before).await
}

#[tokio::test]
async fn an_api_server_that_is_down_for_longer_than_the_lease_restarts_no_replica() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let (mut ledger, mut tally) = (Ledger::open(&test), Tally::open(&test).await?);
    let (leader, standby) = leader_and_standby(&test).await?;
    tally.start_brief_job().await?;
    ledger.start("across", Expected::Fail, resting("3s")).await?;
    ledger.start("queued", Expected::Pass, json!({})).await?;
    running_pod(&test).await?;

    let outage = test.cluster.outage("kube-apiserver")?;
    until_leading(&test, &leader, false).await?;
    // The length of the fault: twice the Lease's.
    tokio::time::sleep(Duration::from_secs(20)).await;
    drop(outage);
    api_answers(&test).await?;

    settle(&test, &ledger, &mut tally).await?;
    assert!(leader.leads()? && !standby.leads()?);
    leader.process().and(standby.process()).map(drop)
}
