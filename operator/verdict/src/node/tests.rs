use assay_crds::outcome::Verdict::{self, *};
use serde_json::{Value, json};

use super::*;
use crate::testing::{criteria, report};

fn judge(rules: Value, change: impl FnOnce(&mut Value)) -> (Verdict, Reason, String) {
    let Outcome { verdict, reason, message } = judge_node(&criteria(rules), &[report(change)]).outcome;
    (verdict, reason, message.to_string())
}

fn gemm_at_least(limit: &str) -> Value {
    json!({"budgets": [{"benchmark": "gemm", "metric": "throughput", "min": limit}]})
}

#[test]
fn a_budget_holds_for_every_gpu_and_passes_at_the_limit() {
    assert_eq!(judge(gemm_at_least("0.6 PFLOP/s"), |_| ()).0, Pass);
    let (verdict, reason, message) = judge(gemm_at_least("600.01 TFLOP/s"), |_| ());
    assert_eq!((verdict, reason), (Fail, Reason::BudgetMissed));
    assert!(message.contains("GPU 1: median 600 TFLOP/s is below the budget of 600.01 TFLOP/s"), "{message}");
}

#[test]
fn a_budget_takes_the_statistic_and_size_named() {
    let at_most = |statistic| json!({"budgets": [{"benchmark": "gemm", "metric": "throughput", "max": "705 TFLOP/s", "statistic": statistic}]});
    assert_eq!([judge(at_most("Median"), |_| ()).0, judge(at_most("Max"), |_| ()).0], [Pass, Fail]);

    let sweep = |report: &mut Value| {
        for gpu in 0..2 {
            report["results"][0]["series"][gpu]["points"] =
                json!([{"size": 8, "samples": [900]}, {"size": 4, "samples": [1]}]);
        }
    };
    let at = |size: Value| {
        let mut rules = gemm_at_least("600 TFLOP/s");
        rules["budgets"][0]["size"] = size;
        judge(rules, sweep).1
    };
    assert_eq!(
        [at(json!(null)), at(json!(4)), at(json!(5))],
        [Reason::Passed, Reason::BudgetMissed, Reason::BudgetUnmatched]
    );
}

#[test]
fn a_wrong_or_non_finite_answer_outranks_everything() {
    for error in [json!(0.2), json!(-0.2), json!(null)] {
        let (verdict, reason, message) = judge(gemm_at_least("900 TFLOP/s"), |report| {
            report["results"][0]["validity"] = json!("Invalid");
            report["results"][1]["answers"][1]["error"] = error;
        });
        assert_eq!((verdict, reason), (Fail, Reason::WrongResult));
        assert!(message.contains("GPU 1 (GPU-b)"), "{message}");
    }
}

#[test]
fn a_hardware_fault_fails_a_fast_node() {
    let fault = |report: &mut Value| report["faults"] = json!([{"kind": "EccErrors", "message": "new errors"}]);
    assert_eq!(judge(gemm_at_least("1 TFLOP/s"), fault), (Fail, Reason::EccErrors, "new errors".into()));
}

#[test]
fn validity_decides_whether_a_number_counts() {
    for (validity, policy, limit, expected) in [
        ("Invalid", json!({}), "900", (NoVerdict, Reason::Throttled)),
        ("Invalid", json!({"failOnThrottle": true}), "1", (Fail, Reason::Throttled)),
        ("Unknown", json!({}), "1", (NoVerdict, Reason::ThrottlingUnknown)),
        ("NotApplicable", json!({}), "1", (NoVerdict, Reason::ThrottlingUnknown)),
        ("Sampled", json!({}), "1", (Pass, Reason::Passed)),
        ("Sampled", json!({"requireCounters": true}), "1", (NoVerdict, Reason::ThrottlingUnknown)),
    ] {
        let (verdict, reason, _) = judge(gemm_at_least(&format!("{limit} TFLOP/s")), |report| {
            report["results"][0]["validity"] = json!(validity);
            report["plan"]["hardware"] = policy;
        });
        assert_eq!((verdict, reason), expected, "{validity}");
    }
}

