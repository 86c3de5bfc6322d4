//! Makes runs and waits for them.

use anyhow::{Context, Result, ensure};
use assay_crds::{
    BenchmarkReport, BenchmarkRun,
    benchmark_report::NodeRecord,
    benchmark_run::{NodeRow, Phase, RunStatus},
    names,
    outcome::{Reason, Verdict},
};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use serde_json::{Value, json};

use crate::Test;
use crate::objects::{merge, object, pod};

/// A short run that passes on the test's nodes, with `changes` merged in.
pub fn short(test: &Test, changes: Value) -> Value {
    let mut spec = json!({
        "nodes": {"names": test.nodes.iter().map(|node| node.name).collect::<Vec<_>>()},
        "backendPolicy": "AllowFallback",
        "sampling": {"repeats": 3, "warmup": "0s"},
        "benchmarks": [{"name": "gemm", "gemm": {"size": 64}}],
        "budgets": [{"benchmark": "gemm", "metric": "throughput", "min": "1 MFLOP/s"}],
    });
    merge(&mut spec, changes);
    spec
}

/// A short collective that passes on the test's nodes in groups of this size, with `changes` merged in.
pub fn in_groups(test: &Test, size: u16, changes: Value) -> Value {
    let benchmarks =
        json!([{"name": "across", "collective": {"operations": ["all_reduce"], "sizes": [65536], "inPlace": false}}]);
    let budgets = json!([{"benchmark": "across", "metric": "busBandwidth", "min": "0.001 MB/s"}]);
    let mut spec = short(test, json!({"groups": {"size": size}, "benchmarks": benchmarks, "budgets": budgets}));
    merge(&mut spec, changes);
    spec
}

/// A fabric check of the test's nodes, with `changes` merged in.
pub fn of_fabric(test: &Test, changes: Value) -> Value {
    let mut spec = short(test, json!({"fabric": {"testTimeout": "10s"}, "benchmarks": null, "budgets": null}));
    merge(&mut spec, changes);
    spec
}

/// Changes that make a group's benchmark a launched command, which is read as nccl-tests' output.
pub fn launched(launcher: &str, image: &str, args: &[&str]) -> Value {
    // The ranks outnumber the cores.
    let env = json!([{"name": "OMPI_MCA_mpi_yield_when_idle", "value": "1"}]);
    let command = json!({"image": image, "launcher": launcher, "args": args, "format": "NcclTests", "env": env});
    json!({"benchmarks": [{"name": "across", "command": command}]})
}

/// Changes that keep a run's pod on its node, idle, for this long.
pub fn resting(duration: &str) -> Value {
    json!({"sampling": {"cooldown": duration}})
}

/// Changes that aim a run at one node, on top of `changes`.
pub fn on(node: &str, mut changes: Value) -> Value {
    merge(&mut changes, json!({"nodes": {"names": [node]}}));
    changes
}

/// Budgets that no processor meets.
pub fn too_slow() -> Value {
    json!([{"benchmark": "gemm", "metric": "throughput", "min": "600 TFLOP/s"}])
}

pub fn manifest(name: &str, spec: Value) -> String {
    object("BenchmarkRun", name, spec).to_string()
}

pub fn create(test: &Test, name: &str, spec: Value) -> Result<()> {
    test.apply(&manifest(name, spec)).map(drop)
}

pub fn cancel(test: &Test, name: &str) -> Result<()> {
    test.kubectl(&["patch", "benchmarkrun", name, "--type=merge", "--patch", r#"{"spec": {"cancel": true}}"#]).map(drop)
}

pub async fn status_where(
    test: &Test,
    name: &str,
    what: &str,
    holds: impl Fn(&RunStatus) -> bool,
) -> Result<RunStatus> {
    test.eventually(&format!("run {name} {what}"), async || {
        let status = test.api::<BenchmarkRun>().get(name).await?.status.context("no status")?;
        ensure!(holds(&status), "{status:#?}");
        Ok(status)
    })
    .await
}

pub async fn finished(test: &Test, name: &str) -> Result<RunStatus> {
    status_where(test, name, "to finish", |status| status.phase == Phase::Finished).await
}

/// For a run that first waits two minutes for a node's GPUs to come back.
pub async fn run_past_the_grace(test: &Test, name: &str, spec: Value) -> Result<RunStatus> {
    create(test, name, spec)?;
    test.kubectl(&["wait", "--for=jsonpath={.status.phase}=Finished", "--timeout=4m", "benchmarkrun", name])?;
    finished(test, name).await
}

pub async fn run_to_end(test: &Test, name: &str, spec: Value) -> Result<RunStatus> {
    create(test, name, spec)?;
    finished(test, name).await
}

#[track_caller]
pub fn assert_ends(status: &RunStatus, verdict: Verdict, reason: Reason, words: &str) {
    assert_eq!((status.verdict, status.reason), (Some(verdict), Some(reason)), "{status:#?}");
    assert!(status.message.contains(words), "{words:?} is not in {:?}", status.message);
}

#[track_caller]
pub fn row<'a>(status: &'a RunStatus, node: &str) -> &'a NodeRow {
    status.nodes.iter().find(|row| row.name == node).unwrap_or_else(|| panic!("no row for {node} in {status:#?}"))
}

pub async fn record(test: &Test, status: &RunStatus, node: &str) -> Result<NodeRecord> {
    Ok(test.api::<BenchmarkReport>().get(&row(status, node).report).await?.spec)
}

pub fn attempt_reasons(record: &NodeRecord) -> Vec<Reason> {
    record.attempts.iter().filter_map(|attempt| Some(attempt.end.as_ref()?.reason)).collect()
}

pub async fn agent_pods(test: &Test) -> Result<Vec<Pod>> {
    Ok(test.api::<Pod>().list(&ListParams::default().labels(names::RUN_UID_LABEL)).await?.items)
}

/// An agent pod whose last step is running.
pub async fn running_pod(test: &Test) -> Result<Pod> {
    test.eventually("an agent pod to run", async || {
        // That of an earlier run may still be leaving.
        let is_running = |pod: &Pod| {
            pod.metadata.deletion_timestamp.is_none()
                && pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"))
        };
        agent_pods(test).await?.into_iter().find(is_running).context("none runs")
    })
    .await
}

pub async fn no_pod_is_left(test: &Test) -> Result<()> {
    test.eventually("the agent pods to go", async || {
        let pods = agent_pods(test).await?;
        ensure!(pods.is_empty(), "{:?}", pods.iter().map(|pod| &pod.metadata.name).collect::<Vec<_>>());
        Ok(())
    })
    .await
}

/// Starts a tenant's pod that holds one GPU of a node.
pub fn occupy(test: &Test, name: &str, node: &str) -> Result<()> {
    test.apply(&pod(name, node, "sleep 1d", json!({"nvidia.com/gpu": 1})).to_string())?;
    test.kubectl(&["wait", "--for=condition=PodScheduled", "--timeout=2m", "pod", name]).map(drop)
}
