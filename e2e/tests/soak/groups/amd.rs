//! The gate on four nodes of AMD's cards, and a fleet of both makes.

use anyhow::{Result, ensure};
use assay_crds::outcome::{Reason, Verdict};
use assay_e2e::{
    Image, Needs, Node, Test, binary, launchers,
    objects::merge,
    repository,
    runs::{assert_ends, launched, row, run_to_end, short},
    stand_in,
};
use assay_report::Backend;
use serde_json::{Value, json};

const AMD: &str = "amd.com/gpu";
/// Each node has its own stand-in, in the folder that its containers see. A real image has its own ROCm.
const ROCM_PATH: &str = "/usr/local/nvidia";

async fn give_a_card(node: &Node, settings: &str) -> Result<()> {
    let machine = node.name.trim_start_matches("node-");
    stand_in::amd::install(&node.driver_folder.join("lib"), &format!("gpus=1,machine={machine},{settings}"))?;
    node.set_resource(AMD, 1).await
}

/// The sample, with the tests' images and network.
fn gate(candidate: &str) -> Result<Value> {
    let sample = std::fs::read(repository().join("config/samples/rccl-gate.yaml"))?;
    let mut spec = assay_crds::yaml::read(&sample)?.remove(0)["spec"].take();
    merge(&mut spec, launched("MPI", "localhost/tests/rccl:reference", &["all_reduce_perf"]));
    let compare = json!({"repeats": 4, "candidate": {"image": format!("localhost/tests/rccl:{candidate}")}});
    merge(&mut spec, json!({"network": "tcp", "retries": 0, "compare": compare}));
    Ok(spec)
}

#[tokio::test]
async fn the_gate_passes_an_equal_build_fails_a_slower_one_and_gives_no_verdict_on_a_hot_member() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    for (tag, flags) in [("reference", "-g0"), ("equal", "-g1"), ("slow", "-DSLOW_AT=262144")] {
        let image = launchers::mpi_image(&format!("localhost/tests/rccl:{tag}"), &["-DRCCL", flags])?;
        test.cluster.import(&image.env("ROCM_PATH", ROCM_PATH))?;
    }
    for node in &test.nodes {
        give_a_card(node, "").await?;
    }
    let mut control = gate("equal")?;
    merge(&mut control, json!({"compare": {"mode": "Control", "candidate": null}}));
    assert_ends(&run_to_end(&test, "control", control).await?, Verdict::Pass, Reason::Passed, "");
    let calibrated = |candidate: &str| {
        let mut spec = gate(candidate)?;
        merge(&mut spec, json!({"compare": {"calibration": {"run": "control"}}}));
        anyhow::Ok(spec)
    };

    let equal = run_to_end(&test, "equal", calibrated("equal")?).await?;
    assert_ends(&equal, Verdict::Pass, Reason::Passed, "1 of 1 groups passed");
    assert_eq!(equal.backend, Some(Backend::Device));
    let slow = run_to_end(&test, "slow", calibrated("slow")?).await?;
    assert_ends(&slow, Verdict::Fail, Reason::Regression, "all_reduce float out of place at 256 KiB");

    give_a_card(&test.nodes[2], "throttle=memory_heat").await?;
    let hot = run_to_end(&test, "hot", calibrated("slow")?).await?;
    assert_ends(&hot, Verdict::NoVerdict, Reason::Throttled, "node-3: GPU 0");
    Ok(())
}

#[tokio::test]
async fn every_node_of_a_mixed_fleet_is_accounted_for() -> Result<()> {
    let test = Test::start_trusted(Needs::FourNodes).await?;
    for node in &test.nodes[..2] {
        stand_in::install(&node.driver_folder.join("lib64"), &format!("machine={}", &node.name[5..]))?;
        node.set_gpus(2).await?;
    }
    give_a_card(&test.nodes[2], "").await?;
    give_a_card(&test.nodes[3], "older=1").await?;
    let image = Image::new("localhost/tests/rocm:1")?.busybox()?.libraries_of(&binary("bench-agent")?)?;
    test.cluster.import(&image.env("ROCM_PATH", ROCM_PATH))?;
    let of_the_fleet = |changes: Value| {
        let nodes = json!({"names": null, "selector": {}});
        let mut spec =
            short(&test, json!({"nodes": nodes, "backendPolicy": null, "recordNodeVerdict": true, "retries": 0}));
        merge(&mut spec, changes);
        spec
    };
    let of_amd = |hardware: Value| {
        let command = json!({
            "image": "localhost/tests/rocm:1", "args": ["echo", r#"{"metrics": {"rate": 300}}"#], "format": "Json",
            "metrics": [{"name": "rate", "unit": "GB/s", "better": "Higher"}],
        });
        of_the_fleet(json!({
            "gpus": {"resource": AMD}, "hardware": hardware, "benchmarks": [{"name": "work", "command": command}],
            "budgets": [{"benchmark": "work", "metric": "rate", "min": "200 GB/s"}],
        }))
    };
    let others = "Left out as they offer another GPU resource: 2.";

    assert_ends(&run_to_end(&test, "nvidia", of_the_fleet(json!({}))).await?, Verdict::Pass, Reason::Passed, others);
    fleet_is(&test, ["Pass", "Pass", "NoVerdict", "NoVerdict"]).await?;

    let allowing = run_to_end(&test, "allowing", of_amd(json!({"allowUnknownThrottling": true}))).await?;
    assert_ends(&allowing, Verdict::Pass, Reason::PassedThrottlingUnknown, others);
    let strict = run_to_end(&test, "strict", of_amd(json!({}))).await?;
    assert_ends(&strict, Verdict::NoVerdict, Reason::ThrottlingUnknown, others);
    assert_eq!(row(&strict, "node-3").reason, Reason::Passed);
    fleet_is(&test, ["Pass", "Pass", "Pass", "NoVerdict"]).await
}

/// In the operator's metrics, and in `kubectl assay fleet`.
async fn fleet_is(test: &Test, verdicts: [&str; 4]) -> Result<()> {
    test.eventually("the fleet's verdicts", async || {
        let metrics = test.cluster.leader()?.get("/metrics")?;
        let printed = test.cluster.command(binary("kubectl-assay")?).args(["fleet", "-o", "json"]).output()?;
        let fleet: Value = serde_json::from_slice(&printed.stdout)?;
        for (node, verdict) in test.nodes.iter().zip(verdicts) {
            let series = format!(r#"gpuassay_node_verdict{{node="{}",verdict="{verdict}""#, node.name);
            ensure!(metrics.contains(&series), "{series} is not in {metrics}");
            let state = if verdict == "Pass" { "Healthy" } else { "NeverMeasured" };
            let mut listed = fleet["nodes"].as_array().into_iter().flatten();
            ensure!(listed.any(|entry| entry["name"] == node.name && entry["state"] == state), "{fleet:#}");
        }
        Ok(())
    })
    .await
}
