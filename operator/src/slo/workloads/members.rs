//! The objects that make up one workload, and what they say together.

use std::collections::HashMap;

use assay_crds::tenant_slo::EvictionCause;
use jiff::{SignedDuration, Timestamp};

use super::facts::{Admission, End, Eviction, Facts, Group, Hold, Id, Outcome, Phase, Pod, PodSet, Role, Why};

/// How long the kubelet gets to turn away a pod that the scheduler has given it.
const KUBELET_ANSWER: SignedDuration = SignedDuration::from_secs(15);
const SECOND: SignedDuration = SignedDuration::from_secs(1);

/// An object, with what its earlier versions told.
#[derive(Debug, Default)]
pub struct Member {
    pub facts: Facts,
    pub listed: Listed,
    pub first_seen: Timestamp,
    /// When it was first seen.
    pub had_run: bool,
    /// How many owners stand above it.
    pub depth: u8,
    pub gone: Option<Timestamp>,
    /// When it was seen to be deleted or about to be.
    pub deleted: Option<Timestamp>,
    /// Those that the workload has yet to take in.
    pub evictions: Vec<Eviction>,
    pub holds_gpus: bool,
    pub wait_role: WaitRole,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Listed {
    /// An object's place in `KINDS`.
    pub kind: u8,
    /// The last list that it was seen in or after.
    pub list: u32,
}

/// Whether a pod can help to end the present wait.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum WaitRole {
    #[default]
    Fresh,
    /// It was there when the last wait ended.
    Counted,
    Excluded,
}

impl Member {
    pub fn new(facts: Facts, now: Timestamp) -> Self {
        let suspended = if let Some(Hold::Suspended(since)) = facts.hold { since } else { None };
        let evictions = facts.eviction.clone().into_iter().chain(suspended.map(suspension)).collect();
        let deleted = facts.pod().is_some_and(|pod| pod.is_deleting).then_some(now);
        Self { had_run: facts.has_run, facts, first_seen: now, evictions, deleted, ..Self::default() }
    }

    pub fn update(&mut self, mut facts: Facts, now: Timestamp) {
        self.evictions.extend(facts.eviction.clone().filter(|new| Some(new.at) != self.evicted_at()));
        if let (None, Some(Hold::Suspended(_))) = (self.facts.hold, facts.hold) {
            self.evictions.push(suspension(now));
        }
        self.deleted = self.deleted.or(facts.pod().is_some_and(|pod| pod.is_deleting).then_some(now));
        self.gone = None;
        if matches!(facts.role, Role::Queue(_)) {
            facts.placed = facts.placed.or(self.facts.placed);
        }
        self.facts = facts;
    }

    pub fn delete(&mut self, at: Timestamp) {
        self.gone.get_or_insert(at);
        self.deleted.get_or_insert(at);
    }

    fn evicted_at(&self) -> Option<Timestamp> {
        self.facts.eviction.as_ref().map(|eviction| eviction.at)
    }

    pub fn is_rejected(&self) -> bool {
        self.facts.pod().is_some_and(|pod| pod.kubelet == Admission::Rejected)
    }

    pub fn is_queue(&self) -> bool {
        matches!(self.facts.role, Role::Queue(_))
    }

    /// When it ceased to matter to its workload.
    fn over(&self) -> Option<Timestamp> {
        self.facts.pod().and_then(|pod| pod.phase.ended()).or(self.gone)
    }

    /// When a pod was placed, and when it gave its place up without having done its work.
    fn stay(&self) -> Option<(Timestamp, Option<Timestamp>)> {
        let placed = self.facts.placed?;
        let left = match self.facts.pod()?.phase {
            Phase::Succeeded(_) => None,
            Phase::Failed(at) => Some(at),
            Phase::Pending | Phase::Running => self.deleted,
        };
        let left = left.into_iter().chain(self.evicted_at()).min();
        Some((placed, left.map(|left| left.max(placed + SECOND))))
    }
}

fn suspension(at: Timestamp) -> Eviction {
    Eviction { at, cause: EvictionCause::Other, why: Why::new("Suspended", "").into() }
}

