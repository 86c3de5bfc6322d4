//! Builds an attempt's pod.

mod containers;
mod group;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use assay_crds::{BenchmarkRun, names};
use containers::Containers;
use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde_json::{Value, json};

use super::{fabric, launch::Launch, watch};
use crate::{placement::tolerations, run::Settings};

const USER: u32 = 65532;

pub fn name(report: &str, attempt: usize) -> String {
    format!("{report}-{attempt}")
}

/// The metadata of a run's pod or report.
pub fn owned_by(run: &BenchmarkRun, node: &str, name: String) -> ObjectMeta {
    let labels = [
        (names::MANAGED_BY.0, names::MANAGED_BY.1.to_owned()),
        (names::RUN_LABEL, names::label_value(&run.name_any())),
        (names::RUN_UID_LABEL, run.uid().unwrap_or_default()),
        (names::NODE_LABEL, names::label_value(node)),
    ];
    ObjectMeta {
        name: Some(name),
        namespace: run.namespace(),
        labels: Some(labels.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()),
        owner_references: run.controller_owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    }
}

/// Steps are successive init containers and one main container, so the pod holds its GPUs from first to last.
/// `place` is that of the pod's node among the launch's.
pub fn build(run: &BenchmarkRun, settings: &Settings, launch: &Launch, place: usize) -> serde_json::Result<Pod> {
    let Launch { nodes, plan, attempt } = launch;
    let node = &nodes[place];
    let builder = Containers { run, settings, plan, cores: attempt.cores };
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
        "activeDeadlineSeconds": watch::active_deadline(plan, run.spec.timeouts.queue.get()).as_secs().clamp(1, i32::MAX as u64),
        "terminationGracePeriodSeconds": 5,
        "affinity": affinity(&node.name),
        "tolerations": tolerations::of(&run.spec, settings),
        "priorityClassName": settings.agent_priority_class,
        // The API server refuses the pod if its class disagrees, so a class that preempts cannot be set by mistake.
        "preemptionPolicy": settings.agent_priority_class.as_ref().map(|_| "Never"),
        "runtimeClassName": settings.agent_runtime_class.as_ref().filter(|_| plan.allocation.count > 0),
        "imagePullSecrets": pull_secrets.map(|name| json!({"name": name})).collect::<Vec<Value>>(),
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": {"runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "seccompProfile": {"type": "RuntimeDefault"}},
    });
    let mut metadata = pod_metadata(run, &node.name, attempt.pod_name(place));
    if plan.has_company() {
        group::join(&mut spec, &node.name, place);
    }
    if let Some(fabric) = &run.spec.fabric {
        group::name(&mut spec, &node.name, fabric::switch(fabric, node));
    }
    if let Some(network) = &plan.network {
        group::connect(&mut spec, network);
        metadata.annotations.get_or_insert_default().extend(network.annotations.clone());
    }
    Ok(Pod { metadata, spec: Some(serde_json::from_value(spec)?), status: None })
}

fn pod_metadata(run: &BenchmarkRun, node: &str, name: String) -> ObjectMeta {
    let mut metadata = owned_by(run, node, name);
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
fn affinity(node: &str) -> Value {
    let this_node = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [this_node]}}})
}
