//! Nodes that are measured together.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Divides the nodes into groups that run each benchmark together. Verdicts, counts and shares are then of groups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Groups {
    /// How many nodes make a group.
    #[schemars(range(min = 2, max = 64))]
    pub size: u16,
    /// Node labels whose values all members of a group must share, such as that of their switch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(min = 1, max = 317)))]
    pub topology_keys: Vec<String>,
}
