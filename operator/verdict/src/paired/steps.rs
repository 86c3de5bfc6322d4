//! What is kept of a comparison's steps.

use assay_crds::benchmark_report::Step;
use assay_report::Report;

use crate::{correctness, validity::validate_all};

/// Of the steps that went wrong, so many are kept as evidence.
const KEPT_TROUBLED: usize = 2;

/// Reduces a judged comparison's steps to what is worth storing: the first pair and the first that went wrong, without
/// their numbers, which the changes hold.
pub fn fold_steps(steps: &mut Vec<Step>) {
    let mut troubled = 0..KEPT_TROUBLED;
    let went_wrong =
        |report: &Report| !correctness::failures(report).is_empty() || validate_all([report]).any(|one| one.is_err());
    steps.retain(|Step { report, .. }| {
        report.plan.launch.is_none_or(|launch| launch.repeat == 1) || (went_wrong(report) && troubled.next().is_some())
    });
    for result in steps.iter_mut().flat_map(|step| &mut step.report.results) {
        result.measured.series.clear();
        result.measured.answers.retain(|answer| !answer.is_right());
    }
}
