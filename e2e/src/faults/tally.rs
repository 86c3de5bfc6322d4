//! Keeps tenants' Jobs going through a test's faults, to show that the SLO counters count nothing twice.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use assay_rules::series::workloads::{JOBS, TENANT, WAITS};
use jiff::Timestamp;
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::Test;
use crate::objects::{job, object, pod};
use crate::wait::PATIENCE;

/// TenantSLOs count it as a GPU, by `e2e/manifests/values.yaml`. Runs do not, so they can still use the fallback.
const ACCELERATOR: &str = "example.com/accelerator";
/// A counter's first three scrapes read 0.
const SCRAPES: usize = 4;

/// Drop it before the test.
pub struct Tally {
    /// Nothing that counts happens to its Jobs during a fault, so its counts must be exact: one has completed, one
    /// waits throughout, and one runs throughout.
    steady: Test,
    /// Each has one Job that may end during a fault, and be missed. Alone, a miss cannot hide a double count.
    brief: Vec<Test>,
    counters: Counters,
    /// How often the running Job was evicted, and so waited again.
    evictions: u64,
}

/// What Prometheus would make of the leaders' counters: the sum of their increases.
#[derive(Default)]
struct Counters {
    last: HashMap<(Pid, String), u64>,
    increase: HashMap<String, u64>,
}

impl Tally {
    /// Returns once the steady tenant's Jobs are counted. The running one is on the test's first node.
    pub async fn open(test: &Test) -> Result<Self> {
        let mut tally =
            Self { steady: test.neighbour().await?, brief: Vec::new(), counters: Counters::default(), evictions: 0 };
        let steady = &tally.steady;
        let first = &test.nodes[0];
        tally.counters.start_for(steady).await?;
        first.set_resource(ACCELERATOR, 2).await?;
        let evictable = json!([{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "operator": "Exists", "tolerationSeconds": 0}]);
        let anywhere = json!({"template": {"spec": {"nodeSelector": null, "tolerations": evictable}}});
        start_job(steady, "completes", first.name, "true", json!({}))?;
        start_job(steady, "waits", "no-such-node", "true", json!({}))?;
        start_job(steady, "runs", first.name, "sleep 1d", anywhere)?;
        tally.counters.reach(steady, [3, 1]).await?;
        tally.until_running_on(first.name).await?;
        for other in &test.nodes[1..] {
            other.set_resource(ACCELERATOR, 1).await?;
        }
        Ok(tally)
    }

    /// Starts a Job that waits too long and ends at its deadline, a few seconds from now. Gives its namespace.
    pub async fn start_brief_job(&mut self) -> Result<String> {
        let tenant = self.steady.neighbour().await?;
        self.counters.start_for(&tenant).await?;
        start_job(&tenant, "brief", "no-such-node", "true", json!({"activeDeadlineSeconds": 3}))?;
        Ok(self.brief.push_mut(tenant).namespace.clone())
    }

    /// Reads the leader's counters, which a fault that ends it would take along.
    pub async fn read(&mut self) -> Result<()> {
        self.counters.reach(&self.steady, [0, 0]).await
    }

    /// Waits until the running Job, whose node was lost, has a pod on `node`.
    pub async fn until_moved_to(&mut self, node: &str) -> Result<()> {
        self.evictions += 1;
        self.until_running_on(node).await
    }

    async fn until_running_on(&self, node: &str) -> Result<()> {
        let running = ["get", "pods", "--selector=job-name=runs", "--field-selector=status.phase=Running", "-o=wide"];
        // Kubernetes leaves a deleted node's pods for a minute or more.
        self.steady
            .eventually_within(2 * PATIENCE, &format!("the Job to run on {node}"), async || {
                let pods = self.steady.kubectl(&running)?;
                ensure!(pods.contains(node), "{}", self.steady.kubectl(&["get", "pods", "-o=wide"])?);
                Ok(())
            })
            .await
    }

