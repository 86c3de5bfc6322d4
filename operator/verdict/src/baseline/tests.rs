use assay_crds::outcome::Verdict::*;
use serde_json::{Value, json};

use super::*;
use crate::testing::{criteria, expect, report, spell_out_defaults, step, sweep};

fn evidence(change: impl FnOnce(&mut Value)) -> Evidence {
    let report = report(|report| {
        report["environment"]["driverVersion"] = json!("570");
        change(report);
    });
    Evidence { steps: vec![step("agent", report)], ..Evidence::default() }
}

fn judge_by(rules: Value, factor: Option<&str>, now: &Evidence, before: Option<&Evidence>) -> Judgement {
    let baseline = serde_json::from_value(json!({"run": "before", "factor": factor})).unwrap();
    judge_against_baseline(&criteria(rules), &baseline, 1, now, before)
}

fn judge(factor: Option<&str>, change: impl FnOnce(&mut Value)) -> Judgement {
    judge_by(json!({}), factor, &evidence(change), Some(&evidence(|_| ())))
}

fn samples(samples: Value) -> impl FnOnce(&mut Value) {
    |report| report["results"][0]["series"][0]["points"][0]["samples"] = samples
}

fn upgrade(report: &mut Value) {
    report["environment"]["driverVersion"] = json!("580");
}

#[test]
fn an_unchanged_node_passes_with_no_budget_and_with_summaries_alone() {
    let mut before = evidence(|_| ());
    before.steps[0].report.thin(0);
    let judgement = judge_by(json!({}), Some("DriverVersion"), &evidence(upgrade), Some(&before));
    expect(&judgement.outcome, Pass, Reason::Passed, "keys compared: 2");
    assert!(judgement.figures[0].judged);
}

#[test]
fn a_drop_fails_with_its_interval_and_a_noisy_one_gives_no_verdict() {
    // Each side's error is sqrt(pi/2 / 3) / 70, and t is 2.776 at 4 degrees of freedom: 0.9 * exp(-+0.0406).
    let words = "gemm throughput GPU 0: 630 TFLOP/s against 700 TFLOP/s in the baseline, -10.0% (95% interval -13.6% to -6.3%; threshold 5%)";
    expect(&judge(None, samples(json!([621, 630, 639]))).outcome, Fail, Reason::Regression, words);
    expect(&judge(None, samples(json!([500, 630, 760]))).outcome, NoVerdict, Reason::TooNoisy, "-10.0%");
    assert_eq!([665, 900].map(|speed| judge(None, samples(json!([speed, speed]))).outcome.verdict), [Pass; 2]);
}

#[test]
fn a_rise_in_p99_fails_where_there_are_samples_enough() {
    let latency = |count: usize, tail: u32| {
        evidence(|report| {
            report["results"][0]["series"][0]["metric"] = json!({"name": "latency", "unit": "us", "better": "Lower"});
            samples((0..count).map(|at| if at < 5 { tail } else { 10 }).collect())(report);
        })
    };
    let judge = |count| judge_by(json!({}), None, &latency(count, 30), Some(&latency(count, 20))).outcome;
    expect(&judge(100), Fail, Reason::Regression, "latency GPU 0 P99: 30 us against 20 us");
    assert_eq!(judge(99).verdict, Pass);
}

#[test]
fn a_drop_in_the_score_fails() {
    let rules = json!({"scoring": {"stability": {"cv": "1%"}}});
    let judgement = judge_by(rules, None, &evidence(samples(json!([650, 700, 750]))), Some(&evidence(|_| ())));
    expect(&judgement.outcome, Fail, Reason::Regression, "scorecard total");
}

#[test]
fn a_sweep_of_single_samples_needs_two_sizes_or_a_cliff() {
    let swept =
        |values: [f64; 3]| evidence(|report| sweep(report, [1 << 28, 1 << 29, 1 << 30].into_iter().zip(values)));
    let verdict = |values| judge_by(json!({}), None, &swept(values), Some(&swept([100.0; 3]))).outcome.verdict;
    assert_eq!([[90., 100., 90.], [100., 90., 90.], [100., 70., 100.]].map(verdict), [Pass, Fail, Fail]);
}

#[test]
fn the_factor_must_have_changed() {
    expect(
        &judge(Some("DriverVersion"), |_| ()).outcome,
        NoVerdict,
        Reason::FactorUnchanged,
        "the driver version was 570 and is 570",
    );
    let unread = |report: &mut Value| report["environment"]["driverVersion"] = json!(null);
    expect(&judge(Some("DriverVersion"), unread).outcome, NoVerdict, Reason::FactorUnchanged, "is unknown");
    for factor in ["KernelVersion", "NodeImage", "Image", "Env", "Resources", "PowerLimit"] {
        assert_eq!(judge(Some(factor), |_| ()).outcome.reason, Reason::FactorUnchanged, "{factor}");
    }
}

