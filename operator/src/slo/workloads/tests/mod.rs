//! Stories of workloads, told to a tracker whose tenant has a 60-second threshold. Times are seconds.

mod evictions;
mod gpus;
mod jobs;
mod kueue;
mod owners;
mod recordings;
mod watches;

use kube::{api::DynamicObject, runtime::watcher::Event};
use serde_json::{Value, json};

use super::{export::Scrape, kinds::KINDS, *};
use crate::runtime::{read, watch::Change};

const ONE_MISS: [&str; 1] = ["Missed=1"];
const NOTHING: [&str; 0] = [];

struct Story {
    tracker: Tracker,
    slo: TenantSLO,
    verdict: Option<Recorded>,
    now: i64,
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn merged(mut object: Value, patch: Value) -> Value {
    match (&mut object, patch) {
        (Value::Object(fields), Value::Object(patch)) => {
            for (name, value) in patch {
                let old = fields.remove(&name).unwrap_or_default();
                fields.insert(name, merged(old, value));
            }
            object
        }
        (_, patch) => patch,
    }
}

/// `kind` is as in `batch/v1/Job`. The name is also its UID.
fn object(kind: &str, name: &str, created: i64, spec: Value) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    let metadata = json!({"name": name, "uid": name, "namespace": "a", "creationTimestamp": at(created)});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn template(limits: Value) -> Value {
    json!({"spec": {"containers": [{"resources": {"limits": limits}}]}})
}

fn gpu() -> Value {
    template(json!({"nvidia.com/gpu": "1"}))
}

fn lone_pod(name: &str, created: i64) -> Value {
    object("v1/Pod", name, created, gpu()["spec"].clone())
}

fn owned(object: Value, owner: &Value) -> Value {
    let name = &owner["metadata"]["name"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": name});
    merged(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

/// Scheduled as soon as it was made.
fn pod_of(owner: &Value, name: &str, created: i64) -> Value {
    scheduled(owned(lone_pod(name, created), owner), created)
}

fn job_pod(name: &str, created: i64) -> Value {
    pod_of(&job(0, json!({})), name, created)
}

fn job(created: i64, spec: Value) -> Value {
    object("batch/v1/Job", "j", created, merged(json!({"template": gpu()}), spec))
}

fn status(object: Value, status: Value) -> Value {
    merged(object, json!({"status": status}))
}

/// Adds a condition, which is false if its name starts with `!`. Its message is its reason's.
fn with(object: Value, condition: &str, reason: &str, second: i64) -> Value {
    let holds = if condition.starts_with('!') { "False" } else { "True" };
    let mut all = object["status"]["conditions"].as_array().cloned().unwrap_or_default();
    all.push(json!({
        "type": condition.trim_start_matches('!'), "status": holds, "lastTransitionTime": at(second),
        "reason": reason, "message": format!("about {reason}"),
    }));
    status(object, json!({"conditions": all}))
}

fn bound(pod: Value, second: i64) -> Value {
    with(merged(pod, json!({"spec": {"nodeName": "n"}})), "PodScheduled", "", second)
}

fn scheduled(pod: Value, second: i64) -> Value {
    status(bound(pod, second), json!({"startTime": at(second)}))
}

fn failed(pod: Value, reason: &str) -> Value {
    status(pod, json!({"phase": "Failed", "containerStatuses": [{"state": {"terminated": {"reason": reason}}}]}))
}

fn suspended(owner: Value) -> Value {
    merged(owner, json!({"spec": {"suspend": true}}))
}

fn kind_named(name: &str) -> usize {
    KINDS.iter().position(|kind| kind.name() == name).unwrap()
}

fn gpus() -> Gpus {
    Gpus { prefixes: vec!["nvidia.com/gpu".into()], classes: vec!["gpu.nvidia.com".into()] }
}

impl Story {
    /// An operator that starts at `now`, finds these objects, and has been scraped a few times.
    fn starting(now: i64, objects: &[Value]) -> Self {
        Self::with_threshold("60s", now, objects)
    }

    fn with_threshold(threshold: &str, now: i64, objects: &[Value]) -> Self {
        let objectives = json!([
            {"name": "queue", "target": 99, "queueTime": {"threshold": threshold}},
            {"name": "jobs", "target": 99, "jobCompletion": {}},
            {"name": "nodes", "target": 99, "nodeHealth": {"maxAge": "100s"}},
            {"name": "evictions", "target": 99, "preemption": {}},
        ]);
        let slo = json!({"metadata": {"namespace": "a"}, "spec": {"objectives": objectives}});
        let mut story =
            Self { tracker: Tracker::default(), slo: serde_json::from_value(slo).unwrap(), verdict: None, now };
        story.list(objects).until(now);
        (0..3).for_each(|_| assert_eq!(story.counted(), NOTHING));
        story
    }

    fn list(&mut self, objects: &[Value]) -> &mut Self {
        self.all(|| Change::Event(Event::Init));
        objects.iter().for_each(|object| _ = self.see(object.clone()));
        self.all(|| Change::Event(Event::InitDone))
    }

    fn all(&mut self, change: fn() -> Change<DynamicObject>) -> &mut Self {
        (0..KINDS.len()).for_each(|kind| _ = self.tell(kind, change()));
        self
    }

    fn tell(&mut self, kind: usize, change: Change<DynamicObject>) -> &mut Self {
        self.tracker.on(kind, change, &gpus(), at(self.now));
        self
    }

    fn send(&mut self, object: &Value, event: fn(DynamicObject) -> Event<DynamicObject>) -> &mut Self {
        let is_it = |kind: &&kinds::Kind| {
            object["kind"] == kind.kind && object["apiVersion"] == kind.api().resource(kind.versions[0]).api_version
        };
        let kind = KINDS.iter().position(is_it).unwrap();
        let object = read::decode(object.to_string().as_bytes(), KINDS[kind].fields, |_| true).unwrap().object;
        self.tell(kind, Change::Event(event(object)))
    }

    fn see(&mut self, object: Value) -> &mut Self {
        self.send(&object, Event::Apply)
    }

    fn delete(&mut self, object: Value) -> &mut Self {
        self.send(&object, Event::Delete)
    }

    fn until(&mut self, second: i64) -> &mut Self {
        for now in self.now..=second {
            self.tracker.meters.keep_for([&self.slo].into_iter(), at(now));
            self.tracker.tick(|_| self.verdict, at(now));
        }
        self.now = second;
        self
    }

    fn scrape(&mut self) -> Scrape {
        Scrape::of(&mut self.tracker, at(self.now))
    }

    /// The waits and outcomes that are not 0, as `result=count`.
    fn counted(&mut self) -> Vec<String> {
        let scrape = self.scrape();
        moved(scrape.waits.iter().chain(&scrape.jobs))
    }

    /// Each eviction, and after a slash the workloads that ended.
    fn evictions(&mut self) -> String {
        let scrape = self.scrape();
        format!("{}/{}", moved(&scrape.evictions).join(" "), moved(&scrape.ended).join(" "))
    }

    fn shown(&self) -> Shown {
        Digest::of(&self.tracker, at(self.now)).shown(&self.slo)
    }

    /// Each as `workload since reason`.
    fn waiting(&self) -> Vec<String> {
        notes(&self.shown().queue.map(|queue| queue.longest).unwrap_or_default())
    }
}

fn notes(notes: &[assay_crds::tenant_slo::WorkloadNote]) -> Vec<String> {
    notes.iter().map(|note| format!("{} {} {}", note.workload, note.at.0.as_second(), note.reason)).collect()
}

fn moved<'a>(series: impl IntoIterator<Item = &'a (Vec<(&'static str, String)>, u64)>) -> Vec<String> {
    let moved = series.into_iter().filter(|(_, count)| *count > 0);
    moved.map(|(labels, count)| format!("{}={count}", labels.last().unwrap().1)).collect()
}
