//! What the operator keeps of an agent pod: where it stands, read once from Kubernetes' many ways of saying so.

use assay_crds::{
    benchmark_run::Resources,
    outcome::{Outcome, Reason},
};
use assay_report::transport::PLAN_VARIABLE;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, ContainerStatus, Pod, PodCondition, PodStatus};
use kube::ResourceExt;

use super::Owner;
use crate::runtime::cache::View;

/// Starts the name of each container that gives a report.
pub const STEP_PREFIX: &str = "step-";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentPod {
    pub name: String,
    pub uid: String,
    pub owner: Owner,
    pub terminating: bool,
    /// When it should be gone, if it is being deleted.
    pub gone_by: Option<Timestamp>,
    pub state: PodState,
    /// How long it may take on its node.
    pub deadline_seconds: i64,
    pub resources: Resources,
    pub step_count: usize,
    pub finished_steps: Vec<FinishedStep>,
    /// The container that is running, or that failed.
    pub current_container: Option<String>,
    /// The exit code of the container that failed.
    pub exit_code: Option<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodState {
    /// With the scheduler's reason, once it has given one.
    Unscheduled(Option<String>),
    /// On its node, whatever its phase: a pod stays Pending while init containers measure.
    Placed {
        since: Timestamp,
    },
    Succeeded,
    /// It will give no further report.
    Broken(Outcome),
}

impl Default for PodState {
    fn default() -> Self {
        Self::Unscheduled(None)
    }
}

/// A step that exited with 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FinishedStep {
    pub container: String,
    pub image: String,
    pub image_id: String,
    /// As it was handed to the container.
    pub plan: String,
    pub termination_message: String,
}

impl View for AgentPod {
    type Source = Pod;

    fn of(pod: Pod) -> Self {
        let (name, uid, owner) = (pod.name_any(), pod.uid().unwrap_or_default(), Owner::of(&pod));
        let (spec, status) = (pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
        let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
        let steps: Vec<&Container> = containers.filter(|container| container.name.starts_with(STEP_PREFIX)).collect();
        let resources = steps.first().and_then(|step| step.resources.clone()).unwrap_or_default();
        let terminating = pod.metadata.deletion_timestamp.is_some();
        let finished_steps: Vec<FinishedStep> = steps.iter().map_while(|step| finished(step, &status)).collect();
        let failed = statuses(&status).find(|status| terminated(status).is_some_and(|ended| ended.exit_code != 0));
        let running =
            statuses(&status).find(|status| status.state.as_ref().is_some_and(|state| state.running.is_some()));
        // By its steps and not by its phase, since a webhook may have added a container that never ends.
        let state = if !steps.is_empty() && finished_steps.len() == steps.len() {
            PodState::Succeeded
        } else if let Some(fault) = fault(&status, terminating, failed.or(running)) {
            PodState::Broken(fault)
        } else {
            placement(&status, spec.node_name.is_some(), pod.metadata.creation_timestamp.map(|time| time.0))
        };
        Self {
            name,
            uid,
            owner,
            terminating,
            gone_by: pod.metadata.deletion_timestamp.map(|time| time.0),
            state,
            deadline_seconds: spec.active_deadline_seconds.unwrap_or_default(),
            resources: Resources {
                requests: resources.requests.unwrap_or_default(),
                limits: resources.limits.unwrap_or_default(),
            },
            step_count: steps.len(),
            finished_steps,
            current_container: failed.or(running).map(|status| status.name.clone()),
            exit_code: failed.and_then(terminated).map(|ended| ended.exit_code),
        }
    }

    fn group(&self) -> &str {
        &self.owner.group
    }
}

impl AgentPod {
    pub fn is_placed(&self) -> bool {
        !matches!(self.state, PodState::Unscheduled(_))
    }