#[test]
fn a_new_node_image_may_change_the_driver_and_the_kernel_and_no_more() {
    let with = |field: &'static str| {
        move |report: &mut Value| {
            upgrade(report);
            report["environment"][field] = json!("new");
        }
    };
    assert_eq!(judge(Some("NodeImage"), upgrade).outcome.verdict, Pass);
    assert_eq!(judge(Some("NodeImage"), with("kernelVersion")).outcome.verdict, Pass);
    expect(&judge(Some("NodeImage"), with("cpuModel")).outcome, NoVerdict, Reason::UnfairBaseline, "the processor");
    let both = judge(Some("DriverVersion"), with("kernelVersion"));
    expect(&both.outcome, NoVerdict, Reason::UnfairBaseline, "set factor: NodeImage");
}

#[test]
fn nothing_else_may_have_changed_however_slow_the_node() {
    expect(&judge(None, upgrade).outcome, NoVerdict, Reason::UnfairBaseline, "set factor: DriverVersion");
    for (pointer, field, value, words) in [
        ("/environment", "kernelVersion", json!("6.8"), "the kernel version"),
        ("/environment", "cpuModel", json!("other"), "the processor"),
        ("/environment/gpus/1", "model", json!("Y"), "the GPU model"),
        ("/environment/gpus/1", "powerLimitWatts", json!(300), "the power limit"),
        ("/plan/benchmarks/0/gemm", "size", json!(64), "the benchmarks"),
        ("/plan", "sampling", json!({"seed": 2}), "the sampling"),
        ("/plan", "allocation", json!({"count": 2}), "the GPUs taken"),
    ] {
        let judgement = judge(Some("DriverVersion"), |report| {
            upgrade(report);
            samples(json!([1, 1]))(report);
            report.pointer_mut(pointer).unwrap()[field] = value;
        });
        expect(&judgement.outcome, NoVerdict, Reason::UnfairBaseline, words);
    }
    let (before, mut now) = (evidence(|_| ()), evidence(|_| ()));
    now.steps[0].image_id = "sha256:new".into();
    expect(&judge_by(json!({}), None, &now, Some(&before)).outcome, NoVerdict, Reason::UnfairBaseline, "agent's image");
    now.resources = serde_json::from_value(json!({"limits": {"cpu": "1"}})).unwrap();
    expect(
        &judge_by(json!({}), Some("Image"), &now, Some(&before)).outcome,
        NoVerdict,
        Reason::UnfairBaseline,
        "resources",
    );
}

#[test]
fn a_baseline_that_is_missing_or_not_believed_never_passes() {
    let throttled = evidence(|report| report["results"][0]["validity"] = json!("Invalid"));
    let wrong = evidence(|report| report["results"][1]["answers"][0]["error"] = json!(9));
    let met = json!({"budgets": [{"benchmark": "gemm", "metric": "throughput", "min": "1 TFLOP/s"}]});
    for before in [None, Some(&Evidence::default()), Some(&throttled), Some(&wrong)] {
        expect(
            &judge_by(met.clone(), None, &evidence(|_| ()), before).outcome,
            NoVerdict,
            Reason::NoBaseline,
            "new baseline",
        );
    }
    let renamed = |report: &mut Value| report["results"][0]["series"][0]["variant"] = json!("new");
    expect(&judge(None, renamed).outcome, NoVerdict, Reason::KeysDiffer, "GPU 0 new");
}

#[test]
fn the_nodes_own_trouble_comes_first() {
    let reason = |now: Evidence| judge_by(json!({}), None, &now, None).outcome.reason;
    assert_eq!(reason(evidence(|report| report["results"][0]["validity"] = json!("Invalid"))), Reason::Throttled);
    assert_eq!(reason(evidence(|report| report["results"][1]["answers"][0]["error"] = json!(9))), Reason::WrongResult);
}

#[test]
fn a_default_that_is_spelt_out_changes_nothing() {
    assert_eq!(judge(None, spell_out_defaults).outcome.verdict, Pass);
}

