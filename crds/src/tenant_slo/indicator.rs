//! What an objective measures.

use std::collections::BTreeMap;

use assay_report::{Duration, schema};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Indicator {
    /// The share of an inference server's requests, or tokens, that come within a threshold.
    InferenceLatency(InferenceLatency),
    /// The share of an inference server's requests that do not fail through its own fault. Downtime counts against it.
    InferenceAvailability(InferenceAvailability),
    /// The share of this namespace's GPU workloads whose pods are all scheduled within a threshold.
    QueueTime(QueueTime),
    /// The share of this namespace's GPU jobs that complete.
    JobCompletion(JobCompletion),
    /// The share of this namespace's GPU workloads that end without having been evicted.
    Preemption(Preemption),
    /// How busy the GPUs are that this namespace holds, from dcgm-exporter or AMD's exporter.
    GpuUtilization(GpuUtilization),
    /// The share of this namespace's GPU time that is on nodes known to be good. It never pages.
    NodeHealth(HealthyNodes),
    /// The share of good events, from any counters in this namespace.
    Ratio(Ratio),
    /// The share of probes that succeed, from a gauge that is 0 or 1.
    Probe(Probe),
}

impl Indicator {
    /// Whether each of its events is a workload, or a workload's wait.
    pub fn counts_workloads(&self) -> bool {
        matches!(self, Self::QueueTime(_) | Self::JobCompletion(_) | Self::Preemption(_))
    }

    /// Whether its figures are whole only while the operator watches every kind of workload, and claims.
    pub fn needs_workloads(&self) -> bool {
        self.counts_workloads() || matches!(self, Self::NodeHealth(_))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::exactly_one, transform = latency_rules)]
pub struct InferenceLatency {
    #[serde(flatten)]
    pub source: LatencySource,
    /// Which of the server's latencies. TimeToFirstToken by default. Not every server has each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// The unit of your own histogram. Needed unless its name ends in _seconds, _milliseconds or _ms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<Unit>,
    /// What stands before each of the server's metric names, such as kserve_ under KServe or ray_vllm_ under Ray.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub metric_prefix: Option<String>,
    /// Prometheus stores it as a native histogram, with no _bucket series.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub native: bool,
    /// The longest latency that is good. Choose one of the histogram's bucket edges.
    pub threshold: Duration,
    /// Only the series with these Prometheus labels count.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "super::string_map::<256>")]
    pub match_labels: BTreeMap<String, String>,
}

