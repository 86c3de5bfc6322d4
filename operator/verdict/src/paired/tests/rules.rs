use super::*;

#[test]
fn a_regression_names_its_key_with_values_interval_and_threshold() {
    let words = "nccl busBandwidth all_reduce at 256 MiB: 88 GB/s against 100 GB/s in the reference, -12.0% (95% interval -12.4% to -11.5%; threshold 6%). 2 of 7 keys regressed";
    expect(&judge(&slower([0, 0, 0, 0, 0, 10, 12, 0])), Fail, Reason::Regression, words);
}

#[test]
fn a_regression_is_two_adjacent_sizes_or_a_cliff() {
    for (percents, expected) in [
        ([90, 15, 15, 8, 8, 6, 6, 6], Pass),
        ([0, 16, 16, 0, 0, 0, 0, 0], Fail),
        ([0, 0, 0, 0, 9, 7, 0, 0], Fail),
        ([0, 0, 0, 0, 0, 15, 0, 15], Pass),
        ([0, 0, 0, 0, 0, 0, 16, 0], Fail),
        ([0, 0, 0, 16, 0, 0, 0, 0], Pass),
        ([0, 0, 0, 17, 0, 0, 0, 0], Fail),
        ([90, 25, 0, 0, 0, 0, 0, 0], Pass),
        ([0, 26, 0, 0, 0, 0, 0, 0], Fail),
        ([0, 0, 0, 0, 0, 0, 0, 100], Fail),
    ] {
        assert_eq!(judge(&slower(percents)).verdict, expected, "{percents:?}");
    }
}

#[test]
fn every_key_is_reported_with_its_interval() {
    let steps = launches(
        |side, _, at| if side == Candidate { [0.5, 1., 1., 1.2, 1., 0.9, 1., 1.][at] } else { 1.0 },
        |_, _, _| (),
    );
    let judgement = judge_with(json!({}), &steps);
    expect(&judgement.outcome, Pass, Reason::Passed, "keys compared: 7; suspect: 1");
    let keys = &judgement.changes.unwrap().series[0].keys;
    let findings: Vec<Finding> =
        keys.iter().map(|key| key.finding).filter(|finding| *finding != Finding::Unchanged).collect();
    assert_eq!(findings, [Finding::Recorded, Finding::Improved, Finding::Suspect]);
    assert!(keys.iter().all(|key| {
        key.interval_percent.is_some_and(|[low, high]| (low..=high).contains(&key.change_percent.unwrap()))
    }));
}

#[test]
fn a_drop_that_noise_could_explain_gives_no_verdict_unless_another_is_confirmed() {
    let noisy = |cliff: f64| {
        let luck = [0.7, 0.75, 0.8, 0.85, 0.9, 1.05, 1.1, 1.15];
        let scale = |side, repeat: u16, at| match (side, at) {
            (Candidate, 6 | 7) => luck[usize::from(repeat - 1)],
            (Candidate, 3) => cliff,
            _ => 1.0,
        };
        judge(&launches(scale, |_, _, _| ()))
    };
    expect(&noisy(1.0), NoVerdict, Reason::TooNoisy, "Use more repeats");
    expect(&noisy(0.5), Fail, Reason::Regression, "at 2 MiB");
}

#[test]
fn a_steady_drop_within_a_wide_drift_gives_no_verdict() {
    let scale = |side, repeat: u16, _| (0.75 + 0.055 * f64::from(repeat)) * if side == Candidate { 0.9 } else { 1.0 };
    assert_eq!(judge(&launches(scale, |_, _, _| ())).reason, Reason::TooNoisy);
}

#[test]
fn an_unconfirmed_cliff_gives_no_verdict_unless_stalls_explain_it() {
    let reason = |speeds: [f64; 8]| {
        let scale =
            |side, repeat: u16, at| if (side, at) == (Candidate, 6) { speeds[usize::from(repeat - 1)] } else { 1.0 };
        judge_pairs(&Criteria::default(), &Compare::default(), None, 1000, &launches(scale, |_, _, _| ()))
            .outcome
            .reason
    };
    assert_eq!(reason([0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85]), Reason::TooNoisy);
    assert_eq!(reason([0.4, 0.4, 0.4, 0.4, 1.0, 1.0, 1.0, 1.0]), Reason::Passed);
}

#[test]
fn one_stalled_launch_neither_makes_nor_hides_a_regression() {
    let stalled = |stalled: Side, level: f64| {
        let scale = |side, repeat, _| {
            (if side == Candidate { level } else { 1.0 }) * if (side, repeat) == (stalled, 4) { 0.2 } else { 1.0 }
        };
        judge(&launches(scale, |_, _, _| ())).verdict
    };
    assert_eq!([stalled(Candidate, 1.0), stalled(Reference, 0.9)], [Pass, Fail]);
}