    pub fn is_measuring(&self) -> bool {
        matches!(self.state, PodState::Placed { .. })
            && self.current_container.as_ref().is_some_and(|name| name.starts_with(STEP_PREFIX))
    }
}

fn statuses(pod: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    pod.init_container_statuses.iter().chain(&pod.container_statuses).flatten()
}

fn terminated(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.state.as_ref()?.terminated.as_ref()
}

fn condition<'a>(pod: &'a PodStatus, type_: &str) -> Option<&'a PodCondition> {
    pod.conditions.iter().flatten().find(|condition| condition.type_ == type_)
}

fn finished(step: &Container, pod: &PodStatus) -> Option<FinishedStep> {
    let status = statuses(pod).find(|status| status.name == step.name)?;
    let ended = terminated(status).filter(|ended| ended.exit_code == 0)?;
    let plan = step.env.iter().flatten().find(|variable| variable.name == PLAN_VARIABLE);
    Some(FinishedStep {
        container: step.name.clone(),
        image: step.image.clone().unwrap_or_default(),
        image_id: status.image_id.clone(),
        plan: plan.and_then(|variable| variable.value.clone()).unwrap_or_default(),
        termination_message: ended.message.clone().unwrap_or_default(),
    })
}

fn placement(pod: &PodStatus, bound: bool, created: Option<Timestamp>) -> PodState {
    let scheduled = condition(pod, "PodScheduled");
    if bound {
        let since = scheduled.and_then(|condition| Some(condition.last_transition_time.as_ref()?.0));
        PodState::Placed { since: since.or(created).unwrap_or_default() }
    } else {
        PodState::Unscheduled(scheduled.and_then(|condition| condition.message.clone()))
    }
}

