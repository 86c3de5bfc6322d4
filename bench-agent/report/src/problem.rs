//! Why something was not measured.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;

/// Why something was not measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// The kind of problem.
    pub cause: Cause,
    /// What happened and what to do.
    pub message: Text,
}

/// The kinds of problem.
// Part of the report format, and so not the API's `Reason`, which also holds what no agent may claim, such as a Pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Cause {
    NoDevice,
    DriverMismatch,
    MissingLibrary,
    HardwareRefused,
    SharedGpu,
    SetupError,
    BenchmarkTimedOut,
    BenchmarkCrashed,
    DeviceError,
    UntrustedTiming,
    CommandFailed,
    UnreadableOutput,
    NotMeasured,
    MemberLost,
    NetworkUnusable,
    MissingLauncher,
    WrongTransport,
}

impl Problem {
    pub fn new(cause: Cause, message: impl Into<Text>) -> Self {
        Self { cause, message: message.into() }
    }
}
