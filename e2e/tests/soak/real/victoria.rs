//! The rules in vmalert, and the status from VictoriaMetrics.

use std::{net::SocketAddr, process::Stdio};

use anyhow::{Result, ensure};
use assay_crds::tenant_slo::{AlertName, State};
use assay_e2e::{Background, Monitoring, NODE_IP, Needs, Test, installed, monitoring::Api};
use serde_json::{Value, json};

use super::{declare, status};

#[tokio::test]
async fn vmalert_evaluates_every_kind_and_the_status_has_its_figures() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let monitoring = Monitoring::start(test.cluster).await?;
    monitoring.simulate(&test.namespace, 2000, 25)?;
    let data = tempfile::tempdir()?;
    let start = |program: &str, flags: String| -> Result<Background> {
        let mut command = test.cluster.inside(installed(program))?;
        Ok(Background(
            command.args(flags.split_whitespace()).current_dir(monitoring.folder()).stderr(Stdio::null()).spawn()?,
        ))
    };
    let url = format!("http://{NODE_IP}:8428");
    let database = format!(
        "-httpListenAddr={NODE_IP}:8428 -storageDataPath={} -promscrape.config=prometheus.yml \
         -promscrape.config.strictParse=false -promscrape.fileSDCheckInterval=1s -search.latencyOffset=1s",
        data.path().display()
    );
    let _database = start("newer/victoria-metrics", database)?;
    let ruler = format!(
        "-httpListenAddr={NODE_IP}:8880 -rule=rules.json -configCheckInterval=1s -rule.evalDelay=2s -notifier.blackhole \
         -datasource.url={url} -datasource.queryStep=5m -remoteWrite.url={url}"
    );
    let _ruler = start("newer/vmalert", ruler)?;
    test.cluster.install_chart(&json!({"slo": {"prometheus": {"url": url}}}))?;
    let by_model = json!({"label": "model_name"});
    let objectives = json!([
        {"name": "errors", "target": 99.9, "inferenceAvailability": {"server": "vLLM"}},
        {"name": "ttft", "target": 99, "inferenceLatency": {"server": "vLLM", "threshold": "250ms"}, "groupBy": by_model},
        {"name": "busy", "target": 60, "gpuUtilization": {"activeHours": {}}},
        {"name": "probe", "target": 99, "probe": {"gauge": "up"}},
        {"name": "queue", "target": 99, "queueTime": {"threshold": "5m"}},
        {"name": "jobs", "target": 95, "jobCompletion": {}},
        {"name": "nodes", "target": 99, "nodeHealth": {}},
        {"name": "triton", "target": 99, "inferenceAvailability": {"server": "Triton"}},
        {"name": "dynamo", "target": 99, "inferenceAvailability": {"server": "Dynamo"}},
        {"name": "ratio", "target": 99, "ratio": {"good": "good", "total": "all"}},
    ]);
    declare(&test, objectives)?;

    test.eventually("every objective's state", async || {
        use State::*;
        let status = status(&test).await?;
        let states: Vec<State> = status.objectives.iter().map(|objective| objective.state).collect();
        let expected =
            [Missed, Provisional, Provisional, Provisional, NoEvents, NoEvents, NoEvents, NoData, NoData, NoData];
        ensure!(states == expected && status.objectives[0].alerts == [AlertName::FastBurn], "{status:#?}");
        ensure!(status.conditions.iter().any(|it| it.reason == "RetentionUnknown"), "{status:#?}");
        Ok(())
    })
    .await?;
    let ruler = Api::new(test.cluster.forward(SocketAddr::new(NODE_IP.parse()?, 8880))?)?;
    let loaded = ruler.get("/api/v1/rules", &[]).await?;
    let each = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let rules: Vec<Value> = each(&loaded["data"]["groups"]).iter().flat_map(|group| each(&group["rules"])).collect();
    let failing: Vec<&Value> = rules.iter().filter(|rule| rule["health"] != "ok").collect();
    assert!(rules.len() > 150 && failing.is_empty(), "of {}: {failing:#?}", rules.len());
    Ok(())
}
