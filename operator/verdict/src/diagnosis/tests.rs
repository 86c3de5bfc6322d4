use serde_json::{Value, json};

use super::*;
use crate::{
    judge_node,
    testing::{captured, criteria, report, step},
};

/// The message of a node whose GPU 1 misses 650, and the GPUs that are blamed. `state` is that GPU's.
fn diagnosed(state: Value, change: impl FnOnce(&mut Value)) -> (String, Vec<u16>) {
    let report = report(|report| {
        let healthy =
            json!({"gpu": 0, "ceilingCelsius": 87, "underLoad": {"celsius": 60, "watts": 699, "clockMhz": 1400}});
        let mut own = healthy.clone();
        own["gpu"] = json!(1);
        state.as_object().unwrap().iter().for_each(|(field, value)| own[field] = value.clone());
        let capture = json!({"offsetMs": 0, "gpus": [healthy, own]});
        report["hardware"] = json!({"admission": "Proceed", "before": capture, "after": capture});
        for gpu in report["environment"]["gpus"].as_array_mut().unwrap() {
            gpu["powerLimitWatts"] = json!(700);
            gpu["defaultPowerLimitWatts"] = json!(700);
            gpu["chip"] = json!({"capability": 1, "multiprocessors": 1, "boostClockMhz": 1980});
        }
        change(report);
    });
    let budget = json!({"benchmark": "gemm", "metric": "throughput", "min": "650 TFLOP/s"});
    let judged = judge_node(&criteria(json!({"budgets": [budget]})), [&report]);
    let evidence = Evidence { checks: judged.checks, steps: vec![step("i", report)], ..Evidence::default() };
    (judged.outcome.message.to_string(), blamed_gpus(judged.outcome.reason, &evidence).into_iter().collect())
}

fn under_load(celsius: u16, watts: u32, clock: u32) -> Value {
    json!({"underLoad": {"celsius": celsius, "watts": watts, "clockMhz": clock}})
}

#[test]
fn each_cause_is_named_and_none_is_made_up() {
    for (state, words) in [
        (json!({}), "The evidence shows no cause. Examine GPU 1"),
        (under_load(60, 698, 1150), "low at the power limit, 1150 MHz at 700 W, where its siblings ran at 1400 MHz"),
        (under_load(85, 698, 1150), "It ran hot, at 85 °C with a ceiling of 87 °C"),
        (under_load(50, 400, 1000), "stayed at 1000 MHz with power to spare"),
    ] {
        let (message, blamed) = diagnosed(state, |_| ());
        assert!(message.contains(words) && blamed == [1], "{message}");
    }
    let (message, _) = diagnosed(json!({}), |report| report["environment"]["gpus"][1]["powerLimitWatts"] = json!(500));
    assert!(message.contains("power limit is 500 W and should be 700 W"), "{message}");
}

#[test]
fn a_slow_copy_is_put_down_to_its_link_or_to_far_memory() {
    let of = |variant: &str, width: u8| {
        let report = report(|report| {
            let state = json!({"gpu": 0, "linkUnderLoad": {"generation": 5, "width": width}});
            let capture = json!({"offsetMs": 0, "gpus": [state]});
            report["hardware"] = json!({"admission": "Proceed", "before": capture, "after": capture});
            report["environment"]["gpus"][0]["maxLink"] = json!({"generation": 5, "width": 16});
            report["plan"]["benchmarks"] = json!([{"name": "transfer", "transfer": {}}]);
        });
        cause(&report, "transfer", &Dimensions { gpu: Some(0), variant: Some(variant.into()), ..Dimensions::default() })
    };
    assert!(of("toDevice", 8).unwrap().contains("Gen5 x8 of Gen5 x16"));
    let far = format!("toDevice{}", assay_report::plan::Transfer::MISPLACED_SUFFIX);
    assert!(of(&far, 16).unwrap().contains("far NUMA node"));
    assert_eq!(of("toDevice", 16), None);
}

#[test]
fn a_node_that_is_evenly_slow_is_not_blamed_on_whichever_gpu_is_last() {
    for first in [595, 605] {
        let (message, blamed) =
            diagnosed(json!({}), |report| report["results"][0]["series"][0]["points"][0]["samples"] = json!([first]));
        assert!(message.starts_with("gemm throughput on all 2 GPUs: "), "{message}");
        assert!(!message.contains("GPU 0") && !message.contains("GPU 1") && blamed.is_empty(), "{message}");
    }
}

#[test]
fn each_kind_of_benchmark_has_its_own_causes() {
    let of = |kind: Value, variant: &str| {
        let report = report(|report| {
            let link = json!({"generation": 4, "width": 16});
            captured(
                report,
                json!([{"gpu": 0, "linkUnderLoad": link, "ceilingCelsius": 87, "underLoad": {"celsius": 60}}]),
            );
            report["environment"]["gpus"][0]["maxLink"] = json!({"generation": 5, "width": 16});
            report["environment"]["gpus"][0]["powerLimitWatts"] = json!(500);
            report["environment"]["gpus"][0]["defaultPowerLimitWatts"] = json!(700);
            report["plan"]["benchmarks"] = json!([kind]);
            report["plan"]["benchmarks"][0]["name"] = json!("b");
        });
        let dimensions = Dimensions { gpu: Some(0), variant: Some(variant.into()), ..Dimensions::default() };
        cause(&report, "b", &dimensions).unwrap_or_default()
    };
    let command = |format| json!({"command": {"image": "i", "args": ["a"], "format": format}});
    assert!(of(command("Nvbandwidth"), "host_to_device").contains("Gen4 x16 of Gen5 x16"));
    assert!(of(command("Nvbandwidth"), "device_local_copy").contains("power limit"));
    assert!(of(command("NcclTests"), "host").contains("power limit"));
    assert!(of(json!({"peer": {}}), "throughHost").contains("for want of peer access"));
    assert_eq!([of(json!({"peer": {}}), "direct"), of(json!({"memory": {}}), "")], [""; 2]);
}

#[test]
fn with_no_sibling_a_clock_is_held_against_the_boost_clock() {
    let alone = |clock| {
        let forget_sibling = |report: &mut Value| report["hardware"]["after"]["gpus"][0]["underLoad"] = json!(null);
        diagnosed(under_load(60, 698, clock), forget_sibling).0
    };
    assert!(alone(1187).contains("its boost clock is 1980 MHz") && alone(1188).contains("no cause"));
    assert!(diagnosed(under_load(60, 698, 1260), |_| ()).0.contains("no cause"));
    assert!(diagnosed(under_load(60, 560, 1000), |_| ()).0.contains("no cause"));
}

#[test]
fn a_regression_blames_the_gpu_that_regressed() {
    let at = |speed: u32| {
        let report = report(|report| report["results"][0]["series"][1]["points"][0]["samples"] = json!([speed]));
        Evidence { steps: vec![step("i", report)], ..Evidence::default() }
    };
    let baseline = serde_json::from_value(json!({"run": "before"})).unwrap();
    let judged = crate::judge_against_baseline(&criteria(json!({})), &baseline, 1, &at(500), Some(&at(600)));
    assert_eq!(blamed_gpus(judged.outcome.reason, &Evidence { changes: judged.changes, ..at(500) }), [1].into());
}
