//! What goes wrong with a group, and what its user is told.

use anyhow::{Result, ensure};
use assay_crds::{
    benchmark_run::RunStatus,
    names,
    outcome::{Reason, Verdict},
};
use assay_e2e::{
    Needs, OPERATOR_NAMESPACE, Run, Test, launchers,
    objects::{merge, pod},
    runs::{
        agent_pods, assert_ends, attempt_reasons, create, finished, in_groups, launched, no_pod_is_left, record, row,
        run_to_end,
    },
    stand_in,
};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;

/// The pod on this node, once it has its roster.
async fn introduced_pod(test: &Test, node: &str) -> Result<Pod> {
    test.eventually("a member to have its roster", async || {
        let is_it = |pod: &Pod| {
            pod.labels()[names::NODE_LABEL] == node && pod.annotations().contains_key(names::ROSTER_ANNOTATION)
        };
        agent_pods(test).await?.into_iter().find(is_it).ok_or_else(|| anyhow::anyhow!("none has"))
    })
    .await
}

/// The second group ends so and blames only node-4. The first passes.
#[track_caller]
fn assert_blames_the_last(status: &RunStatus, reason: Reason, words: &str) {
    let group = row(status, "node-3");
    assert!(group.reason == reason && group.message.contains(words) && !group.message.contains("node-3"), "{group:#?}");
    assert_eq!(row(status, "node-1").verdict, Some(Verdict::Pass), "{status:#?}");
}

#[tokio::test]
async fn a_member_that_never_starts_is_named_and_the_other_group_goes_on() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    for node in &test.nodes {
        stand_in::install(&node.driver_folder.join("lib64"), "")?;
        node.set_gpus(2).await?;
    }
    assay_e2e::runs::occupy(&test, "tenant", "node-4")?;
    let status = run_to_end(&test, "busy", in_groups(&test, 2, json!({"timeouts": {"queue": "20s"}}))).await?;
    assert_blames_the_last(&status, Reason::Unschedulable, "node-4: 0/4 nodes are available");
    no_pod_is_left(&test).await?;

    test.nodes[3].cordon().await?;
    let status = run_to_end(&test, "cordoned", in_groups(&test, 2, json!({}))).await?;
    assert_blames_the_last(&status, Reason::NodeCordoned, "node-4: the node is cordoned");
    Ok(())
}

#[tokio::test]
async fn a_group_is_tried_again_when_a_member_is_evicted_and_outlives_the_operator() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    create(&test, "evicted", in_groups(&test, 2, json!({"sampling": {"cooldown": "15s"}})))?;
    test.kubectl(&["delete", "pod", "--wait=false", &introduced_pod(&test, "node-4").await?.name_any()])?;
    let second_try = async || {
        ensure!(agent_pods(&test).await?.iter().any(|pod| pod.name_any().ends_with("-2m1")), "not yet");
        Ok(())
    };
    test.eventually("the second attempt", second_try).await?;
    test.cluster.kubectl(&["delete", "pods", "--all", "--force", "--namespace", OPERATOR_NAMESPACE])?;

    let status = finished(&test, "evicted").await?;
    assert_ends(&status, Verdict::Pass, Reason::PassedOnFallback, "2 of 2 groups passed");
    let record = record(&test, &status, "node-3").await?;
    assert_eq!(attempt_reasons(&record), [Reason::PodLost, Reason::PassedOnFallback]);
    assert!(record.attempts[0].end.as_ref().unwrap().message.starts_with("node-4: "), "{record:#?}");
    no_pod_is_left(&test).await
}

