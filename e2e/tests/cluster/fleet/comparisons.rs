//! Commands in the user's image, paired comparisons, calibrations and baselines.

use anyhow::Result;
use assay_crds::{
    BenchmarkRun,
    benchmark_run::NodeChoice,
    outcome::{Finding, Reason, Verdict},
};
use assay_e2e::objects::{merge, object};
use assay_e2e::runs::*;
use assay_e2e::{Needs, Test};
use serde_json::{Value, json};

use super::support::*;

/// The image gate of the guide, as `name`, with a reference that runs at 100.
fn gate(test: &Test, name: &str, compare: Value) -> Result<()> {
    let [mut manifest] = guide("image-gate")?;
    let benchmarks = [rate_benchmark("nccl", "localhost/tests/at:100")];
    let spec = json!({"benchmarks": benchmarks, "compare": {"repeats": 3}, "nodes": {"selector": null, "names": [test.nodes[0].name]}});
    merge(&mut manifest, json!({"metadata": {"name": name}, "spec": spec}));
    merge(&mut manifest["spec"]["compare"], compare);
    test.apply(&manifest.to_string()).map(drop)
}

async fn node_with_images(images: &[(&str, u32)]) -> Result<Test> {
    let test = Test::start(Needs::OneNode).await?;
    install_driver(&test.nodes[0], "")?;
    test.nodes[0].set_gpus(2).await?;
    for (tag, rate) in [("100", 100)].iter().chain(images) {
        test.cluster.import(&rate_image(&format!("localhost/tests/at:{tag}"), Some(*rate))?)?;
    }
    Ok(test)
}

fn candidate(tag: &str) -> Value {
    json!({"candidate": {"image": format!("localhost/tests/at:{tag}")}})
}

#[tokio::test]
async fn a_slower_image_fails_by_its_key_and_the_same_image_under_another_tag_proves_nothing() -> Result<()> {
    let test = node_with_images(&[("80", 80), ("alias", 100)]).await?;
    gate(&test, "slower", candidate("80"))?;
    gate(&test, "same", candidate("alias"))?;

    let status = finished(&test, "slower").await?;
    assert_ends(&status, Verdict::Fail, Reason::Regression, "nccl throughput");
    let changes = record(&test, &status, test.nodes[0].name).await?.evidence.unwrap().changes.unwrap();
    let key = &changes.series[0].keys[0];
    assert_eq!((key.finding, key.change_percent.map(f64::from), key.pairs.len()), (Finding::Regressed, Some(-20.0), 3));
    assert_ends(&finished(&test, "same").await?, Verdict::NoVerdict, Reason::IdenticalSides, "same digest");
    Ok(())
}

#[tokio::test]
async fn only_a_control_run_that_passes_publishes_thresholds_and_they_catch_a_smaller_drop() -> Result<()> {
    let test = node_with_images(&[("95", 95)]).await?;
    let calibrated = |run: &str| json!({"candidate": candidate("95")["candidate"], "calibration": {"run": run}});
    gate(&test, "control", json!({"mode": "Control", "candidate": null}))?;
    gate(&test, "tight", calibrated("control"))?;
    gate(
        &test,
        "broken",
        json!({"mode": "Control", "candidate": null, "reference": {"env": [{"name": "PATH", "value": "/nowhere"}]}}),
    )?;
    gate(&test, "on-broken", calibrated("broken"))?;

    let control = finished(&test, "control").await?;
    assert_eq!(control.verdict, Some(Verdict::Pass), "{control:?}");
    assert_eq!(control.calibration.unwrap().thresholds[0].large_percent, Some(3.into()));
    // 5% is within the default threshold of 6%.
    assert_ends(&finished(&test, "tight").await?, Verdict::Fail, Reason::Regression, "3%");

    let mut scheduled = test.api::<BenchmarkRun>().get("control").await?.spec;
    scheduled.ttl_seconds_after_finished = None;
    scheduled.nodes.choice =
        NodeChoice::Selector(serde_json::from_value(json!({"matchLabels": {"pool": "controlled"}}))?);
    let spec = json!({"triggers": {"nodeJoined": true, "batchWindow": "1s"}, "template": {"spec": scheduled}});
    test.apply(&object("BenchmarkSchedule", "controls", spec).to_string())?;
    test.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "bsched/controls"])?;
    test.nodes[0].label("pool", "controlled").await?;
    shows(&test, &["get", "bsched/controls", "-o=jsonpath={.status.lastRun.verdict}"], "Pass").await?;
    let by_schedule = json!({"candidate": candidate("95")["candidate"], "calibration": {"schedule": "controls"}});
    gate(&test, "by-schedule", by_schedule)?;
    assert_ends(&finished(&test, "by-schedule").await?, Verdict::Fail, Reason::Regression, "3%");

    let broken = finished(&test, "broken").await?;
    assert_eq!((broken.verdict, broken.calibration), (Some(Verdict::NoVerdict), None));
    assert_ends(&finished(&test, "on-broken").await?, Verdict::NoVerdict, Reason::NoCalibration, "broken published no");
    Ok(())
}

