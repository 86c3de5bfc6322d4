//! The chart's own alerts, as Helm renders them, run by promtool.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result};
use assay_e2e::{Run, repository, tool};
use serde_json::{Value, json};

use crate::chart::render;

/// The PrometheusRule of a release in `namespace`.
pub fn rendered(namespace: &str, mut values: Value) -> Result<Value> {
    values["alerts"]["enabled"] = true.into();
    render(&["--show-only=templates/alerts.yaml", "--namespace", namespace], values)?.pop().context("no rule")
}

/// The alert, its series with a sample each minute, and the minutes at which it is quiet, fires, and is quiet again.
type Case = (&'static str, &'static [(&'static str, &'static str)], [u32; 3]);

const CASES: [Case; 12] = [
    // The gap is a change of leader.
    ("NodeFailed", &[(r#"node_verdict{node="n", verdict="Fail"}"#, "_x5 1x4 stale _ 1x4 stale")], [4, 11, 25]),
    ("NodeVerdictStale", &[(r#"node_measured_timestamp_seconds{node="n"}"#, "0x130 7800x10")], [115, 125, 135]),
    ("NodeNeverTested", &[(r#"node_verdict{node="n", verdict="NoVerdict"}"#, "1x1450 stale")], [1430, 1445, 1460]),
    ("NodeActionsCapped", &[("node_actions_withheld{}", "0x5 3x10 0x10")], [8, 15, 25]),
    (
        "NodeWrongResult",
        &[
            (r#"node_verdict{node="n", verdict="Fail", reason="WrongResult"}"#, "_x5 1x9 stale"),
            (r#"node_verdict{node="slow", verdict="Fail", reason="Outlier"}"#, "1x30"),
        ],
        [4, 11, 25],
    ),
    ("NodeKeepsBreakingDown", &[(r#"node_breakdowns{node="n"}"#, "1x5 2x10 1x10")], [4, 11, 25]),
    (
        "NodeLostVerdict",
        &[
            (r#"node_verdict{node="n", verdict="NoVerdict", reason="DeviceError"}"#, "1x130 stale"),
            (r#"node_measured_timestamp_seconds{node="n"}"#, "0x150"),
            (r#"node_verdict{node="new", verdict="NoVerdict", reason="Untested"}"#, "1x150"),
        ],
        [115, 125, 140],
    ),
    ("NodeCannotBeMeasured", &[(r#"schedule_overdue_nodes{schedule="s"}"#, "2x20 0x10")], [10, 20, 28]),
    (
        "ScheduleMakesNoRun",
        &[
            (r#"schedule_stalled{schedule="s"}"#, "1x10 0x20"),
            (r#"schedule_starts_left_out{schedule="s"}"#, "2x8 3x12 2x10"),
        ],
        [10, 20, 28],
    ),
    ("OperatorDown", &[(r#"leader{pod="a"}"#, "1x5 stale"), (r#"leader{pod="b"}"#, "0x20 1x5")], [15, 18, 22]),
    (
        "OperatorErrors",
        &[
            (r#"reconciles_total{result="success"}"#, "0+10x40"),
            (r#"reconciles_total{result="error"}"#, "0+5x25 125x15"),
        ],
        [10, 20, 35],
    ),
    ("WatchFailing", &[(r#"watch_errors_total{resource="pods"}"#, "0+2x25 50x15")], [10, 20, 35]),
];

fn test(&(alert, series, minutes): &Case) -> Value {
    let inputs = series.iter().flat_map(|(series, values)| {
        let scraped_in =
            |namespace: &str| format!("gpuassay_{}", series.replace('{', &format!("{{namespace=\"{namespace}\", ")));
        // A tenant's pod that exports the same names changes nothing.
        [
            json!({"series": scraped_in("platform"), "values": values}),
            json!({"series": scraped_in("tenant"), "values": "1+1x40"}),
        ]
    });
    let firing = format!(r#"count by (namespace) (ALERTS{{alertname="GPUAssay{alert}", alertstate="firing"}})"#);
    let expected = [json!([]), json!([{"labels": r#"{namespace="platform"}"#, "value": 1}]), json!([])];
    let checks = minutes
        .iter()
        .zip(expected)
        .map(|(at, samples)| json!({"expr": firing, "eval_time": format!("{at}m"), "exp_samples": samples}));
    json!({"interval": "1m", "input_series": inputs.collect::<Value>(), "promql_expr_test": checks.collect::<Value>()})
}

#[test]
fn every_alert_fires_clears_and_has_a_runbook() -> Result<()> {
    let spec = rendered("platform", json!({"alerts": {"staleAfter": "2h"}}))?["spec"].take();
    let rules = spec["groups"][0]["rules"].as_array().context("no rules")?;
    let names: BTreeSet<String> = rules.iter().filter_map(|rule| Some(rule["alert"].as_str()?.to_owned())).collect();
    assert_eq!(names, CASES.map(|(name, ..)| format!("GPUAssay{name}")).into());
    let runbooks = fs::read_to_string(repository().join("docs/runbooks.md"))?;
    assert!(names.iter().all(|name| runbooks.contains(&format!("\n## {name}\n"))));

    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("rules.json"), spec.to_string())?;
    for case in &CASES {
        let step = if case.2[0] > 60 { "5m" } else { "1m" };
        let tests = json!({"rule_files": ["rules.json"], "evaluation_interval": step, "tests": [test(case)]});
        fs::write(folder.path().join("tests.json"), tests.to_string())?;
        tool("promtool").args(["test", "rules", "tests.json"]).current_dir(&folder).run().context(case.0)?;
    }
    Ok(())
}

#[test]
fn values_label_link_and_disable_alerts() -> Result<()> {
    let alerts = json!({"labels": {"team": "platform", "severity": "none"}, "disabled": ["GPUAssayNodeFailed"]});
    let (rules, url) = (json!({"labels": {"release": "kps"}}), "https://example.com/runbooks");
    let rule = rendered("platform", json!({"alerts": alerts, "prometheusRules": rules, "runbookUrl": url}))?;
    assert_eq!(rule["metadata"]["labels"]["release"], "kps");
    let rules = &rule["spec"]["groups"][0]["rules"];
    assert_eq!(rules[0]["labels"], json!({"severity": "warning", "team": "platform"}));
    assert_eq!(rules[0]["annotations"]["runbook_url"], "https://example.com/runbooks#gpuassaynodeverdictstale");
    assert!(rules[0]["expr"].as_str().is_some_and(|expr| expr.ends_with("> 604800")), "{}", rules[0]);
    assert_eq!(rules[2]["labels"]["page"], "true");
    Ok(())
}
