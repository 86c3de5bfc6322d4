//! What the operator keeps of a pod that has a run's label. Any tenant can make one, so each part has a bound.

mod state;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashSet},
    net::IpAddr,
    sync::Arc,
};

use assay_crds::{benchmark_run::Resources, names};
use assay_pods::steps::{ENROL, STEP_PREFIX, step_name};
use assay_report::{Label, Text, roster::Roster};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Container, Pod, PodStatus},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::ResourceExt;
pub use state::{Awaited, PodState};
use state::{statuses, terminated};

use super::Owner;
use crate::runtime::{cache::View, read::Keep, watch::Quota};

/// More than a plan can have, so that a step that was added shows.
const MAX_STEPS: usize = assay_pods::steps::MAX_STEPS + 1;
const MAX_RESOURCES: usize = 24;

const CONTAINER: Keep = Keep::Only(&[("name", Keep::All), ("image", Keep::All), ("resources", Keep::All)]);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentPod {
    pub name: String,
    pub uid: String,
    pub owner: Owner,
    /// The node that it is bound to.
    pub node: Option<String>,
    /// When it should be gone, if it is being deleted.
    pub gone_by: Option<Timestamp>,
    pub state: PodState,
    /// What it waits for, if only an event or Kueue can say why that takes long.
    pub awaits: Option<Awaited>,
    /// Whether its steps are over, so that it is in no other pod's way.
    pub has_stopped: bool,
    /// How many of its containers are steps, numbered from 1 with no gap.
    pub step_count: usize,
    pub finished_steps: Box<[FinishedStep]>,
    /// Those of its steps, once one has finished.
    pub resources: Resources,
    /// The container that is running, or that failed.
    pub current_container: Option<String>,
    /// The exit code of the container that failed.
    pub exit_code: Option<i32>,
    /// For a member of a group, once it has made its key.
    pub enrolment: Option<Box<Enrolment>>,
    /// When it was given its group's roster.
    pub introduced_at: Option<Timestamp>,
    /// Whether that makes it the coordinator of a fabric check.
    pub coordinates: bool,
}

/// What the other members of a group must know of a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Enrolment {
    pub address: IpAddr,
    pub key: String,
}

/// A step that exited with 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FinishedStep {
    pub image: Text,
    pub image_id: Text,
    pub termination_message: Label,
}

impl View for AgentPod {
    type Source = Pod;

    const FIELDS: Keep = Keep::Only(&[
        ("metadata", Keep::METADATA),
        (
            "spec",
            Keep::Only(&[
                ("nodeName", Keep::All),
                ("initContainers", CONTAINER),
                ("containers", CONTAINER),
                ("schedulingGates", Keep::All),
                ("resourceClaims", Keep::All),
            ]),
        ),
        ("status", Keep::All),
    ]);
    const QUOTA: Quota = Quota::Objects(10_000);

    fn of(pod: Pod) -> Self {
        let name = pod.name_any();
        let owner = Owner::of(&pod);
        let roster = pod.annotations().get(names::ROSTER_ANNOTATION).and_then(|json| serde_json::from_str(json).ok());
        let spec = pod.spec.unwrap_or_default();
        let status = pod.status.unwrap_or_default();
        let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
        let numbered =
            containers.filter(|container| container.name.starts_with(STEP_PREFIX)).take(MAX_STEPS).enumerate();
        let steps: Vec<&Container> =
            numbered.map_while(|(index, step)| (step.name == step_name(index)).then_some(step)).collect();
        let finished_steps: Box<[FinishedStep]> = steps.iter().map_while(|step| finished(step, &status)).collect();
        // By its steps and not by its phase, since a webhook may have added a container that never ends.
        let has_succeeded = !steps.is_empty() && finished_steps.len() == steps.len();
        let current = state::current(&status);
        Self {
            name,
            owner,
            state: if has_succeeded { PodState::Succeeded } else { state::unfinished(&pod.metadata, &spec, &status) },
            awaits: state::awaited(&spec, &status),
            has_stopped: has_succeeded || matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
            step_count: steps.len(),
            resources: steps
                .first()
                .filter(|_| !finished_steps.is_empty())
                .map(|step| resources(step))
                .unwrap_or_default(),
            finished_steps,
            current_container: current.map(|status| status.name.clone()),
            exit_code: current.and_then(terminated).map(|ended| ended.exit_code),
            enrolment: enrolment(&status).map(Box::new),
            introduced_at: roster.as_ref().map(|Roster { at, .. }| *at),
            coordinates: roster.is_some_and(|roster| !roster.admitted.is_empty()),
            node: spec.node_name,
            gone_by: pod.metadata.deletion_timestamp.map(|time| time.0),
            uid: pod.metadata.uid.unwrap_or_default(),
        }
    }

