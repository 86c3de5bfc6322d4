//! What the operator keeps of a node.

use std::collections::BTreeMap;

use assay_report::Sharing;
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Node, Taint},
    apimachinery::pkg::api::resource::Quantity,
};

use super::labels::Labels;
use crate::runtime::cache::View;

pub(super) const GROUP: &str = "";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeView {
    pub name: String,
    pub uid: String,
    pub created_at: Timestamp,
    pub boot_id: Option<String>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    /// Since when the kubelet has not said that it is ready; `None` while it does.
    pub unready_since: Option<Timestamp>,
    /// Its allocatable processors, in whole cores.
    pub cores: u16,
    /// The allocatable count of each extended resource.
    pub resources: BTreeMap<String, u16>,
    /// The same with the devices that the plugin calls unhealthy.
    pub capacity: BTreeMap<String, u16>,
}

impl View for NodeView {
    type Source = Node;

    fn of(node: Node) -> Self {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let ready = status.conditions.into_iter().flatten().find(|condition| condition.type_ == "Ready");
        let is_ready = ready.as_ref().is_some_and(|condition| condition.status == "True");
        let since =
            ready.and_then(|condition| condition.last_transition_time).or(node.metadata.creation_timestamp.clone());

        Self {
            name: node.metadata.name.unwrap_or_default(),
            uid: node.metadata.uid.unwrap_or_default(),
            created_at: node.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            boot_id: status.node_info.map(|info| info.boot_id).filter(|id| !id.is_empty()),
            labels: node.metadata.labels.unwrap_or_default().into(),
            taints: spec.taints.unwrap_or_default(),
            cordoned: spec.unschedulable == Some(true),
            unready_since: (!is_ready).then(|| since.map(|time| time.0).unwrap_or_default()),
            cores: status.allocatable.as_ref().and_then(|all| whole_cores(&all.get("cpu")?.0)).unwrap_or(0),
            resources: extended(status.allocatable),
            capacity: extended(status.capacity),
        }
    }

    fn group(&self) -> &str {
        GROUP
    }
}

/// The API server writes processors as whole cores, or as thousandths.
fn whole_cores(cpu: &str) -> Option<u16> {
    cpu.strip_suffix('m')
        .map_or_else(|| cpu.parse().ok(), |milli| u16::try_from(milli.parse::<u32>().ok()? / 1000).ok())
}

fn extended(resources: Option<BTreeMap<String, Quantity>>) -> BTreeMap<String, u16> {
    let extended = resources.into_iter().flatten().filter(|(name, _)| name.contains('/'));
    // A count that does not parse is a large one, such as `1k`.
    extended.map(|(name, count)| (name, count.0.parse().unwrap_or(u16::MAX))).collect()
}

impl NodeView {
    /// How many it has of a resource, healthy or not.
    pub fn installed(&self, resource: &str) -> u16 {
        self.capacity.get(resource).copied().unwrap_or(0).max(self.offered(resource))
    }

    pub fn offered(&self, resource: &str) -> u16 {
        self.resources.get(resource).copied().unwrap_or(0)
    }

    /// Whether it has, or should have, this resource. A node whose device plugin died is still a GPU node.
    pub fn is_gpu_node(&self, resource: &str) -> bool {
        let offers_another = || self.gpus_of_any_kind() > 0;
        let labelled = self.label("gpu.present") == Some("true") || self.label("gpu.count").is_some();
        self.offered(resource) > 0
            || (!offers_another()
                && (self.resources.contains_key(resource) || (resource == "nvidia.com/gpu" && labelled)))
    }

    pub fn has_gpus(&self) -> bool {
        self.gpus_of_any_kind() > 0 || self.is_gpu_node("nvidia.com/gpu")
    }

    /// Whole GPUs, shares and MIG slices together.
    pub fn gpus_of_any_kind(&self) -> u32 {
        let is_gpu = |name: &str| name.starts_with("nvidia.com/gpu") || name.starts_with("nvidia.com/mig-");
        self.resources.iter().filter(|(name, _)| is_gpu(name)).map(|(_, count)| u32::from(*count)).sum()
    }

    pub fn driver_version(&self) -> Option<&str> {
        self.label("cuda.driver-version.full")
    }

    pub fn sharing(&self, resource: &str) -> Sharing {
        match self.label("gpu.sharing-strategy") {
            Some("mps") => Sharing::Mps,
            Some("time-slicing") => Sharing::TimeSlicing,
            _ if resource.ends_with(".shared") || self.replicas() > 1 => Sharing::TimeSlicing,
            _ => Sharing::Exclusive,
        }
    }

    /// As how many shares each GPU is offered.
    pub fn replicas(&self) -> u16 {
        self.label("gpu.replicas").and_then(|replicas| replicas.parse().ok()).unwrap_or(1).max(1)
    }

    /// A label of NVIDIA's GPU feature discovery.
    fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(&format!("nvidia.com/{name}"))
    }
}
