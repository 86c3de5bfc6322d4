//! The record of one execution of a plan.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Environment, Finite, Label, Measured, Point, Problem, Text, fabric,
    hardware::{Fault, Record, Validity},
    plan::Plan,
};

/// The version of the report format that this build writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 2;

/// What the agent measured for one plan. It holds facts; the verdict is drawn elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The version of this format.
    pub format_version: u32,
    /// The version of the agent that wrote it.
    pub agent_version: Label,
    /// The wall-clock time from which the samples' offsets count.
    #[schemars(with = "String", length(max = 40))]
    pub started_at: Timestamp,
    /// What the agent was asked to do.
    pub plan: Plan,
    /// What did the work; absent if nothing could.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<Backend>,
    /// Why no benchmark could run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    /// The GPUs and software.
    #[serde(default)]
    pub environment: Environment,
    /// In a group's report: its nodes. The environment is then that of the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub members: Vec<GroupMember>,
    /// In a fabric check: this node's tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fabric: Option<Box<fabric::Entry>>,
    /// The state of the hardware before and after; absent on the fallback backend, and in a group's report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Record>,
    /// The hardware faults that were found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub faults: Vec<Fault>,
    /// What deserves attention but decides nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub warnings: Vec<Text>,
    /// One result for each benchmark of the plan.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub results: Vec<BenchmarkResult>,
}

/// One node of a group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupMember {
    /// The node's name.
    pub node: Text<253>,
    /// Its GPU driver's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver_version: Option<Label>,
    /// Its Linux kernel's release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel_version: Option<Label>,
    /// The lowest power limit of its GPUs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power_limit_watts: Option<Finite>,
}

/// What does the work: the GPUs, or the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Backend {
    Device,
    Fallback,
}

/// What became of one benchmark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BenchmarkResult {
    /// The benchmark's name in the plan.
    pub name: Label,
    /// Whether the hardware stayed clear of slowdowns meanwhile.
    pub validity: Validity,
    /// Why the validity is not Valid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validity_note: Option<Text>,
    /// Whether it is Invalid only by a software thermal slowdown of cards that were not seen near their temperature limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub heat_unconfirmed: bool,
    #[serde(flatten)]
    pub measured: Measured,
}

impl BenchmarkResult {
    /// The result of a benchmark during which no hardware was watched.
    pub fn unwatched(name: &str, measured: Measured) -> Self {
        let validity = Validity::NotApplicable;
        Self { name: name.into(), validity, validity_note: None, heat_unconfirmed: false, measured }
    }

    /// Whether it throttled in a way that `failOnThrottle` fails.
    pub fn throttled_for_certain(&self) -> bool {
        self.validity == Validity::Invalid && !self.heat_unconfirmed
    }
}

impl Report {
    /// A report that starts now, and holds nothing yet.
    pub fn new(plan: Plan, agent_version: &str) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            agent_version: agent_version.into(),
            started_at: Timestamp::now(),
            plan,
            backend: None,
            problem: None,
            environment: Environment::default(),
            members: Vec::new(),
            fabric: None,
            hardware: None,
            faults: Vec::new(),
            warnings: Vec::new(),
            results: Vec::new(),
        }
    }

    /// Keeps at most `keep` samples of each measurement, and the summary of them all.
    pub fn thin(&mut self, keep: usize) {
        self.points_mut().for_each(|point| point.thin(keep));
    }

    fn points_mut(&mut self) -> impl Iterator<Item = &mut Point> {
        self.results.iter_mut().flat_map(|result| &mut result.measured.series).flat_map(|series| &mut series.points)
    }
}

#[cfg(test)]
mod tests {
    use std::{env, fs, path::Path};

    use super::*;

    /// With `WRITE_SCHEMA` set, it first writes the file anew.
    #[test]
    fn the_published_schema_is_current() {
        let path = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("../../docs/report.schema.json");
        let schema = schemars::schema_for!(Report);
        if env::var_os("WRITE_SCHEMA").is_some() {
            fs::write(&path, serde_json::to_string_pretty(&schema).unwrap() + "\n").unwrap();
        }
        let published: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        assert!(published == schema.to_value(), "run: WRITE_SCHEMA=1 cargo test -p assay-report published_schema");
    }
}
