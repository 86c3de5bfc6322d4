//! Pods, and the groups that their labels make: Kueue's, LeaderWorkerSet's and the gang schedulers'.

use assay_crds::{
    BenchmarkRun,
    tenant_slo::{EvictionCause, FailureCause},
};
use jiff::Timestamp;
use kube::{Resource, ResourceExt, api::DynamicObject};
use serde_json::Value;

use super::{
    Gpus, Key, Kind, claim, created,
    gpus::{MAX_CLAIMS, POD_SPEC},
    json::{CONDITIONS, Json},
    kueue, pod_group,
};
use crate::{
    runtime::read::{
        Keep::{self, All, Only},
        metadata,
    },
    slo::workloads::facts::{Admission, Eviction, Facts, Group, Id, Phase, Pod, Preparation, Role},
};

const LEADER_WORKER_SET: &str = "leaderworkerset.sigs.k8s.io";
const VOLCANO_GROUP: &str = "scheduling.k8s.io/group-name";
const KAI_GROUP: &str = "pod-group-name";

const KEYS: Keep = Only(&[
    ("leaderworkerset.sigs.k8s.io/*", All),
    (kueue::POD_GROUP, All),
    (VOLCANO_GROUP, All),
    (KAI_GROUP, All),
    ("gpu-*", All),
]);
const STATE: Keep = Only(&[("terminated", Only(&[("reason", All), ("finishedAt", All)]))]);
const CONTAINER: Keep = Only(&[("state", STATE), ("lastState", STATE)]);
const STATUS: Keep = Only(&[
    ("phase", All),
    ("reason", All),
    ("message", All),
    ("startTime", All),
    ("conditions", CONDITIONS),
    ("containerStatuses", CONTAINER),
    ("initContainerStatuses", CONTAINER),
    ("resourceClaimStatuses", All),
]);

pub const KIND: Kind = Kind {
    group: "",
    versions: &["v1"],
    kind: "Pod",
    plural: "pods",
    most: 20_000,
    fields: Only(&[("metadata", metadata!(KEYS, KEYS)), ("spec", POD_SPEC), ("status", STATUS)]),
    key: Key::Uid,
    read,
};

fn read(object: &DynamicObject, gpus: &Gpus) -> Option<Facts> {
    let spec = &object.data["spec"];
    let status = &object.data["status"];
    let set = gpus.set(1, spec, |name| key(object, name))?;
    let owners = object.owner_references();
    if owners.iter().any(|it| it.kind == BenchmarkRun::kind(&()) && it.api_version == BenchmarkRun::api_version(&())) {
        return None;
    }
    let phase = match status["phase"].text() {
        "Running" => Phase::Running,
        "Succeeded" => Phase::Succeeded(ended(object)),
        "Failed" => Phase::Failed(ended(object)),
        _ => Phase::Pending,
    };
    let kubelet = admission(status, phase);
    let node = spec["nodeName"].as_str().filter(|node| !node.is_empty());
    // A pod that names its node has no such condition until the kubelet has seen it.
    let scheduled = status.holding("PodScheduled").and_then(Json::since);
    let placed = scheduled.or((kubelet == Admission::Accepted).then(|| created(object)));
    let placed = placed.filter(|_| node.is_some() && kubelet != Admission::Rejected);
    let eviction = eviction(status, phase).filter(|_| placed.is_some());
    let is_deleting = object.metadata.deletion_timestamp.is_some();
    let claims = [&spec["resourceClaims"], &status["resourceClaimStatuses"]].into_iter().flat_map(Json::items);
    let in_use = claims.filter(|entry| entry["resourceClaimName"].is_string()).filter_map(claim::named_by);
    let pod = Pod {
        group: group(object),
        node: node.map(Into::into),
        claims: in_use.take(MAX_CLAIMS).collect(),
        kubelet,
        phase,
        is_deleting,
        is_evicted_silently: key(object, KAI_GROUP).is_some(),
        failure: failure(status, phase, is_deleting),
    };
    let is_leader = leader_worker_set(object, "worker-index") == Some("0");
    let size = leader_worker_set(object, "size").and_then(|size| size.parse::<u32>().ok());
    let ready = status.holding("Ready").and_then(Json::since);
    Some(Facts {
        role: Role::Pod(Box::new(pod)),
        gang: Box::new([set]),
        // A leader that asks for no GPU is not seen, so a worker says one less.
        enough: size.map(|size| size.saturating_sub((!is_leader).into())),
        placed,
        eviction,
        // Its workers may be made only once it is ready.
        preparation: placed
            .filter(|_| is_leader && size > Some(1))
            .map(|from| Box::new(Preparation { from, until: ready })),
        obstacle: match kubelet {
            Admission::Rejected => Some(status),
            _ => status.lacking("PodScheduled").filter(|_| node.is_none()),
        }
        .map(|source| Box::new(source.why())),
        ..Facts::default()
    })
}

