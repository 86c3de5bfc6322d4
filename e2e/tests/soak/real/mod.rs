//! TenantSLOs on other projects' real programs, which run in the cluster's network.

mod dynamo;
mod kueue;
mod victoria;

use anyhow::Result;
use assay_crds::tenant_slo::{SloStatus, TenantSLO};
use assay_e2e::{Test, objects::object};
use serde_json::{Value, json};

fn declare(test: &Test, objectives: Value) -> Result<()> {
    test.apply(&object("TenantSLO", "chat", json!({"objectives": objectives})).to_string()).map(drop)
}

async fn status(test: &Test) -> Result<SloStatus> {
    Ok(test.api::<TenantSLO>().get("chat").await?.status.unwrap_or_default())
}
