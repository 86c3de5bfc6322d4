//! Verdicts, and what they rest on.

mod calibration;
mod changes;
mod paired;
mod reason;
mod scorecard;

use std::fmt;

use assay_report::{Better, Dimensions, Finite, Label, Metric, Statistic, Text};
pub use calibration::{Calibration, Thresholds};
pub use changes::{Change, ChangedSeries, Changes, Finding};
pub use paired::{Concern, PairedKey, PairedSeries, PairedSummary};
pub use reason::{Gravity, Reason};
use schemars::JsonSchema;
pub use scorecard::{Score, Scorecard};
use serde::{Deserialize, Serialize};

/// Pass only on what was measured. The order is worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Verdict {
    Fail,
    NoVerdict,
    Pass,
}

/// A verdict with its reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    /// Pass, Fail, or NoVerdict where the evidence supports neither.
    pub verdict: Verdict,
    /// Why, in one word.
    pub reason: Reason,
    /// The measured value, the limit, and what to do next.
    pub message: Text,
}

/// One measured value held against one limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// Where the limit comes from.
    pub kind: CheckKind,
    /// The benchmark's name.
    pub benchmark: Label,
    /// The metric's name.
    pub metric: Label,
    #[serde(flatten)]
    pub dimensions: Dimensions,
    /// The message size in bytes, in a sweep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// Which statistic of the samples was observed.
    pub statistic: Statistic,
    /// The measured value.
    pub observed: Finite,
    /// The lowest value that passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<Finite>,
    /// The highest value that passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Finite>,
    /// The unit of the value and the limits.
    pub unit: Label,
    /// Whether the value is within the limits.
    pub passed: bool,
}

/// Where a limit comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CheckKind {
    Budget,
    Floor,
    Peers,
    Baseline,
}

/// The range of one metric: over a node's GPUs, or over a run's nodes. A sweep counts at its largest size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figure {
    /// The benchmark's name.
    pub benchmark: Label,
    /// What was measured.
    pub metric: Metric,
    /// The case within the benchmark, such as a direction or a collective.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Label>,
    /// The lowest of the GPUs' medians.
    pub min: Finite,
    /// The middle of the GPUs' medians; for a run, the middle of its nodes'.
    pub median: Finite,
    /// The highest of the GPUs' medians.
    pub max: Finite,
    /// Whether it was held against a limit, or only recorded.
    pub judged: bool,
}

impl Outcome {
    /// With the node, launch or file that it is about before its message.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message).into(), ..self }
    }

    pub fn pass(reason: Reason, message: impl Into<Text>) -> Self {
        Self { verdict: Verdict::Pass, reason, message: message.into() }
    }

    pub fn fail(reason: Reason, message: impl Into<Text>) -> Self {
        Self { verdict: Verdict::Fail, reason, message: message.into() }
    }

    pub fn no_verdict(reason: Reason, message: impl Into<Text>) -> Self {
        Self { verdict: Verdict::NoVerdict, reason, message: message.into() }
    }
}

impl Figure {
    pub fn worst(&self) -> Finite {
        match self.metric.better {
            Better::Higher => self.min,
            Better::Lower => self.max,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
