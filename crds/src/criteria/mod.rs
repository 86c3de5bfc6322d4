//! What measurements are held against.

mod baseline;
mod compare;
mod scoring;

use assay_report::Percent;
use assay_report::{Label, Quantity, Statistic};
pub use baseline::{Baseline, Factor, Source, Tolerances};
pub use compare::{Compare, CompareMode, Overrides, Skip};
use schemars::JsonSchema;
pub use scoring::{Scoring, SloTarget, StabilityTarget, ThroughputTarget, Weights};
use serde::{Deserialize, Serialize};

/// What a node's measurements are held against.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Criteria {
    /// Limits on measured numbers. Each applies to every GPU.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub budgets: Vec<Budget>,
    /// Gives no verdict if any speed benchmark has no budget.
    #[serde(default)]
    pub require_budgets: bool,
    /// Gives each node a score from 0 to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scoring: Option<Scoring>,
    /// When a GPU or a node is too far behind its peers.
    #[serde(default)]
    pub outliers: Outliers,
}

/// When a GPU or a node is too far behind its peers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Outliers {
    /// Whether an outlier fails its node or only warns. Outliers in latency or on the fallback always only warn.
    pub action: OutlierAction,
    /// Anything further than this behind the median of its peers is an outlier.
    pub max_deviation: Percent,
    /// Anything further than this behind is an outlier if the peers agree too closely for it to be chance.
    pub min_deviation: Percent,
}

/// What an outlier does to its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutlierAction {
    Fail,
    Warn,
}

impl Default for Outliers {
    fn default() -> Self {
        Self { action: OutlierAction::Fail, max_deviation: Percent::whole(15), min_deviation: Percent::whole(5) }
    }
}

/// A limit on one metric of one benchmark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.min) || has(self.max)", "message": "set min, max or both"}
]))]
pub struct Budget {
    /// The benchmark's name. Those of a suite are named after their kind.
    pub benchmark: Label,
    /// The metric's name.
    pub metric: Label,
    /// Only this case of the benchmark, such as one direction or one collective. All by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Label>,
    /// In a sweep, the message size in bytes. The largest by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// Which statistic of the samples is held against the limit.
    #[serde(default)]
    pub statistic: Statistic,
    /// The lowest value that passes, with its unit, such as 600 TFLOP/s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<Quantity>,
    /// The highest value that passes, with its unit, such as 50us.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Quantity>,
}
