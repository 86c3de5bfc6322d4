//! Latency from native histograms.

use crate::{promtool::*, *};

fn latency(threshold: &str, each_minute: &str) -> Simulation {
    Simulation::of(&format!(
        "target: 99, inferenceLatency: {{histogram: wait_seconds, native: true, threshold: {threshold}}}"
    ))
    .native(r#"wait_seconds{namespace="a"}"#, each_minute, 20)
}

const CUSTOM: &str = "schema:-53 count:100 sum:50 custom_values:[0.5 1 2.5] buckets:[45 30 20 5]";

#[test]
fn custom_buckets_are_exact_at_an_edge() {
    latency("1s", CUSTOM).reads(20, SLI, "0.750").firing(20, &["FastBurn", "PercentileBreach"]).run();
}

#[test]
fn a_threshold_inside_a_wide_bucket_is_unresolved_and_never_interpolated() {
    latency("1700ms", CUSTOM).reads(20, "tenant_slo:undecided:ratio", "1.00").firing(20, &["SourceUnresolved"]).run();
}

#[test]
fn exponential_buckets_are_narrow_enough_for_any_threshold() {
    // From 1 s on, each is 9% wider than the last: 1.09, 1.19, 1.30 and 1.41 s.
    let histogram = "schema:3 count:1000 sum:1100 offset:1 buckets:[990 4 2 4]";
    latency("1250ms", histogram)
        .within(20, SLI, 0.994, 0.996)
        .firing(20, &[])
        .within(20, "tenant_slo:p95:seconds", 1.0, 1.1)
        .run();
}

#[test]
fn an_idle_one_has_no_figure_and_no_alert() {
    latency("1s", "schema:3 count:0 sum:0").nothing(20, SLI).firing(20, &[]).run();
}
