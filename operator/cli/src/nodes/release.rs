//! `release`: asks the operator to clear a node's failures, in the name of whoever asks.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use assay_crds::{
    NodeRelease,
    conditions::READY,
    names,
    node_release::NodeReleaseSpec,
    outcome::{Outcome, Verdict},
};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams},
};
use serde::Serialize;

use super::read;
use crate::{
    Answer,
    cluster::{Connection, request},
    output::{self, TextFormat},
};

const POLL: Duration = Duration::from_millis(200);
/// Longer than a change of the operator's leader takes.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_REASON_BYTES: usize = 256;

/// Clear a node's failures and start its baseline again, recording who did so and why
#[derive(clap::Args, Debug)]
#[command(after_help = "\
Examples:
  kubectl assay release gpu-17 --reason 'riser replaced, ticket 4711'
  kubectl assay release gpu-17 gpu-18 --reason 'the new driver costs 6%, and we accept that'

A release measures nothing. Unless its latest measurement passed, the node has no verdict until the next.
Exit status: 0 released, 1 a node has failed again since, 2 not released.")]
pub struct Args {
    /// The nodes' names
    #[arg(value_name = "NODE", required = true, value_parser = super::node_name)]
    nodes: Vec<String>,
    /// Why, for the node's history
    #[arg(long, value_parser = reason)]
    reason: String,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = TextFormat::Text, value_name = "FORMAT")]
    output: TextFormat,
    #[command(flatten)]
    cluster: super::Options,
}

/// What `release -o json` prints of each node.
#[derive(Debug, Serialize)]
struct Released {
    node: String,
    by: String,
    /// Its recorded verdict now.
    #[serde(flatten)]
    outcome: Outcome,
}

pub async fn run(args: &Args) -> Result<Answer> {
    let connection = args.cluster.connect().await?;
    let reviews: Api<SelfSubjectReview> = Api::all(connection.client.clone());
    let review = request(reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await?;
    let user =
        review.status.and_then(|status| status.user_info?.username).context("the cluster does not say who you are")?;
    let mut released = Vec::new();
    let mut text = String::new();
    for node in &args.nodes {
        let spec = NodeReleaseSpec { node: node.clone(), reason: args.reason.clone(), requested_by: user.clone() };
        let message = ask(&connection, spec).await.with_context(|| format!("{text}{node} is not released"))?;
        text += &format!("{message}\n");
        released.push(Released {
            node: node.clone(),
            by: user.clone(),
            outcome: read::record(&connection, node).await?.outcome,
        });
    }
    let exit_code = released.iter().any(|one| one.outcome.verdict == Verdict::Fail).into();
    Ok(Answer { text: if args.output == TextFormat::Json { output::json(&released)? } else { text }, exit_code })
}

/// Gives the operator's answer. The request is then deleted, since the node's history holds it.
async fn ask(connection: &Connection, spec: NodeReleaseSpec) -> Result<String> {
    let api: Api<NodeRelease> = Api::namespaced(connection.client.clone(), &connection.namespace);
    let mut release = NodeRelease::new("", spec);
    release.metadata.name = None;
    release.metadata.generate_name = Some(format!("{}-", names::label_value(&release.spec.node).replace('.', "-")));
    let name = request(api.create(&PostParams::default(), &release)).await?.name_any();
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        let conditions = request(api.get(&name)).await?.status.unwrap_or_default().conditions;
        if let Some(ready) = conditions.into_iter().find(|condition| condition.type_ == READY) {
            drop(request(api.delete(&name, &DeleteParams::default())).await);
            ensure!(ready.status == "True", "{}", ready.message);
            return Ok(ready.message);
        }
        tokio::time::sleep(POLL).await;
    }
    bail!(
        "the operator has not answered yet, and will when it is back. To take the request back: kubectl delete noderelease {name} {}",
        connection.flags
    )
}

fn reason(text: &str) -> Result<String> {
    ensure!(
        !text.trim().is_empty() && text.len() <= MAX_REASON_BYTES,
        "give a reason of 1 to {MAX_REASON_BYTES} bytes"
    );
    Ok(text.trim().to_owned())
}
