//! A tenant's namespace goes away during a run.

use anyhow::{Result, ensure};
use assay_e2e::faults::*;
use assay_e2e::runs::{create, no_pod_is_left, resting, running_pod, short};
use assay_e2e::{Needs, Test};
use serde_json::json;

#[tokio::test]
async fn a_namespace_that_is_deleted_goes_with_its_pods_and_frees_the_node() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let (mut ledger, doomed) = (Ledger::open(&test), test.neighbour().await?);
    create(&doomed, "long", short(&test, resting("5m")))?;
    running_pod(&doomed).await?;
    ledger.start("next", Expected::Pass, json!({})).await?;

    test.kubectl(&["delete", "namespace", &doomed.namespace, "--wait=false"])?;
    no_pod_is_left(&doomed).await?;
    ledger.settle().await?;
    test.eventually("the namespace to go", async || {
        let left = test.kubectl(&["get", "namespace", &doomed.namespace, "--ignore-not-found", "-o", "yaml"])?;
        ensure!(left.is_empty(), "{left}");
        Ok(())
    })
    .await
}
