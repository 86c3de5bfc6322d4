//! NCCL's own log lines, which fall among a table's.

use std::collections::BTreeSet;

use super::super::Findings;
use crate::Label;

/// What a line holds before NCCL's `host:pid:thread [device]`, which can touch the last cell of half a row.
pub fn text_before<'a>(before: &'a str, hosts: &BTreeSet<&str>) -> &'a str {
    let Some(head) = before.rsplit_once(" [").and_then(|(head, _)| head.rsplitn(3, ':').nth(2)) else { return "" };
    let word = head.rsplit(char::is_whitespace).next().unwrap_or_default();
    // No cell is longer than a few characters, and no host name longer than 253.
    let host = (0..word.len().min(12)).find(|at| word.get(*at..).is_some_and(|host| hosts.contains(host)));
    let host = host.or_else(|| word.find(|c: char| c.is_ascii_alphabetic())).unwrap_or(0);
    &head[..head.len() - word.len() + host]
}

/// The kind of link in `Channel 00 : 0[0] -> 1[1] via NET/IB/0/GDRDMA`, without the device's number.
pub fn transport(log: &str) -> Option<Label> {
    let (_, link) = log.split_once(" via ").filter(|(before, _)| before.contains(" -> "))?;
    let mut parts = link.trim().split('/');
    match (parts.next()?, parts.next()) {
        (kind @ ("NET" | "COLLNET"), Some(network)) => Some(format!("{kind}/{network}").into()),
        ("P2P", _) => Some("P2P".into()),
        ("SHM" | "direct shared memory", _) => Some("SHM".into()),
        _ => None,
    }
}

pub fn note_transport(log: &str, findings: &mut Findings) {
    findings.execution.add_transports(transport(log));
}