/// Kueue has moved some of its labels to annotations.
fn key<'a>(pod: &'a DynamicObject, name: &str) -> Option<&'a str> {
    pod.labels().get(name).or(pod.annotations().get(name)).map(String::as_str)
}

fn leader_worker_set<'a>(pod: &'a DynamicObject, name: &str) -> Option<&'a str> {
    key(pod, &format!("{LEADER_WORKER_SET}/{name}"))
}

fn group(pod: &DynamicObject) -> Option<Group> {
    let of_set = |name: &str| leader_worker_set(pod, name);
    let short = |name: &str| name[..name.floor_char_boundary(253)].to_owned();
    let set = of_set("name").map(|name| format!("LeaderWorkerSet/{}-{}", name, of_set("group-index").unwrap_or("0")));
    if let Some(name) = key(pod, kueue::POD_GROUP) {
        return Some(Group::Labelled(kueue::pod_group(name), short(&set.unwrap_or(format!("Workload/{name}"))).into()));
    }
    if let Some(key) = of_set("group-key") {
        // The key outlasts a rolling update, whose group waits anew.
        let id = Id::of((LEADER_WORKER_SET, key, of_set("template-revision-hash")));
        return Some(Group::Labelled(id, short(&set.unwrap_or(format!("Pod/{}", pod.name_any()))).into()));
    }
    let volcano = key(pod, VOLCANO_GROUP).map(|name| pod_group::VOLCANO.named(name));
    key(pod, KAI_GROUP).map(|name| pod_group::KAI.named(name)).or(volcano).map(Group::Scheduled)
}

fn admission(status: &Value, phase: Phase) -> Admission {
    let reason = status["reason"].text();
    let is_rejected = status["message"].text().starts_with("Pod was rejected")
        || reason.starts_with("OutOf")
        || reason == "UnexpectedAdmissionError";
    match phase {
        Phase::Failed(_) if is_rejected => Admission::Rejected,
        Phase::Pending if status["startTime"].is_null() => Admission::Silent,
        _ => Admission::Accepted,
    }
}

fn terminations(status: &Value) -> impl Iterator<Item = &Value> {
    let containers = status["containerStatuses"].items().iter().chain(status["initContainerStatuses"].items());
    containers.flat_map(|container| [&container["state"]["terminated"], &container["lastState"]["terminated"]])
}

fn ended(pod: &DynamicObject) -> Timestamp {
    let status = &pod.data["status"];
    let times = terminations(status).map(|state| state["finishedAt"].time());
    let others = [status.condition("Ready").and_then(Json::since), status["startTime"].time()];
    times.chain(others).flatten().fold(created(pod), Timestamp::max)
}

fn eviction(status: &Value, phase: Phase) -> Option<Eviction> {
    let condition = status.holding("DisruptionTarget")?;
    let at = condition.since()?;
    let cause = match condition["reason"].text() {
        // A drain also removes the pods that ended long ago.
        "EvictionByEvictionAPI" | "DeletionByTaintManager" if phase.ended().is_some_and(|ended| ended < at) => {
            return None;
        }
        "EvictionByEvictionAPI" | "DeletionByTaintManager" | "DeletionByPodGC" | "TerminationByKubelet" => {
            EvictionCause::Node
        }
        _ => EvictionCause::Preemption,
    };
    Some(Eviction { at, cause, why: condition.why().into() })
}

fn failure(status: &Value, phase: Phase, is_deleting: bool) -> Option<FailureCause> {
    let by_kueue =
        status.holding("TerminationTarget").is_some_and(|it| it["reason"].text().starts_with("WorkloadEvicted"));
    if matches!(phase, Phase::Succeeded(_)) {
        None
    } else if by_kueue || eviction(status, phase).is_some() {
        Some(FailureCause::Preemption)
    } else if terminations(status).any(|state| state["reason"] == "OOMKilled") {
        Some(FailureCause::Oom)
    } else if status["reason"] == "DeadlineExceeded" {
        Some(FailureCause::Deadline)
    } else {
        // A failing workload deletes its other pods, which says nothing about why it fails.
        (matches!(phase, Phase::Failed(_)) && !is_deleting).then_some(FailureCause::Other)
    }
}
