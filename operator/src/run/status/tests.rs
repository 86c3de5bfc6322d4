use assay_crds::{
    benchmark_run::FINISHED,
    conditions::{READY, RECONCILING, STALLED, is_true},
    outcome::Calibration,
};
use serde_json::{Value, json};

use super::*;
use crate::{
    run::{decide::Ending, report::size::json_bytes},
    testing::{at, concluded, run},
};

/// The status of units with these records. A null is a unit whose report was deleted.
fn status_with(spec: Value, records: &[Value], ending: Ending) -> RunStatus {
    let mut run = run(spec);
    let total = records.len() as u32;
    run.status =
        Some(RunStatus { counts: Counts { total, skipped_busy: 2, ..Counts::default() }, ..RunStatus::default() });
    let unit = |(index, record): (usize, &Value)| match record {
        Value::Null => Unit { name: format!("n{index}"), ..Unit::default() },
        record => Unit::with(&format!("n{index}"), record.clone()),
    };
    let observed = Observed { units: records.iter().enumerate().map(unit).collect(), strays: Vec::new() };
    let next = |unit: &Unit| match (&unit.report, unit.outcome()) {
        (None, _) => Next::Unrecorded(Outcome::no_verdict(Reason::ReportMissing, "")),
        (_, None) => Next::FindPods(vec![0]),
        _ => Next::Done,
    };
    let next: Vec<Next> = observed.units.iter().map(next).collect();
    let ending = next.iter().all(Next::is_over).then_some(ending);
    let decision =
        Decision { next, ending, work: Default::default(), claims: Default::default(), stop: None, wake: None };
    let status = running(&run, &observed, &decision, None, at(0));

    let Counts { passed, failed, no_verdict, measuring, waiting, .. } = status.counts;
    assert_eq!(passed + failed + no_verdict + measuring + waiting, total);
    assert_eq!(status.nodes.len() as u32 + status.nodes_omitted, total);
    let holds = [READY, STALLED, RECONCILING].map(|type_| is_true(&status.conditions, type_));
    assert_eq!(holds.iter().filter(|holds| **holds).count(), usize::from(!status.advisory));
    assert_eq!(holds[0], status.verdict == Some(Verdict::Pass));
    assert_eq!([is_true(&status.conditions, FINISHED), !holds[2]], [status.phase == Phase::Finished; 2]);
    status
}

fn status(records: &[Value]) -> RunStatus {
    status_with(json!({"nodes": {"minCoverage": 1}}), records, Ending::default())
}

#[test]
fn there_is_no_verdict_until_every_target_has_ended() {
    let status = status(&[concluded("Pass", "Passed"), json!({}), concluded("Fail", "WrongResult")]);
    assert_eq!((status.phase, status.verdict, &*status.passed_of_total), (Phase::Running, None, "1/3"));
    assert_eq!(status.nodes.iter().map(|row| &*row.name).collect::<Vec<_>>(), ["n2", "n1", "n0"]);
}

#[test]
fn a_result_that_peers_could_change_is_provisional_until_the_run_ends() {
    let measured = |verdict, reason| {
        let mut record = concluded(verdict, reason);
        record["compressedEvidence"] = json!("");
        record
    };
    let provisional = |last: Value| {
        let rows = status(&[
            measured("Fail", "WrongResult"),
            concluded("NoVerdict", "NodeCordoned"),
            measured("Pass", "Passed"),
            last,
        ])
        .nodes;
        Vec::from_iter(rows.into_iter().filter(|row| row.provisional).map(|row| row.name.to_string()))
    };
    assert_eq!(provisional(json!({})), ["n2"]);
    assert!(provisional(measured("Pass", "Passed")).is_empty());
}

#[test]
fn a_comparisons_regression_is_provisional_too_and_its_warnings_reach_the_message() {
    let mut slow = concluded("Fail", "Regression");
    slow["compressedEvidence"] = json!("");
    let is_provisional = |spec| status_with(spec, &[slow.clone(), json!({})], Ending::default()).nodes[0].provisional;
    assert_eq!([json!({"compare": {}}), json!({})].map(is_provisional), [true, false]);

    let ending = Ending { warnings: vec!["it is 2% worse.".into()], ..Ending::default() };
    let status = status_with(json!({"compare": {}}), &[concluded("Pass", "Passed")], ending);
    assert!(status.warnings.len() == 1 && status.message.contains("passed. Warning: it is 2% worse."), "{status:?}");
}

#[test]
fn nodes_that_were_left_out_are_counted_in_the_message() {
    assert_eq!(status(&[concluded("Pass", "Passed")]).message, "1 of 1 nodes passed. Left out as busy: 2.");
    let none = without_targets(&run(json!({})), &Chosen { skipped_busy: 2, ..Chosen::default() }, None, at(0));
    assert_eq!(none.message, "no node is a target, so nothing was measured. Left out as busy: 2.");
}

