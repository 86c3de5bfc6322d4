//! The objects that a run owns: one report for each target, and one pod for each attempt.

use std::collections::BTreeMap;

use assay_crds::{BenchmarkReport, BenchmarkRun, benchmark_report::NodeRecord, names};
use assay_report::{
    plan::{Mount, MountSource, Variable, VariableSource},
    transport,
};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::api::resource::Quantity};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde_json::{Value, json};

use super::{plan::PodPlan, resources, steps::PodStep};
use crate::{
    cache::STEP_PREFIX,
    run::{Settings, decide::admission},
};

/// Where a step in the user's image finds the agent.
const AGENT_FOLDER: &str = "/gpu-assay";
const USER: u32 = 65532;
/// Leaves room for the attempt's number in a pod's name, which is also its host name.
const REPORT_NAME_LENGTH: usize = 60;

pub fn report(run: &BenchmarkRun, node: &str) -> BenchmarkReport {
    let name = report_name(&run.name_any(), &run.uid().unwrap_or_default(), node);
    let spec = NodeRecord { run: run.name_any().into(), node: node.into(), ..NodeRecord::default() };
    BenchmarkReport { metadata: metadata(run, node, name), spec }
}

pub fn report_name(run: &str, run_uid: &str, node: &str) -> String {
    names::hashed(&format!("{run}-{node}"), &[run_uid, node], REPORT_NAME_LENGTH)
}

pub fn pod_name(report: &str, attempt: usize) -> String {
    format!("{report}-{attempt}")
}

fn metadata(run: &BenchmarkRun, node: &str, name: String) -> ObjectMeta {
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
pub fn pod(
    run: &BenchmarkRun,
    settings: &Settings,
    node: &str,
    name: String,
    plan: &PodPlan,
    cores: u16,
) -> serde_json::Result<Pod> {
    let builder = Containers { run, settings, plan, cores };
    let install = builder.needs_install().then(|| Ok(builder.install()));
    let steps = plan.steps.iter().enumerate().map(|(index, step)| builder.step(index + 1, step));
    let mut containers: Vec<Value> = install.into_iter().chain(steps).collect::<serde_json::Result<_>>()?;
    let pull_secrets =
        run.spec.pod.image_pull_secrets.iter().map(|secret| &secret.name).chain(&settings.agent_image_pull_secrets);
    let spec = json!({
        "containers": [containers.pop()],
        "initContainers": containers,
        "volumes": builder.volumes(),
        "restartPolicy": "Never",
        "activeDeadlineSeconds": plan.deadline.as_secs().clamp(1, i32::MAX as u64),
        "terminationGracePeriodSeconds": 5,
        "affinity": affinity(node),
        "tolerations": admission::tolerations(&run.spec),
        "priorityClassName": settings.agent_priority_class,
        // The API server refuses the pod if its class disagrees, so a class that preempts cannot be set by mistake.
        "preemptionPolicy": settings.agent_priority_class.as_ref().map(|_| "Never"),
        "runtimeClassName": settings.agent_runtime_class.as_ref().filter(|_| plan.allocation.count > 0),
        "imagePullSecrets": pull_secrets.map(|name| json!({"name": name})).collect::<Vec<Value>>(),
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": {"runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "seccompProfile": {"type": "RuntimeDefault"}},
    });
    Ok(Pod { metadata: pod_metadata(run, node, name), spec: Some(serde_json::from_value(spec)?), status: None })
}

fn pod_metadata(run: &BenchmarkRun, node: &str, name: String) -> ObjectMeta {
    let mut metadata = metadata(run, node, name);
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
    let any_agent = json!({
        "labelSelector": {"matchExpressions": [{"key": names::RUN_UID_LABEL, "operator": "Exists"}]},
        "namespaceSelector": {},
        "topologyKey": "kubernetes.io/hostname",
    });
    json!({
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [this_node]}},
        "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [any_agent]},
    })
}

struct Containers<'a> {
    run: &'a BenchmarkRun,
    settings: &'a Settings,
    plan: &'a PodPlan,
    cores: u16,
}

