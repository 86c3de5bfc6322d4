//! The counters that tenants' objectives ask for.

use std::{collections::BTreeMap, time::Duration};

use assay_crds::tenant_slo::{FailureCause, TenantSLO};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{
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
}

impl<T: Clone + Default> Meter<T> {
    fn new(since: Timestamp) -> Self {
        Self { since, scrapes: 0, counts: T::default() }
    }

    fn count(&mut self, happened: Timestamp, add: impl FnOnce(&mut T)) {
        if happened >= self.since {
            add(&mut self.counts);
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

pub type GpuTime = BTreeMap<Health, Duration>;

#[derive(Debug, Default)]
pub struct Tenant {
    /// By threshold.
    pub waits: BTreeMap<Duration, Meter<Waits>>,
    pub jobs: Option<Meter<Jobs>>,
    /// By the greatest age of a verdict.
    pub gpu_time: BTreeMap<Duration, Meter<GpuTime>>,
    /// By the UID of a TenantSLO, what its last applied spec reads. Those rules stay while a later spec is refused.
    applied: BTreeMap<String, Vec<Reads>>,
}

impl Tenant {
    fn after(mut before: Self, admission: &[(&TenantSLO, Option<Vec<Reads>>)], now: Timestamp) -> Self {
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
            all.iter().for_each(|reads| tenant.keep_for(*reads, &mut before, now));
            if !all.is_empty() {
                tenant.applied.insert(uid, applied);
            }
        }
        tenant
    }

    /// Takes the meter that is read from `before`, or starts it.
    fn keep_for(&mut self, reads: Reads, before: &mut Tenant, now: Timestamp) {
        type By<T> = BTreeMap<Duration, Meter<T>>;
        fn keep<T: Clone + Default>(key: Duration, kept: &mut By<T>, before: &mut By<T>, now: Timestamp) {
            kept.entry(key).or_insert_with(|| before.remove(&key).unwrap_or(Meter::new(now)));
        }
        match reads {
            Reads::Waits(threshold) => keep(threshold, &mut self.waits, &mut before.waits, now),
            Reads::GpuTime(max_age) => keep(max_age, &mut self.gpu_time, &mut before.gpu_time, now),
            Reads::Jobs => self.jobs = self.jobs.take().or(before.jobs.take()).or(Some(Meter::new(now))),
            Reads::RunningPods => {}
        }
    }
}

/// By namespace, for each that has an objective which needs the operator.
#[derive(Debug, Default)]
pub struct Meters(pub BTreeMap<String, Tenant>);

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
        let mut old = std::mem::take(&mut self.0);
        let mut by_namespace: BTreeMap<String, Vec<&TenantSLO>> = BTreeMap::new();
        slos.for_each(|slo| by_namespace.entry(slo.namespace().unwrap_or_default()).or_default().push(slo));
        let mut refused = Vec::new();
        for (namespace, slos) in by_namespace {
            let admission = reads::admit(slos);
            let tenant = Tenant::after(old.remove(&namespace).unwrap_or_default(), &admission, now);
            if !tenant.applied.is_empty() {
                self.0.insert(namespace, tenant);
            }
            refused.extend(admission.into_iter().filter(|(_, asked)| asked.is_none()).map(|(slo, _)| slo));
        }
        refused
    }

    /// Counts a wait as missed for each threshold that it has newly passed by `until`.
    pub fn still_waiting(&mut self, namespace: &str, wait: &mut Wait, until: Timestamp) {
        let length = wait.length(until).max(wait.judged);
        for (threshold, meter) in
            self.0.get_mut(namespace).into_iter().flat_map(|it| it.waits.range_mut(wait.judged..length))
        {
            meter.count(wait.began + *threshold, |waits| waits.missed += 1);
        }
        wait.judged = length;
    }

    /// Counts a wait that ended with its pods scheduled at `at`.
    pub fn scheduled(&mut self, namespace: &str, mut wait: Wait, at: Timestamp) {
        self.still_waiting(namespace, &mut wait, at);
        let seconds = wait.length(at).as_secs_f64();
        for (threshold, meter) in self.0.get_mut(namespace).into_iter().flat_map(|tenant| &mut tenant.waits) {
            meter.count(at, |waits| {
                waits.met += u64::from(*threshold >= wait.judged);
                waits.ended[WAIT_EDGES.partition_point(|edge| f64::from(*edge) < seconds)] += 1;
                waits.seconds += seconds;
            });
        }
    }

    /// Counts GPU time that has just passed, of a pod that was placed at `placed`.
    pub fn held(&mut self, namespace: &str, time: Duration, placed: Timestamp, verdict: impl Fn() -> Option<Recorded>) {
        for (max_age, meter) in self.0.get_mut(namespace).into_iter().flat_map(|tenant| &mut tenant.gpu_time) {
            *meter.counts.entry(Health::of(verdict(), placed, *max_age)).or_default() += time;
        }
    }

    pub fn job_ended(&mut self, namespace: &str, at: Timestamp, failure: Option<FailureCause>) {
        if let Some(meter) = self.0.get_mut(namespace).and_then(|tenant| tenant.jobs.as_mut()) {
            meter.count(at, |jobs| *jobs.entry(failure).or_default() += 1);
        }
    }
}
