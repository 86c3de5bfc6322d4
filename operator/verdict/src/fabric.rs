//! The verdicts that follow from a fabric check. The operator and the plugin both come by them here.

use assay_crds::outcome::{Check, CheckKind, Figure, Outcome, Reason, Verdict};
use assay_fabric::{Diagnosis, DoubtKind, State};
use assay_report::{
    Backend, Better, Dimensions, Finite, Metric, Report, Statistic,
    fabric::{Entry, Finding, FindingKind},
    quantile,
};

use crate::{Judgement, Standing, judgement::passed};

/// What checks and figures call a fabric check.
const BENCHMARK: &str = "fabric";

/// What one node's own report says, before the others' are in.
pub fn judge_alone(report: Option<&Report>) -> Judgement {
    let Some((report, entry)) = report.and_then(|report| Some((report, report.fabric.as_ref()?))) else {
        return Outcome::no_verdict(Reason::NotMeasured, "its report has no fabric test.").into();
    };
    let outcome = match &entry.problem {
        Some(problem) => Outcome::no_verdict(problem.cause.into(), problem.message.clone()),
        None => Outcome::no_verdict(Reason::NothingJudged, "its tests are judged together with the other nodes'."),
    };
    Judgement { backend: report.backend, figures: figure(entry).into_iter().collect(), ..outcome.into() }
}

/// Over its rails, each at its best, since a slow test may be the partner's.
fn figure(entry: &Entry) -> Option<Figure> {
    let best = |rail: usize| entry.pairs.iter().filter_map(|test| *test.rails.get(rail)?).max();
    let mut rails: Vec<Finite> = (0..entry.pairs.first()?.rails.len()).filter_map(best).collect();
    rails.sort_unstable();
    let [min, median, max] = [0.0, 0.5, 1.0].map(|share| quantile(&rails, share));
    let metric = Metric::new("bandwidth", "GB/s", Better::Higher);
    Some(Figure {
        benchmark: BENCHMARK.into(),
        metric,
        variant: None,
        min: min?,
        median: median?,
        max: max?,
        judged: true,
    })
}

/// The Fail that these findings amount to, if there are any.
pub fn failure(findings: &[Finding]) -> Option<Outcome> {
    let first = findings.first()?;
    let more = if findings.len() > 1 { format!("{} findings. ", findings.len()) } else { String::new() };
    Some(Outcome::fail(reason(first.kind), format!("{more}{}: {}", first.kind, first.message)))
}

fn reason(kind: FindingKind) -> Reason {
    match kind {
        FindingKind::Node => Reason::NetworkSlow,
        FindingKind::Flaky => Reason::NetworkFlaky,
        _ => Reason::FabricFault,
    }
}

/// The judgement of each node, in the order of the diagnosis.
pub fn judge_nodes(diagnosis: &Diagnosis, backend: Option<Backend>) -> impl Iterator<Item = (&str, Judgement)> {
    diagnosis.nodes.iter().map(move |node| {
        let outcome = outcome(diagnosis, node, backend);
        let check = Check {
            kind: CheckKind::Peers,
            benchmark: BENCHMARK.into(),
            metric: "bandwidth".into(),
            dimensions: Dimensions::default(),
            size: None,
            statistic: Statistic::Median,
            observed: node.bandwidth.unwrap_or_default(),
            min: Some(node.limit),
            max: None,
            unit: "GB/s".into(),
            passed: outcome.verdict == Verdict::Pass,
        };
        let checks = Vec::from_iter((outcome.verdict != Verdict::NoVerdict).then_some(check));
        (&*node.name, Judgement { backend, checks, warnings: node.warnings.clone(), ..outcome.into() })
    })
}

/// As [`judge_nodes`], for nodes that have been judged alone.
pub fn standings(diagnosis: &Diagnosis, backend: Option<Backend>) -> impl Iterator<Item = (String, Standing)> {
    judge_nodes(diagnosis, backend).map(|(name, judgement)| (name.to_owned(), Standing::of_fabric(judgement)))
}

fn outcome(diagnosis: &Diagnosis, node: &assay_fabric::Standing, backend: Option<Backend>) -> Outcome {
    let doubt = diagnosis.doubt.as_ref().and_then(|doubt| {
        let reason = match doubt.kind {
            DoubtKind::NoTestWorked => Reason::NetworkUnusable,
            DoubtKind::NothingCompared => Reason::NothingCompared,
            DoubtKind::TooNoisy => Reason::TooNoisy,
            DoubtKind::Unfinished => Reason::MemberLost,
            DoubtKind::NodesMissing => return None,
        };
        Some(Outcome::no_verdict(reason, doubt.message.clone()))
    });
    match (&node.state, doubt) {
        (State::Blamed(finding), _) => {
            let finding = &diagnosis.findings[*finding];
            Outcome::fail(reason(finding.kind), finding.message.clone())
        }
        (State::Absent(problem), _) => Outcome::no_verdict(problem.cause.into(), problem.message.clone()),
        (State::Starved, _) => Outcome::no_verdict(
            Reason::CpuStarved,
            "its tests were slow, and the agents lacked processors. Check again when the nodes are quiet.",
        ),
        (_, Some(doubt)) => doubt,
        (State::Open, None) => {
            Outcome::no_verdict(Reason::Inconclusive, "it had no good test, and is not shown to be the cause.")
        }
        (State::Cleared, None) => {
            passed(backend, &format!("its good tests carried {} GB/s", node.bandwidth.unwrap_or_default()))
        }
    }
}
