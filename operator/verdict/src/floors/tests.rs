use assay_crds::outcome::Verdict::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    judge_node,
    testing::{criteria, expect, report},
};

/// One benchmark on two H100s, of which the first gave this speed.
fn measured(mut benchmark: Value, variant: Option<&str>, speed: f64, change: impl FnOnce(&mut Value)) -> Report {
    benchmark["name"] = "a".into();
    let kind = serde_json::from_value::<assay_report::plan::Benchmark>(benchmark.clone()).unwrap().kind;
    let series = |gpu: u16, speed: f64| {
        let peer = matches!(kind, Kind::Peer {}).then_some(1 - gpu);
        json!({"metric": kind.metrics()[0], "gpu": gpu, "peer": peer, "variant": variant, "points": [{"samples": [speed]}]})
    };
    let gpu = |index: u16| {
        json!({
            "index": index, "uuid": "u", "model": "NVIDIA H100 80GB HBM3", "memoryMib": 12288,
            "powerLimitWatts": 700, "defaultPowerLimitWatts": 700,
            "memoryGigabytesPerSecond": 3352, "maxLink": {"generation": 5, "width": 16},
        })
    };
    report(|report| {
        report["plan"]["benchmarks"] = json!([benchmark]);
        report["environment"]["gpus"] = json!([gpu(0), gpu(1)]);
        report["results"] = json!([{"name": "a", "validity": "Valid", "series": [series(0, speed), series(1, 1e4)]}]);
        change(report);
    })
}

fn floor_of(benchmark: Value, variant: Option<&str>, change: impl FnOnce(&mut Value)) -> Option<f64> {
    let checks = judge_node(&criteria(json!({})), [&measured(benchmark, variant, 1e4, change)]).checks;
    checks.iter().find(|check| check.dimensions.gpu == Some(0))?.min.map(Finite::get)
}

fn outcome(benchmark: Value, variant: Option<&str>, speed: f64, change: impl FnOnce(&mut Value)) -> Outcome {
    judge_node(&criteria(json!({})), [&measured(benchmark, variant, speed, change)]).outcome
}

fn first_gpu(field: &'static str, value: Value) -> impl FnOnce(&mut Value) {
    move |report| report["environment"]["gpus"][0][field] = value
}

fn policy(policy: Value) -> impl FnOnce(&mut Value) {
    move |report| report["plan"]["hardware"] = policy
}

#[test]
fn an_h100_has_three_floors() {
    for gemm in [json!({}), json!({"size": 8192}), json!({"dtype": "fp16"})] {
        assert_eq!(floor_of(json!({"gemm": gemm}), None, |_| ()), Some(544.0));
    }
    assert_eq!(floor_of(json!({"memory": {}}), None, |_| ()), Some(1844.0));
    assert_eq!(floor_of(json!({"transfer": {}}), None, |_| ()), Some(9.451));
}

#[test]
fn other_work_and_shared_gpus_have_none() {
    for gemm in [json!({"size": 1024}), json!({"dtype": "fp32"})] {
        assert_eq!(floor_of(json!({"gemm": gemm}), None, |_| ()), None);
    }
    assert_eq!(floor_of(json!({"memory": {}}), None, first_gpu("migProfile", json!("1g.10gb"))), None);
    let shared = |report: &mut Value| report["plan"]["allocation"] = json!({"count": 2, "sharing": "MPS"});
    assert_eq!(floor_of(json!({"memory": {}}), None, shared), None);
}

#[test]
fn a_declared_link_raises_the_floor_of_transfer() {
    let transfer = |declared| floor_of(json!({"transfer": {}}), None, policy(declared));
    assert_eq!(transfer(json!({"linkWidth": 8})), Some(17.33));
    assert_eq!(transfer(json!({"linkGeneration": 3})), Some(8.668));
}

#[test]
fn a_floor_that_may_not_fit_can_vouch_and_cannot_fail() {
    let transfer = || json!({"transfer": {}});
    for (judged, words) in [
        (outcome(transfer(), Some("hostToDeviceMisplaced"), 9.0, |_| ()), "another NUMA node"),
        (outcome(json!({"transfer": {"numa": "Remote"}}), None, 9.0, |_| ()), "another NUMA node"),
        (outcome(transfer(), None, 2.0, first_gpu("maxLink", Value::Null)), "link to the host is not known"),
        (
            outcome(json!({"gemm": {}}), None, 67.0, first_gpu("vgpu", json!(true))),
            "floor of 67.99 TFLOP/s, but it is a vGPU",
        ),
    ] {
        expect(&judged, NoVerdict, Reason::BudgetRequired, words);
    }
    expect(&outcome(transfer(), None, 9.0, |_| ()), Fail, Reason::BelowFloor, "Examine GPU 0 (u)");
    expect(&outcome(json!({"gemm": {}}), None, 70.0, first_gpu("vgpu", json!(true))), Pass, Reason::Passed, "");
}

#[test]
fn a_declared_power_limit_lowers_the_floor_and_must_be_kept() {
    let at = |watts: u32, speed: f64| {
        outcome(json!({"gemm": {}}), None, speed, |report| {
            policy(json!({"powerLimitWatts": 350}))(report);
            first_gpu("powerLimitWatts", json!(watts))(report);
        })
    };
    expect(&at(350, 273.0), Pass, Reason::Passed, "");
    expect(&at(350, 271.0), Fail, Reason::BelowFloor, "272 TFLOP/s");
    expect(&at(300, 400.0), NoVerdict, Reason::PowerLimited, "300 W, and hardware.powerLimitWatts is 350");
}

#[test]
fn a_pair_is_held_against_the_links_between_its_two() {
    let linked = |route: &str, own: Value, peer: Value| {
        let state = |gpu: u16, mut links: Value| {
            links["total"] = json!(6);
            links["active"] = json!(6);
            links["gigabytesPerSecond"] = json!(25);
            json!({"gpu": gpu, "nvlinks": links})
        };
        let capture = json!({"offsetMs": 0, "gpus": [state(0, own), state(1, peer)]});
        floor_of(json!({"peer": {}}), Some(route), |report| {
            report["hardware"] = json!({"admission": "Proceed", "before": capture, "after": capture});
        })
    };
    assert_eq!(linked("direct", json!({"toSwitch": 6}), json!({"toSwitch": 6})), Some(82.5));
    assert_eq!(linked("direct", json!({"toSwitch": 0, "toGpus": [1, 1]}), json!({})), Some(27.5));
    assert_eq!(linked("direct", json!({"toSwitch": 0}), json!({"toSwitch": 0})), None);
    assert_eq!(linked("throughHost", json!({"toSwitch": 6}), json!({"toSwitch": 6})), None);
}

#[test]
fn a_lowered_power_limit_lowers_the_floor_that_is_quoted_and_a_raised_one_raises_none() {
    let at = |watts: u32| outcome(json!({"gemm": {}}), None, 100.0, first_gpu("powerLimitWatts", json!(watts)));
    expect(&at(350), Fail, Reason::BelowFloor, "floor of 272 TFLOP/s");
    expect(&at(800), Fail, Reason::BelowFloor, "floor of 544 TFLOP/s");
    let idle = |report: &mut Value| crate::testing::captured(report, json!([{"gpu": 0, "processes": 0}]));
    assert_eq!(outcome(json!({"gemm": {}}), None, 100.0, idle).reason, Reason::BelowFloor);
}
