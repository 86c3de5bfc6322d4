//! The commands that talk to a cluster, which they find as kubectl does.

mod client;
pub mod follow;
pub mod nodes;
mod oidc;
mod proxy;
pub mod report;
pub mod run;
pub mod slo;

use std::{env, fmt::Debug, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use assay_crds::{BenchmarkRun, tenant_slo::TenantSLO};
use kube::{
    Api, Client, Config, Resource,
    api::ListParams,
    config::{self, KubeConfigOptions, Kubeconfig},
    core::NamespaceResourceScope,
};
use serde::de::DeserializeOwned;

/// The client retries for minutes by itself, and a person is waiting.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Cluster")]
#[group(skip)]
pub struct Options {
    /// The namespace; by default the context's
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long)]
    pub context: Option<String>,
    /// The kubeconfig file; by default $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

pub struct Connection {
    pub client: Client,
    pub namespace: String,
    /// The flags that make another command reach the same place.
    pub flags: String,
}

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

impl Options {
    /// `own_namespace` is a manifest's.
    pub async fn connect(&self, own_namespace: Option<&str>) -> Result<Connection> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await.map_err(|error| anyhow!("no cluster is configured: {error}"))?,
        };
        let namespace = self.namespace.as_deref().or(own_namespace).unwrap_or(&config.default_namespace).to_owned();
        // With no kubeconfig, this is a pod, and the API server is in its own network.
        let proxy = match self.read_cluster() {
            Some(cluster) => {
                proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url, |name| env::var(name).ok())?
            }
            None => None,
        };
        let client = client::build(self, config, proxy.as_ref())?;
        let flags = shlex::try_join(["-n", &namespace].into_iter().chain(self.flags().iter().map(String::as_str)))?;
        Ok(Connection { client, namespace, flags })
    }

    /// The flags that make kubectl reach the same cluster.
    fn flags(&self) -> Vec<String> {
        let context = self.context.iter().map(|context| ["--context".to_owned(), context.clone()]);
        let kubeconfig = self.kubeconfig.iter().map(|path| ["--kubeconfig".to_owned(), path.display().to_string()]);
        context.chain(kubeconfig).flatten().collect()
    }

    fn read_context(&self) -> Option<(Kubeconfig, config::Context)> {
        let kubeconfig = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).ok()?;
        let name = self.context.as_ref().or(kubeconfig.current_context.as_ref())?;
        let context = kubeconfig.contexts.iter().find(|context| context.name == *name)?.context.clone()?;
        Some((kubeconfig, context))
    }

    fn read_cluster(&self) -> Option<config::Cluster> {
        let (kubeconfig, context) = self.read_context()?;
        kubeconfig.clusters.into_iter().find(|cluster| cluster.name == context.cluster)?.cluster
    }

    /// The objects of a kind in the namespace, for completion.
    pub async fn names<K>(&self) -> Result<Vec<String>>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + DeserializeOwned + Debug,
    {
        let Connection { client, namespace, .. } = self.connect(None).await?;
        let all =
            request(Api::<K>::namespaced(client, &namespace).list_metadata(&ListParams::default().limit(500))).await?;
        Ok(all.into_iter().filter_map(|object| object.metadata.name).collect())
    }
}

impl Connection {
    /// The same cluster, in another namespace.
    pub fn within(&self, namespace: &str) -> Self {
        let flags = self.flags.replacen(&format!("-n {}", self.namespace), &format!("-n {namespace}"), 1);
        Self { client: self.client.clone(), namespace: namespace.to_owned(), flags }
    }

    fn slos(&self) -> Api<TenantSLO> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn runs(&self) -> Api<BenchmarkRun> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }
}

/// One request, with a deadline and the API server's own words for a refusal.
pub async fn request<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match tokio::time::timeout(REQUEST_TIMEOUT, call).await.context("the API server did not answer in 30 seconds")? {
        Ok(answer) => Ok(answer),
        Err(kube::Error::Api(status)) if status.code == 404 && !status.message.contains('"') => {
            Err(anyhow!("the cluster lacks a kind of gpu-assay: install or upgrade the gpu-assay chart"))
        }
        Err(kube::Error::Api(status)) if status.is_already_exists() => Err(anyhow!(
            "{}. A run is measured once: delete it, give another name, or use generateName in the manifest",
            status.message
        )),
        Err(kube::Error::Api(status)) => Err(anyhow!("{}", status.message)),
        Err(kube::Error::SerdeError(error)) => {
            Err(anyhow!("the cluster's answer cannot be read; upgrade kubectl-assay: {error}"))
        }
        // Only the chain of causes says whether it was the proxy, the name or the certificate.
        Err(kube::Error::Service(error)) => {
            Err(anyhow!("cannot reach the cluster: {:#}", anyhow::Error::from_boxed(error)))
        }
        Err(error) => Err(anyhow!("cannot reach the cluster: {error}")),
    }
}

pub fn is_object_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.');
    name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed)
}