/// A sweep of two sizes after `change`, against the same sweep at `before` GB/s.
fn judge_sweep(before: f64, change: impl FnOnce(&mut Value)) -> Outcome {
    let swept = |report: &mut Value, speed| sweep(report, [(1 << 29, speed), (1 << 30, speed)]);
    let now = evidence(|report| {
        swept(report, 100.0);
        change(report);
    });
    judge_by(json!({}), None, &now, Some(&evidence(|report| swept(report, before)))).outcome
}

#[test]
fn a_command_must_have_run_as_it_did_before() {
    let on_cpu = |report: &mut Value| {
        (report["backend"], report["plan"]["backendPolicy"]) = (json!("Fallback"), json!("AllowFallback"));
    };
    expect(&judge_sweep(100.0, on_cpu), NoVerdict, Reason::UnfairBaseline, "the backend");
    let ranks = |report: &mut Value| report["results"][0]["execution"]["ranks"] = json!(4);
    expect(&judge_sweep(100.0, ranks), NoVerdict, Reason::UnfairBaseline, "ranks and hosts");
    let env =
        |report: &mut Value| report["plan"]["benchmarks"][0]["command"]["env"] = json!([{"name": "A", "value": "1"}]);
    expect(&judge_sweep(100.0, env), NoVerdict, Reason::UnfairBaseline, "set factor: Env");
}

#[test]
fn a_series_or_a_size_that_is_gone_or_was_too_slow_gives_no_verdict() {
    let shorter = |report: &mut Value| sweep(report, [(1 << 29, 100.0)]);
    expect(&judge_sweep(100.0, shorter), NoVerdict, Reason::KeysDiffer, "at 1 GiB");
    assert_eq!(judge_sweep(0.1, |_| ()).reason, Reason::Inconclusive);
    let more = evidence(|report| {
        let series = report["results"][0]["series"].as_array_mut().unwrap();
        series.push(series[0].clone());
        series[2]["variant"] = json!("gone");
    });
    expect(&judge_by(json!({}), None, &evidence(|_| ()), Some(&more)).outcome, NoVerdict, Reason::KeysDiffer, "gone");
}

#[test]
fn a_missed_budget_says_that_it_hides_a_missing_baseline() {
    let missed = json!({"budgets": [{"benchmark": "gemm", "metric": "throughput", "min": "1 PFLOP/s"}]});
    let judgement = judge_by(missed, None, &evidence(|_| ()), None);
    assert_eq!((judgement.outcome.reason, judgement.incomplete), (Reason::BudgetMissed, true));
}

#[test]
fn a_link_that_has_become_less_fails_whatever_else_changed() {
    let with = |active: u8, change: fn(&mut Value)| {
        evidence(|report| {
            let capture = json!({"offsetMs": 0, "gpus": [{"gpu": 1, "nvlinks": {"total": 12, "active": active}}]});
            report["hardware"] = json!({"admission": "Proceed", "before": capture, "after": capture});
            report["environment"]["gpus"][1]["model"] = json!("A100 PCIe");
            change(report);
        })
    };
    let since_twelve = |now: Evidence| judge_by(json!({}), None, &now, Some(&with(12, |_| ()))).outcome;
    let words = "GPU 1 (GPU-b) has 0 active NVLinks, and in the baseline it had 12";
    expect(&since_twelve(with(0, upgrade)), Fail, Reason::NvLinkDown, words);
    expect(&since_twelve(with(12, |_| ())), Pass, Reason::Passed, "");
    let another_card = with(0, |report| report["environment"]["gpus"][1]["uuid"] = json!("GPU-c"));
    expect(&since_twelve(another_card), NoVerdict, Reason::UnfairBaseline, "GPU 1 (GPU-c) has replaced GPU 1 (GPU-b)");
}

/// A share of the first speed, and what else has changed.
type Night = (f64, fn(&mut Value));

/// Each night's outcome under a schedule's baseline. A night that passes is the next one's baseline.
fn nights(nights: &[Night]) -> Vec<Outcome> {
    let baseline = serde_json::from_value(json!({"schedule": "nightly"})).unwrap();
    let mut before = evidence(|_| ());
    let night = |(share, change): &Night| {
        let mut now = evidence(|report| {
            for (gpu, speed) in [700.0, 600.0].into_iter().enumerate() {
                let samples = [-1.0, 0.0, 1.0].map(|noise| share * speed + noise);
                report["results"][0]["series"][gpu]["points"][0]["samples"] = json!(samples);
            }
            change(report);
        });
        let outcome = judge_against_baseline(&Criteria::default(), &baseline, 1, &now, Some(&before)).outcome;
        if outcome.verdict == Pass {
            now.series_start = series_start(&before);
            before = now;
        }
        outcome
    };
    nights.iter().map(night).collect()
}

