//! The check of the network between a run's nodes.

use assay_report::{
    Finite, Text,
    fabric::{Finding, Settings},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Tests the network between all the nodes, in place of benchmarks, and finds the node, rail or path that is slow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fabric {
    /// Node labels whose values together name a node's nearest switch. The usual ones are found without this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(min = 1, max = 317)))]
    pub topology_keys: Vec<String>,
    #[serde(flatten)]
    pub settings: Settings,
}

/// What a fabric check found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct FabricStatus {
    /// The first findings in a few words, for kubectl get.
    pub summary: Text<128>,
    /// How many rounds of tests were run.
    pub rounds: u16,
    /// What each rail of the best class of paths carries, in GB/s.
    #[serde(rename = "referenceGBps", skip_serializing_if = "Option::is_none")]
    pub reference: Option<Finite>,
    /// The findings, the most specific first.
    #[schemars(length(max = 32))]
    pub findings: Vec<Finding>,
    /// How many further ones there are. kubectl assay report shows all.
    pub findings_omitted: u32,
    /// What deserves attention but decides nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub warnings: Vec<Text>,
}
