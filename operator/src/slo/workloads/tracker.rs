//! Takes in what the watches bring, and knows for which namespaces that is the whole truth.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use kube::{ResourceExt, api::DynamicObject, runtime::watcher::Event};

use super::{
    health::Recorded,
    kinds::{Gpus, KINDS},
    members::Listed,
    meters::{Meters, Tenant},
    namespace::Namespace,
    workload::Clock,
};
use crate::runtime::watch::Change;

/// How long the watches get to bring news before their silence is believed. Stored times are also cut to seconds.
const LAG: Duration = Duration::from_secs(3);
/// A watch that has failed for less than this is no news for a tenant.
const LASTING: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Default)]
pub struct Tracker {
    pub meters: Meters,
    pub namespaces: HashMap<String, Namespace>,
    /// In the order of `KINDS`.
    watches: [Watch; KINDS.len()],
    /// Since when the built-in kinds have been watched without a gap, and the last tick in that time.
    unbroken: Option<(Timestamp, Timestamp)>,
}

#[derive(Debug, Default)]
struct Watch {
    state: State,
    lists: u32,
    /// When it last ceased to be current.
    broken_at: Option<Timestamp>,
    /// The namespaces that have more objects than are kept.
    incomplete: HashSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Starting,
    Current,
    Forbidden,
    Failing,
}

/// The kinds that the cluster has and the operator cannot watch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unwatched {
    pub forbidden: Vec<String>,
    pub failing: Vec<String>,
}

impl Tracker {
    /// `kind` is a place in `KINDS`.
    pub fn on(&mut self, kind: usize, change: Change<DynamicObject>, gpus: &Gpus, now: Timestamp) {
        let watch = &mut self.watches[kind];
        let listed = Listed { kind: kind as u8, list: watch.lists };
        let is_deleted = matches!(change, Change::Event(Event::Delete(_)));
        let deleted = match change {
            Change::Event(Event::InitApply(object) | Event::Apply(object) | Event::Delete(object)) => {
                if let Some(facts) = KINDS[kind].facts(&object, gpus) {
                    let namespace = self.namespaces.entry(object.namespace().unwrap_or_default()).or_default();
                    namespace.see(KINDS[kind].id(&object.metadata), facts, listed, now);
                }
                is_deleted.then_some(object.metadata)
            }
            Change::Gone(metadata) => Some(*metadata),
            other => return self.on_watch(kind, other, now),
        };
        if let Some(metadata) = deleted
            && let Some(namespace) = self.namespaces.get_mut(metadata.namespace.as_deref().unwrap_or_default())
        {
            namespace.delete(KINDS[kind].id(&metadata), now);
        }
    }

    fn on_watch(&mut self, kind: usize, change: Change<DynamicObject>, now: Timestamp) {
        let watch = &mut self.watches[kind];
        match change {
            Change::Complete { namespace, is_complete: true } => _ = watch.incomplete.remove(&namespace),
            Change::Complete { namespace, is_complete: false } => _ = watch.incomplete.insert(namespace),
            Change::Gap { code } => {
                watch.state = if code == Some(403) { State::Forbidden } else { State::Failing };
                watch.broken_at.get_or_insert(now);
            }
            Change::Event(Event::Init) => {
                if watch.state == State::Current {
                    watch.state = State::Failing;
                }
                watch.broken_at.get_or_insert(now);
                watch.lists += 1;
                watch.incomplete.clear();
            }
            Change::Event(Event::InitDone) => {
                watch.state = State::Current;
                let last_seen = watch.broken_at.take().unwrap_or(now);
                let listed = Listed { kind: kind as u8, list: watch.lists };
                self.namespaces.values_mut().for_each(|it| it.end_list(listed, last_seen));
            }
            _ => {}
        }
        self.unbroken.take_if(|_| KINDS[kind].is_built_in() && watch.state != State::Current);
    }

    /// The cluster does not serve the kind, which is the same as having none of it.
    pub fn absent(&mut self, kind: usize, now: Timestamp) {
        self.on_watch(kind, Change::Event(Event::Init), now);
        self.on_watch(kind, Change::Event(Event::InitDone), now);
    }

    /// Whether every watch has had its first answer, and those of pods and Jobs are unbroken.
    fn can_count(&self) -> bool {
        let mut watches = KINDS.iter().zip(&self.watches);
        watches.all(|(kind, watch)| {
            watch.state == State::Current || !(kind.is_built_in() || watch.state == State::Starting)
        })
    }

    /// A bit for each kind whose watch is broken. That halts only the namespaces that use the kind.
    fn broken(&self) -> u32 {
        self.watches.iter().enumerate().map(|(kind, watch)| u32::from(watch.state != State::Current) << kind).sum()
    }

    /// Whether a namespace's figures are up to date, and leave none of its workloads out.
    pub fn is_current(&self, name: &str) -> bool {
        self.unbroken.is_some()
            && self.namespaces.get(name).is_none_or(|namespace| namespace.kinds & self.broken() == 0)
            && !self.watches.iter().any(|watch| watch.incomplete.contains(name))
    }

    /// `None` until every watch has had its first answer.
    pub fn unwatched(&self, now: Timestamp) -> Option<Unwatched> {
        let mut unwatched = Unwatched::default();
        for (kind, watch) in KINDS.iter().zip(&self.watches) {
            match watch.state {
                State::Starting => return None,
                State::Forbidden => unwatched.forbidden.push(kind.name()),
                State::Failing if watch.broken_at.is_some_and(|at| at + LASTING < now) => {
                    unwatched.failing.push(kind.name())
                }
                State::Failing | State::Current => {}
            }
        }
        Some(unwatched)
    }

    /// Lets time pass. Without current watches, a wait that seems to go on may have ended.
    pub fn tick(&mut self, verdict: impl Fn(&str) -> Option<Recorded>, now: Timestamp) {
        if !self.can_count() {
            return self.namespaces.values_mut().for_each(|namespace| namespace.stand_still(now));
        }
        let (watched_since, last_tick) = self.unbroken.unwrap_or((now, now));
        self.unbroken = Some((watched_since, now));
        let clock = Clock { now, certain: now - LAG, watched_since, sees_every_kind: self.broken() == 0 };
        // Nothing is known of a long pause between two ticks.
        let passed = Duration::try_from(now.duration_since(last_tick)).unwrap_or_default().min(LAG);
        let broken = self.broken();
        for (name, namespace) in &mut self.namespaces {
            if namespace.kinds & broken != 0 {
                namespace.stand_still(now);
                continue;
            }
            let mut unmetered = Tenant::default();
            let tenant = self.meters.tenants.get_mut(name).unwrap_or(&mut unmetered);
            namespace.advance(clock, tenant);
            if !tenant.gpu_time.is_empty() {
                namespace.hold_gpus(passed, &verdict, tenant);
            }
        }
        self.namespaces.retain(|_, namespace| !namespace.is_empty());
    }
}
