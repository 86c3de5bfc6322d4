//! What fails a node whatever its speed.

use assay_crds::{
    criteria::Budget,
    outcome::{Outcome, Reason},
};
use assay_report::{Answer, Report, hardware::Validity};

use crate::{limits, validity::ValidResult};

/// Wrong results first, then hardware faults.
pub fn failures(report: &Report) -> Vec<Outcome> {
    let wrong = report.results.iter().flat_map(|result| {
        let wrong = result.measured.answers.iter().filter(|answer| !answer.is_right());
        wrong.map(|answer| Outcome::fail(Reason::WrongResult, describe(report, &result.name, answer)))
    });
    let faults = report.faults.iter().map(|fault| Outcome::fail(fault.kind.into(), fault.message.clone()));
    let throttled = report.results.iter().filter(|result| result.validity == Validity::Invalid);
    let throttled = throttled.filter(|_| report.plan.hardware.fail_on_throttle == Some(true)).map(|result| {
        let note = result.validity_note.as_deref().unwrap_or("the hardware throttled");
        Outcome::fail(Reason::Throttled, format!("{}: {note}. Check the node's cooling and power.", result.name))
    });
    wrong.chain(faults).chain(throttled).collect()
}

/// A budget on a correctness benchmark bounds an error, so a miss is a wrong result and no slowdown.
pub fn missed_budgets(budgets: &[Budget], valid: &[ValidResult<'_>]) -> Vec<Outcome> {
    let of_correctness: Vec<ValidResult<'_>> = valid.iter().filter(|one| !one.is_speed()).copied().collect();
    let checks = budgets.iter().flat_map(|budget| limits::budget_checks(budget, &of_correctness)).flatten();
    let missed = checks.filter(|check| !check.passed);
    missed.map(|check| Outcome { reason: Reason::WrongResult, ..limits::missed(&check) }).collect()
}

fn describe(report: &Report, benchmark: &str, answer: &Answer) -> String {
    let gpu = answer.gpu.map(|index| match report.environment.gpus.iter().find(|gpu| gpu.index == index) {
        Some(gpu) => format!(" on GPU {index} ({})", gpu.uuid),
        None => format!(" on GPU {index}"),
    });
    let found = match answer.error {
        Some(error) => format!("its error is {error} and the limit is {}", answer.gate),
        None => "it is not a finite number".to_owned(),
    };
    let (name, gpu) = (&answer.name, gpu.unwrap_or_default());
    format!("{benchmark} computed a wrong result{gpu} in {name}: {found}. Keep work off the node until it is repaired.")
}
