//! Builds an attempt's pod.

mod containers;
mod group;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use assay_crds::BenchmarkRun;
use containers::Containers;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::{
    NodeView, RunAsUser, Settings, claim, fabric,
    kueue::{self, FlavorKeys},
    launch::Launch,
    metadata::owned_by,
    plan::PodPlan,
    tolerations,
};

/// That of the agent's image.
const USER: u32 = 65532;
/// GKE Autopilot refuses a GPU pod that selects its node by neither.
const SELECTED_BY: [&str; 2] = ["cloud.google.com/gke-accelerator", "cloud.google.com/compute-class"];

/// A pod, and the ResourceClaimTemplates that must be there before it.
pub struct Manifests {
    pub pod: Pod,
    pub claim_templates: Vec<Value>,
}

pub fn name(report: &str, attempt: usize) -> String {
    format!("{report}-{attempt}")
}

/// Steps are successive init containers and one main container, so the pod holds its GPUs from first to last.
/// `place` is that of the pod's node among the launch's.
pub fn build(
    run: &BenchmarkRun,
    settings: &Settings,
    flavor_keys: &FlavorKeys,
    launch: &Launch,
    place: usize,
) -> serde_json::Result<Manifests> {
    let Launch { nodes, plan, attempt } = launch;
    let node = &nodes[place];
    let gpus = plan.allocation.count;
    let claim_templates = claim::templates(run, settings, node, gpus);
    let claims: Vec<String> = (1..=claim_templates.len()).map(|number| format!("assay-gpus-{number}")).collect();
    let builder = Containers { run, settings, plan, cores: attempt.cores, claims: &claims };
    let install = builder.needs_install().then(|| Ok(builder.install()));
    let steps = plan.steps.iter().enumerate().map(|(index, step)| builder.step(index, step));
    let mut containers: Vec<Value> = install.into_iter().chain(steps).collect::<serde_json::Result<_>>()?;
    let pull_secrets =
        run.spec.pod.image_pull_secrets.iter().map(|secret| &secret.name).chain(&settings.agent_image_pull_secrets);
    let mut spec = json!({
        "containers": [containers.pop()],
        "initContainers": containers,
        "volumes": builder.volumes(),
        "restartPolicy": "Never",
        "activeDeadlineSeconds": plan.active_deadline(run.spec.timeouts.queue.get()).as_secs().clamp(1, i32::MAX as u64),
        "terminationGracePeriodSeconds": 5,
        "affinity": affinity(node, flavor_keys),
        "tolerations": tolerations::of(&run.spec, settings, node, gpus),
        "priorityClassName": settings.agent_priority_class,
        // The API server refuses the pod if its class disagrees, so a class that preempts cannot be set by mistake.
        "preemptionPolicy": settings.agent_priority_class.as_ref().map(|_| "Never"),
        "runtimeClassName": settings.agent_runtime_class.as_ref().filter(|_| gpus > 0),
        "imagePullSecrets": pull_secrets.map(|name| json!({"name": name})).collect::<Vec<Value>>(),
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": security_context(settings, plan),
    });
    for (key, value) in SELECTED_BY.iter().filter_map(|key| Some((key, node.labels.get(key).filter(|_| gpus > 0)?))) {
        spec["nodeSelector"][key] = json!(value);
    }
    for (name, template) in claims.iter().zip(&claim_templates) {
        let claim = json!({"name": name, "resourceClaimTemplateName": template["metadata"]["name"]});
        group::push(&mut spec["resourceClaims"], claim);
    }
    let mut metadata = pod_metadata(run, &node.name, attempt.pod_name(place));
    if plan.spans_nodes() {
        group::join(&mut spec, &node.name, place);
    }
    if let Some(fabric) = &run.spec.fabric {
        group::name(&mut spec, &node.name, fabric::switch(fabric, node));
    }
    if let Some(network) = &plan.network {
        group::connect(&mut spec, network);
        metadata.annotations.get_or_insert_default().extend(network.annotations.clone());
    }
    Ok(Manifests { pod: Pod { metadata, spec: Some(serde_json::from_value(spec)?), status: None }, claim_templates })
}

/// The agent runs as any user. A command's image may name root, and then starts only if the pod names another.
fn security_context(settings: &Settings, plan: &PodPlan) -> Value {
    let user = match settings.agent_run_as_user {
        RunAsUser::Auto => plan.steps.iter().any(|step| step.image.is_some()).then_some(USER),
        RunAsUser::None => None,
        RunAsUser::Fixed(user) => Some(user),
    };
    json!({
        "runAsNonRoot": true,
        "runAsUser": user,
        "runAsGroup": user,
        "supplementalGroups": Some(&settings.agent_supplemental_groups).filter(|groups| !groups.is_empty()),
        "seccompProfile": {"type": "RuntimeDefault"},
    })
}

fn pod_metadata(run: &BenchmarkRun, node: &str, name: String) -> ObjectMeta {
    let mut metadata = owned_by(run, Some(node), name);
    let merged = |own: &BTreeMap<String, String>, fixed: &[(&str, &str)]| -> BTreeMap<String, String> {
        own.clone()
            .into_iter()
            .chain(fixed.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())))
            .collect()
    };
    let mut labels = merged(
        &run.spec.pod.labels,
        &[("sidecar.istio.io/inject", "false"), ("app.kubernetes.io/name", "bench-agent")],
    );
    labels.extend(metadata.labels.unwrap_or_default());
    metadata.labels = Some(labels);
    metadata.annotations = Some(merged(
        &run.spec.pod.annotations,
        &[
            ("linkerd.io/inject", "disabled"),
            ("consul.hashicorp.com/connect-inject", "false"),
            ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
            ("karpenter.sh/do-not-disrupt", "true"),
        ],
    ));
    metadata
}

/// Pinned by affinity and not by `nodeName`, so that it waits for a busy node rather than fails on it.
fn affinity(node: &NodeView, flavor_keys: &FlavorKeys) -> Value {
    let this_node = json!({
        "matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}],
        "matchExpressions": (!flavor_keys.is_empty()).then(|| kueue::requirements(flavor_keys, node)),
    });
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [this_node]}}})
}
