//! What the operator keeps of a NodeVerdict.

use assay_crds::{
    NodeVerdict,
    node_verdict::Origin,
    outcome::{Figure, Outcome, Reason, Verdict},
};
use jiff::Timestamp;
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde::Deserialize;

use crate::runtime::cache::View;

/// A NodeVerdict without what it takes to clear its failures. Those may name a benchmark of a later release, and a node
/// whose verdict could not be read would lose its taint.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = NodeVerdict)]
#[serde(rename_all = "camelCase")]
pub struct StoredVerdict {
    metadata: ObjectMeta,
    node_uid: String,
    outcome: Outcome,
    latest: Origin,
    #[serde(default)]
    figures: Vec<Figure>,
    #[serde(default)]
    failures: Vec<Failure>,
}

#[derive(Clone, Debug, Deserialize)]
struct Failure {
    origin: Origin,
}

impl From<NodeVerdict> for StoredVerdict {
    fn from(NodeVerdict { metadata, spec }: NodeVerdict) -> Self {
        let failures = spec.failures.into_iter().map(|failure| Failure { origin: failure.origin }).collect();
        let node_uid = spec.node_uid.to_string();
        Self { metadata, node_uid, outcome: spec.outcome, latest: spec.latest, figures: spec.figures, failures }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct VerdictView {
    pub namespace: String,
    pub node_uid: String,
    /// Pass or Fail.
    pub verdict: Verdict,
    pub reason: Reason,
    pub measured_at: Timestamp,
    pub figures: Vec<Figure>,
    /// The namespace and name of each run that it rests on.
    pub cited: Vec<(String, String)>,
}

impl View for VerdictView {
    type Source = StoredVerdict;

    fn of(health: StoredVerdict) -> Self {
        let namespace = health.namespace().unwrap_or_default();
        let origins = health.failures.iter().map(|failure| &failure.origin).chain([&health.latest]);
        Self {
            namespace,
            node_uid: health.node_uid,
            verdict: health.outcome.verdict,
            reason: health.outcome.reason,
            measured_at: health.latest.at.0,
            cited: origins.map(|origin| (origin.namespace.to_string(), origin.run.to_string())).collect(),
            figures: health.figures,
        }
    }

    fn group(&self) -> &str {
        &self.namespace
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
