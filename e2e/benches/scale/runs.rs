//! One Standard run on every node, and an Indexed Job of the same pods.

use std::collections::HashSet;
use std::future::ready;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use assay_crds::benchmark_run::{Phase, RunStatus};
use assay_crds::names::RUN_LABEL;
use assay_crds::outcome::Verdict;
use assay_crds::{BenchmarkReport, BenchmarkRun};
use assay_e2e::objects::{merge, object};
use assay_report::transport::PLAN_VARIABLE;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::api::ListParams;
use kube::runtime::wait::{await_condition, conditions::is_job_completed};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::figures::{Comparison, mebibytes};
use crate::kubelet::Kubelet;
use crate::stage::{Stage, create, in_time};
use crate::{nodes, reports};

const NAMESPACE: &str = "fleet";
const POOL: &str = "h100";
/// As many as one reconcile has under way.
const CONCURRENT_REQUESTS: usize = 16;

pub struct Fleet<'a> {
    stage: &'a Stage,
    pub kubelet: Kubelet,
    pub size: usize,
}

impl<'a> Fleet<'a> {
    pub async fn create(stage: &'a Stage, size: usize) -> Result<Self> {
        stage.namespace(NAMESPACE).await?;
        let kubelet = Kubelet::start(stage, NAMESPACE)?;
        nodes::create_pool(stage, POOL, size, kubelet.port).await?;
        Ok(Self { stage, kubelet, size })
    }

    /// Also gives the most memory that the operator has held.
    pub async fn compare(&self) -> Result<(Comparison, u64)> {
        let pod = in_time("the first pod", self.rehearse("standard", 1, json!({}))).await?;
        let operator = self.stage.cluster.leader()?;
        self.stage.until_idle(&operator).await?;

        let meter = self.stage.meter()?;
        in_time("the Job", self.job(pod)).await?;
        let (baseline, _) = meter.finish(&format!("An Indexed Job of {} pods", self.size))?;

        self.stage.until_idle(&operator).await?;
        let (cpu_before, _) = operator.usage()?;
        let (took, writes) = self.run("timed").await?;
        let (cpu, peak) = operator.usage()?;
        println!("  the operator's peak memory so far: {}", mebibytes(peak));
        Ok((Comparison { size: self.size, operator: took, baseline, cpu: cpu - cpu_before, writes }, peak))
    }

    /// Runs the suite on every node at once. Returns the time until its last pod has gone, and the operator's writes.
    pub async fn run(&self, name: &str) -> Result<(Duration, usize)> {
        self.run_with(name, self.size, json!({})).await
    }

    /// As [`Self::run`], with other work and so many targets.
    pub async fn run_with(&self, name: &str, targets: usize, changes: Value) -> Result<(Duration, usize)> {
        let etcd_before = self.stage.etcd_size()?;
        let meter = self.stage.meter()?;
        self.start_on_all(name, changes).await?;
        let status = in_time("the run", self.passed(name, targets)).await?;
        let (took, writes) = meter.finish(&format!("The run {name} on {} nodes", self.size))?;

        let report = self.api::<BenchmarkReport>().get(&status.nodes[0].report).await?;
        ensure!(report.spec.clone().take_evidence()?.is_some(), "a report has no evidence");
        let status = serde_json::to_vec(&status)?.len();
        let report = serde_json::to_vec(&report)?.len();
        ensure!(status < 256 << 10, "the status takes {status} bytes");
        let etcd = self.stage.etcd_size()?;
        println!(
            "  status {} KiB, a stored report {} KiB, etcd from {etcd_before} to {etcd}",
            status >> 10,
            report >> 10
        );
        Ok((took, writes.len()))
    }

