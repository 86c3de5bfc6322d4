//! DRA's claims, and the templates from which pods get theirs.

use serde_json::Value;

use super::{Gpus, Key, Kind, json::Json};
use crate::{
    runtime::read::Keep::{self, All, Only},
    slo::workloads::facts::{Facts, Id, Role},
};

const REQUEST: Keep = Only(&[("name", All), ("deviceClassName", All), ("count", All), ("adminAccess", All)]);
const SPEC: Keep = Only(&[(
    "devices",
    Only(&[("requests", Only(&[("name", All), ("exactly", REQUEST), ("firstAvailable", REQUEST)]))]),
)]);
const RESULTS: Keep = Only(&[("results", Only(&[("request", All), ("driver", All), ("adminAccess", All)]))]);

pub const CLAIM: Kind = Kind {
    group: "resource.k8s.io",
    versions: &["v1", "v1beta2"],
    kind: "ResourceClaim",
    plural: "resourceclaims",
    most: 20_000,
    fields: Only(&[
        ("metadata", Keep::IDENTITY),
        ("spec", SPEC),
        ("status", Only(&[("allocation", Only(&[("devices", RESULTS)]))])),
    ]),
    key: Key::Name,
    read: |claim, gpus| facts(&claim.data["spec"], &claim.data["status"]["allocation"], gpus),
};

pub const TEMPLATE: Kind = Kind {
    kind: "ResourceClaimTemplate",
    plural: "resourceclaimtemplates",
    most: 5000,
    fields: Only(&[("metadata", Keep::IDENTITY), ("spec", Only(&[("spec", SPEC)]))]),
    read: |template, gpus| facts(&template.data["spec"]["spec"], &Value::Null, gpus),
    ..CLAIM
};

/// What an entry of a pod's `resourceClaims` or `resourceClaimStatuses` refers to.
pub fn named_by(entry: &Value) -> Option<Id> {
    let claim = entry["resourceClaimName"].as_str().map(|name| CLAIM.named(name));
    claim.or(entry["resourceClaimTemplateName"].as_str().map(|name| TEMPLATE.named(name)))
}

/// Admin access is for monitoring, and holds no device.
fn facts(spec: &Value, allocation: &Value, gpus: &Gpus) -> Option<Facts> {
    let is_listed = |name: &Value| gpus.classes.iter().any(|class| name == class);
    // By the name that an allocation has for each.
    let mut asked: Vec<(String, u32)> = Vec::new();
    for request in spec["devices"]["requests"].items() {
        let name = request["name"].text();
        let choices = request["firstAvailable"].items().iter().map(|it| (format!("{name}/{}", it["name"].text()), it));
        let all = choices.chain([(name.to_owned(), &request["exactly"])]);
        let of_gpus = all.filter(|(_, it)| is_listed(&it["deviceClassName"]) && it["adminAccess"] != true);
        asked.extend(of_gpus.map(|(name, it)| (name, it["count"].count().unwrap_or(1))));
    }
    let is_gpu = |device: &&Value| {
        device["adminAccess"] != true
            && (is_listed(&device["driver"]) || asked.iter().any(|(name, _)| device["request"] == *name))
    };
    let count = match allocation {
        Value::Null => asked.first().map_or(0, |(_, count)| *count),
        allocation => allocation["devices"]["results"].items().iter().filter(is_gpu).count() as u32,
    };
    (count > 0).then(|| Facts { role: Role::Claim(count), ..Facts::default() })
}
