//! BenchmarkSchedule: times, history, baselines and triggers.

use anyhow::{Context, Result, ensure};
use assay_crds::{
    BenchmarkRun, BenchmarkSchedule,
    benchmark_run::RunStatus,
    outcome::{Reason, Verdict},
};
use assay_e2e::objects::object;
use assay_e2e::runs::*;
use assay_e2e::{Needs, Test};
use serde_json::{Value, json};

use super::support::*;

async fn made_up(test: &Test, schedule: &str, minutes: i64) -> Result<(String, RunStatus)> {
    let run = miss(test, schedule, minutes)?;
    let status = finished(test, &run).await?;
    shows(test, &["get", "bsched", schedule, "-o=jsonpath={.status.activeRuns}"], "0").await?;
    Ok((run, status))
}

async fn event(test: &Test, reason: &str) -> Result<()> {
    shows(
        test,
        &["get", "events", &format!("--field-selector=reason={reason}"), "-o=jsonpath={.items[0].reason}"],
        reason,
    )
    .await
}

/// Waits until a triggered run has passed and no node is due.
async fn one_run_passes(test: &Test, schedule: &str) -> Result<()> {
    test.eventually("the run to pass", async || {
        let status = test.api::<BenchmarkSchedule>().get(schedule).await?.status.context("no status")?;
        let passed = status.last_run.as_ref().is_some_and(|run| run.verdict == Verdict::Pass);
        ensure!(passed && status.triggers.as_ref().is_some_and(|triggers| triggers.pending_nodes == 0), "{status:?}");
        Ok(())
    })
    .await?;
    assert_eq!(test.api::<BenchmarkRun>().list(&Default::default()).await?.items.len(), 1);
    Ok(())
}

fn schedule(name: &str, mut spec: Value, run: Value) -> String {
    spec["template"] = json!({"metadata": {"labels": {"team": "a"}}, "spec": run});
    object("BenchmarkSchedule", name, spec).to_string()
}

#[tokio::test]
async fn a_busy_cluster_is_checked_every_night_without_a_red_result() -> Result<()> {
    let test = Test::start_trusted(Needs::BothNodes).await?;
    gpu_pool(&test, "h100").await?;
    let (idle, busy) = (&test.nodes[0], &test.nodes[1]);
    occupy(&test, "training", busy.name)?;
    let [nightly, _] = guide("nightly")?;
    apply_scaled(&test, &nightly, json!({"spec": {"successfulRunsHistoryLimit": 0}}))?;

    let (first, status) = made_up(&test, "nightly", 50).await?;
    assert_ends(&status, Verdict::Pass, Reason::Passed, "1 of 1 nodes passed. Left out as busy: 1.");
    assert!(row(&status, idle.name).message.contains("starts a new baseline"), "{status:?}");

    // The second night is held against the first, which is kept for that and then no longer.
    let (second, status) = made_up(&test, "nightly", 40).await?;
    assert!(record(&test, &status, idle.name).await?.evidence.unwrap().changes.is_some(), "{status:?}");
    assert_ne!(first, second);
    shows(&test, &["get", "benchmarkruns", "-o=jsonpath={.items[*].metadata.name}"], &second).await?;

    occupy(&test, "inference", idle.name)?;
    miss(&test, "nightly", 30)?;
    event(&test, "Skipped").await?;
    miss(&test, "nightly", 200)?;
    event(&test, "Missed").await?;
    let table = test.kubectl(&["get", "benchmarkschedules", "--no-headers"])?;
    assert!(table.contains("Scheduled") && table.contains(&second) && table.contains("Pass"), "{table}");
    assert_eq!(test.api::<BenchmarkRun>().list(&Default::default()).await?.items.len(), 1);
    Ok(())
}

#[tokio::test]
async fn the_run_of_an_idle_node_gives_way_to_a_tenants_pod() -> Result<()> {
    let test = Test::start_trusted(Needs::OneNode).await?;
    let node = &test.nodes[0];
    install_driver(node, "")?;
    node.set_gpus(2).await?;
    let mut run = short(&test, resting("5m"));
    run["recordNodeVerdict"] = json!(true);
    test.apply(&schedule("idle", json!({"triggers": {"nodeIdle": {"olderThan": "7d"}}}), run))?;
    running_pod(&test).await?;

    let tenant = test.neighbour().await?;
    occupy(&tenant, "training", node.name)?;
    event(&test, "GaveWay").await?;
    shows(&test, &["get", "brun", "-o=jsonpath={.items[*].status.reason}"], "Cancelled").await?;
    shows(&test, &["get", "bsched/idle", "-o=jsonpath={.status.activeRuns}{.status.lastRun}"], "0").await
}

