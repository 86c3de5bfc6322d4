//! The hardware policy: whether a measurement can be believed, and whether the hardware is at fault.
//!
//! ```text
//! Capture ── admit ──> Admission      Capture + Polls + Capture ── validity ──> Validity
//!                                     Capture + Capture ────────── faults ────> Fault
//!                                                        └──────── remarks ───> warnings
//! ```
//!
//! All of it is pure. A value that could not be read is `None`, and is never taken for 0.

mod admission;
mod capture;
mod faults;
mod links;
mod remarks;
mod validity;
mod xid;

pub use admission::{Admitted, admit, distress, is_too_hot_to_start};
pub use capture::{Capture, Counters, GpuState, Load, RecoveryAction, Slowdown};
pub use faults::{Fault, FaultKind, faults, silence};
pub use links::{Fabric, LinkFigure, NvLinks, XgmiLinks};
pub use remarks::remarks;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use validity::{Finding, Polls, Validity, Watched, counts_throttling};

use crate::Link;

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
    /// Gives no verdict unless the driver counts throttled time and no counter moved, where polling would otherwise do.
    #[serde(default)]
    pub require_counters: bool,
    /// Judges a speed though it is not known whether the GPUs throttled. Such a run never records a Pass or a slowdown as a node's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_unknown_throttling: bool,
    /// Fails a node that throttled, where it would otherwise get no verdict. On by default for the BurnIn suite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fail_on_throttle: Option<bool>,
    /// The PCIe lanes that each GPU must have. By default, GPUs are held only against each other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 32))]
    pub link_width: Option<u8>,
    /// The PCIe generation that each GPU must reach under load. By default, GPUs are held only against each other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 7))]
    pub link_generation: Option<u8>,
    /// The power limit that GPUs are meant to have, where it was lowered from the card's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10000))]
    pub power_limit_watts: Option<u16>,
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
    pub fn accepts_unknown_throttling(&self) -> bool {
        self.allow_unknown_throttling && !self.require_counters
    }

    /// The declared link, completed from the driver's maximum; `None` if none is declared.
    pub fn declared_link(&self, max: Option<Link>) -> Option<Link> {
        self.link_generation.or(self.link_width)?;
        Some(Link {
            generation: self.link_generation.or(max.map(|max| max.generation))?,
            width: self.link_width.or(max.map(|max| max.width))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_throttling_is_accepted_only_if_it_is_allowed_and_counters_are_not_required() {
        let accepts = |(allow_unknown_throttling, require_counters)| {
            Policy { allow_unknown_throttling, require_counters, ..Policy::default() }.accepts_unknown_throttling()
        };
        assert_eq!(
            [(true, false), (true, true), (false, false), (false, true)].map(accepts),
            [true, false, false, false]
        );
    }

    #[test]
    fn a_link_that_is_declared_in_part_is_completed_from_the_maximum() {
        let max = Some(Link { generation: 5, width: 16 });
        let narrow = Policy { link_width: Some(8), ..Policy::default() };
        assert_eq!(narrow.declared_link(max), Some(Link { generation: 5, width: 8 }));
        assert_eq!([narrow.declared_link(None), Policy::default().declared_link(max)], [None, None]);
    }
}
