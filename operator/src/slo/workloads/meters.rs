//! The counters that tenants' objectives ask for.

use std::{collections::BTreeMap, time::Duration};

use assay_crds::tenant_slo::{EvictionCause, FailureCause, TenantSLO, WorkloadNote};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{
    facts::Why,
    health::{Health, Recorded},
    reads::{self, Reads, Thresholds},
};

/// `rate` cannot see what a counter held when it was first scraped. Three scrapes give each of a pair of Prometheus
/// replicas one at 0, with one to spare for a person with curl.
const SCRAPES_AT_ZERO: u8 = 3;
/// The wait histogram's edges, in seconds.
pub const WAIT_EDGES: [u32; 14] = [1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14_400, 43_200, 86_400];

/// Counts that take only the events from `since` on.
#[derive(Debug)]
pub struct Meter<T> {
    since: Timestamp,
    scrapes: u8,
    counts: T,
    /// The latest.
    misses: Vec<Miss>,
}

/// A workload that counted as bad.
#[derive(Clone, Debug)]
pub struct Miss {
    pub at: Timestamp,
    pub workload: String,
    pub what: Missed,
    pub why: Why,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Missed {
    Threshold,
    Failure(FailureCause),
    Eviction(EvictionCause),
}

/// Gives a workload's name, and the words for its miss.
pub type Describe<'a> = &'a dyn Fn() -> (String, Why);

impl<T: Clone + Default> Meter<T> {
    fn new(since: Timestamp) -> Self {
        Self { since, scrapes: 0, counts: T::default(), misses: Vec::new() }
    }

    fn count(&mut self, happened: Timestamp, add: impl FnOnce(&mut T)) {
        if happened >= self.since {
            add(&mut self.counts);
        }
    }

    /// Each cause has its own room, since an objective may count only some.
    fn note(&mut self, at: Timestamp, what: Missed, describe: Describe<'_>) {
        if at < self.since {
            return;
        }
        let (workload, why) = describe();
        self.misses.push(Miss { at, workload, what, why });
        let alike = || self.misses.iter().enumerate().filter(|(_, miss)| miss.what == what);
        if let Some((oldest, _)) =
            alike().min_by_key(|(_, miss)| miss.at).filter(|_| alike().count() > WorkloadNote::MISSES)
        {
            self.misses.remove(oldest);
        }
    }

    /// What a scrape is told. Early events are held back, not lost.
    pub fn scrape(&mut self) -> T {
        self.scrapes = self.scrapes.saturating_add(1);
        if self.scrapes > SCRAPES_AT_ZERO { self.counts.clone() } else { T::default() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Waits {
    pub met: u64,
    pub missed: u64,
    /// The waits that ended, in each bucket and past the last.
    pub ended: [u64; WAIT_EDGES.len() + 1],
    pub seconds: f64,
}

/// By the cause of failure, with `None` for a Job that completed.
pub type Jobs = BTreeMap<Option<FailureCause>, u64>;

#[derive(Clone, Debug, Default)]
pub struct Evictions {
    pub each: BTreeMap<EvictionCause, u64>,
    /// The workloads that ended, by their worst eviction, with `None` for one that had none.
    pub ended: BTreeMap<Option<EvictionCause>, u64>,
}

pub type GpuTime = BTreeMap<Health, Duration>;

#[derive(Debug, Default)]
pub struct Tenant {
    /// By threshold.
    pub waits: BTreeMap<Duration, Meter<Waits>>,
    pub jobs: Option<Meter<Jobs>>,
    pub evictions: Option<Meter<Evictions>>,
    /// By the greatest age of a verdict.
    pub gpu_time: BTreeMap<Duration, Meter<GpuTime>>,
    /// By the UID of a TenantSLO, what its last applied spec reads. Those rules stay while a later spec is refused.
    applied: BTreeMap<String, Vec<Reads>>,
}

impl Tenant {
    fn after(mut before: Self, admission: &[(&TenantSLO, Option<Vec<Reads>>)], since: Timestamp) -> Self {
        let mut tenant = Self::default();
        // Earlier rules have a limit of their own, or a tenant could gather thresholds by edits that are refused.
        let mut earlier = Thresholds::default();
        for (slo, asked) in admission {
            let uid = slo.uid().unwrap_or_default();
            let applied = match asked {
                Some(asked) if reads::is_applied(slo) => asked.clone(),
                _ => before.applied.remove(&uid).filter(|applied| earlier.add(applied)).unwrap_or_default(),
            };
            let all: Vec<Reads> = asked.iter().flatten().chain(&applied).copied().collect();
            all.iter().for_each(|reads| tenant.keep_for(*reads, &mut before, since));
            if !all.is_empty() {
                tenant.applied.insert(uid, applied);
            }
        }
        tenant
    }

    /// Takes the meter that is read from `before`, or starts it.
    fn keep_for(&mut self, reads: Reads, before: &mut Tenant, since: Timestamp) {
        type By<T> = BTreeMap<Duration, Meter<T>>;
        fn keep<T: Clone + Default>(key: Duration, kept: &mut By<T>, before: &mut By<T>, since: Timestamp) {
            kept.entry(key).or_insert_with(|| before.remove(&key).unwrap_or(Meter::new(since)));
        }
        match reads {
            Reads::Waits(threshold) => keep(threshold, &mut self.waits, &mut before.waits, since),
            Reads::GpuTime(max_age) => keep(max_age, &mut self.gpu_time, &mut before.gpu_time, since),
            Reads::Jobs => self.jobs = self.jobs.take().or(before.jobs.take()).or(Some(Meter::new(since))),
            Reads::Evictions => {
                self.evictions = self.evictions.take().or(before.evictions.take()).or(Some(Meter::new(since)))
            }
            Reads::RunningPods => {}
        }
    }
}

#[derive(Debug, Default)]
pub struct Meters {
    /// By namespace, for each that has an objective which needs the operator.
    pub tenants: BTreeMap<String, Tenant>,
    /// A predecessor may have counted what came before.
    started: Option<Timestamp>,
}

/// A wait in progress.
#[derive(Debug)]
pub struct Wait {
    pub began: Timestamp,
    /// It has been counted as missed for every threshold shorter than this.
    judged: Duration,
}

impl Wait {
    pub fn new(began: Timestamp) -> Self {
        Self { began, judged: Duration::ZERO }
    }

    pub fn length(&self, until: Timestamp) -> Duration {
        until.duration_since(self.began).max(SignedDuration::ZERO).unsigned_abs()
    }
}

impl Meters {
    /// Keeps the meters that a spec or its applied rules read, starts new ones, and drops the rest with their series.
    /// Gives the TenantSLOs whose thresholds find no room.
    pub fn keep_for<'a>(&mut self, slos: impl Iterator<Item = &'a TenantSLO>, now: Timestamp) -> Vec<&'a TenantSLO> {
        // An objective is noticed up to a second late, and events are dated up to a second early.
        let since = (now - SignedDuration::from_secs(2)).max(*self.started.get_or_insert(now));
        let mut old = std::mem::take(&mut self.tenants);
        let mut by_namespace: BTreeMap<String, Vec<&TenantSLO>> = BTreeMap::new();
        slos.for_each(|slo| by_namespace.entry(slo.namespace().unwrap_or_default()).or_default().push(slo));
        let mut refused = Vec::new();
        for (namespace, slos) in by_namespace {
            let admission = reads::admit(slos);
            let tenant = Tenant::after(old.remove(&namespace).unwrap_or_default(), &admission, since);
            if !tenant.applied.is_empty() {
                self.tenants.insert(namespace, tenant);
            }
            refused.extend(admission.into_iter().filter(|(_, asked)| asked.is_none()).map(|(slo, _)| slo));
        }
        refused
    }
}

impl Tenant {
    /// Counts a wait as missed for each threshold that it has newly passed by `until`.
    pub fn still_waiting(&mut self, wait: &mut Wait, until: Timestamp, describe: Describe<'_>) {
        let length = wait.length(until).max(wait.judged);
        for (threshold, meter) in self.waits.range_mut(wait.judged..length) {
            meter.count(wait.began + *threshold, |waits| waits.missed += 1);
            meter.note(wait.began + *threshold, Missed::Threshold, describe);
        }
        wait.judged = length;
    }

