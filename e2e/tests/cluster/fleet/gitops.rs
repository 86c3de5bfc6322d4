//! Gates: Helm's wait, and Argo CD's health checks in a Lua interpreter against objects of the cluster.

use std::fs;

use anyhow::{Context, Result};
use assay_crds::outcome::Verdict;
use assay_e2e::objects::{merge, object};
use assay_e2e::runs::*;
use assay_e2e::{Needs, Run, Test, repository, tool};
use serde_json::{Value, json};

use super::support::*;

/// Argo CD's ConfigMap once the component is merged into it.
fn argocd_settings() -> Result<Value> {
    let folder = tempfile::tempdir()?;
    std::os::unix::fs::symlink(repository().join("config/gitops/argocd"), folder.path().join("component"))?;
    fs::write(folder.path().join("cm.yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}}")?;
    fs::write(folder.path().join("kustomization.yaml"), "{resources: [cm.yaml], components: [component]}")?;
    let built = assay_crds::yaml::read(tool("kustomize").arg("build").arg(folder.path()).run()?.as_bytes())?.remove(0);
    assert_eq!(built["metadata"]["name"], "argocd-cm");
    Ok(built["data"].clone())
}

fn lua(value: &Value) -> String {
    let table = |fields: Vec<String>| format!("{{{}}}", fields.join(","));
    match value {
        Value::Null => "nil".to_owned(),
        Value::String(text) => format!("'{}'", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<String>()),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, field)| format!("[{}]={}", lua(&json!(key)), lua(field))).collect())
        }
        other => other.to_string(),
    }
}

/// What Argo CD would say of the object that kubectl prints as JSON. As there, the script has no string library.
fn health_of(object: &str) -> Result<String> {
    let object: Value = serde_json::from_str(object)?;
    let script = &argocd_settings()?
        [format!("resource.customizations.health.gpuassay.dev_{}", object["kind"].as_str().context("no kind")?)];
    let program = format!(
        "local health = setfenv(assert(loadstring({})), {{obj = {}, ipairs = ipairs}})()
         assert(type(health.message) == 'string') io.write(health.status)",
        lua(script),
        lua(&object)
    );
    tool("lua5.1").arg("-").run_with(&program)
}

pub fn health(test: &Test, object: &[&str]) -> Result<String> {
    health_of(&test.kubectl(&[&["get", "-o=json"], object].concat())?)
}

#[test]
fn argo_cd_has_a_check_for_every_kind() -> Result<()> {
    let settings = argocd_settings()?;
    for kind in assay_crds::manifests().into_iter().map(|crd| crd.spec.names.kind) {
        assert!(settings[format!("resource.customizations.health.gpuassay.dev_{kind}")].is_string(), "{kind}");
    }
    Ok(())
}

#[tokio::test]
async fn argo_cd_calls_nothing_healthy_that_is_new_under_way_or_without_a_verdict() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let [mut hook] = manifests("config/gitops/argocd/gate.yaml")?.try_into().ok().context("one hook")?;
    merge(&mut hook["spec"]["nodes"], json!({"selector": null, "names": ["no-such-node"], "waitFor": {}}));
    let new = test.kubectl_on(&["create", "-o=json"], &hook.to_string())?;
    assert_eq!(health_of(&new)?, "Progressing");

    let status = status_where(&test, "gate", "to wait", |status| !status.nodes.is_empty()).await?;
    let both =
        || Ok::<_, anyhow::Error>([health(&test, &["brun/gate"])?, health(&test, &["brep", &status.nodes[0].report])?]);
    assert_eq!(both()?, ["Progressing"; 2]);
    test.kubectl(&["patch", "brun/gate", "--type=merge", r#"-p={"spec": {"cancel": true}}"#])?;
    finished(&test, "gate").await?;
    assert_eq!(both()?, ["Degraded"; 2]);

    for (cron, condition, expected) in [("nightly", "Stalled", "Degraded"), ("@yearly", "Ready", "Healthy")] {
        let spec = json!({"schedule": cron, "template": {"spec": hook["spec"]}});
        test.apply(&object("BenchmarkSchedule", "s", spec).to_string())?;
        test.kubectl(&["wait", &format!("--for=condition={condition}"), "--timeout=2m", "bsched/s"])?;
        assert_eq!(health(&test, &["bsched/s"])?, expected);
    }
    for (selector, condition, expected) in [("sum(", "Stalled", "Degraded"), ("errors_total", "Ready", "Healthy")] {
        let spec =
            json!({"objectives": [{"name": "o", "target": 99, "ratio": {"bad": selector, "total": "requests_total"}}]});
        test.apply(&object("TenantSLO", "s", spec).to_string())?;
        test.kubectl(&["wait", &format!("--for=condition={condition}"), "--timeout=2m", "tenantslo/s"])?;
        assert_eq!(health(&test, &["tenantslo/s"])?, expected);
    }
    Ok(())
}

#[tokio::test]
async fn helm_and_argo_cd_let_only_a_pass_or_an_advisory_slowdown_through() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let chart = tempfile::tempdir()?;
    fs::create_dir(chart.path().join("templates"))?;
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: gate, version: 1.0.0}")?;
    let unknown = json!({"names": [test.nodes[0].name, "no-such-node"]});
    for (name, changes, verdict, passes) in [
        ("passes", json!({}), Verdict::Pass, true),
        ("fails", json!({"budgets": too_slow()}), Verdict::Fail, false),
        ("advises", json!({"budgets": too_slow(), "advisory": true}), Verdict::Fail, true),
        ("hides-a-gap", json!({"budgets": too_slow(), "advisory": true, "nodes": unknown}), Verdict::Fail, false),
    ] {
        fs::write(chart.path().join("templates/run.yaml"), manifest(name, short(&test, changes)))?;
        let path = chart.path().to_str().context("a path that is not UTF-8")?;
        let installed =
            test.cluster.helm(&["install", name, path, "--namespace", &test.namespace, "--wait", "--timeout=2m"]);
        assert_eq!(installed.is_ok(), passes, "{name}: {installed:?}");
        // At once, since Helm must have waited for the verdict.
        assert_eq!(test.kubectl(&["get", "brun", name, "-o=jsonpath={.status.verdict}"])?, verdict.to_string());
        assert_eq!(health(&test, &["brun", name])?, if passes { "Healthy" } else { "Degraded" });
    }
    let report = finished(&test, "passes").await?.nodes.remove(0).report;
    assert_eq!(health(&test, &["brep", &report])?, "Healthy");
    Ok(())
}
