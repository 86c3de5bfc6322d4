//! What the API server refuses, and what it says.

use anyhow::Result;
use assay_crds::{
    BenchmarkRun,
    outcome::{Reason, Verdict},
    validate,
};
use assay_e2e::objects::merge;
use assay_e2e::runs::*;
use assay_e2e::{Needs, Test};
use kube::api::PostParams;
use serde_json::{Value, json};

fn spec(changes: Value) -> Value {
    let mut spec = json!({"nodes": {"names": ["no-such-node"]}});
    merge(&mut spec, changes);
    spec
}

#[tokio::test]
async fn a_bad_spec_is_refused_with_its_cause_by_the_server_and_locally() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let command = |field: &str, value: Value| json!({"benchmarks": [{"name": "c", "command": {"image": "i", "args": ["a"], "format": "NcclTests", field: value}}]});
    for (changes, words) in [
        (json!({"nodes": null}), "spec.nodes: Required"),
        (json!({"nodes": {"names": null}}), "set exactly one of: names, selector"),
        (json!({"nodes": {"selector": {}}}), "set exactly one of: names, selector"),
        (json!({"nodes": {"names": ["a", "a"]}}), "duplicate"),
        (json!({"nodes": {"minCoverage": "120%"}}), "spec.nodes.minCoverage"),
        (json!({"nodes": {"maxConcurrent": 0}}), "greater than or equal to 1"),
        (json!({"nodes": {"tolerations": [{"value": "v"}]}}), "needs the operator Exists"),
        (json!({"suite": "Fast"}), "supported values"),
        (json!({"timeouts": {"queue": "30"}}), "must be a duration with its unit"),
        (json!({"sampling": {"repeats": 3, "duration": "1m"}}), "set repeats or duration, not both"),
        (json!({"benchmarks": [{"name": "a", "gemm": {}, "submit": {}}]}), "set exactly one of"),
        (json!({"benchmarks": [{"name": "a", "gemm": {"dtype": "int4"}}]}), "bf16"),
        (json!({"budgets": [{"benchmark": "gemm", "metric": "throughput"}]}), "set min, max or both"),
        (json!({"budgets": [{"benchmark": "gemm", "metric": "throughput", "min": "fast"}]}), "such as 600 TFLOP/s"),
        (command("env", json!([{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}])), "NVIDIA_*"),
        (json!({"retrys": 1}), "retrys"),
    ] {
        let manifest = manifest("bad", spec(changes));
        let refusal = format!("{:#}", test.apply(&manifest).expect_err(&manifest));
        assert!(refusal.contains(words), "{words:?} is not in {refusal}");
        assert!(validate::admit::<BenchmarkRun>(serde_json::from_str(&manifest)?).is_err(), "{manifest}");
    }
    Ok(())
}

#[tokio::test]
async fn only_cancel_and_the_ttl_can_change() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    create(&test, "fixed", spec(json!({})))?;
    for (changes, words) in [
        (json!({"nodes": {"names": ["other"]}}), "nodes is immutable"),
        (json!({"suite": "Quick"}), "suite is immutable"),
        (json!({"retries": 5}), "retries is immutable"),
    ] {
        assert!(create(&test, "fixed", spec(changes)).unwrap_err().to_string().contains(words), "{words}");
    }
    create(&test, "fixed", spec(json!({"cancel": true, "ttlSecondsAfterFinished": 600})))?;
    assert!(create(&test, "fixed", spec(json!({}))).unwrap_err().to_string().contains("cannot be resumed"));
    Ok(())
}

#[tokio::test]
async fn a_new_run_is_not_taken_for_healthy() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let run = serde_json::from_str(&manifest("new", spec(json!({}))))?;
    let created = test.api::<BenchmarkRun>().create(&PostParams::default(), &run).await?;
    assert_eq!(created.status.map(|status| status.observed_generation), Some(-1));
    Ok(())
}

#[tokio::test]
async fn a_budget_that_could_match_nothing_ends_the_run_before_any_pod() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let budgets = json!([{"benchmark": "gemm", "metric": "throughput", "min": "600 GB/s"}]);
    let status = run_to_end(&test, "typo", spec(json!({"budgets": budgets}))).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::InvalidSpec, "throughput is in TFLOP/s");
    Ok(())
}
