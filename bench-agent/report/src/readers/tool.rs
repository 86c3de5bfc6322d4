//! What a format's reader declares.

use super::Findings;
use crate::{Metric, Problem, sensitivity::Sensitivity};

/// What a reader is told of the program that printed a text.
pub struct Invocation<'a> {
    pub args: &'a [String],
    /// Those that the user listed, for the Json format.
    pub metrics: &'a [Metric],
    pub sensitivity: Sensitivity,
}

pub struct Tool {
    /// What a saved file's benchmark is called where no manifest names it.
    pub name: &'static str,
    /// Whether a text appears to be its output.
    pub(super) detect: fn(&str) -> bool,
    /// The metrics that it can give, the headline one first.
    pub(crate) metrics: fn(&Invocation) -> Vec<Metric>,
    /// Gives the first reason not to believe the output, and leaves all that it found in the findings.
    pub(super) read: fn(&str, &Invocation, &mut Findings) -> Result<(), Problem>,
    pub traits: Traits,
}

/// How a tool differs from one that only prints speeds.
pub struct Traits {
    /// It passes or fails the hardware itself. Its speeds then need no limit, and its output explains its exit code.
    pub gives_verdict: bool,
    /// In a group it runs as a server on one node, and on the other with that node's address as its last argument.
    pub is_client_and_server: bool,
    /// It prints so many digits that two outputs with the same numbers are copies.
    pub never_repeats: bool,
    /// Its output names neither the GPU nor the network, so saved files may be of unlike machines.
    pub may_hide_hardware: bool,
    /// Its metrics that are no speed. A budget can hold them, and no peer, baseline or comparison does.
    pub gauges: &'static [&'static str],
}

impl Traits {
    pub(super) const NONE: Self = Self {
        gives_verdict: false,
        is_client_and_server: false,
        never_repeats: false,
        may_hide_hardware: false,
        gauges: &[],
    };
}
