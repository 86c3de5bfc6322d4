//! A group's report, made of its members' own. It is then judged as a node's is.
//!
//! The numbers are the first member's. What any member found wrong is kept, with that member's name.

#[cfg(test)]
mod tests;
mod transport;

use assay_crds::benchmark_report::Step;
use assay_report::{Answer, BenchmarkResult, Cause, GroupMember, Problem, Report, Text, hardware::Validity};
pub(crate) use transport::wrong_transport;

use crate::hardware;

/// Of faults, of warnings and of a benchmark's wrong answers, so many are kept.
const MOST_FINDINGS: usize = 32;

/// Makes the first member's step the group's.
pub fn begin(node: &str, step: Step) -> Step {
    Step { report: named(node, step.report), ..step }
}

/// Adds what another member reported of the same step.
pub fn add(group: &mut Step, node: &str, step: Step) {
    let unlike = unlike(group, node, &step);
    let theirs = named(node, step.report);
    let report = &mut group.report;
    report.problem = cause_of([report.problem.take(), theirs.problem, unlike]);
    report.backend = report.backend.max(theirs.backend);
    report.members.extend(theirs.members);
    append(&mut report.faults, theirs.faults);
    append(&mut report.warnings, theirs.warnings);
    let mut results = theirs.results;
    for result in &mut report.results {
        match results.iter().position(|theirs| theirs.name == result.name) {
            Some(at) => add_result(result, results.swap_remove(at)),
            None => result.measured.problem = cause_of([result.measured.problem.take(), Some(no_report(node))]),
        }
    }
}

/// For a step of which a member's report is missing. What the others found wrong stands, and no speed does.
pub fn lacks(group: &mut Step, node: &str) {
    group.report.problem = cause_of([group.report.problem.take(), Some(no_report(node))]);
}

fn no_report(node: &str) -> Problem {
    Problem::new(Cause::MemberLost, format!("{node} gave no result"))
}

/// Members that were only stopped by another's problem come last.
fn cause_of<const N: usize>(problems: [Option<Problem>; N]) -> Option<Problem> {
    problems.into_iter().flatten().min_by_key(|problem| problem.cause == Cause::MemberLost)
}

fn append<T>(kept: &mut Vec<T>, more: Vec<T>) {
    kept.extend(more.into_iter().take(MOST_FINDINGS.saturating_sub(kept.len())));
}

/// The member's report with its findings put down to it. Its agent has named it in the problems that are its own.
fn named(node: &str, mut report: Report) -> Report {
    let about = |text: &str| Text::from(format!("{node}: {text}"));
    report.faults = hardware::faults(&report);
    report.faults.iter_mut().for_each(|fault| fault.message = about(&fault.message));
    report.warnings.iter_mut().for_each(|warning| *warning = about(warning));
    let short_of_power = hardware::power_under_declared(&report);
    let short_of_power = short_of_power.map(|doubt| Problem::new(Cause::SetupError, about(&doubt.message)));
    report.problem = report.problem.take().or(short_of_power);
    report.hardware = None;
    let environment = &report.environment;
    for result in &mut report.results {
        result.validity_note = result.validity_note.as_deref().map(about);
        for answer in result.measured.answers.iter_mut().filter(|answer| !answer.is_right()) {
            if let Some(gpu) = answer.gpu.take() {
                answer.detail =
                    Some(format!("{}, on {} of {node}", answer.finding(), environment.gpu_name(gpu)).into());
            } else if result.measured.execution.as_ref().is_none_or(|run| run.exit_code.is_none()) {
                answer.detail = Some(format!("{}, on {node}", answer.finding()).into());
            }
        }
    }
    report.members = vec![GroupMember {
        node: node.into(),
        driver_version: environment.driver_version.clone(),
        kernel_version: environment.kernel_version.clone(),
        power_limit_watts: environment.gpus.iter().filter_map(|gpu| gpu.power_limit_watts).min(),
    }];
    report
}

/// A tag can stand for one image on a node that pulled it last week, and for another on its neighbour.
fn unlike(group: &Step, node: &str, step: &Step) -> Option<Problem> {
    let first = &group.report.members.first()?.node;
    let message = format!(
        "{node} ran {} as {}, and {first} as {}. Name the image by its digest.",
        step.image,
        step.digest(),
        group.digest()
    );
    (step.digest() != group.digest()).then(|| Problem::new(Cause::SetupError, message))
}

fn add_result(result: &mut BenchmarkResult, theirs: BenchmarkResult) {
    if doubt(&theirs) > doubt(result) {
        result.validity = theirs.validity;
        result.validity_note = theirs.validity_note;
        result.heat_unconfirmed = theirs.heat_unconfirmed;
    } else if let Some(note) = theirs.validity_note.filter(|_| theirs.validity == Validity::Invalid) {
        result.validity_note = Some(format!("{}; {note}", result.validity_note.as_deref().unwrap_or_default()).into());
    }
    let measured = &mut result.measured;
    let theirs = theirs.measured;
    let is_their_problem =
        theirs.problem.is_some() && measured.problem.as_ref().is_none_or(|it| it.cause == Cause::MemberLost);
    measured.problem = cause_of([measured.problem.take(), theirs.problem]);
    let room = MOST_FINDINGS.saturating_sub(measured.answers.iter().filter(|answer| !answer.is_right()).count());
    measured.answers.extend(theirs.answers.into_iter().filter(|answer: &Answer| !answer.is_right()).take(room));
    if let Some(run) = theirs.execution {
        let execution = measured.execution.get_or_insert_default();
        execution.add_transports(run.transports);
        if is_their_problem && run.output_tail.is_some() {
            execution.output_tail = run.output_tail;
        }
    }
}

/// How little a speed can be believed.
fn doubt(result: &BenchmarkResult) -> u8 {
    match result.validity {
        Validity::Valid => 0,
        Validity::Sampled => 1,
        Validity::NotApplicable => 2,
        Validity::Unknown => 3,
        Validity::Starved => 4,
        Validity::Invalid => 5 + u8::from(result.throttled_for_certain()),
    }
}
