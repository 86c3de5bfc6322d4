use assay_crds::{
    benchmark_report::Step,
    criteria::Criteria,
    outcome::{ChangedSeries, CheckKind, Reason},
};
use serde_json::{Value, json};

use super::{failure::regression, *};
use crate::{
    Judgement, judge_against_baseline, judge_node,
    testing::{criteria, peer_copies, report, step, sweep},
};

/// The record after a run at this second, which holds gemm to `limit` TFLOP/s. GPU 1 gives 600 unless changed.
fn after(previous: Option<&NodeHealth>, second: u8, limit: u32, change: impl FnOnce(&mut Value)) -> NodeHealth {
    after_by(previous, second, at_least("gemm", "throughput", &format!("{limit} TFLOP/s")), change)
}

fn at_least(benchmark: &str, metric: &str, min: &str) -> Value {
    json!({"budgets": [{"benchmark": benchmark, "metric": metric, "min": min}]})
}

fn after_by(previous: Option<&NodeHealth>, second: u8, rules: Value, change: impl FnOnce(&mut Value)) -> NodeHealth {
    let report = report(|report| {
        report["plan"]["allocation"] = json!({"count": 2});
        change(report);
    });
    let criteria = criteria(rules);
    let judged = judge_node(&criteria, [&report]);
    record(previous, second, &criteria, judged, &report)
}

fn record(
    previous: Option<&NodeHealth>,
    second: u8,
    criteria: &Criteria,
    judged: Judgement,
    report: &Report,
) -> NodeHealth {
    record_as(previous, second, criteria, judged, report, |_| ())
}

