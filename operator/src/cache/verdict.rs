//! What the operator keeps of a NodeVerdict.

use assay_crds::{
    NodeVerdict,
    node_verdict::Origin,
    outcome::{Figure, Outcome, Reason, Verdict},
};
use assay_report::{Label, Text};
use assay_verdict::node_history::BREAKDOWN_MEMORY;
use jiff::Timestamp;
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde::Deserialize;

use crate::runtime::{cache::View, read::Keep};

/// A NodeVerdict without its history, and without what it takes to clear its failures. Those may name a benchmark of a
/// later release, and a node whose verdict could not be read would lose its taint.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = NodeVerdict)]
#[serde(rename_all = "camelCase")]
pub struct StoredVerdict {
    metadata: ObjectMeta,
    node_uid: String,
    system_uuid: Option<Box<str>>,
    node_deleted_at: Option<Timestamp>,
    outcome: Outcome,
    latest: Option<Origin>,
    #[serde(default)]
    figures: Vec<Figure>,
    #[serde(default)]
    failures: Vec<Failure>,
    lost_pass: Option<Failure>,
    #[serde(default)]
    breakdowns: Box<[Timestamp]>,
    #[serde(default)]
    incidents: Vec<serde_json::Value>,
    #[serde(default)]
    completed_plans: Box<[Text<16>]>,
    recorded_since: Option<Timestamp>,
    released_at: Option<Timestamp>,
    #[serde(default)]
    machine: Machine,
}

#[derive(Clone, Debug, Deserialize)]
struct Failure {
    origin: Origin,
    #[serde(default)]
    cards: Vec<Card>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Machine {
    cards: Vec<Card>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    pub uuid: Label,
    pub pci_address: Option<Label>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VerdictView {
    pub namespace: String,
    pub node: String,
    pub node_uid: String,
    pub system_uuid: Option<Box<str>>,
    pub node_deleted_at: Option<Timestamp>,
    /// By its Node, which would take it along.
    pub is_owned: bool,
    pub verdict: Verdict,
    pub reason: Reason,
    /// Empty for a Pass.
    pub message: Text,
    /// When it last reached Pass or Fail.
    pub measured_at: Option<Timestamp>,
    pub figures: Vec<Figure>,
    /// The namespace and name of each run that it rests on.
    pub cited: Vec<(String, String)>,
    pub breakdowns: Box<[Timestamp]>,
    pub completed_plans: Box<[Text<16>]>,
    pub recorded_since: Option<Timestamp>,
    pub released_at: Option<Timestamp>,
    /// The UUIDs of its GPUs.
    pub cards: Box<[Label]>,
    /// The GPUs that its failures point to, unless any of them points to the whole node.
    pub blamed: Box<[Card]>,
    /// Whether it holds anything against its hardware.
    pub has_faults: bool,
}

impl View for VerdictView {
    type Source = StoredVerdict;

    const FIELDS: Keep = Keep::Only(&[("metadata", Keep::METADATA), ("history", Keep::Nothing), ("*", Keep::All)]);

    fn of(health: StoredVerdict) -> Self {
        let origins =
            health.failures.iter().chain(&health.lost_pass).map(|failure| &failure.origin).chain(&health.latest);
        let Outcome { verdict, reason, .. } = health.outcome;
        let is_of_cards = health.failures.iter().all(|failure| !failure.cards.is_empty());
        Self {
            blamed: health.failures.iter().filter(|_| is_of_cards).flat_map(|it| it.cards.iter().cloned()).collect(),
            namespace: health.namespace().unwrap_or_default(),
            node: health.name_any(),
            is_owned: health.owner_references().iter().any(|owner| owner.kind == "Node"),
            cited: origins.map(|origin| (origin.namespace.to_string(), origin.run.to_string())).collect(),
            measured_at: health.latest.as_ref().map(|latest| latest.at.0),
            has_faults: verdict == Verdict::Fail || !health.incidents.is_empty() || !health.breakdowns.is_empty(),
            node_uid: health.node_uid,
            system_uuid: health.system_uuid,
            node_deleted_at: health.node_deleted_at,
            verdict,
            reason,
            message: if verdict == Verdict::Pass { Text::default() } else { health.outcome.message },
            figures: health.figures,
            breakdowns: health.breakdowns,
            completed_plans: health.completed_plans,
            recorded_since: health.recorded_since,
            released_at: health.released_at,
            cards: health.machine.cards.into_iter().map(|card| card.uuid).collect(),
        }
    }

    fn group(&self) -> &str {
        &self.namespace
    }
}

impl VerdictView {
    /// Whether a breakdown at this time is a repeat.
    pub fn broke_down_before(&self, at: Timestamp) -> bool {
        self.breakdowns.iter().any(|earlier| *earlier < at && at.duration_since(*earlier) < BREAKDOWN_MEMORY)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_later_releases_failure_is_still_a_failure() {
        let origin = json!({"namespace": "n", "run": "r", "report": "r-1", "at": "2030-01-01T00:00:00Z"});
        let outcome = json!({"verdict": "Fail", "reason": "NotYetInvented", "message": "why"});
        let failure =
            json!({"origin": origin, "outcome": outcome, "benchmarks": [{"name": "b", "notYetInvented": {}}]});
        let stored =
            json!({"metadata": {}, "nodeUid": "u", "outcome": outcome, "latest": origin, "failures": [failure]});
        let view = VerdictView::of(serde_json::from_value(stored).unwrap());
        assert_eq!((view.verdict, view.reason, view.cited.len()), (Verdict::Fail, Reason::Unknown, 2));
    }
}
