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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::report;

    fn finding(kind: &str) -> Finding {
        serde_json::from_value(json!({"kind": kind, "nodes": ["a"], "badTests": 3, "message": "It is slow."})).unwrap()
    }

    #[test]
    fn a_node_alone_has_the_best_of_each_rail_and_no_verdict() {
        let pairs = [[10, 40], [30, 20]].map(|rails| json!({"round": 1, "peer": "b", "railsGBps": rails}));
        let alone = judge_alone(Some(&report(|report| report["fabric"] = json!({"node": "a", "pairs": pairs}))));
        assert_eq!((alone.outcome.reason, alone.backend), (Reason::NothingJudged, Some(Backend::Device)));
        assert_eq!([alone.figures[0].min, alone.figures[0].max], [30.into(), 40.into()]);
        assert_eq!(judge_alone(Some(&report(|_| ()))).outcome.reason, Reason::NotMeasured);
    }

    #[test]
    fn any_finding_fails_the_run_under_the_reason_of_the_first() {
        let of = |kinds: &[&str]| failure(&Vec::from_iter(kinds.iter().map(|kind| finding(kind))));
        assert_eq!(of(&[]), None);
        assert_eq!(of(&["Cut"]), Some(Outcome::fail(Reason::FabricFault, "Cut: It is slow.")));
        assert_eq!(of(&["Flaky", "Cut"]), Some(Outcome::fail(Reason::NetworkFlaky, "2 findings. Flaky: It is slow.")));
    }

    #[test]
    fn only_a_cleared_node_passes_and_only_a_blamed_one_fails() {
        let node = |(name, state): (&str, State)| assay_fabric::Standing {
            name: name.into(),
            state,
            bandwidth: Some(40.into()),
            limit: 30.into(),
            warnings: vec!["its port is down".into()],
        };
        let nodes = [("a", State::Blamed(0)), ("b", State::Cleared), ("c", State::Open)].map(node).into();
        let diagnosis = Diagnosis {
            findings: vec![finding("Node")],
            doubt: None,
            nodes,
            reference: None,
            warnings: vec![],
            next: vec![],
        };
        let applied = |own: Reason| {
            let each = standings(&diagnosis, Some(Backend::Fallback)).map(|(_, standing)| {
                let mut outcome = Outcome::no_verdict(own, "");
                standing.apply(&mut outcome, &mut []);
                assert_eq!(standing.warnings, ["its port is down"]);
                (outcome.reason, standing.checks.first().map(|check| check.passed))
            });
            Vec::from_iter(each)
        };
        let slow = (Reason::NetworkSlow, Some(false));
        assert_eq!(
            applied(Reason::NothingJudged),
            [slow, (Reason::PassedOnFallback, Some(true)), (Reason::Inconclusive, None)]
        );
        assert_eq!(applied(Reason::PodLost), [slow, (Reason::PodLost, Some(true)), (Reason::PodLost, None)]);
        assert!(
            judge_nodes(&diagnosis, Some(Backend::Device)).all(|(_, judged)| judged.backend == Some(Backend::Device))
        );
    }
}