#[test]
fn doubt_in_one_benchmark_does_not_hide_a_miss_in_another() {
    let crash =
        |report: &mut Value| report["results"][1]["problem"] = json!({"cause": "BenchmarkCrashed", "message": "x"});
    assert_eq!(judge(gemm_at_least("900 TFLOP/s"), crash).1, Reason::BudgetMissed);
    assert_eq!(judge(gemm_at_least("1 TFLOP/s"), crash).1, Reason::BenchmarkCrashed);
}

#[test]
fn a_crash_is_not_hidden_by_throttling_and_a_miss_says_that_it_hides_one() {
    let both = |report: &mut Value| {
        report["results"][0]["validity"] = json!("Invalid");
        report["results"][1]["problem"] = json!({"cause": "BenchmarkCrashed", "message": "x"});
    };
    assert_eq!(judge(gemm_at_least("1 TFLOP/s"), both).1, Reason::BenchmarkCrashed);
    let slow = criteria(gemm_at_least("900 TFLOP/s"));
    assert!(!judge_node(&slow, &[report(|_| ())]).incomplete);
    assert!(judge_node(&slow, &[report(|report| report["results"][1]["answers"] = json!([]))]).incomplete);
}

#[test]
fn nothing_missing_from_a_report_can_pass() {
    for (pointer, value, expected) in [
        ("/results", json!([]), Reason::NotMeasured),
        ("/results/0/series", json!([]), Reason::NotMeasured),
        ("/results/0/series/1/points", json!([]), Reason::NotMeasured),
        ("/results/0/series/1/points/0/samples", json!([]), Reason::NotMeasured),
        ("/results/0/series/1/gpu", json!(0), Reason::NotMeasured),
        ("/results/1/answers", json!([]), Reason::NotMeasured),
        ("/results/1/answers/1/gpu", json!(0), Reason::NotMeasured),
        ("/environment/gpus", json!([]), Reason::NotMeasured),
        ("/backend", json!(null), Reason::NotMeasured),
        ("/backend", json!("Fallback"), Reason::NoDevice),
        ("/results/0/series/0/metric/unit", json!("GB/s"), Reason::BudgetUnmatched),
        ("/plan/benchmarks", json!([]), Reason::BudgetUnmatched),
    ] {
        let (verdict, reason, _) =
            judge(gemm_at_least("1 TFLOP/s"), |report| *report.pointer_mut(pointer).unwrap() = value);
        assert_eq!((verdict, reason), (NoVerdict, expected), "{pointer}");
    }
    assert_eq!(judge_node(&criteria(json!({})), []).outcome.reason, Reason::NothingJudged);
}

#[test]
fn speed_must_be_held_against_something() {
    assert_eq!(judge(json!({}), |_| ()).1, Reason::NothingJudged);
    assert_eq!(judge(json!({"requireBudgets": true}), |_| ()).1, Reason::BudgetRequired);
    let skipped = |dtype: &'static str| {
        move |report: &mut Value| {
            report["plan"]["benchmarks"][0]["gemm"]["dtype"] = json!(dtype);
            report["results"][0]["notApplicable"] = json!("no such arithmetic");
        }
    };
    assert_eq!(judge(json!({"requireBudgets": true}), skipped("fp8")).0, Pass);
    assert_eq!(judge(json!({}), skipped("bf16")).1, Reason::NotMeasured);
}

/// Adds `memory`, which meets its floor on both GPUs.
fn with_memory(report: &mut Value) {
    let metric = json!({"name": "bandwidth", "unit": "GB/s", "better": "Higher"});
    let series = [0, 1].map(|gpu| json!({"metric": metric, "gpu": gpu, "points": [{"samples": [900]}]}));
    report["plan"]["benchmarks"].as_array_mut().unwrap().push(json!({"name": "memory", "memory": {}}));
    report["results"].as_array_mut().unwrap().push(json!({"name": "memory", "validity": "Valid", "series": series}));
    (0..2).for_each(|gpu| report["environment"]["gpus"][gpu]["memoryGigabytesPerSecond"] = json!(1000));
}

