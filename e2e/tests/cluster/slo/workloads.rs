//! Real Jobs, as Prometheus sees them through the operator's counters.

use anyhow::{Context, Result, ensure};
use assay_crds::tenant_slo::State;
use assay_e2e::objects::{job, pod};
use assay_e2e::runs::{run_to_end, short};
use assay_e2e::{Monitoring, Needs, OPERATOR_NAMESPACE, Run, Test};
use serde_json::json;

use super::{alerts, dashboards::every_query_returns_data, manifest, status};

const WAITS: &str = "gpuassay_queue_waits_total";
const JOBS: &str = "gpuassay_jobs_finished_total";

struct Tenant {
    test: Test,
    monitoring: Monitoring,
}

impl Tenant {
    /// A tenant with one objective, whose counters Prometheus has seen.
    async fn start(needs: Needs, indicator: &str) -> Result<Self> {
        let test = Test::start(needs).await?;
        let monitoring = Monitoring::start(test.cluster).await?;
        test.apply(&manifest(&format!("{{name: o, target: 95, {indicator}}}")))?;
        let tenant = Self { test, monitoring };
        tenant.state_is(State::NoEvents).await?;
        Ok(tenant)
    }

    fn job(&self, name: &str, node: &str, retries: u32, script: &str) -> Result<String> {
        let pod = pod(name, node, script, json!({"nvidia.com/gpu": 1}));
        self.test.apply(&job(&pod, json!({"backoffLimit": retries})).to_string())
    }

    fn wait(&self, job: &str, until: &str) -> Result<String> {
        self.test.kubectl(&["wait", "job", job, "--timeout=2m", "--for", until])
    }

