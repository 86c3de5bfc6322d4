//! The operator with a long queue: Kueue's Workloads, each with its suspended Job.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use assay_crds::tenant_slo::TenantSLO;
use assay_e2e::{Replica, Run, tenant::suspended_job, workloads::objectives};
use k8s_openapi::{api::batch::v1::Job, jiff::Timestamp};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::crowd::REST;
use crate::figures::{Queued, mebibytes};
use crate::stage::{Stage, create, for_each, in_time};

const TENANTS: usize = 20;
const WHY: &str = "couldn't assign flavors to pod set main: insufficient unused quota for nvidia.com/gpu in flavor h100, 8 more needed";

fn tenant(number: usize) -> String {
    format!("queue-{:02}", number % TENANTS)
}

pub async fn measure(stage: &Stage, size: usize) -> Result<Queued> {
    stage.cluster.install_kueue()?;
    let (_, peak_before) = stage.cluster.leader()?.usage()?;
    let meter = stage.meter()?;
    fill(stage, size).await?;
    let operator = stage.cluster.leader()?;
    until_overdue(&operator, size).await?;
    meter.finish(&format!("Making {size} Workloads and their Jobs"))?;

    until_said(stage, size).await?;
    stage.until_idle(&operator).await?;
    let (cpu_before, _) = operator.usage()?;
    let meter = stage.meter()?;
    tokio::time::sleep(REST).await;
    let (_, mut writes) = meter.finish("At rest")?;
    let (cpu, peak_at_work) = operator.usage()?;
    println!("  the operator used {:.1}% of a core", 100.0 * (cpu - cpu_before).div_duration_f64(REST));

    stage.stop_operator()?;
    let meter = stage.meter()?;
    let operator = stage.start_operator()?;
    let leading = Instant::now();
    until_overdue(&operator, size).await?;
    let counting = leading.elapsed();
    stage.until_idle(&operator).await?;
    writes.extend(meter.finish("A restart, until idle")?.1);
    let (_, peak_at_start) = operator.usage()?;
    let [before, at_work, at_start] = [peak_before, peak_at_work, peak_at_start].map(mebibytes);
    println!("  peak memory: {before} without them, {at_work} with them, {at_start} after the restart");

    let started = Instant::now();
    stage.cluster.command("kubectl").args(["get", "jobs,workloads", "-A", "-o=name"]).run()?;
    Ok(Queued {
        size,
        peak_bytes: peak_at_work.max(peak_at_start),
        writes: writes.len(),
        counting,
        kubectl: started.elapsed(),
    })
}

async fn fill(stage: &Stage, size: usize) -> Result<()> {
    for_each(TENANTS, async |number| {
        stage.namespace(&tenant(number)).await?;
        create(&Api::<TenantSLO>::namespaced(stage.client.clone(), &tenant(number)), objectives("5s")).await
    })
    .await?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("kueue.x-k8s.io", "v1beta2", "Workload"));
    for_each(size, async |number| {
        let name = format!("training-{number}");
        let job = create(&Api::<Job>::namespaced(stage.client.clone(), &tenant(number)), suspended_job(&name, "train")).await?;
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job.uid(), "controller": true});
        let pods = json!({"name": "main", "count": 1, "template": {"spec": json!(job.spec)["template"]["spec"]}});
        let workload = json!({
            "apiVersion": resource.api_version, "kind": resource.kind,
            "metadata": {"name": name, "ownerReferences": [owner]}, "spec": {"queueName": "training", "podSets": [pods]},
        });
        let workloads = Api::<DynamicObject>::namespaced_with(stage.client.clone(), &tenant(number), &resource);
        create(&workloads, workload).await?;
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let queued = json!({"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": WHY, "lastTransitionTime": now});
        Ok(workloads.patch_status(&name, &Default::default(), &Patch::Merge(json!({"status": {"conditions": [queued]}}))).await?)
    })
    .await
}

/// Each must be one workload, and none may be lost.
async fn until_overdue(operator: &Replica, size: usize) -> Result<()> {
    in_time("every workload to be overdue", async {
        loop {
            let page = operator.get("/metrics")?;
            let own =
                page.lines().filter(|line| line.starts_with("gpuassay_queue_overdue") && line.contains("\"queue-"));
            let overdue: usize = own.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok()).sum();
            ensure!(overdue <= size, "{overdue} wait");
            if overdue == size {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    })
    .await
}

/// Until the statuses list every workload, and each names its tenant's last as a miss.
async fn until_said(stage: &Stage, size: usize) -> Result<()> {
    let is_said = async |number: usize| -> Result<bool> {
        let slo = Api::<TenantSLO>::namespaced(stage.client.clone(), &tenant(number)).get("slo").await?;
        let status = slo.status.unwrap_or_default();
        let last =
            Api::<Job>::namespaced(stage.client.clone(), &tenant(number)).get(&format!("training-{number}")).await?;
        let missed = status.objectives.first().and_then(|objective| objective.misses.first());
        let is_past = missed
            .zip(last.creation_timestamp())
            .is_some_and(|(miss, made)| miss.at.0.duration_since(made.0).as_secs() >= 5);
        Ok(is_past && status.queue.is_some_and(|queue| queue.waiting as usize > number / TENANTS))
    };
    in_time("the statuses", async {
        for number in size.saturating_sub(TENANTS)..size {
            while !is_said(number).await? {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
        Ok(())
    })
    .await
}
