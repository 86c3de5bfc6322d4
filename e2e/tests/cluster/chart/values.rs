//! What the chart makes of its values. These tests need no cluster.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::render;

struct Rendered(Vec<Value>);

impl Rendered {
    fn with(values: Value) -> Result<Self> {
        render(&["--namespace=platform"], values).map(Self)
    }

    fn object(&self, kind: &str) -> Result<&Value> {
        self.0.iter().find(|object| object["kind"] == kind).with_context(|| format!("no {kind}"))
    }

    fn pod(&self) -> Result<&Value> {
        Ok(&self.object("Deployment")?["spec"]["template"])
    }

    fn flag(&self, name: &str) -> Result<Vec<&str>> {
        let args = self.pod()?["spec"]["containers"][0]["args"].as_array().context("no arguments")?;
        Ok(args.iter().filter_map(|arg| arg.as_str()?.strip_prefix(name)?.strip_prefix('=')).collect())
    }
}

#[test]
fn the_schema_refuses_bad_values_and_names_them() {
    let cases = [
        (json!({"trustedNamespace": ["a"]}), "'trustedNamespace' not allowed"),
        (json!({"agent": {"image": {"tags": "1"}}}), "'tags' not allowed"),
        (json!({"trustedNamespaces": "team"}), "/trustedNamespaces"),
        (json!({"trustedNamespaces": ["Team A"]}), "/trustedNamespaces/0"),
        (json!({"allowedTaintKeys": [""]}), "/allowedTaintKeys/0"),
        (json!({"image": {"tag": 1.10}}), "/image/tag"),
        (json!({"image": {"repository": "example.com/operator:1"}}), "/image/repository"),
        (json!({"log": {"format": "xml"}}), "/log/format"),
        (json!({"serviceMonitor": {"interval": "30"}}), "/serviceMonitor/interval"),
        (json!({"rbac": {"aggregateBenchmarkRuns": "false"}}), "/rbac/aggregateBenchmarkRuns"),
    ];
    for (values, cause) in cases {
        let refusal = Rendered::with(values.clone()).err().map(|error| error.to_string()).unwrap_or_default();
        assert!(refusal.contains(cause), "{values} gave: {refusal}");
    }
}

#[test]
fn by_default_agents_preempt_nothing_and_images_have_the_workspace_version() -> Result<()> {
    let chart = Rendered::with(json!({}))?;
    let class = chart.object("PriorityClass")?;
    assert_eq!(class["preemptionPolicy"], "Never");
    assert_eq!(json!(chart.flag("--agent-priority-class")?), json!([class["metadata"]["name"]]));
    assert_eq!(chart.flag("--agent-image")?, [assay_e2e::AGENT_IMAGE]);
    assert_eq!(chart.pod()?["spec"]["containers"][0]["image"], assay_e2e::OPERATOR_IMAGE);
    assert!(chart.object("ServiceMonitor").is_err() && chart.object("CustomResourceDefinition").is_err());
    Ok(())
}

#[test]
fn values_reach_the_operator() -> Result<()> {
    let digest = format!("sha256:{}", "a".repeat(64));
    let chart = Rendered::with(json!({
        "agent": {
            "image": {"repository": "example.com:5000/agent", "tag": "2", "digest": digest},
            "imagePullSecrets": [{"name": "one"}, {"name": "two"}],
            "runtimeClassName": "nvidia",
            "priorityClass": {"create": false},
        },
        "trustedNamespaces": ["gpu-platform"],
        "allowedTaintKeys": ["nvidia.com/gpu"],
        "imagePullSecrets": [{"name": "three"}],
        "nodeSelector": {"pool": "system"},
        "podLabels": {"team": "a", "app.kubernetes.io/name": "other"},
    }))?;
    assert_eq!(chart.flag("--agent-image")?, [format!("example.com:5000/agent:2@{digest}")]);
    assert_eq!(chart.flag("--agent-image-pull-secret")?, ["one", "two"]);
    assert_eq!(chart.flag("--agent-runtime-class")?, ["nvidia"]);
    assert!(chart.flag("--agent-priority-class")?.is_empty() && chart.object("PriorityClass").is_err());
    assert_eq!(chart.flag("--trusted-namespace")?, ["gpu-platform"]);
    assert_eq!(chart.flag("--allowed-taint-key")?, ["nvidia.com/gpu"]);
    let pod = chart.pod()?;
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "three"}]));
    assert_eq!(pod["spec"]["nodeSelector"], json!({"pool": "system"}));
    assert_eq!(pod["metadata"]["labels"]["team"], "a");
    assert_eq!(pod["metadata"]["labels"]["app.kubernetes.io/name"], "gpu-assay", "the selector's labels must win");
    Ok(())
}

#[test]
fn the_service_monitor_finds_the_service_and_does_not_honor_labels() -> Result<()> {
    let chart = Rendered::with(json!({"serviceMonitor": {"enabled": true, "labels": {"release": "monitoring"}}}))?;
    let (monitor, service) = (chart.object("ServiceMonitor")?, chart.object("Service")?);
    assert_eq!(monitor["metadata"]["labels"]["release"], "monitoring");
    assert_eq!(monitor["metadata"]["namespace"], service["metadata"]["namespace"]);
    for (key, value) in monitor["spec"]["selector"]["matchLabels"].as_object().context("no selector")? {
        assert_eq!(&service["metadata"]["labels"][key], value);
    }
    let endpoint = &monitor["spec"]["endpoints"][0];
    assert_eq!(endpoint["port"], service["spec"]["ports"][0]["name"]);
    assert_eq!(endpoint["honorLabels"], false);
    Ok(())
}
