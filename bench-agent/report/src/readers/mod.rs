//! Readers of other tools' output.
//!
//! ```text
//! text ── tags ── nccl | nvbandwidth | metrics ──> Findings ──> Measured ── fit_report, in the agent
//! ```
//!
//! A reader takes time in proportion to its input. Output that is not whole gives a problem that names the line, beside
//! what was read before.

mod bounds;
mod documents;
mod findings;
mod metrics;
mod nccl;
mod nvbandwidth;
mod prefix;
mod tags;
#[cfg(test)]
mod tests;

pub use bounds::fit_report;
use findings::{Findings, unreadable};
pub use nccl::{nccl_hosts, nccl_transport};

use crate::{
    Cause, Measured, Problem,
    plan::{Command, Format},
};

/// The most output that is read of one program or file.
pub const MAX_OUTPUT_BYTES: usize = 32 << 20;

/// The format that `text` appears to have.
pub fn detect(text: &str) -> Option<Format> {
    let signs: [(Format, &[&str]); 4] = [
        (Format::NcclTests, &["busbw", "\"bus_bw\"", "\"busBw\"", "nThread", "\"nccl_version\"", "nccl-tests version"]),
        (Format::Nvbandwidth, &["\"nvbandwidth\"", "nvbandwidth Version", "_memcpy_", "(column)"]),
        (Format::Json, &["\"metrics\""]),
        (Format::Nvbandwidth, &["SUM ", nvbandwidth::WRONG_PATTERN]),
    ];
    signs.into_iter().find(|(_, signs)| signs.iter().any(|sign| text.contains(sign))).map(|(format, _)| format)
}

/// Reads what `command` printed, once [`decode_text`](crate::decode_text) has made text of it.
pub fn read(command: &Command, text: &str) -> Measured {
    if text.len() > MAX_OUTPUT_BYTES {
        return too_large().into();
    }
    if text.trim().is_empty() {
        return Problem::new(Cause::UnreadableOutput, "the output is empty").into();
    }
    let text = &tags::remove(text);
    let mut findings = Findings::default();
    let end = match command.format {
        Format::NcclTests => nccl::read(text, command, &mut findings),
        Format::Nvbandwidth => nvbandwidth::read(text, &mut findings),
        Format::Json => metrics::read(text, &command.metrics, &mut findings),
    };
    let empty = || unreadable(text.lines().count(), format!("the output ends with no {:?} result", command.format));
    let problem = end.err().or_else(|| findings.is_empty().then(empty));
    findings.finish(problem)
}

/// The problem of output past [`MAX_OUTPUT_BYTES`].
pub fn too_large() -> Problem {
    let message = format!("the output is larger than {} MiB. Turn down its logging.", MAX_OUTPUT_BYTES >> 20);
    Problem::new(Cause::UnreadableOutput, message)
}
