//! `TenantSLO`: the service that a tenant was promised.

mod alerting;
mod indicator;
mod status;

pub use alerting::*;
use assay_report::{Duration, schema};
pub use indicator::*;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
pub use status::*;

/// The objectives of the workloads in this namespace, and who hears when they are at risk.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gpuassay.dev",
    version = "v1alpha1",
    kind = "TenantSLO",
    plural = "tenantslos",
    namespaced,
    category = "assay",
    shortname = "tslo",
    status = "SloStatus",
    doc = "A tenant's service level objectives. Each TenantSLO owns one PrometheusRule that measures them and alerts.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(
        name = "Loaded",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"RulesLoaded\")].status"
    ),
    printcolumn(name = "Worst", type_ = "string", json_path = ".status.worst.name"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.worst.state"),
    printcolumn(name = "SLI", type_ = "string", json_path = ".status.worst.sli"),
    printcolumn(name = "Budget", type_ = "string", json_path = ".status.worst.budgetRemaining"),
    printcolumn(name = "Coverage", type_ = "string", json_path = ".status.worst.coverage"),
    printcolumn(name = "Alerts", type_ = "integer", json_path = ".status.firingAlerts"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason",
        priority = "1"
    )
)]
pub struct TenantSLOSpec {
    /// What was promised.
    #[schemars(length(min = 1, max = 20))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub objectives: Vec<Objective>,
    /// Alerting for every objective.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alerting: Option<Alerting>,
}

/// One promise: what is measured, and how much of it must be good.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::exactly_one)]
pub struct Objective {
    /// The objective label of its series and alerts. A new name starts a new history.
    #[schemars(schema_with = "name")]
    pub name: String,
    /// The percentage of events that must be good, such as 99.9. For gpuUtilization, the mean utilization.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self >= 1.0 && self <= 99.9999",
        "message": "must be a percentage from 1 to 99.9999, such as 99.9; at 100 there would be no error budget"
    }]))]
    pub target: f64,
    /// The rolling window over which the target holds: whole weeks, days or hours, from 1d to 90d.
    #[serde(default = "default_window")]
    #[schemars(transform = window)]
    pub window: Duration,
    #[serde(flatten)]
    pub indicator: Indicator,
    /// A shared source that the platform lists, such as its ingress, to read in place of this namespace's own series.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub source: Option<String>,
    /// Gives each value of a label, such as each model or route, a budget and alerts of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group_by: Option<GroupBy>,
    /// The service is meant to be absent at times. That is then no downtime, and no lack of data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scales_to_zero: bool,
    /// Overrides the TenantSLO's alerting, key by key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alerting: Option<Alerting>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupBy {
    /// The Prometheus label. Recorded series and alerts have its value in slo_group.
    #[schemars(length(min = 1, max = 63))]
    pub label: String,
    /// How many groups are measured. Those that have a place keep it, and the busiest of the others get what is left.
    #[serde(default = "default_max_groups")]
    #[schemars(range(min = 1, max = GroupBy::MAX_GROUPS))]
    pub max_groups: u32,
    /// Values that are not measured, such as a model that was taken out of service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(min = 1, max = 256)))]
    pub except: Vec<String>,
}

impl GroupBy {
    pub const MAX_GROUPS: usize = 50;
}

fn default_max_groups() -> u32 {
    10
}

impl Objective {
    /// The share of events that may be bad.
    pub fn budget(&self) -> f64 {
        (100.0 - self.target) / 100.0
    }
}

fn default_window() -> Duration {
    Duration::from_secs(30 * 86_400)
}

fn name(_: &mut SchemaGenerator) -> Schema {
    schema::string_matching(
        "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$",
        63,
        "must be lower-case letters, digits and inner hyphens",
    )
}

/// CEL's durations have no days, so a pattern holds the range.
fn window(field: &mut Schema) {
    let weeks = "([1-9]|1[0-2])w([0-6]d)?";
    let days = "([1-9]|[1-8][0-9])d((1?[0-9]|2[0-3])h)?|90d";
    let hours = "(2[4-9]|[3-9][0-9]|1?[1-9][0-9]{2}|[12]0[0-9]{2}|21[0-5][0-9]|2160)h";
    field.remove("x-kubernetes-validations");
    let message = "must be whole weeks, days or hours from 1d to 90d, such as 30d";
    schema::add_rule(field, &format!("self.matches('^({weeks}|{days}|{hours})$')"), message);
}

/// A bounded map of strings. What Prometheus accepts as a name is checked when the rules are made.
fn string_map<const MAX_VALUE: usize>(_: &mut SchemaGenerator) -> Schema {
    let value = json_schema!({"type": "string", "maxLength": MAX_VALUE});
    let mut map = json_schema!({"type": "object", "maxProperties": 16, "additionalProperties": value});
    schema::add_rule(&mut map, "self.all(key, size(key) <= 63)", "keys must be at most 63 characters");
    map
}

/// Shows an enum's variants as the API spells them.
macro_rules! display_as_serialized {
    ($($type:ty),*) => {$(
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_serialized!(AlertName, EvictionCause, FailureCause, Reason, Server, Severity);