#[test]
fn another_benchmarks_floor_does_not_stand_in_and_a_budget_only_for_work_of_ones_own_choice() {
    let on_memory = || json!({"budgets": [{"benchmark": "memory", "metric": "bandwidth", "min": "1 GB/s"}]});
    let in_fp32 = |report: &mut Value| {
        with_memory(report);
        report["plan"]["benchmarks"][0]["gemm"]["dtype"] = json!("fp32");
    };
    for unjudged in [judge(json!({}), with_memory), judge(on_memory(), with_memory), judge(json!({}), in_fp32)] {
        assert!(unjudged.1 == Reason::NothingJudged && unjudged.2.starts_with("gemm: "), "{unjudged:?}");
    }
    assert_eq!(judge(on_memory(), in_fp32).0, Pass);
    assert_eq!(judge(gemm_at_least("1 TFLOP/s"), with_memory).0, Pass);
}

#[test]
fn a_report_of_fewer_gpus_than_were_given_fails() {
    let given = |count: u8, sharing: &str| {
        let allocation = json!({"count": count, "sharing": sharing});
        judge(gemm_at_least("1 TFLOP/s"), |report| report["plan"]["allocation"] = allocation).1
    };
    assert_eq!([given(8, "Exclusive"), given(2, "Exclusive")], [Reason::MissingGpus, Reason::Passed]);
    assert_eq!(given(8, "TimeSlicing"), Reason::Passed);
}

#[test]
fn a_report_of_the_first_format_is_judged_by_todays_rules() {
    let with = |state: Value, faults: Value| {
        judge(gemm_at_least("1 TFLOP/s"), |report| {
            let states =
                [0, 1].map(|gpu| json!({"gpu": gpu, "eccErrors": state["eccErrors"], "linkUnderLoad": state["link"]}));
            let capture = json!({"offsetMs": 0, "gpus": states});
            report["hardware"] = json!({"admission": "Proceed", "before": capture, "after": capture});
            report["faults"] = faults;
        })
    };
    let narrow = json!([{"kind": "LinkDegraded", "gpu": 0, "message": "x8, and should have x16"}]);
    assert_eq!(with(json!({"link": {"generation": 4, "width": 8}}), narrow).0, Pass);
    assert_eq!(with(json!({"eccErrors": 2}), json!([])).1, Reason::EccErrors);
}

#[test]
fn a_correctness_command_that_checks_nothing_itself_needs_a_budget() {
    let printed = |report: &mut Value| {
        crate::testing::sweep(report, [(8, 1.0)]);
        report["plan"]["benchmarks"][0]["command"]["sensitivity"] = json!("Correctness");
    };
    let budget = json!({"budgets": [{"benchmark": "nccl", "metric": "busBandwidth", "max": "1 GB/s"}]});
    assert_eq!([judge(json!({}), printed).1, judge(budget, printed).1], [Reason::BudgetRequired, Reason::Passed]);
}

#[test]
fn the_fallback_says_so() {
    let (verdict, reason, _) = judge(gemm_at_least("1 TFLOP/s"), |report| {
        report["backend"] = json!("Fallback");
        report["plan"]["backendPolicy"] = json!("AllowFallback");
        report["results"][0]["validity"] = json!("NotApplicable");
    });
    assert_eq!((verdict, reason), (Pass, Reason::PassedOnFallback));
}

#[test]
fn figures_span_the_gpus_and_say_whether_they_were_judged() {
    for (rules, judged) in [(gemm_at_least("1 TFLOP/s"), true), (json!({}), false)] {
        let [figure] = &judge_node(&criteria(rules), &[report(|_| ())]).figures[..] else { panic!() };
        assert_eq!(
            ([figure.min, figure.median, figure.max].map(f64::from), figure.judged),
            ([600., 650., 700.], judged)
        );
    }
}

