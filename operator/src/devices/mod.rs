//! A node's GPUs, as one type, whatever hands them out.

mod device_plugin;
pub mod usage;
mod vendor;

use std::collections::BTreeMap;

use assay_report::Sharing;
use device_plugin::Resource;
use k8s_openapi::api::core::v1::NodeStatus;
use vendor::Discovery;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpus {
    /// Every extended resource, since a run may name any.
    resources: Box<[Resource]>,
    discovery: Discovery,
}

impl Gpus {
    pub fn of(labels: &BTreeMap<String, String>, status: &NodeStatus) -> Self {
        Self { resources: device_plugin::resources(status), discovery: Discovery::of(labels) }
    }

    /// How many of a resource pods can have.
    pub fn offered(&self, resource: &str) -> u16 {
        self.find(resource).map_or(0, |resource| resource.allocatable)
    }

    /// How many the node has of a resource, healthy or not.
    pub fn installed(&self, resource: &str) -> u16 {
        self.find(resource).map_or(0, |resource| resource.capacity.max(resource.allocatable))
    }

    /// Whole GPUs, shares and MIG slices together.
    pub fn offered_of_any_kind(&self) -> u32 {
        let gpus = self.resources.iter().filter(|resource| vendor::is_nvidia_gpu(&resource.name));
        gpus.map(|resource| u32::from(resource.allocatable)).sum()
    }

    /// Whether pods can have no GPU of any make here.
    pub fn are_none_offered(&self) -> bool {
        !self.resources.iter().any(|resource| resource.allocatable > 0 && vendor::is_gpu(&resource.name))
    }

    /// Whether the node has, or should have, this resource. One whose device plugin died still counts.
    pub fn should_offer(&self, resource: &str) -> bool {
        let is_announced =
            self.find(resource).is_some() || (resource == vendor::NVIDIA_GPU && self.discovery.is_labelled);
        self.offered(resource) > 0 || (is_announced && self.offered_of_any_kind() == 0)
    }

    /// Whether the node has GPUs that the built-in benchmarks are for.
    pub fn are_nvidias(&self) -> bool {
        self.offered_of_any_kind() > 0 || self.should_offer(vendor::NVIDIA_GPU)
    }

    /// Whether anything shows that the node has a GPU of any make, working or not.
    pub fn exist(&self) -> bool {
        self.discovery.shows_a_gpu || self.resources.iter().any(|resource| vendor::is_gpu(&resource.name))
    }

    pub fn sharing(&self, resource: &str) -> Sharing {
        match self.discovery.sharing {
            Sharing::Exclusive if resource.ends_with(".shared") || self.replicas() > 1 => Sharing::TimeSlicing,
            sharing => sharing,
        }
    }

    /// As how many shares each GPU is offered.
    pub fn replicas(&self) -> u16 {
        self.discovery.replicas.max(1)
    }

    pub fn driver_version(&self) -> Option<&str> {
        self.discovery.driver_version.as_deref()
    }

    /// Whether a pod that takes so many of a resource has every GPU of the node to itself.
    pub fn are_all_taken_by(&self, resource: &str, count: u16) -> bool {
        let takes_all = u32::from(count) >= self.offered_of_any_kind().max(1) && count >= self.installed(resource);
        takes_all && self.sharing(resource) == Sharing::Exclusive
    }

    fn find(&self, name: &str) -> Option<&Resource> {
        self.resources.iter().find(|resource| &*resource.name == name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::node;

    #[test]
    fn only_all_of_a_nodes_gpus_unshared_are_the_whole_node() {
        let whole = node("n", |_| ());
        let sliced = node("n", |node| node["metadata"]["labels"] = json!({"nvidia.com/gpu.replicas": "4"}));
        let one_unhealthy = node("n", |node| node["status"]["capacity"] = json!({"nvidia.com/gpu": "9"}));
        let cases = [(&whole, 8), (&whole, 7), (&sliced, 8), (&one_unhealthy, 8)];
        let taken = cases.map(|(node, count)| node.gpus.are_all_taken_by("nvidia.com/gpu", count));
        assert_eq!(taken, [true, false, false, false]);
    }
}
