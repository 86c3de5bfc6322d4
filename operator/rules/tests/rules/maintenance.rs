//! Windows that the platform declares.

use clap::Parser;

use crate::{promtool::*, servers::on_pod, *};

const WINDOW: &str = "--maintenance-window=2027-01-16T00:20Z/2027-01-16T00:50Z";

fn declared(flag: &str, fields: &str) -> Simulation {
    Simulation::of_all([render_in("a", &one(fields), &[flag]).unwrap()]).starting("2027-01-16T00:00:00Z")
}

fn outage(flag: &str, minutes: u32) -> Simulation {
    let requests = on_pod(r#"http_requests_total{handler="/v1/completions", status="2xx"}"#);
    declared(flag, "target: 99.9, inferenceAvailability: {server: vLLM}")
        .counter(&requests, &[(20, 600.0), (minutes, GONE), (60 - minutes, 600.0)])
        .gauge(&on_pod("up"), &[(80, 1.0)])
}

#[test]
fn an_outage_within_a_window_spends_nothing_and_pages_nobody() {
    outage(WINDOW, 29)
        .reads(30, "tenant_slo:maintenance:bool", "1")
        .nothing(80, PAGED)
        .reads(80, SLI, "1.000000")
        .run();
}

#[test]
fn an_outage_that_overruns_it_or_is_of_another_tenant_counts() {
    outage(WINDOW, 50).nothing(56, PAGED).firing(63, &["Down", "FastBurn"]).run();
    outage(&format!("{WINDOW}/b,c"), 29).firing(30, &["Down", "FastBurn"]).run();
}

#[test]
fn errors_and_idle_gpus_within_it_are_not_counted() {
    declared(&format!("{WINDOW}/a"), &format!("target: 99, {RATIO}"))
        .counter(OK, &[(70, 100.0)])
        .counter(FAILED, &[(20, 0.0), (30, 100.0), (20, 0.0)])
        .reads(70, SLI, "1.000000")
        .run();
    let gpu = r#"DCGM_FI_DEV_GPU_UTIL{namespace="gpu-operator", exported_namespace="a", UUID="0"}"#;
    declared(WINDOW, "target: 60, gpuUtilization: {}")
        .gauge(gpu, &[(20, 80.0), (30, 0.0), (20, 80.0)])
        .reads(70, SLI, "0.800")
        .run();
}

#[test]
fn a_past_window_leaves_the_rules_and_a_wrong_one_is_refused() {
    let spec = one(&format!("target: 99, {RATIO}"));
    let past = render_in("a", &spec, &["--maintenance-window=2027-01-01T00:00Z/2027-01-02T00:00Z"]).unwrap();
    assert_eq!(past.rule.spec, render(&spec).rule.spec);
    for (window, cause) in [
        ("2027-01-02T00:00Z/2027-01-01T00:00Z", "end after it starts"),
        ("2027-01-01T00:00/2027-01-02T00:00", "with its offset"),
        ("2027-01-01T00:00Z", "START/END"),
        ("2027-01-01T00:00Z/2027-01-02T00:00Z/A", "namespace's name"),
    ] {
        let refusal = Settings::try_parse_from(["test", "--maintenance-window", window]).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
