//! Groups: on real nodes over a capped link, and on simulated ones beside a run of single nodes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use assay_crds::{BenchmarkReport, BenchmarkRun, benchmark_run::Phase, outcome::Verdict};
use assay_e2e::{NODES, Run, SPARE_NODES, objects::object};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::{WatchStreamExt, wait::await_condition, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::figures::{Comparison, RealGroup};
use crate::runs::Fleet;
use crate::stage::{Stage, create, in_time};

const NAMESPACE: &str = "group";
const SIZE: usize = 4;
/// Four members and their packets share this machine's cores, which a faster link would measure instead.
const MEGABITS: u32 = 500;
const MESSAGE_BYTES: u32 = 64 << 20;

/// The same collective on every simulated node, alone and then in groups.
pub async fn against_single_nodes(fleet: &Fleet<'_>) -> Result<Comparison> {
    let alone = json!({"suite": null, "benchmarks": [{"name": "collective", "collective": {}}], "budgets": [{"benchmark": "collective", "metric": "busBandwidth", "min": "1 GB/s"}]});
    let mut together = alone.clone();
    together["groups"] = json!({"size": SIZE});
    in_time("the first pod", fleet.rehearse("single", 1, alone.clone())).await?;
    in_time("the first group", fleet.rehearse("groups", SIZE, together.clone())).await?;
    let (baseline, _) = fleet.run_with("single", fleet.size, alone).await?;
    let (operator, writes) = fleet.run_with("groups", fleet.size / SIZE, together).await?;
    Ok(Comparison { size: fleet.size, operator, baseline, cpu: Duration::ZERO, writes })
}

/// One group on four kubelets, once to start up and once with each node's link capped.
pub async fn on_real_nodes(stage: &Stage) -> Result<RealGroup> {
    stage.namespace(NAMESPACE).await?;
    stage.cluster.grow()?;
    let (_, start) = in_time("a group", run(stage, "start", 1024)).await?;
    // All that a node's pods receive from other nodes leaves through its bridge.
    let shape = |words: &str| {
        (1..=SIZE).try_for_each(|node| {
            let command = format!("qdisc {}", words.replace("BRIDGE", &format!("pods{node}")));
            stage.cluster.inside("tc")?.args(command.split(' ')).run().map(drop)
        })
    };
    shape(&format!("add dev BRIDGE root tbf rate {MEGABITS}mbit burst 128k latency 100ms"))?;
    let (gigabytes, _) = in_time("a group", run(stage, "capped", MESSAGE_BYTES)).await?;
    shape("del dev BRIDGE root")?;
    stage.cluster.kubectl(&["delete", "namespace", NAMESPACE])?;
    stage.cluster.shrink()?;
    Ok(RealGroup { start, megabits: gigabytes * 8e3, cap_megabits: MEGABITS.into() })
}

/// Gives the bus bandwidth, and the time from the last pod's step running until the group measured.
async fn run(stage: &Stage, name: &str, bytes: u32) -> Result<(f64, Duration)> {
    let collective = json!({"operations": ["all_reduce"], "inPlace": false, "sizes": [bytes]});
    let spec = json!({
        "nodes": {"names": ([NODES, SPARE_NODES].concat())},
        "groups": {"size": SIZE},
        "backendPolicy": "AllowFallback",
        "sampling": {"cooldown": "3s"},
        "benchmarks": [{"name": "ring", "collective": collective}],
        "budgets": [{"benchmark": "ring", "metric": "busBandwidth", "min": "0 GB/s"}],
    });
    let runs = Api::<BenchmarkRun>::namespaced(stage.client.clone(), NAMESPACE);
    create(&runs, object("BenchmarkRun", name, spec)).await?;

    let mut pods =
        watcher(Api::<Pod>::namespaced(stage.client.clone(), NAMESPACE), Default::default()).applied_objects().boxed();
    let mut running = std::collections::HashSet::new();
    while running.len() < SIZE {
        let pod = pods.try_next().await?.context("the watch ended")?;
        let is_running = pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"));
        running.extend(Some(pod.name_any()).filter(|own| is_running && own.starts_with(name)));
    }
    let all_ran_at = Timestamp::now();

    let is_finished = |run: Option<&BenchmarkRun>| {
        run.and_then(|run| run.status.as_ref()).is_some_and(|it| it.phase == Phase::Finished)
    };
    let status = await_condition(runs, name, is_finished).await?.and_then(|run| run.status).context("no status")?;
    ensure!(status.verdict == Some(Verdict::Pass), "{}", status.message);
    let report =
        Api::<BenchmarkReport>::namespaced(stage.client.clone(), NAMESPACE).get(&status.nodes[0].report).await?;
    let report = report.spec.evidence.context("no evidence")?.steps.remove(0).report;
    let first_sample = report.results[0].measured.series[0].points[0].offsets_ms[0];
    // The warm-up is work too, and takes a second.
    let began_at = report.started_at + Duration::from_millis(first_sample.saturating_sub(1000));
    Ok((status.figures[0].median.get(), began_at.duration_since(all_ran_at).unsigned_abs()))
}
