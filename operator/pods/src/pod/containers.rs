//! A pod's containers and volumes.

use std::collections::BTreeMap;

use assay_crds::{BenchmarkRun, names};
use assay_report::{
    plan::{Mount, MountSource, Variable, VariableSource},
    transport,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::{Value, json};

use crate::{
    Settings,
    plan::PodPlan,
    resources,
    steps::{ENROL, PodStep, step_name},
};

/// Where a step in the user's image finds the agent, and a member of a group its key.
pub const AGENT_FOLDER: &str = "/gpu-assay";

pub struct Containers<'a> {
    pub run: &'a BenchmarkRun,
    pub settings: &'a Settings,
    pub plan: &'a PodPlan,
    pub cores: u16,
    /// The pod's claims of GPUs. With none, it asks a device plugin.
    pub claims: &'a [String],
}

impl Containers<'_> {
    pub fn needs_install(&self) -> bool {
        self.plan.spans_nodes() || self.plan.steps.iter().any(|step| step.image.is_some())
    }

    fn shared_memory(&self) -> Option<Quantity> {
        resources::shared_memory(&self.run.spec, self.plan.allocation)
    }

    pub fn install(&self) -> Value {
        let task = if self.plan.spans_nodes() { ENROL } else { "install" };
        let mut container =
            self.container(task, 0, Vec::new(), vec![json!({"name": "agent", "mountPath": AGENT_FOLDER})]);
        container["args"] = json!([task, AGENT_FOLDER]);
        container
    }

    pub fn step(&self, index: usize, step: &PodStep) -> serde_json::Result<Value> {
        let mut env = vec![json!({"name": transport::PLAN_VARIABLE, "value": transport::encode_plan(&step.plan)?})];
        env.extend(step.env.iter().map(variable));
        let mut mounts = vec![json!({"name": "tmp", "mountPath": "/tmp"})];
        mounts.extend(self.shared_memory().map(|_| json!({"name": "shm", "mountPath": "/dev/shm"})));
        if step.image.is_some() || self.plan.spans_nodes() {
            let read_only = |name: &str, path: &str| json!({"name": name, "mountPath": path, "readOnly": true});
            mounts.push(read_only("agent", AGENT_FOLDER));
            mounts.extend(step.mounts.iter().map(|mount| read_only(&volume_name(mount), &mount.path)));
        }
        let mut container = self.container(&step_name(index), self.plan.allocation.count, env, mounts);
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
        let mut resources = json!(resources::of_container(self.settings.resources_of(&self.run.spec), self.cores));
        match self.claims {
            _ if gpus == 0 => {}
            [] => resources["limits"][&self.run.spec.gpus.resource] = json!(gpus.to_string()),
            claims => resources["claims"] = claims.iter().map(|name| json!({"name": name})).collect(),
        }
        json!({
            "name": name,
            "image": self.settings.agent_image,
            "imagePullPolicy": self.settings.agent_image_pull_policy,
            "env": env,
            "resources": resources,
            "volumeMounts": mounts,
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true},
        })
    }

    pub fn volumes(&self) -> Vec<Value> {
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

/// Kubernetes would expand `$(NAME)`.
pub fn literal(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value.replace('$', "$$")})
}

fn variable(Variable { name, source }: &Variable) -> Value {
    match source {
        VariableSource::Value(value) => literal(name, value),
        VariableSource::SecretKeyRef { name: secret, key } => {
            json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
        }
    }
}
