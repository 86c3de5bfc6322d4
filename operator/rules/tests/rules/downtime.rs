//! A service that serves nobody pages and spends its usual traffic. One that merely looks so does neither.

use serde_json::json;

use crate::{
    promtool::*,
    servers::{availability, on_pod},
    *,
};

const COMPLETIONS: &str = r#"http_requests_total{handler="/v1/completions", status="2xx"}"#;
const DOWN: &str = "ALERTS{alertname='TenantSLODown', alertstate='firing'}";
/// With 600 requests a minute.
const MINUTES_LOST: &str = "sum_over_time(tenant_slo:bad_events:rate5m[2d]) / 10";

/// For each server: the counter of its successes, and of its progress.
const SERVING: [(&str, &str, &str); 5] = [
    ("vLLM", COMPLETIONS, "vllm:prompt_tokens_total"),
    ("SGLang", r#"sglang:http_responses_total{endpoint="/generate", status_code="200"}"#, "sglang:prompt_tokens_total"),
    ("Triton", "nv_inference_request_success", "unused_total"),
    ("Dynamo", r#"dynamo_frontend_requests_total{status="success"}"#, "dynamo_frontend_output_tokens_total"),
    ("TGI", "tgi_request_success", "tgi_batch_inference_count"),
];

/// A replica with these requests a minute, whose target is there as long as they are.
fn replica(simulation: Simulation, pod: &str, series: &str, requests: Stretches) -> Simulation {
    let named = |series: &str| on_pod(series).replace(r#"pod="p""#, &format!(r#"pod="{pod}""#));
    let up: Vec<(u32, f64)> = requests.iter().map(|&(minutes, rate)| (minutes, rate * 0.0 + 1.0)).collect();
    simulation.counter(&named(series), requests).gauge(&named("up"), &up)
}

fn vllm(requests: Stretches) -> Simulation {
    replica(availability("vLLM"), "p", COMPLETIONS, requests)
}

#[test]
fn every_server_that_is_gone_pages_within_five_minutes_and_spends_its_usual_traffic() {
    for (server, successes, _) in SERVING {
        let summary = "a/chat o: no replica serves: they are gone, unreachable or hung";
        replica(availability(server), "p", successes, &[(30, 600.0), (14, GONE), (16, 600.0)])
            .nothing(32, PAGED)
            .alert(34, "Down", json!({"severity": "critical", "page": "true"}), json!({"summary": summary}))
            .reads(40, "tenant_slo:observed:bool", "1")
            .nothing(52, DOWN)
            .within(60, MINUTES_LOST, 13.0, 14.5)
            .run();
    }
}

#[test]
fn a_tgi_that_restarts_and_stays_idle_has_no_series_and_is_not_down() {
    let restarted = |up: f64| {
        availability("TGI")
            .counter(&on_pod("tgi_request_success"), &[(20, 600.0), (25, GONE)])
            .gauge(&on_pod("up"), &[(20, 1.0), (25, up)])
            .gauge(&on_pod("scrape_samples_scraped"), &[(20, 900.0), (25, 0.0)])
            .gauge(r#"up{namespace="a", pod="other"}"#, &[(45, 1.0)])
            .gauge(r#"scrape_samples_scraped{namespace="a", pod="other"}"#, &[(45, 50.0)])
    };
    restarted(1.0)
        .firing(25, &[])
        .firing(45, &[])
        .reads(45, MINUTES_LOST, "0")
        .reads(45, "tenant_slo:observed:bool", "1")
        .run();
    restarted(0.0).reads(25, DOWN, "1").run();
}

#[test]
fn two_hours_down_of_six_are_a_third() {
    availability("vLLM")
        .counter(&on_pod(COMPLETIONS), &[(2 * HOUR, 600.0), (2 * HOUR, GONE), (2 * HOUR, 600.0)])
        .gauge(&on_pod("up"), &[(2 * HOUR, 1.0), (2 * HOUR, 0.0), (2 * HOUR, 1.0)])
        .within(6 * HOUR, SLI, 0.66, 0.672)
        .nothing(6 * HOUR, "max_over_time(ALERTS{alertname='TenantSLONoData', alertstate='firing'}[1d])")
        .run();
}

#[test]
fn an_outage_after_an_idle_hour_costs_the_days_mean_and_is_not_forgotten() {
    vllm(&[(2 * HOUR, 1200.0), (2 * HOUR, 0.0), (25 * HOUR, GONE)])
        .gauge(r#"up{namespace="a", pod="other"}"#, &[(29 * HOUR, 1.0)])
        .every(4)
        .reads(29 * HOUR, DOWN, "1")
        .within(29 * HOUR, "tenant_slo:bad_events:rate5m", 9.5, 10.5)
        .run();
}

#[test]
fn one_abandoned_request_to_an_idle_server_is_no_hang() {
    let (_, successes, progress) = SERVING[3];
    let idle = [(40, 150.0), (80, 0.0)];
    let cancelled = on_pod(r#"dynamo_frontend_requests_total{status="error", error_type="cancelled"}"#);
    replica(availability("Dynamo").scraped_every(15), "p", successes, &idle)
        .counter(&on_pod(progress), &idle)
        .counter(&cancelled, &[(79, 0.0), (1, 1.0), (40, 0.0)])
        .nothing(30, PAGED)
        .reads(30, MINUTES_LOST, "0")
        .run();
}

#[test]
fn every_server_that_hangs_as_requests_arrive_is_down() {
    let healthy_then = |later: f64| [(20, 600.0), (20, later)];
    for (server, successes, progress) in SERVING {
        // vLLM counts what its clients abandon as successes.
        let answered = healthy_then(if server == "vLLM" { 600.0 } else { 0.0 });
        let hung =
            replica(availability(server), "p", successes, &answered).counter(&on_pod(progress), &healthy_then(0.0));
        let arriving = |series: &str, before: f64| hung.counter(&on_pod(series), &[(20, before), (20, 600.0)]);
        match server {
            "SGLang" => arriving(r#"sglang:http_requests_total{endpoint="/generate"}"#, 600.0),
            "Triton" => arriving("nv_inference_pending_request_count", 0.0),
            "Dynamo" => arriving(r#"dynamo_frontend_requests_total{status="error", error_type="cancelled"}"#, 0.0),
            "TGI" => arriving("tgi_request_count", 600.0),
            _ => arriving("unrelated_total", 0.0),
        }
        .nothing(22, PAGED)
        .reads(25, DOWN, "1")
        .reads(40, "tenant_slo:burn_rate:ratio{window='5m'}", "1000")
        .reads(40, "ALERTS{alertname='TenantSLOStalled', alertstate='firing'}", "1")
        .run();
    }
}

#[test]
fn gauges_that_stick_on_an_idle_server_spend_nothing() {
    vllm(&[(10, 600.0), (30, 0.0)])
        .counter(&on_pod("vllm:prompt_tokens_total"), &[(10, 9000.0), (30, 0.0)])
        .gauge(&on_pod("vllm:num_requests_running"), &[(40, 2.0)])
        .nothing(40, DOWN)
        .reads(40, SLI, "1.000000")
        .run();
}

#[test]
fn a_server_that_gets_only_clients_mistakes_is_not_hung() {
    let mistakes = [(10, 0.0), (20, 60.0)];
    replica(availability("SGLang"), "p", SERVING[1].1, &[(10, 600.0), (20, 0.0)])
        .counter(&on_pod("sglang:prompt_tokens_total"), &[(10, 9000.0), (20, 0.0)])
        .counter(&on_pod(r#"sglang:http_requests_total{endpoint="/generate"}"#), &[(10, 600.0), (20, 60.0)])
        .counter(&on_pod(r#"sglang:http_responses_total{endpoint="/generate", status_code="400"}"#), &mistakes)
        .nothing(30, PAGED)
        .run();
}

#[test]
fn dynamo_without_workers_is_down_but_not_one_that_never_reports_its_readiness() {
    let frontend = || replica(availability("Dynamo"), "p", SERVING[3].1, &[(20, 600.0), (80, 0.0)]);
    frontend()
        .gauge(&on_pod("dynamo_frontend_model_ready"), &[(20, 1.0), (70, GONE), (10, 1.0)])
        .reads(24, DOWN, "1")
        .reads(90, DOWN, "1")
        .nothing(100, DOWN)
        .within(100, MINUTES_LOST, 66.0, 71.0)
        .run();
    frontend().every(5).nothing(100, PAGED).run();
}

#[test]
fn a_crash_loop_is_one_page() {
    let crashing = [&[(10, 600.0)][..], &[(5, GONE), (1, 600.0)].repeat(4)].concat();
    (14..=34).fold(vllm(&crashing), |looping, at| looping.reads(at, DOWN, "1")).run();
}

#[track_caller]
fn assert_harmless(simulation: Simulation, end: u32) {
    simulation.nothing(end, PAGED).reads(end, SLI, "1.000000").run();
}

#[test]
fn an_idle_service_a_rolling_update_and_one_lost_replica_cost_nothing() {
    let tokens = on_pod("vllm:prompt_tokens_total");
    assert_harmless(vllm(&[(10, 600.0), (30, 0.0)]).counter(&tokens, &[(10, 9000.0), (30, 0.0)]), 40);
    let old = || vllm(&[(20, 600.0), (20, GONE)]);
    assert_harmless(replica(old(), "new", COMPLETIONS, &[(21, GONE), (19, 600.0)]), 40);
    assert_harmless(replica(old(), "other", COMPLETIONS, &[(40, 600.0)]), 40);
}

#[test]
fn a_slow_first_start_and_missed_scrapes_cost_nothing() {
    let flaky = [(3, 600.0), (1, GONE)].repeat(5);
    let requests = [&[(20, GONE)][..], &flaky, &[(5, 600.0)]].concat();
    assert_harmless(
        availability("vLLM").counter(&on_pod(COMPLETIONS), &requests).gauge(&on_pod("up"), &[(45, 0.0)]),
        45,
    );
}

#[test]
fn time_that_prometheus_did_not_see_only_lowers_the_coverage() {
    // After a restart, rules run before the first scrape of this target.
    let restarted = vllm(&[(20, 600.0), (21, GONE), (19, 600.0)])
        .gauge(r#"up{namespace="gpu-assay"}"#, &[(20, 1.0), (19, GONE), (21, 1.0)])
        .unmarked()
        .away(20, 40);
    assert_harmless(restarted, 60);
    // A ruler that goes on while the scraper is away.
    let blind = vllm(&[(20, 600.0), (40, GONE), (10, 600.0)]).unmarked();
    assert_harmless(blind.nothing(50, "tenant_slo:total:sampled5m"), 70);
}

#[test]
fn a_declared_scale_to_zero_costs_nothing_but_its_hang_does() {
    let declared = || Simulation::of("target: 99.9, scalesToZero: true, inferenceAvailability: {server: vLLM}");
    assert_harmless(replica(declared(), "p", COMPLETIONS, &[(10, 600.0), (30, GONE)]).firing(40, &[]), 40);
    replica(declared(), "p", COMPLETIONS, &[(20, 600.0)])
        .counter(&on_pod("vllm:prompt_tokens_total"), &[(10, 9000.0), (10, 0.0)])
        .reads(15, DOWN, "1")
        .run();
    Simulation::of(&format!("target: 99, scalesToZero: true, {RATIO}"))
        .counter(OK, &[(10, 100.0), (30, GONE)])
        .firing(40, &[])
        .run();
}

#[test]
fn a_selector_that_is_edited_to_match_nothing_is_no_data_and_no_outage() {
    let usual = r#"tenant_slo:usual_events:rate5m{namespace="a", tenant_slo="chat", objective="o", source="earlier"}"#;
    let edited = Simulation::of("target: 99, inferenceAvailability: {server: vLLM, matchLabels: {pod: typo}}");
    replica(edited, "p", COMPLETIONS, &[(20, 600.0)]).gauge(usual, &[(20, 10.0)]).firing(20, &["NoData"]).run();
}
