//! Cancel, delete, timeouts, TTL and long names.

use anyhow::{Result, ensure};
use assay_crds::{
    BenchmarkReport, BenchmarkRun,
    outcome::{Reason, Verdict},
};
use assay_e2e::runs::*;
use assay_e2e::{Needs, Test};
use serde_json::json;

async fn nothing_is_left(test: &Test) -> Result<()> {
    test.eventually("the run and its reports to go", async || {
        let runs = test.api::<BenchmarkRun>().list(&Default::default()).await?.items.len();
        let reports = test.api::<BenchmarkReport>().list(&Default::default()).await?.items.len();
        ensure!(runs + reports == 0, "{runs} runs and {reports} reports");
        Ok(())
    })
    .await?;
    no_pod_is_left(test).await
}

#[tokio::test]
async fn cancelling_frees_the_node_and_a_ttl_then_deletes_the_run() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    create(&test, "long", short(&test, resting("5m")))?;
    running_pod(&test).await?;
    let patch = |spec: &str| {
        test.kubectl(&["patch", "benchmarkrun", "long", "--type=merge", "-p", &format!(r#"{{"spec": {spec}}}"#)])
    };
    patch(r#"{"cancel": true}"#)?;
    assert_ends(&finished(&test, "long").await?, Verdict::NoVerdict, Reason::Cancelled, "cancelled");
    no_pod_is_left(&test).await?;

    // `kubectl wait` ignores a condition of an earlier generation.
    patch(r#"{"ttlSecondsAfterFinished": 3600}"#)?;
    test.kubectl(&["wait", "--for=condition=Finished", "--timeout=2m", "benchmarkrun/long"])?;
    patch(r#"{"ttlSecondsAfterFinished": 1}"#)?;
    nothing_is_left(&test).await
}

#[tokio::test]
async fn deleting_a_run_leaves_no_pod_and_no_report() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    create(&test, "long", short(&test, resting("5m")))?;
    running_pod(&test).await?;
    test.kubectl(&["delete", "benchmarkrun", "long"])?;
    nothing_is_left(&test).await
}

#[tokio::test]
async fn the_innermost_timeout_names_the_benchmark() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let endless = json!({
        "benchmarks": [{"name": "gemm", "gemm": {"size": 2048}, "timeout": "1s"}],
        "sampling": {"repeats": 1000},
        "timeouts": {"perNode": "2m"},
    });
    let status = run_to_end(&test, "endless", short(&test, endless)).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::BenchmarkTimedOut, "gemm");
    Ok(())
}

#[tokio::test]
async fn the_total_timeout_ends_the_run_and_its_pod() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let spec = short(&test, json!({"sampling": {"cooldown": "5m"}, "timeouts": {"total": "3s"}}));
    assert_ends(
        &run_to_end(&test, "late", spec).await?,
        Verdict::NoVerdict,
        Reason::RunTimedOut,
        "timeouts.total (3s)",
    );
    no_pod_is_left(&test).await
}

#[tokio::test]
async fn names_of_253_characters_work() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let long = |letter: &str| {
        [letter.repeat(48), letter.repeat(63), letter.repeat(63), letter.repeat(63), letter.repeat(12)].join(".")
    };
    let (name, unknown) = (long("r"), long("n"));
    assert_eq!(name.len(), 253);
    let nodes = json!({"nodes": {"names": [test.nodes[0].name, unknown], "minCoverage": 1}});
    let status = run_to_end(&test, &name, short(&test, nodes)).await?;
    assert_eq!((status.verdict, row(&status, &unknown).reason), (Some(Verdict::Pass), Reason::NodeNotFound));
    assert_eq!(*record(&test, &status, &unknown).await?.run, name);
    test.eventually("the event", async || {
        let events = test.kubectl(&["get", "events", "--field-selector=reason=Passed", "-o=name"])?;
        ensure!(!events.is_empty(), "none");
        Ok(())
    })
    .await
}
