//! The installed operator as its cluster sees it, and the kustomize base.

use std::net::{SocketAddr, TcpStream};

use anyhow::{Result, ensure};
use assay_e2e::{Needs, OPERATOR_NAMESPACE, RELEASE, Run, Test, page, repository, tool};
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use super::{documents, render};

#[tokio::test]
async fn the_service_answers_for_health_readiness_and_metrics() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let address = "jsonpath={.spec.clusterIP}:{.spec.ports[?(@.name=='http')].port}";
    let address: SocketAddr =
        test.cluster.kubectl(&["get", "service", "-n", OPERATOR_NAMESPACE, RELEASE, "-o", address])?.parse()?;
    let service = test.cluster.forward(address)?;
    let token = std::fs::read_to_string(test.cluster.scraper_token_file())?;
    for (path, ending, token) in [("/healthz", "", ""), ("/readyz", "", ""), ("/metrics", "# EOF\n", &token)] {
        test.eventually(path, async || {
            let body = page(TcpStream::connect(service)?, path, token)?;
            ensure!(body.ends_with(ending), "{body}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn metrics_are_served_to_the_service_monitor_and_to_no_tenant() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let operator = test.cluster.forward(test.cluster.leader()?.address)?;
    let read = |token: &str| page(TcpStream::connect(operator)?, "/metrics", token.trim());
    test.kubectl(&["create", "serviceaccount", "tenant"])?;
    test.kubectl(&[
        "create",
        "rolebinding",
        "tenant",
        "--clusterrole=admin",
        &format!("--serviceaccount={}:tenant", test.namespace),
    ])?;
    for (token, status) in
        [("", " 401 "), ("made-up", " 401 "), (&test.kubectl(&["create", "token", "tenant"])?, " 403 ")]
    {
        let refusal = read(token).unwrap_err().to_string();
        assert!(refusal.contains(status) && !refusal.contains("gpuassay_"), "{refusal}");
    }

    // This cluster has no ServiceMonitor CRD, so only what the monitor refers to is applied.
    let shown = [
        "--show-only=templates/scraper.yaml",
        "--show-only=templates/servicemonitor.yaml",
        "--namespace",
        &test.namespace,
    ];
    let (monitor, identity): (Vec<_>, Vec<_>) = render(&shown, json!({"serviceMonitor": {"enabled": true}}))?
        .into_iter()
        .partition(|object| object["kind"] == "ServiceMonitor");
    let identity = json!({"apiVersion": "v1", "kind": "List", "items": identity}).to_string();
    test.apply(&identity)?;
    let credentials = &monitor[0]["spec"]["endpoints"][0]["authorization"]["credentials"];
    let [name, key] = ["name", "key"].map(|field| credentials[field].as_str().unwrap_or_default());
    let served = test.eventually("the ServiceMonitor's token to be let in", async || {
        let token = test.api::<Secret>().get(name).await?.data.unwrap_or_default().remove(key).unwrap_or_default();
        read(str::from_utf8(&token.0)?)
    });
    let served = served.await;
    test.kubectl_on(&["delete", "--ignore-not-found"], &identity)?;
    assert!(served?.contains("gpuassay_leader"));
    Ok(())
}

#[tokio::test]
async fn the_api_server_accepts_the_kustomize_base_with_no_warning() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let manifests = tool("kustomize").arg("build").arg(repository().join("config/base")).run()?;
    let mut apply = test.cluster.command("kubectl");
    apply.args(["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors", "-f", "-"]);
    let applied = apply.run_with(&manifests)?;
    assert_eq!(applied.lines().count(), documents(&manifests)?.len());
    for object in ["namespace/gpu-assay ", "deployment.apps/gpu-assay ", "/benchmarkruns.gpuassay.dev "] {
        assert!(applied.contains(object), "{object} is not in\n{applied}");
    }
    Ok(())
}