#[test]
fn neither_a_deleted_report_nor_a_cancel_can_pass() {
    let passed = concluded("Pass", "Passed");
    let cancelled = concluded("NoVerdict", "Cancelled");
    assert_eq!(status(&[passed.clone(), Value::Null]).reason, Some(Reason::ReportMissing));
    assert_eq!(status(&[passed, cancelled.clone()]).reason, Some(Reason::Cancelled));
    assert_eq!(status(&[concluded("Fail", "WrongResult"), cancelled]).verdict, Some(Verdict::Fail));
}

#[test]
fn advisory_lets_through_only_a_slowdown_that_hides_nothing() {
    let ended = |reason: &str, incomplete: bool, unrecorded: Option<&str>| {
        let mut record = concluded(if reason == "Passed" { "Pass" } else { "Fail" }, reason);
        record["incomplete"] = json!(incomplete);
        let ending = Ending { unrecorded: unrecorded.map(Into::into), ..Ending::default() };
        let status = status_with(json!({"advisory": true}), &[record], ending);
        [READY, STALLED].map(|type_| is_true(&status.conditions, type_))
    };
    assert_eq!(ended("BudgetMissed", false, None), [false, false]);
    assert_eq!(ended("BudgetMissed", true, None), [false, true]);
    assert_eq!(ended("WrongResult", false, None), [false, true]);
    assert_eq!(ended("Passed", false, Some("refused")), [false, true]);
}

#[test]
fn advisory_lets_no_run_through_that_was_cancelled_or_lacks_a_report() {
    let advisory = |other: Value| {
        let spec = json!({"advisory": true, "nodes": {"minCoverage": 1}});
        status_with(spec, &[concluded("Fail", "BudgetMissed"), other], Ending::default()).advisory
    };
    let others = [concluded("NoVerdict", "NodeCordoned"), concluded("NoVerdict", "Cancelled"), Value::Null];
    assert_eq!(others.map(advisory), [true, false, false]);
}

#[test]
fn status_stays_small_at_any_size() {
    let mut record = concluded("Fail", "BudgetMissed");
    record["outcome"]["message"] = json!("\"".repeat(2000));
    let metric = json!({"name": "m".repeat(128), "unit": "u".repeat(128), "better": "Higher"});
    let figure = |index| json!({"benchmark": format!("{index:063}"), "metric": metric, "variant": "v".repeat(128), "min": 1, "median": 1, "max": 1, "judged": false});
    record["figures"] = (0..64).map(figure).collect();
    let status = status(&vec![record; 120]);
    assert!(status.figures.len() == 64 && json_bytes(&status) < 256 << 10);
}

#[test]
fn one_node_on_the_fallback_marks_the_run() {
    let records = ["Device", "Fallback", "Device"].map(|backend| json!({"backend": backend}));
    assert_eq!(status(&records).backend, Some(assay_report::Backend::Fallback));
}

#[test]
fn only_a_run_that_passes_publishes_its_calibration() {
    let published = |record| {
        let calibration = Some(Calibration { experiment: "e".into(), thresholds: Vec::new() });
        status_with(json!({}), &[record], Ending { calibration, ..Ending::default() }).calibration.is_some()
    };
    assert_eq!([concluded("Pass", "Passed"), concluded("NoVerdict", "TooNoisy")].map(published), [true, false]);
}

#[test]
fn a_pass_counts_the_nodes_that_are_still_failed_and_a_deleted_report_is_told_from_a_refused_one() {
    let still_failed = |name| Unit {
        verdict: Some(crate::testing::verdict(name, "WrongResult", json!({}))),
        ..Unit::with(name, concluded("Pass", "Passed"))
    };
    let message = |last: Next| {
        let mut run = run(json!({"nodes": {"minCoverage": 1}}));
        run.status = Some(RunStatus { counts: Counts { total: 2, ..Counts::default() }, ..RunStatus::default() });
        let observed = Observed { units: vec![still_failed("a"), still_failed("b")], strays: Vec::new() };
        let next = vec![Next::Done, last];
        let ending = Some(Ending::default());
        let decision =
            Decision { next, ending, work: Default::default(), claims: Default::default(), stop: None, wake: None };
        running(&run, &observed, &decision, Some(&Default::default()), at(0)).message
    };
    assert_eq!(message(Next::Done), "2 of 2 nodes passed. Still failed: 2. a: why");
    let unrecorded = |reason| message(Next::Unrecorded(Outcome::no_verdict(reason, "no.")));
    assert_eq!(unrecorded(Reason::ReportMissing), "1 of the run's BenchmarkReports were deleted.");
    assert_eq!(unrecorded(Reason::NotRecorded), "1 of 2 nodes have no stored result. b: no.");
}
