//! What the idle trigger keeps of a pod that holds GPUs, or waits for them.

use std::collections::BTreeMap;

use assay_crds::{
    benchmark_run::{LabelSelector, Toleration},
    names,
};
use assay_pods::{NodeView, devices::VENDORS, tolerations};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{NodeSelectorTerm, Pod, PodSpec};
use kube::{ResourceExt, runtime::watcher::Config};
use serde_json::json;

use super::pod_limits;
use crate::runtime::{cache::View, read::Keep, watch::Quota};

/// GPUs are kept before other resources, such as one for each network rail.
const MAX_RESOURCES: usize = 8;
/// A claim's name does not say what it is for. This leaves room for one for each GPU and each rail of a large node.
const MAX_CLAIMS: usize = 32;
/// A larger part of a demand is dropped, so that the pod is taken to fit more nodes than it does.
const MAX_PART_BYTES: usize = 2048;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuPod {
    pub namespace: String,
    /// It says that it is an agent's, which only a trusted namespace is believed in.
    pub has_run_label: bool,
    pub created_at: Timestamp,
    pub node: Option<String>,
    /// How many it asks for of each extended resource.
    pub resources: Box<[(String, u32)]>,
    /// The names of its ResourceClaims.
    pub claims: Box<[Box<str>]>,
    /// How many GPUs those hold or ask for. Only they can say.
    pub claimed: u32,
    /// Present while it waits for a node, with no gate to hold it back.
    pub demand: Option<Box<Demand>>,
}

/// Which nodes a pod would take.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    selector: LabelSelector,
    /// A node must match one of them, if there are any.
    terms: Vec<LabelSelector>,
    /// `None` tolerates every taint.
    tolerations: Option<Vec<Toleration>>,
}

impl GpuPod {
    pub fn config() -> Config {
        Config::default().fields("status.phase!=Succeeded,status.phase!=Failed").page_size(250)
    }

    pub fn asks_for(&self, resource: &str) -> u32 {
        self.resources.iter().find(|(name, _)| name == resource).map_or(self.claimed, |(_, count)| *count)
    }
}

impl View for GpuPod {
    type Source = Pod;

    const FIELDS: Keep = Keep::Only(&[
        ("metadata", Keep::METADATA),
        (
            "spec",
            Keep::Only(&[
                ("nodeName", Keep::All),
                ("initContainers", pod_limits::LIMITS),
                ("containers", pod_limits::LIMITS),
                ("resourceClaims", Keep::All),
                ("schedulingGates", Keep::All),
                ("nodeSelector", Keep::All),
                ("tolerations", Keep::All),
                ("affinity", Keep::Only(&[("nodeAffinity", Keep::Only(&[("required*", Keep::All)]))])),
            ]),
        ),
        ("status", Keep::Only(&[("resourceClaimStatuses", Keep::All)])),
    ]);
    const QUOTA: Quota = Quota::Objects(20_000);

    fn of(pod: Pod) -> Self {
        let spec = pod.spec.as_ref();
        let waits = |spec: &&PodSpec| {
            spec.node_name.is_none()
                && spec.scheduling_gates.as_ref().is_none_or(Vec::is_empty)
                && pod.metadata.deletion_timestamp.is_none()
        };
        let mut resources: Vec<(String, u32)> = spec.into_iter().flat_map(pod_limits::extended_resources).collect();
        resources.sort_by_key(|(name, _)| !VENDORS.iter().any(|vendor| vendor.makes(name)));
        resources.truncate(MAX_RESOURCES);
        Self {
            namespace: pod.namespace().unwrap_or_default(),
            has_run_label: pod.labels().contains_key(names::RUN_UID_LABEL),
            created_at: pod.creation_timestamp().map(|time| time.0).unwrap_or_default(),
            node: spec.and_then(|spec| spec.node_name.clone()),
            resources: resources.into(),
            claims: claims(&pod).take(MAX_CLAIMS).map(Into::into).collect(),
            claimed: 0,
            demand: spec.filter(waits).map(|spec| Box::new(Demand::of(spec))),
        }
    }

