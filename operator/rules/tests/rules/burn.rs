//! The alerts that every objective with events has.

use serde_json::json;

use crate::{promtool::*, *};

/// 1,000 requests a minute, of which these fail.
fn traffic(fields: &str, failures: Stretches) -> Simulation {
    let successes: Vec<(u32, f64)> = failures.iter().map(|&(minutes, failed)| (minutes, 1000.0 - failed)).collect();
    Simulation::of(&format!("{fields}, {RATIO}")).counter(OK, &successes).counter(FAILED, failures)
}

#[test]
fn a_fast_burn_pages_within_minutes_and_clears_when_it_ends() {
    let summary = "a/chat o: events are going bad at 200.0 times the rate that the 99.9% target allows";
    traffic("target: 99.9", &[(70, 0.0), (10, 200.0), (40, 0.0)])
        .firing(70, &[])
        .firing(77, &["FastBurn"])
        .firing(116, &[])
        .run();
    traffic("target: 99.9, alerting: {labels: {team: chat}}", &[(10, 200.0)])
        .alert(
            10,
            "FastBurn",
            json!({"severity": "critical", "page": "true", "team": "chat"}),
            json!({"summary": summary}),
        )
        .run();
}

#[test]
fn a_burn_between_6_and_14_times_pages_through_the_6h_window() {
    traffic("target: 99.9", &[(3 * HOUR, 0.0), (6 * HOUR, 10.0)])
        .every(2)
        .reads(5 * HOUR, r#"tenant_slo:burn_rate:ratio{window="1h"}"#, "10.0")
        .firing(6 * HOUR + 30, &[])
        .firing(7 * HOUR, &["FastBurn"])
        .run();
}

#[test]
fn a_slow_burn_waits_for_half_a_day_of_coverage_and_clears() {
    let summary = "a/chat o: events are going bad at 4.0 times the rate that the 99.9% target allows";
    traffic("target: 99.9", &[(13 * HOUR, 4.0), (HOUR, 0.0)])
        .every(5)
        .firing(11 * HOUR, &[])
        .alert(13 * HOUR, "SlowBurn", json!({"severity": "warning"}), json!({"summary": summary}))
        // Half a day of a 30-day window says too little for exhaustion.
        .firing(13 * HOUR, &["SlowBurn"])
        .firing(14 * HOUR, &[])
        .run();
}

#[test]
fn a_burn_just_over_the_budget_warns_through_the_3d_window() {
    traffic("target: 99.9", &[(37 * HOUR, 1.5)]).every(5).firing(35 * HOUR, &[]).firing(37 * HOUR, &["SlowBurn"]).run();
}

#[test]
fn exhaustion_waits_for_coverage_and_clears_when_the_incident_leaves_the_window() {
    let summary = "a/chat o: the error budget of the 99.9% target over 1d is spent (-100% left)";
    traffic("target: 99.9, window: 1d", &[(10, 0.0), (5, 400.0), (25 * HOUR, 0.0)])
        .every(5)
        .firing(11 * HOUR, &[])
        .alert(1000, "BudgetExhausted", json!({"severity": "warning"}), json!({"summary": summary}))
        .reads(DAY, COVERAGE, "1.00")
        .firing(25 * HOUR, &[])
        .reads(25 * HOUR, BUDGET, "1.000")
        .run();
}

#[test]
fn a_window_that_is_barely_observed_is_exhausted_once_its_whole_budget_is_spent() {
    traffic("target: 99.9", &[(10, 0.0), (50, 1000.0), (12 * HOUR, 0.0)])
        .every(5)
        .firing(13 * HOUR, &["BudgetExhausted"])
        .run();
}

#[test]
fn an_outage_pages_at_a_target_whose_factor_asks_for_more_than_everything() {
    traffic("target: 80", &[(HOUR, 0.0), (HOUR, 1000.0)])
        .every(5)
        .firing(90, &[])
        .firing(2 * HOUR, &["FastBurn"])
        .run();
}

#[test]
fn two_bad_events_do_not_page_and_three_do() {
    let quiet = |fields: &str| {
        let failures = [(10, 0.0), (1, 1.0), (6, 0.0), (1, 1.0), (10, 0.0), (1, 1.0), (10, 0.0)];
        Simulation::of(&format!("{fields}, {RATIO}")).counter(OK, &[(39, 1.0)]).counter(FAILED, &failures)
    };
    quiet("target: 99.9").nothing(28, "max_over_time(ALERTS{alertstate='firing'}[1h])").reads(33, PAGED, "1").run();
    quiet("target: 99.9, alerting: {minBadEvents: 1}").firing(15, &["FastBurn"]).run();
}

#[test]
fn an_objectives_own_alerting_overrides_the_shared() {
    let own = "{labels: {team: own}, burnRates: [{factor: 2, long: 15m, short: 5m, severity: critical}], \
               alerts: [{name: TenantSLOFastBurn, disabled: false}]}";
    let shared = "{labels: {team: shared, tier: gold}, annotations: {summary: Ours}, \
                  alerts: [{name: TenantSLOFastBurn, disabled: true, severity: info}, {name: TenantSLONoData, disabled: true}]}";
    let spec = format!("{{objectives: [{{name: o, target: 99.9, {RATIO}, alerting: {own}}}], alerting: {shared}}}");
    Simulation::of_all([render(&spec)])
        .counter(OK, &[(10, 997.0), (25, GONE)])
        .counter(FAILED, &[(10, 3.0), (25, GONE)])
        .alert(10, "FastBurn", json!({"severity": "info", "team": "own", "tier": "gold"}), json!({"summary": "Ours"}))
        .firing(35, &[])
        .run();
}

#[test]
fn a_source_that_is_gone_alerts_after_15_minutes_and_lowers_coverage() {
    let summary = "a/chat o: not measured: for 15 minutes its source series have been gone, or back only briefly";
    Simulation::of(&format!("target: 99.9, window: 1d, {RATIO}"))
        .counter(OK, &[(10, 100.0), (30, GONE), (5, 100.0)])
        .firing(25, &[])
        .alert(26, "NoData", json!({"severity": "warning"}), json!({"summary": summary}))
        .reads(26, "tenant_slo:observed:bool", "0")
        .reads(40, &format!("{COVERAGE} * 288"), "2")
        .firing(43, &[])
        .reads(43, "tenant_slo:observed:bool", "1")
        .run();
}

#[test]
fn a_source_that_never_existed_is_not_green() {
    Simulation::of(&format!("target: 99.9, {RATIO}"))
        .firing(16, &["NoData"])
        .nothing(16, SLI)
        .nothing(16, BUDGET)
        .reads(16, COVERAGE, "0.0000")
        .run();
}

#[test]
fn each_default_factor_alerts_just_above_it_and_not_just_below() {
    // The clean hours keep the 6h window below its own factor.
    for (factor, clean, burning, alert) in [(14.4, 3, 1, "FastBurn"), (6.0, 0, 1, "FastBurn"), (3.0, 0, 13, "SlowBurn")]
    {
        let firing = format!("ALERTS{{alertname='TenantSLO{alert}'}}");
        let (clean, burning) = (clean * HOUR, burning * HOUR + 10);
        let after = |excess: f64| traffic("target: 99.9", &[(clean, 0.0), (burning, factor + excess)]).every(2);
        let end = clean + burning;
        after(0.1).reads(end, &firing, "1").run();
        after(-0.1).nothing(end, &firing).run();
    }
}

#[test]
fn a_budget_that_is_barely_overspent_is_exhausted() {
    traffic("target: 99.9, window: 1d", &[(13 * HOUR, 1.02)]).every(5).firing(13 * HOUR, &["BudgetExhausted"]).run();
}
