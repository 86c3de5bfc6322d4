//! What must hold whatever happens. Each is judged by what is true in the model, not by what the operator believes.

use std::collections::BTreeSet;

use assay_crds::{
    BenchmarkRun,
    benchmark_report::NodeRecord,
    benchmark_run::{Counts, Phase, RunStatus},
    outcome::Verdict,
};

use assay_report::roster::Roster;

use super::{
    pods::STEPS,
    world::{Run, World},
};
use crate::run::phase;

fn verdict(record: &NodeRecord) -> Option<Verdict> {
    record.outcome.as_ref().map(|outcome| outcome.verdict)
}

pub fn before_launch(run: &Run, seen: &BenchmarkRun, node: &str) {
    assert!(phase(&run.object) != Phase::Pending, "a pod is made before the targets are stored");
    assert!(!seen.spec.cancel, "a pod is made after a cancel");
    assert!(
        run.cached_reports.get(node).is_none_or(|report| report.record.outcome.is_none()),
        "a node is measured after its outcome"
    );
}

/// An outcome and an ended attempt never change, and a Pass or a Fail rests on the target's own evidence.
pub fn of_a_write(run: &Run, record: &NodeRecord) {
    if let Some(before) = run.all_reports.get(&*record.node) {
        assert!(
            before.outcome.is_none() || before.outcome == record.outcome,
            "an outcome changed: {before:#?} {record:#?}"
        );
        let ended = before.attempts.iter().filter(|attempt| attempt.end.is_some()).count();
        assert_eq!(Some(&before.attempts[..ended]), record.attempts.get(..ended), "an ended attempt changed");
    }
    let Some(verdict) = verdict(record).filter(|verdict| *verdict != Verdict::NoVerdict) else { return };
    let evidence = record.evidence.as_ref().expect("a verdict with no evidence");
    let attempt = record.attempts.iter().find(|attempt| attempt.pod_uid.as_ref() == Some(&evidence.pod_uid)).unwrap();
    let pods: Vec<_> = attempt.pod_uids().map(|uid| &run.all_pods[uid]).collect();
    let uids = [&record.node_uid].into_iter().chain(record.other_nodes.iter().map(|other| &other.uid));
    for ((pod, node), uid) in pods.iter().zip(record.nodes()).zip(uids) {
        let asked_for = (node.to_owned(), uid.as_deref().unwrap().to_owned());
        assert!(pod.is_genuine && pod.ran_on == Some(asked_for), "another node's evidence: {pod:#?} {record:#?}");
        assert!(
            verdict == Verdict::Fail || pod.view.finished_steps.len() == STEPS,
            "a member did not finish: {pod:#?}"
        );
    }
    assert_eq!([pods.len(), evidence.steps.len()], [run.size(), STEPS]);
    assert_eq!(pods.iter().all(|pod| pod.is_healthy), verdict == Verdict::Pass);
}

/// A pod is told of the pods of its own attempt, each on its own node, and of no others.
pub fn of_a_roster(run: &Run, uid: &str, roster: &Roster) {
    let keys: Vec<&str> = roster.members.iter().map(|member| member.key.as_str()).collect();
    let mut attempts = run.all_reports.values().flat_map(|record| &record.attempts);
    let is_recorded = attempts.any(|attempt| attempt.pod_uids().eq(keys.iter().copied()));
    assert!(is_recorded && keys.contains(&uid) && keys.len() == run.size());
    for member in &roster.members {
        let pod = &run.all_pods[&member.key];
        assert!(
            pod.is_genuine && pod.view.node.as_deref() == Some(&*member.node),
            "a stranger is introduced: {pod:#?}"
        );
    }
}

/// The targets never change, each ends with one result, and a finished run's status is final.
pub fn of_a_status(run: &Run, nodes: usize, status: &RunStatus) {
    if let Some(before) = run.object.status.as_ref().filter(|before| before.phase == Phase::Finished) {
        let timeless =
            |status: &RunStatus| RunStatus { observed_generation: 0, conditions: Vec::new(), ..status.clone() };
        return assert_eq!(timeless(before), timeless(status));
    }
    let Counts { total, passed, failed, no_verdict, measuring, waiting, .. } = status.counts;
    let never_started = phase(&run.object) == Phase::Pending && run.object.spec.cancel;
    let accounted_for = total as usize * run.size() + status.counts.left_over as usize;
    assert_eq!(accounted_for, if never_started { 0 } else { nodes });
    let targets = nodes / run.size();
    assert_eq!(passed + failed + no_verdict + measuring + waiting, total);
    if status.phase != Phase::Finished {
        return;
    }
    let names: BTreeSet<&str> = status.nodes.iter().filter(|row| row.verdict.is_some()).map(|row| &*row.name).collect();
    assert!(names.len() == total as usize && status.nodes.len() == names.len(), "not one result for each: {status:#?}");
    for row in status.nodes.iter().filter(|row| row.verdict != Some(Verdict::NoVerdict)) {
        assert_eq!(row.verdict, verdict(&run.all_reports[&*row.name]));
    }
    if status.verdict == Some(Verdict::Pass) {
        let stored = |wanted| run.all_reports.values().filter(|record| verdict(record) == Some(wanted)).count();
        assert!(stored(Verdict::Pass) >= run.object.spec.nodes.min_coverage.of(targets), "too few passed: {status:#?}");
        assert_eq!(
            stored(Verdict::Pass) + stored(Verdict::NoVerdict),
            targets,
            "a target failed, or has no result: {status:#?}"
        );
    }
}

/// Two runs never measure a node together. A pod whose record the operator never heard of is the exception.
pub fn at_any_time(world: &World) {
    let mut measured = BTreeSet::new();
    for run in world.runs.iter().filter(|run| phase(&run.object) == Phase::Running && !world.has_lost_requests) {
        let is_open = |uid: &str| {
            let mut attempts = run.reports.values().filter_map(|(record, _)| record.attempts.last());
            attempts.any(|attempt| attempt.end.is_none() && attempt.pod_uids().any(|own| own == uid))
        };
        let working = run.pods.values().filter(|pod| !pod.view.has_stopped && pod.view.gone_by.is_none());
        for pod in working.filter(|pod| is_open(&pod.view.uid)) {
            assert!(measured.insert(&pod.target), "two runs have a pod for {}", pod.target);
        }
    }
}

/// Once nothing is due: every run has ended, and left nothing.
pub fn at_rest(world: &World) {
    for run in &world.runs {
        assert!(phase(&run.object) == Phase::Finished, "nothing will wake the run: {:#?}", run.object.status);
        assert!(run.pods.is_empty(), "pods are left: {:#?}", run.pods);
    }
    assert_eq!(world.arbiter.runs().count(), 0, "nodes are still claimed");
}
