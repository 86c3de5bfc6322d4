//! Reports and criteria for this crate's tests.

use assay_crds::{
    benchmark_report::Step,
    criteria::Criteria,
    outcome::{Outcome, Reason, Verdict},
};
use assay_report::Report;
use serde_json::{Value, json};

pub fn criteria(json: Value) -> Criteria {
    serde_json::from_value(json).unwrap()
}

/// A healthy node's report, after `change`. Its two GPUs, of a model with no floors, multiply at 700 and 600 TFLOP/s.
pub fn report(change: impl FnOnce(&mut Value)) -> Report {
    let gemm = |gpu, median| {
        let metric = json!({"name": "throughput", "unit": "TFLOP/s", "better": "Higher"});
        json!({"metric": metric, "gpu": gpu, "points": [{"samples": [median - 10, median, median + 10]}]})
    };
    let answer = |gpu| json!({"name": "advection", "gpu": gpu, "error": 0.05, "gate": 0.1});
    let mut report = json!({
        "formatVersion": 1,
        "agentVersion": "1",
        "startedAt": "2026-01-01T00:00:00Z",
        "plan": {"benchmarks": [{"name": "gemm", "gemm": {}}, {"name": "numerics", "numerics": {}}]},
        "backend": "Device",
        "environment": {"gpus": [{"index": 0, "uuid": "GPU-a", "model": "X"}, {"index": 1, "uuid": "GPU-b", "model": "X"}]},
        "results": [
            {"name": "gemm", "validity": "Valid", "series": [gemm(0, 700), gemm(1, 600)]},
            {"name": "numerics", "validity": "NotApplicable", "answers": [answer(0), answer(1)]},
        ],
    });
    change(&mut report);
    serde_json::from_value(report).unwrap()
}

/// A step that ran `image`, whose digest follows from its name.
pub fn step(image: &str, report: Report) -> Step {
    Step { image: image.into(), image_id: format!("example.com/{image}@sha256:{image}").into(), report }
}

/// Makes a report's only benchmark an nccl-tests command that measured all_reduce at these sizes, in GB/s.
pub fn sweep(report: &mut Value, points: impl IntoIterator<Item = (u64, f64)>) {
    let command = json!({"image": "nccl", "args": ["all_reduce_perf"], "format": "NcclTests"});
    let points: Vec<Value> =
        points.into_iter().map(|(size, value)| json!({"size": size, "samples": [value]})).collect();
    let metric = json!({"name": "busBandwidth", "unit": "GB/s", "better": "Higher"});
    let series = json!([{"metric": metric, "variant": "all_reduce", "points": points}]);
    let execution = json!({"ranks": 2, "transports": ["P2P"]});
    report["plan"]["benchmarks"] = json!([{"name": "nccl", "command": command}]);
    report["results"] = json!([{"name": "nccl", "validity": "Valid", "series": series, "execution": execution}]);
}

#[track_caller]
pub fn expect(outcome: &Outcome, verdict: Verdict, reason: Reason, words: &str) {
    assert_eq!((outcome.verdict, outcome.reason), (verdict, reason), "{}", outcome.message);
    assert!(outcome.message.contains(words), "{}", outcome.message);
}

/// Makes a report's only benchmark `peer`, which copied each way between the two GPUs by this route, in GB/s.
pub fn peer_copies(report: &mut Value, route: &str, speed: f64) {
    let metric = json!({"name": "bandwidth", "unit": "GB/s", "better": "Higher"});
    let from = |gpu| json!({"metric": metric, "gpu": gpu, "peer": 1 - gpu, "variant": route, "points": [{"samples": [speed]}]});
    report["plan"]["benchmarks"] = json!([{"name": "peer", "peer": {}}]);
    report["results"] = json!([{"name": "peer", "validity": "Valid", "series": [from(0), from(1)]}]);
}

pub fn spell_out_defaults(report: &mut Value) {
    report["plan"]["benchmarks"][0]["gemm"] = json!({"size": 8192});
    report["plan"]["sampling"] = json!({"repeats": 8});
}

/// Makes a report's only benchmark a command of this format, with these fields in its result.
pub fn tool(report: &mut Value, format: &str, mut result: Value) {
    result["name"] = json!("tool");
    result["validity"] = json!("Valid");
    report["plan"]["benchmarks"] =
        json!([{"name": "tool", "command": {"image": "i", "args": ["a"], "format": format}}]);
    report["results"] = json!([result]);
}

/// Gives a report these states of its GPUs, before and after.
pub fn captured(report: &mut Value, states: Value) {
    let capture = json!({"offsetMs": 0, "gpus": states});
    report["hardware"] = json!({"admission": "Proceed", "before": capture, "after": capture});
}
