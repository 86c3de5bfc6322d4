use assay_crds::outcome::Verdict::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    Judgement, judge_node,
    testing::{criteria, expect, report},
};

fn scoring() -> Value {
    json!({
        "stability": {"benchmark": "gemm", "cv": "5%"},
        "slo": {"benchmark": "submit", "p99": "0.04ms"},
        "throughput": {"benchmark": "gemm", "target": "1 PFLOP/s"},
    })
}

/// The usual node, with a latency of 20 us on one GPU and 50 us on the other.
fn judge(scoring: Value, change: impl FnOnce(&mut Value)) -> Judgement {
    let node = report(|report| {
        let metric = json!({"name": "latency", "unit": "us", "better": "Lower"});
        let series = [(0, 20), (1, 50)]
            .map(|(gpu, us)| json!({"metric": metric, "gpu": gpu, "points": [{"samples": [us, us]}]}));
        report["plan"]["benchmarks"].as_array_mut().unwrap().push(json!({"name": "submit", "submit": {}}));
        report["results"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "submit", "validity": "Valid", "series": series}));
        change(report);
    });
    judge_node(&criteria(json!({"scoring": scoring})), &[node])
}

fn with(field: &str, value: Value) -> Value {
    let mut scoring = scoring();
    scoring[field] = value;
    scoring
}

fn scores(judgement: &Judgement) -> String {
    let card = judgement.scorecard.as_ref().unwrap();
    card.parts()
        .map(|(name, part)| format!("{name} {}, ", part.score))
        .chain([format!("total {}", card.total)])
        .collect()
}

#[test]
fn matches_values_worked_by_hand() {
    // Errors of 0.1 and 0.7 of the gate have an rms of 0.5. GPU 1 has a cv of 10/600, a third of the target.
    // 40/50 is 0.8, and (700 + 600) / 2 / 1000 is 0.65. 0.5^0.4 * 0.75^0.3 * 0.8^0.2 * 0.65^0.1 is 0.6368.
    let judgement = judge(scoring(), |report| {
        report["results"][1]["answers"][0]["error"] = json!(0.01);
        report["results"][1]["answers"][1]["error"] = json!(0.07);
        report["results"][0]["answers"] = json!([{"name": "a count", "error": 0, "gate": 0}]);
    });
    assert_eq!(scores(&judgement), "correctness 0.5, stability 0.75, slo 0.8, throughput 0.65, total 0.6368");
}

#[test]
fn a_part_with_no_target_is_left_out_and_the_weights_are_shared_anew() {
    // 0.5^0.8 * 1^0.2 is 0.5743: the throughput is past its target.
    let throughput = json!({"benchmark": "gemm", "target": "100 TFLOP/s", "cost": 10});
    assert_eq!(
        scores(&judge(json!({"throughput": throughput}), |_| ())),
        "correctness 0.5, throughput 1, total 0.5743"
    );
}

#[test]
fn a_violated_ordering_makes_the_total_zero() {
    let judgement = judge(with("minScore", json!(0.01)), |report| {
        let series =
            json!({"metric": {"name": "orderViolations", "better": "Lower"}, "points": [{"samples": [0, 1, 0]}]});
        report["results"][2]["series"].as_array_mut().unwrap().push(series);
    });
    expect(
        &judgement.outcome,
        Fail,
        Reason::ScoreTooLow,
        "score of 0 is below minScore 0.01 (correctness 0.5, stability 0.75, slo 0,",
    );
}

#[test]
fn only_a_gate_on_a_speed_counts_as_judging_it() {
    let reason = |scoring: Value| judge(scoring, |_| ()).outcome.reason;
    assert_eq!(
        [0.63, 0.64, 0.0].map(|least| reason(with("minScore", json!(least)))),
        [Reason::Passed, Reason::ScoreTooLow, Reason::NothingJudged]
    );
    assert_eq!([reason(scoring()), reason(json!({"minScore": 0.1}))], [Reason::NothingJudged; 2]);
}

#[test]
fn a_wrong_result_is_not_scored() {
    let judgement = judge(scoring(), |report| report["results"][1]["answers"][0]["error"] = json!(1));
    assert_eq!((judgement.outcome.reason, judgement.scorecard), (Reason::WrongResult, None));
}

#[test]
fn a_target_that_matches_nothing_gives_no_verdict_and_is_found_beforehand_if_it_can_be() {
    let benchmarks = report(|_| ()).plan.benchmarks;
    for (scoring, words, beforehand) in [
        (json!({"slo": {"benchmark": "gemm", "p99": "1us"}}), "no metric \"latency\"", true),
        (json!({"slo": {"benchmark": "gemm", "metric": "throughput", "p99": "1 TFLOP/s"}}), "better Lower", true),
        (json!({"throughput": {"benchmark": "gemm", "target": "0 TFLOP/s"}}), "above 0", true),
        (json!({"throughput": {"benchmark": "gemm", "target": "1 GB/s"}}), "is in TFLOP/s", true),
        (json!({"stability": {"benchmark": "gem", "cv": "1%"}}), "scoring.stability", true),
        (json!({"throughput": {"benchmark": "gemm", "variant": "x", "target": "1 TFLOP/s"}}), "matches no", false),
        (json!({"weights": {"correctness": 0}}), "no part has both", false),
    ] {
        expect(&judge(scoring.clone(), |_| ()).outcome, NoVerdict, Reason::TargetUnmatched, words);
        let found = check_scoring_applies(&serde_json::from_value(scoring).unwrap(), &benchmarks);
        assert_eq!(found.is_err_and(|cause| cause.contains(words)), beforehand, "{words}");
    }
}

#[test]
fn a_score_at_its_limit_passes_and_a_part_with_no_weight_gates_no_speed() {
    let card = judge(scoring(), |_| ()).scorecard.unwrap();
    assert_eq!(missed(card.total, &card), None);
    let weightless = judge(with("weights", json!({"slo": 0, "throughput": 0})), |_| ()).scorecard.unwrap();
    assert!(gates_speed((card.total, &card)) && !gates_speed((card.total, &weightless)));
}

#[test]
fn no_score_comes_of_single_samples_or_of_no_weight() {
    let once = |report: &mut Value| {
        (0..2).for_each(|gpu| report["results"][0]["series"][gpu]["points"][0]["samples"] = json!([600]))
    };
    expect(&judge(scoring(), once).outcome, NoVerdict, Reason::TargetUnmatched, "no measurement has two samples");
    let no_weight = with("weights", json!({"correctness": 0, "stability": 0, "slo": 0, "throughput": 0}));
    expect(&judge(no_weight, |_| ()).outcome, NoVerdict, Reason::TargetUnmatched, "no part has both");
}
