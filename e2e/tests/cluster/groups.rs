//! Groups and fabric checks, in pods on two kubelets. `tests/soak` has those on four, and the faults.

use anyhow::Result;
use assay_crds::outcome::{Reason, Verdict};
use assay_e2e::{
    AGENT_IMAGE, Needs, Run, Test, binary,
    fabric::Network,
    launchers,
    runs::{assert_ends, in_groups, launched, no_pod_is_left, of_fabric, record, row, run_to_end},
};
use serde_json::{Value, json};

#[tokio::test]
async fn a_group_runs_a_collective_and_mpi_and_torchrun_and_every_report_format_shows_it() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    test.cluster.import(&launchers::mpi_image("localhost/tests/mpi:1", &[])?)?;
    test.cluster.import(&launchers::torch_image("localhost/tests/torch:1")?)?;
    let mut spec = in_groups(&test, 2, json!({}));
    let mut mpi = launched("MPI", "localhost/tests/mpi:1", &["all_reduce_perf"])["benchmarks"][0].take();
    mpi["name"] = json!("mpi");
    mpi["command"]["processesPerNode"] = json!(2);
    let metrics = json!([{"name": "sum", "better": "Higher"}]);
    let torch = json!({"image": "localhost/tests/torch:1", "launcher": "Torchrun", "args": ["/all_reduce.py"], "format": "Json", "metrics": metrics});
    spec["benchmarks"].as_array_mut().unwrap().extend([mpi, json!({"name": "torch", "command": torch})]);
    spec["budgets"]
        .as_array_mut()
        .unwrap()
        .push(json!({"benchmark": "torch", "metric": "sum", "min": "3", "max": "3"}));

    let status = run_to_end(&test, "pair", spec).await?;
    assert_ends(&status, Verdict::Pass, Reason::PassedOnFallback, "1 of 1 groups passed");
    assert_eq!(row(&status, "node-1").members, ["node-1", "node-2"]);
    let policies: Value = serde_json::from_str(&test.kubectl(&["get", "networkpolicies", "--output=json"])?)?;
    let [policy] = &policies["items"].as_array().unwrap()[..] else { panic!("{policies}") };
    let uid = test.kubectl(&["get", "benchmarkrun", "pair", "--output=jsonpath={.metadata.uid}"])?;
    let own_pods = json!({"podSelector": {"matchLabels": {"gpuassay.dev/run-uid": uid}}});
    let only_each_other =
        json!({"podSelector": own_pods["podSelector"], "policyTypes": ["Ingress"], "ingress": [{"from": [own_pods]}]});
    assert_eq!(policy["spec"], only_each_other);
    assert_eq!(policy["metadata"]["ownerReferences"][0]["uid"], uid);
    let evidence = record(&test, &status, "node-1").await?.evidence.unwrap();
    let ran_on =
        evidence.reports().take(2).map(|it| it.results[0].measured.execution.as_ref().map(|it| (it.ranks, it.hosts)));
    assert_eq!(Vec::from_iter(ran_on.flatten()), [(Some(2), Some(2)), (Some(4), Some(2))]);
    for format in ["table", "json", "markdown", "junit", "html"] {
        let mut report = test.cluster.command(binary("kubectl-assay")?);
        let printed = report.args(["report", "pair", "--node=node-2", "-o", format, "-n", &test.namespace]).run()?;
        assert!(printed.contains("node-1, node-2") && printed.contains("NET/Socket"), "{printed}");
    }
    no_pod_is_left(&test).await
}

#[tokio::test]
async fn what_a_group_lacks_is_said_at_once_with_the_fix() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    let ends = async |name: &str, size, changes: Value, reason, words: &str| -> Result<()> {
        let status = run_to_end(&test, name, in_groups(&test, size, changes)).await?;
        assert_ends(&status, Verdict::NoVerdict, reason, words);
        Ok(())
    };
    ends("large", 4, json!({}), Reason::NoTargets, "groups.size is 4, and the run has only 2").await?;
    ends("unknown", 2, json!({"network": "roce"}), Reason::InvalidSpec, "its networks are infiniband, tcp").await?;
    let without_mpi = launched("MPI", AGENT_IMAGE, &["all_reduce_perf"]);
    ends("launcher", 2, without_mpi, Reason::MissingLauncher, "has no mpirun on its PATH").await?;
    for node in &test.nodes {
        node.set_resource("example.com/rdma", 1).await?;
    }
    ends("rdma", 2, json!({"network": "infiniband"}), Reason::NetworkUnusable, "no RDMA device in /dev/infiniband")
        .await?;
    no_pod_is_left(&test).await
}

#[tokio::test]
async fn two_nodes_under_the_least_bandwidth_fail_the_fabric_check_and_neither_is_blamed() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    let status = run_to_end(&test, "two", of_fabric(&test, json!({"fabric": {"minBandwidth": "900 TB/s"}}))).await?;
    assert_ends(&status, Verdict::Fail, Reason::FabricFault, "Ambiguous: node-1, node-2 had no good test");
    assert_eq!(status.counts.failed, 0);
    assert!(test.kubectl(&["get", "benchmarkrun", "two"])?.contains("Ambiguous(node-1,node-2)"));
    let mut report = test.cluster.command(binary("kubectl-assay")?);
    let page = String::from_utf8(report.args(["report", "two", "-o", "html", "-n", &test.namespace]).output()?.stdout)?;
    assert!(page.contains("<title>node-1 with node-2: "), "{page}");
    no_pod_is_left(&test).await
}

#[test]
fn with_no_kubernetes_a_node_that_tc_slows_is_named() -> Result<()> {
    let network = Network::new(4)?;
    [0, 1, 3].into_iter().try_for_each(|from| network.slow(from, 2, 30))?;
    assert_eq!(network.check()?, "1 Node[2]");
    Ok(())
}
