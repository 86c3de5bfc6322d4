//! The resource names and node labels by which vendors and clouds show GPUs.

use std::collections::BTreeMap;

use assay_report::Sharing;

pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
const OTHER_GPUS: [&str; 2] = ["amd.com/gpu", "gpu.intel.com/"];
/// These are there before any driver or device plugin is.
const GPU_LABELS: [&str; 9] = [
    "nvidia.com/gpu.present",
    "nvidia.com/gpu.count",
    "nvidia.com/gpu.product",
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/pci-0302_10de.present",
    "feature.node.kubernetes.io/amd-gpu",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-count",
    "kubernetes.azure.com/accelerator",
];

/// What a node's labels say of its GPUs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discovery {
    /// NVIDIA's feature discovery found a GPU.
    pub is_labelled: bool,
    /// That, or anybody else did.
    pub shows_a_gpu: bool,
    pub sharing: Sharing,
    pub replicas: u16,
    pub driver_version: Option<Box<str>>,
}

impl Discovery {
    pub fn of(labels: &BTreeMap<String, String>) -> Self {
        let label = |key: &str| labels.get(key).map(String::as_str);
        Self {
            is_labelled: label("nvidia.com/gpu.present") == Some("true") || label("nvidia.com/gpu.count").is_some(),
            shows_a_gpu: GPU_LABELS.into_iter().filter_map(label).any(|value| !matches!(value, "" | "0" | "false")),
            sharing: match label("nvidia.com/gpu.sharing-strategy") {
                Some("mps") => Sharing::Mps,
                Some("time-slicing") => Sharing::TimeSlicing,
                _ => Sharing::Exclusive,
            },
            replicas: label("nvidia.com/gpu.replicas").and_then(|replicas| replicas.parse().ok()).unwrap_or(1),
            driver_version: label("nvidia.com/cuda.driver-version.full").map(Into::into),
        }
    }
}

/// A whole GPU, a share of one or a MIG slice.
pub fn is_nvidia_gpu(resource: &str) -> bool {
    resource.starts_with(NVIDIA_GPU) || resource.starts_with("nvidia.com/mig-")
}

pub fn is_gpu(resource: &str) -> bool {
    is_nvidia_gpu(resource) || OTHER_GPUS.iter().any(|name| resource.starts_with(name))
}
