//! `BenchmarkSchedule`: makes runs at set times, and when nodes change.

use std::collections::BTreeMap;

use assay_report::{Duration, Text, schema};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use crate::{
    Share,
    benchmark_run::BenchmarkRunSpec,
    conditions,
    outcome::{Reason, Verdict},
};

/// When to make runs, and from what.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gpuassay.dev",
    version = "v1alpha1",
    kind = "BenchmarkSchedule",
    namespaced,
    category = "assay",
    shortname = "bsched",
    status = "ScheduleStatus",
    doc = "Makes BenchmarkRuns at set times, and when a node joins, reboots, changes driver or falls idle.",
    printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"),
    printcolumn(name = "Timezone", type_ = "string", json_path = ".spec.timeZone"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Last run", type_ = "string", json_path = ".status.lastRun.name"),
    printcolumn(name = "Verdict", type_ = "string", json_path = ".status.lastRun.verdict"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Next", type_ = "string", json_path = ".status.nextScheduleTime", priority = "1")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.schedule) || has(self.triggers)", "message": "set schedule, triggers or both"}
]))]
pub struct BenchmarkScheduleSpec {
    /// When to run, in cron's five fields, such as "0 2 * * *", or as @hourly, @daily, @weekly, @monthly or "@every 6h".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub schedule: Option<String>,
    /// The schedule's time zone, such as Europe/Berlin.
    #[serde(default = "utc")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: String,
    /// The changes of a node that have it measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub triggers: Option<Triggers>,
    /// Starts no run. Those under way go on, and nodes that change meanwhile are measured afterwards.
    #[serde(default)]
    pub suspend: bool,
    /// What a start does while a run is under way: wait for it (Forbid), run beside it (Allow) or cancel it (Replace).
    #[serde(default)]
    pub concurrency_policy: ConcurrencyPolicy,
    /// How late a start may be before it is left out. With no deadline, the latest start that was missed is made up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 10))]
    pub starting_deadline_seconds: Option<u32>,
    /// How many runs that passed are kept, besides those that a baseline, a calibration or a node's verdict needs.
    #[serde(default = "three")]
    #[schemars(range(max = 1000))]
    pub successful_runs_history_limit: u16,
    /// The same for runs that ended in Fail or NoVerdict.
    #[serde(default = "three")]
    #[schemars(range(max = 1000))]
    pub failed_runs_history_limit: u16,
    /// The runs to make. A change applies to those made after it.
    pub template: RunTemplate,
}

/// The changes of a node that have it measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.nodeJoined || self.nodeRebooted || self.driverChanged || has(self.nodeIdle)",
    "message": "turn on at least one of nodeJoined, nodeRebooted, driverChanged and nodeIdle"
}]))]
pub struct Triggers {
    /// A node comes to be among the template's nodes.
    pub node_joined: bool,
    /// A node's boot ID changes.
    pub node_rebooted: bool,
    /// The driver's version changes, in a node's ResourceSlices or its label nvidia.com/cuda.driver-version.full or amd.com/gpu.driver-version.
    pub driver_changed: bool,
    /// A node's GPUs are idle, and its recorded verdict is old. The template needs recordNodeVerdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_idle: Option<NodeIdle>,
    /// How long after one node has changed others are awaited, so that they share a run.
    pub batch_window: Duration,
    /// How long a due node that cannot be measured waits before it gets a run, and so a reason. It stays due.
    pub deadline: Duration,
}

/// When an idle node is measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeIdle {
    /// How old its verdict must be, such as 7d. A node that has none is always due.
    pub older_than: Duration,
    /// How many idle nodes are measured at a time: a count or a percentage of the template's nodes.
    #[serde(default = "a_tenth")]
    pub max_concurrent: Share,
}

/// What made one of a schedule's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Time,
    NodeChanged,
    NodeIdle,
    /// Due nodes could not be measured by the deadline.
    Deadline,
}

impl Trigger {
    /// The value of the run's label.
    pub fn label(self) -> String {
        format!("{self:?}")
    }

