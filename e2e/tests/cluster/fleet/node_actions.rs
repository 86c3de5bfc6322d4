//! Recorded verdicts, and the label and taint that follow from them.

use anyhow::{Result, ensure};
use assay_crds::outcome::{Reason, Verdict};
use assay_e2e::runs::*;
use assay_e2e::{Needs, OPERATOR_NAMESPACE, Test};
use serde_json::json;

use super::{gitops::health, support::*};
use crate::cli::shell::{Shell, assert_says};

async fn exports(test: &Test, wanted: &[&str], unwanted: &str) -> Result<()> {
    test.eventually("the metrics", async || {
        let page = test.cluster.leader()?.get("/metrics")?;
        ensure!(wanted.iter().all(|line| page.contains(line)) && !page.contains(unwanted), "{page}");
        Ok(())
    })
    .await
}

fn recorded(test: &Test) -> Result<String> {
    test.cluster.kubectl(&[
        "get",
        "nodeverdicts",
        "--namespace",
        OPERATOR_NAMESPACE,
        "-o=jsonpath={.items[*].outcome.verdict}",
    ])
}

/// One test, since each change of the chart restarts the operator.
#[tokio::test]
async fn nodes_are_marked_by_runs_that_record_verdicts_and_by_nothing_else() -> Result<()> {
    let test = Test::start_trusted(Needs::WholeCluster).await?;
    test.cluster.install_chart(&json!({"nodeActions": {"enabled": true, "taint": true, "maxFailed": "50%"}}))?;
    gpu_pool(&test, "h100").await?;
    other_runs_record_no_verdict(&test).await?;
    a_slow_node_returns_only_when_it_meets_the_limit_that_it_failed(&test).await?;
    a_fault_across_the_fleet_stops_at_the_cap(&test).await
}

