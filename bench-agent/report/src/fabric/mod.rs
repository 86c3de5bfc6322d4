//! The check of the network between nodes: its settings, what each node saw, and what was found.

mod entry;
mod finding;
mod survey;

pub use entry::{AllToAllTest, Entry, PairTest, Port};
pub use finding::{Finding, FindingKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use survey::Survey;

use crate::{Duration, Percent, Quantity, Text};

/// The most nodes of one check.
pub const MAX_NODES: usize = 5000;
/// The hardware of a member that has no GPU.
pub const CPU_HARDWARE: &str = "only a CPU";
/// The variable that holds a member's name, in a pod.
pub const NODE_VARIABLE: &str = "ASSAY_NODE";
/// The variable that holds the name of a member's switch, in a pod.
pub const SWITCH_VARIABLE: &str = "ASSAY_SWITCH";

/// A node's name.
pub type Name = Text<253>;

/// How the tests of a fabric are run and graded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    /// The least that each rail must carry each way, such as 40 GB/s. Without it, paths are held only against each other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_bandwidth: Option<Quantity>,
    /// A test is bad if it is this far under the best class of paths. From 10% to 95%; raise it for an oversubscribed fabric.
    pub max_deviation: Percent,
    /// How long one pair's test may take. A dead InfiniBand path gives its error after about 30 s.
    pub test_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { min_bandwidth: None, max_deviation: Percent::whole(25), test_timeout: Duration::from_secs(60) }
    }
}

impl Settings {
    /// Says what no check could work with.
    pub fn check(&self) -> Result<(), String> {
        if let Some(least) = self.min_bandwidth.as_ref().filter(|least| least.value_in("GB/s").is_none()) {
            return Err(format!("the least bandwidth is {least}, and must be in a unit such as GB/s"));
        }
        if !(10.0..=95.0).contains(&self.max_deviation.get()) {
            return Err(format!("the largest deviation is {}, and must be from 10% to 95%", self.max_deviation));
        }
        match self.test_timeout.get().as_secs() {
            2..=600 => Ok(()),
            _ => Err(format!("a test's timeout is {}, and must be from 2s to 10m", self.test_timeout)),
        }
    }

    /// The share of the best class of paths under which a test is bad.
    pub fn least_share(&self) -> f64 {
        1.0 - self.max_deviation.share()
    }
}
