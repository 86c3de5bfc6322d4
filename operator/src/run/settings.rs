//! What the operator's owner decides about runs.

use assay_crds::benchmark_run::BenchmarkRunSpec;

use crate::attempt::network::{Network, TCP};

/// Runs have no pod template: these settings, and nothing in a run, choose the agent and its privileges.
#[derive(clap::Args, Clone, Debug, Default)]
#[group(id = "runs")]
#[command(next_help_heading = "BenchmarkRun")]
pub struct Settings {
    /// The image of bench-agent.
    #[arg(long, value_name = "IMAGE", default_value = concat!("localhost/gpu-assay/bench-agent:", env!("CARGO_PKG_VERSION")))]
    pub agent_image: String,
    /// When the agent's image is pulled.
    #[arg(long, value_name = "POLICY", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub agent_image_pull_policy: Option<String>,
    /// A Secret, in each run's namespace, with which to pull the agent's image. May be repeated.
    #[arg(long = "agent-image-pull-secret", value_name = "NAME")]
    pub agent_image_pull_secrets: Vec<String>,
    /// The PriorityClass of agent pods. It must have preemptionPolicy: Never.
    #[arg(long, value_name = "NAME")]
    pub agent_priority_class: Option<String>,
    /// The RuntimeClass of agent pods that take GPUs.
    #[arg(long, value_name = "NAME")]
    pub agent_runtime_class: Option<String>,
    /// A namespace whose runs may tolerate any taint, mount volumes and read Secrets. May be repeated.
    #[arg(long = "trusted-namespace", value_name = "NAMESPACE")]
    pub trusted_namespaces: Vec<String>,
    /// The key of a taint that runs in any namespace may tolerate. May be repeated.
    #[arg(long = "allowed-taint-key", value_name = "KEY")]
    pub allowed_taint_keys: Vec<String>,
    /// A network that groups and fabric checks may name, with the fields of the chart's networks as JSON. May be repeated.
    #[arg(long = "network", value_name = "NAME=JSON", value_parser = Network::parse)]
    pub networks: Vec<Network>,
    /// The key of a failed node's taint, in place of gpuassay.dev/verdict. Every agent pod tolerates it.
    #[arg(long, value_name = "KEY", value_parser = crate::node_verdict::own_taint_key, help_heading = "Node actions")]
    pub node_actions_taint_key: Option<String>,
}

impl Settings {
    /// The network that a spec names, if any.
    pub fn network_of(&self, spec: &BenchmarkRunSpec) -> Result<Option<Network>, String> {
        let Some(name) = &spec.network else { return Ok(None) };
        let found = self.networks.iter().find(|network| network.name == *name).cloned();
        found.or_else(|| (name == TCP).then(Network::tcp)).map(Some).ok_or_else(|| {
            let known: Vec<&str> = self.networks.iter().map(|it| it.name.as_str()).filter(|it| *it != TCP).collect();
            format!("the operator has no network {name}; its networks are {}", [&known[..], &[TCP]].concat().join(", "))
        })
    }

    pub fn trusts(&self, namespace: &str) -> bool {
        self.trusted_namespaces.iter().any(|trusted| trusted == namespace)
    }
}
