//! A run's verdict, from its nodes'.

use std::collections::BTreeMap;

use assay_crds::{
    Share,
    outcome::{Outcome, Reason, Verdict},
};

use crate::judgement::{ON_FALLBACK, THROTTLING_UNKNOWN};

/// Fail if any node failed; else NoVerdict if fewer than `min_coverage` reached a verdict; else Pass.
/// `nodes` holds every target, by name.
pub fn judge_run(nodes: &[(&str, &Outcome)], min_coverage: Share) -> Outcome {
    judge("nodes", nodes, min_coverage)
}

/// As [`judge_run`], where each target is a group and goes by the name of its first member.
pub fn judge_groups(groups: &[(&str, &Outcome)], min_coverage: Share) -> Outcome {
    let names: Vec<String> = groups.iter().map(|(first, _)| format!("Group {first}")).collect();
    let named: Vec<_> = names.iter().zip(groups).map(|(name, (_, outcome))| (name.as_str(), *outcome)).collect();
    judge("groups", &named, min_coverage)
}

fn judge(kind: &str, nodes: &[(&str, &Outcome)], min_coverage: Share) -> Outcome {
    let total = nodes.len();
    let with = |verdict: Verdict| nodes.iter().copied().filter(move |(_, outcome)| outcome.verdict == verdict);
    let failed = with(Verdict::Fail).count();
    let passed = with(Verdict::Pass).count();
    let needed = min_coverage.of(total);

    let gravest =
        with(Verdict::Fail).min_by_key(|(name, outcome)| (outcome.reason.is_slowdown(), outcome.reason, *name));
    if let Some((name, first)) = gravest {
        let shared = shared_cause(with(Verdict::Fail).map(|(_, outcome)| outcome.reason), total);
        let shared = shared.map(|words| format!(" {words}")).unwrap_or_default();
        let message = format!("{failed} of {total} {kind} failed.{shared} {name}: {}", first.message);
        return Outcome::fail(first.reason, message);
    }
    if total == 0 {
        return Outcome::no_verdict(Reason::NoTargets, "no node is a target, so nothing was measured.");
    }
    let doubt = commonest(with(Verdict::NoVerdict));
    let example = doubt.map(|(name, outcome)| format!(" {name}: {}", outcome.message)).unwrap_or_default();
    if passed < needed {
        let message = format!("{passed} of {total} {kind} reached a verdict, and minCoverage needs {needed}.{example}");
        return Outcome::no_verdict(doubt.map_or(Reason::NoTargets, |(_, outcome)| outcome.reason), message);
    }
    let count = |reason: Reason| nodes.iter().filter(|(_, outcome)| outcome.reason == reason).count();
    let (reason, caveat) = match (count(Reason::PassedOnFallback), count(Reason::PassedWithoutSpeed)) {
        (1.., _) => (Reason::PassedOnFallback, format!(" {ON_FALLBACK}")),
        _ if count(Reason::PassedThrottlingUnknown) > 0 => {
            (Reason::PassedThrottlingUnknown, format!(" {THROTTLING_UNKNOWN}"))
        }
        (0, 0) => (Reason::Passed, String::new()),
        (0, unmeasured) if unmeasured == passed => (Reason::PassedWithoutSpeed, " No speed was measured.".to_owned()),
        (0, unmeasured) => (Reason::PassedWithoutSpeed, format!(" No speed was measured on {unmeasured} of them.")),
    };
    let rest = if passed < total { format!(" {} had no verdict.{example}", total - passed) } else { String::new() };
    Outcome::pass(reason, format!("{passed} of {total} {kind} passed.{caveat}{rest}"))
}

/// A sentence for when most of so many nodes fail for one reason, since nodes seldom break together.
pub fn shared_cause(failures: impl Iterator<Item = Reason>, nodes: usize) -> Option<String> {
    let mut counts: BTreeMap<Reason, usize> = BTreeMap::new();
    failures.for_each(|reason| *counts.entry(reason).or_default() += 1);
    let (reason, _) = counts.into_iter().find(|(_, count)| *count > 1 && 2 * count > nodes)?;
    let limit = if reason.is_slowdown() { "the limit, or " } else { "" };
    Some(format!("Most fail alike, with {reason}, so the likely cause is {limit}a change that they share."))
}

