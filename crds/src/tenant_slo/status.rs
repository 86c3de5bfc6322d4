//! What the operator says about a TenantSLO.

use assay_report::{Label, Text};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AlertName, GroupBy};
use crate::conditions;

/// Whether Prometheus evaluates the current rules. Unknown unless the operator can ask it.
pub const RULES_LOADED: &str = "RulesLoaded";
/// Whether Prometheus keeps samples for as long as the longest window. Present only when the operator can ask it.
pub const RETENTION_SUFFICIENT: &str = "RetentionSufficient";
/// Present, and False, only while the operator cannot watch a kind of workload that the cluster has.
pub const WORKLOADS_WATCHED: &str = "WorkloadsWatched";

/// The state of the rules and, if the operator has a Prometheus URL, of the objectives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SloStatus {
    /// The generation that this status describes; -1 until the operator has seen the object.
    pub observed_generation: i64,
    /// Ready is True once the PrometheusRule is applied; it says nothing about the objectives. Also Reconciling,
    /// Stalled, RulesLoaded, RetentionSufficient and WorkloadsWatched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions::schema")]
    pub conditions: Vec<Condition>,
    /// The PrometheusRule, as namespace/name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Text<320>>,
    /// Each objective, in the spec's order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub objectives: Vec<ObjectiveStatus>,
    /// The objective that most needs attention. Absent when Prometheus has said nothing about any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst: Option<ObjectiveStatus>,
    /// How many alerts are firing over all objectives. Absent when that is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub firing_alerts: Option<u32>,
    /// With a queueTime objective, the namespace's GPU workloads that wait now. Absent when none does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<Queue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Queue {
    /// How many wait.
    pub waiting: u32,
    /// Those that have waited longest, each with the time at which its wait began.
    #[schemars(length(max = Queue::LISTED))]
    pub longest: Vec<WorkloadNote>,
}

impl Queue {
    pub const LISTED: usize = 20;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadNote {
    /// Its top owner, such as JobSet/train.
    pub workload: Text<320>,
    /// When it began to wait, or when it missed.
    pub at: Time,
    /// For a wait, the reason of Kueue or the scheduler. For a failure or an eviction, its cause.
    pub reason: Text<64>,
    /// The words of Kueue, the scheduler or the workload's controller.
    pub message: Text<384>,
}

impl WorkloadNote {
    /// How many an objective lists.
    pub const MISSES: usize = 5;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectiveStatus {
    /// The objective's name.
    pub name: Label,
    /// Missed: the budget is spent. NoData: the source is not being observed. Unresolved: the source cannot tell whether
    /// it is met. Unknown: Prometheus has not said. Provisional: too little of the window was observed. Met: over the part of the window that was observed.
    /// NoEvents: there was nothing to judge.
    pub state: State,
    /// What was attained over the window, rounded down, such as 99.95%.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sli: Option<Label>,
    /// The share of the error budget that is left, rounded down. It may be below 0%.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_remaining: Option<Label>,
    /// The share of the window that was observed. The other figures describe that part only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Label>,
    /// The alerts that are firing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 11))]
    pub alerts: Vec<AlertName>,
    /// With groupBy, each group, the worst first. The figures above are then the least of any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = GroupBy::MAX_GROUPS))]
    pub groups: Vec<GroupStatus>,
    /// For queueTime, jobCompletion and preemption, the last workloads that counted as bad, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = WorkloadNote::MISSES))]
    pub misses: Vec<WorkloadNote>,
    /// What to know or to do, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    /// The label's value; empty for the series that lack the label.
    pub name: Text<128>,
    /// As the objective's state, for this group.
    pub state: State,
    /// What it attained over the window, rounded down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sli: Option<Label>,
    /// The share of its error budget that is left, rounded down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_remaining: Option<Label>,
}

// Ordered from the state that most needs attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum State {
    Missed,
    NoData,
    Unresolved,
    Unknown,
    Provisional,
    Met,
    NoEvents,
}

/// The reasons of a TenantSLO's conditions. `docs/tenantslo.md` says what to do about each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Reason {
    // Ready.
    RuleApplied,
    InvalidSpec,
    InvalidSelector,
    InvalidLabel,
    RuleTooLarge,
    LimitExceeded,
    RuleRejected,
    #[serde(rename = "PrometheusRuleCRDMissing")]
    RuleCrdMissing,

    // RulesLoaded.
    Loaded,
    NotLoaded,
    Outdated,
    NoRule,
    PrometheusNotConfigured,
    PrometheusUnavailable,

    // RetentionSufficient.
    RetentionCoversWindow,
    RetentionTooShort,
    RetentionUnknown,
    // WorkloadsWatched.
    WatchForbidden,
    WatchFailing,
}
