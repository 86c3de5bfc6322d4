//! `report`: a run's results, from its status and its BenchmarkReports.

use anyhow::{Context, Result};
use assay_crds::{
    BenchmarkReport, BenchmarkRun,
    benchmark_report::NodeRecord,
    benchmark_run::{Phase, RunStatus},
    names,
    outcome::{Outcome, Reason, Verdict},
};
use assay_fabric::{Evidence, Matrix, diagnose};
use assay_report::fabric::{Entry, Survey};
use assay_verdict::Judgement;
use kube::{Api, ResourceExt, api::ListParams};

use super::{
    Connection,
    follow::{Interrupts, follow},
    request,
};
use crate::{
    output,
    results::{FabricResults, Node, Results},
};

/// A report is 256 KiB at most, and only what is shown of it is kept.
const PAGE: u32 = 50;

/// Show a run's results, or why one node got its verdict
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The BenchmarkRun's name
    run: String,
    /// Show this node or its group alone, and exit with its verdict
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Wait for the run to finish
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    pub output: output::Options,
    #[command(flatten)]
    cluster: super::Options,
}

pub async fn run(args: &Args) -> Result<Results> {
    let connection = args.cluster.connect(None).await?;
    // As kubectl prints it: benchmarkrun.gpuassay.dev/NAME.
    let name = args.run.rsplit('/').next().unwrap_or_default();
    let run = request(connection.runs().get(name)).await;
    let mut run = run.with_context(|| format!("in the namespace {}", connection.namespace))?;
    let mut interrupts = Interrupts::catch()?;
    if args.wait {
        run = follow(&connection, run, &mut interrupts, false).await?;
    }
    interrupts.may_stop(results(&connection, &run, args.node.as_deref())).await
}

pub async fn results(connection: &Connection, run: &BenchmarkRun, only: Option<&str>) -> Result<Results> {
    let status = run.status.clone().unwrap_or_default();
    let name = format!("{}/{}", connection.namespace, run.name_any());
    let mut entries = Vec::new();
    let nodes = read_nodes(connection, run, &status, only, &mut entries).await?;
    let mut results = assemble(&name, &status, nodes, only)?;
    if let Some((fabric, stored)) = run.spec.fabric.as_ref().zip(status.fabric).filter(|_| only.is_none()) {
        let evidence = Evidence::of(&Survey { settings: fabric.settings.clone(), entries, ..Survey::default() });
        let is_cut = stored.findings_omitted > 0 || stored.findings.iter().any(|finding| finding.nodes_omitted > 0);
        let findings = if is_cut { diagnose(&evidence).findings } else { stored.findings };
        let matrices = vec![("the slowest rail".to_owned(), Matrix::of(&evidence))];
        results.fabric = Some(FabricResults { findings, next_pairs: Vec::new(), matrices });
        results.warnings.extend(stored.warnings);
    }
    Ok(results)
}

fn assemble(name: &str, status: &RunStatus, mut nodes: Vec<Node>, only: Option<&str>) -> Result<Results> {
    let mut results = if let Some(only) = only {
        let node = nodes
            .pop()
            .with_context(|| format!("{name} has no report of a node named {only:?}. {}", status.message))?;
        Results::new(format!("{only} in {name}"), node.outcome.clone(), vec![node])
    } else {
        let missing = (status.counts.total as usize).saturating_sub(nodes.len());
        let whole = Results::new(name, outcome(status), nodes);
        let warnings = (missing > 0).then(|| format!("{missing} of the run's BenchmarkReports are missing").into());
        Results {
            figures: status.figures.clone(),
            calibration: status.calibration.clone(),
            warnings: status.warnings.iter().map(|warning| (**warning).into()).chain(warnings).collect(),
            ..whole
        }
    };
    results.finished = status.phase == Phase::Finished;
    results.advisory = status.advisory && results.verdict == Verdict::Fail;
    results
        .warnings
        .extend(results.advisory.then(|| "the run is advisory, so in the cluster this Fail blocks nothing".into()));
    if !results.finished {
        results.warnings.push("the run has not finished: nodes are held against their peers only at its end".into());
        if results.verdict == Verdict::Pass {
            let Outcome { verdict, reason, .. } = outcome(status);
            results.verdict = verdict;
            results.reasons = vec![reason];
            results.message = format!("passed so far; {}", results.message).into();
        }
    }
    Ok(results)
}

/// A run that has not finished has no verdict yet.
fn outcome(status: &RunStatus) -> Outcome {
    let reason = status.reason.unwrap_or(Reason::Starting);
    match status.verdict.filter(|_| status.phase == Phase::Finished) {
        Some(verdict) => Outcome { verdict, reason, message: status.message.clone() },
        None if status.message.is_empty() => {
            Outcome::no_verdict(reason, "the operator has not seen the run yet. Is it running?")
        }
        None => Outcome::no_verdict(reason, format!("not finished: {}", status.message)),
    }
}

