//! What a report's record of the hardware says, by today's rules whichever agent wrote it.

use assay_crds::outcome::{Outcome, Reason};
use assay_report::{
    Backend, Report, Sharing,
    hardware::{self, Fabric, Fault, FaultKind},
};

/// Power limits are set in whole watts, and read back with some rounding.
pub const POWER_TOLERANCE: f64 = 0.98;

/// Those that the captures show, and those that the agent or a tool found by other means.
pub fn faults(report: &Report) -> Vec<Fault> {
    let of_captures = |record| hardware::faults(&report.plan.hardware, &report.environment.gpus, record);
    let mut faults = report.hardware.as_ref().map(of_captures).unwrap_or_default();
    // Agents of format 1 held a link against the card's maximum, which many healthy machines do not reach.
    let is_outdated = |fault: &Fault| fault.kind == FaultKind::LinkDegraded && report.hardware.is_some();
    let of_the_agent = report.faults.iter().filter(|fault| !is_outdated(fault)).cloned();
    let of_tools = report.results.iter().flat_map(|result| {
        let named = |fault: &Fault| Fault { message: format!("{}: {}", result.name, fault.message).into(), ..*fault };
        result.measured.faults.iter().map(named)
    });
    for fault in of_the_agent.chain(of_tools).chain(missing_gpus(report)) {
        if !faults.iter().any(|found| found.kind == fault.kind && found.gpu == fault.gpu) {
            faults.push(fault);
        }
    }
    faults.sort_by_key(|fault| fault.kind);
    faults
}

/// A report of some GPUs says nothing of the others that its pod was given.
fn missing_gpus(report: &Report) -> Option<Fault> {
    let given = report.plan.allocation.filter(|it| it.sharing == Sharing::Exclusive)?.count;
    let found = report.environment.gpus.len();
    let tool = report.environment.vendor().tool();
    let message = format!("the container was given {given} GPUs and sees {found}. Check {tool}, and reboot the node.");
    (report.backend == Some(Backend::Device) && found < given.into()).then(|| Fault {
        kind: FaultKind::MissingGpus,
        gpu: None,
        message: message.into(),
    })
}

/// A speed at less power than was declared is not the speed that was asked about.
pub fn power_under_declared(report: &Report) -> Option<Outcome> {
    let declared = report.plan.hardware.power_limit_watts?;
    report.environment.gpus.iter().find_map(|gpu| {
        let limit = gpu.power_limit_watts.filter(|limit| Some(*limit) != gpu.default_power_limit_watts)?;
        let message = format!(
            "{gpu} has a power limit of {limit} W, and hardware.powerLimitWatts is {declared}. Raise it with {}.",
            gpu.vendor.power_limit_command()
        );
        (limit.get() < POWER_TOLERANCE * f64::from(declared))
            .then(|| Outcome::no_verdict(Reason::PowerLimited, message))
    })
}

/// The verdict on a snapshot that shows no fault.
pub fn judge_snapshot(report: &Report) -> Option<Outcome> {
    let record = report.hardware.as_ref().filter(|_| crate::saved::is_snapshot(report))?;
    let environment = &report.environment;
    if let Some(problem) = hardware::silence(&environment.gpus, record) {
        return Some(Outcome::no_verdict(problem.cause.into(), format!("{problem}.")));
    }
    if let Some(state) = record.after.gpus.iter().find(|state| state.fabric == Some(Fabric::Starting)) {
        let message = format!(
            "{} has not yet joined its NVLink fabric, so CUDA cannot start. If that lasts, start nvidia-fabricmanager.",
            environment.gpu_name(state.gpu)
        );
        return Some(Outcome::no_verdict(Reason::HardwareRefused, message));
    }
    let message = format!("no fault shows; GPUs read: {}; no speed was measured", environment.gpus.len());
    Some(Outcome::pass(Reason::PassedWithoutSpeed, message))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{captured, report};

    #[test]
    fn a_fault_is_listed_once_and_an_old_agents_link_fault_only_without_captures() {
        let fault = |kind, gpu| json!({"kind": kind, "gpu": gpu, "message": ""});
        let kinds = |has_captures: bool| {
            let report = report(|report| {
                report["faults"] = json!([
                    fault("EccErrors", 0),
                    fault("EccErrors", 1),
                    fault("FatalXid", 0),
                    fault("LinkDegraded", 0)
                ]);
                has_captures.then(|| captured(report, json!([{"gpu": 0, "eccErrors": 1}])));
            });
            Vec::from_iter(faults(&report).iter().map(|fault| format!("{:?} {}", fault.kind, fault.gpu.unwrap())))
        };
        assert_eq!(kinds(true), ["EccErrors 0", "EccErrors 1", "FatalXid 0"]);
        assert_eq!(kinds(false), ["EccErrors 0", "EccErrors 1", "FatalXid 0", "LinkDegraded 0"]);
    }
}
