//! What is known of a program's run, beside its numbers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Label, Text};

const MAX_TRANSPORTS: usize = 8;

/// How a program ran. What its output does not say is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Execution {
    /// How many ranks took part in its collectives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
    /// How many hosts those ranks were on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<u32>,
    /// The model of the first GPU that it names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_model: Option<Label>,
    /// The transports that NCCL chose, such as P2P or NET/IB. NCCL prints them under NCCL_DEBUG=INFO.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub transports: Vec<Label>,
    /// Its exit code, or 128 plus the signal that ended it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The end of what it printed, where something went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tail: Option<Text<2048>>,
}

impl Execution {
    /// Keeps them sorted, each once, and within the schema's bound.
    pub fn add_transports(&mut self, transports: impl IntoIterator<Item = Label>) {
        for transport in transports {
            if let Err(at) = self.transports.binary_search(&transport)
                && self.transports.len() < MAX_TRANSPORTS
            {
                self.transports.insert(at, transport);
            }
        }
    }
}
