//! TenantSLOs that are there before the operator starts, and `kubectl apply` of the rules that it makes of them.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use assay_crds::tenant_slo::TenantSLO;
use assay_e2e::{OPERATOR_NAMESPACE, Run, repository};
use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::figures::{Comparison, mebibytes};
use crate::stage::{Stage, create, for_each, in_time};

const SLOS_OF_A_TENANT: usize = 8;

pub fn tenant(number: usize) -> String {
    format!("tenant-{number:03}")
}

pub async fn compare(stage: &Stage, count: usize) -> Result<Comparison> {
    stage.stop_operator()?;
    for_each(count.div_ceil(SLOS_OF_A_TENANT), async |number| stage.namespace(&tenant(number)).await).await?;
    let sample = assay_crds::yaml::read(&std::fs::read(repository().join("config/samples/tenantslo.yaml"))?)?.remove(0);
    for_each(count, async |number| {
        let mut slo = sample.clone();
        slo["metadata"]["name"] = format!("service-{number}").into();
        create(&Api::<TenantSLO>::namespaced(stage.client.clone(), &tenant(number / SLOS_OF_A_TENANT)), slo).await
    })
    .await?;

    let all_ready = tokio::spawn(when_ready(Api::all(stage.client.clone()), count));
    let meter = stage.meter()?;
    let operator = stage.start_operator()?;
    let ended = in_time("the TenantSLOs", async { all_ready.await? }).await?;
    stage.until_idle(&operator).await?;
    let (_, writes) = meter.finish(&format!("{count} TenantSLOs, with the pod's start and the wait for rest"))?;
    let (cpu, peak) = operator.usage()?;
    let took = ended.duration_since(started(stage, &operator.name)?).unsigned_abs();
    println!("  {took:.1?} from the operator's first log line to the last Ready; peak memory {}", mebibytes(peak));

    Ok(Comparison { size: count, operator: took, baseline: apply_the_same(stage, count)?, cpu, writes: writes.len() })
}

async fn when_ready(api: Api<TenantSLO>, count: usize) -> Result<Timestamp> {
    let (mut versions, mut ready) =
        (watcher(api, Default::default()).default_backoff().applied_objects().boxed(), HashSet::new());
    while ready.len() < count {
        let Ok(slo) = versions.next().await.context("the watch ended")? else { continue };
        let mut conditions = slo.status.iter().flat_map(|status| &status.conditions);
        if conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True") {
            ready.insert(slo.uid());
        }
    }
    Ok(Timestamp::now())
}

fn started(stage: &Stage, pod: &str) -> Result<Timestamp> {
    let log = stage.cluster.kubectl(&["logs", "-n", OPERATOR_NAMESPACE, pod, "--limit-bytes=2000"])?;
    let line: Value = serde_json::from_str(log.lines().next().context("no log")?)?;
    Ok(line["timestamp"].as_str().context("no timestamp")?.parse()?)
}

/// In another namespace and with no labels, so that the operator takes no notice of them. They are deleted again.
fn apply_the_same(stage: &Stage, count: usize) -> Result<std::time::Duration> {
    let stored: Value =
        serde_json::from_str(&stage.cluster.kubectl(&["get", "prometheusrules", "-A", "-o", "json"])?)?;
    let stored = stored["items"].as_array().context("no rules")?;
    ensure!(stored.len() == count, "{} rules", stored.len());
    stage.cluster.kubectl(&["create", "namespace", "baseline"])?;
    let copy = |rule: &Value| {
        let metadata = json!({"name": rule["metadata"]["name"], "namespace": "baseline"});
        json!({"apiVersion": rule["apiVersion"], "kind": rule["kind"], "metadata": metadata, "spec": rule["spec"]})
            .to_string()
    };
    let copies = stored.iter().map(copy).collect::<Vec<_>>().join("\n");

    let meter = stage.meter()?;
    stage.cluster.command("kubectl").args(["apply", "--server-side", "-f", "-"]).run_with(&copies)?;
    let (took, _) = meter.finish(&format!("kubectl apply of {count} rules of {} KiB", (copies.len() / count) >> 10))?;
    stage.cluster.kubectl(&["delete", "namespace", "baseline", "--timeout=10m"])?;
    Ok(took)
}
