//! Each inference server, with its own names for things.

use serde_json::json;

use crate::{promtool::*, *};

/// `name{labels}` of the pod `p`, in the tenant's namespace.
pub fn on_pod(series: &str) -> String {
    let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
    format!(r#"{name}{{namespace="a", pod="p", {labels}"#)
}

/// In each, 98 requests succeed and 2 fail through the server's fault. The rest are probes and clients' mistakes.
const REQUESTS: [(&str, &[(&str, f64)]); 5] = [
    (
        "vLLM",
        &[
            (r#"http_requests_total{handler="/v1/chat/completions", status="2xx"}"#, 98.0),
            (r#"http_requests_total{handler="/v1/chat/completions", status="4xx"}"#, 8.0),
            (r#"http_requests_total{handler="/v1/completions", status="5xx"}"#, 2.0),
            (r#"http_requests_total{handler="/v1/models", status="2xx"}"#, 500.0),
            (r#"http_requests_total{handler="/admin", status="5xx"}"#, 500.0),
        ],
    ),
    (
        "SGLang",
        &[
            (r#"sglang:http_responses_total{endpoint="/generate", status_code="200"}"#, 98.0),
            (r#"sglang:http_responses_total{endpoint="/generate", status_code="503"}"#, 2.0),
            (r#"sglang:http_responses_total{endpoint="/health", status_code="200"}"#, 500.0),
            (r#"sglang:http_responses_total{endpoint="/ready", status_code="503"}"#, 500.0),
            (r#"sglang:http_responses_total{endpoint="/generate", status_code="400"}"#, 500.0),
        ],
    ),
    (
        "Triton",
        &[
            ("nv_inference_request_success", 98.0),
            ("nv_inference_request_failure", 1.0),
            (r#"nv_inference_request_failure{reason="BACKEND"}"#, 1.0),
            (r#"nv_inference_request_failure{reason="CANCELED"}"#, 3.0),
        ],
    ),
    (
        "Dynamo",
        &[
            (r#"dynamo_frontend_requests_total{status="success"}"#, 98.0),
            (r#"dynamo_frontend_requests_total{status="error", error_type="overload"}"#, 2.0),
            (r#"dynamo_frontend_requests_total{status="error", error_type="validation"}"#, 10.0),
            (r#"dynamo_frontend_requests_total{status="error", error_type="not_found"}"#, 10.0),
            (r#"dynamo_frontend_requests_total{status="error", error_type="cancelled"}"#, 10.0),
        ],
    ),
    (
        "TGI",
        &[
            ("tgi_request_count", 108.0),
            ("tgi_request_success", 98.0),
            (r#"tgi_request_failure{err="overloaded"}"#, 2.0),
            (r#"tgi_request_failure{err="validation"}"#, 8.0),
        ],
    ),
];

pub fn availability(server: &str) -> Simulation {
    Simulation::of(&format!("target: 99.9, inferenceAvailability: {{server: {server}}}"))
}

#[test]
fn availability_counts_only_the_servers_own_failures() {
    for (server, counters) in REQUESTS {
        let add =
            |simulation: Simulation, &(series, rate): &(&str, f64)| simulation.counter(&on_pod(series), &[(10, rate)]);
        counters.iter().fold(availability(server), add).reads(10, SLI, "0.9800").firing(10, &["FastBurn"]).run();
    }
}

#[test]
fn every_signal_reads_its_histogram() {
    for (server, signal, histogram, edge) in [
        ("vLLM", "TimeToFirstToken", "vllm:time_to_first_token_seconds", "2.0"),
        ("vLLM", "InterTokenLatency", "vllm:inter_token_latency_seconds", "2.0"),
        ("vLLM", "EndToEnd", "vllm:e2e_request_latency_seconds", "2.0"),
        ("vLLM", "QueueWait", "vllm:request_queue_time_seconds", "2.0"),
        ("vLLM", "TimePerOutputToken", "vllm:request_time_per_output_token_seconds", "2.0"),
        ("SGLang", "QueueWait", "sglang:queue_time_seconds", "2.0"),
        ("TGI", "QueueWait", "tgi_request_queue_duration", "2.5251168294042348"),
        ("TGI", "TimePerOutputToken", "tgi_request_mean_time_per_token_duration", "2.5251168294042348"),
        ("SGLang", "TimeToFirstToken", "sglang:time_to_first_token_seconds", "2.0"),
        ("SGLang", "InterTokenLatency", "sglang:inter_token_latency_seconds", "2.0"),
        ("SGLang", "EndToEnd", "sglang:e2e_request_latency_seconds", "2.0"),
        ("Triton", "TimeToFirstToken", "nv_inference_first_response_histogram_ms", "2000"),
        ("Dynamo", "TimeToFirstToken", "dynamo_frontend_time_to_first_token_seconds", "2"),
        ("Dynamo", "InterTokenLatency", "dynamo_frontend_inter_token_latency_seconds", "2"),
        ("Dynamo", "EndToEnd", "dynamo_frontend_request_duration_seconds", "2"),
        ("TGI", "EndToEnd", "tgi_request_duration", "2.5251168294042348"),
    ] {
        let latency = format!("{{server: {server}, signal: {signal}, threshold: 2s, matchLabels: {{model: m}}}}");
        let bucket = |model: &str, le: &str| on_pod(&format!(r#"{histogram}_bucket{{model="{model}", le="{le}"}}"#));
        Simulation::of(&format!("target: 99, window: 1d, inferenceLatency: {latency}"))
            .every(5)
            .counter(&bucket("m", edge), &[(5, 97.0)])
            .counter(&bucket("m", "+Inf"), &[(5, 100.0)])
            .counter(&bucket("other", "+Inf"), &[(5, 100.0)])
            .reads(5, SLI, "0.970")
            .run();
    }
}

#[test]
fn one_hung_replica_pages_and_clears_when_it_moves() {
    for (server, busy, progress) in [
        ("vLLM", "vllm:num_requests_running", "vllm:generation_tokens_total"),
        ("SGLang", "sglang:num_queue_reqs", "sglang:generation_tokens_total"),
        ("Triton", "nv_inference_pending_request_count", "nv_inference_request_success"),
        ("Dynamo", "dynamo_frontend_inflight_requests", "dynamo_frontend_output_tokens_total"),
        ("TGI", "tgi_queue_size", "tgi_batch_inference_count"),
    ] {
        let summary = format!("a/chat o: {server} at p has requests waiting or running and makes no progress");
        let stalled = "ALERTS{alertname='TenantSLOStalled', alertstate='firing'}";
        availability(server)
            .every(5)
            .gauge(&on_pod(busy), &[(25, 3.0)])
            .counter(&on_pod(progress), &[(10, 100.0), (10, 0.0), (5, 100.0)])
            .gauge(&format!(r#"{busy}{{namespace="a", pod="healthy"}}"#), &[(25, 3.0)])
            .counter(&format!(r#"{progress}{{namespace="a", pod="healthy"}}"#), &[(25, 100.0)])
            .nothing(15, stalled)
            .alert(
                20,
                "Stalled",
                json!({"severity": "critical", "page": "true", "pod": "p"}),
                json!({"summary": summary}),
            )
            .nothing(25, stalled)
            .run();
    }
}

#[test]
fn a_label_that_only_the_request_counter_has_does_not_silence_the_stall_alert() {
    Simulation::of("target: 99, inferenceAvailability: {server: vLLM, matchLabels: {handler: /v1/completions}}")
        .gauge(&on_pod("vllm:num_requests_waiting"), &[(10, 3.0)])
        .firing(10, &["Stalled"])
        .run();
}

#[test]
fn a_server_that_has_served_nothing_is_idle_but_one_that_serves_unmeasured_warns() {
    let summary = "a/chat o: not measured: for 15 minutes its source series have been gone, or back only briefly";
    availability("vLLM")
        .gauge(&on_pod("vllm:num_requests_running"), &[(40, 0.0)])
        .counter(&on_pod("vllm:generation_tokens_total"), &[(20, 0.0), (20, 100.0)])
        .firing(20, &[])
        .nothing(20, SLI)
        .alert(40, "NoData", json!({"severity": "warning"}), json!({"summary": summary}))
        .run();
}

#[test]
fn a_crash_loops_brief_returns_do_not_resolve_no_data() {
    let crashing = [&[(10, 0.0)][..], &[(5, GONE), (1, 0.0)].repeat(6), &[(10, 0.0)]].concat();
    let looping = availability("vLLM").gauge(&on_pod("vllm:num_requests_running"), &crashing).firing(25, &[]);
    (32..=46).fold(looping, |looping, at| looping.firing(at, &["NoData"])).firing(53, &[]).run();
}

#[test]
fn a_slow_start_one_long_restart_and_missed_scrapes_do_not_page() {
    let flaky = [(1, GONE), (3, 0.0)].repeat(6);
    let life = [&[(13, GONE), (10, 0.0), (14, GONE), (10, 0.0)][..], &flaky].concat();
    availability("vLLM")
        .gauge(&on_pod("vllm:num_requests_running"), &life)
        .nothing(71, "max_over_time(ALERTS{alertstate='firing'}[2h])")
        .run();
}

#[test]
fn a_hung_model_or_engine_is_not_hidden_by_another_in_its_pod() {
    let vllm = ("vLLM", "vllm:num_requests_running", "vllm:generation_tokens_total");
    let triton = ("Triton", "nv_inference_pending_request_count", "nv_inference_request_success");
    for ((server, busy, progress), label) in [
        (vllm, "engine"),
        (vllm, "model_name"),
        (("SGLang", "sglang:num_queue_reqs", "sglang:generation_tokens_total"), "model_name"),
        (triton, "model"),
        (triton, "version"),
        (("Dynamo", "dynamo_frontend_inflight_requests", "dynamo_frontend_output_tokens_total"), "model"),
    ] {
        let stalled = "ALERTS{alertname='TenantSLOStalled', alertstate='firing'}";
        let worker = |simulation: Simulation, (name, later): (&str, f64)| {
            simulation
                .gauge(&on_pod(&format!(r#"{busy}{{{label}="{name}", tp_rank="0"}}"#)), &[(20, 3.0)])
                .counter(&on_pod(&format!(r#"{progress}{{{label}="{name}"}}"#)), &[(10, 100.0), (10, later)])
        };
        let pod = [("1", 100.0), ("2", 0.0), ("3", 0.0)].into_iter().fold(availability(server).every(5), worker);
        pod.nothing(15, stalled).reads(20, &format!("count({stalled})"), "1").run();
    }
}

#[test]
fn dynamo_is_idle_before_its_first_request_if_it_has_the_model() {
    for (model, alerts) in [("m", &[][..]), ("other", &["NoData"][..])] {
        Simulation::of("target: 99, inferenceAvailability: {server: Dynamo, matchLabels: {model: m}}")
            .every(5)
            .gauge(&on_pod(&format!(r#"dynamo_frontend_model_context_length{{model="{model}"}}"#)), &[(20, 8192.0)])
            .firing(20, alerts)
            .nothing(20, SLI)
            .run();
    }
}

#[test]
fn the_other_nodes_of_one_sglang_are_stalled_only_when_their_own_tokens_stop() {
    let stalled = "ALERTS{alertname='TenantSLOStalled', alertstate='firing'}";
    availability("SGLang")
        .every(5)
        .gauge(&on_pod(r#"sglang:num_running_reqs{pp_rank="1"}"#), &[(30, 12.0)])
        .counter(&on_pod(r#"sglang:realtime_tokens_total{pp_rank="1"}"#), &[(20, 900.0), (10, 0.0)])
        .nothing(20, stalled)
        .reads(30, stalled, "1")
        .run();
}

#[test]
fn a_prefix_finds_the_names_that_kserve_and_ray_give() {
    Simulation::of("target: 99, inferenceAvailability: {server: vLLM, metricPrefix: kserve_}")
        .every(5)
        .counter(&on_pod(r#"kserve_http_requests_total{handler="/v1/completions", status="2xx"}"#), &[(20, 100.0)])
        .gauge(&on_pod("kserve_vllm:num_requests_running"), &[(20, 3.0)])
        .counter(&on_pod("kserve_vllm:prompt_tokens_total"), &[(20, 900.0)])
        .reads(20, SLI, "1.000")
        .firing(20, &[])
        .run();
    for (prefix, name) in [("ray_", "ray_vllm:"), ("ray_vllm_", "ray_vllm_")] {
        let bucket = |le: &str| on_pod(&format!(r#"{name}time_to_first_token_seconds_bucket{{le="{le}"}}"#));
        Simulation::of(&format!(
            "target: 99, inferenceLatency: {{server: vLLM, metricPrefix: {prefix}, threshold: 1s}}"
        ))
        .counter(&bucket("1.0"), &[(5, 97.0)])
        .counter(&bucket("+Inf"), &[(5, 100.0)])
        .reads(5, SLI, "0.970")
        .run();
    }
}

#[test]
fn an_ensembles_failures_are_not_hidden_by_its_steps() {
    let serving = |fields: &str, failures: f64| {
        Simulation::of(&format!("target: 99, inferenceAvailability: {{server: Triton{fields}}}"))
            .every(5)
            .counter(&on_pod(r#"nv_inference_request_success{model="chat"}"#), &[(20, 100.0 - failures)])
            .counter(&on_pod(r#"nv_inference_request_failure{model="chat", reason="OTHER"}"#), &[(20, failures)])
            .counter(&on_pod(r#"nv_inference_request_success{model="each-token"}"#), &[(20, 9000.0)])
    };
    serving("", 20.0).reads(20, "ALERTS{page='true', alertstate='firing', slo_group='chat'}", "1").run();
    serving("", 5.0).firing(20, &["SourceUnresolved"]).run();
    serving("", 0.0).firing(20, &[]).run();
    serving(", matchLabels: {model: chat}", 20.0).reads(20, SLI, "0.800").firing(20, &["FastBurn"]).run();
    let advice = render(&one("target: 99, inferenceAvailability: {server: Triton}")).objectives.remove(0).advice;
    assert!(advice.unwrap().contains("matchLabels.model"));
}
