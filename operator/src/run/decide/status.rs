//! A run's status, drawn from its targets.

use assay_crds::{
    BenchmarkRun,
    benchmark_report::NodeRecord,
    benchmark_run::{Counts, FINISHED, NodeRow, Phase, RunStatus},
    conditions::{Conditions, READY, RECONCILING, STALLED, time},
    outcome::{Calibration, Outcome, Reason, Verdict},
};
use assay_report::{Quantity, Text};
use jiff::Timestamp;

use super::{
    Next, Target,
    fit::json_bytes,
    next::progress,
    targets::{Chosen, why_none},
};

const MAX_ROWS: usize = 100;
/// With the figures, a calibration and the conditions, this keeps a status under 256 KiB.
const MAX_ROW_BYTES: usize = 96 << 10;

/// What came of the work that follows the last node.
#[derive(Debug, Default)]
pub struct Ending {
    pub calibration: Option<Calibration>,
    /// Why a node's verdict could not be recorded.
    pub unrecorded: Option<String>,
}

/// The run cannot fix its targets yet.
pub fn pending(run: &BenchmarkRun, cause: &str, now: Timestamp) -> RunStatus {
    let message = format!("cannot start yet: {cause}").into();
    with_conditions(run, RunStatus { reason: Some(Reason::Starting), message, ..RunStatus::default() }, now)
}

/// The run ends before it has any target.
pub fn refused(run: &BenchmarkRun, outcome: Outcome, now: Timestamp) -> RunStatus {
    with_conditions(run, finished(RunStatus::default(), outcome, now), now)
}

pub fn started(run: &BenchmarkRun, chosen: &Chosen, now: Timestamp) -> RunStatus {
    let Chosen { skipped_busy, skipped_by_limit, skipped_by_resource, .. } = *chosen;
    let total = chosen.names.len() as u32;
    let counts =
        Counts { total, waiting: total, skipped_busy, skipped_by_limit, skipped_by_resource, ..Counts::default() };
    let status = RunStatus { started_at: Some(time(now)), counts, nodes_omitted: total, ..RunStatus::default() };
    with_conditions(run, under_way(status, None), now)
}

/// The status of a run whose targets are fixed. It is Finished once every target has its outcome.
pub fn running(run: &BenchmarkRun, targets: &[Target], next: &[Next], ending: Ending, now: Timestamp) -> RunStatus {
    let previous = run.status.clone().unwrap_or_default();
    let records = || targets.iter().map(|target| &target.stored.record);
    let decided = records().filter(|record| verdict(record).is_some_and(|verdict| verdict != Verdict::NoVerdict));
    let (counts, nodes) = (count(previous.counts, targets), rows(targets, next));
    let status = RunStatus {
        started_at: previous.started_at,
        backend: records().filter_map(|record| record.backend).max(),
        figures: assay_verdict::fleet_figures(decided.flat_map(|record| &record.figures)),
        nodes_omitted: counts.total - nodes.len() as u32,
        counts,
        nodes,
        ..RunStatus::default()
    };
    let status = if counts.waiting + counts.measuring == 0 {
        let nodes: Vec<(&str, &Outcome)> =
            records().filter_map(|record| Some((&*record.node, record.outcome.as_ref()?))).collect();
        let outcome = match (judge(run, &nodes, counts), &ending.unrecorded) {
            (outcome, None) => outcome,
            (outcome, Some(cause)) if outcome.verdict == Verdict::Fail => {
                Outcome::fail(outcome.reason, format!("{cause}. {}", outcome.message))
            }
            (_, Some(cause)) => Outcome::no_verdict(Reason::NotRecorded, cause.as_str()),
        };
        let hides_a_doubt = ending.unrecorded.is_some()
            || records().any(|record| record.incomplete && verdict(record) == Some(Verdict::Fail));
        let is_whole = nodes.len() == counts.total as usize
            && !nodes.iter().any(|(_, outcome)| outcome.reason == Reason::Cancelled);
        let advisory = run.spec.advisory
            && is_whole
            && !hides_a_doubt
            && assay_verdict::only_slower(&nodes, run.spec.nodes.min_coverage);
        let calibration = ending.calibration.filter(|_| outcome.verdict == Verdict::Pass);
        finished(RunStatus { advisory, calibration, ..status }, outcome, now)
    } else {
        let waiting = status.nodes.iter().find(|row| row.verdict.is_none()).cloned();
        under_way(status, waiting.as_ref())
    };
    with_conditions(run, status, now)
}

