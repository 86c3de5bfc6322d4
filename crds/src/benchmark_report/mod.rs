//! `BenchmarkReport`: the durable record of one target of a run.

mod compressed;

use std::collections::BTreeMap;

use assay_report::{Backend, Finite, Gpu, Label, Report, Sharing, Text};
pub use compressed::{CompressedEvidence, DamagedEvidence};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    benchmark_run::Resources,
    outcome::{Changes, Check, Figure, Outcome, PairedSummary, Reason, Scorecard},
};

/// The most that a stored report takes, as JSON.
pub const MAX_REPORT_BYTES: usize = 256 << 10;

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gpuassay.dev",
    version = "v1alpha1",
    kind = "BenchmarkReport",
    namespaced,
    no_spec,
    category = "assay",
    shortname = "brep",
    doc = "One node's or one group's attempts, evidence and verdict in one BenchmarkRun. Only the operator writes it.",
    printcolumn(name = "Run", type_ = "string", json_path = ".run"),
    printcolumn(name = "Node", type_ = "string", json_path = ".node"),
    printcolumn(name = "Verdict", type_ = "string", json_path = ".outcome.verdict"),
    printcolumn(name = "Backend", type_ = "string", json_path = ".backend"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".outcome.reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".outcome.message", priority = "1")
)]
#[serde(rename_all = "camelCase")]
pub struct NodeRecord {
    /// The run's name.
    pub run: Text<253>,
    /// The node's name. A group goes by that of its first member.
    pub node: Text<253>,
    /// The UID of the Node that was asked for. Nothing from another node of the same name counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_uid: Option<Label>,
    /// For a group: its members after the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 63))]
    pub other_nodes: Vec<OtherNode>,
    /// The node's verdict; absent while it waits or is measured. Until the run finishes, peers may change any but a Fail
    /// that is no Regression of a comparison.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// When the node got its verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// What did the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<Backend>,
    /// Whether something stayed in doubt beside the outcome, as when a slow node's other benchmark crashed.
    #[serde(default)]
    pub incomplete: bool,
    /// Whether the node's schedule had no baseline that applied, so that this measurement starts a new one.
    #[serde(default)]
    pub starts_baseline: bool,
    /// Present if the last attempt broke down in a way that may be the node's fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub breakdown: Option<Breakdown>,
    /// What the node is awaited for now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 3))]
    pub waits: Vec<Wait>,
    /// Each try, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 11))]
    pub attempts: Vec<Attempt>,
    /// The range of each speed metric over the node's GPUs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub figures: Vec<Figure>,
    /// What the latest attempt that gave a report measured, and how that was judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// In place of evidence, for most nodes of a large run: the same JSON, after gzip and base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compressed_evidence: Option<CompressedEvidence>,
}

impl NodeRecord {
    /// The node, or every member of the group.
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        [&self.node].into_iter().chain(self.other_nodes.iter().map(|other| &other.name)).map(|name| &**name)
    }

    /// Takes the evidence out, in whichever form it is stored.
    pub fn take_evidence(&mut self) -> Result<Option<Evidence>, DamagedEvidence> {
        match (self.evidence.take(), self.compressed_evidence.take()) {
            (None, Some(compressed)) => compressed.open().map(Some),
            (plain, _) => Ok(plain),
        }
    }
}

/// A member of a group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OtherNode {
    /// The node's name.
    pub name: Text<253>,
    /// The UID of the Node that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<Label>,
}

/// A device error, crash or hang of a built-in benchmark, a driver that does not load, or throttling in every attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Breakdown {
    /// A hash of the plan and the agent.
    pub plan: Text<16>,
    /// Whether they ran to their end in the node's baseline.
    #[serde(default)]
    pub worked_in_baseline: bool,
}

/// The first measurement of a schedule's baseline, carried from each Pass to the next so that its run need not be kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SeriesStart {
    /// When it was measured.
    pub at: Time,
    /// For each series at its largest size: the median, the standard deviation and the count of its samples.
    #[schemars(extend(
        "maxProperties" = SeriesStart::KEYS,
        "additionalProperties" = {"type": "array", "maxItems": 3, "items": {"type": "number"}}
    ))]
    pub keys: BTreeMap<String, [Finite; 3]>,
}

