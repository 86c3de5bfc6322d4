//! One node from the day it joins: accepted, measured when idle, caught drifting, wrong, broken down, and released.

use anyhow::{Context, Result, ensure};
use assay_crds::{
    NodeVerdict,
    benchmark_run::RunStatus,
    node_verdict::NodeHealth,
    outcome::{Reason, Verdict},
};
use assay_e2e::objects::{merge, object};
use assay_e2e::runs::*;
use assay_e2e::{Needs, OPERATOR_NAMESPACE, Run, Test, tool};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::{Value, json};

use super::support::*;
use crate::cli::shell::{Shell, assert_says};

const UNACCEPTED: &str = "startup-taint.cluster-autoscaler.kubernetes.io/unaccepted";
const FAILED: &str = "Fail:example.com/failed";
const WRONG: &str = "speed.gemm=645,gpu1.fault=flip,gpu1.in=gemm,gpu1.after=drain";
const BROKEN: &str = "speed.gemm=645,fault=error,in=gemm";

/// The first node lives the life, and the second stays healthy beside it.
struct Life<'a> {
    test: &'a Test,
    shell: Shell<'a>,
    name: &'static str,
    nights: i64,
}

#[tokio::test]
async fn a_node_goes_through_its_whole_life() -> Result<()> {
    let test = Test::start_trusted(Needs::WholeCluster).await?;
    let actions = json!({
        "enabled": true, "taint": true, "maxFailed": "50%", "condition": true,
        "taintKey": "example.com/failed", "removeTaints": [UNACCEPTED],
    });
    test.cluster.install_chart(&json!({"nodeActions": actions}))?;
    let mut life = Life { test: &test, shell: Shell::new(&test)?, name: test.nodes[0].name, nights: 0 };
    life.joins_tainted_and_is_let_in().await?;
    life.is_measured_when_idle().await?;
    life.drifts_and_is_caught().await?;
    life.gives_wrong_results().await?;
    life.is_looked_into_and_released().await?;
    life.breaks_down().await?;
    life.fails_beside_a_busy_node_and_is_made_again().await?;
    test.forget_verdicts()?;
    life.condition("").await
}

/// A guide's schedule with one small product in the place of its suite. The stand-in gives it the speed that it is set to.
fn small(mut schedule: Value, changes: Value) -> String {
    merge(&mut schedule, json!({"spec": {"template": {"spec": work()}}}));
    merge(&mut schedule, changes);
    schedule.to_string()
}

fn work() -> Value {
    json!({
        "suite": null,
        "gpus": {"expected": 2},
        "benchmarks": [{"name": "gemm", "gemm": {"size": 128}}],
        "budgets": [{"benchmark": "gemm", "metric": "throughput", "min": "100 TFLOP/s"}],
        "sampling": {"warmup": "0s", "repeats": 3},
    })
}

