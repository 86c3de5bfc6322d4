//! Volcano's Job.

use kube::api::DynamicObject;

use super::{Gpus, Key, Kind, end, failure, gpus::POD_TEMPLATE, json::Json};
use crate::{
    runtime::read::Keep::{self, All, Only},
    slo::workloads::facts::{Facts, Outcome, Why},
};

const TASK: Keep = Only(&[("replicas", All), ("template", POD_TEMPLATE)]);

pub const KIND: Kind = Kind {
    group: "batch.volcano.sh",
    versions: &["v1alpha1"],
    kind: "Job",
    plural: "jobs",
    most: 5000,
    fields: Only(&[
        ("metadata", Keep::METADATA),
        ("spec", Only(&[("minAvailable", All), ("tasks", TASK)])),
        ("status", Only(&[("state", All), ("retryCount", All)])),
    ]),
    key: Key::Uid,
    read,
};

fn read(job: &DynamicObject, gpus: &Gpus) -> Option<Facts> {
    let spec = &job.data["spec"];
    let status = &job.data["status"];
    let tasks = || spec["tasks"].items().iter().map(|task| (task["replicas"].count().unwrap_or(0), &task["template"]));
    let gang = gpus.gang(tasks())?;
    // The pods that ask for no GPU may be among those that are enough.
    let others =
        tasks().filter(|task| gpus.gang([*task]).is_none()).fold(0, |sum: u32, (count, _)| sum.saturating_add(count));
    let state = &status["state"];
    let phase = state["phase"].text();
    Some(Facts {
        gang,
        enough: spec["minAvailable"].count().filter(|least| *least > 0).map(|least| least.saturating_sub(others)),
        has_run: !matches!(phase, "" | "Pending") || status["retryCount"].count() > Some(0),
        end: state.since().and_then(|at| match phase {
            "Completed" => end(at, Outcome::Complete, Why::default()),
            "Failed" => failure(at, state.why()),
            "Aborted" | "Terminated" => end(at, Outcome::Aborted, Why::new(phase, state["message"].text())),
            _ => None,
        }),
        ..Facts::default()
    })
}
