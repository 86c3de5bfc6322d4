//! A native histogram and a threshold.
//!
//! PromQL shows no edges of one, and interpolates between them without a word. That is close for exponential buckets,
//! which are narrow. Custom buckets can be wide, so a series whose threshold lies inside one is left undecided.

use super::histogram::{Histogram, Rates};
use crate::{
    builder::BASE,
    promql::{Expr, number},
};

/// The share of the threshold, on each side of it, over which the density of events is compared.
const NEAR: f64 = 0.05;

pub(super) fn rates(histogram: &Histogram) -> Rates {
    let rate = histogram.buckets.over("rate", BASE);
    let all = rate.clone().call("histogram_count");
    // With no events the fraction is NaN, which fails every comparison.
    let over = (all.clone() * (number(1.0) - rate.clone().fraction(f64::NEG_INFINITY, histogram.threshold))).above(0.0);
    let (bad, undecided) = match inside_a_wide_bucket(histogram) {
        Some(inside) => (over.unless(inside.clone()), all.clone().and(inside).or(all.clone() * 0.0)),
        None => (over, all.clone() * 0.0),
    };
    Rates { present: histogram.buckets.now().call("histogram_count"), all, bad, undecided, histogram: rate }
}

/// The series that have events in such a bucket: only interpolation makes the density the same on both sides.
pub(super) fn inside_a_wide_bucket(histogram: &Histogram) -> Option<Expr> {
    let threshold = histogram.threshold;
    let between = |from: f64, to: f64| histogram.buckets.over("rate", BASE).fraction(threshold * from, threshold * to);
    let difference = between(1.0 - NEAR, 1.0) / between(1.0, 1.0 + NEAR) - 1.0;
    (!histogram.is_on_a_default_edge()).then(|| difference.call("abs").below(1e-6))
}