#[tokio::test]
async fn replace_cancels_the_run_under_way_and_deleting_the_schedule_frees_the_node() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    test.apply(&schedule(
        "eager",
        json!({"schedule": "@yearly", "concurrencyPolicy": "Replace"}),
        short(&test, resting("5m")),
    ))?;
    let first = miss(&test, "eager", 20)?;
    running_pod(&test).await?;
    let second = miss(&test, "eager", 10)?;
    assert_eq!(finished(&test, &first).await?.reason, Some(Reason::Cancelled));
    status_where(&test, &second, "to measure", |status| status.counts.measuring == 1).await?;
    shows(
        &test,
        &["get", "brun", &second, "-o=jsonpath={.metadata.labels}"],
        r#"{"gpuassay.dev/schedule":"eager","gpuassay.dev/trigger":"Time","team":"a"}"#,
    )
    .await?;
    test.kubectl(&["delete", "benchmarkschedule", "eager"])?;
    no_pod_is_left(&test).await
}

#[tokio::test]
async fn a_node_whose_driver_changes_is_measured_once() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let node = &test.nodes[0];
    node.label("nvidia.com/cuda.driver-version.full", "575.57.08").await?;
    let triggers = json!({"triggers": {"driverChanged": true, "batchWindow": "1s"}});
    test.apply(&schedule("drivers", triggers, short(&test, json!({}))))?;
    test.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "bsched/drivers"])?;

    // It waits while the node is cordoned, as during an upgrade.
    node.patch(json!({"spec": {"unschedulable": true}, "metadata": {"labels": {"nvidia.com/cuda.driver-version.full": "580.95.05"}}})).await?;
    shows(&test, &["get", "bsched/drivers", "-o=jsonpath={.status.triggers.pendingNodes} {.status.activeRuns}"], "1 0")
        .await?;
    node.patch(json!({"spec": {"unschedulable": false}})).await?;
    one_run_passes(&test, "drivers").await
}

#[tokio::test]
async fn a_node_that_reboots_is_measured_once() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let node = test.nodes[0].name;
    // The schedule sees an earlier boot's ID, which the kubelet replaces when it starts.
    let outage = test.cluster.outage(&format!("{node}/kubelet"))?;
    test.kubectl(&[
        "patch",
        "node",
        node,
        "--subresource=status",
        r#"-p={"status": {"nodeInfo": {"bootID": "earlier"}}}"#,
    ])?;
    let triggers = json!({"triggers": {"nodeRebooted": true, "batchWindow": "1s"}});
    test.apply(&schedule("reboots", triggers, short(&test, json!({}))))?;
    test.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "bsched/reboots"])?;
    shows(&test, &["get", "bsched/reboots", "-o=jsonpath={.status.triggers.pendingNodes} {.status.activeRuns}"], "0 0")
        .await?;
    drop(outage);
    one_run_passes(&test, "reboots").await
}

#[tokio::test]
async fn a_schedule_that_cannot_work_says_why_and_can_be_mended() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let run = json!({"nodes": {"names": ["no-such-node"]}});
    let refusal = |spec, run| test.apply(&schedule("s", spec, run)).unwrap_err().to_string();
    assert!(refusal(json!({}), run.clone()).contains("set schedule, triggers or both"));
    assert!(refusal(json!({"triggers": {}}), run.clone()).contains("turn on at least one"));
    assert!(
        refusal(json!({"schedule": "@daily"}), json!({"nodes": run["nodes"], "ttlSecondsAfterFinished": 5}))
            .contains("history limits")
    );

    test.apply(&schedule("s", json!({"schedule": "@daily", "timeZone": "Berlin"}), run))?;
    test.kubectl(&["wait", "--for=condition=Stalled", "--timeout=2m", "bsched/s"])?;
    assert!(test.kubectl(&["get", "bsched/s", "-o=yaml"])?.contains("such as Europe/Berlin"));
    test.apply(&schedule(
        "s",
        json!({"schedule": "@daily", "suspend": true}),
        json!({"nodes": {"names": ["another"]}}),
    ))?;
    shows(&test, &["get", "bsched/s", "-o=jsonpath={.status.conditions[*].reason}"], "Suspended").await
}
