//! Runs, nodes and reports for the tests of the deciding code.

use std::sync::Arc;

use assay_crds::{BenchmarkRun, benchmark_report::Step};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    cache::{NodeView, ReportView, VerdictView},
    runtime::cache::View,
};

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A run with its defaults; `nodes` is every node unless it names some.
pub fn run(mut spec: Value) -> BenchmarkRun {
    if spec["nodes"].get("names").is_none() && spec["nodes"].get("selector").is_none() {
        spec["nodes"]["selector"] = json!({});
    }
    let metadata = json!({"name": "r", "namespace": "tenant", "uid": "u", "generation": 1, "creationTimestamp": at(0)});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

/// A ready node with 8 GPUs, after `change`.
pub fn node(name: &str, change: impl FnOnce(&mut Value)) -> Arc<NodeView> {
    let status = json!({"allocatable": {"nvidia.com/gpu": "8"}, "conditions": [{"type": "Ready", "status": "True"}]});
    let mut node = json!({"metadata": {"name": name, "uid": name}, "spec": {}, "status": status});
    change(&mut node);
    Arc::new(NodeView::of(serde_json::from_value(node).unwrap()))
}

/// The view of a node's report that holds `record`.
pub fn report(node: &str, mut record: Value) -> Arc<ReportView> {
    record["metadata"] = json!({"name": format!("r-{node}")});
    record["run"] = json!("r");
    record["node"] = json!(node);
    Arc::new(ReportView::of(serde_json::from_str(&record.to_string()).unwrap()))
}

/// The view of a node's NodeVerdict for this reason, measured at second 0, with `fields` in place of its own.
pub fn verdict(node: &str, reason: &str, fields: Value) -> Arc<VerdictView> {
    let verdict = match reason {
        "Passed" => "Pass",
        "Released" => "NoVerdict",
        _ => "Fail",
    };
    let mut stored = json!({
        "metadata": {"name": node},
        "nodeUid": node,
        "outcome": {"verdict": verdict, "reason": reason, "message": "why"},
        "latest": {"namespace": "n", "run": "r", "report": "r", "at": at(0)},
    });
    fields.as_object().unwrap().iter().for_each(|(name, value)| stored[name] = value.clone());
    Arc::new(VerdictView::of(serde_json::from_value(stored).unwrap()))
}

/// The record of a node that had one attempt and got this verdict.
pub fn concluded(verdict: &str, reason: &str) -> Value {
    let end = json!({"at": at(0), "reason": reason, "message": "why"});
    json!({"outcome": {"verdict": verdict, "reason": reason, "message": "why"}, "attempts": [{"pod": "p", "startedAt": at(0), "end": end}]})
}

/// A fallback step whose gemm has so many series, each with these samples in TFLOP/s.
pub fn step(series: usize, samples: &[u32]) -> Step {
    let one = json!({"metric": {"name": "throughput", "unit": "TFLOP/s", "better": "Higher"}, "points": [{"samples": samples}]});
    let report = json!({
        "formatVersion": 1,
        "agentVersion": "1",
        "startedAt": at(0),
        "plan": {"backendPolicy": "AllowFallback", "benchmarks": [{"name": "gemm", "gemm": {}}]},
        "backend": "Fallback",
        "results": [{"name": "gemm", "validity": "NotApplicable", "series": vec![one; series]}],
    });
    serde_json::from_value(json!({"image": "i", "imageId": "i", "report": report})).unwrap()
}
