//! JobSet, whose Jobs are deleted and made again at each restart.

use kube::api::DynamicObject;
use serde_json::Value;

use super::{
    Gpus, Key, Kind, created, end_by_condition, job,
    json::{CONDITIONS, Json},
    suspension,
};
use crate::{
    runtime::read::Keep::{self, All, Only},
    slo::workloads::facts::{Facts, Preparation},
};

const JOBS: Keep =
    Only(&[("name", All), ("replicas", All), ("dependsOn", All), ("template", Only(&[("spec", job::SPEC)]))]);

pub const KIND: Kind = Kind {
    group: "jobset.x-k8s.io",
    versions: &["v1alpha2"],
    kind: "JobSet",
    plural: "jobsets",
    most: 5000,
    fields: Only(&[
        ("metadata", Keep::METADATA),
        ("spec", Only(&[("suspend", All), ("startupPolicy", All), ("replicatedJobs", JOBS)])),
        ("status", Only(&[("conditions", CONDITIONS), ("restarts", All)])),
    ]),
    key: Key::Uid,
    read,
};

fn read(set: &DynamicObject, gpus: &Gpus) -> Option<Facts> {
    let spec = &set.data["spec"];
    let status = &set.data["status"];
    let all = spec["replicatedJobs"].items();
    let first = all.iter().position(|jobs| gpus.gang([pods(jobs)]).is_some())?;
    // The gang is the first of its steps that asks for GPUs. A step can depend only on those before it.
    let is_in_order = spec["startupPolicy"]["startupPolicyOrder"] == "InOrder";
    let needs = |jobs: &'_ Value| jobs["dependsOn"].items().to_vec();
    let starts_with_first =
        |jobs: &&Value| !is_in_order && (needs(jobs).is_empty() || needs(jobs) == needs(&all[first]));
    let gang = [&all[first]].into_iter().chain(all[first + 1..].iter().filter(starts_with_first));
    let has_earlier_steps = (is_in_order && first > 0) || !needs(&all[first]).is_empty();
    let resumed = status.lacking("Suspended").and_then(Json::since);
    let from = resumed.or(status.condition("Suspended").is_none().then(|| created(set)));
    let from = from.filter(|_| has_earlier_steps && spec["suspend"] != true);
    Some(Facts {
        gang: gpus.gang(gang.map(pods))?,
        has_run: status["restarts"].count() > Some(0),
        hold: suspension(set, &spec["suspend"]),
        preparation: from.map(|from| Box::new(Preparation { from, until: None })),
        end: end_by_condition(status, "Completed"),
        ..Facts::default()
    })
}

fn pods(jobs: &Value) -> (u32, &Value) {
    let job = &jobs["template"]["spec"];
    (jobs["replicas"].count().unwrap_or(1).saturating_mul(job::size(job)), &job["template"])
}
