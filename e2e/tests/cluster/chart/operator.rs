//! The installed operator as its cluster sees it, and the kustomize base.

use std::net::{SocketAddr, TcpStream};

use anyhow::{Result, ensure};
use assay_e2e::{Needs, OPERATOR_NAMESPACE, RELEASE, Run, Test, page, repository, tool};

use super::documents;

#[tokio::test]
async fn the_service_answers_for_health_readiness_and_metrics() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let address = "jsonpath={.spec.clusterIP}:{.spec.ports[?(@.name=='http')].port}";
    let address: SocketAddr =
        test.cluster.kubectl(&["get", "service", "-n", OPERATOR_NAMESPACE, RELEASE, "-o", address])?.parse()?;
    let service = test.cluster.forward(address)?;
    for (path, ending) in [("/healthz", ""), ("/readyz", ""), ("/metrics", "# EOF\n")] {
        test.eventually(path, async || {
            let body = page(TcpStream::connect(service)?, path)?;
            ensure!(body.ends_with(ending), "{body}");
            Ok(())
        })
        .await?;
    }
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
