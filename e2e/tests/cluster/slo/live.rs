//! From a server's metrics to Alertmanager, the status and the dashboards.

use anyhow::{Context, Result, ensure};
use assay_crds::tenant_slo::{AlertName, State, TenantSLO};
use assay_e2e::{Monitoring, Needs, Test};
use serde_json::json;

use super::{condition, dashboards::every_query_returns_data, manifest, status};

const OBJECTIVES: &str = "
    {name: errors, target: 99.9, inferenceAvailability: {server: vLLM}},
    {name: ttft, target: 99, inferenceLatency: {server: vLLM, threshold: 250ms}, groupBy: {label: model_name}},
    {name: between, target: 99, inferenceLatency: {server: vLLM, threshold: 200ms}},
    {name: busy, target: 60, gpuUtilization: {}},
    {name: queue, target: 99.5, queueTime: {threshold: 5m}},
    {name: jobs, target: 95, jobCompletion: {}},
    {name: evictions, target: 90, preemption: {}},
    {name: absent, target: 99, ratio: {bad: no_errors_total, total: no_requests_total}}";

#[tokio::test]
async fn a_servers_errors_reach_alertmanager_the_status_and_the_dashboards() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let monitoring = Monitoring::start(test.cluster).await?;
    monitoring.simulate(&test.namespace, 2000, 25)?;
    test.apply(&manifest(OBJECTIVES))?;

    let filter = format!("namespace={}", test.namespace);
    let alert = test.eventually("an alert in Alertmanager", async || {
        let alerts = monitoring.alertmanager.get("/api/v2/alerts", &[("filter", &filter)]).await?;
        alerts.get(0).cloned().context("none yet")
    });
    let alert = alert.await?;
    let labels = json!({
        "alertname": "TenantSLOFastBurn", "severity": "critical", "page": "true", "team": "chat",
        "namespace": test.namespace, "tenant_slo": "chat", "objective": "errors",
    });
    assert_eq!(alert["labels"], labels);
    assert!(alert["annotations"]["summary"].to_string().contains("vLLM requests are failing at"), "{alert}");

    the_status_has_the_figures(&test).await?;
    let variables = [("$namespace", test.namespace.as_str()), ("$tenant_slo", ".+")];
    every_query_returns_data(&test, &monitoring, "tenant", &variables).await?;
    every_query_returns_data(&test, &monitoring, "platform", &variables).await
}

async fn the_status_has_the_figures(test: &Test) -> Result<()> {
    use State::*;
    let objectives = test.eventually("every objective's state", async || {
        let objectives = status(test, "chat").await?.objectives;
        let states: Vec<State> = objectives.iter().map(|objective| objective.state).collect();
        ensure!(
            states == [Missed, Provisional, Unresolved, Provisional, NoEvents, NoEvents, NoEvents, NoData],
            "{objectives:#?}"
        );
        ensure!(objectives[0].alerts == [AlertName::FastBurn], "{objectives:#?}");
        Ok(objectives)
    });
    let objectives = objectives.await?;
    let percent = |text: Option<&str>| anyhow::Ok(text.context("no figure")?.trim_end_matches('%').parse::<f64>()?);
    assert!((percent(objectives[1].budget_remaining.as_deref())? - 75.0).abs() < 10.0, "{objectives:#?}");
    assert_eq!((&*objectives[1].groups[0].name, objectives[1].groups[0].state), ("llama", Provisional));
    assert!(objectives[2].message.as_deref().unwrap_or_default().contains("edges 0.1 and 0.25"), "{objectives:#?}");
    assert!(condition(test, "chat", "RetentionSufficient=False RetentionTooShort").await?.contains("for 10d"));

    let table = test.kubectl(&["get", "tenantslos"])?;
    let [head, row] = [0, 1].map(|line| table.lines().nth(line).unwrap_or_default().split_whitespace());
    let columns: std::collections::HashMap<&str, &str> = head.zip(row).collect();
    assert_eq!(
        ["READY", "LOADED", "WORST", "STATE", "ALERTS"].map(|name| columns[name]),
        ["True", "True", "errors", "Missed", "1"]
    );
    // A fifth fail, against a budget of a thousandth.
    assert!((percent(Some(columns["BUDGET"]))? + 19_900.0).abs() < 2000.0, "{table}");
    Ok(())
}

#[tokio::test]
async fn nothing_is_written_while_nothing_changes() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    Monitoring::start(test.cluster).await?;
    let quiet = manifest("{name: jobs, target: 95, jobCompletion: {}}");
    let settled = async |name: &str| {
        test.apply(&quiet.replace("name: chat", &format!("name: {name}")))?;
        test.eventually("the objective to be observed", async || {
            let status = status(&test, name).await?;
            ensure!(status.worst.as_ref().is_some_and(|worst| worst.state == State::NoEvents), "{status:#?}");
            Ok(status.rule.context("no rule")?.rsplit('/').next().unwrap_or_default().to_owned())
        })
        .await
    };
    let rule = settled("chat").await?;
    let rule_version = || test.kubectl(&["get", "prometheusrule", &rule, "-o=jsonpath={.metadata.resourceVersion}"]);
    let before = rule_version()?;
    // This forces a pass, and another object takes several polls of Prometheus to settle.
    let version =
        test.kubectl(&["annotate", "tenantslo", "chat", "touched=yes", "-o=jsonpath={.metadata.resourceVersion}"])?;
    settled("later").await?;
    assert_eq!(test.api::<TenantSLO>().get("chat").await?.metadata.resource_version, Some(version));
    assert_eq!(rule_version()?, before);
    Ok(())
}
