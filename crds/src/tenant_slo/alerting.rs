//! What a tenant can change about its alerts.

use std::collections::BTreeMap;

use assay_report::Duration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Alerting {
    /// Labels for every alert, to route it. Only those that the platform lists are allowed. Values are text, never
    /// templates.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "super::string_map::<256>")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for every alert, such as runbook_url. Values are text, never templates.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "super::string_map::<2048>")]
    pub annotations: BTreeMap<String, String>,
    /// Turns single alerts off, or sets their severity.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 11), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub alerts: Vec<AlertOverride>,
    /// Replaces all four default burn rates: 14.4 over 1h and 5m, 6 over 6h and 30m (critical); 3 over 1d and 2h, 1 over
    /// 3d and 6h (warning).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 6))]
    pub burn_rates: Option<Vec<BurnRate>>,
    /// How many bad events a burn alert needs in its long window. 3 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub min_bad_events: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AlertOverride {
    /// Which alert.
    pub name: AlertName,
    /// Leaves the alert out of the rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
    /// The alert's severity label. A critical alert also gets the label page="true".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum AlertName {
    #[serde(rename = "TenantSLOFastBurn")]
    FastBurn,
    #[serde(rename = "TenantSLOSlowBurn")]
    SlowBurn,
    #[serde(rename = "TenantSLOBudgetExhausted")]
    BudgetExhausted,
    #[serde(rename = "TenantSLOPercentileBreach")]
    PercentileBreach,
    #[serde(rename = "TenantSLOStalled")]
    Stalled,
    #[serde(rename = "TenantSLOUnderutilized")]
    Underutilized,
    #[serde(rename = "TenantSLOThresholdUnresolved")]
    ThresholdUnresolved,
    #[serde(rename = "TenantSLONoData")]
    NoData,
    #[serde(rename = "TenantSLODown")]
    Down,
    #[serde(rename = "TenantSLOSourceUnresolved")]
    SourceUnresolved,
    #[serde(rename = "TenantSLOGroupsLeftOut")]
    GroupsLeftOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
    Info,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BurnRate {
    /// Alert when the budget is spent this many times faster than the target allows, over both windows.
    #[schemars(range(min = 0.1, max = 10_000))]
    pub factor: f64,
    /// The window that makes the burn significant. At most 7d.
    pub long: Duration,
    /// The window that shows that it is still going on. At least 5m, and less than long.
    pub short: Duration,
    /// critical raises TenantSLOFastBurn, and warning TenantSLOSlowBurn.
    pub severity: BurnSeverity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BurnSeverity {
    Critical,
    Warning,
}
