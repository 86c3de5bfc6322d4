//! Pass, Fail and NoVerdict, as a user of kubectl sees them.

use anyhow::{Result, ensure};
use assay_crds::{
    conditions::{READY, RECONCILING, STALLED, is_true},
    outcome::{Reason, Verdict},
};
use assay_e2e::runs::*;
use assay_e2e::{AGENT_IMAGE, Needs, Test};
use assay_report::Backend;
use serde_json::json;

#[tokio::test]
async fn the_sample_passes_on_every_node_and_leaves_its_evidence() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    test.apply(include_str!("../../../../config/samples/benchmarkrun.yaml"))?;
    test.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "benchmarkrun/quick"])?;

    let status = finished(&test, "quick").await?;
    assert_ends(&status, Verdict::Pass, Reason::PassedOnFallback, "2 of 2 nodes passed");
    assert_eq!([READY, RECONCILING, STALLED].map(|type_| is_true(&status.conditions, type_)), [true, false, false]);
    let table = test.kubectl(&["get", "benchmarkruns"])?;
    let cells: Vec<&str> = table.split_whitespace().collect();
    assert_eq!(cells[..8], ["NAME", "PHASE", "VERDICT", "PASSED", "BACKEND", "REASON", "AGE", "FINDINGS"]);
    assert_eq!(cells[8..14], ["quick", "Finished", "Pass", "2/2", "Fallback", "PassedOnFallback"]);
    let gemm = status.figures.iter().find(|figure| figure.benchmark == "gemm").unwrap();
    assert!(gemm.judged && gemm.min.get() > 0.0 && gemm.min <= gemm.median && gemm.median <= gemm.max, "{gemm:?}");

    for node in &test.nodes {
        assert!(row(&status, node.name).headlines["submit"].ends_with("us (recorded only)"));
        let record = record(&test, &status, node.name).await?;
        assert_eq!(
            (record.backend, attempt_reasons(&record)),
            (Some(Backend::Fallback), vec![Reason::PassedOnFallback])
        );
        let evidence = record.evidence.unwrap();
        assert_eq!(evidence.checks.iter().map(|check| check.passed).collect::<Vec<_>>(), [true, true]);
        let step = &evidence.steps[0];
        assert!(step.image == AGENT_IMAGE && step.image_id.contains("sha256:"), "{}", step.image_id);
        let names: Vec<&str> = step.report.results.iter().map(|result| &*result.name).collect();
        assert_eq!(names, ["gemm", "memory", "transfer", "submit", "numerics"]);
        assert_eq!(step.report.results[0].measured.series[0].points[0].samples.len(), 8);
    }
    test.eventually("the events", async || {
        let events = test.kubectl(&["events", "--for=benchmarkrun/quick"])?;
        ensure!(events.contains("Started") && events.contains("2 of 2 nodes passed"), "{events}");
        Ok(())
    })
    .await?;
    no_pod_is_left(&test).await
}

#[tokio::test]
async fn a_missed_budget_fails_with_value_and_limit_and_is_not_retried() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    create(&test, "slow", short(&test, json!({"budgets": too_slow()})))?;
    test.kubectl(&["wait", "--for=condition=Finished", "--timeout=2m", "benchmarkrun/slow"])?;
    assert!(test.kubectl(&["wait", "--for=condition=Ready", "--timeout=0s", "benchmarkrun/slow"]).is_err());

    let status = finished(&test, "slow").await?;
    let record = record(&test, &status, test.nodes[0].name).await?;
    assert_eq!(attempt_reasons(&record), [Reason::BudgetMissed]);
    let observed = record.evidence.unwrap().checks[0].observed;
    assert_ends(
        &status,
        Verdict::Fail,
        Reason::BudgetMissed,
        &format!("{observed} TFLOP/s is below the budget of 600 TFLOP/s"),
    );
    assert!(is_true(&status.conditions, STALLED));
    Ok(())
}

#[tokio::test]
async fn a_run_that_requires_a_device_has_no_verdict_without_one() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let spec = short(&test, json!({"backendPolicy": "RequireDevice"}));
    let status = run_to_end(&test, "no-gpu", spec.clone()).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::NoDevice, "offers no nvidia.com/gpu");
    assert!(is_true(&status.conditions, STALLED));

    // The node claims GPUs, and only the agent can find that it has no driver.
    test.nodes[0].set_gpus(2).await?;
    let status = run_to_end(&test, "no-driver", spec).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::NoDevice, "no NVIDIA driver");
    let evidence = record(&test, &status, test.nodes[0].name).await?.evidence.unwrap();
    assert_eq!(evidence.resources.limits["nvidia.com/gpu"].0, "2");
    Ok(())
}

#[tokio::test]
async fn the_cpu_never_stands_in_on_a_node_that_has_gpus() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let has_no_device = async |name: &str| {
        let status = run_to_end(&test, name, short(&test, json!({"timeouts": {"queue": "10s"}}))).await?;
        assert_ends(&status, Verdict::NoVerdict, Reason::NoDevice, "driver");
        assert!(!status.message.contains("Fallback"), "{}", status.message);
        anyhow::Ok(())
    };
    test.nodes[0].label("cloud.google.com/gke-accelerator", "nvidia-l4").await?;
    has_no_device("none-offered").await?;
    test.nodes[0].set_gpus(2).await?;
    has_no_device("no-driver").await
}

#[tokio::test]
async fn speed_that_is_held_against_nothing_is_no_pass() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let status = run_to_end(&test, "unjudged", short(&test, json!({"budgets": null}))).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::NothingJudged, "budget");
    Ok(())
}

#[tokio::test]
async fn a_node_with_fewer_gpus_than_expected_fails() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    test.nodes[0].set_gpus(7).await?;
    let status =
        run_past_the_grace(&test, "seven", short(&test, json!({"gpus": {"expected": 8}, "timeouts": {"queue": "1s"}})))
            .await?;
    assert_ends(&status, Verdict::Fail, Reason::MissingGpus, "offers 7 of nvidia.com/gpu, and 8 are expected");
    Ok(())
}
