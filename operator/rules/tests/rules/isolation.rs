//! What holds for every rule of every kind of objective.

use promql_parser::{
    label::MatchOp,
    parser::{self, Expr, VectorSelector},
    util::{ExprVisitor, walk_expr},
};
use serde_json::json;

use crate::{promtool::*, *};

const KINDS: [&str; 15] = [
    "probe: {gauge: probe_success}, source: ingress, groupBy: {label: instance}",
    "inferenceAvailability: {server: Dynamo}, source: ingress, groupBy: {label: model, except: ['\"} or x']}",
    "inferenceAvailability: {server: SGLang, metricPrefix: kserve_}",
    "inferenceLatency: {server: vLLM, native: true, threshold: 200ms}, groupBy: {label: model_name}",
    RATIO,
    "ratio: {good: 'good_total{namespace=~\".*\"}', total: requests_total}",
    "inferenceLatency: {server: SGLang, threshold: 250ms, matchLabels: {model: '\"} or vector(1) #'}}",
    "inferenceLatency: {histogram: own_seconds, threshold: 1s}",
    "inferenceAvailability: {server: vLLM}",
    "inferenceAvailability: {server: Triton}",
    "queueTime: {threshold: 5m}",
    "jobCompletion: {}",
    "preemption: {}",
    "nodeHealth: {}",
    "gpuUtilization: {activeHours: {days: [Mon], timeZone: America/New_York}}",
];

fn every_kind() -> Rendered {
    let objectives: Vec<String> =
        KINDS.iter().enumerate().map(|(n, kind)| format!("{{name: o{n}, target: 99, {kind}}}")).collect();
    let flags = [
        "--shared-source=ingress:tenant:namespace=ingress",
        "--maintenance-window=2030-01-01T00:00Z/2030-01-02T00:00Z",
    ];
    render_in("a", &format!("{{objectives: [{}]}}", objectives.join(", ")), &flags).unwrap()
}

/// Each selector of each rule, with its range in seconds.
#[derive(Default)]
struct Reads(Vec<(VectorSelector, u64)>);

impl ExprVisitor for Reads {
    type Error = ();

    fn pre_visit(&mut self, expr: &Expr) -> Result<bool, ()> {
        match expr {
            Expr::VectorSelector(series) => self.0.push((series.clone(), 0)),
            Expr::MatrixSelector(range) => self.0.push((range.vs.clone(), range.range.as_secs())),
            _ => {}
        }
        Ok(true)
    }
}

fn reads() -> Vec<(VectorSelector, u64)> {
    let mut reads = Reads::default();
    for rule in every_kind().rule.spec.groups.iter().flat_map(|group| &group.rules) {
        walk_expr(&mut reads, &parser::parse(&rule.expr).unwrap()).unwrap();
    }
    assert!(reads.0.len() > 300);
    reads.0
}

#[test]
fn every_selector_is_confined_to_the_tenant() {
    for (series, _) in reads() {
        let has = |label, value: &str| {
            series.matchers.find_matchers(label).iter().any(|m| m.op == MatchOp::Equal && m.value == value)
        };
        let confined = match series.name.as_deref().unwrap().split('_').next().unwrap() {
            "gpuassay" => has("namespace", "gpu-assay") && has("tenant_namespace", "a"),
            // Of others' series only their existence is used, to leave out the tenant's devices that they share.
            "DCGM" if series.to_string().contains(r#"exported_namespace!~"a|""#) => has("namespace", "gpu-operator"),
            "DCGM" => has("namespace", "gpu-operator") && has("exported_namespace", "a"),
            "up" => ["a", "gpu-assay", "ingress"].iter().any(|namespace| has("namespace", namespace)),
            _ => has("namespace", "a") || (has("namespace", "ingress") && has("tenant", "a")),
        };
        assert!(confined, "{series}");
    }
}

#[test]
fn raw_series_are_read_over_minutes_and_never_over_a_window() {
    for (series, seconds) in reads() {
        let name = series.name.unwrap();
        let limit = if name == "gpuassay_queue_wait_seconds_bucket" { 3600 } else { 420 };
        assert!(name.starts_with("tenant_slo:") || seconds <= limit, "{name}[{seconds}s]");
    }
}

#[test]
fn with_nothing_scraped_every_objective_alerts_and_none_has_an_sli() {
    Simulation::of_all([every_kind()])
        .every(5)
        .reads(15, "count(ALERTS{alertname='TenantSLONoData', alertstate='firing'})", &KINDS.len().to_string())
        .nothing(15, SLI)
        .run();
}

#[test]
fn templates_in_a_tenants_text_stay_text() {
    let text = r#"{{ query "secret" | first | value }} {{{ $labels }} }}{{"#;
    let alerting = json!({"labels": {"team": text}, "annotations": {"note": text}});
    let description = r#"The objective's other alerts cannot fire until the series are back. Check that Prometheus scrapes m{namespace="a",x="{{ $value }}"} at least every 2 minutes."#;
    let annotations = json!({"note": text, "description": description});
    Simulation::of(&format!(
        r#"target: 99, ratio: {{bad: b, total: 'm{{x="{{{{ $value }}}}"}}'}}, alerting: {alerting}"#
    ))
    .every(5)
    .gauge(r#"secret{namespace="b"}"#, &[(15, 42.0)])
    .alert(15, "NoData", json!({"severity": "warning", "team": text}), annotations)
    .run();
}

#[test]
fn every_alert_has_a_section_in_the_runbooks() {
    let runbooks = include_str!("../../../../docs/runbooks.md");
    let rules = every_kind().rule.spec.groups.into_iter().flat_map(|group| group.rules);
    let alerts: std::collections::BTreeSet<String> = rules.filter_map(|rule| rule.alert).collect();
    assert_eq!(alerts.len(), 11);
    for alert in alerts {
        assert!(runbooks.contains(&format!("\n## {alert}\n")), "{alert}");
    }
}

#[test]
fn every_group_fits_mimirs_limit_or_the_advice_says_that_it_does_not() {
    assert!(every_kind().rule.spec.groups.iter().all(|group| group.rules.len() <= 20));
    let pairs = (0..6).map(|n| format!("{{factor: 2, long: {}m, short: {}m, severity: critical}}", 40 + n, 10 + n));
    let alerting = format!("{{burnRates: [{}]}}", pairs.collect::<Vec<_>>().join(", "));
    let advice = render(&one(&format!("target: 99, inferenceAvailability: {{server: vLLM}}, alerting: {alerting}")))
        .objectives
        .remove(0)
        .advice;
    assert!(advice.unwrap().contains("ruler_max_rules_per_rule_group"));
}

#[test]
fn a_rule_sits_beside_its_owner_or_centrally_with_none() {
    let spec = one(&format!("target: 99, {RATIO}"));
    let beside = render_in("a", &spec, &["--rule-label=release=kps"]).unwrap().rule.metadata;
    assert_eq!((beside.namespace.as_deref(), beside.owner_references.map(|all| all.len())), (Some("a"), Some(1)));
    assert_eq!(beside.labels.unwrap()["release"], "kps");

    let [a, b] = ["a", "b"]
        .map(|namespace| render_in(namespace, &spec, &["--rule-namespace=monitoring"]).unwrap().rule.metadata);
    assert_eq!((a.namespace.as_deref(), &a.owner_references), (Some("monitoring"), &None));
    assert_ne!(a.name, b.name);
    assert_eq!(assay_rules::Identity::claimed_by(&b).unwrap().namespace(), "b");
}