fn record_as(
    previous: Option<&NodeHealth>,
    second: u8,
    criteria: &Criteria,
    judged: Judgement,
    report: &Report,
    change: impl FnOnce(&mut Observation<'_>),
) -> NodeHealth {
    let origin = json!({"namespace": "n", "run": format!("r{second}"), "report": "p", "at": format!("2026-01-01T00:00:{second:02}Z")});
    let step = Step { image: "i".into(), image_id: "i".into(), report: report.clone() };
    let evidence = Evidence {
        checks: judged.checks,
        scorecard: judged.scorecard,
        changes: judged.changes,
        steps: vec![step],
        ..Evidence::default()
    };
    let mut observation = Observation {
        node: Node { name: "n", uid: "u", ..Node::default() },
        settings: RunSettings::default(),
        is_routine: false,
        is_breakdown: false,
        relatives: &[],
        origin: serde_json::from_value(origin).unwrap(),
        outcome: &judged.outcome,
        figures: &judged.figures,
        plan: &report.plan,
        scoring: criteria.scoring.as_ref(),
        evidence: Some(&evidence),
    };
    change(&mut observation);
    super::record(previous.cloned(), &observation)
}

fn at_650(report: &mut Value) {
    report["results"][0]["series"][1]["points"][0]["samples"] = json!([650]);
}

#[test]
fn a_laxer_budget_does_not_clear_a_failure_and_meeting_its_limit_does() {
    let failed = after(None, 1, 650, |_| ());
    let lax = after(Some(&failed), 2, 100, |_| ());
    assert_eq!(
        (lax.outcome.verdict, lax.outcome.reason, &*lax.latest.as_ref().unwrap().run),
        (Verdict::Fail, Reason::BudgetMissed, "r2")
    );
    assert!(lax.outcome.message.contains("run r1 stands"), "{}", lax.outcome.message);
    let mended = after(Some(&lax), 3, 100, at_650);
    assert_eq!((mended.outcome.verdict, mended.failures.len()), (Verdict::Pass, 0));
}

#[test]
fn an_earlier_shorter_smaller_or_different_measurement_clears_nothing() {
    let failed = after(None, 5, 650, |report| report["plan"]["sampling"] = json!({"duration": "10m"}));
    let verdict = |second, pointer: &str, value: Value| {
        let change = |report: &mut Value| {
            at_650(report);
            report["plan"]["sampling"] = json!({"duration": "10m"});
            *report.pointer_mut(pointer).unwrap() = value;
        };
        after(Some(&failed), second, 100, change).outcome.verdict
    };
    assert_eq!(verdict(6, "/agentVersion", json!("2")), Verdict::Pass);
    assert_eq!(verdict(6, "/plan/benchmarks/0/gemm", json!({"size": 8192})), Verdict::Pass);
    assert_eq!(verdict(5, "/agentVersion", json!("2")), Verdict::Fail);
    assert_eq!(verdict(6, "/plan/sampling", json!({})), Verdict::Fail);
    assert_eq!(verdict(6, "/plan/allocation/count", json!(1)), Verdict::Fail);
    assert_eq!(verdict(6, "/plan/benchmarks/0/gemm", json!({"dtype": "fp8"})), Verdict::Fail);
}

#[test]
fn a_run_in_which_nothing_applies_clears_nothing() {
    let mut failed = after(None, 1, 100, |report| report["plan"]["allocation"]["count"] = json!(3));
    failed.failures[0].benchmarks.clear();
    failed.failures[0].gpus = 2;
    let idle = after_by(Some(&failed), 2, json!({}), |report| {
        report["plan"]["benchmarks"] = json!([{"name": "memory", "memory": {}}]);
        report["results"] = json!([{"name": "memory", "validity": "NotApplicable", "notApplicable": "AMD"}]);
    });
    assert_eq!(idle.outcome.reason, Reason::MissingGpus);
    assert_eq!(after(Some(&failed), 2, 100, |_| ()).outcome.verdict, Verdict::Pass);
}

#[test]
fn a_wrong_result_is_cleared_only_by_the_benchmark_that_found_it() {
    let wrong = after(None, 1, 100, |report| report["results"][1]["answers"][0]["error"] = json!(9));
    let without_numerics = |report: &mut Value| drop(report["plan"]["benchmarks"].as_array_mut().unwrap().pop());
    assert_eq!(after(Some(&wrong), 2, 100, without_numerics).outcome.reason, Reason::WrongResult);
    assert_eq!(after(Some(&wrong), 2, 100, |_| ()).outcome.verdict, Verdict::Pass);
}

#[test]
fn a_clearing_pass_counts_when_it_is_recorded_after_a_later_one() {
    let lax = after(Some(&after(None, 1, 650, |_| ())), 3, 100, |_| ());
    assert_eq!(after(Some(&lax), 2, 100, at_650).outcome.verdict, Verdict::Pass);
}

#[test]
fn a_repeated_failure_keeps_its_strictest_limit() {
    let twice = after(Some(&after(None, 1, 690, |_| ())), 2, 620, |_| ());
    assert_eq!((twice.failures.len(), twice.failures[0].checks[0].min), (1, Some(690.into())));
    assert_eq!(after(Some(&twice), 3, 100, at_650).outcome.verdict, Verdict::Fail);
}

#[test]
fn a_failure_that_arrives_late_still_counts() {
    let late = after(Some(&after(None, 9, 100, |_| ())), 1, 650, |_| ());
    assert_eq!((late.outcome.verdict, &*late.latest.as_ref().unwrap().run), (Verdict::Fail, "r9"));
}

#[test]
fn a_regression_is_remembered_as_the_limit_that_it_crossed() {
    let metric = json!({"name": "throughput", "better": "Higher"});
    let key = json!({"finding": "Regressed", "reference": 800, "candidate": 600, "thresholdPercent": 25});
    let series: ChangedSeries =
        serde_json::from_value(json!({"benchmark": "gemm", "metric": metric, "statistic": "Median", "keys": [key]}))
            .unwrap();
    let check = regression((&series, &series.keys[0])).unwrap();
    assert_eq!((check.min, check.max), (Some(600.into()), None));

    let mut of_a_time = series.clone();
    of_a_time.metric.better = assay_report::Better::Lower;
    assert_eq!(regression((&of_a_time, &series.keys[0])).unwrap().max, Some(1000.into()));
}

#[test]
fn a_failure_is_not_forgotten_when_the_record_is_full() {
    let lasting =
        |minutes: u8, report: &mut Value| report["plan"]["sampling"] = json!({"duration": format!("{minutes}m")});
    let full = (1..=16).fold(None, |health, at| Some(after(health.as_ref(), at, 650, |report| lasting(at, report))));
    let wrong = after(full.as_ref(), 17, 100, |report| report["results"][1]["answers"][0]["error"] = json!(9));
    assert_eq!((wrong.outcome.reason, wrong.failures.len()), (Reason::WrongResult, 16));
    let verdict = |benchmarks: usize, minutes: u8| {
        let mended = after(Some(&wrong), 18, 100, |report| {
            at_650(report);
            lasting(minutes, report);
            report["plan"]["benchmarks"].as_array_mut().unwrap().truncate(benchmarks);
        });
        mended.outcome.verdict
    };
    assert_eq!([verdict(1, 16), verdict(2, 15), verdict(2, 16)], [Verdict::Fail, Verdict::Fail, Verdict::Pass]);
}

#[test]
fn a_commands_failure_clears_under_a_new_image_but_not_with_other_variables() {
    let rules = || at_least("nccl", "busBandwidth", "90 GB/s");
    let failed = after_by(None, 1, rules(), |report| sweep(report, [(1 << 30, 50.0)]));
    let verdict = |field: &str, value: Value| {
        let again = after_by(Some(&failed), 2, rules(), |report| {
            sweep(report, [(1 << 30, 95.0)]);
            report["plan"]["benchmarks"][0]["command"][field] = value;
        });
        again.outcome.verdict
    };
    assert_eq!(verdict("image", json!("newer")), Verdict::Pass);
    assert_eq!(verdict("env", json!([{"name": "NCCL_P2P_DISABLE", "value": "1"}])), Verdict::Fail);
}

#[test]
fn a_failure_for_want_of_peer_access_clears_when_that_is_back() {
    let rules = || at_least("peer", "bandwidth", "300 GB/s");
    let failed = after_by(None, 1, rules(), |report| peer_copies(report, "throughHost", 30.0));
    let mended = after_by(Some(&failed), 2, rules(), |report| peer_copies(report, "direct", 370.0));
    assert_eq!([failed.outcome.verdict, mended.outcome.verdict], [Verdict::Fail, Verdict::Pass]);
}

#[test]
fn a_regression_stands_until_the_node_is_back_within_its_tolerance() {
    let at = |speed: u32| {
        move |report: &mut Value| report["results"][0]["series"][1]["points"][0]["samples"] = json!([speed])
    };
    let [before, now] =
        [700, 600].map(|speed| Evidence { steps: vec![step("i", report(at(speed)))], ..Evidence::default() });
    let baseline = serde_json::from_value(json!({"run": "before"})).unwrap();
    let judged = judge_against_baseline(&Criteria::default(), &baseline, 1, &now, Some(&before));
    let failed = record(None, 1, &Criteria::default(), judged, &now.steps[0].report);
    let verdicts = [664, 665].map(|speed| after(Some(&failed), 2, 100, at(speed)).outcome.verdict);
    assert_eq!(verdicts, [Verdict::Fail, Verdict::Pass]);
}

#[test]
fn a_low_score_stands_until_the_node_reaches_it() {
    let scoring = json!({"weights": {"correctness": 0}, "throughput": {"benchmark": "gemm", "target": "675 TFLOP/s"}, "minScore": 0.99});
    let failed = after_by(None, 1, json!({"scoring": scoring}), |_| ());
    assert_eq!(after(Some(&failed), 2, 100, |_| ()).outcome.reason, Reason::ScoreTooLow);
    assert_eq!(after(Some(&failed), 2, 100, at_650).outcome.verdict, Verdict::Pass);
}

#[test]
fn a_limit_is_not_met_at_a_size_that_was_not_measured() {
    let rules = || at_least("nccl", "busBandwidth", "90 GB/s");
    let failed = after_by(None, 1, rules(), |report| sweep(report, [(1 << 30, 50.0)]));
    assert_eq!(
        after_by(Some(&failed), 2, rules(), |report| sweep(report, [(1 << 29, 95.0)])).outcome.verdict,
        Verdict::Fail
    );
}

#[test]
fn a_fault_beside_a_wrong_result_needs_the_whole_load_again() {
    let failed = after(None, 1, 100, |report| {
        report["results"][1]["answers"][0]["error"] = json!(9);
        report["faults"] = json!([{"kind": "EccErrors", "message": "x"}]);
    });
    assert_eq!(failed.failures[0].benchmarks.len(), 2);
}

#[test]
fn a_failure_that_repeats_on_fewer_gpus_still_needs_them_all() {
    let on_one = |report: &mut Value| report["plan"]["allocation"]["count"] = json!(1);
    assert_eq!(after(Some(&after(None, 1, 650, |_| ())), 2, 650, on_one).failures[0].gpus, 2);
}

#[test]
fn a_link_that_was_less_than_its_past_is_cleared_only_once_it_is_back() {
    let with = |width: u8| {
        move |report: &mut Value| {
            let states = [0, 1].map(|gpu| json!({"gpu": gpu, "linkUnderLoad": {"generation": 4, "width": width}}));
            let capture = json!({"offsetMs": 0, "gpus": states});
            report["hardware"] = json!({"admission": "Proceed", "before": capture, "after": capture});
        }
    };
    let [now, before] =
        [8, 16].map(|width| Evidence { steps: vec![step("i", report(with(width)))], ..Evidence::default() });
    let baseline = serde_json::from_value(json!({"run": "before"})).unwrap();
    let judged = judge_against_baseline(&Criteria::default(), &baseline, 1, &now, Some(&before));
    let failed = record(None, 1, &Criteria::default(), judged, &now.steps[0].report);
    let reason = |width| after(Some(&failed), 2, 1, with(width)).outcome.reason;
    assert_eq!([reason(8), reason(16)], [Reason::LinkDegraded, Reason::Passed]);
}

/// The record after a fabric check at this second, in which the node had this bandwidth and this limit.
fn after_fabric(previous: Option<&NodeHealth>, second: u8, observed: u32, min: u32) -> NodeHealth {
    let passed = observed >= min;
    let check = json!({"kind": "Peers", "benchmark": "fabric", "metric": "bandwidth", "statistic": "Median", "observed": observed, "min": min, "unit": "GB/s", "passed": passed});
    let outcome = if passed { Outcome::pass(Reason::Passed, "") } else { Outcome::fail(Reason::NetworkSlow, "") };
    let judged = Judgement { checks: vec![serde_json::from_value(check).unwrap()], ..outcome.into() };
    let plan = Plan { fabric: Some(Box::default()), ..Plan::default() };
    record(previous, second, &Criteria::default(), judged, &Report::new(plan, "1"))
}

#[test]
fn only_a_fabric_check_at_the_old_speed_clears_a_slow_network_and_it_gives_no_pass_of_its_own() {
    let slow = after_fabric(Some(&after(None, 1, 100, |_| ())), 2, 20, 35);
    let gpus_pass = after(Some(&slow), 3, 100, |_| ());
    assert_eq!(gpus_pass.outcome.reason, Reason::NetworkSlow);
    assert_eq!(after_fabric(Some(&gpus_pass), 4, 20, 15).outcome.reason, Reason::NetworkSlow);
    assert_eq!(after_fabric(Some(&slow), 4, 46, 35).outcome.verdict, Verdict::Pass);

    let never_passed = after_fabric(Some(&after_fabric(None, 1, 20, 35)), 2, 46, 35);
    assert_eq!((never_passed.outcome.reason, never_passed.failures.len()), (Reason::NotMeasured, 0));
    assert_eq!(after_fabric(Some(&after(None, 1, 650, |_| ())), 2, 46, 35).outcome.reason, Reason::BudgetMissed);
}

#[test]
fn a_failure_of_the_network_is_cleared_only_later_on_the_same_network_and_a_flaky_one_not_by_routine() {
    let check = |previous: Option<&NodeHealth>, second, outcome: Outcome, network: &str, is_routine| {
        let report = Report::new(Plan { fabric: Some(Box::default()), ..Plan::default() }, "1");
        record_as(previous, second, &Criteria::default(), outcome.into(), &report, |observation| {
            observation.settings.network = Some(network.into());
            observation.is_routine = is_routine;
        })
    };
    let stands = |reason, second, network, is_routine| {
        let failed = check(None, 5, Outcome::fail(reason, ""), "ib", false);
        !check(Some(&failed), second, Outcome::pass(Reason::Passed, ""), network, is_routine).failures.is_empty()
    };
    assert!(stands(Reason::NetworkSlow, 5, "ib", false) && stands(Reason::NetworkSlow, 6, "tcp", false));
    assert!(stands(Reason::NetworkFlaky, 6, "ib", true));
    assert!(!stands(Reason::NetworkSlow, 6, "ib", true) && !stands(Reason::NetworkFlaky, 6, "ib", false));

    let mut released = after(None, 5, 100, |_| ());
    released.released_at = released.recorded_since.clone();
    let failures = |second, outcome| check(Some(&released), second, outcome, "ib", false).failures.len();
    assert_eq!([4, 5, 6].map(|second| failures(second, Outcome::fail(Reason::NetworkSlow, ""))), [0, 0, 1]);
    assert_eq!(failures(6, Outcome::no_verdict(Reason::MemberLost, "")), 0);
}

#[test]
fn a_run_with_no_limit_passes_a_node_only_by_clearing_its_failure() {
    let unjudged = |previous: Option<&NodeHealth>| after_by(previous, 2, json!({}), at_650).outcome.reason;
    assert_eq!(unjudged(None), Reason::NothingJudged);
    assert_eq!(unjudged(Some(&after(None, 1, 650, |_| ()))), Reason::Passed);
    assert_eq!(unjudged(Some(&after(None, 1, 660, |_| ()))), Reason::BudgetMissed);
    let wrong = after(None, 1, 100, |report| report["results"][1]["answers"][0]["error"] = json!(9));
    assert_eq!(unjudged(Some(&wrong)), Reason::PassedWithoutSpeed);
}

#[test]
fn a_limit_of_peers_is_met_as_peers_are_compared() {
    let swept =
        |values: [f64; 3]| move |report: &mut Value| sweep(report, [1 << 28, 1 << 29, 1 << 30].into_iter().zip(values));
    let limit = |min| at_least("nccl", "busBandwidth", min);
    let verdict = |size: u64, values| {
        let mut failed = after_by(None, 1, limit("80 GB/s"), swept([50.0; 3]));
        let check = &mut failed.failures[0].checks[0];
        (check.kind, check.size) = (CheckKind::Peers, Some(size));
        after_by(Some(&failed), 2, limit("1 GB/s"), swept(values)).outcome.verdict
    };
    assert_eq!([verdict(1 << 30, [50.0, 50.0, 90.0]), verdict(1 << 28, [50.0, 90.0, 90.0])], [Verdict::Fail; 2]);
    assert_eq!(verdict(1 << 30, [90.0, 90.0, 50.0]), Verdict::Pass);
}

#[test]
fn a_benchmark_that_found_a_wrong_result_clears_it_though_starved_and_no_other_does() {
    let wrong =
        after(None, 1, 100, |report| report["results"][0]["answers"] = json!([{"name": "sum", "error": 1, "gate": 0}]));
    let verdict = |starved: Value| {
        let health = after_by(Some(&wrong), 2, at_least("peer", "bandwidth", "1 GB/s"), |report| {
            let mut result = report["results"][0].take();
            result["validity"] = json!("Starved");
            peer_copies(report, "direct", 100.0);
            report["plan"]["benchmarks"].as_array_mut().unwrap().push(json!({"name": "gemm", "gemm": starved}));
            report["results"].as_array_mut().unwrap().push(result);
        });
        health.outcome.verdict
    };
    assert_eq!([verdict(json!({})), verdict(json!({"size": 16}))], [Verdict::Pass, Verdict::Fail]);
}

#[test]
fn a_score_that_is_missed_beside_a_budget_must_be_reached_too() {
    let scoring_after = |least: f64| {
        let mut rules = at_least("gemm", "throughput", "650 TFLOP/s");
        rules["scoring"] = json!({"minScore": least});
        after_by(None, 1, rules, |_| ()).failures.remove(0)
    };
    let [missed, met] = [0.6, 0.5].map(scoring_after);
    assert_eq!(
        (missed.scoring.is_some(), missed.benchmarks.len(), met.scoring.is_some(), met.benchmarks.len()),
        (true, 2, false, 1)
    );
}

#[test]
fn a_score_that_fell_under_its_baseline_must_come_back() {
    let scoring = json!({"weights": {"correctness": 0}, "throughput": {"benchmark": "gemm", "target": "675 TFLOP/s"}});
    let criteria = criteria(json!({"scoring": scoring}));
    let slow = |report: &mut Value| report["results"][0]["series"][1]["points"][0]["samples"] = json!([400]);
    let [before, now] = [report(|_| ()), report(slow)].map(|report| Evidence {
        scorecard: judge_node(&criteria, [&report]).scorecard,
        steps: vec![step("i", report)],
        ..Evidence::default()
    });
    let baseline = serde_json::from_value(json!({"run": "before", "tolerance": {"metric": "50%"}})).unwrap();
    let judged = judge_against_baseline(&criteria, &baseline, 1, &now, Some(&before));
    let failed = record(None, 1, &criteria, judged, &now.steps[0].report);
    assert_eq!(after(Some(&failed), 2, 100, slow).outcome.reason, Reason::Regression);
    assert_eq!(after(Some(&failed), 2, 100, |_| ()).outcome.verdict, Verdict::Pass);
}