fn latency_rules(latency: &mut Schema) {
    for (rule, message) in [
        ("has(self.server) || !has(self.signal)", "signal goes with server, not with histogram"),
        ("has(self.histogram) || !has(self.unit)", "unit goes with histogram, not with server"),
        ("has(self.server) || !has(self.metricPrefix)", "metricPrefix goes with server, not with histogram"),
        (
            "!has(self.server) || self.server != 'TGI' || \
             (has(self.signal) && self.signal in ['EndToEnd', 'QueueWait', 'TimePerOutputToken'])",
            "TGI has a histogram only for the signal EndToEnd, QueueWait or TimePerOutputToken",
        ),
        (
            "!has(self.server) || self.server != 'Triton' || !has(self.signal) || self.signal == 'TimeToFirstToken'",
            "Triton has a histogram only for the signal TimeToFirstToken",
        ),
    ] {
        schema::add_rule(latency, rule, message);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum LatencySource {
    /// The kind of inference server.
    Server(Server),
    /// A selector for a histogram of your own, such as gateway_latency_seconds{route="chat"}.
    Histogram(#[schemars(length(min = 1, max = 1024))] String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Server {
    #[serde(rename = "vLLM")]
    Vllm,
    #[serde(rename = "SGLang")]
    SgLang,
    Triton,
    Dynamo,
    #[serde(rename = "TGI")]
    Tgi,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Signal {
    #[default]
    TimeToFirstToken,
    InterTokenLatency,
    EndToEnd,
    QueueWait,
    TimePerOutputToken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Unit {
    Seconds,
    Milliseconds,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InferenceAvailability {
    /// The kind of inference server.
    pub server: Server,
    /// What stands before each of the server's metric names, such as kserve_ under KServe or ray_vllm_ under Ray.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub metric_prefix: Option<String>,
    /// Only the series with these Prometheus labels count. The request counters of vLLM and SGLang have no model name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "super::string_map::<256>")]
    pub match_labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QueueTime {
    /// The longest wait that is good, in whole seconds. A workload waits from its creation or its eviction, also
    /// while it is suspended, until all its pods with GPUs are scheduled.
    pub threshold: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobCompletion {
    /// Which failures count; all by default. A job that fails for another cause is neither good nor bad.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4), extend("x-kubernetes-list-type" = "set"))]
    pub failure_causes: Option<Vec<FailureCause>>,
}

impl JobCompletion {
    pub fn causes(&self) -> &[FailureCause] {
        self.failure_causes.as_deref().unwrap_or(&FailureCause::ALL)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum FailureCause {
    #[serde(rename = "OOM")]
    Oom,
    Preemption,
    Deadline,
    Other,
}

impl FailureCause {
    pub const ALL: [Self; 4] = [Self::Oom, Self::Preemption, Self::Deadline, Self::Other];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preemption {
    /// Which evictions count; by default all but Deactivation. A workload with several has the first of
    /// Preemption, Node, Other and Deactivation. With one that is not listed it is neither good nor bad.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4), extend("x-kubernetes-list-type" = "set"))]
    pub eviction_causes: Option<Vec<EvictionCause>>,
}

impl Preemption {
    /// A deactivation is mostly the tenant's own doing, or that of its own time limit.
    pub fn causes(&self) -> &[EvictionCause] {
        self.eviction_causes.as_deref().unwrap_or(&EvictionCause::ALL[..3])
    }
}

// Ordered from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum EvictionCause {
    Preemption,
    Node,
    Other,
    Deactivation,
}

impl EvictionCause {
    pub const ALL: [Self; 4] = [Self::Preemption, Self::Node, Self::Other, Self::Deactivation];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GpuUtilization {
    /// Alert when utilization is under this percentage. The target by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub alert_below: Option<f64>,
    /// How long utilization must stay low before the alert fires.
    #[serde(rename = "for", default = "default_hold")]
    pub hold: Duration,
    /// Only these hours count, for the target and for the alert. All hours by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active_hours: Option<ActiveHours>,
}

fn default_hold() -> Duration {
    Duration::from_secs(2 * 3600)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActiveHours {
    /// The days on which the hours start. Every day by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 7), extend("x-kubernetes-list-type" = "set"))]
    pub days: Option<Vec<Day>>,
    /// When they start, such as "08:00".
    #[serde(default = "midnight")]
    #[schemars(schema_with = "time_of_day")]
    pub from: String,
    /// When they end, such as "18:00". A time that is not after from is on the next day.
    #[serde(default = "midnight")]
    #[schemars(schema_with = "time_of_day")]
    pub to: String,
    /// An IANA time zone, such as Europe/Berlin. Its daylight saving is followed.
    #[serde(default = "utc")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: String,
}

fn midnight() -> String {
    "00:00".into()
}

fn utc() -> String {
    "UTC".into()
}

fn time_of_day(_: &mut SchemaGenerator) -> Schema {
    schema::string_matching("^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$", 5, "must be a time of day, such as \"08:00\"")
}

// Numbered as PromQL's day_of_week numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Day {
    Mon = 1,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun = 0,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthyNodes {
    /// A node is known to be good if its recorded verdict is Pass, and was at most this old when the pod was placed.
    #[serde(default = "default_max_age")]
    pub max_age: Duration,
}

fn default_max_age() -> Duration {
    Duration::from_secs(7 * 86_400)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = schema::exactly_one)]
pub struct Ratio {
    #[serde(flatten)]
    pub part: RatioPart,
    /// A selector for the counters of all events, such as gateway_requests_total.
    #[schemars(length(min = 1, max = 1024))]
    pub total: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum RatioPart {
    /// A selector for the counters of bad events, such as gateway_requests_total{code=~"5.."}.
    Bad(#[schemars(length(min = 1, max = 1024))] String),
    /// A selector for the counters of good events.
    Good(#[schemars(length(min = 1, max = 1024))] String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    /// A selector for gauges that are 1 for a success and 0 for a failure, such as probe_success{job="chat"}.
    #[schemars(length(min = 1, max = 1024))]
    pub gauge: String,
}
