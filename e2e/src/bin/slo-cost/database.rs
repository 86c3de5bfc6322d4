//! A Prometheus on loopback whose past is written with promtool.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufWriter, Write},
    net::{Ipv4Addr, TcpListener},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use assay_e2e::{Background, Run, monitoring::Api, tool};
use tempfile::TempDir;

/// Prometheus refuses a range query of more than 11,000.
const POINTS_PER_QUERY: i64 = 10_000;
const USUAL_LOOKBACK: &str = "5m";
/// An import cannot mark where a series ends. With this, a raw series ends at the scrape that lacks it, as a real one does.
const ONE_SCRAPE: &str = "29500ms";

pub type Labels = BTreeMap<String, String>;

pub struct Database {
    server: Option<(Background, Api)>,
    folder: TempDir,
}

pub struct Evaluation {
    pub value: Option<f64>,
    /// Prometheus's own `totalQueryableSamples`.
    pub samples_read: f64,
}

impl Database {
    pub fn new() -> Result<Self> {
        Ok(Self { server: None, folder: tempfile::tempdir()? })
    }

    /// Adds the OpenMetrics samples that `write` gives, and restarts Prometheus so that it sees them.
    pub async fn import<T>(&mut self, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
        let mut file = BufWriter::new(File::create(self.folder.path().join("samples"))?);
        let written = write(&mut file)?;
        writeln!(file, "# EOF")?;
        file.flush()?;
        self.server = None;
        let import = "tsdb create-blocks-from --quiet --max-block-duration=2000h openmetrics samples data";
        tool("promtool").args(import.split(' ')).current_dir(&self.folder).run()?;
        self.start(USUAL_LOOKBACK).await?;
        Ok(written)
    }

    async fn start(&mut self, lookback: &str) -> Result<()> {
        self.server = None;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let flags = format!(
            "--config.file=/dev/null --storage.tsdb.path=data --storage.tsdb.retention.time=1y --query.timeout=10m \
             --query.max-samples=500000000 --query.lookback-delta={lookback} --web.listen-address={address}"
        );
        let child =
            tool("prometheus").args(flags.split(' ')).current_dir(&self.folder).stderr(Stdio::null()).spawn()?;
        let (server, api) = self.server.insert((Background(child), Api::new(address)?));
        while !api.is_ready().await {
            ensure!(server.0.try_wait()?.is_none(), "Prometheus ended");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    /// Writes what `rule` would have recorded every `step` seconds from `start` to `end`.
    /// It is written once for each of `labels`.
    pub async fn record(
        &mut self,
        name: &str,
        expr: &str,
        labels: &[Labels],
        (start, end): (i64, i64),
        step: i64,
    ) -> Result<()> {
        if expr.contains(crate::traffic::REQUESTS) {
            self.start(ONE_SCRAPE).await?;
        }
        let mut samples = Vec::new();
        for from in (start..=end).step_by((step * POINTS_PER_QUERY).try_into()?) {
            let [from, to, step] = [from, end.min(from + step * (POINTS_PER_QUERY - 1)), step].map(|it| it.to_string());
            let range = [("query", expr), ("start", &from), ("end", &to), ("step", &step)];
            let answer = self.api()?.get("/api/v1/query_range", &range).await?;
            for point in answer["data"]["result"][0]["values"].as_array().with_context(|| format!("{name} is empty"))? {
                samples.push(format!("{} {}", point[1].as_str().unwrap_or_default(), point[0]));
            }
        }
        let write = |file: &mut dyn Write| {
            for labels in labels {
                let labels: Vec<String> = labels.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
                let series = format!("{name}{{{}}}", labels.join(","));
                samples.iter().try_for_each(|sample| writeln!(file, "{series} {sample}"))?;
            }
            Ok(())
        };
        self.import(write).await
    }

    pub async fn instant(&self, query: &str, time: i64) -> Result<Evaluation> {
        let answer = self
            .api()?
            .get("/api/v1/query", &[("query", query), ("time", &time.to_string()), ("stats", "all")])
            .await?;
        Ok(Evaluation {
            value: answer["data"]["result"][0]["value"][1].as_str().map(str::parse).transpose()?,
            samples_read: answer["data"]["stats"]["samples"]["totalQueryableSamples"]
                .as_f64()
                .context("no statistics")?,
        })
    }

    fn api(&self) -> Result<&Api> {
        Ok(&self.server.as_ref().context("nothing was imported")?.1)
    }
}
