//! What each inference server calls its counters and gauges.

use assay_crds::tenant_slo::Server;

use crate::promql::Selector;

/// A metric, or a part of its series.
#[derive(Clone, Copy)]
pub(super) struct Metric {
    pub(super) name: &'static str,
    pub(super) narrow: fn(Selector) -> Selector,
}

fn all(name: &'static str) -> Metric {
    Metric { name, narrow: |series| series }
}

fn part(name: &'static str, narrow: fn(Selector) -> Selector) -> Metric {
    Metric { name, narrow }
}

/// What still moves when requests come to a server that has hung.
#[derive(Clone, Copy)]
pub(super) enum Arrivals {
    Counted(Metric),
    /// A client's mistake is answered without any work.
    Except {
        all: Metric,
        refused: Metric,
    },
    /// A gauge that grows.
    Queued(Metric),
}

pub(super) struct Profile {
    /// Gauges of requests that are waiting or running.
    pub(super) busy: Vec<Metric>,
    /// Counters of which at least one moves while the server does any work. Every kind of model moves the first.
    pub(super) progress: Vec<Metric>,
    /// The labels, on both `busy` and `progress`, of what can hang by itself: a replica, or a model or engine in it.
    pub(super) worker: &'static [&'static str],
    /// A series that exists before the first request, where `busy` does not.
    pub(super) from_start: Option<Metric>,
    /// Whether it exports nothing at all before the first request.
    pub(super) starts_empty: bool,
    /// A frontend's gauge that is 1 while it has a worker.
    pub(super) ready: Option<Metric>,
    pub(super) arrivals: Arrivals,
    /// Counters that add up to the requests that count: not probes, and not clients' mistakes.
    pub(super) requests: Vec<Metric>,
    /// Those of them that failed.
    pub(super) failures: Metric,
    /// What the server needs before it exports its metrics.
    pub(super) needs: &'static str,
    /// How to change its buckets.
    pub(super) add_edge: &'static str,
}

pub(super) fn profile(server: Server) -> Profile {
    match server {
        Server::Vllm => vllm(),
        Server::SgLang => sglang(),
        Server::Triton => triton(),
        Server::Dynamo => dynamo(),
        Server::Tgi => tgi(),
    }
}

fn vllm() -> Profile {
    fn api(series: Selector) -> Selector {
        let api = series.matching("handler", "/(v[12]/.+|inference/.+|invocations|pooling|classify|score|rerank)");
        api.not_equal("handler", "/v1/models")
    }
    const REQUESTS: &str = "http_requests_total";
    Profile {
        busy: vec![all("vllm:num_requests_waiting"), all("vllm:num_requests_running")],
        progress: vec![all("vllm:prompt_tokens_total"), all("vllm:generation_tokens_total")],
        worker: &["instance", "pod", "model_name", "engine"],
        from_start: None,
        starts_empty: false,
        ready: None,
        // A request that its client gave up on is counted as 2xx.
        arrivals: Arrivals::Counted(part(REQUESTS, |it| {
            it.matching("handler", "/v1/(chat/)?completions").matching("status", "2..")
        })),
        requests: vec![part(REQUESTS, |it| api(it).not_matching("status", "4.."))],
        failures: part(REQUESTS, |it| api(it).matching("status", "5..")),
        needs: "",
        add_edge: "Add an edge at the threshold with vLLM's --custom-histogram-buckets",
    }
}

