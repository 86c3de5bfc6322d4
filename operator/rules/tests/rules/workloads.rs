//! Objectives on the operator's own counters.

use serde_json::json;

use crate::{promtool::*, *};

const EXPORTED: &str = r#"namespace="gpu-assay", tenant_namespace="a""#;

fn waits(result: &str) -> String {
    format!(r#"gpuassay_queue_waits_total{{{EXPORTED}, threshold_seconds="300", result="{result}"}}"#)
}

fn jobs(result: &str) -> String {
    format!(r#"gpuassay_jobs_finished_total{{{EXPORTED}, result="{result}"}}"#)
}

#[test]
fn missed_waits_burn_the_budget_and_breach_the_percentile() {
    Simulation::of("target: 99.5, queueTime: {threshold: 5m}")
        .counter(&waits("Met"), &[(60, 3.0)])
        .counter(&waits("Missed"), &[(5, 0.0), (15, 1.0), (40, 0.0)])
        .counter(&waits("Missed").replace("300", "60"), &[(60, 100.0)])
        .firing(5, &[])
        .firing(20, &["FastBurn", "PercentileBreach"])
        .firing(60, &[])
        .run();
}

#[test]
fn a_single_workload_that_is_stuck_warns_until_it_starts() {
    let summary = "a/chat o: a GPU workload has waited 31m 0s, against a threshold of 5m";
    Simulation::of("target: 99.5, queueTime: {threshold: 5m}")
        .counter(&waits("Missed"), &[(6, 0.0)])
        .gauge(&format!("gpuassay_queue_longest_wait_seconds{{{EXPORTED}}}"), &[(2, 1800.0), (2, 1860.0), (2, 0.0)])
        .firing(2, &[])
        .alert(4, "Stalled", json!({"severity": "warning"}), json!({"summary": summary}))
        .firing(6, &[])
        .run();
}

#[test]
fn a_failure_whose_cause_does_not_count_is_neither_good_nor_bad() {
    for (completion, sli) in [("{}", "0.500"), ("{failureCauses: [OOM, Deadline]}", "0.800")] {
        Simulation::of(&format!("target: 95, jobCompletion: {completion}"))
            .every(5)
            .counter(&jobs("Complete"), &[(10, 4.0)])
            .counter(&jobs("OOM"), &[(10, 1.0)])
            .counter(&jobs("Preemption"), &[(10, 3.0)])
            .reads(10, SLI, sli)
            .run();
    }
}

#[test]
fn evicted_workloads_burn_the_budget_but_not_those_that_their_own_limit_ended() {
    let ended = |result: &str| format!(r#"gpuassay_workloads_ended_total{{{EXPORTED}, result="{result}"}}"#);
    let summary = "a/chat o: GPU workloads are being evicted at 20.0 times the rate that the 99% target allows";
    let simulation = |spec: &str| {
        Simulation::of(&format!("target: 99, preemption: {spec}"))
            .every(5)
            .counter(&ended("NotEvicted"), &[(60, 4.0)])
            .counter(&ended("Preemption"), &[(20, 1.0), (40, 0.0)])
            .counter(&ended("Deactivation"), &[(60, 4.0)])
    };
    simulation("{}")
        .reads(20, SLI, "0.800")
        .alert(20, "FastBurn", json!({"severity": "critical", "page": "true"}), json!({"summary": summary}))
        .firing(60, &[])
        .run();
    simulation("{evictionCauses: [Deactivation]}").reads(20, SLI, "0.500").run();
}

#[test]
fn a_tenant_cannot_forge_the_operators_series() {
    Simulation::of("target: 95, jobCompletion: {}")
        .counter(
            r#"gpuassay_jobs_finished_total{namespace="b", tenant_namespace="a", result="Complete"}"#,
            &[(20, 9.0)],
        )
        .counter(
            r#"gpuassay_jobs_finished_total{namespace="a", tenant_namespace="a", result="Complete"}"#,
            &[(20, 9.0)],
        )
        .nothing(20, SLI)
        .firing(20, &["NoData"])
        .run();
}

#[test]
fn gpu_time_on_doubtful_nodes_warns_and_never_pages() {
    let seconds = |result: &str| {
        format!(r#"gpuassay_gpu_seconds_total{{{EXPORTED}, max_age_seconds="604800", result="{result}"}}"#)
    };
    let summary =
        "a/chat o: GPU time is spent on nodes not known to be good at 25.0 times the rate that the 99% target allows";
    Simulation::of("target: 99, nodeHealth: {}, alerting: {alerts: [{name: TenantSLOFastBurn, severity: critical}]}")
        .every(5)
        .counter(&seconds("Healthy"), &[(60, 360.0)])
        .counter(&seconds("Failed"), &[(20, 60.0), (40, 0.0)])
        .counter(&seconds("Stale"), &[(20, 60.0), (40, 0.0)])
        .reads(20, SLI, "0.750")
        .alert(20, "FastBurn", json!({"severity": "warning"}), json!({"summary": summary}))
        .firing(60, &[])
        .run();
}
