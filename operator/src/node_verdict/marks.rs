//! Which label and taint each node should have.

use std::sync::Arc;

use assay_crds::{node_verdict::VERDICT_KEY, outcome::Verdict};
use k8s_openapi::api::core::v1::Taint;

use super::{NodeActions, Settings, Subject};
use crate::cache::NodeView;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marks {
    pub label: Option<Verdict>,
    pub tainted: bool,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// In the order in which to make them: those that make room under the cap come before those that take it.
    pub changes: Vec<(Arc<NodeView>, Marks)>,
    /// How many failed nodes the cap leaves unmarked.
    pub withheld: usize,
}

impl Marks {
    pub fn of(node: &NodeView) -> Self {
        let label = node.labels.get(VERDICT_KEY).map(|value| match value {
            "Pass" => Verdict::Pass,
            "Fail" => Verdict::Fail,
            _ => Verdict::NoVerdict,
        });
        Self { label, tainted: node.taints.iter().any(|taint| taint.key == VERDICT_KEY) }
    }

    pub fn is_failed(self) -> bool {
        self.tainted || self.label == Some(Verdict::Fail)
    }

    pub fn frees(self, node: &NodeView) -> bool {
        Self::of(node).is_failed() && !self.is_failed()
    }
}

/// It keeps new pods off, and evicts none.
pub fn taint() -> Taint {
    Taint {
        key: VERDICT_KEY.to_owned(),
        value: Some(Verdict::Fail.to_string()),
        effect: "NoSchedule".to_owned(),
        time_added: None,
    }
}

/// A failed node past the cap is not marked as failed, but it does lose a Pass label: that would be false.
pub fn decide(settings: &Settings, subjects: &[Subject]) -> Decision {
    if settings.node_actions == NodeActions::Off {
        return Decision::default();
    }
    let verdict = |(_, recorded): &Subject| recorded.as_ref().map(|recorded| recorded.verdict);
    let (mut failed, others): (Vec<&Subject>, Vec<&Subject>) =
        subjects.iter().partition(|one| verdict(one) == Some(Verdict::Fail));
    // A marked node keeps its place. Then wrong results go before slowness.
    failed.sort_by_key(|(node, recorded)| {
        (!Marks::of(node).is_failed(), recorded.as_ref().map(|one| one.reason), &node.name)
    });
    let (marked, withheld) = failed.split_at(settings.node_actions_max_failed.of(subjects.len()).min(failed.len()));

    let fail = Marks { label: Some(Verdict::Fail), tainted: settings.node_actions == NodeActions::Taint };
    let wanted = others.iter().map(|one| (&one.0, Marks { label: verdict(one), tainted: false }));
    let wanted = wanted
        .chain(withheld.iter().map(|one| (&one.0, Marks::default())))
        .chain(marked.iter().map(|one| (&one.0, fail)));
    let changes =
        wanted.filter(|(node, marks)| Marks::of(node) != *marks).map(|(node, marks)| (Arc::clone(node), marks));
    Decision { changes: changes.collect(), withheld: withheld.len() }
}

#[cfg(test)]
mod tests {
    use assay_crds::{Share, outcome::Reason};
    use serde_json::json;

    use super::*;
    use crate::{
        cache::VerdictView,
        testing::{at, node},
    };

    fn subject(name: &str, reason: Option<Reason>, label: Option<&str>) -> Subject {
        let node = node(name, |node| {
            node["metadata"]["labels"] = label.map_or(json!({}), |label| json!({VERDICT_KEY: label}));
            node["spec"]["taints"] = json!(Vec::from_iter((label == Some("Fail")).then(taint)));
        });
        let recorded = reason.map(|reason| {
            let verdict = if reason == Reason::Passed { Verdict::Pass } else { Verdict::Fail };
            Arc::new(VerdictView {
                namespace: String::new(),
                node_uid: String::new(),
                verdict,
                reason,
                measured_at: at(0),
                figures: Vec::new(),
                cited: Vec::new(),
            })
        });
        (node, recorded)
    }

    fn changes(node_actions: NodeActions, cap: Share, subjects: &[Subject]) -> (Vec<String>, usize) {
        let decision = decide(&Settings { node_actions, node_actions_max_failed: cap }, subjects);
        let show =
            |(node, marks): &(Arc<NodeView>, Marks)| format!("{} {:?} {}", node.name, marks.label, marks.tainted);
        (decision.changes.iter().map(show).collect(), decision.withheld)
    }

    #[test]
    fn marks_follow_the_recorded_verdict_and_nothing_else() {
        let fleet = [
            subject("mended", Some(Reason::Passed), Some("Fail")),
            subject("forged", None, Some("Pass")),
            subject("settled", Some(Reason::Passed), Some("Pass")),
            subject("slow", Some(Reason::BudgetMissed), Some("Pass")),
        ];
        let expected = |tainted| {
            vec!["mended Some(Pass) false".into(), "forged None false".into(), format!("slow Some(Fail) {tainted}")]
        };
        assert_eq!(changes(NodeActions::Taint, Share::Count(1), &fleet), (expected(true), 0));
        assert_eq!(changes(NodeActions::Label, Share::Count(1), &fleet), (expected(false), 0));
        assert_eq!(changes(NodeActions::Off, Share::Count(1), &fleet), (vec![], 0));
    }

    #[test]
    fn a_fault_across_the_fleet_stops_at_the_cap_and_leaves_no_false_pass() {
        let mut fleet: Vec<Subject> =
            (0..18).map(|index| subject(&format!("n{index}"), Some(Reason::BudgetMissed), Some("Pass"))).collect();
        fleet.extend([
            subject("x-wrong", Some(Reason::WrongResult), None),
            subject("y-marked", Some(Reason::BudgetMissed), Some("Fail")),
        ]);
        let (changes, withheld) = changes(NodeActions::Taint, Share::Percent(10), &fleet);
        assert_eq!((withheld, changes.len(), changes[18].as_str()), (18, 19, "x-wrong Some(Fail) true"));
        assert!(changes[..18].iter().all(|change| change.ends_with("None false")));
    }
}