impl Containers<'_> {
    fn needs_install(&self) -> bool {
        self.plan.steps.iter().any(|step| step.image.is_some())
    }

    fn shared_memory(&self) -> Option<Quantity> {
        resources::shared_memory(&self.run.spec, self.plan.allocation)
    }

    fn install(&self) -> Value {
        let mut container =
            self.container("install", 0, Vec::new(), vec![json!({"name": "agent", "mountPath": AGENT_FOLDER})]);
        container["args"] = json!(["install", AGENT_FOLDER]);
        container
    }

    fn step(&self, number: usize, step: &PodStep) -> serde_json::Result<Value> {
        let mut env = vec![json!({"name": transport::PLAN_VARIABLE, "value": transport::encode_plan(&step.plan)?})];
        env.extend(step.env.iter().map(variable));
        let mut mounts = vec![json!({"name": "tmp", "mountPath": "/tmp"})];
        mounts.extend(self.shared_memory().map(|_| json!({"name": "shm", "mountPath": "/dev/shm"})));
        if step.image.is_some() {
            let read_only = |name: &str, path: &str| json!({"name": name, "mountPath": path, "readOnly": true});
            mounts.push(read_only("agent", AGENT_FOLDER));
            mounts.extend(step.mounts.iter().map(|mount| read_only(&volume_name(mount), &mount.path)));
        }
        let mut container = self.container(&format!("{STEP_PREFIX}{number}"), self.plan.allocation.count, env, mounts);
        container["args"] = json!(["step"]);
        if let Some(image) = &step.image {
            container["image"] = json!(image);
            container["imagePullPolicy"] = Value::Null;
            container["command"] = json!([format!("{AGENT_FOLDER}/bench-agent")]);
            container["securityContext"]["readOnlyRootFilesystem"] = json!(false);
        }
        Ok(container)
    }

    fn container(&self, name: &str, gpus: u16, mut env: Vec<Value>, mounts: Vec<Value>) -> Value {
        if gpus == 0 {
            // CUDA base images would show every GPU to a container that asked for none.
            env.push(json!({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}));
        }
        json!({
            "name": name,
            "image": self.settings.agent_image,
            "imagePullPolicy": self.settings.agent_image_pull_policy,
            "env": env,
            "resources": resources::of_container(&self.run.spec, gpus, self.cores),
            "volumeMounts": mounts,
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true},
        })
    }

    fn volumes(&self) -> Vec<Value> {
        let mut volumes = BTreeMap::from([("tmp".to_owned(), ("emptyDir", json!({})))]);
        let in_memory = |size| ("shm".to_owned(), ("emptyDir", json!({"medium": "Memory", "sizeLimit": size})));
        volumes.extend(self.shared_memory().map(in_memory));
        volumes.extend(self.needs_install().then(|| ("agent".to_owned(), ("emptyDir", json!({})))));
        volumes.extend(self.plan.steps.iter().flat_map(|step| &step.mounts).map(|mount| {
            let source = match &mount.source {
                MountSource::Claim(name) => ("persistentVolumeClaim", json!({"claimName": name, "readOnly": true})),
                MountSource::ConfigMap(name) => ("configMap", json!({"name": name, "defaultMode": 0o555})),
            };
            (volume_name(mount), source)
        }));
        volumes.into_iter().map(|(name, (kind, source))| json!({"name": name, kind: source})).collect()
    }
}

/// Named after its source, since a pod that lists one claim twice never starts.
fn volume_name(mount: &Mount) -> String {
    let (kind, name) = match &mount.source {
        MountSource::Claim(name) => ("claim", name),
        MountSource::ConfigMap(name) => ("config", name),
    };
    names::hashed(kind, &[name], 63)
}

fn variable(Variable { name, source }: &Variable) -> Value {
    match source {
        // Kubernetes would expand `$(NAME)`.
        VariableSource::Value(value) => json!({"name": name, "value": value.replace('$', "$$")}),
        VariableSource::SecretKeyRef { name: secret, key } => {
            json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
        }
    }
}