/// Tells whether pods ask for GPUs, by the namespace's DRA claims.
pub type AsksForGpus<'a> = &'a dyn Fn(&PodSet) -> bool;

/// Boxed, since the smallest map has room for four.
#[derive(Debug, Default)]
pub struct Members(pub HashMap<Id, Box<Member>>);

impl Members {
    pub fn all(&self) -> impl Iterator<Item = &Member> + Clone {
        self.0.values().map(|member| &**member)
    }

    pub fn pods(&self) -> impl Iterator<Item = (&Member, &Pod)> + Clone {
        self.all().filter(|member| member.holds_gpus).filter_map(|member| Some((member, member.facts.pod()?)))
    }

    /// The object that stands for the workload. A group of pods has none.
    pub fn top(&self) -> Option<&Member> {
        self.all().find(|member| member.depth == 0)
    }

    /// An owner has several entries while one replaces another.
    pub fn queue(&self) -> Option<&Member> {
        self.all().filter(|member| member.is_queue()).max_by_key(|member| (member.gone.is_none(), member.facts.created))
    }

    pub fn created(&self) -> Timestamp {
        self.all().map(|member| member.facts.created).min().unwrap_or_default()
    }

    pub fn is_lone_pod(&self) -> bool {
        self.top().is_some_and(|top| top.facts.pod().is_some())
    }

    /// How many pods with GPUs make the whole gang.
    pub fn size(&self, asks: AsksForGpus<'_>) -> u32 {
        let stated = |member: &Member| {
            let counts = member.facts.gang.iter().filter(|set| asks(set)).map(|set| set.count);
            Some(counts.reduce(u32::saturating_add)?.min(member.facts.enough.unwrap_or(u32::MAX)))
        };
        let owners = self.all().filter(|member| matches!(member.facts.role, Role::Owner));
        let by_owner = owners.filter_map(|owner| Some((owner.depth, stated(owner)?))).min().map(|(_, size)| size);
        // Its minimum includes pods with no GPU, and its scheduler places none before enough exist.
        let by_gang = || {
            let present = self.pods().filter(|(member, pod)| member.deleted.is_none() && pod.phase.ended().is_none());
            let gang = self.top().filter(|top| matches!(top.facts.role, Role::Gang))?;
            Some(gang.facts.enough?.min(present.count() as u32))
        };
        let by_pods = || self.pods().filter_map(|(member, _)| member.facts.enough).max();
        let stated = by_owner.into_iter().chain(self.queue().and_then(stated)).min();
        stated.or_else(by_gang).or_else(by_pods).unwrap_or(1).max(1)
    }

    /// The first time at which `needed` pods had their nodes together. With `certain`, only those pods count that
    /// their kubelet has accepted, or had time to turn away by then.
    pub fn placed(&self, needed: u32, certain: Option<Timestamp>) -> Option<Timestamp> {
        let is_accepted = |member: &Member, pod: &Pod, certain: Timestamp| {
            pod.kubelet == Admission::Accepted || member.facts.placed.is_some_and(|at| at + KUBELET_ANSWER <= certain)
        };
        let pods = self.pods().filter(|(member, pod)| {
            member.wait_role != WaitRole::Excluded && certain.is_none_or(|certain| is_accepted(member, pod, certain))
        });
        let mut changes: Vec<(Timestamp, i64)> = Vec::new();
        for (placed, left) in pods.filter_map(|(member, _)| member.stay()) {
            changes.push((placed, 1));
            changes.extend(left.map(|left| (left, -1)));
        }
        changes.sort_unstable();
        let mut present = 0;
        changes.into_iter().find_map(|(at, change)| {
            present += change;
            (present >= needed.into()).then_some(at)
        })
    }

