//! Connections to the API server that are dropped without a word, as by a load balancer that fails over.

use std::{fs, net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result, ensure};
use assay_crds::{BenchmarkRun, outcome::Verdict};
use assay_e2e::runs::{create, run_to_end, short};
use assay_e2e::{Needs, OPERATOR_NAMESPACE, RELEASE, Test, binary};
use kube::config::Kubeconfig;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    process::Command,
    sync::watch,
};

/// Relays each connection until the next signal. From then on it stays open, and nothing passes.
async fn relay(listener: TcpListener, server: String, silence: watch::Sender<()>) -> Result<()> {
    loop {
        let (mut client, _) = listener.accept().await?;
        let mut server = TcpStream::connect(&server).await?;
        let mut silenced = silence.subscribe();
        tokio::spawn(async move {
            tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
                _ = silenced.changed() => std::future::pending().await,
            }
        });
    }
}

#[tokio::test]
async fn a_run_starts_within_a_minute_of_every_connection_going_silent() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    test.cluster.kubectl(&["scale", "deployment", RELEASE, "-n", OPERATOR_NAMESPACE, "--replicas=0"])?;
    let selector = "--selector=app.kubernetes.io/component=operator";
    test.cluster.kubectl(&["wait", "--for=delete", "pod", selector, "-n", OPERATOR_NAMESPACE, "--timeout=2m"])?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let mut kubeconfig = Kubeconfig::read_from(test.cluster.kubeconfig())?;
    let cluster = kubeconfig.clusters[0].cluster.as_mut().context("no cluster")?;
    let server = cluster.server.replace(format!("https://{}", listener.local_addr()?)).context("no server")?;
    let file = tempfile::NamedTempFile::new_in(test.cluster.folder())?;
    fs::write(&file, serde_json::to_vec(&kubeconfig)?)?;
    let silence = watch::Sender::new(());
    tokio::spawn(relay(listener, server.trim_start_matches("https://").to_owned(), silence.clone()));
    let mut operator = Command::new(binary("assay-operator")?);
    operator.env_clear().env("KUBECONFIG", file.path()).args(["--listen=127.0.0.1:0", "--log-level=error"]);
    let _operator = operator.kill_on_drop(true).spawn()?;

    // It leaves idle connections behind, which the next run would otherwise wait on one by one.
    assert_eq!(run_to_end(&test, "before", short(&test, json!({}))).await?.verdict, Some(Verdict::Pass));
    silence.send_replace(());
    create(&test, "after", short(&test, json!({})))?;
    let has_started = async || {
        let status = test.api::<BenchmarkRun>().get("after").await?.status.unwrap_or_default();
        ensure!(status.started_at.is_some(), "{status:#?}");
        Ok(())
    };
    test.eventually_within(Duration::from_secs(50), "the run to start", has_started).await?;
    assert_eq!(assay_e2e::runs::finished(&test, "after").await?.verdict, Some(Verdict::Pass));
    Ok(())
}
