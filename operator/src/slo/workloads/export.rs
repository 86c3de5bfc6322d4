//! Writes the meters out for a scrape.

use std::{fmt, time::Duration};

use assay_crds::tenant_slo::{EvictionCause, FailureCause};
use assay_rules::series::workloads::*;
use jiff::Timestamp;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet},
    metrics::MetricType,
};

use super::{
    Shared,
    health::Health,
    meters::{Tenant, WAIT_EDGES, Waits},
    tracker::Tracker,
};

type Labels = Vec<(&'static str, String)>;

/// One scrape's series.
#[derive(Debug, Default)]
pub struct Scrape {
    pub waits: Vec<(Labels, u64)>,
    pub jobs: Vec<(Labels, u64)>,
    pub evictions: Vec<(Labels, u64)>,
    pub ended: Vec<(Labels, u64)>,
    pub gpu_seconds: Vec<(Labels, u64)>,
    pub overdue: Vec<(Labels, u64)>,
    pub longest_wait: Vec<(Labels, u64)>,
    pub gpu_pods: Vec<(Labels, u64)>,
    lengths: Vec<(Labels, Waits)>,
}

/// A tenant's workloads at the moment of the scrape.
#[derive(Default)]
struct Present {
    waiting: Vec<Duration>,
    running_pods: u64,
}

impl Scrape {
    pub fn of(tracker: &mut Tracker, now: Timestamp) -> Self {
        let mut scrape = Self::default();
        let current: Vec<String> =
            tracker.meters.tenants.keys().filter(|name| tracker.is_current(name)).cloned().collect();
        for name in current {
            let present = tracker.namespaces.get(&name).map(|namespace| Present {
                waiting: namespace.workloads.values().filter_map(|it| Some(it.wait()?.length(now))).collect(),
                running_pods: namespace.running_pods() as u64,
            });
            if let Some(tenant) = tracker.meters.tenants.get_mut(&name) {
                scrape.add(&name, tenant, &present.unwrap_or_default());
            }
        }
        scrape
    }

    fn add(&mut self, namespace: &str, tenant: &mut Tenant, present: &Present) {
        let labels = |more: &[(&'static str, &str)]| -> Labels {
            [(TENANT, namespace)].iter().chain(more).map(|&(name, value)| (name, value.to_owned())).collect()
        };
        self.gpu_pods.push((labels(&[]), present.running_pods));
        self.longest_wait.push((labels(&[]), present.waiting.iter().max().map_or(0, Duration::as_secs)));
        for (limit, meter) in &mut tenant.waits {
            let waits = meter.scrape();
            let at = (THRESHOLD, &*seconds(*limit));
            let results = [(MET, waits.met), (MISSED, waits.missed)];
            self.waits.extend(results.map(|(result, count)| (labels(&[at, (RESULT, result)]), count)));
            self.overdue.push((labels(&[at]), present.waiting.iter().filter(|length| *length > limit).count() as u64));
            self.lengths.push((labels(&[at]), waits));
        }
        for (max_age, meter) in &mut tenant.gpu_time {
            let time = meter.scrape();
            let at = (MAX_AGE, &*seconds(*max_age));
            let series = |it: Health| (labels(&[at, (RESULT, it.label())]), time.get(&it).map_or(0, Duration::as_secs));
            self.gpu_seconds.extend(Health::ALL.map(series));
        }
        if let Some(evictions) = tenant.evictions.as_mut().map(|meter| meter.scrape()) {
            self.ended
                .push((labels(&[(RESULT, NOT_EVICTED)]), evictions.ended.get(&None).copied().unwrap_or_default()));
            for cause in EvictionCause::ALL {
                let name = cause.to_string();
                self.evictions
                    .push((labels(&[(CAUSE, &name)]), evictions.each.get(&cause).copied().unwrap_or_default()));
                self.ended
                    .push((labels(&[(RESULT, &name)]), evictions.ended.get(&Some(cause)).copied().unwrap_or_default()));
            }
        }
        let Some(jobs) = tenant.jobs.as_mut().map(|meter| meter.scrape()) else { return };
        for cause in std::iter::once(None).chain(FailureCause::ALL.map(Some)) {
            let result = cause.map_or(COMPLETE.to_owned(), |cause| cause.to_string());
            self.jobs.push((labels(&[(RESULT, &result)]), jobs.get(&cause).copied().unwrap_or_default()));
        }
    }
}

impl Collector for Shared {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let scrape = Scrape::of(&mut self.lock(), Timestamp::now());
        for (name, help, series) in [
            (WAITS, "Waits of GPU workloads that met or passed the threshold.", &scrape.waits),
            (JOBS, "GPU jobs that completed or failed, by result.", &scrape.jobs),
            (EVICTIONS, "Evictions of GPU workloads, by cause.", &scrape.evictions),
            (ENDED, "GPU workloads that ran and ended, by their worst eviction.", &scrape.ended),
            (GPU_SECONDS, "GPU time that pods held, by what was known of their nodes.", &scrape.gpu_seconds),
            (OVERDUE, "GPU workloads that are waiting past the threshold.", &scrape.overdue),
            (LONGEST_WAIT, "The longest wait in progress.", &scrape.longest_wait),
            (GPU_PODS, "Running pods that hold GPUs.", &scrape.gpu_pods),
        ] {
            // The encoder adds a counter's suffix.
            let counter = name.strip_suffix("_total");
            let kind = if counter.is_some() { MetricType::Counter } else { MetricType::Gauge };
            let mut family = encoder.encode_descriptor(unprefixed(counter.unwrap_or(name)), help, None, kind)?;
            for (labels, value) in series {
                let mut series = family.encode_family(labels)?;
                match counter {
                    Some(_) => series.encode_counter::<NoLabelSet, u64, u64>(value, None)?,
                    None => series.encode_gauge(&(*value as i64))?,
                }
            }
        }
        encode_lengths(&mut encoder, &scrape.lengths)
    }
}

fn encode_lengths(encoder: &mut DescriptorEncoder, lengths: &[(Labels, Waits)]) -> fmt::Result {
    let help = "How long the waits took that have ended.";
    let mut family = encoder.encode_descriptor(unprefixed(WAIT_SECONDS), help, None, MetricType::Histogram)?;
    for (labels, waits) in lengths {
        // The encoder writes the largest float as +Inf.
        let edges = WAIT_EDGES.into_iter().map(f64::from).chain([f64::MAX]);
        let buckets: Vec<(f64, u64)> = edges.zip(waits.ended).collect();
        let count = waits.ended.iter().sum();
        family.encode_family(labels)?.encode_histogram::<NoLabelSet>(waits.seconds, count, &buckets, None)?;
    }
    Ok(())
}

/// The registry adds the prefix again.
fn unprefixed(name: &str) -> &str {
    name.trim_start_matches("gpuassay_")
}
