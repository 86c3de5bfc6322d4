//! The process that runs a cluster's monitoring.

use std::{fs, net::SocketAddr, path::Path, process::Child, time::Duration};

use anyhow::Result;
use serde_json::json;

use super::{ALERTMANAGER_PORT, Api, PROMETHEUS_PORT, loader, replace, simulator};
use crate::{Cluster, NODE_IP};

pub(super) const SIMULATOR_FILE: &str = "simulator";

/// Returns when the cluster ends, or at once if another process serves it.
pub async fn serve(cluster: &Cluster) -> Result<()> {
    let folder = super::folder(cluster)?;
    let lock = fs::File::create(folder.join("lock"))?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    fs::write(folder.join(SIMULATOR_FILE), simulator::start(cluster.listen()?)?.to_string())?;
    let (client, mut programs) = (cluster.client().await?, start_programs(cluster, &folder)?);
    let prometheus = Api::new(cluster.forward(SocketAddr::new(NODE_IP.parse()?, PROMETHEUS_PORT))?)?;
    let mut stale = false;
    while programs.iter_mut().all(|program| matches!(program.try_wait(), Ok(None))) {
        match loader::sync(&client, &folder).await {
            Ok(changed) => stale |= changed,
            Err(error) => eprintln!("cannot read the cluster: {error:#}"),
        }
        if stale {
            stale = prometheus.reload().await.inspect_err(|error| eprintln!("cannot reload: {error:#}")).is_err();
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    programs.iter_mut().for_each(|program| drop(program.kill()));
    Ok(())
}

fn start_programs(cluster: &Cluster, folder: &Path) -> Result<[Child; 2]> {
    let alertmanager = format!("{NODE_IP}:{ALERTMANAGER_PORT}");
    let prometheus_config = json!({
        "global": {"scrape_interval": "1s"},
        "rule_files": [loader::RULE_FILE],
        "scrape_configs": [{"job_name": "pods", "file_sd_configs": [{"files": ["targets-*.json"]}], "authorization": {"credentials_file": cluster.scraper_token_file()}}],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
    });
    replace(folder.join("prometheus.yml"), &prometheus_config)?;
    replace(folder.join(loader::RULE_FILE), &json!({"groups": []}))?;
    replace(
        folder.join("alertmanager.yml"),
        &json!({"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}),
    )?;
    let start = |program: &str, flags: String| -> Result<Child> {
        Ok(cluster
            .inside(program)?
            .current_dir(folder)
            .arg("--log.level=warn")
            .args(flags.split_whitespace())
            .spawn()?)
    };
    // Ten days is kube-prometheus-stack's retention.
    let prometheus_flags = format!(
        "--config.file=prometheus.yml --storage.tsdb.path=samples --storage.tsdb.retention.time=10d \
         --web.listen-address={NODE_IP}:{PROMETHEUS_PORT} --web.enable-lifecycle --rules.alert.resend-delay=2s"
    );
    let alertmanager_flags = format!(
        "--config.file=alertmanager.yml --storage.path=alerts --web.listen-address={alertmanager} --cluster.listen-address="
    );
    Ok([start("prometheus", prometheus_flags)?, start("prometheus-alertmanager", alertmanager_flags)?])
}
