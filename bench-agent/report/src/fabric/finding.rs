//! What is wrong with a fabric.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Name;
use crate::{Finite, Text};

/// One thing that is wrong with the network between nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// What is at fault. Only Node and Flaky fail a node.
    pub kind: FindingKind,
    /// The node, the two ends of a pair, or the smaller side of a cut.
    #[schemars(length(max = 64))]
    pub nodes: Vec<Name>,
    /// How many further nodes a run's status has no room for.
    #[serde(default)]
    pub nodes_omitted: u32,
    /// The rails that were bad in each of its bad tests, unless that is all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub rails: Vec<u16>,
    /// How many bad tests it rests on.
    pub bad_tests: u32,
    /// Their median in GB/s, on the slowest rail; absent if all of them failed.
    #[serde(rename = "bandwidthGBps", default, skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<Finite>,
    /// What the best class of paths carries, in GB/s.
    #[serde(rename = "referenceGBps", default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<Finite>,
    /// The same for people, with what to look at.
    pub message: Text,
}

/// The most specific is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum FindingKind {
    Node,
    Flaky,
    Uplink,
    Cut,
    Rail,
    Pair,
    Ambiguous,
}

impl FindingKind {
    pub fn blames_its_node(self) -> bool {
        matches!(self, Self::Node | Self::Flaky)
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
