//! KubeRay's RayJob, whose pods belong to a RayCluster.

use kube::api::DynamicObject;
use serde_json::Value;

use super::{Gpus, Key, Kind, created, end, failure, gpus::POD_TEMPLATE, json::Json};
use crate::{
    runtime::read::Keep::{self, All, Only},
    slo::workloads::facts::{Facts, Hold, Outcome, Preparation, Role, Why},
};

const GROUP: Keep = Only(&[("replicas", All), ("minReplicas", All), ("numOfHosts", All), ("template", POD_TEMPLATE)]);
const SPEC: Keep =
    Only(&[("suspend", All), ("rayClusterSpec", Only(&[("headGroupSpec", GROUP), ("workerGroupSpecs", GROUP)]))]);
const STATUS: Keep = Only(&[
    ("jobDeploymentStatus", All),
    ("jobStatus", All),
    ("reason", All),
    ("message", All),
    ("endTime", All),
    ("failed", All),
]);

pub const JOB: Kind = Kind {
    group: "ray.io",
    versions: &["v1"],
    kind: "RayJob",
    plural: "rayjobs",
    most: 5000,
    fields: Only(&[("metadata", Keep::METADATA), ("spec", SPEC), ("status", STATUS)]),
    key: Key::Uid,
    read,
};

pub const CLUSTER: Kind = Kind {
    kind: "RayCluster",
    plural: "rayclusters",
    fields: Only(&[("metadata", Keep::METADATA)]),
    read: |_, _| Some(Facts { role: Role::Link, ..Facts::default() }),
    ..JOB
};

fn read(job: &DynamicObject, gpus: &Gpus) -> Option<Facts> {
    let spec = &job.data["spec"];
    let status = &job.data["status"];
    let cluster = &spec["rayClusterSpec"];
    let workers = cluster["workerGroupSpecs"].items().iter().map(|group| (size(group), &group["template"]));
    let gang = gpus.gang(workers.chain([(1, &cluster["headGroupSpec"]["template"])]))?;
    // The autoscaler asks for the first GPU when the job needs it.
    let is_on_demand = gang.iter().all(|set| set.count == 0);
    let state = status["jobDeploymentStatus"].text();
    let at = status["endTime"].time().unwrap_or(created(job));
    Some(Facts {
        gang,
        has_run: matches!(state, "Running" | "Retrying") || status["failed"].count() > Some(0),
        hold: (spec["suspend"] == true).then_some(Hold::Suspended(None)),
        preparation: is_on_demand.then(|| Box::new(Preparation { from: created(job), until: None })),
        end: match (state, status["jobStatus"].text()) {
            ("Complete" | "Failed", "STOPPED") if status["reason"] != "DeadlineExceeded" => {
                end(at, Outcome::Withdrawn, Why::default())
            }
            ("Complete", "FAILED") | ("Failed" | "ValidationFailed", _) => failure(at, status.why()),
            ("Complete", _) => end(at, Outcome::Complete, Why::default()),
            _ => None,
        },
        ..Facts::default()
    })
}

fn size(group: &Value) -> u32 {
    let replicas = group["replicas"].count().max(group["minReplicas"].count()).unwrap_or_default();
    replicas.saturating_mul(group["numOfHosts"].count().unwrap_or(1))
}
