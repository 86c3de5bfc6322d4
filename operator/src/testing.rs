//! Runs, nodes and reports for the tests of the deciding code.

use std::sync::Arc;

use assay_crds::benchmark_report::Step;
pub use assay_pods::testing::{at, dra_node, node, run, slice};
use serde_json::{Value, json};

use crate::{
    cache::{ReportView, VerdictView},
    runtime::cache::View,
};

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
        "results": [{"name": "gemm", "validity": "NotApplicable", "series": [one]}],
    });
    let mut step: Step = serde_json::from_value(json!({"image": "i", "imageId": "i", "report": report})).unwrap();
    let all = &mut step.report.results[0].measured.series;
    all.resize(series, all[0].clone());
    step
}
