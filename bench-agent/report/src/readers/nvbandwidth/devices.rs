//! The GPUs that nvbandwidth lists, by which a saved file finds its peers.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::super::Findings;

/// `Device 0: MODEL (ADDRESS)`; under MPI after `Process 0 (HOST):`; in JSON with no word before the number.
static DEVICE: LazyLock<Regex> = LazyLock::new(|| {
    let start = r#"Process +(\d+) \(([\w.-]+)\): device \d+|(?:Device |")(\d+)"#;
    crate::readers::pattern(&format!(r"(?:{start}): ([ -'*-~]+) \([0-9a-f]+:[0-9a-f]+:[0-9a-f]+\)"))
});

pub fn record(text: &str, findings: &mut Findings) {
    let mut hosts = BTreeSet::new();
    for device in DEVICE.captures_iter(text) {
        hosts.extend(device.get(2).map(|host| host.as_str()));
        findings.execution.gpu_model.get_or_insert_with(|| device[4].into());
        if let Some(gpu) = device.get(1).or(device.get(3)).and_then(|number| number.as_str().parse().ok()) {
            count(gpu, findings);
        }
    }
    findings.execution.hosts = hosts.len().try_into().ok().filter(|hosts| *hosts > 1);
}

/// Notes that there is a GPU of this number. Old JSON lists none, and only its matrices tell.
pub fn count(gpu: u16, findings: &mut Findings) {
    findings.execution.ranks = findings.execution.ranks.max(Some(u32::from(gpu) + 1));
}
