//! What the operator's owner decides about runs.

use std::str::FromStr;

use assay_crds::benchmark_run::{BenchmarkRunSpec, Resources, Toleration};

use crate::network::{Network, TCP};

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
    /// The resources of each step of a run that sets no pod.resources, with that field's content as JSON.
    #[arg(long, value_name = "JSON", value_parser = |json: &str| serde_json::from_str::<Resources>(json))]
    pub agent_resources: Option<Resources>,
    /// A taint that every agent pod tolerates. May be repeated.
    #[arg(long = "agent-toleration", value_name = "KEY[=VALUE][:EFFECT]")]
    pub agent_tolerations: Vec<Toleration>,
    /// The user of agent pods: auto gives 65532 to those with a command's image, and none leaves all to the cluster.
    #[arg(long, value_name = "auto|none|UID", default_value = "auto")]
    pub agent_run_as_user: RunAsUser,
    /// A further group of agent pods, such as the one that owns the GPUs' device files. May be repeated.
    #[arg(long = "agent-supplemental-group", value_name = "GID")]
    pub agent_supplemental_groups: Vec<u32>,
    /// Makes no NetworkPolicy for the pods of groups and fabric checks.
    #[arg(long)]
    pub no_agent_network_policy: bool,
    /// Takes GPUs from device plugins only, and reads no ResourceSlice.
    #[arg(long)]
    pub no_dra: bool,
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
    #[arg(long, value_name = "KEY", value_parser = crate::taint_keys::own_taint_key, help_heading = "Node actions")]
    pub node_actions_taint_key: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RunAsUser {
    #[default]
    Auto,
    None,
    Fixed(u32),
}

impl FromStr for RunAsUser {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.parse()) {
            ("auto", _) => Ok(Self::Auto),
            ("none", _) => Ok(Self::None),
            (_, Ok(user @ 1..)) => Ok(Self::Fixed(user)),
            _ => Err("give auto, none, or a UID other than root's"),
        }
    }
}

impl Settings {
    /// The resources of a run's steps, if anybody has chosen them.
    pub fn resources_of<'a>(&'a self, spec: &'a BenchmarkRunSpec) -> Option<&'a Resources> {
        spec.pod.resources.as_ref().or(self.agent_resources.as_ref())
    }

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
