//! Runs on nodes that have the stand-in driver: the device backend, in pods.

mod replay;

use anyhow::Result;
use assay_crds::{
    benchmark_run::RunStatus,
    outcome::{Reason, Verdict},
};
use assay_e2e::objects::merge;
use assay_e2e::runs::{assert_ends, attempt_reasons, record, row, run_to_end, short};
use assay_e2e::{Needs, Test, stand_in};
use assay_report::Backend;
use serde_json::{Value, json};

/// Gives each of the test's nodes two GPUs, with that node's settings.
async fn with_gpus(needs: Needs, settings: &[&str]) -> Result<Test> {
    let test = Test::start(needs).await?;
    for (node, settings) in test.nodes.iter().zip(settings) {
        stand_in::install(&node.driver_folder.join("lib64"), settings)?;
        node.set_gpus(2).await?;
    }
    Ok(test)
}

async fn run(test: &Test, changes: Value) -> Result<RunStatus> {
    let mut spec = short(test, json!({"backendPolicy": null, "retries": 0, "sampling": {"repeats": 1}}));
    merge(&mut spec, changes);
    run_to_end(test, "gpus", spec).await
}

#[tokio::test]
async fn a_healthy_node_passes_the_standard_suite() -> Result<()> {
    let test = with_gpus(Needs::OneNode, &[""]).await?;
    // A processor cannot meet the floor of a real PCIe link, so a budget takes its place.
    let budgets = json!([{"benchmark": "transfer", "metric": "bandwidth", "min": "1 MB/s"}]);
    let status = run(&test, json!({"suite": "Standard", "benchmarks": null, "budgets": budgets})).await?;
    assert_ends(&status, Verdict::Pass, Reason::Passed, "");
    assert_eq!(status.backend, Some(Backend::Device));
    let stored = serde_json::to_string(&record(&test, &status, test.nodes[0].name).await?)?;
    for evidence in ["GPU-f00d0001", "linkUnderLoad", "busBandwidth", "\"Floor\""] {
        assert!(stored.contains(evidence), "{evidence} is not in {stored}");
    }
    Ok(())
}

#[tokio::test]
async fn throttling_mid_run_takes_the_verdict_of_that_node_only() -> Result<()> {
    let test = with_gpus(Needs::BothNodes, &["", "gpu1.throttle=hardware_thermal"]).await?;
    let status = run(&test, json!({})).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::Throttled, "serial 1650001) was under hardware thermal slowdown");
    let verdicts = [0, 1].map(|node| row(&status, test.nodes[node].name).verdict);
    assert_eq!(verdicts, [Verdict::Pass, Verdict::NoVerdict].map(Some));
    Ok(())
}

#[tokio::test]
async fn one_flipped_bit_fails_names_the_gpu_and_is_not_retried() -> Result<()> {
    let test = with_gpus(Needs::OneNode, &["gpu1.fault=flip,gpu1.in=fill"]).await?;
    let benchmarks = json!([{"name": "patterns", "memoryTest": {}}]);
    let status = run(&test, json!({"benchmarks": benchmarks, "budgets": null, "retries": 2})).await?;
    assert_ends(&status, Verdict::Fail, Reason::WrongResult, "GPU 1");
    assert_eq!(attempt_reasons(&record(&test, &status, test.nodes[0].name).await?).len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_foreign_process_is_refused() -> Result<()> {
    let test = with_gpus(Needs::OneNode, &["gpu0.foreign_process=1"]).await?;
    assert_ends(
        &run(&test, json!({})).await?,
        Verdict::NoVerdict,
        Reason::HardwareRefused,
        "serial 1650000) is in use by 1 other",
    );
    Ok(())
}

#[tokio::test]
async fn a_time_sliced_node_is_left_alone() -> Result<()> {
    let test = with_gpus(Needs::OneNode, &["gpus=1"]).await?;
    test.nodes[0].label("nvidia.com/gpu.sharing-strategy", "time-slicing").await?;
    let status = run(&test, json!({})).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::SharedGpu, "allowShared");
    assert_eq!(record(&test, &status, test.nodes[0].name).await?.attempts.len(), 0);
    Ok(())
}
