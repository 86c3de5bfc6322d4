//! TenantSLO, with the operator in its pod and a real Prometheus.

mod alerts;
mod api;
mod chart;
mod dashboards;
mod kinds;
mod live;
mod rule;
mod workloads;

use anyhow::{Result, ensure};
use assay_crds::tenant_slo::{SloStatus, TenantSLO};
use assay_e2e::Test;

const SAMPLE: &str = include_str!("../../../../config/samples/tenantslo.yaml");

/// The TenantSLO `chat` with these objectives.
fn manifest(objectives: &str) -> String {
    let spec = format!("{{objectives: [{objectives}], alerting: {{labels: {{team: chat}}}}}}");
    format!("apiVersion: gpuassay.dev/v1alpha1\nkind: TenantSLO\nmetadata: {{name: chat}}\nspec: {spec}")
}

/// Waits until the current generation of `name` has a condition that reads `Type=Status Reason`, and gives its message.
async fn condition(test: &Test, name: &str, wanted: &str) -> Result<String> {
    test.eventually(wanted, async || {
        let status = status(test, name).await?;
        let found = status.conditions.iter().find(|it| format!("{}={} {}", it.type_, it.status, it.reason) == wanted);
        found.map(|it| it.message.clone()).ok_or_else(|| anyhow::anyhow!("{status:#?}"))
    })
    .await
}

async fn status(test: &Test, name: &str) -> Result<SloStatus> {
    let slo = test.api::<TenantSLO>().get(name).await?;
    let status = slo.status.unwrap_or_default();
    ensure!(Some(status.observed_generation) == slo.metadata.generation, "the status is of an earlier generation");
    Ok(status)
}
