//! A series that looks new, and is not; and selectors that cannot give a true ratio.

use crate::{promtool::*, *};

fn ratio(fields: &str) -> Simulation {
    Simulation::of(&format!("target: 99, ratio: {{{fields}}}"))
}

fn errors() -> Simulation {
    Simulation::of(&format!("target: 99, {RATIO}"))
}

fn with(series: &str, label: &str) -> String {
    series.replace('}', &format!(", {label}}}"))
}

const UP: &str = r#"up{namespace="a"}"#;

#[test]
fn a_lifetime_is_not_new_when_a_label_of_the_target_or_of_the_series_changes() {
    for up_changes in [true, false] {
        for (failing, sli) in [(0.0, "1.000"), (100.0, "0.50")] {
            let relabelled =
                |simulation: Simulation, (series, before, rate): (&str, f64, f64)| {
                    simulation
                        .counter_from(before, &with(series, r#"role="old""#), &[(19, rate), (21, GONE)])
                        .counter_from(before + 19.0 * rate, &with(series, r#"role="new""#), &[(19, GONE), (21, rate)])
                };
            let both = [(OK, 2e6, 100.0), (FAILED, 5e4, failing)].into_iter().fold(errors(), relabelled);
            let old_up =
                both.gauge(&with(UP, r#"role="old""#), &[(20, 1.0), (20, if up_changes { GONE } else { 1.0 })]);
            let new_up = [(19, GONE), (21, if up_changes { 1.0 } else { GONE })];
            old_up.gauge(&with(UP, r#"role="new""#), &new_up).reads(40, SLI, sli).run();
        }
    }
}

#[test]
fn a_lifetime_is_not_new_after_scrapes_that_lacked_the_counters() {
    for gap in [1, 4, 20] {
        for (failing, sli) in [(0.0, "1.000"), (100.0, "0.50")] {
            let lacking = |rate: f64| [(12, rate), (gap, GONE), (28 - gap, rate)];
            errors()
                .gauge(UP, &[(40, 1.0)])
                .counter_from(2e6, OK, &lacking(100.0))
                .counter_from(5e4, FAILED, &lacking(failing))
                .reads(40, SLI, sli)
                .run();
        }
    }
}

#[test]
fn a_new_kind_of_error_counts_from_0_beside_older_ones() {
    errors()
        .gauge(UP, &[(40, 1.0)])
        .counter(OK, &[(40, 100.0)])
        .counter_from(1.0, &with(FAILED, r#"route="old""#), &[(40, 0.0)])
        .counter(&with(FAILED, r#"route="new""#), &[(20, GONE), (1, 5.0), (19, 0.0)])
        .reads(40, "sum_over_time(tenant_slo:bad_events:rate5m[1h]) * 60", "5.0")
        .run();
}

#[test]
fn a_bucket_is_found_however_its_edge_is_spelt_and_a_missing_one_is_no_data() {
    let histogram = |matcher: &str, stored: &str| {
        ratio(&format!("good: 'wait_bucket{{le{matcher}}}', total: wait_count"))
            .every(5)
            .counter(&format!(r#"wait_bucket{{namespace="a", le="{stored}"}}"#), &[(20, 998.0)])
            .counter(r#"wait_count{namespace="a"}"#, &[(20, 1000.0)])
    };
    for (matcher, stored) in [(r#"="2""#, "2.0"), (r#"="2.0""#, "2"), (r#"=~"2|7""#, "2.0"), (r#"="0.5""#, "0.5")] {
        histogram(matcher, stored).reads(20, SLI, "0.998").firing(20, &[]).run();
    }
    histogram(r#"="2""#, "2.5").nothing(20, SLI).firing(20, &["NoData"]).run();
}

#[test]
fn a_good_that_selects_too_much_is_unresolved_but_not_one_that_is_scraped_out_of_step() {
    let good = |rates: Stretches| {
        ratio("good: good_total, total: requests_total")
            .counter(OK, &[(30, 1000.0)])
            .counter(r#"good_total{namespace="a"}"#, rates)
    };
    good(&[(30, 1005.0)]).firing(30, &["SourceUnresolved"]).run();
    good(&[(30, 1000.0)]).firing(30, &[]).run();
    good(&[(3, 1000.0), (3, 990.0), (3, 1010.0)].repeat(4)).nothing(30, "tenant_slo:source_unresolved:info").run();
}

#[test]
fn a_gauge_in_a_ratio_is_unresolved_but_not_a_counter_with_an_unusual_name() {
    let fields = "good: ready, total: wanted";
    let [ready, wanted] = ["ready", "wanted"].map(|name| format!(r#"{name}{{namespace="a"}}"#));
    let unresolved = "ALERTS{alertname='TenantSLOSourceUnresolved', alertstate='firing'}";
    ratio(fields).gauge(&wanted, &[(20, 3.0)]).gauge(&ready, &[(20, 1.0)]).reads(20, unresolved, "1").run();
    let swinging = [(1, 9.0), (1, 4.0)].repeat(10);
    ratio(fields).gauge(&wanted, &swinging).gauge(&ready, &swinging).reads(20, unresolved, "1").run();
    let busy_then_idle = [(10, 100.0), (50, 0.0)];
    ratio(fields)
        .counter(&wanted, &busy_then_idle)
        .counter(&ready, &busy_then_idle)
        .firing(20, &[])
        .firing(60, &[])
        .run();
    let advice = render(&one(&format!("target: 99, ratio: {{{fields}}}"))).objectives.remove(0).advice;
    assert!(advice.unwrap().contains("use probe"));
}
