//! Many nodes together.

use super::*;

/// A node whose candidate is slower by `percent` at the three large sizes, give or take `luck` in turns.
fn node(percent: f64, luck: f64) -> Vec<Step> {
    let scale = |side, repeat: u16, at| {
        let luck = if repeat.is_multiple_of(2) { luck } else { -luck };
        if side == Candidate && at >= 5 { 1.0 - (percent + luck) / 100.0 } else { 1.0 }
    };
    launches(scale, |_, _, _| ())
}

fn crashing(side: Side) -> Vec<Step> {
    let crash = |own, repeat, report: &mut Value| {
        if (own, repeat) == (side, 3) {
            report["results"][0]["problem"] = json!({"cause": "BenchmarkCrashed", "message": "SIGSEGV"});
        }
    };
    launches(|_, _, _| 1.0, crash)
}

struct Run {
    alone: Vec<Outcome>,
    together: Vec<Outcome>,
    warnings: Vec<Text<512>>,
}

/// So many of each kind of node. Their summaries go through JSON, as they do through a report.
fn run(kinds: &[(usize, Vec<Step>)]) -> Run {
    let count = kinds.iter().map(|(count, _)| count).sum();
    let mut pool = Pool::default();
    let mut alone = Vec::new();
    for (many, steps) in kinds {
        let judged = judge_pairs(&Criteria::default(), &Compare::default(), None, count, steps);
        let summary = serde_json::from_value(json!(judged.paired)).unwrap();
        for _ in 0..*many {
            pool.add(&format!("n{}", alone.len()), &summary);
            alone.push(judged.outcome.clone());
        }
    }
    let Pooled { standings, warnings } = pool.judge(CompareMode::Gate, "nodes");
    let mut together = alone.clone();
    for (at, outcome) in together.iter_mut().enumerate() {
        standings.get(&format!("n{at}")).into_iter().for_each(|standing| standing.apply(outcome, &mut []));
    }
    Run { alone, together, warnings }
}

#[test]
fn a_drop_that_no_node_can_confirm_fails_them_all() {
    let Run { alone, together, .. } = run(&[(8, node(10.0, 12.0))]);
    assert_eq!(alone[0].reason, Reason::TooNoisy);
    together.iter().for_each(|it| expect(it, Fail, Reason::Regression, "on 8 nodes with 2 x X, nccl busBandwidth"));
}

#[test]
fn a_node_is_cleared_only_if_chance_can_take_it_so_far_from_the_others() {
    let Run { alone, together, warnings } = run(&[(1, node(7.0, 8.0)), (15, node(0.0, 8.0))]);
    assert_eq!((alone[0].reason, warnings.len()), (Reason::TooNoisy, 0));
    expect(&together[0], Pass, Reason::Passed, "show its own TooNoisy to be chance");

    let Run { together, .. } = run(&[(1, node(10.0, 0.5)), (15, node(0.0, 0.5))]);
    assert_eq!([together[0].verdict, together[1].verdict], [Fail, Pass]);
    assert_eq!(run(&[(1, node(7.0, 8.0))]).together[0].reason, Reason::TooNoisy);
}

#[test]
fn a_node_that_is_cleared_still_says_that_it_may_have_throttled() {
    let mut unwatched = node(7.0, 8.0);
    for report in unwatched.iter_mut().map(|step| &mut step.report) {
        report.plan.hardware = serde_json::from_value(json!({"allowUnknownThrottling": true})).unwrap();
        report.results[0].validity = assay_report::hardware::Validity::Unknown;
    }
    let Run { together, .. } = run(&[(1, unwatched), (15, node(0.0, 8.0))]);
    expect(&together[0], Pass, Reason::PassedThrottlingUnknown, "to be chance");
}

#[test]
fn a_regression_on_one_model_fails_that_model_by_name() {
    let mut rare = node(10.0, 8.0);
    rare.iter_mut().flat_map(|step| &mut step.report.environment.gpus).for_each(|gpu| gpu.model = "Rare".into());
    let Run { together, .. } = run(&[(4, rare), (28, node(0.0, 8.0))]);
    expect(&together[0], Fail, Reason::Regression, "on 4 nodes with 2 x Rare");
    assert!(together[4..].iter().all(|outcome| outcome.verdict == Pass));
}

#[test]
fn a_sure_drop_under_the_threshold_passes_with_a_warning() {
    let Run { together, warnings, .. } = run(&[(16, node(2.0, 3.0))]);
    assert!(together.iter().all(|outcome| outcome.verdict == Pass));
    assert!(warnings.len() == 1 && warnings[0].contains("% worse over 64 MiB on 16 nodes"), "{warnings:?}");
    assert!(run(&[(1, node(2.0, 3.0))]).warnings.is_empty());
}

#[test]
fn crashes_of_the_candidate_alone_never_pass_and_fail_on_eleven_nodes() {
    let few = run(&[(10, crashing(Candidate))]);
    expect(&few.together[0], NoVerdict, Reason::BenchmarkCrashed, "the reference never did");
    let many = run(&[(11, crashing(Candidate))]);
    expect(&many.together[0], Fail, Reason::BenchmarkCrashed, "on 11 of 11 nodes with 2 x X");
    let of_both = run(&[(2, crashing(Candidate)), (1, crashing(Reference))]);
    assert!(of_both.together.iter().all(|outcome| outcome.verdict == Pass), "{:?}", of_both.together);
}

#[test]
fn the_pool_clears_no_missed_budget() {
    let budget = criteria(json!({"budgets": [{"benchmark": "nccl", "metric": "busBandwidth", "min": "95 GB/s"}]}));
    let mut pool = Pool::default();
    let judge = |percent| judge_pairs(&budget, &Compare::default(), None, 16, &node(percent, 8.0));
    let mut slow = judge(7.0);
    pool.add("slow", slow.paired.as_ref().unwrap());
    let usual = judge(0.0).paired.unwrap();
    (0..15).for_each(|at| pool.add(&format!("n{at}"), &usual));
    let standings = pool.judge(CompareMode::Gate, "nodes").standings;
    standings.get("slow").into_iter().for_each(|standing| standing.apply(&mut slow.outcome, &mut []));
    assert_eq!(slow.outcome.reason, Reason::BudgetMissed);
}

#[test]
fn a_single_key_in_doubt_says_how_many_repeats_would_decide_it() {
    let only_the_largest = json!({"skip": [{"maxSize": 256 << 20}]});
    let outcome = judge_with(only_the_largest, &node(0.0, 7.0)).outcome;
    expect(&outcome, NoVerdict, Reason::TooNoisy, "repeats would decide it");
}

#[test]
fn a_node_that_misses_a_budget_has_no_objection_for_the_pool_to_clear() {
    let objection = |min: &str| {
        let criteria = criteria(json!({"budgets": [{"benchmark": "nccl", "metric": "busBandwidth", "min": min}]}));
        judge_pairs(&criteria, &Compare::default(), None, 16, &node(7.0, 8.0)).paired.unwrap().objection
    };
    assert_eq!(["1 GB/s", "1000 GB/s"].map(objection), [Some(Reason::TooNoisy), None]);
}
