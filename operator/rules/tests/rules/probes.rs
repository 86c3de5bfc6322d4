//! Objectives on a gauge of 0 or 1.

use crate::{promtool::*, *};

fn probing(values: Stretches) -> Simulation {
    Simulation::of("target: 99.9, probe: {gauge: probe_success}").gauge(r#"probe_success{namespace="a"}"#, values)
}

#[test]
fn failing_probes_page_and_one_alone_does_not() {
    probing(&[(20, 1.0), (1, 0.0), (19, 1.0), (10, 0.0), (50, 1.0)])
        .nothing(40, PAGED)
        .firing(45, &["FastBurn"])
        .within(100, SLI, 0.885, 0.892)
        .run();
}

#[test]
fn a_prober_that_is_gone_is_no_data() {
    probing(&[(10, 1.0), (20, GONE)]).firing(30, &["NoData"]).reads(30, SLI, "1.000").run();
}

#[test]
fn a_gauge_with_other_values_is_unresolved() {
    probing(&[(15, 200.0)]).firing(15, &["SourceUnresolved"]).run();
}

#[test]
fn failures_beside_a_nan_do_not_count_as_good() {
    Simulation::of("target: 99.9, probe: {gauge: probe_success}")
        .written(r#"probe_success{namespace="a"}"#, "0+0x9 NaN 0+0x9")
        .reads(20, SLI, "0.000")
        .run();
}