async fn read_nodes(
    connection: &Connection,
    run: &BenchmarkRun,
    status: &RunStatus,
    only: Option<&str>,
    entries: &mut Vec<Entry>,
) -> Result<Vec<Node>> {
    let api: Api<BenchmarkReport> = Api::namespaced(connection.client.clone(), &connection.namespace);
    // A group's report has the label of its first member alone.
    let of_node = only
        .filter(|_| run.spec.groups.is_none())
        .map(|node| format!(",{}={}", names::NODE_LABEL, names::label_value(node)))
        .unwrap_or_default();
    let selector = format!("{}={}{of_node}", names::RUN_UID_LABEL, run.uid().unwrap_or_default());
    let mut params = ListParams::default().labels(&selector).limit(PAGE);
    let mut nodes = Vec::new();
    loop {
        let page = request(api.list(&params)).await.context("reading the run's BenchmarkReports")?;
        let is_wanted = |report: &BenchmarkReport| only.is_none_or(|only| report.spec.nodes().any(|node| node == only));
        for report in page.items.into_iter().filter(is_wanted) {
            nodes.push(node(report, status, entries)?);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(nodes);
        }
    }
}

/// What it saw of a fabric check goes to `entries`.
fn node(mut report: BenchmarkReport, status: &RunStatus, entries: &mut Vec<Entry>) -> Result<Node> {
    let object = report.name_any();
    let evidence = report.spec.take_evidence().with_context(|| format!("benchmarkreport/{object}"))?;
    let members = report.spec.nodes().filter(|_| !report.spec.other_nodes.is_empty()).map(str::to_owned).collect();
    let NodeRecord { node: name, outcome, backend, attempts, figures, .. } = report.spec;
    let outcome = outcome.unwrap_or_else(|| match status.nodes.iter().find(|row| row.name == name) {
        Some(row) => Outcome::no_verdict(row.reason, row.message.clone()),
        None => Outcome::no_verdict(Reason::Queued, "it has no verdict yet"),
    });
    let evidence = evidence.unwrap_or_default();
    let omitted = evidence.checks_omitted + evidence.changes.as_ref().map_or(0, |changes| changes.keys_omitted);
    let checks = evidence.checks;
    let scorecard = evidence.scorecard;
    let changes = evidence.changes;
    let warnings = evidence.warnings;
    let mut node =
        Node::new(&name, Judgement { backend, checks, figures, scorecard, changes, warnings, ..outcome.into() });
    node.members = members;
    node.note("members", node.members.join(", "));
    node.warnings
        .extend((omitted > 0).then(|| "some checks or keys were judged and not stored, for want of room".into()));
    for (attempt, number) in attempts.iter().zip(1..) {
        let end = attempt.end.as_ref().map_or("under way".to_owned(), |end| {
            let code = end.exit_code.map(|code| format!(", exit code {code}")).unwrap_or_default();
            let words = if end.message == node.outcome.message { String::new() } else { format!(": {}", end.message) };
            format!("{} after {:#}{code}{words}", end.reason, end.at.0.duration_since(attempt.started_at.0))
        });
        node.note(&format!("attempt {number}"), format!("{}, pod {}: {end}", attempt.started_at.0, attempt.pod));
    }
    let tail = attempts.last().and_then(|attempt| attempt.end.as_ref()?.output_tail.as_deref());
    node.note("the pod printed", tail.unwrap_or_default());
    for step in &evidence.steps {
        node.describe(&step.report);
        entries.extend(step.report.fabric.as_deref().cloned());
        node.note("image", format!("{} ({})", step.image, step.digest()));
    }
    node.note("all of it", format!("benchmarkreport/{object}"));
    Ok(node)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exit status and the flags, where the one node has passed.
    fn told(phase: Phase, verdict: Verdict, only: Option<&str>) -> (u8, bool, bool) {
        let status =
            RunStatus { phase, verdict: Some(verdict), advisory: verdict == Verdict::Fail, ..Default::default() };
        let nodes = vec![Node::new("a", Outcome::pass(Reason::Passed, "").into())];
        let results = assemble("run", &status, nodes, only).unwrap();
        (results.exit_code(), results.finished, results.advisory)
    }

    #[test]
    fn nothing_passes_before_the_run_has_finished() {
        for only in [None, Some("a")] {
            assert_eq!(told(Phase::Running, Verdict::Pass, only), (2, false, false));
            assert_eq!(told(Phase::Finished, Verdict::Pass, only), (0, true, false));
        }
    }

    #[test]
    fn an_advisory_fail_is_still_a_fail_but_not_of_a_node_that_passed() {
        assert_eq!(told(Phase::Finished, Verdict::Fail, None), (1, true, true));
        assert_eq!(told(Phase::Finished, Verdict::Fail, Some("a")), (0, true, false));
    }
}
