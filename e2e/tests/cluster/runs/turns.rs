//! Runs that want the same node take turns, and nobody else has a say.

use anyhow::Result;
use assay_crds::{names, outcome::Verdict};
use assay_e2e::runs::*;
use assay_e2e::{Needs, Test, objects::pod};
use serde_json::json;

async fn stands_in_line(test: &Test, run: &str) -> Result<()> {
    status_where(test, run, "to wait for its turn", |status| status.message.contains("another run has the node"))
        .await
        .map(drop)
}

#[tokio::test]
async fn a_node_goes_to_one_run_at_a_time_and_to_a_trusted_one_first() -> Result<()> {
    let platform = Test::start_trusted(Needs::OneNode).await?;
    let tenant = platform.neighbour().await?;
    create(&tenant, "first", short(&platform, resting("5m")))?;
    let pod = running_pod(&tenant).await?.spec.unwrap();
    assert_eq!((pod.preemption_policy.as_deref(), pod.automount_service_account_token), (Some("Never"), Some(false)));

    create(&tenant, "second", short(&platform, json!({})))?;
    stands_in_line(&tenant, "second").await?;
    create(&platform, "third", short(&platform, resting("5m")))?;
    stands_in_line(&platform, "third").await?;
    tenant.kubectl(&["delete", "benchmarkrun", "first"])?;
    running_pod(&platform).await?;
    no_pod_is_left(&tenant).await?;

    cancel(&platform, "third")?;
    assert_eq!(finished(&tenant, "second").await?.verdict, Some(Verdict::Pass));
    Ok(())
}

#[tokio::test]
async fn a_tenants_run_that_can_never_be_scheduled_gives_way_to_a_trusted_one() -> Result<()> {
    let platform = Test::start_trusted(Needs::OneNode).await?;
    let tenant = platform.neighbour().await?;
    create(
        &tenant,
        "huge",
        short(&platform, json!({"pod": {"resources": {"requests": {"cpu": "9999"}}}, "retries": 0})),
    )?;
    let is_pending = async || {
        status_where(&tenant, "huge", "to wait for room", |status| status.message.contains("Insufficient cpu")).await
    };
    is_pending().await?;
    assert_eq!(run_to_end(&platform, "check", short(&platform, json!({}))).await?.verdict, Some(Verdict::Pass));
    assert_eq!(record(&tenant, &is_pending().await?, platform.nodes[0].name).await?.outcome, None);
    Ok(())
}

#[tokio::test]
async fn a_strangers_pod_with_a_runs_label_changes_nothing() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let stranger = test.neighbour().await?;
    let mut labelled = pod("labelled", test.nodes[0].name, "sleep 1d", json!({}));
    labelled["metadata"]["labels"] = json!({names::RUN_UID_LABEL: "anything"});
    stranger.apply(&labelled.to_string())?;
    running_pod(&stranger).await?;
    let status =
        run_to_end(&test, "idle-only", short(&test, json!({"nodes": {"whenBusy": "Skip"}, "budgets": too_slow()})))
            .await?;
    assert_eq!((status.verdict, status.counts.skipped_busy), (Some(Verdict::Fail), 0));
    Ok(())
}
