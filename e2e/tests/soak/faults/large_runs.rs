//! Runs of hundreds of nodes that are cut off as they start, and a tenant that asks for too many reports.

use anyhow::{Result, ensure};
use assay_crds::outcome::{Reason, Verdict};
use assay_crds::{BenchmarkReport, BenchmarkRun};
use assay_e2e::faults::{Frozen, leader_and_standby};
use assay_e2e::runs::*;
use assay_e2e::{Needs, Test};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt, api::ListParams};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

const NODES: usize = 600;
const PAPER: &str = "example.com/paper";

/// Nodes that are Ready and have room for no pod, so that their pods stay pending and go at once when deleted.
struct PaperNodes<'a>(&'a Test);

impl<'a> PaperNodes<'a> {
    async fn create(test: &'a Test) -> Result<Self> {
        let api = Api::<Node>::all(test.client.clone());
        let create = async |number: usize| {
            let metadata = json!({"name": format!("paper-{number}"), "labels": {PAPER: "true"}});
            let node = json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
            anyhow::Ok(drop(api.create(&Default::default(), &serde_json::from_value(node)?).await?))
        };
        let nodes = Self(test);
        stream::iter(0..NODES).map(create).buffer_unordered(16).try_collect::<()>().await?;
        Ok(nodes)
    }

    fn run(&self, timeouts: Value) -> Value {
        short(
            self.0,
            json!({"nodes": {"names": null, "selector": {"matchLabels": {PAPER: "true"}}}, "timeouts": timeouts}),
        )
    }
}

impl Drop for PaperNodes<'_> {
    fn drop(&mut self) {
        let deleted = self.0.cluster.kubectl(&["delete", "--raw", &format!("/api/v1/nodes?labelSelector={PAPER}")]);
        assert!(deleted.is_ok() || std::thread::panicking(), "{deleted:?}");
    }
}

fn pods_made(test: &Test) -> Result<usize> {
    Ok(test
        .cluster
        .operator_writes()?
        .iter()
        .filter(|write| write.verb == "create" && write.resource == "pods")
        .count())
}

async fn first_pod(test: &Test) -> Result<()> {
    test.eventually("the first pod", async || {
        ensure!(!agent_pods(test).await?.is_empty(), "none yet");
        Ok(())
    })
    .await
}

async fn accounts_for_every_node(test: &Test, run: &str, reason: Reason) -> Result<()> {
    let status = finished(test, run).await?;
    assert_ends(&status, Verdict::NoVerdict, reason, &format!("0 of {NODES} nodes"));
    let reports = test.api::<BenchmarkReport>().list(&ListParams::default()).await?;
    let ended =
        reports.iter().filter(|report| report.spec.outcome.as_ref().is_some_and(|outcome| outcome.reason == reason));
    assert_eq!([ended.count(), status.counts.no_verdict as usize], [NODES; 2]);
    no_pod_is_left(test).await
}

#[tokio::test]
async fn an_operator_that_dies_as_a_run_starts_and_returns_past_the_deadline_accounts_for_every_node() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let nodes = PaperNodes::create(&test).await?;
    let (leader, standby) = leader_and_standby(&test).await?;
    create(&test, "late", nodes.run(json!({"total": "20s"})))?;
    first_pod(&test).await?;
    let frozen = [Frozen::new(&leader)?, Frozen::new(&standby)?];
    assert!(agent_pods(&test).await?.len() < NODES);

    let created = test.api::<BenchmarkRun>().get("late").await?.creation_timestamp().unwrap().0;
    test.eventually("the deadline", async || {
        ensure!(Timestamp::now().duration_since(created) > SignedDuration::from_secs(20), "not yet");
        Ok(())
    })
    .await?;
    leader.signal(Signal::SIGKILL)?;
    drop(frozen);
    accounts_for_every_node(&test, "late", Reason::RunTimedOut).await
}

#[tokio::test]
async fn a_cancel_as_a_run_starts_stops_the_launching() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let nodes = PaperNodes::create(&test).await?;
    create(&test, "unwanted", nodes.run(json!({})))?;
    first_pod(&test).await?;
    cancel(&test, "unwanted")?;
    let before = pods_made(&test)?;
    accounts_for_every_node(&test, "unwanted", Reason::Cancelled).await?;
    // Those that were under way, and as many again while the watch brought the cancel.
    let after = pods_made(&test)? - before;
    assert!(after <= 32, "{after} pods were made after the cancel");
    Ok(())
}

#[tokio::test]
async fn a_tenants_runs_may_not_leave_more_reports_than_the_operator_keeps() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let names: Vec<String> = (0..5000).map(|number| format!("made-up-{number}")).collect();
    let runs = ["a", "b", "c", "d", "e"];
    for name in runs {
        let run: BenchmarkRun = serde_json::from_str(&manifest(name, json!({"nodes": {"names": names}})))?;
        test.api().create(&Default::default(), &run).await?;
    }
    let mut refused = Vec::new();
    for name in runs {
        let status = status_where(&test, name, "to start or be refused", |status| status.reason.is_some()).await?;
        refused.extend(status.verdict.map(|_| status));
    }
    assert_eq!(refused.len(), 1);
    assert_ends(&refused[0], Verdict::NoVerdict, Reason::NotPermitted, "past 20000 BenchmarkReports");
    Ok(())
}
