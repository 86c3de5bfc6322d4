//! What a NodeVerdict remembers of a failure.

use assay_report::{
    Duration, Label, hardware,
    plan::{Benchmark, Sampling},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Card, Origin};
use crate::{
    benchmark_report::opaque,
    benchmark_run::{BenchmarkRunSpec, PodSettings},
    criteria::{Budget, Scoring},
    outcome::{Check, Outcome},
};

/// A failure, with what a later Pass must include to clear it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// Where it was last seen.
    pub origin: Origin,
    /// When it was first seen, if that was earlier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// How often it has been seen again since.
    #[serde(default)]
    pub recurrences: u32,
    /// What was found.
    pub outcome: Outcome,
    /// The GPUs that the evidence points to; none where it points to the whole node, or cannot tell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub cards: Vec<Card>,
    /// Whether no run can clear it until those GPUs are replaced, since it is not their first wrong result or uncorrectable error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    /// The fewest GPUs that must be measured.
    pub gpus: u16,
    /// The benchmarks that must run again with the same parameters, under any name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub benchmarks: Vec<Benchmark>,
    /// The least sampling.duration with which they must run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration: Option<Duration>,
    /// The limits that were missed, and must be met.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub checks: Vec<Check>,
    /// The scoring whose minScore must be reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scoring: Option<Scoring>,
    /// The run's sampling, hardware, budgets, pod and GPU resource, with which a recheck repeats the benchmarks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "opaque")]
    pub settings: Option<RunSettings>,
    /// The counters and state of those GPUs, or of all, before and after, as in the agent's report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "opaque")]
    pub hardware: Option<hardware::Record>,
}

/// What a run needs besides its benchmarks to be made again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunSettings {
    pub resource: String,
    #[serde(rename = "deviceClassName", skip_serializing_if = "Option::is_none")]
    pub device_class_name: Option<String>,
    pub sampling: Sampling,
    pub hardware: hardware::Policy,
    pub budgets: Vec<Budget>,
    pub pod: PodSettings,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
}

/// How often one GPU gave a wrong result or an uncorrectable error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Incident {
    /// The GPU's UUID; absent for results that named no GPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uuid: Option<Label>,
    /// How often.
    pub count: u32,
}

impl Failure {
    pub fn first_seen(&self) -> &Time {
        self.since.as_ref().unwrap_or(&self.origin.at)
    }
}

impl RunSettings {
    pub fn of(spec: &BenchmarkRunSpec) -> Self {
        Self {
            resource: spec.gpus.resource.clone(),
            device_class_name: spec.gpus.device_class_name.clone(),
            sampling: spec.sampling.clone(),
            hardware: spec.hardware.clone(),
            budgets: spec.criteria.budgets.clone(),
            pod: spec.pod.clone(),
            network: spec.network.clone(),
        }
    }
}
