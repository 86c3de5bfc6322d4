//! A tenant with the `edit` role, the largest objects that it can make, and an operator under a memory limit.

use anyhow::{Context, Result, ensure};
use assay_crds::{names::RUN_UID_LABEL, outcome::Verdict};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config, Resource, core::Request};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::objects::{job, merge, object, pod};
use crate::runs::{run_to_end, short};
use crate::{Needs, RELEASE, Replica, Test};

const LIMIT_MIB: u64 = 256;

/// A tenant that may also make runs and schedules, and a neighbour that must not notice.
pub struct Tenant {
    pub own: Test,
    pub neighbour: Test,
    client: Client,
    operator: Replica,
}

impl Tenant {
    /// Takes the whole cluster, and gives it one replica of the operator with a limit of 256 MiB.
    pub async fn start() -> Result<Self> {
        let neighbour = Test::start(Needs::WholeCluster).await?;
        let limits = json!({"memory": format!("{LIMIT_MIB}Mi")});
        // With the cap on rules out of the way, which would spare the operator the largest of them.
        let slo = json!({"maxRuleKiBPerNamespace": 1 << 20});
        neighbour.cluster.install_chart(&json!({"replicas": 1, "resources": {"limits": limits}, "slo": slo}))?;
        let own = neighbour.neighbour().await?;
        for role in ["edit", &format!("{RELEASE}-benchmarkrun-editor")] {
            own.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user=tenant"])?;
        }
        let kubeconfig = Kubeconfig::read_from(own.cluster.kubeconfig())?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        config.auth_info.impersonate = Some("tenant".to_owned());
        Ok(Self { operator: own.cluster.leader()?, client: Client::try_from(config)?, own, neighbour })
    }

    /// Creates `count` objects, each made from its number.
    pub async fn create(&self, count: usize, make: impl Fn(usize) -> Value) -> Result<()> {
        let create = async |object: Value| {
            let types = serde_json::from_value::<kube::api::TypeMeta>(object.clone())?;
            let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(types)?);
            let request = Request::new(DynamicObject::url_path(&resource, Some(&self.own.namespace)));
            let request = request.create(&PostParams::default(), serde_json::to_vec(&object)?)?;
            let created = self.client.request_text(request).await;
            created.map(drop).with_context(|| format!("creating {}", object["metadata"]["name"]))
        };
        stream::iter(0..count).map(make).map(create).buffer_unordered(4).try_collect().await
    }

    /// The operator has served the neighbour and stayed up: as the objects came by its watches, and again after a
    /// restart, when they came in lists.
    pub async fn has_done_no_harm(&mut self) -> Result<()> {
        self.serves_the_neighbour("watched").await?;
        self.operator.signal(Signal::SIGKILL)?;
        let restarts = self.operator.restarts + 1;
        let restarted = async || {
            let leader = self.own.cluster.leader()?;
            ensure!(leader.restarts == restarts, "it has restarted {} times", leader.restarts);
            Ok(leader)
        };
        self.operator = self.own.eventually("the operator to restart", restarted).await?;
        self.serves_the_neighbour("listed").await
    }

    async fn serves_the_neighbour(&self, name: &str) -> Result<()> {
        let test = &self.neighbour;
        test.apply(&slo(name, [json!({"queueTime": {"threshold": "1m"}})]).to_string())?;
        // These series exist only once every pod and Job has been read.
        let series = format!("gpuassay_running_gpu_pods{{tenant_namespace=\"{}\"}}", test.namespace);
        let exported = async || self.metrics()?.contains(&series).then_some(()).context("there are none");
        test.eventually_within(std::time::Duration::from_mins(10), "the neighbour's series", exported).await?;
        test.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "tenantslo", name])?;
        // Such a run reads every pod that is on a node.
        let status = run_to_end(test, name, short(test, json!({"nodes": {"whenBusy": "Skip"}}))).await?;
        ensure!(status.verdict == Some(Verdict::Pass), "{status:#?}");

        // The kernel would end it at the limit, and then there is no process to ask.
        let (_, peak) = self.operator.usage()?;
        eprintln!("{name}: the operator's peak is {} MiB", peak >> 20);
        ensure!(peak >> 20 < LIMIT_MIB, "the operator has held {} MiB", peak >> 20);
        Ok(())
    }

    pub fn metrics(&self) -> Result<String> {
        self.operator.get("/metrics")
    }

    /// How many of the tenant's TenantSLOs have this reason for `Ready`, once all have one.
    pub async fn slos_with(&self, reason: &str) -> Result<usize> {
        let reasons = r#"-o=jsonpath={range .items[*]}[{.status.conditions[?(@.type=="Ready")].reason}]{end}"#;
        let count = async || {
            let reasons = self.own.kubectl(&["get", "tenantslos", reasons])?;
            ensure!(!reasons.contains("[]"), "{} have no reason yet", reasons.matches("[]").count());
            Ok(reasons.matches(&format!("[{reason}]")).count())
        };
        self.own.eventually_within(std::time::Duration::from_mins(10), "every TenantSLO's status", count).await
    }
}

impl Drop for Tenant {
    /// The harness lists a namespace's pods again and again as it deletes them, which is too much for so many.
    fn drop(&mut self) {
        let pods = format!("/api/v1/namespaces/{}/pods?gracePeriodSeconds=0", self.own.namespace);
        // The API server gives each request a minute. What is left after these is the harness's to report.
        _ = (0..10).any(|_| self.own.cluster.kubectl(&["delete", "--raw", &pods]).is_ok());
    }
}

/// A TenantSLO with an objective for each of these indicators.
pub fn slo(name: &str, indicators: impl IntoIterator<Item = Value>) -> Value {
    let objective = |(number, mut objective): (usize, Value)| {
        merge(&mut objective, json!({"name": format!("o{number}"), "target": 99}));
        objective
    };
    object(
        "TenantSLO",
        name,
        json!({"objectives": indicators.into_iter().enumerate().map(objective).collect::<Vec<_>>()}),
    )
}

/// A TenantSLO whose 40 selectors all have these matchers.
pub fn slo_matching(name: &str, matchers: &str) -> Value {
    let ratio = json!({"ratio": {"bad": format!("b{{{matchers}}}"), "total": format!("t{{{matchers}}}")}});
    slo(name, vec![ratio; 20])
}

/// A pod that asks for a GPU and is never scheduled.
pub fn waiting_pod(name: &str, script: &str) -> Value {
    let mut pod = pod(name, "no-such-node", script, json!({"nvidia.com/gpu": 1}));
    pod["spec"]["schedulerName"] = "none".into();
    pod
}

pub fn suspended_job(name: &str, script: &str) -> Value {
    job(&waiting_pod(name, script), json!({"suspend": true}))
}

/// Gives a pod the label of an agent pod.
pub fn as_agent(mut pod: Value) -> Value {
    pod["metadata"]["labels"] = json!({RUN_UID_LABEL: "none"});
    pod
}

/// Gives an object 700 KB of managedFields, in chains of maps that are deeper than a JSON parser goes by default.
pub fn with_deep_fields(mut object: Value) -> Value {
    let chain = (0..200).fold(json!({}), |inner, _| Value::Object([("f:a".to_owned(), inner)].into_iter().collect()));
    let fields: serde_json::Map<_, _> = (0..400).map(|number| (format!("f:{number}"), chain.clone())).collect();
    let entry = json!({
        "manager": "tenant",
        "operation": "Update",
        "apiVersion": object["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    });
    object["metadata"]["managedFields"] = json!([entry]);
    object
}
