//! Requests through Dynamo's frontend to its mock worker, and the page when that is killed.

use std::{fs::File, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use assay_crds::tenant_slo::{AlertName, State};
use assay_e2e::{Background, Monitoring, NODE_IP, Needs, Test, installed, monitoring::Api};
use serde_json::json;

use super::{declare, status};

const PORT: u16 = 18_000;

#[tokio::test]
async fn clients_mistakes_spend_nothing_and_a_killed_worker_pages_within_five_minutes() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let monitoring = Monitoring::start(test.cluster).await?;
    let folder = tempfile::tempdir()?;
    let start = |flags: String| -> Result<Background> {
        let log = File::options().create(true).append(true).open(test.cluster.folder().join("dynamo.log"))?;
        let mut python = test.cluster.inside(installed("dynamo/bin/python"))?;
        python.args(flags.split(' ')).args(["--discovery-backend=file", "--request-plane=tcp", "--event-plane=zmq"]);
        python.env("DYN_FILE_KV", folder.path()).env("HOME", folder.path()).env("HF_HUB_OFFLINE", "1");
        Ok(Background(python.current_dir(installed("dynamo")).stdout(log.try_clone()?).stderr(log).spawn()?))
    };
    let _frontend = start(format!("-m dynamo.frontend --http-host={NODE_IP} --http-port={PORT}"))?;
    let worker = start("-m dynamo.mocker --model-path=model --model-name=smol".into())?;
    let frontend = Api::new(test.cluster.forward(SocketAddr::new(NODE_IP.parse()?, PORT))?)?;
    let ask = async |model: &str, temperature: f64| {
        let messages = json!([{"role": "user", "content": "Hello"}]);
        let request = json!({"model": model, "messages": messages, "max_tokens": 8, "temperature": temperature});
        frontend.post("/v1/chat/completions", &request).await
    };
    test.eventually("a first answer", async || ask("smol", 1.0).await).await?;

    monitoring.scrape(&test.namespace, &format!("{NODE_IP}:{PORT}"))?;
    let latency = json!({"server": "Dynamo", "threshold": "10s"});
    let objectives = json!([
        {"name": "errors", "target": 99.9, "inferenceAvailability": {"server": "Dynamo"}, "groupBy": {"label": "model"}},
        {"name": "ttft", "target": 99, "inferenceLatency": latency},
    ]);
    declare(&test, objectives)?;
    let usual = format!(r#"tenant_slo:usual_events:rate5m{{namespace="{}"}} > 0"#, test.namespace);
    let serving = test.eventually_within(Duration::from_mins(7), "the usual traffic to be known", async || {
        ask("smol", 1.0).await?;
        ensure!(ask("smol", -5.0).await.is_err() && ask("no-such-model", 1.0).await.is_err(), "a mistake was served");
        ensure!(!monitoring.prometheus.query(&usual).await?.is_empty(), "it is not");
        let objectives = status(&test).await?.objectives;
        ensure!(objectives.iter().all(|objective| objective.state == State::Provisional), "{objectives:#?}");
        Ok(objectives)
    });
    let objectives = serving.await?;
    assert!(objectives.iter().all(|it| it.sli.as_deref() == Some("100%") && it.alerts.is_empty()), "{objectives:#?}");

    drop(worker);
    let filter = format!("namespace={}", test.namespace);
    let page = test.eventually_within(Duration::from_mins(5), "the page", async || {
        drop(ask("smol", 1.0).await);
        let filters = [("filter", filter.as_str()), ("filter", "alertname=TenantSLODown")];
        monitoring.alertmanager.get("/api/v2/alerts", &filters).await?.get(0).cloned().context("none yet")
    });
    let page = page.await?;
    assert_eq!([&page["labels"]["page"], &page["labels"]["slo_group"]], ["true", "smol"], "{page}");
    test.eventually("the status to show it", async || {
        let errors = status(&test).await?.objectives.remove(0);
        ensure!(errors.state == State::Missed && errors.alerts.contains(&AlertName::Down), "{errors:#?}");
        Ok(())
    })
    .await
}