    /// The bounds still allow tens of kilobytes for a pod whose steps have finished.
    fn weight(pod: &Pod) -> usize {
        let view = Self::of(pod.clone());
        let resources = view.resources.requests.keys().chain(view.resources.limits.keys()).map(|name| name.len() + 64);
        let steps = view.finished_steps.iter().map(|step| step.image.len() + step.image_id.len() + 128);
        1 + resources.chain(steps).sum::<usize>() / 2048
    }

    fn group(&self) -> &str {
        &self.owner.group
    }
}

impl AgentPod {
    pub fn is_measuring(&self) -> bool {
        matches!(self.state, PodState::Placed { .. })
            && self.current_container.as_ref().is_some_and(|name| name.starts_with(STEP_PREFIX))
    }

    /// Whether it has its key, and has come to its first step.
    pub fn is_ready_to_meet(&self) -> bool {
        self.enrolment.is_some() && (self.is_measuring() || !self.finished_steps.is_empty())
    }

    /// Whether it is on a node, and may still be working there.
    pub fn occupies_its_node(&self) -> bool {
        self.node.is_some() && !self.has_stopped
    }
}

fn finished(step: &Container, pod: &PodStatus) -> Option<FinishedStep> {
    let status = statuses(pod).find(|status| status.name == step.name)?;
    let ended = terminated(status).filter(|ended| ended.exit_code == 0)?;
    Some(FinishedStep {
        image: cut(step.image.as_deref().unwrap_or_default()),
        image_id: cut(&status.image_id),
        termination_message: cut(ended.message.as_deref().unwrap_or_default().trim()),
    })
}

fn enrolment(pod: &PodStatus) -> Option<Enrolment> {
    let ended = terminated(statuses(pod).find(|status| status.name == ENROL)?).filter(|ended| ended.exit_code == 0)?;
    let key = cut::<128>(ended.message.as_deref()?.trim()).to_string();
    Some(Enrolment { address: pod.pod_ip.as_ref()?.parse().ok()?, key })
}

/// `Text` keeps the room of what it was cut from.
fn cut<const MAX: usize>(text: &str) -> Text<MAX> {
    text[..text.floor_char_boundary(MAX)].into()
}

fn resources(step: &Container) -> Resources {
    let bounded = |amounts: &Option<BTreeMap<String, Quantity>>| {
        let plausible = amounts.iter().flatten().filter(|(_, amount)| amount.0.len() <= 32);
        plausible.take(MAX_RESOURCES).map(|(name, amount)| (name.clone(), amount.clone())).collect()
    };
    let all = step.resources.as_ref();
    all.map(|all| Resources { requests: bounded(&all.requests), limits: bounded(&all.limits) }).unwrap_or_default()
}

/// The UIDs of those that may still be working on a node.
pub fn occupying<'a>(pods: impl IntoIterator<Item = &'a Arc<AgentPod>>) -> HashSet<&'a str> {
    pods.into_iter().filter(|pod| pod.occupies_its_node()).map(|pod| pod.uid.as_str()).collect()
}
