//! The metrics registry, and the series that describe the operator itself.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use prometheus_client::{
    encoding::text,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, gauge::ConstGauge},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::leader::Fence;

const PREFIX: &str = "gpuassay";

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    /// Of the process, from every replica.
    own: Registry,
    /// Of the cluster, from the leader alone, so that nothing is counted twice.
    leaders: Mutex<Registry>,
    fence: Fence,
    leading: Gauge,
    reconciles: Family<Labels<2>, Counter>,
    reconcile_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    watch_errors: Family<[(&'static str, String); 1], Counter>,
    ignored: Family<[(&'static str, String); 2], Counter>,
}

impl Metrics {
    pub(super) fn new(fence: Fence) -> Self {
        let mut metrics = Self {
            own: Registry::with_prefix(PREFIX),
            leaders: Mutex::new(Registry::with_prefix(PREFIX)),
            fence,
            leading: Gauge::default(),
            reconciles: Family::default(),
            reconcile_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
            watch_errors: Family::default(),
            ignored: Family::default(),
        };
        let build: Family<Labels<1>, Gauge> = Family::default();
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        let own = &mut metrics.own;
        own.register("build_info", "The operator's version", build);
        own.register("leader", "1 on the replica that works, and 0 on a standby", metrics.leading.clone());
        own.register("reconciles", "Reconciles of each controller, by result", metrics.reconciles.clone());
        own.register("reconcile_duration_seconds", "How long reconciles took", metrics.reconcile_seconds.clone());
        own.register("watch_errors", "Failures to list or watch a resource", metrics.watch_errors.clone());
        own.register(
            "objects_ignored",
            "Times that an object was read and not kept, by cause",
            metrics.ignored.clone(),
        );
        metrics
    }

    /// Lets a controller add its own metrics. They get the prefix `gpuassay_`, and only the leader exports them.
    pub fn register(&self, add: impl FnOnce(&mut Registry)) {
        add(&mut self.leaders.lock().unwrap_or_else(PoisonError::into_inner));
    }

    pub(super) fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut page = String::new();
        let leading = self.fence.is_open();
        self.leading.set(leading.into());
        text::encode_registry(&mut page, &self.own)?;
        if leading {
            text::encode_registry(&mut page, &self.leaders.lock().unwrap_or_else(PoisonError::into_inner))?;
        }
        text::encode_eof(&mut page)?;
        Ok(page)
    }

    /// Exports a controller's counters at 0, since `rate` misses the first step of a series that appears later.
    pub(super) fn announce(&self, controller: &'static str) {
        for result in ["success", "conflict", "error"] {
            self.reconciles.get_or_create_owned(&[("controller", controller), ("result", result)]);
        }
    }

    pub(super) fn count_reconcile(&self, controller: &'static str, result: &'static str, took: Duration) {
        self.reconciles.get_or_create(&[("controller", controller), ("result", result)]).inc();
        self.reconcile_seconds.get_or_create(&[("controller", controller)]).observe(took.as_secs_f64());
    }

    pub(super) fn watch_errors(&self, resource: &str) -> Counter {
        self.watch_errors.get_or_create_owned(&[("resource", resource.to_owned())])
    }

    pub(super) fn ignored(&self, resource: &str, reason: &str) -> Counter {
        self.ignored.get_or_create_owned(&[("resource", resource.to_owned()), ("reason", reason.to_owned())])
    }
}

/// Writes one family of a collector. Each sample is its labels and its value.
pub fn gauge(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    samples: impl Iterator<Item = (Vec<(&'static str, String)>, f64)>,
) -> std::fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    for (labels, value) in samples {
        ConstGauge::new(value).encode(family.encode_family(&labels)?)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controllers_series_are_exported_only_by_the_leader() {
        for leading in [true, false] {
            let metrics = Metrics::new(Fence::new(!leading));
            metrics.register(|registry| registry.register("waits", "", Counter::<u64>::default()));
            let page = metrics.encode().unwrap();
            assert_eq!(page.contains("gpuassay_waits_total 0"), leading, "{page}");
            assert!(page.contains(&format!("gpuassay_leader {}\n", u8::from(leading))) && page.ends_with("# EOF\n"));
        }
    }
}
