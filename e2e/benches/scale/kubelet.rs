//! One kubelet for every simulated node: it starts pods, completes them a second later, and serves their logs.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::Result;
use assay_crds::names::{ROSTER_ANNOTATION, RUN_LABEL};
use assay_report::transport::Sealed;
use axum::extract::{Path, State};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Container, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::stage::Stage;

/// A real Standard suite takes minutes, which would hide what the operator adds.
const WORK: Duration = Duration::from_secs(1);

/// The pods of a run of this name never end by themselves.
pub const ENDLESS_RUN: &str = "endless";

/// By the work that they are of: `single` and `groups` for runs whose names start so, and `standard` for all others.
#[derive(Clone, Default)]
pub struct Reports(Arc<RwLock<HashMap<&'static str, &'static [Sealed]>>>);

impl Reports {
    pub fn insert(&self, work: &'static str, reports: Vec<Sealed>) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(work, reports.leak());
    }

    fn of(&self, pod: &str) -> Option<&'static Sealed> {
        let work = ["single", "groups"].into_iter().find(|work| pod.starts_with(work)).unwrap_or("standard");
        let reports = *self.0.read().unwrap_or_else(PoisonError::into_inner).get(work)?;
        Some(&reports[BuildHasherDefault::<DefaultHasher>::default().hash_one(pod) as usize % reports.len()])
    }
}

pub struct Kubelet {
    pub port: u16,
    /// Pods wait until these are set.
    pub reports: Reports,
    /// How many pods the namespace has.
    pub pods: watch::Receiver<usize>,
}

impl Kubelet {
    pub fn start(stage: &Stage, namespace: &str) -> Result<Self> {
        let reports = Reports::default();
        let routes = axum::Router::new().route("/containerLogs/{namespace}/{pod}/{container}", axum::routing::get(log));
        let port = stage.cluster.serve_tls(routes.with_state(reports.clone()))?.port();

        let (count, pods) = watch::channel(0);
        tokio::spawn(run_pods(Api::namespaced(stage.client.clone(), namespace), reports.clone(), count));
        Ok(Self { port, reports, pods })
    }
}

async fn log(State(reports): State<Reports>, Path((_, pod, _)): Path<(String, String, String)>) -> String {
    reports.of(&pod).map(|report| format!("{}\n", report.log_line)).unwrap_or_default()
}

async fn run_pods(api: Api<Pod>, reports: Reports, count: watch::Sender<usize>) {
    let mut present = HashSet::new();
    let mut started = HashSet::new();
    let mut events = watcher::watcher(api.clone(), Default::default()).default_backoff().into_stream().boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => present.clear(),
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                present.insert(pod.name_any());
                let is_bound = pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some());
                let is_introduced = pod.annotations().contains_key(ROSTER_ANNOTATION);
                if pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0) {
                    let api = api.clone();
                    tokio::spawn(
                        async move { api.delete(&pod.name_any(), &DeleteParams::default().grace_period(0)).await },
                    );
                } else if is_bound && started.insert((pod.uid(), is_introduced)) {
                    tokio::spawn(run_pod(api.clone(), pod, is_introduced, reports.clone()));
                }
            }
            Ok(Event::Delete(pod)) => drop(present.remove(&pod.name_any())),
            Ok(Event::InitDone) | Err(_) => {}
        }
        count.send_replace(present.len());
    }
}

/// A member of a group comes here twice: to start, and to work once it has its roster.
async fn run_pod(api: Api<Pod>, pod: Pod, is_introduced: bool, reports: Reports) {
    let started = Timestamp::now().to_string();
    if !is_introduced {
        set_status(&api, &pod, "Running", json!({"running": {"startedAt": started}})).await;
    }
    let is_member = pod.spec.iter().flat_map(|spec| &spec.init_containers).flatten().any(|it| it.name == "enrol");
    if (is_member && !is_introduced) || pod.labels().get(RUN_LABEL).is_some_and(|run| run == ENDLESS_RUN) {
        return;
    }
    let message = loop {
        tokio::time::sleep(WORK).await;
        if let Some(report) = reports.of(&pod.name_any()) {
            break &report.termination_message;
        }
    };
    let ended = json!({"exitCode": 0, "reason": "Completed", "message": message, "startedAt": started, "finishedAt": Timestamp::now().to_string()});
    set_status(&api, &pod, "Succeeded", json!({"terminated": ended})).await;
}

async fn set_status(api: &Api<Pod>, pod: &Pod, phase: &str, state: Value) {
    let patch = Patch::Merge(status(pod, phase, &state));
    while let Err(error) = api.patch_status(&pod.name_any(), &Default::default(), &patch).await {
        if matches!(&error, kube::Error::Api(status) if status.code == 404) {
            return;
        }
        eprintln!("the simulated kubelet tries again: {error}");
        tokio::time::sleep(WORK).await;
    }
}

/// A patch that gives a pod the status that a kubelet would, with every container in `state`.
pub fn status(pod: &Pod, phase: &str, state: &Value) -> Value {
    let now = Timestamp::now().to_string();
    let running = phase == "Running";
    let condition = |type_: &str| {
        let holds = running || !type_.ends_with("Ready");
        json!({"type": type_, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now})
    };
    let status_of = |container: &Container, state: &Value| {
        json!({
            "name": container.name,
            "image": container.image,
            "imageID": format!("example.com/image@sha256:{:064}", 0),
            "containerID": format!("containerd://{:064}", 0),
            "ready": running,
            "restartCount": 0,
            "state": state,
        })
    };
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| status_of(container, state));
    let enrolled = json!({"terminated": {"exitCode": 0, "message": format!("{:088}", 0)}});
    let first = pod.spec.iter().flat_map(|spec| &spec.init_containers).flatten().map(|it| status_of(it, &enrolled));
    json!({"status": {
        "podIP": "10.202.0.1",
        "initContainerStatuses": first.collect::<Vec<_>>(),
        "phase": phase,
        "conditions": (["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition)),
        "containerStatuses": containers.collect::<Vec<_>>(),
    }})
}
