//! `recheck`: runs what would clear a node's failures, and says whether it did.

use anyhow::{Context, Result};
use assay_crds::{
    BenchmarkRun, names,
    node_verdict::{Failure, NodeHealth, RunSettings},
    outcome::{Outcome, Reason, Verdict},
    validate, yaml,
};
use assay_verdict::node_history::what_clears;
use kube::{ResourceExt, api::PostParams};
use serde::Serialize;
use serde_json::{Value, json};

use super::read;
use crate::{
    Answer,
    cluster::{
        follow::{Interrupts, follow},
        request,
    },
    exit,
    output::{self, TextFormat},
};

/// Long enough to look at a run that failed again, over a weekend.
const KEPT_SECONDS: u32 = 7 * 86_400;

/// Run exactly what would clear a node's failures, cordoned or not
#[derive(clap::Args, Debug)]
#[command(after_help = "\
Examples:
  kubectl assay recheck gpu-17
  kubectl assay recheck gpu-17 && kubectl uncordon gpu-17
  kubectl assay recheck gpu-17 --dry-run

A node with no failure gets the Quick suite.
Exit status: 0 the node passed and no failure stands, 1 one stands, 2 no verdict.")]
pub struct Args {
    /// The node's name
    #[arg(value_name = "NODE", value_parser = super::node_name)]
    node: String,
    /// Print the runs' manifests and create nothing
    #[arg(long)]
    dry_run: bool,
    /// Cancel the run on Ctrl-C or SIGTERM, rather than leave it going
    #[arg(long)]
    cancel_on_interrupt: bool,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = TextFormat::Text, value_name = "FORMAT")]
    output: TextFormat,
    #[command(flatten)]
    cluster: super::Options,
}

/// What `recheck -o json` prints.
#[derive(Debug, Serialize)]
struct Rechecked {
    node: String,
    #[serde(flatten)]
    outcome: Outcome,
    runs: Vec<Ended>,
    cleared: Vec<Reason>,
    standing: Vec<Reason>,
}

#[derive(Debug, Serialize)]
struct Ended {
    namespace: String,
    name: String,
    verdict: Option<Verdict>,
    message: String,
}

pub async fn run(args: &Args) -> Result<Answer> {
    let connection = args.cluster.connect().await?;
    let node = &args.node;
    let before = read::record_if_any(&connection, node).await?;
    let manifests = manifests(node, before.as_ref(), &connection.namespace);
    if args.dry_run {
        let documents: Vec<String> =
            manifests.iter().map(|(manifest, _)| yaml::write(manifest)).collect::<Result<_, _>>()?;
        return Ok(documents.join("---\n").into());
    }
    let mut health = before.clone();
    let mut runs = Vec::new();
    let mut interrupts = Interrupts::catch()?;
    for (manifest, failure) in manifests {
        // An earlier run may have cleared it along with its own.
        if failure.is_some_and(|failure| !stands(failure, health.as_ref())) {
            continue;
        }
        let run: BenchmarkRun = validate::admit(manifest).context("the failure's run cannot be made again")?;
        let beside = connection.within(&run.namespace().unwrap_or_default());
        let run = request(beside.runs().create(&PostParams::default(), &run)).await?;
        eprintln!("benchmarkrun/{} created in {}", run.name_any(), beside.namespace);
        let run = follow(&beside, run, &mut interrupts, args.cancel_on_interrupt).await?;
        let name = run.name_any();
        let status = run.status.unwrap_or_default();
        runs.push(Ended {
            namespace: beside.namespace,
            name,
            verdict: status.verdict,
            message: status.message.to_string(),
        });
        health = interrupts.may_stop(read::record_if_any(&connection, node)).await?;
    }
    let unrecorded = || Outcome::no_verdict(Reason::NotMeasured, "nothing was recorded.");
    let failures = health.as_ref().map_or(&[][..], |health| &health.failures);
    let cleared = before.iter().flat_map(|before| &before.failures).filter(|old| !stands(old, health.as_ref()));
    let rechecked = Rechecked {
        node: node.clone(),
        outcome: health.as_ref().map_or_else(unrecorded, |health| health.outcome.clone()),
        runs,
        cleared: cleared.map(|old| old.outcome.reason).collect(),
        standing: failures.iter().map(|failure| failure.outcome.reason).collect(),
    };
    let text = if args.output == TextFormat::Json { output::json(&rechecked)? } else { text(&rechecked, failures) };
    Ok(Answer { text, exit_code: rechecked.exit_code() })
}

impl Rechecked {
    /// An earlier Pass stays on record when a run gives no verdict, and must not pass for this one's.
    fn exit_code(&self) -> u8 {
        let is_measured = !self.cleared.is_empty() || self.runs.iter().any(|run| run.verdict == Some(Verdict::Pass));
        exit::code(self.outcome.verdict.min(if is_measured { Verdict::Pass } else { Verdict::NoVerdict }))
    }
}

