//! `NodeVerdict`: what is known of one node, from the runs that record verdicts.

mod failure;
mod history;
mod machine;

use assay_report::{Label, Text};
pub use failure::{Failure, Incident, RunSettings};
pub use history::{Event, EventKind, History, Measurement, TrackedMetric};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
pub use machine::{Card, Machine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::outcome::{Figure, Outcome};

/// The key of the node label that node actions set, and by default of their taint.
pub const VERDICT_KEY: &str = "gpuassay.dev/verdict";
/// The type of the node condition that node actions set.
pub const FAILED_CONDITION: &str = "GPUAssayFailed";

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gpuassay.dev",
    version = "v1alpha1",
    kind = "NodeVerdict",
    namespaced,
    no_spec,
    category = "assay",
    shortname = "nverdict",
    doc = "A node's recorded verdict and history, in the operator's namespace and under the node's name. It outlives the runs that it comes from, and for a time the Node. Only the operator writes it; deleting it forgets everything.",
    printcolumn(name = "Verdict", type_ = "string", json_path = ".outcome.verdict"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".outcome.reason"),
    printcolumn(name = "Run", type_ = "string", json_path = ".latest.run"),
    printcolumn(name = "Measured", type_ = "date", json_path = ".latest.at"),
    printcolumn(name = "Message", type_ = "string", json_path = ".outcome.message", priority = "1")
)]
#[serde(rename_all = "camelCase")]
pub struct NodeHealth {
    /// The UID of the Node that the verdict holds for.
    pub node_uid: Label,
    /// The machine's system UUID. A new Node of the same name and UUID has the same failures at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system_uuid: Option<Label>,
    /// When the Node was found to be gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_deleted_at: Option<Time>,
    /// Fail while any failure stands. Otherwise the latest measurement's Pass, or NoVerdict and why the node has none.
    pub outcome: Outcome,
    /// The latest measurement that reached Pass or Fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest: Option<Origin>,
    /// Its figures.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub figures: Vec<Figure>,
    /// Its outcome, if that is a Pass that a standing failure overrules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overruled_pass: Option<Outcome>,
    /// The failures that nothing has cleared, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub failures: Vec<Failure>,
    /// What has taken the node's Pass since without failing it: a breakdown, or that it offers no GPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_pass: Option<Failure>,
    /// When it broke down lately, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub breakdowns: Vec<Time>,
    /// The GPUs that ever gave a wrong result or an uncorrectable error.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub incidents: Vec<Incident>,
    /// Hashes of the latest plans, each with its agent, that ran to their end on the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub completed_plans: Vec<Text<16>>,
    /// The time of the first result in this record. No Pass from before it is a baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded_since: Option<Time>,
    /// When the node was last released. Nothing from before it is a failure or a baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub released_at: Option<Time>,
    /// The hardware and software that were last seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<Machine>,
    /// Its measurements, and what happened to it.
    #[serde(default, skip_serializing_if = "History::is_empty")]
    pub history: History,
}

/// Where and when a node was measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// The run's namespace.
    pub namespace: Label,
    /// The run's name.
    pub run: Text<253>,
    /// The name of the node's BenchmarkReport.
    pub report: Text<253>,
    /// When the node got its verdict.
    pub at: Time,
}
