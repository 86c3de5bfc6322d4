//! A histogram and a threshold: the buckets on either side of it, found in each series at query time.

use assay_crds::tenant_slo::{InferenceLatency, LatencySource, Unit};

use super::{
    inference::{MatchLabels, Servers},
    signals,
};
use crate::{
    Refusal,
    builder::{BASE, Builder, tidy},
    promql::{Expr, Selector, edges, vector},
    series::{EDGE_ABOVE, EDGE_BELOW},
};

pub(super) const LE: &[&str] = &["le"];

/// Events a second, for each raw series.
pub(super) struct Rates {
    pub(super) present: Expr,
    pub(super) all: Expr,
    pub(super) bad: Expr,
    pub(super) undecided: Expr,
    /// For a quantile.
    pub(super) histogram: Expr,
}

pub(super) struct Histogram<'a> {
    /// The bucket series, or of a native histogram its only series.
    pub(super) buckets: Selector,
    pub(super) servers: Option<Servers<'a>>,
    /// How many of the histogram's units make a second.
    per_second: f64,
    /// In the histogram's unit, as are the edges.
    pub(super) threshold: f64,
    default_edges: Vec<f64>,
}

impl<'a> Histogram<'a> {
    pub(super) fn new(rules: &Builder, spec: &'a InferenceLatency) -> Result<Self, Refusal> {
        let labels = MatchLabels::new(&spec.match_labels)?;
        let (series, unit, default_edges, servers) = match &spec.source {
            &LatencySource::Server(server) => {
                let signal = spec.signal.unwrap_or_default();
                let missing = || Refusal::spec("signal", format!("{server} has no histogram for {signal:?}"));
                let known = signals::histogram(server, signal).ok_or_else(missing)?;
                let servers = Servers::new(server, spec.metric_prefix.as_deref(), labels)?;
                (servers.named(rules, known.name), known.unit, known.default_edges, Some(servers))
            }
            LatencySource::Histogram(text) => {
                let series = own(rules, text)?;
                let unit = spec.unit.map_or_else(|| unit_in_name(series.name()), Ok)?;
                (series, unit, Vec::new(), None)
            }
        };
        let per_second = if unit == Unit::Seconds { 1.0 } else { 1000.0 };
        let threshold = spec.threshold.get().as_micros() as f64 / (1e6 / per_second);
        if !edges::COMPARABLE.contains(&threshold) {
            let cause =
                format!("{} must be from 0.001 to under a million in the histogram's unit, {unit:?}", spec.threshold);
            return Err(Refusal::spec("threshold", cause));
        }
        let buckets = labels.narrow(if spec.native { series } else { series.buckets() });
        Ok(Self { buckets, servers, per_second, threshold, default_edges })
    }

    /// The bucket of all events. Unlike `_count`, it goes when relabelling drops the buckets, and that raises an alert.
    fn all(&self) -> Selector {
        self.buckets.clone().equal("le", "+Inf")
    }

    pub(super) fn rates(&self) -> Rates {
        let all = self.all().over("rate", BASE);
        Rates {
            present: self.all().now(),
            bad: all.clone().min().without(LE) - self.not_bad(),
            all,
            undecided: self.not_bad() - self.good().or(self.not_bad() * 0.0),
            histogram: self.buckets.over("rate", BASE),
        }
    }

    /// For each series, the rate up to the first edge at or above the threshold. Buckets are cumulative: it is the least.
    fn not_bad(&self) -> Expr {
        let from_threshold = format!("{}|{}", edges::exactly(self.threshold), edges::above(self.threshold));
        self.buckets.clone().matching("le", &from_threshold).over("rate", BASE).min().without(LE)
    }

    /// For each series, the rate up to the last edge at or below the threshold.
    fn good(&self) -> Expr {
        self.up_to_threshold().over("rate", BASE).max().without(LE)
    }

    /// One sample, labelled with the edges around the threshold, while any series has no edge at it.
    ///
    /// Only `histogram_quantile` reads `le` as a number. In a histogram whose one event is in the first bucket past the
    /// threshold, the highest quantile is that bucket's upper edge and the lowest is its lower edge.
    pub(super) fn edges(&self) -> Expr {
        let exact = self.buckets.clone().matching("le", &edges::exactly(self.threshold)).now();
        let step = (self.up_to_threshold().now() * 0.0).or(self.buckets.now() * 0.0 + 1.0).unless(exact).ignoring(LE);
        let upper = step.clone().quantile(1.0);
        let lower = step.quantile(1e-15).min();
        // In the last bucket both quantiles are the last finite edge, which is below the threshold.
        let upper = vector(f64::INFINITY).and(upper.clone().min().below(self.threshold)).or(upper.max());
        let label = |edge: Expr, name| self.in_seconds(edge).call_with("round", 1e-6).value_as_label(name);
        (label(lower, EDGE_BELOW) * label(upper, EDGE_ABOVE)).group_left(&[], &[EDGE_ABOVE])
    }

    pub(super) fn in_seconds(&self, value: Expr) -> Expr {
        if self.per_second == 1.0 { value } else { value / self.per_second }
    }

    pub(super) fn is_on_a_default_edge(&self) -> bool {
        self.default_edges.contains(&self.threshold)
    }

    /// Where the threshold falls among the server's default edges, unless it is on one.
    pub(super) fn default_gap(&self) -> Option<String> {
        let server = self.servers.as_ref()?.kind;
        let edges = &self.default_edges;
        let show = |edge: &f64| match edge / self.per_second {
            seconds if seconds < 1.0 => format!("{}ms", tidy(seconds * 1000.0)),
            seconds => format!("{}s", tidy(seconds)),
        };
        let below = edges.iter().rfind(|edge| **edge < self.threshold).map(show);
        match (below, edges.iter().find(|edge| **edge >= self.threshold)) {
            (_, Some(edge)) if *edge == self.threshold => None,
            (Some(below), Some(above)) => {
                Some(format!("is between {server}'s default bucket edges {below} and {}", show(above)))
            }
            (None, Some(above)) => Some(format!("is below {server}'s first default bucket edge, {}", show(above))),
            (Some(below), None) => Some(format!("is above {server}'s last default bucket edge, {below}")),
            (None, None) => None,
        }
    }

    pub(super) fn remedy(&self) -> String {
        let add =
            self.servers.as_ref().map_or("Add an edge at the threshold to the histogram", |it| it.profile.add_edge);
        format!("{add}, or move the threshold to an edge.")
    }

    fn up_to_threshold(&self) -> Selector {
        self.buckets.clone().not_matching("le", &edges::above(self.threshold))
    }
}

fn own(rules: &Builder, text: &str) -> Result<Selector, Refusal> {
    let series = rules.scope.parse("histogram", text)?;
    if series.has_matcher_on("le") {
        return Err(Refusal::selector("histogram", "must not match on le: the threshold picks the bucket"));
    }
    Ok(series)
}

fn unit_in_name(metric: &str) -> Result<Unit, Refusal> {
    match metric.trim_end_matches("_bucket").rsplit('_').next() {
        Some("seconds") => Ok(Unit::Seconds),
        Some("milliseconds" | "ms") => Ok(Unit::Milliseconds),
        _ => Err(Refusal::spec("unit", format!("is needed, since the name {metric} ends in neither _seconds nor _ms"))),
    }
}
