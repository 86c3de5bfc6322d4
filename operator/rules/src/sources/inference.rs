//! A tenant's inference servers: which series are theirs, and whether they are idle or hung.

use std::{collections::BTreeMap, time::Duration};

use assay_crds::tenant_slo::{AlertName, Server, Severity};

use super::servers::{self, Arrivals, Metric, Profile};
use crate::{
    Refusal,
    builder::{BASE, Builder, Pace},
    promql::{Expr, Selector, any, is_label_name, is_metric_name},
    routing::Alert,
    series::NAMESPACE,
};

const REPLICA: &[&str] = &["instance", "pod"];
/// Rates are floats: a difference under this is no request.
const NOISE: f64 = 1e-6;

pub(super) fn check_label(field: &str, name: &str) -> Result<(), Refusal> {
    let cause = match name {
        NAMESPACE => "is reserved: a TenantSLO reads only its own namespace",
        "le" => "is reserved: the threshold picks the bucket",
        name if !is_label_name(name) || name.starts_with("__") => "is not a Prometheus label name",
        _ => return Ok(()),
    };
    Err(Refusal::label(field, format!("{name:?} {cause}")))
}

/// The tenant's `matchLabels`, checked.
#[derive(Clone, Copy)]
pub(super) struct MatchLabels<'a>(&'a BTreeMap<String, String>);

impl<'a> MatchLabels<'a> {
    pub(super) fn new(labels: &'a BTreeMap<String, String>) -> Result<Self, Refusal> {
        labels.keys().try_for_each(|name| check_label("matchLabels", name)).map(|()| Self(labels))
    }

    pub(super) fn narrow(self, series: Selector) -> Selector {
        self.0.iter().fold(series, |series, (name, value)| series.equal(name, value))
    }
}

/// The servers that an objective is about.
pub(super) struct Servers<'a> {
    pub(super) kind: Server,
    pub(super) profile: Profile,
    prefix: &'a str,
    labels: MatchLabels<'a>,
}

impl<'a> Servers<'a> {
    pub(super) fn new(kind: Server, prefix: Option<&'a str>, labels: MatchLabels<'a>) -> Result<Self, Refusal> {
        if let Some(prefix) = prefix.filter(|prefix| !is_metric_name(prefix)) {
            return Err(Refusal::spec("metricPrefix", format!("{prefix:?} is not the start of a metric's name")));
        }
        Ok(Self { kind, profile: servers::profile(kind), prefix: prefix.unwrap_or_default(), labels })
    }

    /// Ray writes `vllm:x` as `ray_vllm_x`, so a prefix that ends in the name's own first word takes its place.
    pub(super) fn named(&self, rules: &Builder, metric: &str) -> Selector {
        let replaced = metric.split_once(':').filter(|(word, _)| self.prefix.ends_with(&format!("{word}_")));
        rules.scope.metric(&format!("{}{}", self.prefix, replaced.map_or(metric, |(_, rest)| rest)))
    }

    /// What the objective counts.
    pub(super) fn counted(&self, rules: &Builder, metric: Metric) -> Selector {
        self.labels.narrow((metric.narrow)(self.named(rules, metric.name)))
    }

    /// One of the servers' other metrics, which do not have every label of the one that the tenant had in mind.
    pub(super) fn related(&self, rules: &Builder, metric: Metric) -> Selector {
        let series = (metric.narrow)(self.named(rules, metric.name));
        self.labels.0.iter().fold(series, |series, (name, value)| series.equal_or_absent(name, value))
    }

    /// The gauges that a replica has from its start.
    pub(super) fn gauges(&self, rules: &Builder) -> impl Iterator<Item = Selector> {
        self.profile.busy.iter().chain(&self.profile.from_start).map(|&gauge| self.related(rules, gauge))
    }

    /// A sample for each replica that answers a scrape with an empty page, where that is how the server starts.
    pub(super) fn still_empty(&self, rules: &Builder) -> Option<Expr> {
        let up = self.labels.narrow(rules.scope.up()).now().equals(1.0);
        self.profile.starts_empty.then(|| up.and(rules.scope.samples().now().equals(0.0)))
    }

    /// Has a sample while the servers are up and have served nothing since they started.
    pub(super) fn unused(&self, rules: &Builder) -> Expr {
        let served = self.profile.progress.iter().map(|&counter| self.related(rules, counter).now().above(0.0));
        any(self.gauges(rules).map(|gauge| gauge.now()).chain(self.still_empty(rules))).unless(any(served)).on(&[])
    }

    /// Has a sample for each `sum` that requests came to `within` that time, and whose counters of progress stood still.
    pub(super) fn hung(
        &self,
        rules: &Builder,
        within: Duration,
        still_for: Duration,
        sum: impl Fn(Expr) -> Expr,
    ) -> Expr {
        let rate = |counter: Metric| sum(self.related(rules, counter).over("rate", within));
        let progress = |counter: Metric| sum(self.related(rules, counter).over("rate", still_for));
        let arriving = match self.profile.arrivals {
            Arrivals::Counted(counter) => rate(counter).above(0.0),
            Arrivals::Except { all, refused } => rate(all).above(0.0).unless((rate(all) - rate(refused)).below(NOISE)),
            Arrivals::Queued(gauge) => sum(self.related(rules, gauge).over("delta", within)).above(0.0),
        };
        // The first must exist: a server that exports no progress is not hung for that.
        let still = arriving.and(progress(self.profile.progress[0]).equals(0.0));
        self.profile.progress[1..].iter().fold(still, |still, &counter| still.unless(progress(counter).above(0.0)))
    }

    /// A hung replica records neither latency nor errors, so to the other alerts it looks idle.
    pub(super) fn alert_when_stalled(&self, rules: &mut Builder) {
        let Profile { busy, progress, worker, arrivals, .. } = &self.profile;
        let busy = any(busy.iter().map(|&gauge| self.related(rules, gauge).now().above(0.0)));
        let moving = any(progress.iter().map(|&counter| self.related(rules, counter).over("rate", BASE).above(0.0)));
        let mut stalled = busy.unless(moving).on(worker).sum().by(REPLICA);
        // An engine that froze while idle leaves its gauges at 0.
        if !matches!(arrivals, Arrivals::Queued(_)) {
            stalled = stalled.or(self.hung(rules, BASE, BASE, |each| each.sum().by(REPLICA)));
        }
        let alert = Alert {
            name: AlertName::Stalled,
            severity: Severity::Critical,
            expr: stalled,
            hold: Some(BASE),
            summary: format!(
                "{}: {} at {{{{ or $labels.pod $labels.instance }}}} has requests waiting or running and makes no progress",
                rules.title(),
                self.kind
            ),
            description:
                "Its clients hang. Read the pod's log for a CUDA or NCCL error, check its GPUs, and restart it.".into(),
        };
        rules.alert(Pace::Fast, alert);
    }
}
