//! `fleet`: which nodes are bad, stale or never measured.

mod map;
mod overview;

use anyhow::{Result, ensure};
use assay_crds::outcome::Verdict;
use assay_report::Duration;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use overview::{Entry, Overview, State};

use super::{Format, read};
use crate::{
    Answer,
    cluster::Connection,
    exit,
    output::{
        self,
        sections::{Row, Section},
        table,
        words::{age, list, or_dash},
    },
};

/// For more nodes than this, one list of all pods is quicker than one for each.
const MOST_LISTS: usize = 100;
const PODS_IN_A_ROW: usize = 3;

/// List the nodes that are bad, stale or never measured, worst first
#[derive(clap::Args, Debug)]
#[command(after_help = "\
Examples:
  kubectl assay fleet
  kubectl assay fleet -l pool=h100 --stale-after 2d
  kubectl assay fleet -o html > fleet.html

Exit status: 0 every node has a fresh Pass, 1 some node has failed, 2 otherwise.")]
pub struct Args {
    /// Only the nodes with these labels, such as 'pool=h100,zone in (a,b)'
    #[arg(short = 'l', long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// How old a Pass may be
    #[arg(long, value_name = "AGE", default_value = "7d")]
    stale_after: Duration,
    /// In a table, list the healthy nodes too, with every message and pod
    #[arg(long)]
    full: bool,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Table, value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    cluster: super::Options,
}

pub async fn run(args: &Args) -> Result<Answer> {
    let connection = args.cluster.connect().await?;
    let ((nodes, slices), records) =
        tokio::try_join!(read::nodes(&connection, args.selector.as_deref()), read::records(&connection))?;
    let mut overview = Overview::of(&nodes, &records, args.stale_after.get(), Timestamp::now());
    if let Err(error) = slices {
        eprintln!("warning: nodes whose GPUs only DRA shows may be missing: {error:#}");
        overview.doubt_unlisted(nodes.len());
    }
    let matching = if args.selector.is_some() { " matches the selector" } else { " is in the cluster" };
    ensure!(!overview.nodes.is_empty(), "no GPU node{matching}");
    if records.is_empty() {
        eprintln!(
            "warning: the namespace {} has no NodeVerdict; if the operator is in another, name it with -n",
            connection.namespace
        );
    }
    if let Err(error) = add_pods(&connection, &mut overview, args.full).await {
        eprintln!("warning: the pods are not shown: {error:#}");
    }
    let text = match args.output {
        Format::Table => text(&overview, args.full),
        Format::Json => output::json(&overview)?,
        Format::Html => map::render(&overview),
    };
    Ok(Answer { text, exit_code: exit::code(overview.verdict) })
}

async fn add_pods(connection: &Connection, overview: &mut Overview, full: bool) -> Result<()> {
    let mut wanted: Vec<&mut Entry> =
        overview.nodes.iter_mut().filter(|node| full || node.state != State::Healthy).collect();
    let names: Vec<Option<&str>> =
        if wanted.len() > MOST_LISTS { vec![None] } else { wanted.iter().map(|node| Some(&*node.name)).collect() };
    let lists = stream::iter(names).map(|node| read::pods(connection, node)).buffer_unordered(16);
    let mut pods: std::collections::BTreeMap<_, _> =
        lists.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
    wanted.iter_mut().for_each(|node| node.pods = Some(pods.remove(&node.name).unwrap_or_default()));
    Ok(())
}

fn text(overview: &Overview, full: bool) -> String {
    let listed = attention(overview, full, full);
    let advice = match overview.nodes.first().filter(|worst| worst.state <= State::NoVerdict && !full) {
        Some(Entry { name, message, .. }) => format!("\n{name}: {message}\nSee more: kubectl assay history {name}\n"),
        None => String::new(),
    };
    let nodes = if listed.rows.is_empty() { String::new() } else { format!("\n{}", table::section(listed)) };
    format!("{}\n{nodes}{advice}", overview.message)
}

/// The nodes that need attention, and the `healthy` ones too. `full` adds the messages, and names every pod.
fn attention(overview: &Overview, healthy: bool, full: bool) -> Section {
    let header = ["node", "state", "reason", "GPU", "since", "measured", "pods", "message"];
    let columns = header.len() - usize::from(!full);
    let ago = |time: Option<Timestamp>| or_dash(time, |time| age(time, overview.at));
    let row = |node: &Entry| {
        let pods = node.pods.as_deref().filter(|pods| !pods.is_empty());
        let pods = or_dash(pods, |pods| assay_report::first_few(if full { pods.len() } else { PODS_IN_A_ROW }, pods));
        let mut cells = vec![
            format!("{}{}", node.name, if node.cordoned { " (cordoned)" } else { "" }),
            format!("{:?}", node.state),
            or_dash(node.reason, |reason| reason.to_string()),
            or_dash(Some(&node.blamed).filter(|cards| !cards.is_empty()), |cards| {
                list(cards.iter().map(|card| card.index))
            }),
            ago(node.since),
            ago(node.measured_at),
            pods,
            node.message.to_string(),
        ];
        cells.truncate(columns);
        Row { tone: Some(node.state.verdict()).filter(|verdict| *verdict != Verdict::Pass), cells }
    };
    let nodes = overview.nodes.iter().filter(|node| healthy || node.state != State::Healthy);
    Section::whole(if healthy { "Nodes" } else { "Nodes that need attention" }, &header[..columns], nodes.map(row))
}
