//! The gangs of the schedulers Volcano and KAI.

use kube::api::DynamicObject;

use super::{
    Gpus, Key, Kind,
    json::{CONDITIONS, Json},
};
use crate::{
    runtime::read::Keep::{self, All, Only},
    slo::workloads::facts::{Facts, PodSet, Role},
};

pub const VOLCANO: Kind = Kind {
    group: "scheduling.volcano.sh",
    versions: &["v1beta1"],
    kind: "PodGroup",
    plural: "podgroups",
    most: 20_000,
    fields: Only(&[
        ("metadata", Keep::METADATA),
        ("spec", Only(&[("minMember", All), ("minResources", All)])),
        ("status", Only(&[("phase", All), ("conditions", CONDITIONS)])),
    ]),
    key: Key::Name,
    read,
};

pub const KAI: Kind = Kind { group: "scheduling.run.ai", versions: &["v2alpha2"], ..VOLCANO };

fn read(group: &DynamicObject, gpus: &Gpus) -> Option<Facts> {
    let spec = &group.data["spec"];
    let status = &group.data["status"];
    let members = spec["minMember"].count().unwrap_or(1);
    let is_queued = matches!(status["phase"].text(), "" | "Pending" | "Inqueue");
    // Volcano can hold a gang back before it has any pod.
    let asks_for_gpus = members > 1 && gpus.in_resources(&spec["minResources"]) > 0;
    Some(Facts {
        role: Role::Gang,
        gang: asks_for_gpus.then(|| PodSet { count: members, gpus: 1, claims: Box::default() }).into_iter().collect(),
        enough: Some(members),
        has_run: !is_queued || status.holding("Scheduled").is_some(),
        obstacle: status.holding("Unschedulable").filter(|_| is_queued).map(|condition| Box::new(condition.why())),
        ..Facts::default()
    })
}
