//! A new leader finishes a run on evidence that it did not collect.

use anyhow::{Context, Result, ensure};
use assay_crds::{
    benchmark_report::CompressedEvidence,
    outcome::{Reason, Verdict},
};
use assay_e2e::runs::*;
use assay_e2e::{Needs, Run, Test, binary, stand_in};
use nix::sys::signal::Signal;
use serde_json::json;

#[tokio::test]
async fn a_node_measured_under_the_last_leader_is_still_a_peer_with_its_evidence_compressed() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    for node in &test.nodes {
        stand_in::install(&node.driver_folder.join("lib64"), "")?;
        node.set_gpus(2).await?;
    }
    let (first, second) = (test.nodes[0].name, test.nodes[1].name);
    occupy(&test, "tenant", second)?;
    // With no budget, only four GPUs together make a verdict. Stand-in timings are noise, so none is an outlier.
    let outliers = json!({"minDeviation": "99%", "maxDeviation": "99%"});
    create(&test, "pooled", short(&test, json!({"backendPolicy": null, "budgets": null, "outliers": outliers})))?;
    let status = status_where(&test, "pooled", "to measure one node", |status| status.counts.no_verdict == 1).await?;
    assert_eq!(row(&status, first).reason, Reason::NothingJudged);

    // As in a run of a thousand nodes.
    let evidence = record(&test, &status, first).await?.evidence.context("no evidence")?;
    let patch = json!({"evidence": null, "compressedEvidence": CompressedEvidence::new(&evidence)?}).to_string();
    test.kubectl(&["patch", "benchmarkreport", &row(&status, first).report, "--type=merge", "--patch", &patch])?;
    let leader = test.cluster.leader()?;
    let process = leader.process()?;
    leader.signal(Signal::SIGTERM)?;
    test.eventually("a new leader", async || {
        ensure!(test.cluster.leader()?.process()? != process, "the old one leads");
        Ok(())
    })
    .await?;
    test.kubectl(&["delete", "pod", "tenant"])?;

    assert_ends(&finished(&test, "pooled").await?, Verdict::Pass, Reason::Passed, "2 of 2");
    let mut cli = test.cluster.command(binary("kubectl-assay")?);
    let shown = cli.args(["report", "pooled", "--node", first, "--namespace", &test.namespace, "-o=json"]).run()?;
    assert!(shown.contains(&*evidence.steps[0].image), "{shown}");
    Ok(())
}
