//! Kueue's Workload: the entry in a queue for an object of any kind, or for a group of pods.

use assay_crds::tenant_slo::EvictionCause;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use super::{
    Gpus, Key, Kind, controller, end, failure,
    gpus::POD_TEMPLATE,
    json::{CONDITIONS, Json},
};
use crate::{
    runtime::read::{
        Keep::{self, All, Nothing, Only},
        metadata,
    },
    slo::workloads::facts::{End, Eviction, Facts, Hold, Id, Outcome, Owner, Role, Why},
};

pub const POD_GROUP: &str = "kueue.x-k8s.io/pod-group-name";
const IS_GROUP: &str = "kueue.x-k8s.io/is-group-workload";

const COUNTS: Keep = Only(&[("name", All), ("count", All), ("template", POD_TEMPLATE)]);
const STATUS: Keep = Only(&[
    ("conditions", CONDITIONS),
    ("admission", Only(&[("podSetAssignments", COUNTS)])),
    ("schedulingStats", All),
    ("clusterName", All),
]);

pub const KIND: Kind = Kind {
    group: "kueue.x-k8s.io",
    versions: &["v1beta2", "v1beta1"],
    kind: "Workload",
    plural: "workloads",
    most: 20_000,
    fields: Only(&[
        ("metadata", metadata!(Nothing, Only(&[(IS_GROUP, All)]))),
        ("spec", Only(&[("active", All), ("podSets", COUNTS)])),
        ("status", STATUS),
    ]),
    key: Key::Uid,
    read,
};

/// The pods that carry this name in [`POD_GROUP`].
pub fn pod_group(name: &str) -> Id {
    Id::of((POD_GROUP, name))
}

fn read(workload: &DynamicObject, gpus: &Gpus) -> Option<Facts> {
    let spec = &workload.data["spec"];
    let status = &workload.data["status"];
    let sets = spec["podSets"].items();
    // Partial admission lowers a count.
    let admitted = status["admission"]["podSetAssignments"].items();
    let count = |set: &Value| admitted.iter().find(|it| it["name"] == set["name"]).unwrap_or(set)["count"].count();
    let gang =
        gpus.gang(sets.iter().map(|set| (count(set).or(set["count"].count()).unwrap_or(1), &set["template"])))?;
    let (owner, name) = match controller(workload).filter(|_| !workload.annotations().contains_key(IS_GROUP)) {
        Some(owner) => {
            (Id::of(&*owner.uid), format!("{}/{}", &owner.kind[..owner.kind.floor_char_boundary(63)], owner.name))
        }
        None => (pod_group(&workload.name_any()), String::new()),
    };
    let past = status["schedulingStats"]["evictions"].items();
    let evicted = status.holding("Evicted");
    // These can strike before any pod is placed, and the first wait then goes on.
    let was_placed = |it: &Value| it["reason"] != "AdmissionCheck" && it["underlyingCause"] != "WaitForStart";
    let is_service = sets.iter().all(|set| set["template"]["spec"]["restartPolicy"] == "Always");
    // A manager of several clusters never sees the pods.
    let placed = if status["clusterName"].is_string() { "Admitted" } else { "PodsReady" };
    Some(Facts {
        role: Role::Queue(past.iter().filter_map(|it| cause(it["reason"].text())).min()),
        name: name.into(),
        owner: Some(Owner { id: owner, is_watched: false }),
        gang,
        has_run: past.iter().any(was_placed)
            || status.condition("PodsReady").is_some_and(|it| it["reason"].text().contains("Recover")),
        hold: (spec["active"] == false).then_some(Hold::Deactivated),
        placed: status.holding(placed).and_then(Json::since),
        eviction: evicted.and_then(|it| {
            Some(Eviction { at: it.since()?, cause: cause(it["reason"].text())?, why: it.why().into() })
        }),
        end: ending(status, is_service),
        obstacle: status.lacking("QuotaReserved").map(Json::why).or_else(|| checks(status)).map(Box::new),
        ..Facts::default()
    })
}

/// A slice that is replaced goes on as another.
fn cause(reason: &str) -> Option<EvictionCause> {
    match reason {
        "WorkloadSliceReplaced" => None,
        "Preempted" => Some(EvictionCause::Preemption),
        "NodeFailures" => Some(EvictionCause::Node),
        _ if reason.starts_with("Deactivated") => Some(EvictionCause::Deactivation),
        _ => Some(EvictionCause::Other),
    }
}

fn checks(status: &Value) -> Option<Why> {
    let is_checked = status.holding("QuotaReserved").is_some() && status.holding("Admitted").is_none();
    is_checked.then(|| Why::new("AdmissionChecks", "Kueue has reserved its quota, and waits for its admission checks."))
}

fn ending(status: &Value, is_service: bool) -> Option<Box<End>> {
    let evicted = status.holding("Evicted");
    let reason = evicted.map_or("", |evicted| evicted["reason"].text());
    // Kueue has given up, and the job stays suspended with no final condition.
    if let Some((evicted, limit)) = evicted.zip(reason.strip_prefix("DeactivatedDueTo")).filter(|_| !is_service) {
        let outcome = if limit == "MaximumExecutionTimeExceeded" { Outcome::PastDeadline } else { Outcome::Failed };
        return end(evicted.since()?, outcome, evicted.why());
    }
    let finished = status.holding("Finished")?;
    let at = finished.since()?;
    let is_lost = status.lacking("Requeued").is_some() && !reason.starts_with("Deactivated") && !is_service;
    match finished["reason"].text() {
        "Succeeded" => end(at, Outcome::Complete, Why::default()),
        "Failed" => failure(at, finished.why()),
        // A plain pod is deleted by its eviction.
        "OwnerNotFound" if is_lost => end(at, Outcome::Aborted, evicted?.why()),
        _ => None,
    }
}