#[tokio::test]
async fn a_driver_upgrade_is_judged_only_where_the_driver_did_change() -> Result<()> {
    let test = Test::start_trusted(Needs::BothNodes).await?;
    gpu_pool(&test, "canary").await?;
    let [before, after] = guide("driver-upgrade")?;
    for node in &test.nodes {
        install_driver(node, "driver=575.57.08")?;
    }
    apply_scaled(&test, &before, json!({}))?;
    apply_scaled(&test, &after, json!({}))?;
    assert_eq!(finished(&test, "before-upgrade").await?.verdict, Some(Verdict::Pass));
    status_where(&test, "after-upgrade", "to await the driver", |status| status.reason == Some(Reason::AwaitingLabels))
        .await?;

    // Both nodes say that they were upgraded, and only the first was.
    install_driver(&test.nodes[0], "driver=580.95.05")?;
    for node in &test.nodes {
        node.label("nvidia.com/cuda.driver-version.full", "580.95.05").await?;
    }
    let status = finished(&test, "after-upgrade").await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::FactorUnchanged, "575.57.08");
    assert_eq!(row(&status, test.nodes[0].name).verdict, Some(Verdict::Pass), "{status:?}");

    set_rate(&test.nodes[0], 600)?;
    apply_scaled(&test, &after, json!({"metadata": {"name": "slower"}}))?;
    assert_ends(&finished(&test, "slower").await?, Verdict::Fail, Reason::Regression, "gemm throughput");
    Ok(())
}

#[tokio::test]
async fn a_failure_in_one_step_outlives_the_loss_of_the_pod_and_a_secret_stays_out_of_the_report() -> Result<()> {
    let test = Test::start_trusted(Needs::OneNode).await?;
    test.cluster.import(&rate_image("localhost/tests/at:100", Some(100))?)?;
    test.kubectl(&["create", "secret", "generic", "token", "--from-literal=key=hunter2-secret"])?;
    test.kubectl(&["create", "configmap", "scripts", "--from-literal=run=echo $TOKEN $LITERAL >&2; rate"])?;
    let (mut first, mut second) =
        (rate_benchmark("first", "localhost/tests/at:100"), rate_benchmark("second", "localhost/tests/at:100"));
    let env = json!([{"name": "TOKEN", "secretKeyRef": {"name": "token", "key": "key"}}, {"name": "LITERAL", "value": "$(TOKEN)"}]);
    merge(
        &mut first["command"],
        json!({"args": ["sh", "/scripts/run"], "env": env, "mounts": [{"path": "/scripts", "configMap": "scripts"}]}),
    );
    second["command"]["args"] = json!(["sleep", "600"]);
    let budgets = json!([{"benchmark": "first", "metric": "throughput", "min": "200 TFLOP/s"}]);
    create(&test, "lost", short(&test, json!({"benchmarks": [first, second], "budgets": budgets})))?;

    shows(
        &test,
        &["get", "benchmarkreports", "-o=jsonpath={.items[*].evidence.steps[*].report.results[*].name}"],
        "first",
    )
    .await?;
    test.kubectl(&["delete", "pods", "--all", "--force", "--wait=false"])?;
    let status = finished(&test, "lost").await?;
    assert_ends(&status, Verdict::Fail, Reason::BudgetMissed, "100 TFLOP/s");
    let record = record(&test, &status, test.nodes[0].name).await?;
    assert_eq!(record.attempts.len(), 1);
    assert!(!serde_json::to_string(&record)?.contains("hunter2"));
    Ok(())
}

#[tokio::test]
async fn an_image_in_which_the_agent_cannot_run_is_explained() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let spec = short(&test, json!({"benchmarks": [rate_benchmark("gemm", assay_e2e::BUSYBOX_IMAGE)]}));
    assert_ends(&run_to_end(&test, "static", spec).await?, Verdict::NoVerdict, Reason::StartFailed, "needs glibc");
    Ok(())
}

#[tokio::test]
async fn a_gpu_far_behind_its_peers_fails_its_node_when_the_run_ends() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    gpu_pool(&test, "h100").await?;
    let script = "echo Running host_to_device_memcpy_ce.; echo 'memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)'; \
        echo '           0         1'; echo \" 0     50.00     $(cat /usr/local/nvidia/rate).00\"; echo; echo SUM host_to_device_memcpy_ce $((50 + $(cat /usr/local/nvidia/rate))).00";
    let command = json!({"image": "localhost/tests/rate:1", "args": ["sh", "-c", script], "format": "Nvbandwidth"});
    let spec = short(
        &test,
        json!({"backendPolicy": null, "benchmarks": [{"name": "copy", "command": command}], "budgets": null}),
    );
    set_rate(&test.nodes[0], 50)?;
    set_rate(&test.nodes[1], 25)?;

    let status = run_to_end(&test, "peers", spec).await?;
    assert_ends(&status, Verdict::Fail, Reason::Outlier, "GPU 1");
    assert_eq!(
        [0, 1].map(|node| row(&status, test.nodes[node].name).verdict),
        [Some(Verdict::Pass), Some(Verdict::Fail)]
    );
    let stored = record(&test, &status, test.nodes[1].name).await?;
    assert_eq!(
        (stored.outcome.unwrap().reason, stored.evidence.unwrap().checks[0].observed),
        (Reason::Outlier, 25.into())
    );
    Ok(())
}