#[test]
fn four_percent_a_night_is_found_against_the_start_of_the_series() {
    let outcomes = nights(&[(1.0, |_| ()), (0.96, |_| ()), (0.9216, |_| ())]);
    assert_eq!([outcomes[0].verdict, outcomes[1].verdict], [Pass; 2]);
    let words = "on all 2 GPUs: 553 TFLOP/s against 600 TFLOP/s in the first of its series, on 2026-01-01, -7.8%";
    expect(&outcomes[2], Fail, Reason::Regression, words);
    assert!(!outcomes[2].message.contains("Slower"));
}

#[test]
fn a_schedules_baseline_carries_across_the_nodes_software_and_names_the_change() {
    expect(&nights(&[(0.88, upgrade)])[0], Fail, Reason::Regression, "the driver version was 570 and is 580");
    expect(&nights(&[(1.0, upgrade)])[0], Pass, Reason::Passed, "the driver version was 570 and is 580");
    let other_work = |report: &mut Value| report["plan"]["benchmarks"][0]["gemm"]["size"] = json!(64);
    let other_card = |report: &mut Value| report["environment"]["gpus"][0]["uuid"] = json!("GPU-c");
    assert!(nights(&[(0.88, other_work), (0.88, other_card)]).iter().all(|it| it.reason == Reason::UnfairBaseline));
}

#[test]
fn a_regression_names_its_gpu() {
    expect(&judge(None, samples(json!([621, 630, 639]))).outcome, Fail, Reason::Regression, "Slower: GPU 0 (GPU-a).");
}

#[test]
fn a_speed_that_is_void_for_want_of_processors_is_not_compared() {
    let with_submit = |validity: &str, us: u32| {
        evidence(|report| {
            let metric = json!({"name": "latency", "unit": "us", "better": "Lower"});
            let series = [0, 1].map(|gpu| json!({"metric": metric, "gpu": gpu, "points": [{"samples": [us]}]}));
            report["plan"]["benchmarks"][1] = json!({"name": "submit", "submit": {}});
            report["results"][1] = json!({"name": "submit", "validity": validity, "series": series});
        })
    };
    let reason = |now, before| judge_by(json!({}), None, &now, Some(&before)).outcome.reason;
    assert_eq!(reason(with_submit("Starved", 90), with_submit("Valid", 5)), Reason::CpuStarved);
    assert_eq!(reason(with_submit("Valid", 90), with_submit("Starved", 5)), Reason::Passed);
    assert_eq!(reason(with_submit("Starved", 90), with_submit("Starved", 5)), Reason::Passed);
    assert_eq!(reason(with_submit("Valid", 90), with_submit("Valid", 5)), Reason::Regression);
}

#[test]
fn a_regression_fails_though_another_benchmark_is_in_doubt() {
    let judged = judge(None, |report| {
        samples(json!([599, 600, 601]))(report);
        report["results"][1]["problem"] = json!({"cause": "BenchmarkTimedOut", "message": "it hung"});
    });
    assert_eq!((judged.outcome.reason, judged.incomplete), (Reason::Regression, true));
}

#[test]
fn the_start_of_a_series_counts_only_under_a_schedule_and_with_its_own_noise() {
    let verdict = |baseline: Value, first: Value| {
        let series_start = series_start(&evidence(samples(first)));
        let before = Evidence { series_start, ..evidence(samples(json!([679, 680, 681]))) };
        let baseline = serde_json::from_value(baseline).unwrap();
        let now = evidence(samples(json!([654, 655, 656])));
        judge_against_baseline(&criteria(json!({})), &baseline, 1, &now, Some(&before)).outcome.verdict
    };
    let nightly = || json!({"schedule": "nightly"});
    assert_eq!(verdict(nightly(), json!([699, 700, 701])), Fail);
    assert_eq!(verdict(json!({"run": "before"}), json!([699, 700, 701])), Pass);
    assert_eq!(verdict(nightly(), json!([650, 700, 750])), Pass);
    assert_eq!(verdict(nightly(), json!([650, 700, 750].repeat(20))), Fail);
}

#[test]
fn one_stall_at_the_largest_size_is_no_drift() {
    let swept = |last: f64| evidence(|report| sweep(report, [(1 << 28, 100.0), (1 << 29, 100.0), (1 << 30, last)]));
    let changes = drift::changes(&series_start(&swept(100.0)).unwrap(), &swept(70.0), &Tolerances::default(), 1);
    assert_eq!(changes.series[0].keys[0].finding, Finding::Unchanged);
}
