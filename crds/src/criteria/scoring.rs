//! The targets and weights of the scorecard.

use assay_report::Percent;
use assay_report::{Finite, Label, Quantity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The targets of a node's score. A part with no target is left out; correctness needs none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scoring {
    /// How much samples may vary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stability: Option<StabilityTarget>,
    /// How slow the slowest hundredth may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slo: Option<SloTarget>,
    /// How much work each unit of resources should do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throughput: Option<ThroughputTarget>,
    /// The weight of each part in the total, a geometric mean.
    #[serde(default)]
    pub weights: Weights,
    /// The lowest total that passes. Without it the score is only recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1))]
    pub min_score: Option<Finite>,
}

/// The target of the stability part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StabilityTarget {
    /// The benchmark whose samples count. By default, the least steady of the speed benchmarks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub benchmark: Option<Label>,
    /// The coefficient of variation that scores 0.5, such as 2%.
    pub cv: Percent,
}

/// The target of the slo part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SloTarget {
    /// The benchmark's name.
    pub benchmark: Label,
    /// The metric's name; latency by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<Label>,
    /// Only this case of the benchmark. The worst by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Label>,
    /// The highest 99th percentile that scores 1, with its unit, such as 50us.
    pub p99: Quantity,
}

/// The target of the throughput part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ThroughputTarget {
    /// The benchmark's name.
    pub benchmark: Label,
    /// The metric's name; the benchmark's headline metric by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<Label>,
    /// Only this case of the benchmark. The worst by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Label>,
    /// The node's throughput per unit of cost that scores 1, with its unit, such as 700 TFLOP/s.
    pub target: Quantity,
    /// What the node's resources cost, in any unit. By default, its number of GPUs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.000001))]
    pub cost: Option<Finite>,
}

/// The weight of each part. A part of weight 0 is shown and does not count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Weights {
    /// The weight of correctness.
    #[schemars(range(min = 0, max = 1000))]
    pub correctness: Finite,
    /// The weight of stability.
    #[schemars(range(min = 0, max = 1000))]
    pub stability: Finite,
    /// The weight of the slo part.
    #[schemars(range(min = 0, max = 1000))]
    pub slo: Finite,
    /// The weight of throughput.
    #[schemars(range(min = 0, max = 1000))]
    pub throughput: Finite,
}

impl Default for Weights {
    fn default() -> Self {
        Self { correctness: 4.into(), stability: 3.into(), slo: 2.into(), throughput: 1.into() }
    }
}
