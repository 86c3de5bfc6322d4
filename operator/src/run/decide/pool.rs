//! What is drawn from all of a run's nodes together, gathered one node at a time so that no evidence has to be kept.

use std::collections::{BTreeMap, HashSet};

use assay_crds::{
    benchmark_report::NodeRecord,
    benchmark_run::BenchmarkRunSpec,
    criteria::CompareMode,
    outcome::{Calibration, Verdict},
};
use assay_verdict::Standing;

#[derive(Default)]
pub struct Pool {
    nodes: HashSet<String>,
    peers: assay_verdict::PeerGroups,
    calibration: Option<Calibration>,
}

impl Pool {
    /// Whether the node may have evidence that counts, and has not been added.
    pub fn lacks(&self, spec: &BenchmarkRunSpec, record: &NodeRecord) -> bool {
        let is_pooled = spec.compare.as_ref().is_none_or(|compare| compare.mode == CompareMode::Control);
        is_pooled && record.outcome.is_some() && !record.attempts.is_empty() && !self.nodes.contains(&*record.node)
    }

    /// Takes a record with the evidence that is stored for it. A node counts once, and only when it has its outcome.
    pub fn add(&mut self, spec: &BenchmarkRunSpec, record: &NodeRecord) {
        if !self.lacks(spec, record) {
            return;
        }
        self.nodes.insert(record.node.to_string());
        let Some(evidence) = &record.evidence else { return };
        if spec.compare.is_none() {
            return self.peers.add(&record.node, evidence.reports());
        }
        let passed = record.outcome.as_ref().is_some_and(|outcome| outcome.verdict == Verdict::Pass);
        if let Some(own) = evidence.changes.as_ref().filter(|_| passed).and_then(|changes| changes.calibration.as_ref())
        {
            self.calibration.get_or_insert_with(|| own.clone()).merge(own);
        }
    }

    pub fn standings(&self, spec: &BenchmarkRunSpec) -> BTreeMap<String, Standing> {
        self.peers.standings(&spec.criteria.outliers)
    }

    pub fn calibration(&self) -> Option<Calibration> {
        self.calibration.clone()
    }
}

#[cfg(test)]
mod tests {
    use assay_crds::benchmark_report::Evidence;
    use serde_json::json;

    use super::*;
    use crate::run::testing::{concluded, run, step, target};

    #[test]
    fn a_node_is_a_peer_once_and_only_with_its_outcome() {
        let (spec, mut pool) = (run(json!({})).spec, Pool::default());
        let record = |node| NodeRecord {
            evidence: Some(Evidence { steps: vec![step(1, &[9])], ..Evidence::default() }),
            ..target(node, concluded("Pass", "Passed")).stored.record.clone()
        };
        for node in ["a", "b", "c", "c"] {
            pool.add(&spec, &record(node));
        }
        pool.add(&spec, &NodeRecord { outcome: None, ..record("d") });
        assert!(pool.standings(&spec).is_empty() && pool.lacks(&spec, &record("d")));
        pool.add(&spec, &record("d"));
        assert_eq!((pool.standings(&spec).len(), pool.lacks(&spec, &record("d"))), (4, false));
    }

    #[test]
    fn only_a_node_that_passed_its_control_gives_thresholds() {
        let spec = run(json!({"compare": {"mode": "Control"}})).spec;
        let pooled = |mut record: serde_json::Value| {
            let changes = json!({"series": [], "calibration": {"experiment": "e", "thresholds": []}});
            record["evidence"] = json!({"podUid": "u", "resources": {}, "steps": [], "changes": changes});
            let mut pool = Pool::default();
            pool.add(&spec, &target("n", record).stored.record);
            pool.calibration().is_some()
        };
        assert_eq!([concluded("Pass", "Passed"), concluded("NoVerdict", "TooNoisy")].map(pooled), [true, false]);
    }
}
