//! The hardware and software of a node, as far as a change of them can explain a change of speed.

use std::fmt;

use assay_report::{Finite, Gpu, Label};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The hardware and software of a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Machine {
    /// The GPU driver's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver_version: Option<Label>,
    /// The Linux kernel's release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_version: Option<Label>,
    /// The version of the agent that measured it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<Label>,
    /// The node's boot ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<Label>,
    /// Its GPUs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub cards: Vec<Card>,
}

/// One GPU.
// The part of a report's `Gpu` that a NodeVerdict stores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    /// Its index in the node.
    pub index: u16,
    /// Its UUID.
    pub uuid: Label,
    /// Its product name.
    pub model: Label,
    /// Its PCI address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pci_address: Option<Label>,
    /// The serial number on its board.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<Label>,
    /// The part number of its board.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub board_part_number: Option<Label>,
    /// The version of its firmware.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vbios: Option<Label>,
    /// The enforced power limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power_limit_watts: Option<Finite>,
}

impl From<&Gpu> for Card {
    fn from(gpu: &Gpu) -> Self {
        Self {
            index: gpu.index,
            uuid: gpu.uuid.clone(),
            model: gpu.model.clone(),
            pci_address: gpu.pci_address.clone(),
            serial: gpu.serial.clone(),
            board_part_number: gpu.board_part_number.clone(),
            vbios: gpu.vbios.clone(),
            power_limit_watts: gpu.power_limit_watts,
        }
    }
}

impl fmt::Display for Card {
    /// As reports name a GPU.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { index, uuid, pci_address, serial, .. } = self.clone();
        Gpu { index, uuid, pci_address, serial, ..Gpu::default() }.fmt(f)
    }
}