    /// Takes the pods that an eviction ends out of the next wait. Gives how many pods it had until then.
    pub fn exclude_evicted(&mut self, at: Timestamp, is_whole: bool) -> u32 {
        let mut held = 0;
        for member in self.0.values_mut().filter(|member| member.holds_gpus && member.wait_role != WaitRole::Excluded) {
            let has_ended = member.facts.pod().and_then(|pod| pod.phase.ended()).is_some_and(|ended| ended < at);
            // Times are in whole seconds, and the next pods can be made within the same.
            let is_earlier = member.facts.created < at || member.wait_role == WaitRole::Counted;
            held += u32::from(is_earlier && !has_ended && member.deleted.is_none_or(|deleted| deleted >= at));
            let is_evicted = member.evicted_at().is_some_and(|own| own <= at + SECOND);
            if has_ended || is_evicted || (is_whole && is_earlier) {
                member.wait_role = WaitRole::Excluded;
            }
        }
        held
    }

    /// From when the workload was busy with earlier steps of its own, and until when.
    pub fn preparation(&self) -> Option<(Timestamp, Option<Timestamp>)> {
        let current = || self.all().filter(|member| member.deleted.is_none() && member.wait_role != WaitRole::Excluded);
        let (preparing, own) = current().find_map(|member| Some((member, member.facts.preparation.as_deref()?)))?;
        let next = current().filter(|member| {
            matches!(member.facts.role, Role::Owner | Role::Pod(_))
                && member.depth >= preparing.depth
                && !std::ptr::eq(*member, preparing)
        });
        Some((own.from, next.map(|member| member.facts.created).chain(own.until).min()))
    }

    /// Whether anything of it is known to wait for a queue or a scheduler.
    pub fn is_queued(&self) -> bool {
        self.all().filter(|member| member.over().is_none()).any(|member| match member.facts.pod() {
            Some(pod) => pod.node.is_none(),
            None => member.facts.obstacle.is_some() || member.facts.hold.is_some(),
        })
    }

    /// The outcome by its owner's word, or else by its queue's. Without either, it ends when nothing is left of it.
    pub fn end(&self) -> Option<End> {
        let top = self.top().filter(|top| top.facts.pod().is_none());
        let stated = top.into_iter().chain(self.queue()).find_map(|member| member.facts.end.as_deref());
        let over = match top {
            Some(top) => top.gone,
            None => self.all().try_fold(Timestamp::UNIX_EPOCH, |last, member| Some(last.max(member.over()?))),
        };
        stated.cloned().or(over.map(|at| End { at, outcome: Outcome::Withdrawn, why: Why::default() }))
    }

    /// The newest pod, if the kubelet turned it away.
    pub fn rejected(&self) -> Option<&Member> {
        let pods = self.all().filter(|member| member.facts.pod().is_some());
        pods.max_by_key(|pod| (pod.facts.created, !pod.is_rejected())).filter(|pod| pod.is_rejected())
    }

    /// Why it waits, from whoever holds it back first.
    pub fn obstacle(&self) -> Why {
        let rank = |member: &Member, why: &Why| match member.facts.role {
            Role::Queue(_) => 0,
            Role::Pod(_) if member.over().is_none() && why.reason != "SchedulingGated" => 1,
            Role::Gang => 2,
            _ if member.over().is_none() => 3,
            _ => 4,
        };
        let present = || self.all().filter(|member| member.deleted.is_none());
        let stated = present().filter_map(|member| {
            let why = member.facts.obstacle.as_deref()?;
            Some(((rank(member, why), &member.facts.name), why))
        });
        if let Some((_, why)) = stated.min_by_key(|(order, _)| *order) {
            why.clone()
        } else if present().any(|member| member.facts.hold.is_some()) {
            Why::new("Suspended", "It is suspended, and no queue says why.")
        } else if self.is_queued() {
            Why::new("Pending", "No scheduler has answered for its pods. Check their schedulerName.")
        } else {
            Why::new("PodsMissing", "Not all of its pods exist. Its events say if a quota or a policy refuses them.")
        }
    }

    pub fn name(&self) -> &str {
        let group = self.pods().find_map(|(_, pod)| match &pod.group {
            Some(Group::Labelled(_, name)) => Some(&**name),
            _ => None,
        });
        let highest = self.queue().or(self.all().min_by_key(|member| (member.depth, member.facts.created)));
        self.top()
            .map(|top| &*top.facts.name)
            .or(group)
            .or(highest.map(|member| &*member.facts.name))
            .unwrap_or_default()
    }
}
