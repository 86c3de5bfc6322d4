//! The state of the hardware at one moment.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;

/// The state of the hardware at one moment. A value that could not be read is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capture {
    /// When it was taken, in milliseconds of the monotonic clock after the report's startedAt.
    pub offset_ms: u64,
    /// The hottest of the mainboard's thermal zones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chassis_celsius: Option<u16>,
    /// Each GPU's state.
    #[schemars(length(max = 64))]
    pub gpus: Vec<GpuState>,
}

/// One GPU's state. For a MIG slice, memory and processes are its own, and the rest is its card's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GpuState {
    /// The index of the GPU.
    pub gpu: u16,
    /// Whether the driver has lost touch with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost: bool,
    /// The temperature of the chip.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub celsius: Option<u16>,
    /// The card's own highest operating temperature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ceiling_celsius: Option<u16>,
    /// The power drawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watts: Option<u32>,
    /// The clock of the multiprocessors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_mhz: Option<u32>,
    /// The memory in use, less what the driver reserves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub used_mib: Option<u32>,
    /// The share of recent time in which a kernel ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub busy_percent: Option<u32>,
    /// How many processes can be seen using it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub processes: Option<u16>,
    /// Why its clocks are held down right now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 8))]
    pub slowdowns: Option<Vec<Slowdown>>,
    /// For how long its clocks have been held down since the driver loaded.
    #[serde(default)]
    pub slowed_ns: Counters,
    /// Uncorrectable ECC errors since the driver loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ecc_errors: Option<u64>,
    /// Whether a row of memory awaits remapping.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remap_pending: Option<bool>,
    /// Whether a row of memory could not be remapped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remap_failed: Option<bool>,
    /// The best state of its PCIe link during the copies of a transfer benchmark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_under_load: Option<Link>,
    /// Why values are absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unread: Option<Text<256>>,
}

/// A reason for which a GPU's clocks are held down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Slowdown {
    SoftwareThermal,
    HardwareThermal,
    PowerBrake,
    PowerCap,
    // A hardware slowdown with no cause given, which a change of clocks also shows for a moment.
    Unexplained,
}

/// Nanoseconds for which each reason held a GPU's clocks down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Counters {
    /// The driver, for heat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub software_thermal: Option<u64>,
    /// The chip itself, for heat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware_thermal: Option<u64>,
    /// The node's power supply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power_brake: Option<u64>,
    /// The card's power limit, which is normal under load.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power_cap: Option<u64>,
}

/// The state of a PCIe link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    /// The PCIe generation.
    pub generation: u8,
    /// The number of lanes.
    pub width: u8,
}

impl Capture {
    pub fn gpu(&self, index: u16) -> Option<&GpuState> {
        self.gpus.iter().find(|state| state.gpu == index)
    }
}

impl Slowdown {
    /// Whether a speed measured meanwhile is not the card's own.
    pub(super) fn spoils(self) -> bool {
        matches!(self, Self::SoftwareThermal | Self::HardwareThermal | Self::PowerBrake)
    }
}

impl Link {
    /// In one direction, after line coding; `None` for a generation that is not known here.
    pub fn gigabytes_per_second(self) -> Option<f64> {
        const PER_LANE: [f64; 7] = [0.25, 0.5, 0.985, 1.969, 3.938, 7.563, 15.125];
        Some(PER_LANE.get(usize::from(self.generation).checked_sub(1)?)? * f64::from(self.width))
    }

    pub fn reaches(self, other: Self) -> bool {
        self.generation >= other.generation && self.width >= other.width
    }
}

impl fmt::Display for Slowdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SoftwareThermal => "software thermal slowdown",
            Self::HardwareThermal => "hardware thermal slowdown",
            Self::PowerBrake => "power brake",
            Self::PowerCap => "power cap",
            Self::Unexplained => "hardware slowdown with no cause given",
        })
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gen{} x{}", self.generation, self.width)
    }
}

/// One cool, idle GPU, of which everything could be read.
#[cfg(test)]
pub(super) fn healthy(offset_ms: u64, change: impl FnOnce(&mut GpuState)) -> Capture {
    let mut state = GpuState {
        celsius: Some(40),
        ceiling_celsius: Some(87),
        used_mib: Some(1),
        busy_percent: Some(0),
        processes: Some(0),
        slowdowns: Some(Vec::new()),
        slowed_ns: Counters {
            software_thermal: Some(7),
            hardware_thermal: Some(7),
            power_brake: Some(7),
            power_cap: Some(7),
        },
        ecc_errors: Some(2),
        remap_pending: Some(false),
        remap_failed: Some(false),
        ..GpuState::default()
    };
    change(&mut state);
    Capture { offset_ms, chassis_celsius: Some(30), gpus: vec![state] }
}
