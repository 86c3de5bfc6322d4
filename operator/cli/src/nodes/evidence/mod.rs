//! `evidence`: one archive for a vendor's ticket.

mod contents;
mod page;

use std::{fs::File, io::Write, path::PathBuf};

use anyhow::{Context, Result};
use assay_crds::{BenchmarkReport, benchmark_report::Evidence, node_verdict::Origin};
use contents::Contents;
use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
use kube::Api;
use serde_json::json;

use super::read;
use crate::{
    Answer,
    cluster::{Connection, request},
    output::{self, TextFormat, words::list},
};

/// Pack what a vendor needs to know of a node into one archive
#[derive(clap::Args, Debug)]
#[command(after_help = "\
Examples:
  kubectl assay evidence gpu-17
  kubectl assay evidence gpu-17 --file ticket-4711.tar.gz

The archive holds index.html for people and evidence.json for programs. It names no other node, no pod and no user, and
holds nothing of a command's image, arguments, variables or output.")]
pub struct Args {
    /// The node's name
    #[arg(value_name = "NODE", value_parser = super::node_name)]
    node: String,
    /// The archive to write, which must not exist; by default NODE-TIME.tar.gz
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The format of the summary
    #[arg(short, long, value_enum, default_value_t = TextFormat::Text, value_name = "FORMAT")]
    output: TextFormat,
    #[command(flatten)]
    cluster: super::Options,
}

pub async fn run(args: &Args) -> Result<Answer> {
    let connection = args.cluster.connect().await?;
    let (health, records) = tokio::try_join!(read::record(&connection, &args.node), read::records(&connection))?;
    let mut reports = Vec::new();
    let mut origins: Vec<&Origin> =
        health.failures.iter().chain(&health.lost_pass).map(|failure| &failure.origin).collect();
    origins.extend(health.latest.as_ref().filter(|latest| !origins.contains(latest)));
    for origin in origins {
        match stored_evidence(&connection, origin).await {
            Ok(evidence) => reports.extend(evidence.map(|evidence| (origin.clone(), evidence))),
            Err(error) => eprintln!("warning: the report of run {} is left out: {error:#}", origin.run),
        }
    }
    let now = Timestamp::now();
    let contents = Contents::of(&args.node, health, &records, reports, now);
    let folder = format!("{:.64}-{}", args.node, now.strftime("%Y%m%dT%H%M%SZ"));
    let files = [("index.html", page::render(&contents)), ("evidence.json", output::json(&contents)?)];
    let archive = pack(&folder, &files, now)?;
    let path = args.file.clone().unwrap_or_else(|| format!("{folder}.tar.gz").into());
    let written = File::create_new(&path).and_then(|mut file| file.write_all(&archive));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    let names = files.map(|(name, _)| format!("{folder}/{name}"));
    Ok(Answer::from(match args.output {
        TextFormat::Json => output::json(&json!({"file": path, "entries": names, "evidence": contents}))?,
        TextFormat::Text => format!("Wrote {}, with {}.\n", path.display(), list(names)),
    }))
}

/// `None` once its run is deleted.
async fn stored_evidence(connection: &Connection, origin: &Origin) -> Result<Option<Evidence>> {
    let api: Api<BenchmarkReport> = Api::namespaced(connection.client.clone(), &origin.namespace);
    let Some(mut report) = request(api.get_opt(&origin.report)).await? else { return Ok(None) };
    Ok(report.spec.take_evidence()?)
}

fn pack(folder: &str, files: &[(&str, String)], now: Timestamp) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(now.as_second().unsigned_abs());
        archive.append_data(&mut header, format!("{folder}/{name}"), text.as_bytes())?;
    }
    Ok(archive.into_inner()?.finish()?)
}
