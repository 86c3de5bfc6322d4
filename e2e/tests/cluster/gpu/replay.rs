//! Runs with no settings, on nodes that replay recorded machines.

use anyhow::Result;
use assay_crds::outcome::{Reason, Verdict};
use assay_e2e::{
    Needs, Test, binary,
    runs::{assert_ends, row, run_to_end},
    stand_in::{self, Recording},
};
use serde_json::json;

async fn replay(test: &Test, node: usize, recording: &Recording, planted: &str) -> Result<()> {
    stand_in::install(&test.nodes[node].driver_folder.join("lib64"), &format!("{},{planted}", recording.settings()))?;
    test.nodes[node].set_gpus(recording.gpus().try_into()?).await
}

#[tokio::test]
async fn two_different_machines_pass_and_one_with_a_dead_nvlink_fails() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    let on_pcie = Recording::real_or_example("aws-g6.12xlarge", "narrow-pcie")?;
    let on_nvlink = Recording::real_or_example("gcp-a3-highgpu-8g", "nvswitch")?;
    replay(&test, 0, &on_pcie, "").await?;
    replay(&test, 1, &on_nvlink, "").await?;
    let no_settings = json!({"nodes": {"selector": {}}});
    let healthy = run_to_end(&test, "healthy", no_settings.clone()).await?;
    assert_ends(&healthy, Verdict::Pass, Reason::Passed, "2 of 2 nodes passed");

    replay(&test, 1, &on_nvlink, "gpu2.nvlinks_down=1").await?;
    let broken = run_to_end(&test, "broken", no_settings).await?;
    assert_ends(&broken, Verdict::Fail, Reason::NvLinkDown, "1 of 2 nodes failed");
    assert_eq!(row(&broken, test.nodes[0].name).verdict, Some(Verdict::Pass));

    let mut report = test.cluster.command(binary("kubectl-assay")?);
    let report = report.args(["report", "broken", "--namespace", &test.namespace]).output()?;
    let [address, serial] = ["pci_address", "serial"].map(|key| on_nvlink.value(2, key).unwrap_or_default());
    let words = format!("GPU 2 ({address}, serial {serial}) has 17 active NVLinks, and its siblings have 18");
    let printed = String::from_utf8(report.stdout)?;
    assert!(report.status.code() == Some(1) && printed.contains(&words), "{printed}");
    Ok(())
}

#[tokio::test]
async fn eight_pcie_cards_have_the_shared_memory_that_their_collectives_need() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    stand_in::install(&test.nodes[0].driver_folder.join("lib64"), "gpus=8,shm_mib=real")?;
    test.nodes[0].set_gpus(8).await?;
    let collective = json!({"name": "nccl", "collective": {"operations": ["alltoall"], "sizes": [4096]}});
    let mut spec = json!({
        "nodes": {"names": [test.nodes[0].name]},
        "benchmarks": [{"name": "memory", "memory": {}}, collective],
        "sampling": {"repeats": 1, "warmup": "0s"},
        "outliers": {"action": "Warn"},
    });
    assert_ends(&run_to_end(&test, "sized", spec.clone()).await?, Verdict::Pass, Reason::Passed, "");
    spec["pod"] = json!({"sharedMemory": "1Gi"});
    let cramped = run_to_end(&test, "cramped", spec).await?;
    assert_ends(&cramped, Verdict::NoVerdict, Reason::SetupError, "raise pod.sharedMemory");
    Ok(())
}