#[test]
fn a_budget_that_cannot_apply_is_found_beforehand() {
    let check = |budget: Value| {
        crate::check_budgets_apply(&criteria(json!({"budgets": [budget]})).budgets, &report(|_| ()).plan.benchmarks)
    };
    assert_eq!(check(json!({"benchmark": "gemm", "metric": "throughput", "min": "1 GFLOP/s"})), Ok(()));
    for (budget, expected) in [
        (json!({"benchmark": "gem", "metric": "throughput", "min": "1"}), "the run has gemm, numerics"),
        (json!({"benchmark": "gemm", "metric": "speed", "min": "1"}), "it has throughput"),
        (json!({"benchmark": "gemm", "metric": "throughput", "min": "1 GB/s"}), "throughput is in TFLOP/s"),
        (json!({"benchmark": "gemm", "metric": "throughput", "min": "2 TFLOP/s", "max": "1 TFLOP/s"}), "min is above"),
    ] {
        assert!(check(budget).unwrap_err().contains(expected), "{expected}");
    }
}

#[test]
fn a_missed_budget_on_correctness_is_a_wrong_result_and_is_not_scored() {
    let printed = report(|report| {
        crate::testing::sweep(report, [(8, 2.0)]);
        report["plan"]["benchmarks"][0]["command"]["sensitivity"] = json!("Correctness");
    });
    let budget = json!({"benchmark": "nccl", "metric": "busBandwidth", "max": "1 GB/s"});
    let scoring = json!({"throughput": {"benchmark": "nccl", "target": "1 GB/s"}});
    let judged = judge_node(&criteria(json!({"budgets": [budget], "scoring": scoring})), [&printed]);
    assert_eq!((judged.outcome.reason, judged.scorecard, judged.checks.len()), (Reason::WrongResult, None, 1));
}

/// GPU 1 is an H100 with a default power limit of 700 W, whose floor is 544 TFLOP/s.
fn h100(watts: u32, speed: u32) -> impl FnOnce(&mut Value) {
    move |report| {
        report["environment"]["gpus"][0]["model"] = json!("NVIDIA H100 80GB HBM3");
        let gpu = &mut report["environment"]["gpus"][1];
        gpu["model"] = json!("NVIDIA H100 80GB HBM3");
        (gpu["powerLimitWatts"], gpu["defaultPowerLimitWatts"]) = (json!(watts), json!(700));
        report["results"][0]["series"][1]["points"][0]["samples"] = json!([speed]);
    }
}

#[test]
fn a_lowered_power_limit_never_passes_a_gpu_below_its_floor() {
    let reason = |watts, speed| judge(json!({}), h100(watts, speed)).1;
    assert_eq!([reason(700, 544), reason(700, 543)], [Reason::Passed, Reason::BelowFloor]);
    let capped = [544, 543, 272, 271].map(|speed| reason(350, speed));
    assert_eq!(capped, [Reason::Passed, Reason::BudgetRequired, Reason::BudgetRequired, Reason::BelowFloor]);
    assert_eq!(judge(gemm_at_least("300 TFLOP/s"), h100(350, 300)).0, Pass);
}

#[test]
fn only_a_minimum_on_the_same_series_replaces_a_floor() {
    let budget = |field: &str, variant: Value| json!({"budgets": [{"benchmark": "gemm", "metric": "throughput", field: "1000 GFLOP/s", "variant": variant}]});
    assert_eq!(judge(budget("min", json!(null)), h100(700, 300)).0, Pass);
    let lax_maximum = json!({"budgets": [{"benchmark": "gemm", "metric": "throughput", "max": "1 PFLOP/s"}]});
    assert_eq!(judge(lax_maximum, h100(700, 300)).1, Reason::BelowFloor);
    let named = |report: &mut Value| {
        h100(700, 300)(report);
        report["results"][0]["series"][0]["variant"] = json!("other");
    };
    assert_eq!(judge(budget("min", json!("other")), named).1, Reason::BelowFloor);
    assert_eq!(judge(budget("min", json!("misspelt")), |_| ()).1, Reason::BudgetUnmatched);
}

#[test]
fn a_floor_that_was_missed_among_other_processes_gives_no_verdict() {
    let crowded = |report: &mut Value| {
        h100(700, 300)(report);
        let capture = |processes| json!({"offsetMs": 0, "gpus": [{"gpu": 1, "processes": processes}]});
        report["hardware"] = json!({"admission": "Proceed", "before": capture(0), "after": capture(1)});
    };
    assert_eq!(judge(json!({}), crowded).1, Reason::HardwareRefused);
}