fn sglang() -> Profile {
    // It counts every path, probes and unknown ones included.
    fn api(series: Selector) -> Selector {
        let paths = "/(generate|encode|classify|invocations|vertex_generate|api/(chat|generate)|\
                     v1/((chat/)?completions|embeddings|classify|score|rerank|responses|messages|audio/transcriptions))";
        series.matching("endpoint", paths)
    }
    fn generating(series: Selector) -> Selector {
        series.matching("endpoint", "/(generate|v1/(chat/)?completions)")
    }
    const RESPONSES: &str = "sglang:http_responses_total";
    Profile {
        busy: vec![all("sglang:num_queue_reqs"), all("sglang:num_running_reqs")],
        progress: vec![
            // These two move only when a request ends.
            all("sglang:prompt_tokens_total"),
            all("sglang:generation_tokens_total"),
            all("sglang:inter_token_latency_seconds_count"),
            // The only one that every node of a server on several has.
            all("sglang:realtime_tokens_total"),
        ],
        worker: &["instance", "pod", "model_name"],
        from_start: None,
        starts_empty: false,
        ready: None,
        arrivals: Arrivals::Except {
            all: part("sglang:http_requests_total", generating),
            refused: part(RESPONSES, |it| generating(it).matching("status_code", "4..")),
        },
        requests: vec![part(RESPONSES, |it| api(it).not_matching("status_code", "4.."))],
        failures: part(RESPONSES, |it| api(it).matching("status_code", "5..")),
        needs: " SGLang needs --enable-metrics.",
        add_edge: "Add an edge at the threshold with SGLang's --bucket-time-to-first-token or the signal's like flag",
    }
}

fn triton() -> Profile {
    let pending = all("nv_inference_pending_request_count");
    let successes = all("nv_inference_request_success");
    let failures = part("nv_inference_request_failure", |it| it.not_equal("reason", "CANCELED"));
    Profile {
        busy: vec![pending],
        progress: vec![successes],
        worker: &["instance", "pod", "model", "version"],
        from_start: None,
        starts_empty: false,
        ready: None,
        arrivals: Arrivals::Queued(pending),
        requests: vec![successes, failures],
        failures,
        needs: " For latency, Triton needs --metrics-config histogram_latencies=true.",
        add_edge: "Add an edge at the threshold under model_metrics in the model's configuration",
    }
}

fn dynamo() -> Profile {
    fn not_the_clients(series: Selector) -> Selector {
        series.not_matching("error_type", "validation|not_found|cancelled")
    }
    fn of_a_model(series: Selector) -> Selector {
        series.not_equal("model", "unknown_model")
    }
    const REQUESTS: &str = "dynamo_frontend_requests_total";
    Profile {
        busy: vec![
            part("dynamo_frontend_queued_requests", of_a_model),
            part("dynamo_frontend_inflight_requests", of_a_model),
        ],
        progress: vec![part(REQUESTS, |it| it.equal("status", "success")), all("dynamo_frontend_output_tokens_total")],
        worker: &["instance", "pod", "model"],
        from_start: Some(all("dynamo_frontend_model_context_length")),
        starts_empty: false,
        ready: Some(all("dynamo_frontend_model_ready")),
        // As a client that times out on a hung worker is counted.
        arrivals: Arrivals::Counted(part(REQUESTS, |it| it.equal("error_type", "cancelled"))),
        requests: vec![part(REQUESTS, not_the_clients)],
        failures: part(REQUESTS, |it| not_the_clients(it).equal("status", "error")),
        needs: "",
        add_edge: "Add an edge at the threshold with the frontend's DYN_METRICS_* variables",
    }
}

fn tgi() -> Profile {
    let successes = all("tgi_request_success");
    let failures = part("tgi_request_failure", |it| it.not_matching("err", "validation|dropped"));
    Profile {
        busy: vec![all("tgi_queue_size"), all("tgi_batch_current_size")],
        progress: vec![all("tgi_batch_inference_count"), successes],
        worker: &["instance", "pod"],
        from_start: None,
        starts_empty: true,
        ready: None,
        arrivals: Arrivals::Except {
            all: all("tgi_request_count"),
            refused: part("tgi_request_failure", |it| it.equal("err", "validation")),
        },
        requests: vec![successes, failures],
        failures,
        needs: "",
        add_edge: "TGI's edges are fixed: measure at a gateway that has an edge at the threshold",
    }
}
