//! Where a plan stands in a paired comparison.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The place of one execution in a paired comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Launch {
    /// The side that it measures.
    pub side: Side,
    /// Which repeat it is, from 1. The two sides' launches of one repeat are a pair.
    pub repeat: u16,
}

/// The sides of a paired comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Side {
    Reference,
    Candidate,
}
