//! A node's bounded history.

use std::collections::BTreeMap;

use assay_report::{Finite, Label, Metric, Text};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::outcome::{Reason, Verdict};

/// A node's measurements, and what happened to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct History {
    /// What the measurements have values of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = History::METRICS))]
    pub metrics: Vec<TrackedMetric>,
    /// Oldest first. The latest are all there, and older ones are thinned.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = History::MEASUREMENTS))]
    pub measurements: Vec<Measurement>,
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = History::EVENTS))]
    pub events: Vec<Event>,
}

/// The first metric of one speed benchmark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrackedMetric {
    /// Its key in the measurements' values.
    pub name: Label,
    /// What was measured.
    pub metric: Metric,
    /// A hash of the benchmark's parameters. Only values of the same work are compared.
    pub work: Text<16>,
    /// Whether each GPU has a value, rather than the node one.
    pub per_gpu: bool,
    /// Whether the card alone makes the value, so that healthy GPUs agree wherever they sit.
    pub siblings_agree: bool,
}

/// One run's result on the node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    /// When the node got its verdict.
    pub at: Time,
    /// The run's name.
    pub run: Text<253>,
    /// The node's verdict in that run.
    pub verdict: Verdict,
    /// Its reason.
    pub reason: Reason,
    /// For each metric, the medians in the order of the GPUs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend(
        "maxProperties" = History::METRICS,
        "additionalProperties" = {"type": "array", "maxItems": 64, "items": {"type": "number"}}
    ))]
    pub values: BTreeMap<String, Vec<Finite>>,
}

/// Something that happened to the node. A change of the machine has the time of the measurement that found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// When.
    pub at: Time,
    /// Rebooted, AgentChanged, KernelChanged, DriverChanged, VbiosChanged, PowerLimitChanged, NodeDeleted, NodeRecreated, CardReplaced, LostPass, Failed, Cleared or Released.
    #[schemars(with = "Text<64>")]
    pub kind: EventKind,
    /// What, for people.
    pub message: Text<512>,
    /// The indexes of the GPUs that it concerns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub gpus: Vec<u16>,
    /// Who released the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Text<253>>,
}

/// Changes of the machine come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EventKind {
    Rebooted,
    AgentChanged,
    KernelChanged,
    DriverChanged,
    VbiosChanged,
    PowerLimitChanged,
    NodeDeleted,
    NodeRecreated,
    CardReplaced,
    LostPass,
    Failed,
    Cleared,
    Released,
    #[serde(other)]
    Unknown,
}

impl History {
    pub const METRICS: usize = 6;
    pub const MEASUREMENTS: usize = 32;
    pub const EVENTS: usize = 48;

    pub fn is_empty(&self) -> bool {
        self.measurements.is_empty() && self.events.is_empty()
    }
}

impl Event {
    pub fn new(at: &Time, kind: EventKind, message: impl Into<Text<512>>) -> Self {
        Self { at: at.clone(), kind, message: message.into(), gpus: Vec::new(), by: None }
    }
}

impl EventKind {
    /// Whether it is a change of the machine, which may explain a change of speed.
    pub fn is_change(self) -> bool {
        self <= Self::CardReplaced
    }
}
