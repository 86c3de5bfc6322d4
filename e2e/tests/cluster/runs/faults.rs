//! Pods that are refused, lost, or give no usable report.

use anyhow::Result;
use assay_crds::outcome::{Reason, Verdict};
use assay_e2e::objects::merge;
use assay_e2e::runs::*;
use assay_e2e::{Image, Needs, Test};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt, api::PostParams};
use serde_json::json;

use crate::fleet::support::{rate_benchmark, rate_image};

#[tokio::test]
async fn a_pod_that_a_quota_refuses_is_retried_and_then_explained() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    test.limit("pods", 0)?;
    let status = run_to_end(&test, "refused", short(&test, json!({"retries": 1}))).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::PodRejected, "exceeded quota: quota");
    assert_eq!(attempt_reasons(&record(&test, &status, test.nodes[0].name).await?), [Reason::PodRejected; 2]);
    Ok(())
}

#[tokio::test]
async fn a_quota_that_the_runs_own_pod_fills_costs_no_attempt() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    test.limit("pods", 1)?;
    let status = run_to_end(&test, "narrow", short(&test, json!({"retries": 0}))).await?;
    assert_ends(&status, Verdict::Pass, Reason::PassedOnFallback, "2 of 2");
    Ok(())
}

#[tokio::test]
async fn an_image_that_cannot_be_pulled_at_first_costs_no_attempt() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let image = format!("localhost/tests/late:{}", test.namespace);
    let budgets = json!([{"benchmark": "own", "metric": "throughput", "min": "1 TFLOP/s"}]);
    create(
        &test,
        "late",
        short(&test, json!({"benchmarks": [rate_benchmark("own", &image)], "budgets": budgets, "retries": 0})),
    )?;
    let waiting = status_where(&test, "late", "to miss its image", |status| {
        status.nodes.iter().any(|row| row.reason == Reason::ImageUnavailable)
    })
    .await?;
    assert_eq!(waiting.nodes[0].verdict, None);

    test.cluster.import(&rate_image(&image, Some(700))?)?;
    assert_ends(&finished(&test, "late").await?, Verdict::Pass, Reason::PassedOnFallback, "1 of 1");
    Ok(())
}

#[tokio::test]
async fn a_run_whose_first_nodes_all_meet_one_fault_stops_early() -> Result<()> {
    // Nodes with no kubelet would be targets of any run that selects every node.
    let test = Test::start(Needs::BothNodes).await?;
    test.limit("pods", 0)?;
    let (nodes, names) =
        (Api::<Node>::all(test.client.clone()), ["a", "b", "c", "d", "e"].map(|name| format!("paper-{name}")));
    for name in &names {
        let node = json!({"metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        nodes.create(&PostParams::default(), &serde_json::from_value(node)?).await?;
    }
    let status =
        run_to_end(&test, "doomed", short(&test, json!({"nodes": {"names": names, "maxConcurrent": 1}, "retries": 0})))
            .await;
    for name in &names {
        nodes.delete(name, &Default::default()).await?;
    }
    let status = status?;
    assert_ends(&status, Verdict::NoVerdict, Reason::StoppedEarly, "exceeded quota");
    assert_eq!(status.nodes.iter().filter(|row| row.reason == Reason::StoppedEarly).count(), 2);
    Ok(())
}

#[tokio::test]
async fn a_pod_that_is_deleted_midway_is_retried() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    create(&test, "lucky", short(&test, resting("8s")))?;
    let pod = running_pod(&test).await?;
    test.api::<Pod>().delete(&pod.name_any(), &Default::default()).await?;

    let status = finished(&test, "lucky").await?;
    let record = record(&test, &status, test.nodes[0].name).await?;
    assert_eq!(attempt_reasons(&record), [Reason::PodLost, Reason::PassedOnFallback]);
    assert_eq!((status.verdict, record.attempts[0].pod_uid.as_deref()), (Some(Verdict::Pass), pod.uid().as_deref()));
    assert!(test.kubectl(&["events", "--for=benchmarkrun/lucky"])?.contains("Retrying"));
    no_pod_is_left(&test).await
}

#[tokio::test]
async fn a_bad_agent_image_and_a_damaged_report_give_no_verdict() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let agent_image = json!({"agent": {"image": {"repository": "localhost/tests/agent", "tag": "1"}}});
    test.cluster.install_chart(&agent_image)?;
    let spec = short(&test, json!({"retries": 0, "nodes": {"names": [test.nodes[0].name]}}));
    let mut impatient = spec.clone();
    merge(&mut impatient, json!({"timeouts": {"queue": "5s"}}));
    let status = run_to_end(&test, "missing", impatient).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::ImageUnavailable, "localhost/tests/agent:1");

    // The real agent, whose output loses a digit on the way, or which is cut off by a crash.
    let script = r#"case $ASSAY_PLAN in *crash*) echo last words; exit 3;; esac; /bench-agent step | sed 's/"seed":1/"seed":2/'"#;
    let image = Image::new("localhost/tests/agent:1")?
        .busybox()?
        .program(&assay_e2e::binary("bench-agent")?, "/bench-agent")?;
    test.cluster.import(&image.entrypoint(&["sh", "-c", script]))?;
    let status = run_to_end(&test, "damaged", spec.clone()).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::ReportDamaged, "does not match its digest");
    assert!(record(&test, &status, test.nodes[0].name).await?.evidence.is_none());

    let mut crashing = spec;
    merge(&mut crashing, json!({"benchmarks": [{"name": "crash", "numerics": {}}], "budgets": null}));
    let status = run_to_end(&test, "crashed", crashing).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::AgentFailed, "step-1 exited with 3");
    let end = record(&test, &status, test.nodes[0].name).await?.attempts.remove(0).end.unwrap();
    assert_eq!((end.exit_code, end.output_tail.as_deref()), (Some(3), Some("last words\n")));
    no_pod_is_left(&test).await
}
