//! The histogram in which each inference server records each latency.

use assay_crds::tenant_slo::{Server, Signal, Unit};

const VLLM_TOKEN_EDGES: &[f64] =
    &[0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1., 2.5, 5., 7.5, 10., 20., 40., 80.];
const VLLM_REQUEST_EDGES: &[f64] =
    &[0.3, 0.5, 0.8, 1., 1.5, 2., 2.5, 5., 10., 15., 20., 30., 40., 50., 60., 120., 240., 480., 960., 1920., 7680.];

pub(super) struct Histogram {
    pub(super) name: &'static str,
    pub(super) unit: Unit,
    /// In the histogram's unit, and empty where they are not known. Used for advice only: the rules find the real ones.
    pub(super) default_edges: Vec<f64>,
}

/// The histogram in which `server` records `signal`, if it has one.
#[rustfmt::skip]
pub(super) fn histogram(server: Server, signal: Signal) -> Option<Histogram> {
    use {Server::*, Signal::*};
    let tgi_edges: Vec<f64> = (1..=35).map(|n| 0.0001 * 1.5f64.powi(n)).collect();
    let seconds = |name, edges: &[f64]| Histogram { name, unit: Unit::Seconds, default_edges: edges.to_vec() };
    Some(match (server, signal) {
        (Vllm, TimeToFirstToken) => seconds("vllm:time_to_first_token_seconds", &[
            0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1., 2.5, 5., 7.5, 10., 20., 40., 80., 160.,
            640., 2560.,
        ]),
        (Vllm, InterTokenLatency) => seconds("vllm:inter_token_latency_seconds", VLLM_TOKEN_EDGES),
        (Vllm, TimePerOutputToken) => seconds("vllm:request_time_per_output_token_seconds", VLLM_TOKEN_EDGES),
        (Vllm, EndToEnd) => seconds("vllm:e2e_request_latency_seconds", VLLM_REQUEST_EDGES),
        (Vllm, QueueWait) => seconds("vllm:request_queue_time_seconds", VLLM_REQUEST_EDGES),
        (SgLang, TimeToFirstToken) => seconds("sglang:time_to_first_token_seconds", &[
            0.1, 0.2, 0.4, 0.6, 0.8, 1., 2., 4., 6., 8., 10., 20., 40., 60., 80., 100., 200., 400.,
        ]),
        (SgLang, InterTokenLatency) => seconds("sglang:inter_token_latency_seconds", &[
            0.002, 0.004, 0.006, 0.008, 0.01, 0.015, 0.02, 0.025, 0.03, 0.035, 0.04, 0.06, 0.08, 0.1, 0.2, 0.4, 0.6, 0.8,
            1., 2., 4., 6., 8.,
        ]),
        (SgLang, EndToEnd) => seconds("sglang:e2e_request_latency_seconds", &[
            0.1, 0.2, 0.4, 0.6, 0.8, 1., 2., 4., 6., 8., 10., 20., 40., 60., 80., 100., 200., 400., 600., 1200., 1800., 2400.,
        ]),
        (SgLang, QueueWait) => seconds("sglang:queue_time_seconds", &[]),
        (Triton, TimeToFirstToken) => Histogram {
            name: "nv_inference_first_response_histogram_ms",
            unit: Unit::Milliseconds,
            default_edges: vec![100., 500., 2000., 5000.],
        },
        (Dynamo, TimeToFirstToken) => seconds("dynamo_frontend_time_to_first_token_seconds", &[
            0.0022, 0.0047, 0.01, 0.022, 0.047, 0.1, 0.22, 0.47, 1., 2.2, 4.7, 10., 22., 48., 100., 220., 480.,
        ]),
        (Dynamo, InterTokenLatency) => seconds("dynamo_frontend_inter_token_latency_seconds", &[
            0.0018, 0.0033, 0.0059, 0.011, 0.02, 0.035, 0.064, 0.12, 0.21, 0.38, 0.69, 1.2, 2.3, 4.1, 7.4, 13., 24., 44., 80.,
        ]),
        (Dynamo, EndToEnd) => seconds("dynamo_frontend_request_duration_seconds", &[2., 4., 8., 16., 32., 64., 130., 260., 510.]),
        (Tgi, EndToEnd) => seconds("tgi_request_duration", &tgi_edges),
        (Tgi, QueueWait) => seconds("tgi_request_queue_duration", &tgi_edges),
        (Tgi, TimePerOutputToken) => seconds("tgi_request_mean_time_per_token_duration", &tgi_edges),
        (Triton, _) | (Tgi, _) | (Dynamo, _) | (SgLang, TimePerOutputToken) => return None,
    })
}
