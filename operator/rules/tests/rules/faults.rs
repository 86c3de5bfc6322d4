//! Faults that other SLO tools have shipped. Those that lie in status, not in the rules, are tested with the operator.

use crate::{promtool::*, *};

fn ratio() -> Simulation {
    Simulation::of(&format!("target: 99, {RATIO}"))
}

const GOOD_RATIO: &str = "target: 99, ratio: {good: good_total, total: requests_total}";

#[test]
fn no_traffic_gives_no_nan_and_no_absence_alert() {
    ratio()
        .counter(OK, &[(30, 0.0), (10, 995.0), (30, 0.0)])
        .counter(FAILED, &[(30, 0.0), (10, 5.0), (30, 0.0)])
        .nothing(30, SLI)
        .reads(70, BUDGET, "0.500")
        .nothing(70, "max_over_time(ALERTS{alertstate='firing'}[2h])")
        .nothing(30, r#"{__name__=~"tenant_slo:.+"} unless on (__name__) {__name__=~"tenant_slo:.+"} > -Inf"#)
        .nothing(70, r#"{__name__=~"tenant_slo:.+"} unless on (__name__, window) {__name__=~"tenant_slo:.+"} > -Inf"#)
        .run();
}

#[test]
fn the_budget_weighs_events_and_does_not_average_ratios() {
    // 6,000 of 90,000 fail, in one hour of six. The mean of the ratios would be 1.7%.
    ratio()
        .every(5)
        .counter(OK, &[(2 * HOUR, 100.0), (HOUR, 900.0), (3 * HOUR, 100.0)])
        .counter(FAILED, &[(2 * HOUR, 0.0), (HOUR, 100.0), (3 * HOUR, 0.0)])
        .reads(6 * HOUR, SLI, "0.9333")
        .run();
}

#[test]
fn an_error_counter_that_does_not_exist_yet_counts_as_zero_and_its_first_value_counts() {
    ratio()
        .counter(OK, &[(10, 0.0), (5, 199.0), (25, 0.0)])
        .counter(FAILED, &[(20, GONE), (1, 5.0), (19, 0.0)])
        .reads(20, SLI, "1.0000")
        .reads(40, "sum_over_time(tenant_slo:bad_events:rate5m[1h]) * 60", "5.0")
        .within(40, SLI, 0.994, 0.9951)
        .run();
}

#[test]
fn the_first_requests_of_a_new_pod_count_when_all_of_them_fail() {
    ratio()
        .gauge(r#"up{namespace="a", pod="new"}"#, &[(10, GONE), (20, 1.0)])
        .counter(r#"requests_total{namespace="a", pod="new", code="500"}"#, &[(12, GONE), (1, 5.0), (17, 0.0)])
        .reads(30, "sum_over_time(tenant_slo:bad_events:rate5m[1h]) * 60", "5.0")
        .run();
}

#[test]
fn a_lifetime_of_errors_is_not_new_when_its_target_is_found_late_or_misses_a_scrape() {
    let (late, flaky) = ([(10, GONE), (20, 0.0)], [(10, 0.0), (1, GONE), (19, 0.0)]);
    ratio()
        .counter(OK, &[(30, 100.0)])
        .counter_from(1e6, r#"requests_total{namespace="a", pod="late", code="200"}"#, &late)
        .counter_from(1e4, r#"requests_total{namespace="a", pod="late", code="500"}"#, &late)
        .gauge(r#"up{namespace="a", pod="flaky"}"#, &[(10, 1.0), (1, 0.0), (19, 1.0)])
        .counter_from(1e4, r#"requests_total{namespace="a", pod="flaky", code="500"}"#, &flaky)
        .reads(30, SLI, "1.000000")
        .run();
}

#[test]
fn history_recorded_with_another_external_label_adds_up_to_one_series() {
    let old = |name: &str| {
        format!(r#"tenant_slo:{name}:sampled5m{{namespace="a", tenant_slo="chat", objective="o", cluster="old"}}"#)
    };
    ratio()
        .gauge(&old("total"), &[(19, 10.0), (21, GONE)])
        .gauge(&old("bad"), &[(19, 0.1), (21, GONE)])
        .counter(OK, &[(19, GONE), (21, 600.0)])
        .reads(40, SLI, "0.995")
        .reads(40, &format!("{COVERAGE} * 2880"), "3")
        .run();
}

#[test]
fn editing_a_label_changes_no_recording_rule() {
    let recordings = |team: &str| {
        let groups =
            render(&one(&format!("target: 99, {RATIO}, alerting: {{labels: {{team: {team}}}}}"))).rule.spec.groups;
        let rules = groups.into_iter().flat_map(|group| group.rules);
        rules.filter(|rule| rule.record.is_some() && !rule.labels.contains_key("revision")).collect::<Vec<_>>()
    };
    assert!(!recordings("x").is_empty());
    assert_eq!(recordings("x"), recordings("z"));
}

#[test]
fn equal_names_in_two_namespaces_stay_apart() {
    let spec = one(&format!("target: 99, {RATIO}"));
    Simulation::of_all(["a", "b"].map(|namespace| render_in(namespace, &spec, &[]).unwrap()))
        .counter(OK, &[(10, 100.0)])
        .counter(r#"requests_total{namespace="b", code="500"}"#, &[(10, 100.0)])
        .reads(10, &format!("{SLI}{{namespace='a'}}"), "1.000")
        .reads(10, &format!("{SLI}{{namespace='b'}}"), "0.000")
        .nothing(10, "ALERTS{namespace='a', alertstate='firing'}")
        .run();
}

#[test]
fn numbers_are_clean_and_no_window_is_empty() {
    for target in ["99.9", "99.99", "99.95", "99.7", "98.3", "99.9999"] {
        let rule = render(&one(&format!("target: {target}, window: 1d, {RATIO}"))).rule;
        let text = serde_json::to_string(&rule.spec).unwrap();
        assert!(
            !text.contains("0000000000") && !text.contains("9999999999") && !text.contains("[0"),
            "{target}: {text}"
        );
    }
}

#[test]
fn good_above_total_and_bad_above_total_stay_between_0_and_1() {
    let total = r#"requests_total{namespace="a"}"#;
    let other = r#"good_total{namespace="a"}"#;
    Simulation::of(GOOD_RATIO)
        .counter(total, &[(10, 100.0)])
        .counter(other, &[(10, 120.0)])
        .reads(10, BUDGET, "1.000")
        .run();
    Simulation::of(&GOOD_RATIO.replace("good:", "bad:"))
        .counter(total, &[(10, 100.0)])
        .counter(other, &[(10, 120.0)])
        .reads(10, r#"tenant_slo:burn_rate:ratio{window="5m"}"#, "100.0")
        .run();
}

#[test]
fn a_missing_good_counter_is_all_bad() {
    Simulation::of(GOOD_RATIO).counter(OK, &[(10, 100.0)]).reads(10, SLI, "0.000").firing(10, &["FastBurn"]).run();
}

#[test]
fn a_source_that_is_scraped_too_rarely_for_a_rate_is_no_data() {
    let rarely: Vec<(u32, f64)> = [(9, GONE), (1, 100.0)].repeat(3);
    ratio().counter(OK, &rarely).firing(30, &["NoData"]).run();
}

#[test]
fn a_rule_for_bad_events_that_gives_nothing_is_no_data_and_not_success() {
    let mut rendered = render(&one(&format!("target: 99, {RATIO}")));
    rendered.rule.spec.groups[0].rules.retain(|rule| rule.record.as_deref() != Some("tenant_slo:bad_events:rate5m"));
    Simulation::of_all([rendered])
        .counter(OK, &[(20, 100.0)])
        .firing(20, &["NoData"])
        .reads(20, COVERAGE, "0.00000")
        .run();
}