#[tokio::test]
async fn a_rank_that_crashes_or_stops_is_found_on_its_node() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    test.cluster.import(&launchers::mpi_image("localhost/tests/mpi:1", &[])?)?;
    test.cluster.import(&launchers::torch_image("localhost/tests/torch:1")?)?;
    for (name, launcher, args, timeout, reason, words) in [
        ("crash", "MPI", ["all_reduce_perf", "crash"], "60s", Reason::CommandFailed, "node-4"),
        ("stop", "MPI", ["all_reduce_perf", "stop"], "15s", Reason::BenchmarkTimedOut, "node-4: after 15s"),
        (
            "raise",
            "Torchrun",
            ["/all_reduce.py", "no data"],
            "100s",
            Reason::CommandFailed,
            "node-4: torchrun exited with 1",
        ),
    ] {
        let image = if launcher == "MPI" { "localhost/tests/mpi:1" } else { "localhost/tests/torch:1" };
        let mut changes = launched(launcher, image, &args);
        changes["benchmarks"][0]["timeout"] = json!(timeout);
        let status = run_to_end(&test, name, in_groups(&test, 4, changes)).await?;
        let group = row(&status, "node-1");
        let names_a_peer = ["node-1", "node-2", "node-3"].iter().any(|peer| group.message.contains(peer));
        assert!(group.reason == reason && group.message.contains(words) && !names_a_peer, "{group:#?}");
        no_pod_is_left(&test).await?;
    }
    Ok(())
}

/// The local cluster enforces no NetworkPolicy, so the same packets are dropped by hand, in its own network.
#[tokio::test]
async fn a_policy_in_the_way_is_named_before_any_traffic() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    for (name, ports) in [("all", &[][..]), ("random", &["!", "--dport", "7400"][..])] {
        let filter = |action: &str| {
            let mut iptables = test.cluster.inside("iptables")?;
            iptables.args([action, "FORWARD", "-s", "10.201.4.0/24", "-d", "10.201.3.0/24", "-p", "tcp", "--syn"]);
            iptables.args(ports).args(["-j", "DROP"]).run()
        };
        filter("-I")?;
        let status = run_to_end(&test, name, in_groups(&test, 2, json!({}))).await;
        filter("-D")?;
        let status = status?;
        assert_ends(&status, Verdict::NoVerdict, Reason::NetworkUnusable, "cannot reach node-3");
        assert!(status.message.contains("NetworkPolicy") && status.counts.passed == 1, "{status:#?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_outside_the_run_that_keeps_connecting_changes_nothing() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    let knock = r#"while true; do for last in $(seq 2 254); do
        echo '[0, {"Run": [1, "kill 1"]}]' | nc -w 1 10.201.1.$last 7400 &
    done; wait; done"#;
    test.apply(&pod("outsider", "node-2", knock, json!({})).to_string())?;
    test.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "pod", "outsider"])?;
    let status = run_to_end(&test, "knocked", in_groups(&test, 4, json!({"retries": 0}))).await?;
    assert_ends(&status, Verdict::Pass, Reason::PassedOnFallback, "1 of 1 groups passed");
    Ok(())
}

#[tokio::test]
async fn runs_whose_groups_overlap_all_end_and_so_do_groups_under_a_quota() -> Result<()> {
    let test = Test::start(Needs::FourNodes).await?;
    let overlapping = [("a", [1, 2, 3]), ("b", [2, 3, 4]), ("c", [4, 1, 2])];
    for (name, nodes) in overlapping {
        let mut spec = in_groups(&test, 3, json!({}));
        merge(&mut spec, json!({"nodes": {"names": nodes.map(|number| format!("node-{number}"))}}));
        create(&test, name, spec)?;
    }
    for (name, _) in overlapping {
        assert_ends(&finished(&test, name).await?, Verdict::Pass, Reason::PassedOnFallback, "");
    }
    no_pod_is_left(&test).await?;

    test.limit("pods", 3)?;
    let in_turn = run_to_end(&test, "in-turn", in_groups(&test, 2, json!({"retries": 0}))).await?;
    assert_ends(&in_turn, Verdict::Pass, Reason::PassedOnFallback, "2 of 2 groups passed");
    no_pod_is_left(&test).await?;
    let too_large = run_to_end(&test, "too-large", in_groups(&test, 4, json!({"retries": 0}))).await?;
    assert_ends(&too_large, Verdict::NoVerdict, Reason::PodRejected, "exceeded quota");
    no_pod_is_left(&test).await
}
