//! What the agent is asked to do.

mod benchmark;
mod canonical;
mod collective;
mod command;
mod group;
mod launch;
mod parameters;
mod suite;

pub use benchmark::{Benchmark, Kind};
pub use collective::{Collective, CollectiveType, Operation, Sweep};
pub use command::{Command, Mount, MountSource, Variable, VariableSource};
pub use group::{Fabric, Group, Launcher, Network, SOCKET};
pub use launch::{Launch, Side};
pub use parameters::{Gemm, GemmType, MemoryTest, Numa, Pipeline, Transfer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use suite::Suite;

use crate::{Duration, Sharing, Vendor, hardware};
pub use crate::{readers::Format, sensitivity::Sensitivity};

/// The work of one execution of the agent, on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// Whether the CPU may stand in where there is no GPU.
    #[serde(default)]
    pub backend_policy: BackendPolicy,
    /// The GPUs that the container was given; absent outside a cluster, where all visible GPUs are measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocation: Option<Allocation>,
    /// The maker of those GPUs. If absent, the agent looks for NVIDIA's, then for AMD's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vendor: Option<Vendor>,
    /// The benchmarks, in the order in which they run.
    #[schemars(length(max = 64))]
    pub benchmarks: Vec<Benchmark>,
    /// How samples are taken.
    #[serde(default)]
    pub sampling: Sampling,
    /// When the state of the hardware refuses or spoils a measurement.
    #[serde(default)]
    pub hardware: hardware::Policy,
    /// Its place in a paired comparison.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,
    /// Present if several nodes run it together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
    /// Present if the node takes part in a fabric check, in place of benchmarks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fabric: Option<Box<Fabric>>,
}

/// Whether the CPU may stand in where there is no GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BackendPolicy {
    #[default]
    RequireDevice,
    AllowFallback,
}

/// The GPUs that a container was given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Allocation {
    /// How many GPUs, MIG slices or shares. With none, the agent touches no GPU, even one that it can see.
    pub count: u16,
    /// Whether other pods use the same GPUs.
    #[serde(default)]
    pub sharing: Sharing,
}

/// How samples are taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(has(self.repeats) && has(self.duration))", "message": "set repeats or duration, not both"}
]))]
pub struct Sampling {
    /// The seed of all random inputs.
    pub seed: u32,
    /// How many samples each measurement takes; 8 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub repeats: Option<u32>,
    /// How long each benchmark keeps taking samples, in place of repeats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Duration>,
    /// How long each benchmark works before its samples count.
    pub warmup: Duration,
    /// How long the GPUs rest after each benchmark.
    pub cooldown: Duration,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { seed: 1, repeats: None, duration: None, warmup: Duration::from_secs(1), cooldown: Duration::default() }
    }
}

impl Sampling {
    pub fn repeats(&self) -> u32 {
        self.repeats.unwrap_or(8)
    }

    /// The sampling of one of `parts` measurements that take turns within one benchmark's time.
    pub fn divided(&self, parts: usize) -> Self {
        let part = |time: Duration| Duration::from(time.get().div_f64(parts.max(1) as f64));
        Self { warmup: part(self.warmup), duration: self.duration.map(part), ..self.clone() }
    }

    /// The time that each benchmark takes at the least, however fast the node.
    pub fn least_time(&self) -> std::time::Duration {
        self.warmup.get() + self.duration.unwrap_or_default().get() + self.cooldown.get()
    }
}
