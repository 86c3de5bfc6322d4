//! One tenant's large or many objects of each watched kind, against an operator with 256 MiB.

use anyhow::Result;
use assay_e2e::objects::{merge, object};
use assay_e2e::tenant::{Tenant, as_agent, slo, suspended_job, waiting_pod, with_deep_fields};
use serde_json::{Value, json};

/// Text that the API server sends as this many bytes of JSON. It stores a sixth of that, which spares the control plane:
/// with plain text these tests take it past 20 GiB.
fn written_as(bytes: usize) -> String {
    "<".repeat(bytes / 6)
}

#[tokio::test]
async fn hundreds_of_megabytes_of_jobs_and_pods() -> Result<()> {
    let mut tenant = Tenant::start().await?;
    tenant.create(300, |n| suspended_job(&format!("job-{n}"), &written_as(1_000_000))).await?;
    // On a node, so that a run reads them too. The node has no GPU, and its kubelet would fail a pod that asks for one.
    let on_a_node = |name: String| {
        let mut pod = waiting_pod(&name, &written_as(1_400_000));
        merge(&mut pod, json!({"spec": {"nodeName": tenant.neighbour.nodes[0].name, "nodeSelector": null}}));
        merge(
            &mut pod["spec"]["containers"][0],
            json!({"image": "localhost/absent:1", "imagePullPolicy": "Never", "resources": null}),
        );
        pod
    };
    tenant.create(20, |n| on_a_node(format!("placed-{n}"))).await?;
    tenant.create(380, |n| waiting_pod(&format!("pod-{n}"), &written_as(1_400_000))).await?;
    let look_alike = |n: usize| {
        let mut pod = as_agent(waiting_pod(&format!("agent-{n}"), "true"));
        let limits: Value = (0..200).map(|k| (format!("example.com/{k:060}"), json!(1))).collect();
        merge(&mut pod["spec"]["containers"][0], json!({"name": "step-0", "resources": {"limits": limits}}));
        let owner = json!({"apiVersion": "example.com/v1", "kind": "None", "uid": "none", "name": "x".repeat(100_000)});
        pod["metadata"]["ownerReferences"] = json!([owner]);
        pod
    };
    tenant.create(50, look_alike).await?;
    tenant.has_done_no_harm().await
}

#[tokio::test]
async fn more_gpu_pods_than_are_counted() -> Result<()> {
    let mut tenant = Tenant::start().await?;
    tenant.create(1, |_| slo("queue", [json!({"queueTime": {"threshold": "1m"}})])).await?;
    tenant.create(20_100, |n| waiting_pod(&format!("pod-{n}"), "true")).await?;
    tenant.has_done_no_harm().await?;
    assert!(!tenant.metrics()?.contains(&format!("tenant_namespace=\"{}\"", tenant.own.namespace)));
    Ok(())
}

#[tokio::test]
async fn large_tenant_slos_and_many_thresholds() -> Result<()> {
    let mut tenant = Tenant::start().await?;
    let queues = |n: usize| (1..=20).map(move |k| json!({"queueTime": {"threshold": format!("{}s", n * 20 + k)}}));
    tenant.create(100, |n| slo(&format!("queues-{n}"), queues(n))).await?;
    let annotations: Value = (0..16).map(|k| (format!("a{k}"), json!("{".repeat(2048)))).collect();
    let wordy = json!({"jobCompletion": {}, "alerting": {"annotations": annotations}});
    tenant.create(1, |_| slo("wordy", vec![wordy.clone(); 20])).await?;
    let annotations: Value = (0..16).map(|k| (format!("a{k}"), json!("x".repeat(2048)))).collect();
    let large = json!({"jobCompletion": {}, "alerting": {"annotations": annotations}});
    tenant.create(200, |n| slo(&format!("large-{n}"), vec![large.clone(); 20])).await?;
    tenant.has_done_no_harm().await?;
    assert!(tenant.slos_with("LimitExceeded").await? > 280);
    assert!(tenant.metrics()?.matches(&tenant.own.namespace).count() < 1500);
    Ok(())
}

#[tokio::test]
async fn large_runs_and_schedules_that_would_make_millions_of_reports() -> Result<()> {
    let mut tenant = Tenant::start().await?;
    // Short names take the most memory for their length.
    let spec = json!({"nodes": {"names": (0..5000).map(|n| format!("{n:x}")).collect::<Vec<_>>()}});
    let schedule = json!({"schedule": "0 0 1 1 *", "template": {"spec": spec}});
    tenant.create(1, |_| with_deep_fields(object("BenchmarkSchedule", "deep", schedule.clone()))).await?;
    tenant.create(1, |_| with_deep_fields(object("BenchmarkRun", "deep", spec.clone()))).await?;
    tenant.create(40, |n| object("BenchmarkSchedule", &format!("s-{n}"), schedule.clone())).await?;
    tenant.create(200, |n| object("BenchmarkRun", &format!("r-{n}"), spec.clone())).await?;
    // Whoever waits for one that is past the limit is told so.
    tenant.create(1, |_| object("BenchmarkSchedule", "z-last", schedule.clone())).await?;
    tenant.create(1, |_| object("BenchmarkRun", "z-last", spec.clone())).await?;
    for object in ["benchmarkschedule/z-last", "benchmarkrun/z-last"] {
        tenant.own.kubectl(&["wait", "--for=condition=Stalled", "--timeout=5m", object])?;
        let message = tenant.own.kubectl(&["get", object, "-o=jsonpath={.status.conditions[*].message}"])?;
        assert!(message.contains("The operator ignores this object"), "{message}");
    }
    tenant.has_done_no_harm().await
}