/// A finished run's status after a change of its spec, which can only be its TTL or a late cancel.
pub fn reobserved(run: &BenchmarkRun, now: Timestamp) -> RunStatus {
    with_conditions(run, run.status.clone().unwrap_or_default(), now)
}

fn verdict(record: &NodeRecord) -> Option<Verdict> {
    record.outcome.as_ref().map(|outcome| outcome.verdict)
}

fn count(previous: Counts, targets: &[Target]) -> Counts {
    let total = previous.total.max(targets.len() as u32);
    let with = |wanted: Option<Verdict>| targets.iter().filter(move |target| verdict(&target.stored.record) == wanted);
    let (passed, failed) = (with(Some(Verdict::Pass)).count() as u32, with(Some(Verdict::Fail)).count() as u32);
    let open = with(None).count() as u32;
    let measuring = with(None).filter(|target| target.pod.as_ref().is_some_and(|pod| pod.is_placed())).count() as u32;
    // A target whose report was deleted has no verdict.
    Counts {
        total,
        passed,
        failed,
        measuring,
        waiting: open - measuring,
        no_verdict: total - passed - failed - open,
        ..previous
    }
}

fn judge(run: &BenchmarkRun, nodes: &[(&str, &Outcome)], counts: Counts) -> Outcome {
    let outcome = assay_verdict::judge_run(nodes, run.spec.nodes.min_coverage);
    let missing = counts.total as usize - nodes.len();
    let stopped = nodes.iter().find(|(_, outcome)| outcome.reason == Reason::StoppedEarly);
    let cut_short = nodes.iter().any(|(_, outcome)| outcome.reason == Reason::Cancelled);
    match outcome.verdict {
        Verdict::Fail => outcome,
        _ if counts.total + counts.skipped_busy == 0 => {
            Outcome::no_verdict(outcome.reason, format!("{} {}", outcome.message, why_none(&run.spec)))
        }
        // Whatever the coverage, since a deleted report may have been a failure.
        _ if missing > 0 => {
            Outcome::no_verdict(Reason::ReportMissing, format!("{missing} of the run's BenchmarkReports were deleted."))
        }
        _ if cut_short => {
            let message =
                format!("the run was cancelled after {} of {} nodes had passed.", counts.passed, counts.total);
            Outcome::no_verdict(Reason::Cancelled, message)
        }
        _ => stopped.map_or(outcome, |(_, stopped)| (*stopped).clone()),
    }
}

fn finished(status: RunStatus, outcome: Outcome, now: Timestamp) -> RunStatus {
    let message = format!("{}{}", outcome.message, left_out(status.counts)).into();
    let (verdict, reason) = (Some(outcome.verdict), Some(outcome.reason));
    RunStatus { phase: Phase::Finished, verdict, reason, message, finished_at: Some(time(now)), ..status }
}

fn under_way(status: RunStatus, first_open: Option<&NodeRow>) -> RunStatus {
    let Counts { total, measuring, waiting, .. } = status.counts;
    let blocker = first_open.filter(|_| measuring == 0);
    let reason = if measuring > 0 { Reason::Measuring } else { blocker.map_or(Reason::Starting, |row| row.reason) };
    let example = blocker.map(|row| format!(" {}: {}", row.name, row.message)).unwrap_or_default();
    let done = total - measuring - waiting;
    let message = format!(
        "{done} of {total} nodes done, {measuring} measuring, {waiting} waiting.{}{example}",
        left_out(status.counts)
    );
    RunStatus { phase: Phase::Running, reason: Some(reason), message: message.into(), ..status }
}

fn left_out(counts: Counts) -> String {
    let parts = [
        (counts.skipped_busy, "as busy"),
        (counts.skipped_by_limit, "by the limit"),
        (counts.skipped_by_resource, "as they offer another GPU resource"),
    ];
    parts.iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!(" Left out {why}: {count}.")).collect()
}

fn with_conditions(run: &BenchmarkRun, status: RunStatus, now: Timestamp) -> RunStatus {
    let previous = run.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let (reason, message) = (status.reason.unwrap_or(Reason::Starting), &*status.message);
    let conditions = Conditions::new(previous, run.metadata.generation, now).with(
        FINISHED,
        Some(status.verdict.is_some()),
        reason,
        message,
    );
    let conditions = match status.verdict {
        None => conditions.with(READY, None, reason, message).with(RECONCILING, Some(true), reason, message),
        Some(Verdict::Pass) => conditions.with(READY, Some(true), reason, message),
        // kstatus waits for ever on Ready: False, and Ready: True would call a failure green.
        Some(_) if status.advisory => conditions,
        Some(_) => conditions.with(READY, Some(false), reason, message).with(STALLED, Some(true), reason, message),
    };
    RunStatus {
        observed_generation: run.metadata.generation.unwrap_or_default(),
        passed_of_total: format!("{}/{}", status.counts.passed, status.counts.total).into(),
        conditions: conditions.build(),
        ..status
    }
}