    pub fn api<K: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.stage.client.clone(), NAMESPACE)
    }

    /// A run whose budget every node misses. Prints the size of all its reports, as JSON.
    pub async fn fail_everywhere(&self) -> Result<()> {
        let budgets = json!([{"benchmark": "gemm", "metric": "throughput", "min": "900 TFLOP/s"}]);
        let meter = self.stage.meter()?;
        self.start_on_all("failing", json!({"budgets": budgets})).await?;
        let status = in_time("the failing run", self.finished("failing")).await?;
        ensure!(status.counts.failed as usize == self.size, "{:?}: {}", status.counts, status.message);
        meter.finish(&format!("A run that fails on {} nodes", self.size))?;

        let mut params = ListParams::default().labels(&format!("{RUN_LABEL}=failing")).limit(200);
        let mut bytes = 0;
        let mut plain = 0;
        loop {
            let page = self.api::<BenchmarkReport>().list(&params).await?;
            bytes += serde_json::to_vec(&page.items)?.len() as u64;
            plain += page.iter().filter(|report| report.spec.evidence.is_some()).count();
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                println!("  its reports take {}, and {plain} have their evidence plain", mebibytes(bytes));
                return Ok(());
            }
        }
    }

    pub async fn start_on_all(&self, name: &str, mut changes: Value) -> Result<()> {
        changes["nodes"] = json!({"selector": {"matchLabels": {nodes::POOL_LABEL: POOL}}, "maxConcurrent": "100%"});
        self.start_run(name, changes).await
    }

    async fn start_run(&self, name: &str, changes: Value) -> Result<()> {
        let mut spec = json!({"suite": "Standard", "sampling": {"warmup": "0s"}});
        merge(&mut spec, changes);
        create(&self.api::<BenchmarkRun>(), object("BenchmarkRun", name, spec)).await.map(drop)
    }

    /// A time counts only if every node passed.
    async fn passed(&self, name: &str, nodes: usize) -> Result<RunStatus> {
        let status = self.finished(name).await?;
        let all_passed = status.verdict == Some(Verdict::Pass) && status.counts.passed as usize == nodes;
        ensure!(all_passed, "{:?}: {}", status.counts, status.message);
        Ok(status)
    }

    /// Waits until the run has finished and no pod is left.
    pub async fn finished(&self, name: &str) -> Result<RunStatus> {
        let mut versions = watcher::watch_object(self.api::<BenchmarkRun>(), name).default_backoff().boxed();
        while let Some(version) = versions.next().await {
            let Ok(Some(run)) = version else { continue };
            if let Some(status) = run.status.filter(|status| status.phase == Phase::Finished) {
                self.no_pod_is_left().await?;
                return Ok(status);
            }
        }
        anyhow::bail!("the watch ended")
    }

    async fn no_pod_is_left(&self) -> Result<()> {
        self.kubelet.pods.clone().wait_for(|pods| *pods == 0).await?;
        Ok(())
    }

    /// A run on one node or group, which shows the pod that the operator makes and the plan that reports must answer.
    pub async fn rehearse(&self, work: &'static str, size: usize, mut changes: Value) -> Result<PodSpec> {
        let name = format!("{work}-rehearsal");
        changes["nodes"] = json!({"names": Vec::from_iter((0..size).map(|number| nodes::name(POOL, number)))});
        self.start_run(&name, changes).await?;
        let mut pods = watcher(self.api::<Pod>(), Default::default()).applied_objects().boxed();
        let spec = pods.try_next().await?.and_then(|pod| pod.spec).context("no pod")?;
        let plan = spec.containers[0].env.iter().flatten().find(|variable| variable.name == PLAN_VARIABLE);
        let plan = plan.and_then(|variable| variable.value.as_deref()).context("no plan")?;
        let reports = reports::for_plan(plan)?;
        println!("Each node hands in a report of {} KiB", reports[0].log_line.len() >> 10);
        self.kubelet.reports.insert(work, reports);
        self.passed(&name, 1).await?;
        Ok(spec)
    }

    /// Its pods take 8 GPUs each, so they need no affinity to land on a node each.
    async fn job(&self, pod: PodSpec) -> Result<()> {
        let template = json!({"spec": PodSpec { affinity: None, node_name: None, ..pod }});
        let spec = json!({"completionMode": "Indexed", "completions": self.size, "parallelism": self.size, "template": template});
        create(&self.api::<Job>(), json!({"metadata": {"name": "baseline"}, "spec": spec})).await?;

        let pods = self.api::<Pod>();
        let mut seen = HashSet::new();
        let succeeded =
            |pod: &Pod| pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Succeeded"));
        // Read on a task of its own, so that the watch does not fall behind while logs are fetched.
        let (sender, names) = futures::channel::mpsc::unbounded();
        let versions = watcher(pods.clone(), Default::default()).default_backoff().applied_objects();
        let done =
            versions.filter_map(move |pod| ready(pod.ok().filter(|pod| succeeded(pod) && seen.insert(pod.name_any()))));
        tokio::spawn(done.take(self.size).map(|pod| Ok(pod.name_any())).forward(sender));
        let collect = async |name: String| {
            ensure!(!pods.logs(&name, &Default::default()).await?.is_empty(), "{name} has no log");
            pods.delete(&name, &Default::default()).await?;
            Ok(())
        };
        names.map(Ok).try_for_each_concurrent(CONCURRENT_REQUESTS, collect).await?;
        await_condition(self.api(), "baseline", is_job_completed()).await?;
        self.no_pod_is_left().await
    }
}
