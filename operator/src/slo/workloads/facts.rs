//! What every kind of object is reduced to. Counting knows nothing else of it.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use assay_crds::tenant_slo::{EvictionCause, FailureCause};
use assay_report::Text;
use jiff::Timestamp;

/// An object or a group of pods, within one namespace. A tenant can therefore name nothing of another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u64);

impl Id {
    pub fn of(key: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Debug, Default)]
pub struct Facts {
    pub role: Role,
    /// What its user calls the workload if this is its top, such as `Job/train`.
    pub name: Box<str>,
    pub created: Timestamp,
    pub owner: Option<Owner>,
    /// The pods that must be placed together, of which those that ask for GPUs count.
    pub gang: Box<[PodSet]>,
    /// So many of them are enough.
    pub enough: Option<u32>,
    /// So many of them need not run again after an eviction.
    pub finished: u32,
    /// Whether its present pods may not be its first.
    pub has_run: bool,
    pub hold: Option<Hold>,
    /// For a pod, when it got its node. For a queue's entry, a time by which all pods had theirs.
    pub placed: Option<Timestamp>,
    /// Its latest.
    pub eviction: Option<Eviction>,
    pub preparation: Option<Box<Preparation>>,
    pub end: Option<Box<End>>,
    /// Why it cannot go on now.
    pub obstacle: Option<Box<Why>>,
}

#[derive(Debug, Default)]
pub enum Role {
    /// It runs pods to an outcome of its own.
    #[default]
    Owner,
    /// It only stands between an owner and its pods.
    Link,
    /// An entry in a queue that admits its owner. It remembers the worst eviction so far.
    Queue(Option<EvictionCause>),
    /// A scheduler's record of pods that it places together.
    Gang,
    Pod(Box<Pod>),
    /// A DRA claim, or a template for one, with its number of GPUs.
    Claim(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Owner {
    pub id: Id,
    /// Whether its kind is watched, so that it is sure to turn up.
    pub is_watched: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSet {
    pub count: u32,
    /// For each pod, by its limits.
    pub gpus: u32,
    /// The DRA claims and templates that each names, which may be for other devices.
    pub claims: Box<[Id]>,
}

#[derive(Debug, Default)]
pub struct Pod {
    pub group: Option<Group>,
    pub node: Option<Box<str>>,
    /// The DRA claims that it uses, those made for it included.
    pub claims: Box<[Id]>,
    pub kubelet: Admission,
    pub phase: Phase,
    pub is_deleting: bool,
    /// Its scheduler may preempt it by a plain deletion.
    pub is_evicted_silently: bool,
    /// What it would contribute if its workload failed.
    pub failure: Option<FailureCause>,
}

/// The pods that it belongs with, if no watched owner says so.
#[derive(Clone, Debug, PartialEq)]
pub enum Group {
    /// They share a label. It has the group's name for users.
    Labelled(Id, Box<str>),
    /// They name an object of [`Role::Gang`].
    Scheduled(Id),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Admission {
    #[default]
    Silent,
    Accepted,
    Rejected,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded(Timestamp),
    Failed(Timestamp),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    /// It waits to be let in. That is an eviction if it had been let in before, as it has if there is a time.
    Suspended(Option<Timestamp>),
    /// It has left its queue, and waits for nothing.
    Deactivated,
}

#[derive(Clone, Debug)]
pub struct Eviction {
    pub at: Timestamp,
    pub cause: EvictionCause,
    pub why: Arc<Why>,
}

/// A time in which the workload runs earlier steps of its own, and has not asked for all its GPUs.
#[derive(Clone, Copy, Debug)]
pub struct Preparation {
    pub from: Timestamp,
    /// It also ends when the objects of the next step appear.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct End {
    pub at: Timestamp,
    pub outcome: Outcome,
    pub why: Why,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Complete,
    PastDeadline,
    /// The cause is with its pods.
    Failed,
    /// It failed if a pod did, and was otherwise withdrawn.
    Aborted,
    /// Its user stopped or deleted it, or it is of a kind that has no outcome.
    Withdrawn,
}

/// A controller's own words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Why {
    pub reason: Text<64>,
    pub message: Text<384>,
}

impl Why {
    pub fn new(reason: &str, message: &str) -> Self {
        // Cut before it is copied, since text that is cut afterwards keeps its room.
        let start = |text: &str| text[..text.floor_char_boundary(400)].to_owned();
        Self { reason: start(reason).into(), message: start(message).into() }
    }
}

impl Facts {
    pub fn pod(&self) -> Option<&Pod> {
        if let Role::Pod(pod) = &self.role { Some(pod) } else { None }
    }
}

impl Phase {
    pub fn ended(self) -> Option<Timestamp> {
        if let Self::Succeeded(at) | Self::Failed(at) = self { Some(at) } else { None }
    }
}
