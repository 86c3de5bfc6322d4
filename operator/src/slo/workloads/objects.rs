//! Pods and Jobs with only the fields that counting needs.

use std::collections::BTreeMap;

use assay_crds::{BenchmarkRun, tenant_slo::FailureCause};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::{batch, core},
    apimachinery::pkg::apis::meta::v1::{OwnerReference, Time},
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde::{Deserialize, de::IgnoredAny};

use crate::runtime::read::Keep::{self, All, Only};

/// How long a busy Job controller may take to mark a Job that was created suspended.
const FIRST_SUSPENSION: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = core::v1::Pod)]
pub struct Pod {
    metadata: ObjectMeta,
    spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = batch::v1::Job)]
pub struct Job {
    metadata: ObjectMeta,
    spec: JobSpec,
    #[serde(default)]
    status: JobStatus,
}

macro_rules! slim {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        struct $name { $($field: $type),* }
    )*};
}

slim! {
    PodSpec { node_name: Option<String>, containers: Vec<Container>, init_containers: Vec<Container> }
    Container { resources: Resources }
    Resources { limits: BTreeMap<String, String> }
    PodStatus {
        phase: String, reason: String, conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>, init_container_statuses: Vec<ContainerStatus>
    }
    ContainerStatus { state: ContainerState, last_state: ContainerState }
    ContainerState { terminated: Terminated }
    Terminated { reason: String }
    Condition { r#type: String, status: String, reason: String, last_transition_time: Option<Time> }
    JobSpec { parallelism: Option<usize>, completions: Option<usize>, suspend: bool, template: Template }
    Template { spec: PodSpec }
    JobStatus { conditions: Vec<Condition>, succeeded: u32, failed: u32, start_time: Option<IgnoredAny> }
}

// The same fields again, so that what else an object holds does not count against the limit on its size.
const POD_SPEC: Keep = Only(&[("nodeName", All), ("containers", CONTAINER), ("initContainers", CONTAINER)]);
const CONTAINER: Keep = Only(&[("resources", Only(&[("limits", All)]))]);
const POD_STATUS: Keep = Only(&[
    ("phase", All),
    ("reason", All),
    ("conditions", CONDITION),
    ("containerStatuses", CONTAINER_STATUS),
    ("initContainerStatuses", CONTAINER_STATUS),
]);
const CONTAINER_STATUS: Keep = Only(&[("state", CONTAINER_STATE), ("lastState", CONTAINER_STATE)]);
const CONTAINER_STATE: Keep = Only(&[("terminated", Only(&[("reason", All)]))]);
const CONDITION: Keep = Only(&[("type", All), ("status", All), ("reason", All), ("lastTransitionTime", All)]);
const JOB_SPEC: Keep =
    Only(&[("parallelism", All), ("completions", All), ("suspend", All), ("template", Only(&[("spec", POD_SPEC)]))]);
const JOB_STATUS: Keep = Only(&[("conditions", CONDITION), ("succeeded", All), ("failed", All), ("startTime", All)]);

/// What is known of a tenant's pod that asks for GPUs.
#[derive(Debug)]
pub struct PodFacts {
    pub uid: String,
    pub namespace: String,
    pub job_uid: Option<String>,
    pub created: Timestamp,
    pub scheduled: Option<Timestamp>,
    /// Its node and how many GPUs it holds there, from its placement until it ends.
    pub holding: Option<(String, u32)>,
    pub running: bool,
    pub failed: bool,
    /// What this pod would contribute if its Job failed.
    pub failure: Option<FailureCause>,
}

/// What is known of a Job that asks for GPUs.
#[derive(Debug)]
pub struct JobFacts {
    pub uid: String,
    pub namespace: String,
    pub created: Timestamp,
    /// How many pods make a full set.
    pub full_set: usize,
    /// Whether its present pods may not be its first.
    pub has_run: bool,
    pub end: Option<(Timestamp, JobEnd)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobEnd {
    Complete,
    PastDeadline,
    /// The cause is with its pods.
    Failed,
}

impl Pod {
    pub const FIELDS: Keep = Only(&[("metadata", Keep::METADATA), ("spec", POD_SPEC), ("status", POD_STATUS)]);

    pub fn asks_for(&self, gpus: &[String]) -> bool {
        self.spec.gpus(gpus) > 0
    }

    pub fn facts(self, gpus: &[String]) -> Option<PodFacts> {
        let count = self.spec.gpus(gpus);
        if count == 0 || self.controller::<BenchmarkRun>().is_some() {
            return None;
        }
        let created = self.creation_timestamp()?.0;
        // A pod that names its node has no such condition until the kubelet has seen it.
        let scheduled = holding(&self.status.conditions, "PodScheduled").and_then(Condition::since).unwrap_or(created);
        let ended = matches!(self.status.phase.as_str(), "Succeeded" | "Failed");
        Some(PodFacts {
            job_uid: self.controller::<Job>(),
            created,
            scheduled: self.spec.node_name.as_ref().map(|_| scheduled),
            holding: self.spec.node_name.clone().filter(|_| !ended).map(|node| (node, count)),
            running: self.status.phase == "Running",
            failed: self.status.phase == "Failed",
            failure: self.failure(),
            uid: self.metadata.uid?,
            namespace: self.metadata.namespace?,
        })
    }

    fn controller<K: Resource<DynamicType = ()>>(&self) -> Option<String> {
        let is_it = |owner: &&OwnerReference| owner.kind == K::kind(&()) && owner.api_version == K::api_version(&());
        self.owner_references().iter().find(is_it).map(|owner| owner.uid.clone())
    }

    fn failure(&self) -> Option<FailureCause> {
        let status = &self.status;
        let containers = status.container_statuses.iter().chain(&status.init_container_statuses);
        if status.phase == "Succeeded" {
            None
        } else if holding(&status.conditions, "DisruptionTarget").is_some() {
            Some(FailureCause::Preemption)
        } else if containers.flat_map(|it| [&it.state, &it.last_state]).any(|it| it.terminated.reason == "OOMKilled") {
            Some(FailureCause::Oom)
        } else if status.reason == "DeadlineExceeded" {
            Some(FailureCause::Deadline)
        } else {
            // A failing Job deletes its other pods, which says nothing about why it fails.
            (status.phase == "Failed" && self.metadata.deletion_timestamp.is_none()).then_some(FailureCause::Other)
        }
    }
}

impl Job {
    pub const FIELDS: Keep = Only(&[("metadata", Keep::METADATA), ("spec", JOB_SPEC), ("status", JOB_STATUS)]);

    pub fn asks_for(&self, gpus: &[String]) -> bool {
        self.spec.template.spec.gpus(gpus) > 0
    }

    pub fn facts(self, gpus: &[String]) -> Option<JobFacts> {
        let Self { metadata, spec, status } = self;
        let end =
            |type_: &str| holding(&status.conditions, type_).and_then(|it| Some((it.since()?, it.reason.as_str())));
        let failed =
            |(at, reason)| (at, if reason == "DeadlineExceeded" { JobEnd::PastDeadline } else { JobEnd::Failed });
        let created = metadata.creation_timestamp?.0;
        // Kueue clears the start time of a Job that it evicts, but the condition is dated anew.
        let suspended = holding(&status.conditions, "Suspended").and_then(Condition::since);
        let suspended_again = suspended.is_some_and(|at| at.duration_since(created) > FIRST_SUSPENSION)
            || (spec.suspend && status.start_time.is_some());
        (spec.template.spec.gpus(gpus) > 0).then_some(JobFacts {
            uid: metadata.uid?,
            namespace: metadata.namespace?,
            created,
            full_set: spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(usize::MAX)).max(1),
            has_run: status.succeeded + status.failed > 0 || suspended_again,
            end: end("Failed").map(failed).or(end("Complete").map(|(at, _)| (at, JobEnd::Complete))),
        })
    }
}

impl PodSpec {
    /// An extended resource must be given as a limit. Init containers run in turn, and before the others.
    fn gpus(&self, prefixes: &[String]) -> u32 {
        let of = |container: &Container| {
            let limits = container.resources.limits.iter();
            let gpus = limits.filter(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix)));
            // Only a thousand and more are written with a suffix, and no node has that many.
            gpus.map(|(_, amount)| amount.parse::<u16>().unwrap_or(1000)).fold(0, u16::saturating_add)
        };
        let running = self.containers.iter().map(of).fold(0, u16::saturating_add);
        self.init_containers.iter().map(of).fold(running, u16::max).into()
    }
}

impl Condition {
    fn since(&self) -> Option<Timestamp> {
        Some(self.last_transition_time.as_ref()?.0)
    }
}

fn holding<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.r#type == type_ && condition.status == "True")
}