#[cfg(test)]
mod tests {
    use assay_report::{Sharing, plan::Allocation};

    use super::*;
    use crate::{attempt::plan, run::testing::run};

    fn built(spec: Value, count: u16) -> Value {
        let run = run(spec);
        let plan = plan::resolve(&run.spec, Allocation { count, ..Allocation::default() }).unwrap();
        json!(pod(&run, &Settings::default(), "n", "p".into(), &plan, 0).unwrap())
    }

    #[test]
    fn every_step_holds_the_gpus_and_commands_run_under_the_copied_agent() {
        let command = |name| {
            let mounts = json!([{"path": "/data", "claim": "weights"}]);
            json!({"name": name, "command": {"image": "own", "args": ["a"], "format": "NcclTests", "mounts": mounts}})
        };
        let spec = &built(json!({"suite": "Quick", "benchmarks": [command("a"), command("b")]}), 8)["spec"];
        let containers: Vec<&Value> =
            ["initContainers", "containers"].iter().flat_map(|list| spec[list].as_array().unwrap()).collect();
        let each = |pointer| json!(containers.iter().map(|container| container.pointer(pointer)).collect::<Vec<_>>());
        assert_eq!(each("/name"), json!(["install", "step-1", "step-2", "step-3"]));
        assert_eq!(each("/resources/limits/nvidia.com~1gpu"), json!([null, "8", "8", "8"]));
        assert_eq!(each("/command/0"), json!([null, null, "/gpu-assay/bench-agent", "/gpu-assay/bench-agent"]));
        assert_eq!(spec["volumes"].to_string().matches("claimName").count(), 1);
    }

    #[test]
    fn a_pod_gets_what_its_run_and_the_operator_ask_for_and_no_sidecar() {
        let labels = json!({"sidecar.istio.io/inject": "true"});
        let run = run(json!({"pod": {"labels": labels, "sharedMemory": "8Gi", "imagePullSecrets": [{"name": "own"}]}}));
        let (agent_runtime_class, agent_image_pull_secrets) = (Some("nvidia".into()), vec!["agent".into()]);
        let settings = Settings { agent_runtime_class, agent_image_pull_secrets, ..Settings::default() };
        let plan = plan::resolve(&run.spec, Allocation { count: 1, ..Allocation::default() }).unwrap();
        let pod = json!(pod(&run, &settings, "n", "p".into(), &plan, 0).unwrap());
        assert_eq!(pod["metadata"]["labels"]["sidecar.istio.io/inject"], "false");
        assert_eq!(pod["metadata"]["annotations"]["linkerd.io/inject"], "disabled");
        assert_eq!(pod["spec"]["runtimeClassName"], "nvidia");
        assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "own"}, {"name": "agent"}]));
        assert_eq!(
            pod["spec"]["volumes"][0],
            json!({"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Gi"}})
        );
    }

    #[test]
    fn under_mps_nothing_is_mounted_over_the_device_plugins_shared_memory() {
        let run = run(json!({}));
        let mounts_shm = |sharing| {
            let plan = plan::resolve(&run.spec, Allocation { count: 1, sharing }).unwrap();
            json!(pod(&run, &Settings::default(), "n", "p".into(), &plan, 0).unwrap()).to_string().contains("shm")
        };
        assert_eq!([Sharing::TimeSlicing, Sharing::Mps].map(mounts_shm), [true, false]);
    }

    #[test]
    fn a_pod_with_no_gpu_sees_none_and_users_cannot_replace_its_labels() {
        let pod = built(json!({"pod": {"labels": {"team": "a", "app.kubernetes.io/managed-by": "me"}}}), 0);
        assert_eq!(pod["spec"]["containers"][0]["env"][1], json!({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}));
        assert_eq!(
            [&pod["metadata"]["labels"]["team"], &pod["metadata"]["labels"][names::MANAGED_BY.0]],
            ["a", "gpu-assay"]
        );
    }
}
