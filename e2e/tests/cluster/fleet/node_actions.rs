//! Recorded verdicts, and the label and taint that follow from them.

use anyhow::{Result, ensure};
use assay_crds::outcome::{Reason, Verdict};
use assay_e2e::runs::*;
use assay_e2e::{Needs, OPERATOR_NAMESPACE, Test};
use serde_json::json;

use super::{gitops::health, support::*};

/// Waits until each node has this verdict label and these taints, as `label:key`.
async fn marks(test: &Test, expected: [&str; 2]) -> Result<()> {
    let each = r#"-o=jsonpath={range .items[*]}{.metadata.labels.gpuassay\.dev/verdict}:{.spec.taints[*].key} {end}"#;
    shows(test, &["get", "nodes", test.nodes[0].name, test.nodes[1].name, each], &expected.join(" ")).await
}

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
    let _forgets = Forgets(&test);
    test.cluster.install_chart(&json!({"nodeActions": {"enabled": true, "taint": true, "maxFailed": "50%"}}))?;
    gpu_pool(&test, "staging").await?;
    other_runs_record_no_verdict(&test).await?;
    new_nodes_are_accepted_while_still_tainted(&test).await?;
    a_slow_node_returns_only_when_it_meets_the_limit_that_it_failed(&test).await?;
    a_fault_across_the_fleet_stops_at_the_cap(&test).await
}

async fn other_runs_record_no_verdict(test: &Test) -> Result<()> {
    let [failing, _] = guide("slow-node")?;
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

async fn new_nodes_are_accepted_while_still_tainted(test: &Test) -> Result<()> {
    let [acceptance] = guide("accept-new-nodes")?;
    let changes = json!({"triggers": {"batchWindow": "3s"}, "template": {"spec": {"gpus": {"expected": 2}}}});
    apply_scaled(test, &acceptance, json!({"spec": changes}))?;
    test.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "bsched/acceptance"])?;
    for node in &test.nodes {
        node.taint("example.com/unaccepted").await?;
    }
    test.kubectl(&["label", "nodes", "--all", "--overwrite", "pool=h100"])?;
    marks(test, ["Pass:example.com/unaccepted"; 2]).await?;
    test.kubectl(&["taint", "nodes", "--selector", "gpuassay.dev/verdict=Pass", "example.com/unaccepted-"])?;
    marks(test, ["Pass:"; 2]).await
}

async fn a_slow_node_returns_only_when_it_meets_the_limit_that_it_failed(test: &Test) -> Result<()> {
    let ([check, after_repair], slow) = (guide("slow-node")?, &test.nodes[1]);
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
    apply_scaled(test, &after_repair, json!({}))?;
    assert_ends(&finished(test, "after-repair").await?, Verdict::Pass, Reason::Passed, "1 of 1");
    assert_eq!(recorded(test)?, "Pass Fail");
    marks(test, ["Pass:", "Fail:gpuassay.dev/verdict"]).await?;

    set_rate(slow, 600)?;
    apply_scaled(test, &after_repair, json!({"metadata": {"name": "after-second-repair"}}))?;
    marks(test, ["Pass:"; 2]).await
}

async fn a_fault_across_the_fleet_stops_at_the_cap(test: &Test) -> Result<()> {
    test.nodes.iter().try_for_each(|node| set_rate(node, 300))?;
    apply_scaled(test, &guide::<2>("slow-node")?[0], json!({"metadata": {"name": "everywhere"}}))?;
    assert_ends(&finished(test, "everywhere").await?, Verdict::Fail, Reason::BudgetMissed, "2 of 2");
    exports(test, &["gpuassay_node_actions_withheld 1"], "Untested").await?;
    test.eventually("one node to be marked, and the other to lose its Pass", async || {
        let each =
            r#"-o=jsonpath={range .items[*]}[{.metadata.labels.gpuassay\.dev/verdict}:{.spec.taints[*].key}]{end}"#;
        let shown = test.kubectl(&["get", "nodes", each])?;
        ensure!(shown.contains("[Fail:gpuassay.dev/verdict]") && shown.contains("[:]"), "{shown}");
        Ok(())
    })
    .await?;

    // Deleting the verdicts is the way to overrule them.
    drop(Forgets(test));
    marks(test, [":", ":"]).await
}
