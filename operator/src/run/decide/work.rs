//! Turns what is next for each unit into requests, the most urgent first.

use std::{sync::Arc, time::Duration};

use assay_crds::{
    benchmark_report::{NodeRecord, Wait},
    outcome::{Outcome, Reason},
};
use assay_verdict::Standing;
use kube::ResourceExt;

use super::{Facts, Next, next::clock};
use crate::{
    attempt::{launch::Launch, plan::PodPlan, pod},
    cache::{AgentPod, ReportView},
    node_verdict::record::NodeResult,
    run::{
        observe::{Observed, Unit},
        report::{
            self,
            collection::{Collection, Purpose},
            conclude,
            size::Room,
        },
        state::State,
    },
    runtime::after,
};

/// A reconcile does no more than this many things of a kind, so that status keeps up and other runs get their turn.
pub(super) const BATCH: usize = 128;
const DELETE_BATCH: usize = 1024;
/// How long the log of a pod that succeeded is tried before its report counts as lost.
const LOG_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Work {
    pub deletes: Vec<PodId>,
    pub tasks: Vec<Task>,
    /// Every node is in, so they can be held against each other.
    pub compares_peers: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodId {
    pub name: String,
    pub uid: String,
}

pub struct Task {
    pub unit: String,
    pub report: Option<Arc<ReportView>>,
    pub action: Action,
}

pub enum Action {
    /// Create the pod, and store `record` with the attempt and the pod's UID.
    Launch {
        launch: Launch,
        record: NodeRecord,
        beside_own_pods: bool,
    },
    FindPod(PodId),
    /// Store a record that has only new clocks, if anything.
    Wait(NodeRecord),
    /// Store a record whose attempt was ended or taken back, or that has its outcome. Then delete the pod.
    End {
        record: NodeRecord,
        pod: Option<PodId>,
        most_cores: Option<u16>,
    },
    Collect(Box<Collection>),
    ReadForPeers,
    /// Store how the node stands among its peers.
    Revise(Standing, Room),
    /// Give up whole evidence for summaries, since worse nodes need the room.
    Compact(Room),
    /// Store the failure that its breakdown amounts to.
    FailForBreakdown(Outcome, Room),
    RecordVerdict(Box<NodeResult>),
}

impl Work {
    pub fn is_empty(&self) -> bool {
        self.deletes.is_empty() && self.tasks.is_empty() && !self.compares_peers
    }
}

impl Task {
    pub(super) fn new(unit: &Unit, action: Action) -> Self {
        Self { unit: unit.name.clone(), report: unit.report.clone(), action }
    }
}

pub fn undeleted<'a>(pods: impl IntoIterator<Item = &'a Arc<AgentPod>>, state: &State) -> impl Iterator<Item = PodId> {
    let live = pods.into_iter().filter(|pod| pod.gone_by.is_none() && !state.deleted.contains(&pod.uid));
    live.map(|pod| PodId { name: pod.name.clone(), uid: pod.uid.clone() })
}

pub(super) fn of_units(facts: &Facts<'_>, observed: &Observed, next: &[Next]) -> Work {
    let units = || observed.units.iter().zip(next);
    let unwanted =
        units().filter(|(unit, next)| must_go_now(facts, unit, next)).filter_map(|(unit, _)| open_pod(facts, unit));
    let namesakes = units().filter_map(|(unit, _)| facts.state.unit(&unit.name).refused.as_ref()?.other.as_ref());
    let strays = undeleted(observed.strays.iter().chain(namesakes), facts.state);

    let batch = |wanted: fn(&Unit, &Next) -> bool| {
        let tasks = units().filter(move |(unit, next)| wanted(unit, next));
        tasks.filter_map(|(unit, next)| Some(Task::new(unit, action(facts, unit, next)?))).take(BATCH)
    };
    let with_pods = batch(|unit, _| unit.open_attempt().is_some());
    let launches = batch(|_, next| matches!(next, Next::Launch(_)));
    let rest = batch(|unit, next| unit.open_attempt().is_none() && !matches!(next, Next::Launch(_)));
    // A run that stops frees its GPUs before it accounts for the nodes that it never reached.
    let most = if facts.stop.is_some() { BATCH } else { usize::MAX };
    Work {
        deletes: unwanted.chain(strays).take(DELETE_BATCH).collect(),
        tasks: with_pods.chain(launches).chain(rest).take(most).collect(),
        compares_peers: false,
    }
}

