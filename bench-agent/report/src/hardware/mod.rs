//! The hardware policy: whether a measurement can be believed, and whether the hardware is at fault.
//!
//! ```text
//! Capture ── admit ──> Admission      Capture + Polls + Capture ── validity ──> Validity
//!                                     Capture + Capture ────────── faults ────> Fault
//! ```
//!
//! All of it is pure. A value that could not be read is `None`, and is never taken for 0.

mod admission;
mod capture;
mod faults;
mod validity;

pub use admission::{Admitted, admit};
pub use capture::{Capture, Counters, GpuState, Link, Slowdown};
pub use faults::{Fault, FaultKind, blind_spots, faults, silence};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use validity::{Polls, Validity, Watched, counts_throttling};

/// When the state of the hardware refuses or spoils a measurement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// Warns of a GPU that is hotter than this at the start. By default, the card's own highest operating temperature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 150))]
    pub gpu_ceiling_celsius: Option<u16>,
    /// Warns of a chassis that is hotter than this at the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 150))]
    pub chassis_ceiling_celsius: Option<u16>,
    /// Refuses to measure speed above a ceiling, where it would otherwise warn.
    #[serde(default)]
    pub temperature_gate: bool,
    /// How many other processes may be using a GPU at the start.
    #[serde(default)]
    pub max_foreign_processes: u16,
    /// Measures even where the state at the start would refuse, and says so. The check afterwards still applies.
    #[serde(default)]
    pub suppress_refusal: bool,
    /// Gives no verdict on drivers too old to count throttled time, where polling would otherwise do.
    #[serde(default)]
    pub require_counters: bool,
    /// Fails a node that throttled, where it would otherwise get no verdict. On by default for the BurnIn suite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fail_on_throttle: Option<bool>,
    /// The PCIe lanes of each GPU, on nodes that are built with fewer than the driver gives as the maximum.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 32))]
    pub link_width: Option<u8>,
    /// The PCIe generation of each GPU, on nodes that are built for a lower one than the driver gives as the maximum.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 7))]
    pub link_generation: Option<u8>,
}

/// The state of the hardware around a plan's benchmarks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    /// Whether speed could be measured. The concerns behind Warn and Refuse are among the report's warnings.
    pub admission: Admission,
    /// Before the first benchmark.
    pub before: Capture,
    /// After the last benchmark.
    pub after: Capture,
}

/// Whether the state at the start lets speed be measured. The order is best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Admission {
    Proceed,
    Warn,
    Refuse,
}

impl Policy {
    /// The link that a healthy GPU has under load, given the maximum that the driver reports.
    pub fn expected_link(&self, max: Link) -> Link {
        Link {
            generation: max.generation.min(self.link_generation.unwrap_or(u8::MAX)),
            width: max.width.min(self.link_width.unwrap_or(u8::MAX)),
        }
    }
}