/// Whether a failed run's only trouble is measured slowdowns, which `advisory` lets through. A Fail can hide nodes
/// with no verdict, and those always block.
pub fn only_slower(nodes: &[(&str, &Outcome)], min_coverage: Share) -> bool {
    let mut failed = nodes.iter().filter(|(_, outcome)| outcome.verdict == Verdict::Fail).peekable();
    let judged = nodes.iter().filter(|(_, outcome)| outcome.verdict != Verdict::NoVerdict).count();
    failed.peek().is_some()
        && failed.all(|(_, outcome)| outcome.reason.is_slowdown())
        && judged >= min_coverage.of(nodes.len())
}

/// The first node among those with the commonest reason.
fn commonest<'a>(nodes: impl Iterator<Item = (&'a str, &'a Outcome)>) -> Option<(&'a str, &'a Outcome)> {
    let mut by_reason: BTreeMap<Reason, Vec<(&str, &Outcome)>> = BTreeMap::new();
    nodes.for_each(|node| by_reason.entry(node.1.reason).or_default().push(node));
    by_reason.into_values().max_by_key(Vec::len)?.into_iter().min_by_key(|(name, _)| *name)
}

#[cfg(test)]
mod tests {
    use Reason::*;

    use super::*;

    fn judge(reasons: &[Reason], min_coverage: Share) -> (Verdict, Reason) {
        let outcome = |reason: &Reason| match reason {
            Passed | PassedOnFallback => Outcome::pass(*reason, ""),
            WrongResult | BudgetMissed => Outcome::fail(*reason, ""),
            _ => Outcome::no_verdict(*reason, ""),
        };
        let outcomes: Vec<Outcome> = reasons.iter().map(outcome).collect();
        let run = judge_run(&outcomes.iter().map(|outcome| ("node", outcome)).collect::<Vec<_>>(), min_coverage);
        (run.verdict, run.reason)
    }

    #[test]
    fn any_failure_fails_the_run_with_the_gravest_reason() {
        assert_eq!(judge(&[Passed, BudgetMissed, WrongResult, PodLost], Share::Count(1)), (Verdict::Fail, WrongResult));
    }

    #[test]
    fn a_fleet_that_fails_alike_points_away_from_its_nodes() {
        let of = |reasons: &[Reason], nodes| shared_cause(reasons.iter().copied(), nodes);
        assert!(of(&[BudgetMissed; 3], 5).unwrap().contains("the limit, or a change that they share"));
        assert_eq!(
            [of(&[BudgetMissed; 2], 4), of(&[BudgetMissed], 1), of(&[Outlier, EccErrors], 2)],
            [None, None, None]
        );
    }

    #[test]
    fn advisory_lets_only_measured_slowdowns_through() {
        let slow = Outcome::fail(Regression, "");
        let beside = |other: Outcome| only_slower(&[("a", &slow), ("b", &other)], Share::ALL);
        assert!(beside(Outcome::pass(Passed, "")));
        assert!(!beside(Outcome::fail(Throttled, "")) && !beside(Outcome::no_verdict(PodLost, "")));
        assert!(!only_slower(&[], Share::ALL));
    }

    #[test]
    fn coverage_decides_between_pass_and_no_verdict() {
        let nodes = [Passed, Passed, NodeCordoned, NodeCordoned, PodLost];
        assert_eq!(judge(&nodes, Share::Percent(40)), (Verdict::Pass, Passed));
        assert_eq!(judge(&nodes, Share::Percent(41)), (Verdict::NoVerdict, NodeCordoned));
        assert_eq!(judge(&[Passed], Share::Count(2)), (Verdict::NoVerdict, NoTargets));
    }

    #[test]
    fn nothing_measured_never_passes() {
        assert_eq!(judge(&[], Share::Percent(1)), (Verdict::NoVerdict, NoTargets));
        assert_eq!(judge(&[PodLost], Share::Count(0)), (Verdict::NoVerdict, PodLost));
    }

    #[test]
    fn one_fallback_node_marks_the_run() {
        assert_eq!(judge(&[Passed, PassedOnFallback], Share::ALL), (Verdict::Pass, PassedOnFallback));
    }

    #[test]
    fn a_pass_says_on_how_many_nodes_no_speed_was_measured_and_how_many_had_no_verdict() {
        let message = |other: Outcome| {
            judge_run(&[("a", &Outcome::pass(PassedWithoutSpeed, "")), ("b", &other)], Share::Count(1)).message
        };
        assert_eq!(message(Outcome::pass(Passed, "")), "2 of 2 nodes passed. No speed was measured on 1 of them.");
        assert_eq!(
            message(Outcome::no_verdict(PodLost, "Evicted.")),
            "1 of 2 nodes passed. No speed was measured. 1 had no verdict. b: Evicted."
        );
    }
}