    /// Counts a wait that ended with its pods scheduled at `at`.
    pub fn scheduled(&mut self, mut wait: Wait, at: Timestamp, describe: Describe<'_>) {
        self.still_waiting(&mut wait, at, describe);
        let seconds = wait.length(at).as_secs_f64();
        for (threshold, meter) in &mut self.waits {
            meter.count(at, |waits| {
                waits.met += u64::from(*threshold >= wait.judged);
                waits.ended[WAIT_EDGES.partition_point(|edge| f64::from(*edge) < seconds)] += 1;
                waits.seconds += seconds;
            });
        }
    }

    /// Counts GPU time that has just passed, of a pod that was placed at `placed`.
    pub fn held(&mut self, time: Duration, placed: Timestamp, verdict: impl Fn() -> Option<Recorded>) {
        for (max_age, meter) in &mut self.gpu_time {
            *meter.counts.entry(Health::of(verdict(), placed, *max_age)).or_default() += time;
        }
    }

    pub fn job_ended(&mut self, at: Timestamp, failure: Option<FailureCause>, describe: Describe<'_>) {
        let Some(meter) = &mut self.jobs else { return };
        meter.count(at, |jobs| *jobs.entry(failure).or_default() += 1);
        failure.into_iter().for_each(|cause| meter.note(at, Missed::Failure(cause), describe));
    }

    pub fn evicted(&mut self, at: Timestamp, cause: EvictionCause) {
        let Some(meter) = &mut self.evictions else { return };
        meter.count(at, |evictions| *evictions.each.entry(cause).or_default() += 1);
    }

    /// Counts a workload that had run, by its worst eviction.
    pub fn workload_ended(&mut self, at: Timestamp, worst: Option<EvictionCause>, describe: Describe<'_>) {
        let Some(meter) = &mut self.evictions else { return };
        meter.count(at, |evictions| *evictions.ended.entry(worst).or_default() += 1);
        worst.into_iter().for_each(|cause| meter.note(at, Missed::Eviction(cause), describe));
    }

    pub fn misses(&self) -> BTreeMap<Reads, Vec<Miss>> {
        let waits = self.waits.iter().map(|(threshold, meter)| (Reads::Waits(*threshold), &meter.misses));
        let jobs = self.jobs.iter().map(|meter| (Reads::Jobs, &meter.misses));
        let evictions = self.evictions.iter().map(|meter| (Reads::Evictions, &meter.misses));
        waits.chain(jobs).chain(evictions).map(|(reads, misses)| (reads, misses.clone())).collect()
    }
}
