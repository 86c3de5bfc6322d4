//! What one benchmark gave, whether the agent ran it or a reader found it in a tool's output.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Answer, Execution, Label, Problem, Series, Text, hardware::Fault};

/// What running a benchmark gave. A benchmark that stopped early has a problem beside what it found until then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Measured {
    /// Why the benchmark cannot apply to this node, such as peer on a single GPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_applicable: Option<Text>,
    /// Why the benchmark did not run to its end, or is not believed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    /// The numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4096))]
    pub series: Vec<Series>,
    /// The computed results that were held against known ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub answers: Vec<Answer>,
    /// The faults of the hardware that a command's tool found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub faults: Vec<Fault>,
    /// What a command's output shows that deserves attention but decides nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub warnings: Vec<Text>,
    /// The work that was done, where its size follows from the device or a tool names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<Label>,
    /// The library that did the work, with its version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub library: Option<Label>,
    /// How a command's program or a group's collective ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub execution: Option<Execution>,
}

impl Measured {
    /// Whether it shows a wrong result or a fault of the hardware.
    pub fn has_failed(&self) -> bool {
        !self.faults.is_empty() || !self.answers.iter().all(Answer::is_right)
    }

    /// How many GPUs a tool's output shows at work: its ranks, or the devices in its series.
    pub fn gpus_used(&self) -> Option<u32> {
        let in_series = self.series.iter().filter_map(|series| series.dimensions.gpu.max(series.dimensions.peer));
        self.execution.as_ref().and_then(|run| run.ranks).or(in_series.max().map(|last| u32::from(last) + 1))
    }
}

impl From<Problem> for Measured {
    fn from(problem: Problem) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }
}
