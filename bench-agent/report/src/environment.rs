//! What was measured on: the facts that decide whether two reports can be compared.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Finite, Label, hardware::Link};

/// The node's GPUs and software. A value that could not be read is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Environment {
    /// The NVIDIA driver's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver_version: Option<Label>,
    /// The Linux kernel's release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_version: Option<Label>,
    /// The processor's model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_model: Option<Label>,
    /// The GPUs that were measured; none on the fallback backend.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub gpus: Vec<Gpu>,
}

/// One GPU or MIG slice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gpu {
    /// The index by which this report's series and answers name it.
    pub index: u16,
    /// Its UUID.
    pub uuid: Label,
    /// Its product name.
    pub model: Label,
    /// The MIG profile, if it is a slice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mig_profile: Option<Label>,
    /// The enforced power limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power_limit_watts: Option<Finite>,
    /// The power limit that the card comes with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_power_limit_watts: Option<Finite>,
    /// Its memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_mib: Option<u32>,
    /// The theoretical bandwidth of the whole card's memory, from its highest clock and its bus.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_gigabytes_per_second: Option<Finite>,
    /// The best PCIe link of this card in this slot; absent also where the host is attached by NVLink-C2C.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_link: Option<Link>,
    /// The NUMA node of the host memory that is nearest to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub numa_node: Option<u16>,
}

/// How a node hands out its GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Sharing {
    #[default]
    Exclusive,
    TimeSlicing,
    #[serde(rename = "MPS")]
    Mps,
}
