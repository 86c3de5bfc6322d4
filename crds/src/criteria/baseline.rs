//! A comparison of each node with its own past.

use assay_report::Percent;
use assay_report::schema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Compares each node with itself in an earlier run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = schema::exactly_one)]
pub struct Baseline {
    #[serde(flatten)]
    pub source: Source,
    /// The one thing that changed since. All else must be as it was. With no factor everything must, but that a
    /// schedule's baseline carries across a new driver, kernel, power limit or agent. NodeImage stands for the driver
    /// and the kernel, of which at least one must have changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub factor: Option<Factor>,
    /// How much worse a node may have become.
    #[serde(default)]
    pub tolerance: Tolerances,
}

/// Where earlier results come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    /// The name of a BenchmarkRun in the same namespace.
    Run(#[schemars(length(min = 1, max = 253))] String),
    /// The name of a BenchmarkSchedule in the same namespace: each node's last Pass there, or its latest calibration.
    Schedule(#[schemars(length(min = 1, max = 253))] String),
}

/// What can differ between a run and its baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Factor {
    DriverVersion,
    KernelVersion,
    NodeImage,
    Image,
    Env,
    Resources,
    PowerLimit,
}

/// How much worse a node may have become.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tolerances {
    /// For the median of a metric. Small message sizes, which are noisier, get at least 15% or 8%.
    pub metric: Percent,
    /// For the median and the 99th percentile of a latency.
    pub latency: Percent,
    /// For the scorecard's total.
    pub score: Percent,
}

impl Default for Tolerances {
    fn default() -> Self {
        Self { metric: Percent::whole(5), latency: Percent::whole(20), score: Percent::whole(10) }
    }
}
