//! `BenchmarkRun`: measure these nodes once, and give a verdict.

mod fabric;
mod groups;
mod nodes;
mod pod;
mod status;
mod targets;

use assay_report::{
    Duration, hardware,
    plan::{BackendPolicy, Benchmark, Sampling, Suite},
    schema,
};
pub use fabric::{Fabric, FabricStatus};
pub use groups::Groups;
use kube::CustomResource;
pub use nodes::*;
pub use pod::*;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
pub use status::*;
pub use targets::{Target, Targets};

use crate::criteria::{Baseline, Compare, Criteria, Source};

/// What to measure, where, and against which limits. Only cancel and ttlSecondsAfterFinished can be changed.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gpuassay.dev",
    version = "v1alpha1",
    kind = "BenchmarkRun",
    namespaced,
    category = "assay",
    shortname = "brun",
    status = "RunStatus",
    doc = "Measures a set of nodes once, and gives a verdict: Pass, Fail or NoVerdict.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Verdict", type_ = "string", json_path = ".status.verdict"),
    printcolumn(name = "Passed", type_ = "string", json_path = ".status.passedOfTotal"),
    printcolumn(name = "Backend", type_ = "string", json_path = ".status.backend"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Findings", type_ = "string", json_path = ".status.fabric.summary"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = immutable, extend("x-kubernetes-validations" = [
    {"rule": "!(has(self.baseline) && has(self.compare))", "message": "set baseline or compare, not both"},
    {
        "rule": "!(self.recordNodeVerdict && has(self.compare))",
        "message": "a comparison judges a change and not a node: leave out recordNodeVerdict"
    },
    {
        "rule": "!(self.recordNodeVerdict && has(self.groups))",
        "message": "a group's verdict is of no single node: leave out recordNodeVerdict"
    },
    {"rule": "!(has(self.groups) && has(self.fabric))", "message": "set groups or fabric, not both"},
    {"rule": "has(self.groups) || has(self.fabric) || !has(self.network)", "message": "network needs groups or fabric"}
]))]
pub struct BenchmarkRunSpec {
    /// Which nodes to measure.
    pub nodes: Nodes,
    /// Measures the nodes in groups, across the network between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups: Option<Groups>,
    /// Checks the network between the nodes, in place of benchmarks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fabric: Option<Fabric>,
    /// Which of the operator's networks the groups or the fabric check use. GPUs pass only on one that is named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub network: Option<String>,
    /// Which GPUs to take on each node.
    #[serde(default)]
    pub gpus: Gpus,
    /// Whether the CPU may stand in on a node with no GPU. Such a result never vouches for the node.
    #[serde(default)]
    pub backend_policy: BackendPolicy,
    /// A named set of benchmarks. Quick by default, unless benchmarks are listed. Groups take none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite: Option<Suite>,
    /// Benchmarks that add to the suite, or stand alone. One that has the name of a suite's replaces it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub benchmarks: Vec<Benchmark>,
    /// How samples are taken.
    #[serde(default)]
    pub sampling: Sampling,
    #[serde(flatten)]
    pub criteria: Criteria,
    /// Compares each node with itself in an earlier run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// Compares two images or two environments, in turns on the same GPUs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compare: Option<Compare>,
    /// Lets a run that failed only by a measured slowdown not block a gate. Its verdict is still Fail.
    #[serde(default)]
    pub advisory: bool,
    /// Records each Pass and Fail as the node's own, where the run measured all its GPUs. For a trusted namespace.
    #[serde(default)]
    pub record_node_verdict: bool,
    /// When the state of the hardware refuses or spoils a measurement.
    #[serde(default)]
    pub hardware: hardware::Policy,
    /// Settings of the pods that measure.
    #[serde(default)]
    pub pod: PodSettings,
    /// How long each stage may take.
    #[serde(default)]
    pub timeouts: Timeouts,
    /// How often a node is tried again after a transient fault. A wrong result or a missed budget never is.
    #[serde(default = "default_retries")]
    #[schemars(range(max = 10))]
    pub retries: u8,
    /// Stops the run and frees its GPUs. Results so far are kept.
    #[serde(default)]
    pub cancel: bool,
    /// Deletes the run and its reports this long after it finishes. A GitOps tool would create it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_seconds_after_finished: Option<u32>,
}

impl BenchmarkRunSpec {
    /// What messages call its targets.
    pub fn targets_are(&self) -> &'static str {
        if self.groups.is_some() { "groups" } else { "nodes" }
    }

    /// The earlier runs that it depends on, for a baseline or a calibration.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let calibration = self.compare.as_ref().and_then(|compare| compare.calibration.as_ref());
        self.baseline.as_ref().map(|baseline| &baseline.source).into_iter().chain(calibration)
    }
}

/// How long each stage may take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Timeouts {
    /// How long a pod may wait for a busy node, and how long a node is awaited.
    pub queue: Duration,
    /// How long one pod may take once it is on its node. By default, what its benchmarks may take and 10 minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_node: Option<Duration>,
    /// How long the whole run may take. No limit by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Duration>,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { queue: Duration::from_secs(30 * 60), per_node: None, total: None }
    }
}

fn default_retries() -> u8 {
    2
}

/// The rules sit on the spec, since one on a field is skipped when that field is added or removed.
fn immutable(spec: &mut Schema) {
    let fields = spec.get("properties").and_then(|fields| fields.as_object()).cloned().unwrap_or_default();
    for name in fields.keys().filter(|name| !matches!(name.as_str(), "cancel" | "ttlSecondsAfterFinished")) {
        let rule =
            format!("has(self.{name}) ? has(oldSelf.{name}) && self.{name} == oldSelf.{name} : !has(oldSelf.{name})");
        schema::add_rule(spec, &rule, &format!("{name} is immutable: create a new run"));
    }
    schema::add_rule(spec, "self.cancel || !oldSelf.cancel", "a cancelled run cannot be resumed: create a new run");
}