    /// Waits until the tenant's series of `metric` whose result matches `result` add up to `expected`.
    async fn reads(&self, metric: &str, result: &str, expected: f64) -> Result<()> {
        let query = format!(r#"sum({metric}{{tenant_namespace="{}", result=~"{result}"}})"#, self.test.namespace);
        let check = async || {
            let values = self.monitoring.prometheus.query(&query).await?;
            ensure!(values == [expected], "{values:?}");
            Ok(())
        };
        self.test.eventually(&format!("{query} to be {expected}"), check).await
    }

    async fn state_is(&self, state: State) -> Result<()> {
        let check = async || {
            let status = status(&self.test, "chat").await?;
            ensure!(status.worst.as_ref().is_some_and(|worst| worst.state == state), "{status:#?}");
            Ok(())
        };
        self.test.eventually(&format!("the objective to be {state:?}"), check).await
    }
}

#[tokio::test]
async fn a_job_that_cannot_be_scheduled_counts_as_bad_while_it_still_waits() -> Result<()> {
    let tenant = Tenant::start(Needs::Api, "queueTime: {threshold: 2s}").await?;
    tenant.job("starved", "no-such-node", 0, "true")?;
    tenant.reads(WAITS, "Missed", 1.0).await?;
    tenant.reads("gpuassay_queue_overdue_workloads", "", 1.0).await?;
    tenant.state_is(State::Missed).await?;
    assert_eq!(tenant.test.kubectl(&["get", "pods", "-o=jsonpath={.items[*].status.phase}"])?, "Pending");

    tenant.test.kubectl(&["delete", "job", "starved"])?;
    tenant.reads("gpuassay_queue_overdue_workloads", "", 0.0).await?;
    tenant.reads(WAITS, ".+", 1.0).await
}

#[tokio::test]
async fn a_retried_job_counts_once_as_good_and_a_failed_one_stays_counted_when_deleted() -> Result<()> {
    let tenant =
        Tenant::start(Needs::OneNode, "jobCompletion: {}}, {name: queue, target: 95, queueTime: {threshold: 5m}")
            .await?;
    let node = &tenant.test.nodes[0];
    node.set_gpus(2).await?;
    tenant.job("retried", node.name, 6, "test -e /usr/local/nvidia/mended")?;
    tenant.wait("retried", "jsonpath={.status.failed}")?;
    std::fs::write(node.driver_folder.join("mended"), "")?;
    tenant.wait("retried", "condition=Complete")?;
    tenant.reads(JOBS, "Complete", 1.0).await?;
    tenant.reads(JOBS, ".+", 1.0).await?;
    tenant.reads(WAITS, "Met", 1.0).await?;
    tenant.state_is(State::Provisional).await?;

    tenant.job("failed", node.name, 0, "exit 3")?;
    tenant.wait("failed", "condition=Failed")?;
    tenant.test.kubectl(&["delete", "jobs", "--all", "--cascade=foreground"])?;
    tenant.reads(JOBS, "Other", 1.0).await?;
    tenant.state_is(State::Missed).await?;
    tenant.reads(JOBS, ".+", 2.0).await?;
    tenant.reads(WAITS, ".+", 2.0).await
}

/// Writes the record that a run on real GPUs would leave.
fn record_verdict(test: &Test, node: &str, verdict: &str, reason: &str) -> Result<String> {
    let uid = test.kubectl(&["get", "node", node, "-o=jsonpath={.metadata.uid}"])?;
    let metric = json!({"name": "throughput", "unit": "FLOP/s", "better": "Higher"});
    let record = json!({
        "apiVersion": "gpuassay.dev/v1alpha1", "kind": "NodeVerdict", "nodeUid": uid,
        "metadata": {"name": node, "namespace": OPERATOR_NAMESPACE},
        "outcome": {"verdict": verdict, "reason": reason, "message": ""},
        "latest": {"namespace": test.namespace, "run": "r", "report": "r", "at": jiff::Timestamp::now()},
        "figures": [{"benchmark": "gemm", "metric": metric, "min": 1, "median": 2, "max": 3, "judged": true}],
    });
    test.cluster
        .command("kubectl")
        .args(["apply", "--server-side", "--force-conflicts", "-f=-"])
        .run_with(&record.to_string())
}

#[tokio::test]
async fn a_nodes_verdict_reaches_its_tenants_objective_the_platforms_alert_and_the_fleet_dashboard() -> Result<()> {
    const SECONDS: &str = "gpuassay_gpu_seconds_total";
    let tenant = Tenant::start(Needs::OneNode, "nodeHealth: {}").await?;
    let (test, node) = (&tenant.test, &tenant.test.nodes[0]);
    let mut rule = alerts::rendered(OPERATOR_NAMESPACE, json!({"prometheusRules": {"labels": {"release": "local"}}}))?;
    rule["metadata"]["namespace"] = test.namespace.as_str().into();
    test.apply(&rule.to_string())?;
    run_to_end(test, "finished", short(test, json!({}))).await?;

    node.set_gpus(1).await?;
    record_verdict(test, node.name, "Pass", "Passed")?;
    let passed = format!(r#"gpuassay_node_verdict{{node="{}", verdict="Pass"}}"#, node.name);
    let seen = async || tenant.monitoring.prometheus.query(&passed).await?.pop().context("no such series");
    test.eventually("the operator to know of the verdict", seen).await?;
    tenant.job("long", node.name, 0, "sleep 600")?;
    tenant.state_is(State::Provisional).await?;
    tenant.reads(SECONDS, "Failed|Stale|Untested", 0.0).await?;
    record_verdict(test, node.name, "Fail", "BudgetMissed")?;
    tenant.state_is(State::Missed).await?;
    tenant.reads(SECONDS, "Stale|Untested", 0.0).await?;
    let filter = [("filter", "alertname=GPUAssayNodeFailed"), ("filter", &format!("node={}", node.name))];
    test.eventually("the platform's alert", async || {
        let alerts = tenant.monitoring.alertmanager.get("/api/v2/alerts", &filter).await?;
        ensure!(alerts.to_string().contains("failed its benchmarks: BudgetMissed"), "{alerts}");
        Ok(())
    })
    .await?;
    every_query_returns_data(test, &tenant.monitoring, "fleet", &[("$benchmark", "gemm"), ("$metric", "throughput")])
        .await
}