impl Life<'_> {
    async fn health(&self) -> Result<NodeHealth> {
        Ok(Api::<NodeVerdict>::namespaced(self.test.client.clone(), OPERATOR_NAMESPACE).get(self.name).await?.spec)
    }

    async fn marked(&self, marks_of_the_node: &str) -> Result<()> {
        marks(self.test, [marks_of_the_node, "Pass:"]).await
    }

    async fn condition(&self, expected: &str) -> Result<()> {
        let own = r#"-o=jsonpath={range .status.conditions[?(@.type=="GPUAssayFailed")]}{.status} {.reason}{end}"#;
        shows(self.test, &["get", "node", self.name, own], expected).await
    }

    /// The next run of the nightly schedule, with the node's stand-in set so.
    async fn night(&mut self, settings: &str) -> Result<RunStatus> {
        install_driver(&self.test.nodes[0], settings)?;
        self.nights += 1;
        finished(self.test, &miss(self.test, "nightly", 60 - self.nights)?).await
    }

    fn assay(&self, code: i32, command: &str) -> Result<String> {
        let [printed, _] = self.shell.expect(code, &format!("assay {}", command.replace("NODE", self.name)))?;
        Ok(printed)
    }

    async fn joins_tainted_and_is_let_in(&self) -> Result<()> {
        let test = self.test;
        let [acceptance] = guide("accept-new-nodes")?;
        test.apply(&small(acceptance, json!({"spec": {"triggers": {"batchWindow": "1s", "deadline": "2s"}}})))?;
        test.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "bsched/acceptance"])?;
        for node in &test.nodes {
            install_driver(node, "speed.gemm=700")?;
            node.taint(UNACCEPTED).await?;
            node.label("pool", "h100").await?;
        }
        test.nodes[0].set_gpus(2).await?;
        marks(test, ["Pass:", &format!(":{UNACCEPTED}")]).await?;
        self.condition("False Passed").await?;

        // The other has no device plugin yet.
        let blocked = "-o=jsonpath={..blockedNodes[*].name} {..blockedNodes[*].reason} {..overdueNodes}";
        shows(test, &["get", "bsched/acceptance", blocked], &format!("{} NoDevice 1", test.nodes[1].name)).await?;
        let late = ["get", "brun", "-l=gpuassay.dev/trigger=Deadline", "-o=jsonpath={.items[-1:].status.reason}"];
        shows(test, &late, "NoDevice").await?;
        test.nodes[1].set_gpus(2).await?;
        self.marked("Pass:").await?;
        test.kubectl(&["delete", "bsched/acceptance"]).map(drop)
    }

    async fn is_measured_when_idle(&self) -> Result<()> {
        let test = self.test;
        let tenant = test.neighbour().await?;
        occupy(&tenant, "training", self.name)?;
        let [_, idle] = guide("nightly")?;
        test.apply(&small(idle, json!({"spec": {"triggers": {"nodeIdle": {"olderThan": "1s"}}}})))?;
        let runs_on = |node: &str| {
            test.kubectl(&[
                "get",
                "brun",
                &format!("-l=gpuassay.dev/node={node}"),
                "-o=jsonpath={.items[*].status.verdict}",
            ])
        };
        let passes_on = async |node: &str| {
            test.eventually("a run on the idle node", async || {
                ensure!(runs_on(node)?.contains("Pass"), "none has passed");
                Ok(())
            })
            .await
        };
        passes_on(test.nodes[1].name).await?;
        assert_eq!(runs_on(self.name)?, "");
        let fleet = self.shell.json(2, "assay fleet --stale-after 1ms")?;
        let own = fleet["nodes"].as_array().context("no nodes")?.iter().find(|node| node["name"] == self.name);
        let own = own.context("it is not listed")?;
        assert!(own["state"] == "Stale" && own["pods"].to_string().contains("/training"), "{own}");

        tenant.kubectl(&["delete", "pod/training", "--grace-period=1"])?;
        passes_on(self.name).await?;
        test.kubectl(&["delete", "bsched/idle", "--cascade=foreground"])?;
        no_pod_is_left(test).await
    }

    async fn drifts_and_is_caught(&mut self) -> Result<()> {
        let [nightly, _] = guide("nightly")?;
        self.test.apply(&small(nightly, json!({})))?;
        assert_eq!(self.night("speed.gemm=700").await?.verdict, Some(Verdict::Pass));
        let upgraded = self.night("speed.gemm=672,driver=580.99").await?;
        assert_says(&row(&upgraded, self.name).message, "the driver version was 580.95.05 and is 580.99");
        assert_ends(
            &self.night("speed.gemm=645,driver=580.99").await?,
            Verdict::Fail,
            Reason::Regression,
            "the first of its series",
        );
        self.marked(FAILED).await?;
        self.condition("True Regression").await?;
        let history = self.assay(1, "history NODE")?;
        assert_says(&history, "gemm on all 2 GPUs has been slow since");
        assert_says(&history, "Just before, the driver changed from 580.95.05 to 580.99");

        // Once that is accepted, the next night does not taint it again.
        assert_says(&self.assay(0, "release NODE --reason=accepted")?, "no verdict until it is measured again");
        self.marked(":").await?;
        assert_says(&row(&self.night("speed.gemm=645").await?, self.name).message, "starts a new baseline");
        self.marked("Pass:").await
    }

    async fn gives_wrong_results(&mut self) -> Result<()> {
        assert_ends(&self.night(WRONG).await?, Verdict::Fail, Reason::WrongResult, "GPU 1");
        assert_ends(&self.night("speed.gemm=645").await?, Verdict::Pass, Reason::Passed, "Still failed: 1.");
        self.marked(FAILED).await?;
        assert_says(&self.assay(0, "recheck NODE")?, "Cleared: WrongResult");
        self.marked("Pass:").await?;

        self.night(WRONG).await?;
        install_driver(&self.test.nodes[0], "speed.gemm=645")?;
        assert_says(&self.assay(1, "recheck NODE")?, "is replaced, since it has failed so before");
        self.marked(FAILED).await
    }

    async fn is_looked_into_and_released(&self) -> Result<()> {
        let test = self.test;
        assert_says(&self.assay(1, "fleet")?, "GPU nodes: 1 failed, 1 healthy.");
        assert_says(&self.shell.expect(0, "__complete assay history ")?[0], self.name);
        self.assay(0, "evidence NODE --file=ticket.tar.gz")?;
        assert_says(
            &self.shell.expect(2, &format!("assay evidence {} --file=ticket.tar.gz", self.name))?[1],
            "File exists",
        );
        let packed = tool("tar").args(["-xzOf", "ticket.tar.gz"]).current_dir(&self.shell.folder).run()?;
        let serial = self.health().await?.failures[0].cards[0].serial.clone().context("no serial")?;
        assert!(packed.contains(&*serial) && packed.contains("eccErrors") && packed.contains("<!DOCTYPE html>"));
        assert!(!packed.contains(test.nodes[1].name) && !packed.contains(&test.namespace));

        let release =
            |by: &str| object("NodeRelease", "own", json!({"node": self.name, "reason": "r", "requestedBy": by}));
        assert_says(&test.apply(&release("another").to_string()).unwrap_err().to_string(), "your own user name");
        let user = test.kubectl(&["auth", "whoami", "-o=jsonpath={.status.userInfo.username}"])?;
        test.apply(&release(&user).to_string())?;
        test.kubectl(&["wait", "--for=condition=Stalled", "--timeout=2m", "noderelease/own"])?;
        assert_eq!(self.health().await?.outcome.verdict, Verdict::Fail);

        self.assay(0, "release NODE --reason=reseated")?;
        self.marked("Pass:").await?;
        assert_says(&self.assay(0, "history NODE")?, &format!("released from WrongResult: reseated (by {user})"));
        Ok(())
    }

    async fn breaks_down(&mut self) -> Result<()> {
        assert_eq!(row(&self.night(BROKEN).await?, self.name).verdict, Some(Verdict::NoVerdict));
        self.marked(":").await?;
        self.condition("Unknown DeviceError").await?;
        assert_ends(&self.night(BROKEN).await?, Verdict::Fail, Reason::DeviceError, "it has broken down again");
        self.marked(FAILED).await?;
        let metric = format!(r#"gpuassay_node_breakdowns{{node="{}"}} 2"#, self.name);
        assert_says(&self.test.cluster.leader()?.get("/metrics")?, &metric);
        self.night("speed.gemm=645").await?;
        self.marked("Pass:").await
    }

    async fn fails_beside_a_busy_node_and_is_made_again(&self) -> Result<()> {
        let test = self.test;
        occupy(test, "training", test.nodes[1].name)?;
        install_driver(&test.nodes[0], WRONG)?;
        let mut spec = json!({"nodes": {"selector": {}}, "recordNodeVerdict": true});
        merge(&mut spec, work());
        create(test, "unfinished", spec)?;
        self.marked(FAILED).await?;
        test.kubectl(&["delete", "brun/unfinished"])?;

        let nodes = Api::<Node>::all(test.client.clone());
        let mut again = nodes.get(self.name).await?;
        again.metadata.resource_version = None;
        again.metadata.labels.get_or_insert_default().remove("gpuassay.dev/verdict");
        again.spec.get_or_insert_default().taints = None;
        nodes.delete(self.name, &Default::default()).await?;
        let uid = nodes.create(&Default::default(), &again).await?.metadata.uid.context("no UID")?;
        self.marked(FAILED).await?;
        assert_eq!(self.health().await?.node_uid, uid.as_str());
        Ok(())
    }
}