/// Where a target stands, as a reason and a message.
pub fn standing(target: &Target, next: &Next) -> (Reason, Text) {
    match (&target.stored.record.outcome, next, &target.pod) {
        (Some(outcome), ..) | (_, Next::Close(outcome) | Next::Collect(Some(outcome)), _) => {
            (outcome.reason, outcome.message.clone())
        }
        (_, Next::Wait { reason, message, .. }, _) => (*reason, message.clone()),
        (_, _, Some(pod)) => (Reason::Measuring, progress(pod).into()),
        _ => (Reason::Starting, "the pod is being created.".into()),
    }
}

fn rows(targets: &[Target], next: &[Next]) -> Vec<NodeRow> {
    let mut ranked: Vec<(&Target, &Next)> = targets.iter().zip(next).collect();
    ranked.sort_by_key(|(target, _)| {
        let record = &target.stored.record;
        let rank = match verdict(record) {
            Some(Verdict::Fail) => 0,
            Some(Verdict::NoVerdict) => 1,
            None => 2 + u8::from(record.attempts.is_empty()),
            Some(Verdict::Pass) => 4,
        };
        (rank, record.outcome.as_ref().map(|outcome| outcome.reason), &record.node)
    });
    let mut bytes = 0;
    let rows = ranked.into_iter().take(MAX_ROWS).map(|(target, next)| row(target, next));
    rows.take_while(|row| {
        bytes += json_bytes(row);
        bytes <= MAX_ROW_BYTES
    })
    .collect()
}

fn row(target: &Target, next: &Next) -> NodeRow {
    let (record, (reason, message)) = (&target.stored.record, standing(target, next));
    // In reverse, so that each benchmark's first figure is the one that stays.
    let headlines = record.figures.iter().rev().map(|figure| {
        let value = Quantity { value: figure.worst(), unit: figure.metric.unit.clone() };
        let note = if figure.judged { "" } else { " (recorded only)" };
        (figure.benchmark.to_string(), format!("{value:.4}{note}").into())
    });
    let (name, report) = (record.node.clone(), target.stored.name.as_str().into());
    NodeRow { name, verdict: verdict(record), reason, message, headlines: headlines.collect(), report }
}

#[cfg(test)]
mod tests {
    use assay_crds::conditions::is_true;
    use serde_json::{Value, json};

    use super::*;
    use crate::run::testing::{at, concluded, run, target};

    fn status(total: u32, records: &[Value]) -> RunStatus {
        let mut run = run(json!({"nodes": {"minCoverage": 1}}));
        run.status =
            Some(RunStatus { counts: Counts { total, skipped_busy: 2, ..Counts::default() }, ..RunStatus::default() });
        let targets: Vec<Target> =
            records.iter().enumerate().map(|(index, record)| target(&format!("n{index}"), record.clone())).collect();
        let status = running(&run, &targets, &vec![Next::Done; targets.len()], Ending::default(), at(0));

        let Counts { passed, failed, no_verdict, measuring, waiting, .. } = status.counts;
        assert_eq!(passed + failed + no_verdict + measuring + waiting, total);
        assert_eq!(status.nodes.len() as u32 + status.nodes_omitted, total);
        let holds = [READY, STALLED, RECONCILING].map(|type_| is_true(&status.conditions, type_));
        assert_eq!(holds.iter().filter(|holds| **holds).count(), 1);
        assert_eq!(holds[0], status.verdict == Some(Verdict::Pass));
        assert_eq!([is_true(&status.conditions, FINISHED), !holds[2]], [status.phase == Phase::Finished; 2]);
        status
    }

    #[test]
    fn there_is_no_verdict_until_every_target_has_ended() {
        let status = status(3, &[concluded("Pass", "Passed"), json!({}), concluded("Fail", "WrongResult")]);
        assert_eq!((status.phase, status.verdict, &*status.passed_of_total), (Phase::Running, None, "1/3"));
        assert_eq!(status.nodes.iter().map(|row| &*row.name).collect::<Vec<_>>(), ["n2", "n1", "n0"]);
    }