/// The outermost cause comes first: an evicted pod's containers fail too.
fn fault(pod: &PodStatus, terminating: bool, current: Option<&ContainerStatus>) -> Option<Outcome> {
    let fault = |reason: Reason, message: String| Some(Outcome::no_verdict(reason, message));
    let words = |reason: &Option<String>, message: &Option<String>| {
        [reason, message].into_iter().flatten().map(String::as_str).collect::<Vec<&str>>().join(": ")
    };
    if pod.reason.as_deref() == Some("DeadlineExceeded") {
        let stage = current.map_or("before a step could start".to_owned(), |current| format!("in {}", current.name));
        return fault(Reason::PodTimedOut, format!("the pod reached timeouts.perNode {stage}."));
    }
    if let Some(disruption) = condition(pod, "DisruptionTarget").filter(|condition| condition.status == "True") {
        return fault(
            Reason::PodLost,
            format!("the pod was stopped: {}", words(&disruption.reason, &disruption.message)),
        );
    }
    if terminating {
        return fault(Reason::PodLost, "the pod was deleted before it finished.".to_owned());
    }
    let has_failed = pod.phase.as_deref() == Some("Failed");
    if has_failed && pod.reason.is_some() {
        let reason = if pod.reason.as_deref() == Some("Evicted") { Reason::PodLost } else { Reason::PodRejected };
        return fault(reason, format!("the kubelet ended the pod: {}", words(&pod.reason, &pod.message)));
    }
    if let Some((name, ended)) = current.and_then(|current| Some((&current.name, terminated(current)?))) {
        let reason = match ended.reason.as_deref() {
            Some("StartError" | "ContainerCannotRun") => Reason::StartFailed,
            Some("ContainerStatusUnknown" | "Unknown") => Reason::PodLost,
            _ => Reason::AgentFailed,
        };
        return fault(
            reason,
            format!("{name} exited with {} ({}).", ended.exit_code, words(&ended.reason, &ended.message)),
        );
    }
    let stuck = statuses(pod).find_map(|status| {
        let waiting = status.state.as_ref()?.waiting.as_ref()?;
        let reason = match waiting.reason.as_deref()? {
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => Reason::ImageUnavailable,
            "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => Reason::StartFailed,
            _ => return None,
        };
        fault(
            reason,
            format!("{} cannot start from {}: {}", status.name, status.image, words(&waiting.reason, &waiting.message)),
        )
    });
    stuck.or_else(|| has_failed.then(|| Outcome::no_verdict(Reason::PodLost, "the pod failed, and gave no cause.")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(status: Value) -> AgentPod {
        let spec = json!({
            "nodeName": "n",
            "initContainers": [{"name": "install"}, {"name": "step-1"}],
            "containers": [{"name": "step-2"}, {"name": "injected"}],
        });
        AgentPod::of(serde_json::from_value(json!({"spec": spec, "status": status})).unwrap())
    }

    fn container(name: &str, state: Value) -> Value {
        json!({"name": name, "image": "i", "imageID": "", "ready": false, "restartCount": 0, "state": state})
    }

    fn exited(name: &str, code: i32, reason: &str) -> Value {
        container(name, json!({"terminated": {"exitCode": code, "reason": reason}}))
    }

    #[test]
    fn a_pod_is_done_when_its_steps_are_whatever_its_phase() {
        let first = json!([exited("install", 0, "Completed"), exited("step-1", 0, "Completed")]);
        let halfway = pod(json!({"phase": "Pending", "initContainerStatuses": first}));
        assert!(matches!(halfway.state, PodState::Placed { .. }));
        assert_eq!((halfway.finished_steps.len(), halfway.step_count), (1, 2));
        let last = json!([exited("step-2", 0, "Completed"), container("injected", json!({"running": {}}))]);
        let done = pod(json!({"phase": "Running", "initContainerStatuses": first, "containerStatuses": last}));
        assert_eq!(done.state, PodState::Succeeded);
    }

    #[test]
    fn each_way_of_failing_has_its_reason() {
        let killed = json!([exited("step-1", 137, "Error")]);
        let waiting =
            |reason| json!({"initContainerStatuses": [container("step-1", json!({"waiting": {"reason": reason}}))]});
        let disrupted = json!([{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]);
        for (status, reason, words) in [
            (
                json!({"phase": "Failed", "reason": "DeadlineExceeded", "initContainerStatuses": killed}),
                Reason::PodTimedOut,
                "in step-1",
            ),
            (
                json!({"phase": "Failed", "reason": "Evicted", "initContainerStatuses": killed}),
                Reason::PodLost,
                "Evicted",
            ),
            (json!({"conditions": disrupted, "initContainerStatuses": killed}), Reason::PodLost, "Preemption"),
            (json!({"phase": "Failed", "reason": "UnexpectedAdmissionError"}), Reason::PodRejected, "Admission"),
            (
                json!({"initContainerStatuses": [exited("step-1", 137, "OOMKilled")]}),
                Reason::AgentFailed,
                "137 (OOMKilled)",
            ),
            (json!({"initContainerStatuses": [exited("step-1", 128, "StartError")]}), Reason::StartFailed, "128"),
            (waiting("ImagePullBackOff"), Reason::ImageUnavailable, "from i"),
            (waiting("CreateContainerConfigError"), Reason::StartFailed, "ConfigError"),
            (json!({"phase": "Failed"}), Reason::PodLost, "no cause"),
        ] {
            let PodState::Broken(outcome) = pod(status.clone()).state else { panic!("{status}") };
            assert_eq!(outcome.reason, reason, "{status}");
            assert!(outcome.message.contains(words), "{outcome:?}");
        }
    }

    #[test]
    fn a_last_step_that_fails_has_not_finished() {
        let first = json!([exited("install", 0, "Completed"), exited("step-1", 0, "Completed")]);
        let last = json!([exited("step-2", 1, "Error")]);
        let failed = pod(json!({"phase": "Failed", "initContainerStatuses": first, "containerStatuses": last}));
        assert!(matches!(failed.state, PodState::Broken(_)) && failed.finished_steps.len() == 1);
    }
}
