//! The operator among other people's pods: its peak of memory, and what it writes when there is nothing to do.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::figures::{Crowded, mebibytes};
use crate::runs::Fleet;
use crate::stage::{Stage, create, for_each};
use crate::{kubelet, nodes, slos};

const POOL: &str = "tenants";
const TENANTS: usize = 100;
const PODS_ON_A_NODE: usize = 40;
/// So that each node's 8 GPUs are taken.
const ONE_WITH_A_GPU_IN: usize = 5;
/// Long enough for every timer of the operator that is measured in seconds to fire.
pub const REST: Duration = Duration::from_secs(70);

pub async fn measure(stage: &Stage, fleet: &Fleet<'_>, other_pods: usize) -> Result<Crowded> {
    let operator = stage.cluster.leader()?;
    let meter = stage.meter()?;
    fill(stage, fleet.kubelet.port, other_pods).await?;
    meter.finish(&format!("Making {other_pods} other pods"))?;
    fleet.run("crowded").await?;

    stage.until_idle(&operator).await?;
    let meter = stage.meter()?;
    tokio::time::sleep(REST).await;
    let (_, at_rest) = meter.finish("At rest")?;
    let (_, peak_at_work) = operator.usage()?;

    stage.stop_operator()?;
    let meter = stage.meter()?;
    let operator = stage.start_operator()?;
    stage.until_idle(&operator).await?;
    let (_, after_restart) = meter.finish("A restart, until idle")?;
    let (_, peak_at_start) = operator.usage()?;
    println!("  peak memory: {} at work, {} after the restart", mebibytes(peak_at_work), mebibytes(peak_at_start));

    let peak_bytes = peak_at_work.max(peak_at_start);
    Ok(Crowded { other_pods, peak_bytes, writes_at_rest: at_rest.len(), writes_after_restart: after_restart.len() })
}

/// Running pods in the namespaces that have the TenantSLOs, on nodes of their own.
async fn fill(stage: &Stage, kubelet_port: u16, count: usize) -> Result<()> {
    nodes::create_pool(stage, POOL, count.div_ceil(PODS_ON_A_NODE), kubelet_port).await?;
    for_each(TENANTS, async |number| {
        let exists = Api::<Namespace>::all(stage.client.clone()).get_opt(&slos::tenant(number)).await?.is_some();
        if exists { Ok(()) } else { stage.namespace(&slos::tenant(number)).await }
    })
    .await?;
    for_each(count, async |number| {
        let api = Api::<Pod>::namespaced(stage.client.clone(), &slos::tenant(number / ONE_WITH_A_GPU_IN % TENANTS));
        let pod = create(&api, pod(number)).await?;
        let running =
            kubelet::status(&pod, "Running", &json!({"running": {"startedAt": Timestamp::now().to_string()}}));
        Ok(api.patch_status(&pod.name_any(), &Default::default(), &Patch::Merge(running)).await?)
    })
    .await
}

fn pod(number: usize) -> Value {
    let mut limits = json!({"cpu": "2", "memory": "16Gi"});
    if number.is_multiple_of(ONE_WITH_A_GPU_IN) {
        limits["nvidia.com/gpu"] = "1".into();
    }
    let env = (0..10).map(|index| json!({"name": format!("SETTING_{index}"), "value": "a value of some length"}));
    let container = json!({"name": "main", "image": "example.com/team/image:1", "env": env.collect::<Vec<_>>(), "resources": {"limits": limits}});
    json!({
        "metadata": {"name": format!("workload-{number}"), "labels": {"app.kubernetes.io/name": "workload"}},
        "spec": {"nodeName": nodes::name(POOL, number / PODS_ON_A_NODE), "containers": [container]},
    })
}