impl SeriesStart {
    pub const KEYS: usize = 256;
}

/// A wait that has a time limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    /// What is in the way, in one word.
    pub reason: Reason,
    /// When the wait began.
    pub since: Time,
}

/// One try at measuring a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// The pod's name.
    pub pod: Text<253>,
    /// The pod's UID; absent if the API server refused the pod. No other pod of that name is believed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_uid: Option<Label>,
    /// For a group: the UIDs of the pods on otherNodes. Their names are that of pod, followed by m1, m2 and so on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 63))]
    pub other_pod_uids: Vec<Label>,
    /// How many GPUs the pod asked for.
    #[serde(default)]
    pub gpus: u16,
    /// Whether it claimed them through DRA.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_claim: bool,
    /// Whether other pods used the same GPUs.
    #[serde(default)]
    pub sharing: Sharing,
    /// How many whole cores the operator asked for; 0 where it asked for less than one, or pod.resources is set.
    #[serde(default)]
    pub cores: u16,
    /// Whether its GPUs were all that the node offered, and shared with no other pod.
    #[serde(default)]
    pub whole_node: bool,
    /// When the pod was created.
    pub started_at: Time,
    /// How the attempt ended; absent while it lasts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<AttemptEnd>,
}

impl Attempt {
    /// The name of the pod of the member at this place, of which the first is 0.
    pub fn pod_name(&self, place: usize) -> String {
        if place == 0 { self.pod.to_string() } else { format!("{}m{place}", self.pod) }
    }

    /// The UID of each member's pod, in the order of the members.
    pub fn pod_uids(&self) -> impl Iterator<Item = &str> {
        self.pod_uid.iter().chain(&self.other_pod_uids).map(|uid| &**uid)
    }
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttemptEnd {
    /// When it ended.
    pub at: Time,
    /// Why, in one word.
    pub reason: Reason,
    /// Why, for people; with the scheduler's or the kubelet's own words where they have any.
    pub message: Text,
    /// The exit code of the step that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The end of what the step that failed printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_tail: Option<Text<2048>>,
}

/// What one attempt measured, and how that was judged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    /// The UID of the pod that it came from.
    pub pod_uid: Label,
    /// The resources of each step.
    pub resources: Resources,
    /// Each value that was held against a limit, those that missed it first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub checks: Vec<Check>,
    /// How many further checks are left out.
    #[serde(default)]
    pub checks_omitted: u32,
    /// The node's score, where the run has scoring.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scorecard: Option<Scorecard>,
    /// How the node differs from its baseline, or the candidate from the reference.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    /// In a comparison: what this node adds to the verdict on all nodes together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "opaque")]
    pub paired: Option<PairedSummary>,
    /// Under a schedule's baseline, what the node measured when that began; absent in the measurement that began it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series_start: Option<SeriesStart>,
    /// What deserves attention but decides nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub warnings: Vec<Text>,
    /// The steps that gave a report. Of a comparison, the first pair and those that went wrong, without their numbers.
    #[schemars(length(max = 32))]
    pub steps: Vec<Step>,
}

impl Evidence {
    /// The report of each step.
    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.steps.iter().map(|step| &step.report)
    }

    /// The node's GPUs, by the first report that lists any.
    pub fn gpus(&self) -> &[Gpu] {
        self.reports().map(|report| &report.environment.gpus[..]).find(|gpus| !gpus.is_empty()).unwrap_or_default()
    }
}

/// One container's work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// The image as it was named.
    pub image: Text,
    /// The image that ran, by its digest.
    pub image_id: Text,
    /// The agent's report, as `bench-agent run -o json` prints it. The operator checks its form and size.
    #[schemars(schema_with = "opaque")]
    pub report: Report,
}

impl Step {
    /// The digest in `example.com/image@sha256:...`: one image can be pulled under two names.
    pub fn digest(&self) -> &str {
        self.image_id.rsplit('@').next().unwrap_or_default()
    }
}

/// Holding each of a report's ten thousand values against a schema would double what the API server spends on it.
pub(crate) fn opaque(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
