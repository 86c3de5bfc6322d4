//! `fabric`: saved tests between pairs of nodes, to the node or path that is at fault.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use assay_crds::{
    Share,
    outcome::{Outcome, Reason, Verdict},
};
use assay_fabric::{DoubtKind, Evidence, Matrix, diagnose};
use assay_report::{
    Backend, Percent, Quantity, decode_text,
    fabric::{CPU_HARDWARE, Finding, FindingKind, Settings, Survey},
    readers,
};
use assay_verdict::{fabric, judge_run};

use super::{input, pair_logs::PairLogs};
use crate::{
    manifest, output,
    results::{FabricResults, Node, Results},
};

/// Find the slow node or path in saved tests between pairs of nodes
#[derive(clap::Args, Debug)]
#[command(after_help = "Exit status: 0 nothing was found, 1 something was, 2 it cannot be judged.")]
pub struct Args {
    /// Output of nccl-tests on two nodes, a file for each pair; or of bench-agent fabric coordinate -o json
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The least that a good test carries, such as "40 GB/s": on each rail, or as nccl-tests' busbw
    #[arg(long, value_name = "RATE")]
    min_bandwidth: Option<Quantity>,
    /// A test is bad if it is this far under the best class of paths [default: 25%, or as the agent was told]
    #[arg(long, value_name = "PERCENT")]
    max_deviation: Option<Percent>,
    #[command(flatten)]
    pub output: output::Options,
}

/// Tests that can be held against each other.
struct Part {
    name: String,
    evidence: Evidence,
    backend: Option<Backend>,
}

impl Args {
    fn settings(&self, own: Settings) -> Settings {
        Settings {
            min_bandwidth: self.min_bandwidth.clone().or(own.min_bandwidth),
            max_deviation: self.max_deviation.unwrap_or(own.max_deviation),
            ..own
        }
    }
}

pub fn run(args: &Args) -> Result<Results> {
    input::ensure_distinct(&args.files)?;
    let settings = args.settings(Settings::default());
    settings.check().map_err(anyhow::Error::msg)?;
    let names = input::names(&args.files);
    let mut parts = Vec::new();
    let mut logs = PairLogs::default();
    for (path, name) in args.files.iter().zip(&names) {
        let text = decode_text(&manifest::read_bounded(path, readers::MAX_OUTPUT_BYTES).with_context(|| name.clone())?);
        if !Survey::is_in(&text) {
            logs.add(path, name, &text);
            continue;
        }
        let mut survey = Survey::read(&text).map_err(anyhow::Error::msg).with_context(|| name.clone())?;
        survey.settings = args.settings(survey.settings);
        let is_on_cpus = survey.entries.iter().any(|entry| entry.hardware.as_deref() == Some(CPU_HARDWARE));
        let backend = Some(if is_on_cpus { Backend::Fallback } else { Backend::Device });
        parts.push(Part { name: name.clone(), evidence: Evidence::of(&survey), backend });
    }
    let (shapes, unusable) = logs.finish(&settings);
    parts.extend(shapes.into_iter().map(|(name, evidence)| Part { name, evidence, backend: None }));
    let subject = if let [only] = &names[..] { only.clone() } else { format!("{} files", names.len()) };
    Ok(judge(subject, &parts, unusable))
}

/// `unusable` says of each file that is no test why not.
fn judge(subject: String, parts: &[Part], unusable: Vec<String>) -> Results {
    let mut found = FabricResults::default();
    let mut nodes: BTreeMap<String, Node> = BTreeMap::new();
    let mut gap = unusable.first().map(|why| Outcome::no_verdict(Reason::UnreadableOutput, why.as_str()));
    let mut warnings = unusable;
    for Part { name: part, evidence, backend } in parts {
        let diagnosis = diagnose(evidence);
        let within = |words: &str| if parts.len() > 1 { format!("in {part}, {words}") } else { words.to_owned() };
        for (name, judgement) in fabric::judge_nodes(&diagnosis, *backend) {
            let mut node = Node::new(name, judgement);
            node.outcome.message = within(&node.outcome.message).into();
            let other = nodes.remove(name).filter(|other| weight(other) <= weight(&node));
            nodes.insert(name.to_owned(), other.unwrap_or(node));
        }
        if let Some(doubt) = diagnosis.doubt {
            let is_gap = doubt.kind == DoubtKind::NodesMissing || diagnosis.nodes.is_empty();
            gap = gap.or(is_gap.then(|| Outcome::no_verdict(Reason::MemberLost, doubt.message.clone())));
            warnings.extend((parts.len() > 1 || !diagnosis.findings.is_empty()).then(|| within(&doubt.message)));
        }
        warnings.extend(diagnosis.warnings.iter().map(|warning| within(warning)));
        found
            .findings
            .extend(diagnosis.findings.into_iter().map(|it| Finding { message: within(&it.message).into(), ..it }));
        found.next_pairs.extend(diagnosis.next);
        found.matrices.push((part.clone(), Matrix::of(evidence)));
    }
    found.findings = distinct(found.findings);
    found.next_pairs.iter_mut().for_each(|pair| pair.sort());
    found.next_pairs.sort();
    found.next_pairs.dedup();

    let outcomes: Vec<(&str, &Outcome)> = nodes.values().map(|node| (&*node.name, &node.outcome)).collect();
    let outcome = fabric::failure(&found.findings).or(gap).unwrap_or_else(|| judge_run(&outcomes, Share::ALL));
    let results = Results::new(subject, outcome, nodes.into_values().collect());
    Results { fabric: Some(found), warnings: warnings.into_iter().map(Into::into).collect(), ..results }
}

/// Of a node's judgements the least stands. That a shape had no second log says nothing against it.
fn weight(node: &Node) -> (bool, Verdict) {
    (node.outcome.reason == Reason::NothingCompared, node.outcome.verdict)
}

/// Two collectives often show the same fault, and one may settle what the other leaves open.
fn distinct(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| finding.kind);
    let mut kept: Vec<Finding> = Vec::new();
    for finding in findings {
        let is_known = |known: &Finding| match finding.kind {
            FindingKind::Ambiguous => finding.nodes.iter().all(|node| known.nodes.contains(node)),
            FindingKind::Pair if known.kind.blames_its_node() => finding.nodes.contains(&known.nodes[0]),
            kind => (kind, &finding.nodes) == (known.kind, &known.nodes),
        };
        if !kept.iter().any(is_known) {
            kept.push(finding);
        }
    }
    kept
}
