//! What a tenant makes takes the operator past no memory limit. `tests/soak` has the same in greater numbers.

use anyhow::{Result, ensure};
use assay_e2e::tenant::{Tenant, as_agent, slo, slo_matching, suspended_job, waiting_pod, with_deep_fields};
use serde_json::json;

#[tokio::test]
async fn costly_objects_of_one_tenant_fit_in_256_mib_and_stall_no_other() -> Result<()> {
    let mut tenant = Tenant::start().await?;
    tenant.create(3, |n| slo_matching(&format!("repeats-{n}"), &[r#"a=~"\\w{200}""#; 72].join(","))).await?;
    tenant
        .create(2, |n| slo_matching(&format!("folds-{n}"), &format!("namespace=~`(?i).+|{}`", r"[\w\W]".repeat(160))))
        .await?;
    tenant.create(1, |_| slo_matching("not-go", r#"a=~"[--+]""#)).await?;
    tenant.create(1, |_| with_deep_fields(slo("deep", [json!({"jobCompletion": {}})]))).await?;
    assert_eq!([tenant.slos_with("InvalidSelector").await?, tenant.slos_with("RuleApplied").await?], [4, 3]);

    // The API server writes each of these characters as six.
    tenant.create(20, |n| suspended_job(&format!("long-{n}"), &"<".repeat(1 << 20))).await?;
    let mut wide = as_agent(waiting_pod("wide", "true"));
    wide["spec"]["volumes"] = (0..60_000).map(|n| json!({"name": format!("{n:x}"), "emptyDir": {}})).collect();
    tenant.create(1, |_| wide.clone()).await?;
    tenant.has_done_no_harm().await
}

#[tokio::test]
async fn a_tenant_slo_past_a_limit_says_so_and_is_applied_once_there_is_room() -> Result<()> {
    let tenant = Tenant::start().await?;
    let ready = async |name: &str, reason: &str| {
        let check = async || {
            let path = r#"-o=jsonpath={.status.conditions[?(@.type=="Ready")].reason}"#;
            let found = tenant.own.kubectl(&["get", "tenantslo", name, path])?;
            ensure!(found == reason, "{found}");
            Ok(())
        };
        tenant.own.eventually(&format!("{name} to be {reason}"), check).await
    };
    let thresholds = async |count: usize| {
        let check = async || {
            let found = tenant.metrics()?.matches("\ngpuassay_queue_overdue_workloads{").count();
            ensure!(found == count, "{found}");
            Ok(())
        };
        tenant.own.eventually(&format!("{count} thresholds in /metrics"), check).await
    };
    let queues = |name: &str, seconds: std::ops::Range<u32>| {
        slo(name, seconds.map(|seconds| json!({"queueTime": {"threshold": format!("{seconds}s")}})))
    };
    tenant.create(1, |_| queues("first", 1..21)).await?;
    ready("first", "RuleApplied").await?;
    tenant.create(1, |_| queues("second", 21..34)).await?;
    ready("second", "LimitExceeded").await?;
    thresholds(20).await?;
    tenant.own.kubectl(&["delete", "tenantslo", "first"])?;
    ready("second", "RuleApplied").await?;
    thresholds(13).await?;

    // Each is a quarter of a megabyte, and the last finds the namespace's room used.
    let large = |name: String| {
        let mut large = slo(&name, [json!({"jobCompletion": {}})]);
        large["metadata"]["annotations"] = json!({"gpuassay.dev/note": "x".repeat(250_000)});
        large
    };
    tenant.create(40, |n| large(format!("large-{n}"))).await?;
    tenant.create(1, |_| large("last".into())).await?;
    ready("last", "LimitExceeded").await?;
    let names: Vec<String> = (0..40).map(|n| format!("tenantslo/large-{n}")).collect();
    tenant.own.kubectl(&[vec!["delete", "--wait=false"], names.iter().map(String::as_str).collect()].concat())?;
    ready("last", "RuleApplied").await
}
