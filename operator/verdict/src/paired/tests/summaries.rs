//! What a node adds to the pool, and what the pool makes of given numbers.

use assay_crds::outcome::{Concern, PairedKey, PairedSeries};
use assay_report::{Backend, Dimensions, Metric};

use super::*;

/// One sweep of large sizes. Each change is in hundredths of a percent, and has this error.
fn summary(changes: &[(i16, Concern)], error: i16) -> PairedSummary {
    let key = |(at, &(change, concern)): (u64, _)| PairedKey {
        gpu: None,
        peer: None,
        size: Some(at << 30),
        change,
        error,
        concern,
    };
    let series = PairedSeries {
        benchmark: "nccl".into(),
        metric: Metric::new("busBandwidth", "GB/s", Better::Higher),
        dimensions: Dimensions { variant: Some("all_reduce".into()), ..Dimensions::default() },
        degrees_of_freedom: 5,
        thresholds_percent: [6.into(); 3],
        keys: (1..).zip(changes).map(key).collect(),
    };
    let objection = changes.iter().any(|(_, concern)| *concern != Concern::None).then_some(Reason::TooNoisy);
    PairedSummary { hardware: "8 x X".into(), chances: 1, objection, series: vec![series], ..PairedSummary::default() }
}

fn pooled(mode: CompareMode, nodes: &[PairedSummary]) -> Pooled {
    let mut pool = Pool::default();
    nodes.iter().enumerate().for_each(|(at, summary)| pool.add(&format!("n{at:02}"), summary));
    pool.judge(mode, "nodes")
}

/// Whether a node with these changes is cleared by fifteen that are each 1% slower, all with an error of 2%.
fn is_cleared(changes: &[(i16, Concern)]) -> bool {
    let usual = summary(&vec![(-100, Concern::None); changes.len()], 200);
    pooled(CompareMode::Gate, &[vec![summary(changes, 200)], vec![usual; 15]].concat()).standings.contains_key("n00")
}

#[test]
fn a_node_strays_by_chance_as_far_as_some_node_does_in_two_runs_of_a_thousand() {
    // A node's error is 2.14% without the median's bias, and t is 4.0 at 42.5 degrees of freedom and 0.002 / 16.
    assert!(is_cleared(&[(-950, Concern::Alone)]) && !is_cleared(&[(-965, Concern::Alone)]));
}

#[test]
fn a_cliff_must_be_explained_and_of_other_keys_half() {
    let [near, far] = [-700, -2000];
    assert!(is_cleared(&[(far, Concern::WithNeighbour), (near, Concern::WithNeighbour)]));
    assert!(!is_cleared(&[
        (far, Concern::WithNeighbour),
        (far, Concern::WithNeighbour),
        (near, Concern::WithNeighbour)
    ]));
    assert!(!is_cleared(&[(far, Concern::Alone), (near, Concern::WithNeighbour)]));
}

#[test]
fn a_key_of_one_node_alone_is_neither_cleared_nor_pooled() {
    assert!(pooled(CompareMode::Gate, &[summary(&[(-100, Concern::Alone)], 10)]).standings.is_empty());
    assert!(pooled(CompareMode::Gate, &[summary(&[(-2000, Concern::Alone)], 10)]).standings.is_empty());
}

#[test]
fn a_control_clears_its_nodes_only_if_one_passed_alone() {
    let noisy = summary(&[(0, Concern::Alone)], 400);
    let cleared = |mode, others: &PairedSummary| {
        pooled(mode, &[vec![noisy.clone()], vec![others.clone(); 15]].concat()).standings.len()
    };
    assert_eq!([cleared(CompareMode::Gate, &noisy), cleared(CompareMode::Control, &noisy)], [16, 0]);
    assert_eq!(cleared(CompareMode::Control, &summary(&[(0, Concern::None)], 400)), 1);
}

#[test]
fn a_slowdown_is_warned_of_if_it_is_sure_in_most_keys() {
    let warnings = |changes: &[i16]| {
        let changes = Vec::from_iter(changes.iter().map(|change| (*change, Concern::None)));
        pooled(CompareMode::Gate, &[summary(&changes, 100)]).warnings
    };
    // t is 2.76 at 5 degrees of freedom and 2%.
    let sure = "nccl busBandwidth all_reduce is 2.8% worse over 64 MiB: under the threshold of 6%, and beyond chance in 3 of 5 keys.";
    assert_eq!(warnings(&[-280, -280, -280, -270, -270]), [sure]);
    assert!(warnings(&[-280, -280, -270, -270]).is_empty());
}

#[test]
fn only_nodes_on_which_one_side_broke_down_more_often_count() {
    let breaking = |breakdowns| PairedSummary {
        breakdowns,
        breakdown: Some(Outcome::no_verdict(Reason::BenchmarkCrashed, "SIGSEGV")),
        objection: Some(Reason::BenchmarkCrashed),
        ..summary(&[(0, Concern::None)], 10)
    };
    let outcome_of_last = |nodes: &[Vec<PairedSummary>]| {
        let nodes = nodes.concat();
        let mut outcome = Outcome::no_verdict(Reason::BenchmarkCrashed, "");
        let standings = pooled(CompareMode::Gate, &nodes).standings;
        standings.get(&format!("n{:02}", nodes.len() - 1)).into_iter().for_each(|it| it.apply(&mut outcome, &mut []));
        outcome
    };
    let [both, candidate, reference] = [[1, 1], [0, 1], [1, 0]].map(|sides| move |count| vec![breaking(sides); count]);
    expect(
        &outcome_of_last(&[both(3), candidate(11)]),
        Fail,
        Reason::BenchmarkCrashed,
        "11 of 14 nodes with 8 x X, and less often on 0. On n03,",
    );
    assert_eq!(outcome_of_last(&[both(3), candidate(1)]).verdict, NoVerdict);
    assert_eq!([7, 8].map(|count| outcome_of_last(&[reference(1), candidate(count)]).verdict), [Pass, NoVerdict]);
}