    /// A pod that asks for no extended resource and has no claim is not kept, and one that waits or has many claims takes more room.
    fn weight(pod: &Pod) -> usize {
        let claims = claims(pod).take(MAX_CLAIMS).count();
        let spec = pod.spec.as_ref().filter(|spec| claims > 0 || pod_limits::extended_resources(spec).next().is_some());
        spec.map_or(0, |spec| if spec.node_name.is_some() { claims.div_ceil(MAX_RESOURCES).max(1) } else { 8 })
    }

    fn group(&self) -> &str {
        &self.namespace
    }
}

impl Demand {
    /// What the types of a run cannot express, such as the operator Gt, is left out.
    fn of(spec: &PodSpec) -> Self {
        let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        let required = affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
        let term = |term: &NodeSelectorTerm| json!({"matchExpressions": Vec::from_iter(term.match_expressions.iter().chain(&term.match_fields).flatten())});
        let terms: Vec<_> = required.iter().flat_map(|required| &required.node_selector_terms).map(term).collect();
        let match_labels: Option<BTreeMap<String, String>> = bounded(&spec.node_selector);
        Self {
            selector: LabelSelector { match_labels: match_labels.unwrap_or_default(), ..LabelSelector::default() },
            terms: bounded(&terms).unwrap_or_default(),
            tolerations: bounded(&spec.tolerations.as_deref().unwrap_or_default()),
        }
    }

    pub fn admits(&self, node: &NodeView) -> bool {
        // That is the one field that a term can match, as those of a DaemonSet's pods and of a run's do.
        let value = |key: &str| if key == "metadata.name" { Some(&*node.name) } else { node.labels.get(key) };
        let matches = |selector: &LabelSelector| selector.matches(value);
        let mut taints = node.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
        matches(&self.selector)
            && (self.terms.is_empty() || self.terms.iter().any(matches))
            && self.tolerations.as_ref().is_none_or(|own| taints.all(|taint| tolerations::cover(own, taint)))
    }
}

/// Those that it names, and those that were made for it from templates.
fn claims(pod: &Pod) -> impl Iterator<Item = &str> {
    let named = pod.spec.iter().flat_map(|spec| spec.resource_claims.iter().flatten());
    let made = pod.status.iter().flat_map(|status| status.resource_claim_statuses.iter().flatten());
    let named = named.filter_map(|claim| claim.resource_claim_name.as_deref());
    named.chain(made.filter_map(|claim| claim.resource_claim_name.as_deref()))
}

fn bounded<T: serde::de::DeserializeOwned>(part: &impl serde::Serialize) -> Option<T> {
    let json = serde_json::to_vec(part).ok().filter(|json| json.len() <= MAX_PART_BYTES)?;
    serde_json::from_slice(&json).ok()
}

#[cfg(test)]
mod tests {
    use assay_pods::testing::node;
    use serde_json::Value;

    use super::*;

    fn pod(spec: Value) -> GpuPod {
        GpuPod::of(serde_json::from_value(json!({"spec": spec})).unwrap())
    }

    #[test]
    fn a_pod_that_is_pinned_by_name_wants_no_other_node() {
        let terms = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]);
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        let demand = pod(json!({"containers": [], "affinity": {"nodeAffinity": required}})).demand.unwrap();
        assert_eq!(["a", "b"].map(|name| demand.admits(&node(name, |_| ()))), [true, false]);
    }

    #[test]
    fn gpus_are_seen_behind_a_resource_or_a_claim_for_each_rail() {
        let rails = || (0..8).map(|rail| format!("networking.gke.io.networks/rdma-{rail}"));
        let limits: Value = rails().chain(["nvidia.com/gpu".into()]).map(|name| (name, "8")).collect();
        let claims: Value =
            rails().chain(["gpus".into()]).map(|it| json!({"name": it, "resourceClaimName": it})).collect();
        let pod =
            pod(json!({"containers": [{"name": "c", "resources": {"limits": limits}}], "resourceClaims": claims}));
        assert_eq!(pod.asks_for("nvidia.com/gpu"), 8);
        assert!(pod.claims.contains(&"gpus".into()));
    }
}