async fn other_runs_record_no_verdict(test: &Test) -> Result<()> {
    let [failing] = guide("slow-node")?;
    let (node, other) = (&test.nodes[0], &test.nodes[1]);
    set_rate(node, 500)?;
    let run = |name: &str, mut spec: serde_json::Value| {
        spec["nodes"] = json!({"selector": null, "names": [node.name]});
        apply_scaled(test, &failing, json!({"metadata": {"name": name}, "spec": spec}))
    };
    let comparison = json!({"compare": {"repeats": 3, "candidate": {"env": [{"name": "A", "value": "1"}]}}});
    assert!(run("comparison", comparison).unwrap_err().to_string().contains("leave out recordNodeVerdict"));
    run("unrecorded", json!({"recordNodeVerdict": false}))?;
    finished(test, "unrecorded").await?;
    install_driver(node, "gpus=1")?;
    run("one-gpu", json!({"gpus": {"count": 1}}))?;

    other.remove_gpus().await?;
    create(
        test,
        "fallback",
        short(test, json!({"nodes": {"names": [other.name]}, "budgets": too_slow(), "recordNodeVerdict": true})),
    )?;
    for name in ["unrecorded", "one-gpu", "fallback"] {
        assert_ends(&finished(test, name).await?, Verdict::Fail, Reason::BudgetMissed, "600 TFLOP/s");
    }

    let tenants = manifest("tenants", short(test, json!({"budgets": too_slow(), "recordNodeVerdict": true})));
    test.cluster.apply(&tenants)?;
    let in_default = |args: &[&str]| test.cluster.kubectl(&[args, &["benchmarkrun/tenants"]].concat());
    in_default(&["wait", "--for=jsonpath={.status.reason}=NotPermitted", "--timeout=2m"])?;
    in_default(&["delete"])?;

    // Verdicts are recorded before a run is Finished, so none is still to come.
    assert_eq!(recorded(test)?, "");
    other.set_gpus(2).await?;
    install_driver(node, "")?;
    set_rate(node, 700)?;
    marks(test, [":", ":"]).await?;
    exports(
        test,
        &[&format!(r#"gpuassay_node_verdict{{node="{}",verdict="NoVerdict",reason="Untested"}} 1"#, node.name)],
        "gpuassay_node_figure{",
    )
    .await
}

async fn a_slow_node_returns_only_when_it_meets_the_limit_that_it_failed(test: &Test) -> Result<()> {
    let [check] = guide("slow-node")?;
    let slow = &test.nodes[1];
    set_rate(slow, 500)?;
    apply_scaled(test, &check, json!({}))?;
    marks(test, ["Pass:", "Fail:gpuassay.dev/verdict"]).await?;
    let figure = format!(r#"unit="TFLOP/s",node="{}"}} 500"#, slow.name);
    exports(test, &[&figure, r#"run="fleet-check",schedule="",verdict="Fail",reason="BudgetMissed"} 1"#], "Untested")
        .await?;
    let healths =
        test.nodes.iter().map(|node| health(test, &["nodeverdict", node.name, "--namespace", OPERATOR_NAMESPACE]));
    assert_eq!(healths.collect::<Result<Vec<String>>>()?, ["Healthy", "Degraded"]);

    // Neither deleting the run, nor lifting the taint by hand, nor passing a laxer run lets it back in.
    test.kubectl(&["delete", "benchmarkrun", "fleet-check"])?;
    exports(test, &[&figure], "fleet-check").await?;
    test.kubectl(&["taint", "node", slow.name, "gpuassay.dev/verdict-"])?;
    set_rate(slow, 599)?;
    let budgets = json!([{"benchmark": "gemm", "metric": "throughput", "min": "100 TFLOP/s"}]);
    apply_scaled(test, &check, json!({"metadata": {"name": "lax"}, "spec": {"budgets": budgets}}))?;
    let lax = finished(test, "lax").await?;
    assert_ends(&lax, Verdict::Pass, Reason::Passed, "2 of 2 nodes passed. Still failed: 1.");
    assert!(row(&lax, slow.name).failure_stands && row(&lax, slow.name).message.contains("kubectl assay recheck"));
    assert_eq!(recorded(test)?, "Pass Fail");
    marks(test, ["Pass:", "Fail:gpuassay.dev/verdict"]).await?;

    // The guide's commands, twice, on a node that was drained for its repair.
    let shell = Shell::new(test)?;
    let recheck = format!("assay recheck {}", slow.name);
    shell.write_file("check.yaml", &scaled(&check, json!({}))?)?;
    for _ in 0..2 {
        set_rate(slow, 599)?;
        shell.expect(1, "assay run -f check.yaml -n NAMESPACE")?;
        slow.cordon().await?;
        assert_says(&shell.expect(1, &recheck)?[0], "Still stands: BudgetMissed");
        set_rate(slow, 600)?;
        assert_says(&shell.expect(0, &recheck)?[0], "Cleared: BudgetMissed");
        test.kubectl(&["uncordon", slow.name])?;
        marks(test, ["Pass:"; 2]).await?;
    }
    Ok(())
}

async fn a_fault_across_the_fleet_stops_at_the_cap(test: &Test) -> Result<()> {
    test.nodes.iter().try_for_each(|node| set_rate(node, 300))?;
    apply_scaled(test, &guide::<1>("slow-node")?[0], json!({"metadata": {"name": "everywhere"}}))?;
    assert_ends(
        &finished(test, "everywhere").await?,
        Verdict::Fail,
        Reason::BudgetMissed,
        "2 of 2 nodes failed. Most fail alike",
    );
    exports(test, &["gpuassay_node_actions_withheld 1"], "Untested").await?;
    test.eventually("one node to be marked, and the other to lose its Pass", async || {
        let each =
            r#"-o=jsonpath={range .items[*]}[{.metadata.labels.gpuassay\.dev/verdict}:{.spec.taints[*].key}]{end}"#;
        let shown = test.kubectl(&["get", "nodes", each])?;
        ensure!(shown.contains("[Fail:gpuassay.dev/verdict]") && shown.contains("[:]"), "{shown}");
        Ok(())
    })
    .await?;

    // Deleting the verdicts forgets everything.
    test.forget_verdicts()?;
    marks(test, [":", ":"]).await
}