fn stands(failure: &Failure, health: Option<&NodeHealth>) -> bool {
    let mut standing = health.into_iter().flat_map(|health| health.failures.iter().chain(&health.lost_pass));
    standing.any(|own| own.first_seen() == failure.first_seen() && own.benchmarks == failure.benchmarks)
}

fn text(rechecked: &Rechecked, failures: &[Failure]) -> String {
    let Rechecked { node, outcome, runs, cleared, .. } = rechecked;
    let mut lines = vec![format!("{} ({}): {node}", outcome.verdict, outcome.reason)];
    lines.extend(cleared.iter().map(|reason| format!("Cleared: {reason}.")));
    lines.extend(failures.iter().map(|failure| {
        format!(
            "Still stands: {}, until {}. {}",
            failure.outcome.reason,
            what_clears(failure, node),
            failure.outcome.message
        )
    }));
    if rechecked.exit_code() != 0 {
        lines.extend(runs.iter().map(|run| format!("Run {}: {}", run.name, run.message)));
    }
    lines.join("\n") + "\n"
}

/// One run for each failure, since each has its own settings. A node with nothing to repeat gets the default suite.
fn manifests<'a>(node: &str, health: Option<&'a NodeHealth>, namespace: &str) -> Vec<(Value, Option<&'a Failure>)> {
    let failures = health.into_iter().flat_map(|health| health.failures.iter().chain(&health.lost_pass));
    if failures.clone().next().is_none() {
        return vec![(manifest(node, namespace, json!({})), None)];
    }
    // A fabric check takes other nodes too, which are for the user to choose.
    let of_the_node = failures.filter(|failure| !failure.outcome.reason.is_of_fabric());
    of_the_node.map(|failure| (manifest(node, &failure.origin.namespace, spec(failure)), Some(failure))).collect()
}

/// In the namespace of the run that found the failure, which has the Secrets and volumes of its commands.
fn manifest(node: &str, namespace: &str, mut spec: Value) -> Value {
    let tolerations = ["NoSchedule", "NoExecute"].map(|effect| json!({"operator": "Exists", "effect": effect}));
    spec["nodes"] = json!({"names": [node], "includeCordoned": true, "tolerations": tolerations});
    spec["recordNodeVerdict"] = json!(true);
    spec["ttlSecondsAfterFinished"] = json!(KEPT_SECONDS);
    let name = format!("recheck-{}-", names::label_value(node).replace('.', "-"));
    let metadata =
        json!({"generateName": name, "namespace": namespace, "labels": {names::NODE_LABEL: names::label_value(node)}});
    json!({"apiVersion": "gpuassay.dev/v1alpha1", "kind": "BenchmarkRun", "metadata": metadata, "spec": spec})
}

fn spec(failure: &Failure) -> Value {
    let RunSettings { resource, device_class_name, mut sampling, hardware, mut budgets, pod, .. } =
        failure.settings.clone().unwrap_or_default();
    if failure.duration.is_some() {
        sampling.duration = failure.duration;
        sampling.repeats = None;
    }
    budgets.retain(|budget| failure.benchmarks.iter().any(|benchmark| *budget.benchmark == benchmark.name));
    let mut spec = json!({"benchmarks": failure.benchmarks, "sampling": sampling, "hardware": hardware, "budgets": budgets, "pod": pod});
    spec["gpus"] = json!({"expected": failure.gpus.max(1)});
    if !resource.is_empty() {
        spec["gpus"]["resource"] = json!(resource);
    }
    if let Some(class) = device_class_name {
        spec["gpus"]["deviceClassName"] = json!(class);
    }
    if let Some(scoring) = &failure.scoring {
        spec["scoring"] = json!(scoring);
    }
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_that_0_1_0_stored_makes_a_valid_run_of_its_benchmarks_in_its_namespace() {
        let outcome = json!({"verdict": "Fail", "reason": "WrongResult", "message": "why"});
        let origin = json!({"namespace": "platform", "run": "r", "report": "r", "at": "2026-01-01T00:00:00Z"});
        let benchmarks = json!([{"name": "g", "gemm": {"size": 4096}}]);
        let failure =
            json!({"origin": origin, "outcome": outcome, "gpus": 8, "benchmarks": benchmarks, "duration": "10m"});
        let health = json!({"nodeUid": "u", "outcome": outcome, "latest": origin, "failures": [failure]});
        let health: NodeHealth = serde_json::from_value(health).unwrap();
        let (manifest, _) = manifests("gpu.example.com", Some(&health), "gpu-assay").remove(0);
        let run: BenchmarkRun = validate::admit(manifest).unwrap();
        assert_eq!(
            (run.namespace().unwrap(), &run.spec.benchmarks),
            ("platform".into(), &health.failures[0].benchmarks)
        );
        assert_eq!((run.spec.sampling.duration, run.spec.gpus.expected), (health.failures[0].duration, Some(8)));
        assert!(run.spec.nodes.include_cordoned && run.spec.record_node_verdict);
    }
}
