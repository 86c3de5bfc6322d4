//! `doctor`: says what would stop a first run or a first TenantSLO, and the fix.
//!
//! ```text
//! read --> Cluster --> operator, nodes, daemon_sets, monitoring --> findings
//!                 \--> trial (dry runs) --> kueue ----------------/
//! ```

mod daemon_sets;
mod finding;
mod kueue;
mod monitoring;
mod nodes;
mod operator;
mod read;
mod trial;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use assay_crds::{BenchmarkRun, validate};
use finding::Findings;
use kube::ResourceExt;
use operator::Operator;
use read::Reader;
use serde_json::json;

use crate::{
    Answer,
    cluster::{self, is_object_name},
    manifest,
    nodes::{DEFAULT_NAMESPACE, NAMESPACE_VARIABLE},
    output::{self, TextFormat},
};

/// Say what would stop a first run or a first TenantSLO, and the fix. Changes nothing
#[derive(clap::Args, Debug)]
#[command(after_help = "\
Examples:
  kubectl assay doctor -n gpu-assay
  kubectl assay doctor -n team-a -f run.yaml

Exit status: 0 nothing is in the way, 1 something is, 2 nothing was found but not all could be checked.")]
pub struct Args {
    /// The BenchmarkRun to check for; by default one of the Quick suite on every GPU node
    #[arg(short = 'f', long, value_name = "RUN.yaml")]
    filename: Option<PathBuf>,
    /// Where to look for the operator, if you may not list all namespaces
    #[arg(long, env = NAMESPACE_VARIABLE, default_value = DEFAULT_NAMESPACE, value_name = "NAMESPACE")]
    operator_namespace: String,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = TextFormat::Text, value_name = "FORMAT")]
    output: TextFormat,
    #[command(flatten)]
    cluster: cluster::Options,
}

pub async fn run(args: &Args) -> Result<Answer> {
    let mut run = args.run()?;
    let connection = args.cluster.connect(run.namespace().as_deref()).await?;
    let namespace = connection.namespace.as_str();
    ensure!(is_object_name(namespace), "{namespace:?} is not a namespace's name");
    run.metadata.namespace = Some(namespace.to_owned());
    let reader = Reader::new(connection.client.clone());
    let cluster = reader.cluster(namespace, &args.operator_namespace).await?;
    let operator = Operator::of(&cluster, namespace);
    let nodes = nodes::as_the_operator_sees_them(&cluster, &operator);

    let mut findings = operator::check(&cluster, &operator, namespace);
    findings.extend(nodes::check(&cluster, &operator, &run, &nodes));
    let trials = trial::make(&reader, &operator, &run, &nodes, &cluster).await;
    findings.extend(trials.iter().flat_map(|trial| trial.findings.clone()));
    findings.extend(kueue::check(&cluster, &operator, &trials, namespace));
    findings.extend(daemon_sets::check(&cluster.daemon_sets, &operator));
    findings.extend(monitoring::check(&cluster, &operator, namespace));

    let findings = Findings::new(namespace, findings);
    let text = if args.output == TextFormat::Json { output::json(&findings)? } else { findings.to_string() };
    Ok(Answer { text, exit_code: findings.exit_code() })
}

impl Args {
    fn run(&self) -> Result<BenchmarkRun> {
        let first = || {
            Ok(
                json!({"apiVersion": "gpuassay.dev/v1alpha1", "kind": "BenchmarkRun", "spec": {"nodes": {"selector": {}}}}),
            )
        };
        let mut object = self.filename.as_deref().map_or_else(first, manifest::read_run)?;
        let namespace = object["metadata"]["namespace"].as_str().map(str::to_owned);
        object["metadata"] = json!({"name": "doctor"});
        let mut run: BenchmarkRun = validate::admit(object).context("the run is not valid")?;
        run.metadata.namespace = namespace;
        Ok(run)
    }
}
