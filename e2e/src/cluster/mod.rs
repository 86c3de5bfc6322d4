//! A running local cluster, as seen from the host.

pub(crate) mod audit;
pub(crate) mod cgroups;
mod keeper;
mod lifecycle;
mod network;
pub(crate) mod outage;
mod spare;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

pub use audit::Write;
pub use keeper::keep;
pub use lifecycle::Lifetime;
pub use outage::Outage;

use crate::{Image, Run, tool};

pub const NODES: [&str; 2] = ["node-1", "node-2"];
/// Down, until [`Cluster::grow`].
pub const SPARE_NODES: [&str; 2] = ["node-3", "node-4"];
/// The address of all nodes in the cluster's private network. Pods reach host programs there.
pub const NODE_IP: &str = "10.200.0.1";
pub(crate) const API_PORT: u16 = 6443;
/// Starts the line, on standard output, that names the state folder once the cluster is ready.
pub(crate) const READY: &str = "ready: ";

/// A cluster is known by its state folder, which holds its credentials, configuration and logs.
#[derive(Clone, Debug)]
pub struct Cluster {
    folder: PathBuf,
}

impl Cluster {
    pub(crate) fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    /// The folder that every container of `node` sees, read-only, as `/usr/local/nvidia`.
    pub fn driver_folder(&self, node: &str) -> PathBuf {
        self.folder.join(node).join("nvidia")
    }

    /// Where the node's containerd looks for CDI specs.
    pub(crate) fn cdi_folder(&self, node: &str) -> PathBuf {
        self.folder.join(node).join("cdi")
    }

    pub(crate) fn containerd_socket(&self, node: &str) -> PathBuf {
        self.folder.join(node).join("containerd.sock")
    }

    pub(crate) fn ctr(&self, node: &str) -> Command {
        let mut ctr = tool("ctr");
        ctr.arg("--address").arg(self.containerd_socket(node)).arg("--namespace=k8s.io");
        ctr
    }

    /// An administrator's client. It belongs to the Tokio runtime that made it.
    pub async fn client(&self) -> Result<Client> {
        let kubeconfig = Kubeconfig::read_from(self.kubeconfig())?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        Ok(Client::try_from(config)?)
    }

    /// A command for the host that talks to this cluster, and keeps its caches in the state folder.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = tool(program);
        command.env("KUBECONFIG", self.kubeconfig());
        for cache in ["KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(cache, self.folder.join("cache"));
        }
        command
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.command("kubectl").args(args).run()
    }

    /// Runs Helm in the repository's root.
    pub fn helm(&self, args: &[&str]) -> Result<String> {
        self.command("helm").current_dir(crate::repository()).args(args).run()
    }

    /// Applies manifests. The error holds the API server's words.
    pub fn apply(&self, yaml: &str) -> Result<String> {
        self.command("kubectl").args(["apply", "--server-side", "-f", "-"]).run_with(yaml)
    }

    /// Loads an image on every node, and returns the digest of its layer.
    pub fn import(&self, image: &Image) -> Result<String> {
        // In the state folder, the files go with the cluster even if this process is killed.
        let scratch = tempfile::tempdir_in(&self.folder)?;
        let (archive, digest) = image.archive(scratch.path())?;
        for node in NODES.into_iter().chain(SPARE_NODES.into_iter().filter(|node| self.is_up(node))) {
            self.ctr(node).args(["images", "import"]).arg(&archive).run()?;
        }
        Ok(digest)
    }
}

pub(crate) fn check_takes_pods(node: &str, kubectl: impl Fn(&[&str]) -> Result<String>) -> Result<()> {
    let template = r#"jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}"#;
    let state = kubectl(&["get", "node", node, "-o", template])?;
    ensure!(state == "True", "readiness and taints: {state}");
    Ok(())
}