#[test]
fn many_nodes_ask_for_more_certainty() {
    let scale = |side, repeat: u16, _| if side == Candidate { 0.81 + 0.02 * f64::from(repeat) } else { 1.0 };
    let steps = launches(scale, |_, _, _| ());
    let verdict = |nodes| judge_pairs(&Criteria::default(), &Compare::default(), None, nodes, &steps).outcome.verdict;
    assert_eq!([verdict(1), verdict(1000)], [Fail, NoVerdict]);
}

#[test]
fn a_metric_with_no_size_stands_alone_in_either_direction() {
    let sizeless = |better: &str, reference: f64, candidate: [f64; 2]| {
        let change = |side, repeat: u16, report: &mut Value| {
            let value = if side == Candidate { candidate[usize::from(repeat % 2)] } else { reference };
            report["results"][0]["series"] =
                json!([{"metric": {"name": "m", "better": better}, "points": [{"samples": [value]}]}]);
        };
        judge(&launches(|_, _, _| 1.0, change)).reason
    };
    assert_eq!(
        [sizeless("Higher", 100., [92., 93.]), sizeless("Lower", 100., [92., 93.])],
        [Reason::Regression, Reason::Passed]
    );
    assert_eq!(
        [sizeless("Lower", 100., [107., 108.]), sizeless("Higher", 100., [90., 108.])],
        [Reason::Regression, Reason::TooNoisy]
    );
    assert_eq!(
        [sizeless("Lower", 0., [0., 0.]), sizeless("Lower", 0., [2., 3.])],
        [Reason::Passed, Reason::Regression]
    );
    assert_eq!(
        [sizeless("Higher", -5., [-5.01, -5.]), sizeless("Higher", -5., [-6., -6.1])],
        [Reason::Passed, Reason::Regression]
    );
}

#[test]
fn skipped_keys_stay_in_sight() {
    let steps = slower([0, 0, 0, 0, 0, 0, 50, 50]);
    let judgement =
        judge_with(json!({"skip": [{"variant": "all_reduce", "minSize": 256 << 20}, {"dtype": "half"}]}), &steps);
    expect(&judgement.outcome, Pass, Reason::Passed, "keys compared: 5; skipped: 2");
    assert_eq!(judgement.changes.unwrap().series[0].keys[7].change_percent.map(f64::from), Some(-50.0));
    assert_eq!(judgement.warnings, ["compare.skip[1] matches no key"]);
    assert_eq!(
        judge_with(json!({"skip": [{"benchmark": "nccl", "maxSize": 128 << 20}]}), &steps).outcome.verdict,
        Fail
    );
}

#[test]
fn budgets_hold_for_the_candidates_typical_launch() {
    let reason = |budget: Value| {
        judge_pairs(&criteria(json!({"budgets": [budget]})), &Compare::default(), None, 1, &slower([5; 8]))
            .outcome
            .reason
    };
    let at_least = |metric: &str, min: &str| json!({"benchmark": "nccl", "metric": metric, "min": min});
    let budgets =
        [at_least("busBandwidth", "94.9 GB/s"), at_least("busBandwidth", "95.1 GB/s"), at_least("other", "1")];
    assert_eq!(budgets.map(reason), [Reason::Passed, Reason::BudgetMissed, Reason::BudgetUnmatched]);
}

#[test]
fn a_budget_on_an_extreme_holds_for_the_worst_launch() {
    let steps = launches(|side, repeat, _| if (side, repeat) == (Candidate, 4) { 0.5 } else { 1.0 }, |_, _, _| ());
    let budget = json!({"benchmark": "nccl", "metric": "busBandwidth", "statistic": "Min", "min": "90 GB/s"});
    let judgement = judge_pairs(&criteria(json!({"budgets": [budget]})), &Compare::default(), None, 1, &steps);
    assert_eq!(judgement.outcome.reason, Reason::BudgetMissed);
}

#[test]
fn a_skip_leaves_out_only_what_matches_in_every_field() {
    for rule in [json!({"metric": "other"}), json!({"inPlace": true}), json!({"benchmark": "other"})] {
        assert_eq!(judge_with(json!({"skip": [rule]}), &slower([50; 8])).outcome.verdict, Fail, "{rule}");
    }
}

#[test]
fn a_comparison_that_passes_does_not_lift_the_nodes_own_doubt() {
    let rules = criteria(json!({"requireBudgets": true}));
    assert_eq!(
        judge_pairs(&rules, &Compare::default(), None, 1, &slower([0; 8])).outcome.reason,
        Reason::BudgetRequired
    );
}

#[test]
fn a_gauge_alone_passes_no_comparison() {
    let only_a_gauge = |_, _, report: &mut Value| {
        report["plan"]["benchmarks"] = json!([{"name": "nccl", "pipeline": {}}]);
        let metric = json!({"name": "queueDepth", "better": "Lower"});
        report["results"][0]["series"] =
            json!([0, 1].map(|gpu| json!({"metric": metric, "gpu": gpu, "points": [{"samples": [9]}]})));
    };
    expect(&judge(&launches(|_, _, _| 1.0, only_a_gauge)), NoVerdict, Reason::NothingCompared, "");
}
