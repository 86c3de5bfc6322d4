//! Schedules and their runs for the tests of the deciding code.

use assay_crds::{BenchmarkSchedule, validate};
use serde_json::{Value, json};

use crate::{cache::RunView, testing::at};

/// A schedule named `s`, made at second 0. Its template takes every node unless `spec` has one.
pub fn schedule(mut spec: Value) -> BenchmarkSchedule {
    if spec.get("template").is_none() {
        spec["template"] = json!({"spec": {"nodes": {"selector": {}}}});
    }
    let metadata = json!({"name": "s", "namespace": "tenant", "uid": "u", "generation": 1, "creationTimestamp": at(0)});
    let object =
        json!({"apiVersion": "gpuassay.dev/v1alpha1", "kind": "BenchmarkSchedule", "metadata": metadata, "spec": spec});
    validate::admit(object).unwrap()
}

pub fn ended(name: &str, verdict: &str, second: i64) -> RunView {
    let end = json!({"name": name, "verdict": verdict, "reason": "Passed", "finishedAt": at(second)});
    let schedule = Some(("s".into(), "u".into()));
    RunView { name: name.into(), schedule, end: serde_json::from_value(end).unwrap(), ..RunView::default() }
}
