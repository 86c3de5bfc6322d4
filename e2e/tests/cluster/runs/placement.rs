//! Every target is accounted for: busy, cordoned, tainted or unknown.

use anyhow::{Context, Result, ensure};
use assay_crds::{
    BenchmarkRun,
    outcome::{Reason, Verdict},
};
use assay_e2e::runs::*;
use assay_e2e::{Needs, Test, objects::pod, stand_in};
use serde_json::json;

#[tokio::test]
async fn a_busy_node_is_awaited_skipped_or_timed_out_with_the_schedulers_reason() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let node = &test.nodes[0];
    stand_in::install(&node.driver_folder.join("lib64"), "")?;
    node.set_gpus(2).await?;
    occupy(&test, "tenant", node.name)?;

    let skipped = run_to_end(&test, "skips", short(&test, json!({"nodes": {"whenBusy": "Skip"}}))).await?;
    assert_ends(&skipped, Verdict::NoVerdict, Reason::NoTargets, "Left out as busy: 1");

    let timed_out = run_to_end(&test, "impatient", short(&test, json!({"timeouts": {"queue": "5s"}}))).await?;
    assert_ends(&timed_out, Verdict::NoVerdict, Reason::Unschedulable, "Insufficient nvidia.com/gpu");

    create(&test, "patient", short(&test, json!({})))?;
    let waiting =
        status_where(&test, "patient", "to wait", |status| status.message.contains("Insufficient nvidia.com/gpu"))
            .await?;
    assert_eq!((waiting.verdict, waiting.reason, waiting.counts.waiting), (None, Some(Reason::Queued), 1));

    let behind = run_to_end(&test, "younger", short(&test, json!({"timeouts": {"queue": "2s"}}))).await?;
    assert_ends(&behind, Verdict::NoVerdict, Reason::Unschedulable, "other runs had the node");

    test.kubectl(&["delete", "pod", "tenant", "--wait=false"])?;
    assert_eq!(finished(&test, "patient").await?.verdict, Some(Verdict::Pass));
    no_pod_is_left(&test).await
}

#[tokio::test]
async fn a_node_with_too_few_free_cores_is_measured_with_less_at_its_first_attempt() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let node = &test.nodes[0];
    stand_in::install(&node.driver_folder.join("lib64"), "")?;
    node.set_gpus(2).await?;
    let budgets = json!([{"benchmark": "submit", "metric": "latency", "max": "10s"}]);
    let spec =
        short(&test, json!({"benchmarks": [{"name": "submit", "submit": {}}], "budgets": budgets, "retries": 0}));
    let requested = async |name: &str| {
        let record = record(&test, &run_to_end(&test, name, spec.clone()).await?, node.name).await?;
        assert_eq!(record.attempts.len(), 1);
        anyhow::Ok(record.evidence.context("no evidence")?.resources.requests["cpu"].0.clone())
    };
    let cores: u32 = test.kubectl(&["get", "node", node.name, "-o=jsonpath={.status.allocatable.cpu}"])?.parse()?;
    assert_eq!(requested("idle").await?, (cores - 1).min(2).to_string());

    let mut tenant = pod("tenant", node.name, "sleep 1d", json!({}));
    tenant["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": format!("{}m", cores * 1000 - 900)}});
    test.apply(&tenant.to_string())?;
    test.kubectl(&["wait", "--for=condition=PodScheduled", "--timeout=2m", "pod", "tenant"])?;
    assert_eq!(requested("crowded").await?, "250m");

    test.kubectl(&["delete", "pod", "tenant"])?;
    test.kubectl(&["create", "quota", "quota", "--hard=requests.cpu=500m"])?;
    test.kubectl(&["wait", "--for=jsonpath={.status.used}", "--timeout=2m", "quota/quota"])?;
    assert_eq!(requested("rationed").await?, "250m");
    Ok(())
}

#[tokio::test]
async fn a_cordoned_node_and_an_unknown_node_are_accounted_for() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    let (open, cordoned) = (test.nodes[0].name, test.nodes[1].name);
    test.nodes[1].cordon().await?;
    let nodes = |coverage: &str| json!({"nodes": {"names": [open, cordoned, "no-such-node"], "minCoverage": coverage}});

    let status = run_to_end(&test, "all", short(&test, nodes("100%"))).await?;
    assert_eq!(
        (status.verdict, &*status.passed_of_total, status.counts.no_verdict),
        (Some(Verdict::NoVerdict), "1/3", 2)
    );
    let reasons = [open, cordoned, "no-such-node"].map(|node| row(&status, node).reason);
    assert_eq!(reasons, [Reason::PassedOnFallback, Reason::NodeCordoned, Reason::NodeNotFound]);
    assert_eq!(record(&test, &status, "no-such-node").await?.outcome.unwrap().reason, Reason::NodeNotFound);

    let status = run_to_end(&test, "a-third", short(&test, nodes("33%"))).await?;
    assert_ends(&status, Verdict::Pass, Reason::PassedOnFallback, "2 had no verdict");
    Ok(())
}

#[tokio::test]
async fn a_tenant_may_tolerate_only_the_allowed_taints() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    test.nodes[0].taint("example.com/allowed").await?;
    let tolerating = |key: &str| short(&test, json!({"nodes": {"tolerations": [{"key": key, "operator": "Exists"}]}}));

    let status = run_to_end(&test, "plain", short(&test, json!({}))).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::NodeTainted, "example.com/allowed:NoSchedule");
    let status = run_to_end(&test, "greedy", tolerating("example.com/other")).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::NotPermitted, "example.com/other");
    assert_eq!(run_to_end(&test, "allowed", tolerating("example.com/allowed")).await?.verdict, Some(Verdict::Pass));
    Ok(())
}

#[tokio::test]
async fn a_trusted_run_awaits_a_label_and_measures_a_cordoned_node() -> Result<()> {
    let test = Test::start_trusted(Needs::OneNode).await?;
    test.nodes[0].cordon().await?;
    let nodes = json!({"includeCordoned": true, "waitFor": {"matchLabels": {"example.com/driver": "new"}}});
    create(&test, "upgrade", short(&test, json!({"nodes": nodes})))?;
    status_where(&test, "upgrade", "to await the label", |status| status.reason == Some(Reason::AwaitingLabels))
        .await?;
    assert!(agent_pods(&test).await?.is_empty());

    test.nodes[0].label("example.com/driver", "new").await?;
    assert_eq!(finished(&test, "upgrade").await?.verdict, Some(Verdict::Pass));
    Ok(())
}

#[tokio::test]
async fn a_limit_takes_the_node_that_was_untested_longest() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    let mut measured = Vec::new();
    for name in ["monday", "tuesday"] {
        let status = run_to_end(&test, name, short(&test, json!({"nodes": {"limit": 1}}))).await?;
        assert_ends(&status, Verdict::Pass, Reason::PassedOnFallback, "Left out by the limit: 1");
        measured.push(status.nodes[0].name.clone());
    }
    assert_ne!(measured[0], measured[1]);

    no_pod_is_left(&test).await?;
    create(&test, "one-by-one", short(&test, json!({"nodes": {"maxConcurrent": 1}, "sampling": {"cooldown": "5m"}})))?;
    running_pod(&test).await?;
    test.eventually("the second node to wait for its turn", async || {
        let status = test.api::<BenchmarkRun>().get("one-by-one").await?.status.unwrap_or_default();
        ensure!(status.nodes.iter().any(|row| row.message.contains("maxConcurrent is 1")), "{status:?}");
        Ok(())
    })
    .await?;
    assert_eq!(agent_pods(&test).await?.len(), 1);
    Ok(())
}
