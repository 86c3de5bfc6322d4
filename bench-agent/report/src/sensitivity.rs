//! Whether a benchmark is for speed or for correctness.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a benchmark is for. Throttling spoils speed, and cannot spoil correctness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Sensitivity {
    #[default]
    Speed,
    Correctness,
}
