//! The parameters of the built-in benchmarks.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Parameters of a matrix multiplication.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gemm {
    /// The type of the inputs.
    #[serde(default)]
    pub dtype: GemmType,
    /// The side of the square matrices; 8192 by default. The fallback takes 256, and never more than 512.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 16, max = 32768), extend("multipleOf" = 16))]
    pub size: Option<u32>,
}

impl Gemm {
    /// The size on every GPU that has the memory for it.
    pub const DEFAULT_SIZE: u32 = 8192;
}

/// The input types of a matrix multiplication.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GemmType {
    Fp32,
    Tf32,
    Fp16,
    #[default]
    Bf16,
    Fp8,
}

impl fmt::Display for GemmType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Parameters of copies between host and device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transfer {
    /// Whether the host's buffer is on the GPU's own NUMA node or on another.
    #[serde(default)]
    pub numa: Numa,
}

impl Transfer {
    /// Ends the variants of a GPU that was to use local memory and could not.
    pub const MISPLACED_SUFFIX: &str = "Misplaced";
}

/// Where host memory is, as seen from a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Numa {
    #[default]
    Local,
    Remote,
}

/// Parameters of a pipeline of tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Pipeline {
    /// How many streams take tasks from the queue.
    #[schemars(range(min = 1, max = 64))]
    pub streams: u8,
    /// Measures 1, 2, 4 and so on up to that many streams, each as a variant.
    pub ramp: bool,
    /// How many tasks the queue holds.
    #[schemars(range(min = 1, max = 65535))]
    pub queue_depth: u16,
    /// How many tasks make one sample.
    #[schemars(range(min = 1, max = 100_000))]
    pub tasks: u32,
    /// Tasks arrive at this rate, and are lost if the queue is full. By default they arrive whenever it has room.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub tasks_per_second: Option<u32>,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self { streams: 4, ramp: false, queue_depth: 64, tasks: 1000, tasks_per_second: None }
    }
}

impl Pipeline {
    /// The number of streams in each stage.
    pub fn stages(&self) -> Vec<usize> {
        let last = usize::from(self.streams);
        (0..8).map(|power| 1 << power).filter(|streams| self.ramp && *streams < last).chain([last]).collect()
    }
}

/// Parameters of a memory test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MemoryTest {
    /// How much of the free memory is tested.
    #[schemars(range(min = 1, max = 99))]
    pub percent: u8,
}

impl Default for MemoryTest {
    fn default() -> Self {
        Self { percent: 95 }
    }
}
