//! Specs that pass the schema and still cannot become rules.

use assay_crds::tenant_slo::Reason::{self, *};

use crate::*;

#[track_caller]
fn assert_refused(spec: &str, flags: &[&str], reason: Reason, words: &str) {
    let refusal = render_in("a", spec, flags).unwrap_err();
    assert!(refusal.reason == reason && refusal.to_string().contains(words), "{:?}: {refusal}", refusal.reason);
}

#[test]
fn each_refusal_names_the_field_and_the_cause() {
    for (fields, reason, words) in [
        (
            "ratio: {bad: 'rate(a[5m])', total: b}",
            InvalidSelector,
            "spec.objectives[o].ratio.bad: must be one selector",
        ),
        ("ratio: {good: a, total: 'b{namespace=\"b\"}'}", InvalidSelector, "ratio.total: asks for namespace=\"b\""),
        ("ratio: {good: 'a{}', total: a}", InvalidSelector, "same series"),
        ("inferenceLatency: {histogram: 'h_ms{le=\"1\"}', threshold: 1s}", InvalidSelector, "must not match on le"),
        ("inferenceLatency: {histogram: h, threshold: 1s}", InvalidSpec, "inferenceLatency.unit: is needed"),
        ("inferenceLatency: {server: vLLM, threshold: 0s}", InvalidSpec, "threshold: 0s must be from"),
        ("inferenceAvailability: {server: TGI, matchLabels: {namespace: b}}", InvalidLabel, "only its own namespace"),
        (
            "inferenceAvailability: {server: TGI, matchLabels: {app.kubernetes.io/name: b}}",
            InvalidLabel,
            "not a Prometheus label",
        ),
        ("inferenceAvailability: {server: TGI, matchLabels: {__name__: b}}", InvalidLabel, "not a Prometheus label"),
        ("gpuUtilization: {for: 999999d}", InvalidSpec, "no longer than the window"),
        ("inferenceAvailability: {server: vLLM, metricPrefix: 'a{'}", InvalidSpec, "metricPrefix: \"a{\" is not"),
        (
            "inferenceLatency: {server: Dynamo, signal: QueueWait, threshold: 1s}",
            InvalidSpec,
            "no histogram for QueueWait",
        ),
        ("probe: {gauge: g}, groupBy: {label: 'a)'}", InvalidLabel, "groupBy.label: \"a)\" is not"),
        ("probe: {gauge: g}, scalesToZero: true", InvalidSpec, "scalesToZero: is only for"),
        ("jobCompletion: {}, groupBy: {label: result}", InvalidSpec, "groupBy: is only for"),
        ("gpuUtilization: {}, source: ingress", InvalidSpec, "source: is only for"),
        ("queueTime: {threshold: 1500ms}", InvalidSpec, "whole seconds"),
        ("gpuUtilization: {activeHours: {timeZone: Berlin}}", InvalidSpec, "activeHours.timeZone: \"Berlin\" is not"),
        ("gpuUtilization: {activeHours: {from: '09:00', to: '11:00'}}", InvalidSpec, "could never hold for 2h"),
        ("jobCompletion: {}, alerting: {labels: {my-team: x}}", InvalidLabel, "alerting.labels: \"my-team\" is not"),
        ("jobCompletion: {}, alerting: {annotations: {a b: x}}", InvalidLabel, "alerting.annotations: \"a b\""),
        (
            "jobCompletion: {}, alerting: {burnRates: [{factor: 2, long: 5m, short: 1h, severity: warning}]}",
            InvalidSpec,
            "short (1h)",
        ),
        (
            "jobCompletion: {}, alerting: {burnRates: [{factor: 2, long: 1h, short: 0s, severity: warning}]}",
            InvalidSpec,
            "at least 5m",
        ),
    ] {
        assert_refused(&one(&format!("target: 99, {fields}")), &[], reason, words);
    }
}

fn with_labels(labels: &str) -> String {
    format!("{{objectives: [{{name: o, target: 99, jobCompletion: {{}}}}], alerting: {{labels: {labels}}}}}")
}

#[test]
fn no_label_that_the_rules_set_can_be_overridden() {
    for label in
        ["namespace", "tenant_slo", "objective", "severity", "page", "alertname", "pod", "edge_below", "slo_group"]
    {
        assert_refused(
            &with_labels(&format!("{{{label}: x}}")),
            &[],
            InvalidLabel,
            &format!("\"{label}\" is reserved"),
        );
    }
}

#[test]
fn the_platform_can_limit_tenants_labels() {
    let flags = ["--allowed-alert-labels=team,tier"];
    assert!(render_in("a", &with_labels("{team: x}"), &flags).is_ok());
    assert_refused(&with_labels("{receiver: x}"), &flags, InvalidLabel, "allowed labels [team, tier]");
    assert_refused(&with_labels("{team: x}"), &["--allowed-alert-labels="], InvalidLabel, "allowed labels []");
}

#[test]
fn for_tenants_no_label_is_allowed_until_it_is_listed() {
    let slo = admit("a", &with_labels("{team: payments}")).unwrap();
    let is_allowed = |flags: &[&str]| {
        let settings = Settings::parse_from([&["test"], flags].concat()).for_tenants();
        assay_rules::render(&slo, &settings, jiff::Timestamp::UNIX_EPOCH).is_ok()
    };
    assert!(
        !is_allowed(&[]) && is_allowed(&["--allowed-alert-labels=team"]) && is_allowed(&["--allowed-alert-labels=*"])
    );
}

#[test]
fn the_most_objectives_fit_but_not_with_long_annotations() {
    let objective = |n| format!("{{name: o{n}, target: 99, inferenceLatency: {{server: vLLM, threshold: 200ms}}}}");
    let objectives = (0..20).map(objective).collect::<Vec<String>>().join(", ");
    let spec =
        |note: String| format!("{{objectives: [{objectives}], alerting: {{annotations: {{a: {note}, b: {note}}}}}}}");
    assert!(render_in("a", &spec("x".into()), &[]).is_ok());
    assert_refused(&spec("x".repeat(2000)), &[], RuleTooLarge, "at most 512 KiB");
}

#[test]
fn the_schema_holds_a_window_between_1d_and_90d() {
    let admitted = |window: &str| admit("a", &one(&format!("target: 99, window: {window}, {RATIO}"))).is_ok();
    assert!(
        ["1d", "1d12h", "89d23h", "90d", "24h", "100h", "720h", "1000h", "1999h", "2160h", "4w", "12w6d"]
            .into_iter()
            .all(admitted)
    );
    assert!(!["0d", "23h", "91d", "90d1h", "2161h", "30m", "13w"].into_iter().any(admitted));
}

#[test]
fn a_window_in_weeks_is_the_same_as_in_days() {
    let rules = |window: &str| render(&one(&format!("target: 99, window: {window}, {RATIO}"))).rule.spec;
    assert_eq!(rules("4w"), rules("28d"));
}

#[test]
fn a_flag_that_would_let_tenants_forge_dcgms_series_is_refused() {
    assert!(
        Settings::try_parse_from(["test", "--dcgm-label=job="]).unwrap_err().to_string().contains("an empty value")
    );
}

#[test]
fn an_objectives_name_is_checked_even_where_the_schema_was_not() {
    let mut slo = admit("a", &one(&format!("target: 99, {RATIO}"))).unwrap();
    slo.spec.objectives[0].name = "{{ query }}".into();
    let refusal = assay_rules::render(&slo, &Settings::default(), jiff::Timestamp::UNIX_EPOCH).unwrap_err();
    assert!(refusal.to_string().contains("name: must be"), "{refusal}");
}
