//! Kubernetes' own Job.

use kube::api::DynamicObject;
use serde_json::Value;

use super::{
    Gpus, Key, Kind, end_by_condition,
    gpus::POD_TEMPLATE,
    json::{CONDITIONS, Json},
    suspension,
};
use crate::{
    runtime::read::Keep::{self, All, Only},
    slo::workloads::facts::Facts,
};

pub const SPEC: Keep =
    Only(&[("parallelism", All), ("completions", All), ("suspend", All), ("template", POD_TEMPLATE)]);

pub const KIND: Kind = Kind {
    group: "batch",
    versions: &["v1"],
    kind: "Job",
    plural: "jobs",
    most: 20_000,
    fields: Only(&[
        ("metadata", Keep::METADATA),
        ("spec", SPEC),
        ("status", Only(&[("conditions", CONDITIONS), ("succeeded", All), ("failed", All)])),
    ]),
    key: Key::Uid,
    read,
};

/// How many pods it runs at once.
pub fn size(spec: &Value) -> u32 {
    spec["parallelism"].count().unwrap_or(1).min(spec["completions"].count().unwrap_or(u32::MAX)).max(1)
}

fn read(job: &DynamicObject, gpus: &Gpus) -> Option<Facts> {
    let spec = &job.data["spec"];
    let status = &job.data["status"];
    let succeeded = status["succeeded"].count().unwrap_or_default();
    let left = spec["completions"].count().unwrap_or(size(spec)).saturating_sub(succeeded);
    Some(Facts {
        gang: gpus.gang([(size(spec), &spec["template"])])?,
        finished: size(spec).saturating_sub(left),
        has_run: succeeded > 0 || status["failed"].count() > Some(0),
        hold: suspension(job, &spec["suspend"]),
        end: end_by_condition(status, "Complete"),
        ..Facts::default()
    })
}