    /// Ends the running Job. By the time that it is counted, so is all that came before it.
    pub async fn settle(&mut self) -> Result<()> {
        self.counters.until_counting(&self.steady).await?;
        self.steady.kubectl(&["patch", "job", "runs", "-p", r#"{"spec": {"activeDeadlineSeconds": 1}}"#])?;
        let counted = async || {
            self.counters.scrape(&self.steady)?;
            ensure!(self.counters.sum(&self.steady, JOBS, "Deadline") > 0, "{:#?}", self.counters.increase);
            Ok(())
        };
        self.steady.eventually("the last Job to be counted", counted).await?;

        let steady = self.counters.of(&self.steady);
        let all = &self.counters.increase;
        let waits = 3 + self.evictions;
        ensure!(steady == [waits, 2], "{waits} waits and 2 Jobs were counted as {steady:?}: {all:#?}");
        let brief: Vec<_> = self.brief.iter().map(|tenant| self.counters.of(tenant)).collect();
        ensure!(brief.concat().iter().all(|count| *count <= 1), "single waits and Jobs were counted as {brief:?}");
        Ok(())
    }
}

fn start_job(tenant: &Test, name: &str, node: &str, script: &str, changes: Value) -> Result<String> {
    tenant.apply(&job(&pod(name, node, script, json!({ACCELERATOR: 1})), changes).to_string())
}

impl Counters {
    async fn start_for(&mut self, tenant: &Test) -> Result<()> {
        let objectives = json!([
            {"name": "queue", "target": 95, "queueTime": {"threshold": "1s"}},
            {"name": "jobs", "target": 95, "jobCompletion": {}},
        ]);
        tenant.apply(&object("TenantSLO", "slo", json!({"objectives": objectives})).to_string())?;
        self.until_counting(tenant).await
    }

    /// Events are dated to the second, so one in the second in which counting began may seem older, and be left out.
    async fn until_counting(&mut self, tenant: &Test) -> Result<()> {
        self.reach(tenant, [0, 0]).await?;
        let began = Timestamp::now().as_second();
        let is_later = async || (Timestamp::now().as_second() > began).then_some(()).context("not yet");
        tenant.eventually("the next second", is_later).await
    }

    async fn reach(&mut self, tenant: &Test, least: [u64; 2]) -> Result<()> {
        let check = async || {
            self.scrape(tenant)?;
            ensure!(self.of(tenant).iter().zip(least).all(|(count, least)| *count >= least), "{:?}", self.of(tenant));
            Ok(())
        };
        tenant.eventually(&format!("waits and Jobs to be counted, at least {least:?}"), check).await
    }

    /// Fails until the leader counts for `tenant`.
    fn scrape(&mut self, tenant: &Test) -> Result<()> {
        let leader = tenant.cluster.leader()?;
        let process = leader.process()?;
        for _ in 0..SCRAPES {
            let page = leader.get("/metrics")?;
            let samples: Vec<_> =
                page.lines().filter(|line| line.starts_with(WAITS) || line.starts_with(JOBS)).collect();
            ensure!(samples.iter().any(|sample| is_of(tenant, sample)), "the tenant has no series");
            for sample in samples {
                let (series, value) = sample.rsplit_once(' ').context("no value")?;
                let value: u64 = value.parse()?;
                let last = self.last.insert((process, series.to_owned()), value).filter(|last| *last <= value);
                *self.increase.entry(series.to_owned()).or_default() += value - last.unwrap_or(0);
            }
        }
        Ok(())
    }

    /// The tenant's waits and finished Jobs.
    fn of(&self, tenant: &Test) -> [u64; 2] {
        [WAITS, JOBS].map(|metric| self.sum(tenant, metric, ""))
    }

    fn sum(&self, tenant: &Test, metric: &str, result: &str) -> u64 {
        let wanted = |series: &str| series.starts_with(metric) && is_of(tenant, series) && series.contains(result);
        self.increase.iter().filter(|(series, _)| wanted(series)).map(|(_, count)| count).sum()
    }
}

fn is_of(tenant: &Test, series: &str) -> bool {
    series.contains(&format!("{TENANT}=\"{}\"", tenant.namespace))
}