/// A pod otherwise stays until its result is stored. It need not wait for a write that is of no use to it, or failing.
fn must_go_now(facts: &Facts<'_>, unit: &Unit, next: &Next) -> bool {
    let holds_gpus = unit.pod.as_ref().is_none_or(|pod| !pod.has_stopped);
    let is_failing = facts.state.unit(&unit.name).failure.is_some();
    matches!(next, Next::Unrecorded(_))
        || (facts.stop.is_some() && holds_gpus && (is_failing || matches!(next, Next::Abandon(_))))
}

/// By what was recorded, since the cache may not show it yet.
fn open_pod(facts: &Facts<'_>, unit: &Unit) -> Option<PodId> {
    let attempt = unit.open_attempt()?;
    let uid = attempt.pod_uid.as_deref().filter(|uid| !facts.state.deleted.contains(*uid))?;
    Some(PodId { name: attempt.pod.to_string(), uid: uid.to_owned() })
}

fn action(facts: &Facts<'_>, unit: &Unit, next: &Next) -> Option<Action> {
    let record = || unit.record(facts.run);
    let end = |record| Action::End { record, pod: None, most_cores: None };
    Some(match next {
        Next::Done | Next::Unrecorded(_) => return None,
        Next::Wait { store, .. } | Next::InLine { store, .. } => {
            Action::Wait(NodeRecord { waits: store.clone()?, ..record() })
        }
        Next::Launch(plan) => launch(facts, unit, plan)?,
        Next::Reject(refusal) => {
            let attempt = facts.state.unit(&unit.name).refused.as_ref()?.attempt.clone();
            end(conclude::reject(&facts.run.spec, record(), attempt, refusal.clone(), facts.now))
        }
        Next::Withdraw(most_cores) => {
            Action::End { record: withdrawn(facts, unit), pod: open_pod(facts, unit), most_cores: *most_cores }
        }
        Next::FindPod => {
            let attempt = unit.open_attempt()?;
            Action::FindPod(PodId {
                name: attempt.pod.to_string(),
                uid: attempt.pod_uid.as_deref().unwrap_or_default().to_owned(),
            })
        }
        Next::Inspect(plan) => collect(facts, unit, Some(plan), Purpose::Inspect),
        Next::Collect(plan, fault) => collect(facts, unit, Some(plan), purpose(facts, unit, fault.clone())),
        Next::Abandon(fault) => collect(facts, unit, None, Purpose::CutShort(fault.clone())),
        Next::Close(outcome) => end(conclude::close(record(), outcome.clone(), facts.now)),
    })
}

fn launch(facts: &Facts<'_>, unit: &Unit, plan: &Arc<PodPlan>) -> Option<Action> {
    let run = facts.run;
    let report = report::name(&run.name_any(), &run.uid().unwrap_or_default(), &unit.name);
    let pod = pod::name(&report, unit.attempts().len() + 1);
    let most_cores = facts.state.unit(&unit.name).most_cores;
    let launch = Launch::new(&run.spec, unit.node.clone()?, Arc::clone(plan), &pod, most_cores, facts.now);
    let record = NodeRecord { waits: unit.wait(Reason::Queued).cloned().into_iter().collect(), ..unit.record(run) };
    Some(Action::Launch { launch, record, beside_own_pods: facts.has_pods })
}

/// The unit keeps its turn, and the time that it has waited.
fn withdrawn(facts: &Facts<'_>, unit: &Unit) -> NodeRecord {
    let mut record = unit.record(facts.run);
    let since =
        record.attempts.pop_if(|attempt| attempt.end.is_none()).map_or(facts.now, |attempt| attempt.started_at.0);
    let queued: Wait = clock(unit, Reason::Queued, since);
    NodeRecord { waits: vec![queued], ..record }
}

fn purpose(facts: &Facts<'_>, unit: &Unit, fault: Option<Outcome>) -> Purpose {
    let unreadable = facts.state.unit(&unit.name).unreadable;
    let is_patient = unreadable.is_none_or(|(first, _)| facts.now < after(first, LOG_PATIENCE))
        && unit.pod.as_ref().is_some_and(|pod| pod.gone_by.is_none());
    fault.map_or(Purpose::Finish { is_patient }, Purpose::CutShort)
}

/// With no plan, nothing is read from the pod.
fn collect(facts: &Facts<'_>, unit: &Unit, plan: Option<&Arc<PodPlan>>, purpose: Purpose) -> Action {
    Action::Collect(Box::new(Collection {
        read: unit.pod.clone().zip(plan.cloned()),
        delete: open_pod(facts, unit).filter(|_| plan.is_some() || facts.stop.is_none()),
        purpose,
        record: unit.record(facts.run),
        sources: unit.sources.clone(),
        room: facts.storage.room_for(unit),
        now: facts.now,
    }))
}