#[test]
fn a_problem_of_the_whole_report_spoils_its_results() {
    let problem = |report: &mut Value| report["problem"] = json!({"cause": "DeviceError", "message": "x"});
    assert_eq!(judge(gemm_at_least("1 TFLOP/s"), problem).1, Reason::DeviceError);
}

#[test]
fn an_agents_report_that_names_no_gpu_is_not_taken_for_a_tools_output() {
    let unwatched = |report: &mut Value| {
        crate::testing::sweep(report, [(8, 1.0)]);
        (report["environment"], report["results"][0]["validity"]) = (json!({}), json!("Unknown"));
    };
    assert_eq!(judge(json!({}), unwatched).1, Reason::ThrottlingUnknown);
}

#[test]
fn a_starved_speed_only_warns_unless_something_asks_about_it() {
    let starved = report(|report| {
        let mut submit = report["results"][0].clone();
        submit["name"] = json!("submit");
        submit["validity"] = json!("Starved");
        report["plan"]["benchmarks"].as_array_mut().unwrap().push(json!({"name": "submit", "submit": {}}));
        report["results"].as_array_mut().unwrap().push(submit);
    });
    let judged = |extra: Option<(&str, Value)>| {
        let mut rules = gemm_at_least("1 TFLOP/s");
        extra.into_iter().for_each(|(field, value)| rules[field] = value);
        judge_node(&criteria(rules), [&starved])
    };
    let Judgement { outcome, warnings, backend, .. } = judged(None);
    assert_eq!(
        (&*outcome.message, warnings.len(), backend),
        ("benchmarks measured: 2; limits met: 2", 1, Some(Backend::Device))
    );
    let budget = json!([{"benchmark": "submit", "metric": "latency", "max": "1s"}]);
    for asks in [("requireBudgets", json!(true)), ("scoring", json!({})), ("budgets", budget)] {
        assert_eq!(judged(Some(asks)).outcome.reason, Reason::CpuStarved);
    }
}

#[test]
fn a_failure_counts_the_others_and_says_what_did_the_work() {
    let twice_wrong = report(|report| (0..2).for_each(|gpu| report["results"][1]["answers"][gpu]["error"] = json!(9)));
    let judged = judge_node(&criteria(json!({})), [&twice_wrong]);
    assert!(judged.outcome.message.ends_with("The report has 1 more.") && judged.backend == Some(Backend::Device));
}

#[test]
fn a_budget_may_have_both_limits_unless_they_cross() {
    let between =
        |min, max| json!({"budgets": [{"benchmark": "gemm", "metric": "throughput", "min": min, "max": max}]});
    assert_eq!(judge(between("600 TFLOP/s", "700 TFLOP/s"), |_| ()).0, Pass);
    assert_eq!(judge(between("600 TFLOP/s", "600 TFLOP/s"), |_| ()).1, Reason::BudgetMissed);
    assert_eq!(judge(between("601 TFLOP/s", "600 TFLOP/s"), |_| ()).1, Reason::BudgetUnmatched);
}

#[test]
fn unknown_throttling_has_its_makers_advice_and_a_pass_that_accepts_it_says_so() {
    let unknown = |vendor: &'static str, is_accepted: bool| {
        judge(gemm_at_least("1 TFLOP/s"), move |report| {
            report["results"][0]["validity"] = json!("Unknown");
            report["plan"]["hardware"] = json!({"allowUnknownThrottling": is_accepted});
            (0..2).for_each(|gpu| report["environment"]["gpus"][gpu]["vendor"] = json!(vendor));
        })
    };
    assert!(
        unknown("AMD", false).2.contains("MI300") && unknown("NVIDIA", false).2.ends_with("Check the node's driver.")
    );
    assert_eq!(unknown("AMD", true).1, Reason::PassedThrottlingUnknown);
}

#[test]
fn a_built_in_test_of_correctness_must_answer_for_every_gpu_whatever_it_recorded() {
    let unanswered = |report: &mut Value| {
        report["results"][1]["series"] = report["results"][0]["series"].clone();
        report["results"][1]["answers"].as_array_mut().unwrap().pop();
    };
    assert!(judge(gemm_at_least("1 TFLOP/s"), unanswered).2.contains("did not measure GPU 1"));
}
