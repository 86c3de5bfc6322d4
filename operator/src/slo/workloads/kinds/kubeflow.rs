//! Kubeflow's TrainJob and PyTorchJob.

use kube::api::DynamicObject;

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

const SUSPEND: Keep = Only(&[("suspend", All)]);
const STATUS: Keep = Only(&[("conditions", CONDITIONS)]);

/// Its pods are described in a runtime elsewhere, so only its JobSet tells whether it asks for GPUs.
pub const TRAIN_JOB: Kind = Kind {
    group: "trainer.kubeflow.org",
    versions: &["v1alpha1"],
    kind: "TrainJob",
    plural: "trainjobs",
    most: 5000,
    fields: Only(&[("metadata", Keep::METADATA), ("spec", SUSPEND), ("status", STATUS)]),
    key: Key::Uid,
    read: |job, _| {
        let hold = suspension(job, &job.data["spec"]["suspend"]);
        Some(Facts { hold, end: end_by_condition(&job.data["status"], "Complete"), ..Facts::default() })
    },
};

const PYTORCH_SPEC: Keep = Only(&[
    ("runPolicy", SUSPEND),
    ("elasticPolicy", Only(&[("minReplicas", All)])),
    ("pytorchReplicaSpecs", Only(&[("*", Only(&[("replicas", All), ("template", POD_TEMPLATE)]))])),
]);

pub const PYTORCH_JOB: Kind = Kind {
    group: "kubeflow.org",
    versions: &["v1"],
    kind: "PyTorchJob",
    plural: "pytorchjobs",
    most: 5000,
    fields: Only(&[("metadata", Keep::METADATA), ("spec", PYTORCH_SPEC), ("status", STATUS)]),
    key: Key::Uid,
    read: pytorch_job,
};

fn pytorch_job(job: &DynamicObject, gpus: &Gpus) -> Option<Facts> {
    let spec = &job.data["spec"];
    let status = &job.data["status"];
    let roles = spec["pytorchReplicaSpecs"].as_object()?.values();
    Some(Facts {
        gang: gpus.gang(roles.map(|role| (role["replicas"].count().unwrap_or(1), &role["template"])))?,
        enough: spec["elasticPolicy"]["minReplicas"].count(),
        has_run: status.condition("Running").or(status.condition("Restarting")).is_some(),
        hold: suspension(job, &spec["runPolicy"]["suspend"]),
        end: end_by_condition(status, "Succeeded"),
        ..Facts::default()
    })
}
