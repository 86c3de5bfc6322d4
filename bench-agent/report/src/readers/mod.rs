//! Readers of other tools' output.
//!
//! ```text
//! text ── tags ── the format's reader ──> Findings ──> Measured ── fit_report, in the agent
//! ```
//!
//! A reader takes time in proportion to its input. Output that is not whole gives a problem that names the line, beside
//! what was read before.

mod bounds;
mod dcgm;
mod documents;
mod exit_code;
mod findings;
mod formats;
mod gpu_burn;
mod metrics;
mod nccl;
mod nvbandwidth;
mod perftest;
mod prefix;
mod tags;
#[cfg(test)]
mod tests;
mod tool;
mod vllm;

pub use bounds::fit_report;
pub use exit_code::exited;
use findings::{Findings, failed, unreadable};
pub use formats::Format;
pub use nccl::{nccl_hosts, nccl_transport};
pub(crate) use tool::Invocation;
pub use tool::{Tool, Traits};

use crate::{Cause, Measured, Problem};

/// The most output that is read of one program or file.
pub const MAX_OUTPUT_BYTES: usize = 32 << 20;

/// The formats that `text` shows signs of, the likeliest first.
pub fn detect(text: &str) -> Vec<Format> {
    let text = &tags::remove(text);
    Format::ALL.iter().copied().filter(|format| (format.tool().detect)(text)).collect()
}

/// Tools print ASCII, and patterns without Unicode are much smaller.
fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(&format!("(?-u){text}")).expect("the pattern is fixed")
}

fn has_any(text: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| text.contains(sign))
}

pub(crate) fn read(format: Format, invocation: &Invocation, text: &str) -> Measured {
    if text.len() > MAX_OUTPUT_BYTES {
        return too_large().into();
    }
    if text.trim().is_empty() {
        return Problem::new(Cause::UnreadableOutput, "the output is empty").into();
    }
    let text = &tags::remove(text);
    let mut findings = Findings::default();
    let end = (format.tool().read)(text, invocation, &mut findings);
    let empty = || unreadable(text.lines().count(), format!("the output ends with no {format:?} result"));
    let has_result = findings.has_numbers() || (format.tool().traits.gives_verdict && findings.has_verdict());
    let problem = end.err().or_else(|| (!has_result).then(empty));
    findings.finish(problem)
}

/// The problem of output past [`MAX_OUTPUT_BYTES`].
pub fn too_large() -> Problem {
    let message = format!("the output is larger than {} MiB. Turn down its logging.", MAX_OUTPUT_BYTES >> 20);
    Problem::new(Cause::UnreadableOutput, message)
}
