//! What one end-to-end test holds: a namespace of its own on the shared cluster, and the nodes that it leased.

mod lease;
mod namespace;
mod node;

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource};
use serde_json::json;

use crate::{Cluster, Lifetime, OPERATOR_NAMESPACE, Run, SPARE_NODES, binary, repository, wait};
use lease::Lease;
pub use lease::Needs;
pub use node::Node;

/// One test's share of the cluster. Dropping it, also in a panic, deletes the namespace and restores what was leased.
pub struct Test {
    pub cluster: &'static Cluster,
    /// An administrator's client.
    pub client: Client,
    /// A fresh namespace, which enforces the Pod Security Standard `restricted`.
    pub namespace: String,
    /// The nodes that only this test uses. They start with no GPU and an empty driver folder.
    pub nodes: Vec<Node>,
    lease: Option<Lease>,
}

impl Test {
    /// Waits for what the test needs. The first call starts the cluster, or attaches to `ASSAY_CLUSTER`.
    pub async fn start(needs: Needs) -> Result<Self> {
        Self::start_in(needs, namespace::Kind::Tenant).await
    }

    /// As [`Test::start`], in one of the operator's trusted namespaces.
    pub async fn start_trusted(needs: Needs) -> Result<Self> {
        Self::start_in(needs, namespace::Kind::Trusted).await
    }

    async fn start_in(needs: Needs, kind: namespace::Kind) -> Result<Self> {
        let cluster = shared_cluster()?;
        let lease = Lease::acquire(needs).await?;
        let client = cluster.client().await?;
        let mut nodes = Vec::new();
        if lease.has_spare_nodes() {
            cluster.grow()?;
        }
        for name in lease.nodes().iter().chain(SPARE_NODES.iter().filter(|_| lease.has_spare_nodes())) {
            nodes.push(Node::record(cluster, &client, name).await?);
        }
        let namespace = namespace::create(&client, kind).await?;
        Ok(Self { cluster, client, namespace, nodes, lease: Some(lease) })
    }

    /// A second tenant's namespace, which has no node of its own. Drop it first.
    pub async fn neighbour(&self) -> Result<Self> {
        let namespace = namespace::create(&self.client, namespace::Kind::Tenant).await?;
        Ok(Self { cluster: self.cluster, client: self.client.clone(), namespace, nodes: Vec::new(), lease: None })
    }

    /// The objects of one kind in the test's namespace.
    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Runs kubectl in the test's namespace. The error holds all that it printed.
    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.cluster.command("kubectl").args(["--namespace", &self.namespace]).args(args).run()
    }

    /// As [`Test::kubectl`], with `manifests` as the file to read.
    pub fn kubectl_on(&self, args: &[&str], manifests: &str) -> Result<String> {
        self.cluster
            .command("kubectl")
            .args(["--namespace", &self.namespace])
            .args(args)
            .arg("-f=-")
            .run_with(manifests)
    }

    /// Applies manifests in the test's namespace. The error holds the API server's words.
    pub fn apply(&self, manifests: &str) -> Result<String> {
        self.kubectl_on(&["apply", "--server-side", "--force-conflicts"], manifests)
    }

    /// Limits how many of a resource, such as `pods`, the namespace may have. The ResourceQuota is named `quota`.
    pub fn limit(&self, resource: &str, count: u32) -> Result<()> {
        self.kubectl(&["create", "quota", "quota", &format!("--hard={resource}={count}")])?;
        self.kubectl(&["wait", "--for=jsonpath={.status.used}", "--timeout=2m", "quota/quota"]).map(drop)
    }

    /// Runs kubectl with these arguments when the result is dropped, to undo what is outside the test's namespace.
    pub fn afterwards(&self, arguments: &str) -> Afterwards<'_> {
        Afterwards { test: self, arguments: arguments.to_owned() }
    }

    /// Repeats `check` until it returns `Ok`, for up to two minutes. Its error should say what it saw.
    pub async fn eventually<T>(&self, what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        self.eventually_within(wait::PATIENCE, what, check).await
    }

    /// As [`Test::eventually`], with another limit.
    pub async fn eventually_within<T>(
        &self,
        limit: Duration,
        what: &str,
        check: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        let outcome = wait::until(limit, what, check).await;
        outcome.map_err(|error| anyhow!("{error:#}\n\nThe operator's log ends:\n{}", self.cluster.operator_log(40)))
    }

    /// Deletes the NodeVerdicts of its nodes, which are outside its namespace.
    pub fn forget_verdicts(&self) -> Result<()> {
        let names: Vec<&str> = self.nodes.iter().map(|node| node.name).collect();
        if !names.is_empty() {
            let delete = ["delete", "nodeverdicts", "--ignore-not-found", "--namespace", OPERATOR_NAMESPACE];
            self.cluster.kubectl(&[&delete[..], &names].concat())?;
        }
        Ok(())
    }

    async fn clean_up(&self) -> Result<()> {
        let client = self.cluster.client().await?;
        let deleted = namespace::delete(&client, &self.namespace).await;
        self.forget_verdicts()?;
        for node in &self.nodes {
            node.restore(&client).await?;
        }
        if self.lease.as_ref().is_some_and(Lease::has_spare_nodes) {
            self.cluster.shrink()?;
        }
        if self.lease.as_ref().is_some_and(Lease::is_whole_cluster) {
            self.cluster.install_rule_crd()?;
            self.cluster.install_chart(&json!({}))?;
        }
        deleted
    }
}

impl Drop for Test {
    fn drop(&mut self) {
        // The test's own runtime is blocked in this call, so the work gets a thread and a runtime of its own.
        let clean_up = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.clean_up());
        let outcome = std::thread::scope(|scope| scope.spawn(clean_up).join());
        if let Ok(Err(error)) = outcome {
            assert!(std::thread::panicking(), "cleaning up {}: {error:#}", self.namespace);
            eprintln!("cleaning up {}: {error:#}", self.namespace);
        }
    }
}

#[must_use]
pub struct Afterwards<'a> {
    test: &'a Test,
    arguments: String,
}

impl Drop for Afterwards<'_> {
    fn drop(&mut self) {
        let done = self.test.kubectl(&Vec::from_iter(self.arguments.split(' ')));
        assert!(done.is_ok() || std::thread::panicking(), "{done:?}");
    }
}

fn shared_cluster() -> Result<&'static Cluster> {
    static CLUSTER: LazyLock<Result<Cluster>> = LazyLock::new(|| {
        if let Some(folder) = std::env::var_os("ASSAY_CLUSTER") {
            return Cluster::attach(&repository().join(folder));
        }
        let cluster = Cluster::start(&binary("local-cluster")?, Lifetime::ThisProcess)?;
        cluster.deploy().context("deploying the operator")?;
        Ok(cluster)
    });
    CLUSTER.as_ref().map_err(|error| anyhow!("{error:#}"))
}
