//! The state of the hardware at one moment.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fabric, NvLinks, XgmiLinks};
use crate::{Link, Text};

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
    /// How far the chip or its memory, whichever is nearer, is under the temperature at which the driver slows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub margin_celsius: Option<i16>,
    /// The power drawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watts: Option<u32>,
    /// The clock of the multiprocessors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_mhz: Option<u32>,
    /// The memory in use; on NVIDIA, less what the driver reserves.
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
    /// For how long its clocks have been held down since the driver loaded; on AMD, since the agent started.
    #[serde(default)]
    pub slowed_ns: Counters,
    /// Whether the driver does not support one of the counters of throttled time, or does not permit reading it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub counters_refused: bool,
    /// What the driver asks for, to bring it back from an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery_action: Option<RecoveryAction>,
    /// Uncorrectable ECC errors since the driver loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ecc_errors: Option<u64>,
    /// Whether a row of memory awaits remapping.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remap_pending: Option<bool>,
    /// Whether a row of memory could not be remapped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remap_failed: Option<bool>,
    /// Whether a page of memory awaits retirement, on cards that retire pages and remap no rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retirement_pending: Option<bool>,
    /// Whether a memory channel or a processor cluster awaits repair.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repair_pending: Option<bool>,
    /// Whether its memory has a fault that cannot be repaired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unrepairable: Option<bool>,
    /// Whether uncorrectable errors of its on-chip memory have passed the maker's limit for replacing it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sram_limit_passed: Option<bool>,
    /// Rows that were remapped, or pages that were retired, in its whole life.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repairs_done: Option<u64>,
    /// Packets that its PCIe link had to send again since the driver loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pcie_replays: Option<u64>,
    /// Its NVLinks, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nvlinks: Option<NvLinks>,
    /// Its xGMI links, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub xgmi_links: Option<XgmiLinks>,
    /// The state of its NVLink fabric, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fabric: Option<Fabric>,
    /// The Xid errors that it raised during the run, each once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16))]
    pub xids: Option<Vec<u16>>,
    /// How hard it was seen to work during the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub under_load: Option<Load>,
    /// Its PCIe link right now, which slows down when idle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<Link>,
    /// The best state of its PCIe link during the copies of a transfer benchmark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_under_load: Option<Link>,
    /// Why values are absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unread: Option<Text<512>>,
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

/// What the driver asks for, to bring a GPU back from an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RecoveryAction {
    None,
    Reset,
    Reboot,
    DrainPeers,
    DrainAndReset,
    Other,
}

/// How hard a GPU was seen to work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    /// The highest temperature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub celsius: Option<u16>,
    /// The highest power drawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watts: Option<u32>,
    /// The clock of the multiprocessors at that power.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_mhz: Option<u32>,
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

impl Load {
    /// Takes in one poll. A card that gives no power keeps its highest clock.
    pub fn add(&mut self, poll: &GpuState) {
        self.celsius = self.celsius.max(poll.celsius);
        if (poll.watts, poll.clock_mhz) > (self.watts, self.clock_mhz) {
            self.watts = poll.watts;
            self.clock_mhz = poll.clock_mhz;
        }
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

/// One cool, idle GPU, of which everything could be read.
#[cfg(test)]
pub(super) fn healthy(offset_ms: u64, change: impl FnOnce(&mut GpuState)) -> Capture {
    let mut state = GpuState {
        celsius: Some(40),
        ceiling_celsius: Some(87),
        margin_celsius: Some(47),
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
        recovery_action: Some(RecoveryAction::None),
        pcie_replays: Some(150),
        xids: Some(Vec::new()),
        ecc_errors: Some(0),
        remap_pending: Some(false),
        remap_failed: Some(false),
        ..GpuState::default()
    };
    change(&mut state);
    Capture { offset_ms, chassis_celsius: Some(30), gpus: vec![state] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_load_has_the_highest_temperature_and_the_clock_at_the_highest_power() {
        let mut load = Load::default();
        for (celsius, watts, clock_mhz) in [(50, 100, 1980), (60, 700, 1400), (70, 300, 1900)] {
            load.add(&GpuState {
                celsius: Some(celsius),
                watts: Some(watts),
                clock_mhz: Some(clock_mhz),
                ..GpuState::default()
            });
        }
        assert_eq!(load, Load { celsius: Some(70), watts: Some(700), clock_mhz: Some(1400) });
    }
}
