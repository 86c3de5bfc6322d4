//! A budget for each value of a label.

use serde_json::json;

use crate::{promtool::*, servers::on_pod, *};

fn of(series: &str, group: &str) -> String {
    format!("{series}{{slo_group='{group}'}}")
}

fn route(simulation: Simulation, name: &str, successes: Stretches, failures: Stretches) -> Simulation {
    let series = |counter: &str| counter.replace('}', &format!(r#", route="{name}"}}"#));
    simulation.counter(&series(OK), successes).counter(&series(FAILED), failures)
}

fn by_route(fields: &str) -> Simulation {
    Simulation::of(&format!("target: 99, groupBy: {{label: route, {fields}}}, {RATIO}"))
}

#[test]
fn a_small_group_has_its_own_budget_and_page() {
    let large = route(by_route(""), "large", &[(20, 100_000.0)], &[(20, 0.0)]);
    let summary = "a/chat o (small): events are going bad at 20.0 times the rate that the 99% target allows";
    route(large, "small", &[(20, 80.0)], &[(20, 20.0)])
        .reads(20, &of(SLI, "large"), "1.000")
        .reads(20, &of(BUDGET, "small"), "-19.0")
        .alert(
            20,
            "FastBurn",
            json!({"severity": "critical", "page": "true", "slo_group": "small"}),
            json!({"summary": summary}),
        )
        .run();
}

#[test]
fn past_the_cap_members_keep_their_places_and_the_others_are_named() {
    let quiet = route(by_route("maxGroups: 2"), "quiet", &[(40, 10.0)], &[(40, 0.0)]);
    let later =
        |simulation, (name, rate): (&str, f64)| route(simulation, name, &[(10, GONE), (30, rate)], &[(40, GONE)]);
    [("busy", 9000.0), ("third", 900.0), ("fourth", 90.0)]
        .into_iter()
        .fold(quiet, later)
        .reads(40, &format!("count({SLI})"), "2")
        .reads(40, &format!("count({SLI}{{slo_group=~'quiet|busy'}})"), "2")
        .reads(40, &of("tenant_slo:groups_left_out:count", "fourth"), "2")
        .firing(40, &["GroupsLeftOut"])
        .run();
}

#[test]
fn a_group_that_has_gone_frees_its_place_and_an_excepted_one_takes_none() {
    let old = route(by_route("maxGroups: 1, except: [a.b]"), "old", &[(10, 10.0), (80, GONE)], &[(90, GONE)]);
    let excepted = route(old, "a.b", &[(90, 9000.0)], &[(90, 9000.0)]);
    route(excepted, "axb", &[(10, GONE), (80, 10.0)], &[(90, GONE)])
        .reads(90, &format!("count({SLI})"), "1")
        .reads(90, &of(SLI, "axb"), "1.000")
        .firing(90, &[])
        .run();
}

#[test]
fn one_model_without_workers_is_down_beside_one_that_serves() {
    let model = |simulation: Simulation, (name, later): (&str, f64)| {
        let requests = on_pod(&format!(r#"dynamo_frontend_requests_total{{model="{name}", status="success"}}"#));
        let ready = on_pod(&format!(r#"dynamo_frontend_model_ready{{model="{name}"}}"#));
        simulation.counter(&requests, &[(20, 600.0), (20, 600.0 * later)]).gauge(&ready, &[(20, 1.0), (20, later)])
    };
    let dynamo = Simulation::of("target: 99, groupBy: {label: model}, inferenceAvailability: {server: Dynamo}");
    [("kept", 1.0), ("lost", 0.0)]
        .into_iter()
        .fold(dynamo.gauge(&on_pod("up"), &[(40, 1.0)]), model)
        .reads(40, &of(SLI, "kept"), "1.000")
        .within(40, &of(SLI, "lost"), 0.5, 0.6)
        .reads(25, "count(ALERTS{alertname='TenantSLODown', slo_group='lost'})", "1")
        .nothing(40, "ALERTS{slo_group='kept'}")
        .run();
}

#[test]
fn a_route_with_no_request_since_a_restart_is_not_down() {
    Simulation::of("target: 99, groupBy: {label: handler}, inferenceAvailability: {server: vLLM}")
        .gauge(&on_pod("up"), &[(30, 1.0)])
        .gauge(&on_pod("vllm:num_requests_running"), &[(30, 0.0)])
        .counter(&on_pod(r#"http_requests_total{handler="/v1/embeddings", status="2xx"}"#), &[(10, 60.0), (20, GONE)])
        .nothing(30, PAGED)
        .run();
}

#[test]
fn latency_is_judged_for_each_model() {
    let model = |simulation: Simulation, (name, fast): (&str, f64)| {
        let bucket =
            |le: &str| on_pod(&format!(r#"vllm:time_to_first_token_seconds_bucket{{model_name="{name}", le="{le}"}}"#));
        simulation
            .counter(&bucket("0.1"), &[(20, fast)])
            .counter(&bucket("0.25"), &[(20, 100.0)])
            .counter(&bucket("+Inf"), &[(20, 100.0)])
    };
    let vllm =
        Simulation::of("target: 99, groupBy: {label: model_name}, inferenceLatency: {server: vLLM, threshold: 200ms}");
    [("fast", 100.0), ("between", 50.0)]
        .into_iter()
        .fold(vllm, model)
        .reads(20, &of("tenant_slo:undecided:ratio", "between"), "0.50")
        .reads(20, &of("tenant_slo:p95:seconds", "fast"), "0.095")
        .reads(20, "ALERTS{alertstate='firing'}", "1")
        .reads(20, "ALERTS{alertstate='firing', slo_group='between', edge_above='0.25'}", "1")
        .run();
}
