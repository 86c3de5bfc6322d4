//! Judging groups: by comparison, calibration, baseline and schedule.

use anyhow::{Context, Result};
use assay_crds::{
    BenchmarkRun,
    outcome::{Reason, Verdict},
};
use assay_e2e::{
    Needs, Test, launchers,
    objects::{merge, object},
    runs::{assert_ends, finished, in_groups, launched, row, run_to_end},
    stand_in,
};
use kube::ResourceExt;
use serde_json::{Value, json};

const REFERENCE: &str = "localhost/tests/mpi:reference";

fn mpi(test: &Test, size: u16, changes: Value) -> Value {
    let mut spec = in_groups(test, size, launched("MPI", REFERENCE, &["all_reduce_perf"]));
    merge(&mut spec, json!({"budgets": null}));
    merge(&mut spec, changes);
    spec
}

#[tokio::test]
async fn an_mpi_program_passes_the_gate_unless_it_is_30_percent_slower_at_one_size() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    for (tag, flags) in [("reference", "-g0"), ("equal", "-g1"), ("slow", "-DSLOW_AT=262144")] {
        test.cluster.import(&launchers::mpi_image(&format!("localhost/tests/mpi:{tag}"), &[flags])?)?;
    }
    let control = mpi(&test, 4, json!({"compare": {"mode": "Control", "repeats": 4}}));
    assert_ends(&run_to_end(&test, "control", control).await?, Verdict::Pass, Reason::PassedOnFallback, "");
    let gate = |tag: &str| {
        let candidate = json!({"image": format!("localhost/tests/mpi:{tag}")});
        mpi(&test, 4, json!({"compare": {"repeats": 4, "candidate": candidate, "calibration": {"run": "control"}}}))
    };
    let equal = run_to_end(&test, "equal", gate("equal")).await?;
    assert_ends(&equal, Verdict::Pass, Reason::PassedOnFallback, "1 of 1 groups passed");
    let slow = run_to_end(&test, "slow", gate("slow")).await?;
    assert_ends(&slow, Verdict::Fail, Reason::Regression, "all_reduce float out of place at 256 KiB");
    assert!(slow.message.contains("1 of 3 keys regressed"), "{}", slow.message);
    Ok(())
}

#[tokio::test]
async fn groups_keep_to_their_switch_and_a_schedule_holds_each_against_its_own_baseline() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    test.cluster.import(&launchers::mpi_image(REFERENCE, &[])?)?;
    for (node, switch) in test.nodes.iter().zip(["a", "b", "a", "b"]) {
        node.label("example.com/switch", switch).await?;
    }
    let by_switch = json!({"groups": {"topologyKeys": ["example.com/switch"]}, "budgets": [{"benchmark": "across", "metric": "busBandwidth", "min": "1 MB/s"}]});
    let template = mpi(&test, 2, by_switch.clone());
    test.apply(
        &object("BenchmarkSchedule", "often", json!({"schedule": "* * * * *", "template": {"spec": template}}))
            .to_string(),
    )?;
    let first = test.eventually("the schedule's run", async || {
        Ok(test.api::<BenchmarkRun>().list(&Default::default()).await?.items.first().context("none")?.name_any())
    });
    let first = first.await?;
    test.kubectl(&[
        "patch",
        "benchmarkschedule",
        "often",
        "--type=merge",
        "--patch",
        r#"{"spec": {"suspend": true}}"#,
    ])?;
    let before = finished(&test, &first).await?;
    assert_ends(&before, Verdict::Pass, Reason::PassedOnFallback, "2 of 2 groups passed");
    assert_eq!(row(&before, "node-2").members, ["node-2", "node-4"]);

    let mut again = by_switch;
    merge(&mut again, json!({"baseline": {"schedule": "often"}}));
    let same = run_to_end(&test, "same", mpi(&test, 2, again.clone())).await?;
    assert!(row(&same, "node-2").message.starts_with("no regression; keys compared: 3"), "{same:#?}");

    test.nodes[2].label("example.com/switch", "c").await?;
    test.nodes[3].label("example.com/switch", "a").await?;
    let moved = run_to_end(&test, "moved", mpi(&test, 2, again)).await?;
    assert_ends(&moved, Verdict::NoVerdict, Reason::UnfairBaseline, "members: it was node-3 and is node-4");
    assert!(moved.counts.left_over == 2 && moved.message.ends_with("fill no group: 2 (node-2, node-3)."), "{moved:#?}");
    Ok(())
}

#[tokio::test]
async fn on_gpus_a_throttled_member_voids_its_own_groups_number() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    for (node, settings) in test.nodes.iter().zip(["", "", "", "gpu1.throttle=hardware_thermal"]) {
        stand_in::install(&node.driver_folder.join("lib64"), settings)?;
        node.set_gpus(2).await?;
    }
    let status = run_to_end(&test, "hot", in_groups(&test, 2, json!({"backendPolicy": null, "retries": 0}))).await?;
    assert_ends(&status, Verdict::NoVerdict, Reason::Throttled, "Group node-3: across is not believed: node-4: GPU 1");
    assert_eq!(row(&status, "node-1").reason, Reason::Passed);
    Ok(())
}
