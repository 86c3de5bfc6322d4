//! Recordings of a real Kueue, played through the API server with its real CRD.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use assay_e2e::workloads::{Counts, Recording, kueue_folder, objectives};
use assay_e2e::{Needs, Replica, Test};
use futures::future::try_join_all;
use nix::sys::signal::Signal;
use serde_json::json;

const NODE: &str = "replay";
/// A second or more from every recorded wait.
const THRESHOLD_SECONDS: u32 = 10;

struct Scenario {
    name: String,
    tenant: Test,
    recording: Recording,
    expected: Counts,
}

/// Removes the node and the CRD, also after a failure.
struct Stage(Test);

impl Drop for Stage {
    fn drop(&mut self) {
        _ = self.0.kubectl(&["delete", &format!("node/{NODE}"), "crd/workloads.kueue.x-k8s.io"]);
    }
}

async fn scenarios(test: &Test) -> Result<Vec<Scenario>> {
    let folder = kueue_folder().context("ASSAY_TOOL_OUTPUT is not set")?;
    test.cluster.install_kueue()?;
    test.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}}).to_string())?;
    let mut all = Vec::new();
    for (name, expected) in assay_e2e::workloads::expected(&folder, THRESHOLD_SECONDS)? {
        let tenant = test.neighbour().await?;
        tenant.kubectl(&["label", "namespace", &tenant.namespace, "pod-security.kubernetes.io/enforce-"])?;
        tenant.apply(&objectives(&format!("{THRESHOLD_SECONDS}s")).to_string())?;
        let recording = Recording::read(&folder.join(format!("{name}.jsonl")))?;
        all.push(Scenario { name, tenant, recording, expected });
    }
    ensure!(!all.is_empty(), "there is no recording");
    for scenario in &all {
        scenario.tenant.until_counted(&[]).await?;
    }
    Ok(all)
}

async fn play(all: &[Scenario]) -> Result<Vec<()>> {
    let play = async |Scenario { name, tenant, recording, .. }: &Scenario| {
        recording.play(&tenant.client, &tenant.namespace, NODE).await.with_context(|| name.clone())
    };
    try_join_all(all.iter().map(play)).await
}

#[tokio::test]
#[ignore = "needs recordings in ../kueue, from the folder that ASSAY_TOOL_OUTPUT names"]
async fn each_recording_gives_its_answer() -> Result<()> {
    let stage = Stage(Test::start(Needs::WholeCluster).await?);
    let all = scenarios(&stage.0).await?;
    play(&all).await?;
    for Scenario { name, tenant, expected, .. } in &all {
        let expected: Vec<(&str, u64)> = expected.iter().map(|(name, count)| (&**name, *count)).collect();
        tenant.until_counted(&expected).await.with_context(|| name.clone())?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs recordings in ../kueue, from the folder that ASSAY_TOOL_OUTPUT names"]
async fn an_operator_that_is_killed_in_the_middle_counts_nothing_twice() -> Result<()> {
    let stage = Stage(Test::start(Needs::WholeCluster).await?);
    let test = &stage.0;
    test.cluster.install_chart(&json!({"replicas": 1}))?;
    let all = scenarios(test).await?;
    let read =
        |leader: &Replica| all.iter().map(|it| leader.counts(&it.tenant.namespace)).collect::<Result<Vec<Counts>>>();
    let first = test.cluster.leader()?;
    let kill = async {
        // The recordings' own middle: one workload is evicted and waiting, and others are queued, running or done.
        tokio::time::sleep(Duration::from_secs(17)).await;
        let counted = read(&first)?;
        first.signal(Signal::SIGKILL).map(|()| counted)
    };
    let (_, before) = tokio::try_join!(play(&all), kill)?;

    let last = all.iter().position(|it| it.name.contains("preempted")).context("nothing is preempted")?;
    let ended = async || {
        let after = read(&test.cluster.leader()?)?;
        ensure!(after[last].contains_key("end Preemption"), "{after:?}");
        Ok(after)
    };
    let after = test.eventually("the evicted workload's end, with its eviction", ended).await?;
    assert!(before.iter().any(|counts| counts.contains_key("wait Met")), "{before:?}");
    for ((scenario, before), after) in all.iter().zip(before).zip(after) {
        let mut sum = BTreeMap::<String, u64>::new();
        before.into_iter().chain(after).for_each(|(name, count)| *sum.entry(name).or_default() += count);
        println!("{}: {sum:?}", scenario.name);
        assert!(
            sum.iter().all(|(name, count)| Some(count) <= scenario.expected.get(name)),
            "{}: {sum:?}",
            scenario.name
        );
    }
    Ok(())
}
