//! What is known of a key before any number: its name, its tier of size, and whether it is steady enough to judge.

use assay_crds::outcome::Check;
use assay_report::{
    Backend, Better, Dimensions, Metric,
    plan::{Benchmark, Kind},
};
use serde_json::Value;

use crate::validity::ValidResult;

/// A key as messages and tables name it: `nccl busBandwidth all_reduce float in place at 1 GiB`.
pub fn key_name(benchmark: &str, metric: &str, dimensions: &Dimensions, size: Option<u64>) -> String {
    let size = size.map(|size| format!("at {}", assay_report::size_name(size))).unwrap_or_default();
    let parts = [benchmark, metric, &dimensions.to_string(), &size].map(str::to_owned);
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<String>>().join(" ")
}

pub fn check_name(check: &Check) -> String {
    key_name(&check.benchmark, &check.metric, &check.dimensions, check.size)
}

/// The name of a key that is alike on all of a node's GPUs.
pub fn name_on_all(benchmark: &str, metric: &str, dimensions: &Dimensions, size: Option<u64>, gpus: usize) -> String {
    let name = key_name(benchmark, metric, &Dimensions { gpu: None, ..dimensions.clone() }, size);
    format!("{name} on all {gpus} GPUs")
}

/// Whether two series are each of one GPU alone, and differ in nothing else.
pub fn are_siblings(a: &Dimensions, b: &Dimensions) -> bool {
    a.gpu.is_some() && b.gpu.is_some() && a.peer.is_none() && Dimensions { gpu: b.gpu, ..a.clone() } == *b
}

/// What to examine when a series is slow: its GPU, both ends of its copy, or the node.
pub fn suspects(dimensions: &Dimensions, gpu_name: impl Fn(u16) -> String) -> String {
    let gpus = [dimensions.gpu, dimensions.peer].into_iter().flatten().map(gpu_name);
    gpus.reduce(|gpu, peer| format!("{gpu} and {peer}")).unwrap_or_else(|| "the node".to_owned())
}

/// Message sizes that are about equally noisy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Small,
    Medium,
    Large,
}

impl Tier {
    /// `None` under 1 KiB, where sizes are recorded only.
    pub fn of(size: Option<u64>) -> Option<Self> {
        match size {
            Some(size) if size < 1 << 10 => None,
            Some(size) if size <= 1 << 20 => Some(Self::Small),
            Some(size) if size <= 64 << 20 => Some(Self::Medium),
            _ => Some(Self::Large),
        }
    }

    /// As [`Self::of`], but that the smallest messages are what a latency is measured with.
    pub fn of_metric(metric: &Metric, size: Option<u64>) -> Option<Self> {
        Self::of(size).or(is_latency(metric).then_some(Self::Small))
    }

    /// The threshold when uncalibrated, and the most that a calibration gives.
    pub fn ceiling_percent(self) -> f64 {
        [15.0, 8.0, 6.0][self as usize]
    }

    pub fn clamp_percent(self, threshold: f64) -> f64 {
        threshold.clamp([10.0, 5.0, 3.0][self as usize], self.ceiling_percent())
    }

    /// Whether a reference of this value is too slow for a ratio to mean anything.
    pub fn is_inconclusive(self, metric: &Metric, reference: f64) -> bool {
        let least = [0.005, 0.05, 0.5][self as usize];
        metric.better == Better::Higher && (reference == 0.0 || (metric.unit == "GB/s" && reference < least))
    }
}

/// What a series is of, without the route that a copy between GPUs took. A node that has lost peer access must be held
/// against those that have it, and against its own failure once it is mended.
pub fn without_route(benchmark: &Benchmark, dimensions: &Dimensions) -> Dimensions {
    let variant = dimensions.variant.clone().filter(|_| !matches!(benchmark.kind, Kind::Peer {}));
    Dimensions { variant, ..dimensions.clone() }
}

pub fn is_latency(metric: &Metric) -> bool {
    metric.better == Better::Lower && metric.name.to_ascii_lowercase().contains("latency")
}

/// Whether its ratios say nothing of speed. The built-in counts, such as a queue's backlog, are small whole numbers, and
/// a tool's temperature or power is no speed at all.
pub fn is_gauge(benchmark: &Benchmark, metric: &Metric) -> bool {
    benchmark.kind.command().map_or(metric.unit.is_empty(), |command| command.traits().gauges.contains(&&*metric.name))
}

/// The work that a benchmark asks for, without what two sides of a comparison may change.
pub fn work(benchmark: &Benchmark) -> Value {
    let mut kind = benchmark.kind.canonical();
    if let Kind::Command(command) = &mut kind {
        command.image.clear();
        command.env.clear();
    }
    let mut work = serde_json::json!({&benchmark.name: kind});
    work.sort_all_objects();
    work
}

/// What did the work, such as `8 x NVIDIA H100`; `None` for output that does not say.
pub fn hardware(one: &ValidResult<'_>) -> Option<String> {
    let gpus = &one.report.environment.gpus;
    let execution = one.execution();
    if one.report.backend == Some(Backend::Fallback) {
        return Some("the CPU".to_owned());
    }
    let Some(gpu) = gpus.first() else {
        return Some(format!("{} x {}", execution?.ranks?, execution?.gpu_model.as_deref().unwrap_or("GPU")));
    };
    let slice = gpu.mig_profile.as_ref().map(|profile| format!(" {profile}")).unwrap_or_default();
    Some(format!("{} x {}{slice}", gpus.len(), gpu.model))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tier_includes_its_upper_edge() {
        let sizes = [1023, 1024, 1 << 20, (1 << 20) + 1, 64 << 20, (64 << 20) + 1];
        let ceilings = sizes.map(|size| Tier::of(Some(size)).map_or(0.0, Tier::ceiling_percent));
        assert_eq!(ceilings, [0.0, 15.0, 15.0, 8.0, 8.0, 6.0]);
    }

    #[test]
    fn siblings_are_two_gpus_alone_in_the_same_case() {
        let of =
            |gpu, peer, variant: &str| Dimensions { gpu, peer, variant: Some(variant.into()), ..Dimensions::default() };
        assert!(are_siblings(&of(Some(0), None, "a"), &of(Some(1), None, "a")));
        assert!(!are_siblings(&of(Some(0), None, "a"), &of(Some(1), None, "b")));
        assert!(!are_siblings(&of(Some(0), Some(2), "a"), &of(Some(1), Some(2), "a")));
        assert!(!are_siblings(&of(Some(0), None, "a"), &of(None, None, "a")));
    }

    #[test]
    fn a_latency_and_a_gauge_are_told_from_other_metrics() {
        let lower = |name| Metric::new(name, "", Better::Lower);
        assert!(is_latency(&lower("p99Latency")) && !is_latency(&lower("errors")));
        let pipeline = serde_json::from_value(serde_json::json!({"name": "p", "pipeline": {}})).unwrap();
        assert!(
            is_gauge(&pipeline, &lower("backlog"))
                && !is_gauge(&pipeline, &Metric::new("latency", "us", Better::Lower))
        );
        let bandwidth = Metric::new("bandwidth", "GB/s", Better::Higher);
        assert_eq!([0.49, 0.5].map(|value| Tier::Large.is_inconclusive(&bandwidth, value)), [true, false]);
    }
}