/// Both built-in benchmarks of the usual report, and a `peer`, launched eight times on each side.
fn built_in(change: impl Fn(Side, &mut Value)) -> Vec<Step> {
    let each = (1..=8).flat_map(|repeat| [Reference, Candidate].map(|side| (side, repeat))).map(|(side, repeat)| {
        let report = report(|report| {
            let mut copies = report.clone();
            crate::testing::peer_copies(&mut copies, "direct", 100.0);
            report["plan"]["benchmarks"].as_array_mut().unwrap().push(copies["plan"]["benchmarks"][0].take());
            report["results"].as_array_mut().unwrap().push(copies["results"][0].take());
            report["plan"]["launch"] = json!({"side": side, "repeat": repeat});
            change(side, report);
        });
        step(["old", "new"][side as usize], report)
    });
    each.collect()
}

#[test]
fn each_gpu_and_pair_is_a_key_of_its_own_with_a_chance_of_its_own() {
    let slower = |side, report: &mut Value| {
        if side == Candidate {
            report["results"][2]["series"][1]["points"][0]["samples"] = json!([80]);
        }
    };
    let judged = judge_pairs(&Criteria::default(), &Compare::default(), None, 2, &built_in(slower));
    assert!(
        judged.outcome.message.starts_with("with 2 x X, peer") && judged.outcome.message.ends_with("or accept it.")
    );
    assert!(judge(&built_in(slower)).message.starts_with("peer"));
    let summary = judged.paired.unwrap();
    assert_eq!((summary.chances, summary.series.len(), judged.backend), (4, 2, Some(Backend::Device)));
    let mut outcome = Outcome::pass(Reason::Passed, "");
    pooled(CompareMode::Gate, &[summary.clone(), summary]).standings["n00"].apply(&mut outcome, &mut []);
    expect(&outcome, Fail, Reason::Regression, "GPU 1 to GPU 0");
    assert!(outcome.message.contains("1 of 4 keys regressed"));
    assert_eq!(judge_with(json!({}), &super::slower([0; 8])).paired.unwrap().chances, 1);
}

#[test]
fn a_benchmark_that_applies_to_one_side_only_or_differs_in_its_work_is_no_pass() {
    let of_candidate = |field: &'static str, value: Value| {
        judge(&built_in(|side, report| {
            report["results"][2]["workload"] = json!("512 MiB");
            if side == Candidate {
                report["results"][2][field] = value.clone();
            }
        }))
    };
    expect(
        &of_candidate("notApplicable", json!("no peer")),
        NoVerdict,
        Reason::KeysDiffer,
        "applied in some launches only",
    );
    expect(&of_candidate("workload", json!("64 MiB")), NoVerdict, Reason::SidesDiffer, "512 MiB");
}

#[test]
fn a_calibration_that_was_asked_for_and_is_missing_is_no_pass() {
    let outcome = judge_with(json!({"calibration": {"run": "control"}}), &slower([0; 8])).outcome;
    assert_eq!(outcome.reason, Reason::NoCalibration);
}

#[test]
fn a_crash_of_the_candidate_is_told_before_noise() {
    let scale = |side, repeat: u16, _| if side == Candidate { [0.85, 1.02][usize::from(repeat % 2)] } else { 1.0 };
    let crash = |side, repeat, report: &mut Value| {
        if (side, repeat) == (Candidate, 3) {
            report["results"][0]["problem"] = json!({"cause": "BenchmarkCrashed", "message": "SIGSEGV"});
        }
    };
    assert_eq!(judge(&launches(scale, |_, _, _| ())).reason, Reason::TooNoisy);
    assert_eq!(judge(&launches(scale, crash)).reason, Reason::BenchmarkCrashed);
}

#[test]
fn a_skip_matches_by_data_type_and_placement_and_a_budget_by_size() {
    let steps = launches(
        |_, _, _| 1.0,
        |_, _, report| {
            report["results"][0]["series"][0]["dtype"] = json!("float");
            report["results"][0]["series"][0]["inPlace"] = json!(true);
        },
    );
    let skipping = |rule: Value| judge_with(json!({"skip": [rule]}), &steps).outcome.reason;
    assert_eq!(skipping(json!({"dtype": "float", "inPlace": true})), Reason::NothingCompared);
    assert_eq!([json!({"dtype": "half"}), json!({"inPlace": false})].map(skipping), [Reason::Passed; 2]);
    let budget = json!({"budgets": [{"benchmark": "nccl", "metric": "busBandwidth", "size": 1024, "min": "101 GB/s"}]});
    assert_eq!(
        judge_pairs(&criteria(budget), &Compare::default(), None, 1, &steps).outcome.reason,
        Reason::BudgetMissed
    );
}
