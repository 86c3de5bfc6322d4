//! Latency objectives, with thresholds on and between bucket edges.

use serde_json::json;

use crate::{promtool::*, *};

const TTFT: &str = "vllm:time_to_first_token_seconds_bucket";

fn vllm(threshold: &str) -> Simulation {
    Simulation::of(&format!("target: 99, inferenceLatency: {{server: vLLM, threshold: {threshold}}}"))
}

/// A pod's histogram. Each stretch has the requests a minute that fall in each bucket, the last being `+Inf`.
fn histogram(mut simulation: Simulation, pod: &str, edges: &[&str], stretches: &[(u32, &[f64])]) -> Simulation {
    for (index, edge) in edges.iter().chain(&["+Inf"]).enumerate() {
        let cumulative: Vec<(u32, f64)> =
            stretches.iter().map(|(minutes, each)| (*minutes, each[..=index].iter().sum())).collect();
        simulation = simulation.counter(&format!(r#"{TTFT}{{namespace="a", pod="{pod}", le="{edge}"}}"#), &cumulative);
    }
    simulation
}

#[test]
fn a_whole_number_edge_is_found_as_either_prometheus_writes_it() {
    let requests: &[(u32, &[f64])] = &[(10, &[500.0, 495.0, 4.0, 1.0])];
    let two = histogram(vllm("1s"), "p", &["0.75", "1", "2.5"], requests);
    histogram(two, "q", &["0.75", "1.0", "2.5"], requests)
        .reads(10, SLI, "0.9950")
        .reads(10, "tenant_slo:undecided:ratio", "0.0000")
        .nothing(10, "tenant_slo:threshold_edges:info")
        .run();
}

#[test]
fn a_percentile_breach_fires_after_10_minutes_and_clears() {
    let stretches: &[(u32, &[f64])] = &[(HOUR, &[100.0, 0.0, 0.0]), (20, &[92.0, 8.0, 0.0]), (10, &[100.0, 0.0, 0.0])];
    let summary = "a/chat o: p95 is over the threshold: 8% of requests wait over 250ms for their first token";
    histogram(vllm("250ms"), "p", &["0.25", "0.5"], stretches)
        .firing(72, &[])
        .alert(80, "PercentileBreach", json!({"severity": "warning"}), json!({"summary": summary}))
        .reads(80, "tenant_slo:p95:seconds", "0.344")
        .firing(85, &[])
        .run();
}

#[test]
fn a_target_under_95_allows_what_a_percentile_breach_would_report() {
    let simulation = Simulation::of("target: 90, inferenceLatency: {server: vLLM, threshold: 250ms}");
    histogram(simulation, "p", &["0.25"], &[(20, &[92.0, 8.0])]).firing(20, &[]).run();
}

#[test]
fn requests_between_two_edges_are_undecided_and_never_interpolated() {
    // Interpolation would put p95 at 242 ms and page, though every request may have taken 110 ms.
    let before =
        histogram(vllm("200ms"), "old", &["0.1", "0.25", "0.5"], &[(20, &[0.0, 100.0, 0.0, 0.0]), (10, &[GONE; 4])]);
    let summary =
        "a/chat o: cannot tell whether 200ms is met: 100% of events fell between the bucket edges 0.1 and 0.25 seconds";
    let labels = json!({"severity": "warning", "edge_below": "0.1", "edge_above": "0.25"});
    histogram(before, "new", &["0.1", "0.2", "0.25"], &[(20, &[GONE; 4]), (10, &[0.0, 100.0, 0.0, 0.0])])
        .firing(20, &["ThresholdUnresolved"])
        .alert(20, "ThresholdUnresolved", labels, json!({"summary": summary}))
        .firing(25, &[])
        .run();
}

#[test]
fn each_series_uses_the_best_edge_that_it_has() {
    let coarse = histogram(vllm("200ms"), "coarse", &["0.1", "0.25"], &[(15, &[995.0, 4.0, 1.0])]);
    histogram(coarse, "exact", &["0.1", "0.2", "0.25"], &[(15, &[900.0, 97.0, 2.0, 1.0])])
        .reads(15, SLI, "0.9980")
        .reads(15, "tenant_slo:undecided:ratio", "0.0020")
        // Bad and undecided together are within the budget, so the verdict is not in doubt.
        .firing(15, &[])
        .run();
}

#[test]
fn a_threshold_outside_all_edges_is_unresolved_and_says_where() {
    let edges = |below: &str, above: &str| {
        format!(r#"ALERTS{{alertstate="firing", edge_below="{below}", edge_above="{above}"}}"#)
    };
    histogram(vllm("10s"), "p", &["0.1", "0.25"], &[(15, &[50.0, 0.0, 50.0])])
        .reads(15, &edges("0.25", "+Inf"), "1")
        .run();
    histogram(vllm("50ms"), "p", &["0.1", "0.25"], &[(15, &[50.0, 0.0, 0.0])]).reads(15, &edges("0", "0.1"), "1").run();
}

#[test]
fn a_histogram_of_ones_own_in_milliseconds() {
    let bucket = |route: &str, le: &str| format!(r#"gateway_ms_bucket{{namespace="a", route="{route}", le="{le}"}}"#);
    Simulation::of(r#"target: 99, inferenceLatency: {histogram: 'gateway_ms{route="chat"}', threshold: 1.5s}"#)
        .counter(&bucket("chat", "1500"), &[(10, 98.0)])
        .counter(&bucket("chat", "+Inf"), &[(10, 100.0)])
        .counter(&bucket("batch", "1500"), &[(10, 0.0)])
        .counter(&bucket("batch", "+Inf"), &[(10, 100.0)])
        .reads(10, SLI, "0.980")
        .reads(10, "tenant_slo:p95:seconds", "1.45")
        .run();
}

#[test]
fn an_idle_histogram_has_no_p95_and_no_alert() {
    histogram(vllm("250ms"), "p", &["0.25"], &[(20, &[0.0, 0.0])])
        .nothing(20, "tenant_slo:p95:seconds")
        .firing(20, &[])
        .run();
}

#[test]
fn advice_names_the_default_edges_and_how_to_add_one() {
    let advice =
        |latency: &str| render(&one(&format!("target: 99, inferenceLatency: {latency}"))).objectives.remove(0).advice;
    let between = advice("{server: vLLM, threshold: 200ms}").unwrap();
    assert!(between.contains("edges 100ms and 250ms") && between.contains("--custom-histogram-buckets"), "{between}");
    assert!(advice("{server: Triton, threshold: 1s}").unwrap().contains("edges 500ms and 2s"));
    assert_eq!(advice("{server: vLLM, threshold: 250ms}"), None);
}

#[test]
fn a_percentile_breach_starts_just_over_5_percent() {
    let breach = "ALERTS{alertname='TenantSLOPercentileBreach', alertstate='firing'}";
    let missing = |slow: f64| histogram(vllm("250ms"), "p", &["0.25"], &[(20, &[100.0 - slow, slow])]);
    missing(5.1).reads(20, breach, "1").run();
    missing(4.9).nothing(20, breach).run();
}
