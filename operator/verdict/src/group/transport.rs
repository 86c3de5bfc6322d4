//! Whether a group's traffic took the network that was asked for.

use assay_crds::outcome::{Outcome, Reason};
use assay_report::{Backend, BenchmarkResult, Report, plan::SOCKET};

/// NCCL falls back to TCP without a word, and two sides that both did would compare as equal.
pub fn wrong_transport(report: &Report, result: &BenchmarkResult) -> Option<Outcome> {
    let network = report.plan.group.as_ref()?.network.as_ref();
    // Such a tool calls the verbs itself, and has no other way.
    let mut own = report.plan.benchmarks.iter().filter(|one| *result.name == one.name);
    if own.any(|one| one.kind.command().is_some_and(|command| command.traits().is_client_and_server)) {
        return None;
    }
    if let Some(hosts) = hosts_of_a_partial_job(report, result) {
        let message = format!(
            "{} ran on {hosts} of the group's nodes, and left the rest out. Give its launcher no count of processes.",
            result.name
        );
        return Some(Outcome::no_verdict(Reason::NotMeasured, message));
    }
    let is_tcp_meant = network.map_or(report.backend == Some(Backend::Fallback), |network| network.is_tcp());
    let transports = result.measured.execution.as_ref().map_or(&[][..], |execution| &execution.transports);
    let took_tcp = transports.iter().any(|transport| transport.strip_prefix("NET/") == Some(SOCKET));
    if is_tcp_meant || !(took_tcp || transports.is_empty()) {
        return None;
    }
    let found = if took_tcp { "went over TCP" } else { "shows no NCCL connection, so it may have gone over TCP" };
    let advice = match network {
        Some(network) => format!(
            "The network {} must use {}: check that the image has its libraries, and that no NCCL_ variable turns it off.",
            network.name, network.transport
        ),
        None => "Name the RDMA network in spec.network, or set network: tcp if TCP is meant.".to_owned(),
    };
    Some(Outcome::no_verdict(Reason::WrongTransport, format!("{} {found}. {advice}", result.name)))
}

/// nccl-tests cuts host names at their first dot, so one name is one host only where nothing crossed a network.
fn hosts_of_a_partial_job(report: &Report, result: &BenchmarkResult) -> Option<u32> {
    let size = report.plan.group.as_ref()?.size;
    let execution = result.measured.execution.as_ref()?;
    let has_crossed = execution.transports.iter().any(|transport| transport.starts_with("NET/"));
    execution.hosts.filter(|hosts| *hosts < u32::from(size) && (*hosts > 1 || !has_crossed))
}