    /// A run with no label is taken for one of the schedule's times.
    pub fn of_label(label: Option<&String>) -> Self {
        let others = [Self::NodeChanged, Self::NodeIdle, Self::Deadline];
        others.into_iter().find(|trigger| label == Some(&trigger.label())).unwrap_or(Self::Time)
    }
}

impl Default for Triggers {
    fn default() -> Self {
        Self {
            node_joined: false,
            node_rebooted: false,
            driver_changed: false,
            node_idle: None,
            batch_window: Duration::from_secs(120),
            deadline: Duration::from_secs(3600),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    #[default]
    Forbid,
    Allow,
    Replace,
}

/// The runs to make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunTemplate {
    /// Labels and annotations of each run.
    #[serde(default)]
    pub metadata: TemplateMetadata,
    /// The spec of each run.
    #[schemars(transform = as_template)]
    pub spec: BenchmarkRunSpec,
}

/// Labels and annotations of each run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Labels of each run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32, "additionalProperties" = {"type": "string", "maxLength": 63}))]
    pub labels: BTreeMap<String, String>,
    /// Annotations of each run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32, "additionalProperties" = {"type": "string", "maxLength": 2048}))]
    pub annotations: BTreeMap<String, String>,
}

/// Where the schedule stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ScheduleStatus {
    /// The generation that this status describes; -1 until the operator has seen the schedule.
    pub observed_generation: i64,
    /// The latest time of the schedule that was started or left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,
    /// The next time of the schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_schedule_time: Option<Time>,
    /// How many of its times in a row made no run, since they were too late or every node was busy.
    #[serde(skip_serializing_if = "is_zero")]
    pub starts_left_out: u32,
    /// How many of its runs are under way.
    pub active_runs: u32,
    /// The run that finished last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run: Option<LastRun>,
    /// What the triggers know of the nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub triggers: Option<TriggerStatus>,
    /// Ready (it can make runs, whatever their verdicts) and Stalled.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions::schema")]
    pub conditions: Vec<Condition>,
}

/// A finished run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastRun {
    /// Its name.
    pub name: Text<253>,
    /// Its verdict.
    pub verdict: Verdict,
    /// Its reason.
    pub reason: Reason,
    /// When it finished.
    pub finished_at: Time,
}

/// What the triggers know of the nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TriggerStatus {
    /// How many nodes are due and are in no run yet. One that is busy, cordoned, not Ready or offers no GPU waits here.
    pub pending_nodes: u32,
    /// The due nodes that cannot be measured, those that have waited longest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50))]
    pub blocked_nodes: Vec<BlockedNode>,
    /// How many due nodes could still not be measured at the deadline.
    #[serde(skip_serializing_if = "is_zero")]
    pub overdue_nodes: u32,
    /// When the batch that is being gathered began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_started_at: Option<Time>,
    /// The operator's own notes: for each node, short hashes of its UID, boot ID and driver version.
    #[schemars(length(max = 196_608))]
    pub seen: String,
    /// The operator's own notes: since when each node has been blocked, and whether it has had its run for that.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 196_608))]
    pub clocks: String,
}

/// A due node that cannot be measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlockedNode {
    /// The node's name.
    pub name: Text<253>,
    /// What is in the way, in one word.
    pub reason: Reason,
    /// The same for people.
    pub message: Text<256>,
    /// Since when it has been due and blocked.
    pub since: Time,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

fn a_tenth() -> Share {
    Share::Percent(10)
}

fn utc() -> String {
    "UTC".to_owned()
}

fn three() -> u16 {
    3
}

/// A template can be edited, and leaves the life of its runs to the schedule.
fn as_template(spec: &mut Schema) {
    if let Some(rules) = spec.get_mut("x-kubernetes-validations").and_then(|rules| rules.as_array_mut()) {
        rules.retain(|rule| rule["rule"].as_str().is_some_and(|rule| !rule.contains("oldSelf")));
    }
    schema::add_rule(spec, "!self.cancel", "a template cannot be cancelled: set suspend");
    schema::add_rule(spec, "!has(self.ttlSecondsAfterFinished)", "a template has no TTL: set the history limits");
}