    #[test]
    fn nodes_that_were_left_out_are_counted_in_the_message() {
        assert_eq!(status(1, &[concluded("Pass", "Passed")]).message, "1 of 1 nodes passed. Left out as busy: 2.");
        assert_eq!(status(0, &[]).message, "no node is a target, so nothing was measured. Left out as busy: 2.");
    }

    #[test]
    fn a_run_that_matches_no_node_says_what_to_check() {
        for (spec, advice) in [
            (json!({}), "No node has nvidia.com/gpu: check the device plugin"),
            (json!({"nodes": {"selector": {"matchLabels": {"pool": "h100"}}}}), "No node matches nodes.selector"),
        ] {
            let status = running(&run(spec), &[], &[], Ending::default(), at(0));
            assert_eq!((status.verdict, status.reason), (Some(Verdict::NoVerdict), Some(Reason::NoTargets)));
            assert!(status.message.contains(advice), "{}", status.message);
        }
    }

    #[test]
    fn neither_a_deleted_report_nor_a_cancel_can_pass() {
        let (pass, cancelled) = (concluded("Pass", "Passed"), concluded("NoVerdict", "Cancelled"));
        assert_eq!(status(2, std::slice::from_ref(&pass)).reason, Some(Reason::ReportMissing));
        assert_eq!(status(2, &[pass, cancelled.clone()]).reason, Some(Reason::Cancelled));
        assert_eq!(status(2, &[concluded("Fail", "WrongResult"), cancelled]).verdict, Some(Verdict::Fail));
    }

    #[test]
    fn advisory_lets_through_only_a_slowdown_that_hides_nothing() {
        let ended = |reason: &str, incomplete: bool, unrecorded: Option<&str>| {
            let mut record = concluded(if reason == "Passed" { "Pass" } else { "Fail" }, reason);
            record["incomplete"] = json!(incomplete);
            let ending = Ending { unrecorded: unrecorded.map(Into::into), ..Ending::default() };
            let status = running(&run(json!({"advisory": true})), &[target("n", record)], &[Next::Done], ending, at(0));
            [READY, STALLED].map(|type_| is_true(&status.conditions, type_))
        };
        assert_eq!(ended("BudgetMissed", false, None), [false, false]);
        assert_eq!(ended("BudgetMissed", true, None), [false, true]);
        assert_eq!(ended("WrongResult", false, None), [false, true]);
        assert_eq!(ended("Passed", false, Some("refused")), [false, true]);
    }

    #[test]
    fn status_stays_small_at_any_size() {
        let mut record = concluded("Fail", "BudgetMissed");
        record["outcome"]["message"] = json!("\"".repeat(2000));
        let metric = json!({"name": "m".repeat(128), "unit": "u".repeat(128), "better": "Higher"});
        let figure = |index| json!({"benchmark": format!("{index:063}"), "metric": metric, "variant": "v".repeat(128), "min": 1, "median": 1, "max": 1, "judged": false});
        record["figures"] = (0..64).map(figure).collect();
        assert!(json_bytes(&status(300, &vec![record; 300])) < 256 << 10);
    }

    #[test]
    fn advisory_lets_no_cancelled_run_through() {
        let run = run(json!({"advisory": true, "nodes": {"minCoverage": 1}}));
        let advisory = |reason| {
            let targets = [target("a", concluded("Fail", "BudgetMissed")), target("b", concluded("NoVerdict", reason))];
            running(&run, &targets, &[Next::Done, Next::Done], Ending::default(), at(0)).advisory
        };
        assert_eq!(["NodeCordoned", "Cancelled"].map(advisory), [true, false]);
    }

    #[test]
    fn one_node_on_the_fallback_marks_the_run() {
        let records = ["Device", "Fallback", "Device"].map(|backend| json!({"backend": backend}));
        assert_eq!(status(3, &records).backend, Some(assay_report::Backend::Fallback));
    }

    #[test]
    fn only_a_run_that_passes_publishes_its_calibration() {
        let published = |record| {
            let calibration = Some(Calibration { experiment: "e".into(), thresholds: Vec::new() });
            let ending = Ending { calibration, ..Ending::default() };
            running(&run(json!({})), &[target("n", record)], &[Next::Done], ending, at(0)).calibration.is_some()
        };
        assert_eq!([concluded("Pass", "Passed"), concluded("NoVerdict", "TooNoisy")].map(published), [true, false]);
    }
}
