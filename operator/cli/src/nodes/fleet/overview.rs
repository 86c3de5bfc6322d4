//! Where each GPU node stands, worst first. It is what `fleet -o json` prints.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use assay_crds::{
    benchmark_run::Gpus,
    node_verdict::{Card, NodeHealth},
    outcome::{Reason, Verdict},
};
use assay_pods::{NodeView, devices::Vendor};
use assay_report::{Label, Text};
use assay_verdict::node_history::fleet::{Comparison, Fleet};
use jiff::Timestamp;
use serde::Serialize;

use crate::output::words::list;

#[derive(Debug, Serialize)]
pub struct Overview {
    pub verdict: Verdict,
    pub message: String,
    pub at: Timestamp,
    pub counts: BTreeMap<State, usize>,
    pub nodes: Vec<Entry>,
}

/// The worst is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Failed,
    NoVerdict,
    Stale,
    NeverMeasured,
    Healthy,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    pub state: State,
    pub reason: Option<Reason>,
    pub message: Text,
    /// Since when it has been in this state; absent for a healthy node.
    pub since: Option<Timestamp>,
    pub measured_at: Option<Timestamp>,
    pub cordoned: bool,
    pub model: Option<Label>,
    pub gpus: usize,
    /// The GPUs that its failures point to.
    pub blamed: Vec<Card>,
    /// Absent where they were not read.
    pub pods: Option<Vec<String>>,
    pub figures: Vec<Comparison>,
}

impl State {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Failed => Verdict::Fail,
            Self::Healthy => Verdict::Pass,
            _ => Verdict::NoVerdict,
        }
    }

    fn words(self) -> &'static str {
        ["failed", "with no verdict", "stale", "never measured", "healthy"][self as usize]
    }
}

impl Overview {
    /// For when it cannot be told whether the rest of `all_nodes` have GPUs.
    pub fn doubt_unlisted(&mut self, all_nodes: usize) {
        if self.verdict == Verdict::Pass && self.nodes.len() < all_nodes {
            self.verdict = Verdict::NoVerdict;
            self.message += " Other nodes may have GPUs too: ResourceSlices could not be read.";
        }
    }

    /// Peers come from all `records`, whichever `nodes` are asked about.
    pub fn of(
        nodes: &[Arc<NodeView>],
        records: &BTreeMap<String, NodeHealth>,
        stale_after: Duration,
        now: Timestamp,
    ) -> Self {
        let fleet = Fleet::of(records.values().filter(|health| health.node_deleted_at.is_none()));
        let each = nodes.iter().filter_map(|node| {
            let health = records.get(&node.name);
            match health.filter(|health| *health.node_uid == node.uid) {
                Some(health) => {
                    Some(Entry { figures: fleet.compare(health), ..recorded(node, health, stale_after, now) })
                }
                None => node.gpus.vendor().map(|_| unrecorded(node)),
            }
        });
        let mut nodes: Vec<Entry> = each.collect();
        nodes.sort_by_cached_key(|node| {
            let gravity = node.reason.filter(|_| node.state == State::Failed).map(Reason::gravity);
            let is_slow = node.reason.is_some_and(Reason::is_slowdown);
            let behind = node.figures.iter().filter_map(|figure| figure.worse_percent).max().filter(|_| is_slow);
            (node.state, gravity, Reverse(behind), node.since, node.name.clone())
        });
        let mut counts = BTreeMap::new();
        nodes.iter().for_each(|node| *counts.entry(node.state).or_default() += 1);
        let failures = nodes.iter().filter(|node| node.state == State::Failed).filter_map(|node| node.reason);
        let shared = assay_verdict::shared_cause(failures, nodes.len()).map(|words| format!(" {words}"));
        let tally = list(counts.iter().map(|(state, count)| format!("{count} {}", state.words())));
        Self {
            verdict: nodes.first().map_or(Verdict::NoVerdict, |worst| worst.state.verdict()),
            message: format!("GPU nodes: {tally}.{}", shared.unwrap_or_default()),
            at: now,
            counts,
            nodes,
        }
    }
}

fn unrecorded(node: &NodeView) -> Entry {
    let installed = |vendor: &Vendor| {
        let wanted = Gpus { resource: vendor.resource.to_owned(), ..Gpus::default() };
        usize::from(node.gpus.supply(&wanted).installed)
    };
    Entry {
        name: node.name.clone(),
        state: State::NeverMeasured,
        reason: None,
        message: "no run with recordNodeVerdict has measured it.".into(),
        since: Some(node.created_at),
        measured_at: None,
        cordoned: node.cordoned,
        model: node.gpu_product().map(Label::from),
        gpus: node.gpus.vendor().map_or(0, installed),
        blamed: Vec::new(),
        pods: None,
        figures: Vec::new(),
    }
}

fn recorded(node: &NodeView, health: &NodeHealth, stale_after: Duration, now: Timestamp) -> Entry {
    let measured_at = health.latest.as_ref().map(|latest| latest.at.0);
    let stale_since = measured_at.and_then(|at| at.checked_add(stale_after).ok()).filter(|since| *since < now);
    let first_seen = health.failures.iter().chain(health.lost_pass.iter().filter(|_| health.failures.is_empty()));
    let first_seen = first_seen.map(|failure| failure.first_seen().0).min();
    let (state, since) = match health.outcome.verdict {
        Verdict::Fail => (State::Failed, first_seen),
        Verdict::NoVerdict => (State::NoVerdict, first_seen.or(health.history.events.last().map(|event| event.at.0))),
        Verdict::Pass if stale_since.is_some() => (State::Stale, stale_since),
        Verdict::Pass => (State::Healthy, None),
    };
    let cards = health.machine.as_ref().map_or(&[][..], |machine| &machine.cards);
    let is_blamed =
        |card: &&Card| health.failures.iter().flat_map(|failure| &failure.cards).any(|it| it.uuid == card.uuid);
    let unmeasured = unrecorded(node);
    Entry {
        state,
        reason: Some(health.outcome.reason),
        message: health.outcome.message.clone(),
        since,
        measured_at,
        model: cards.first().map(|card| card.model.clone()).or(unmeasured.model.clone()),
        gpus: if cards.is_empty() { unmeasured.gpus } else { cards.len() },
        blamed: cards.iter().filter(is_blamed).cloned().collect(),
        ..unmeasured
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn record(uid: &str, verdict: &str, reason: &str, day: u8) -> NodeHealth {
        let outcome = json!({"verdict": verdict, "reason": reason, "message": "why"});
        let origin = json!({"namespace": "n", "run": "r", "report": "r", "at": format!("2026-01-{day:02}T00:00:00Z")});
        let failures =
            Vec::from_iter((verdict == "Fail").then(|| json!({"origin": origin, "outcome": outcome, "gpus": 8})));
        serde_json::from_value(json!({"nodeUid": uid, "outcome": outcome, "latest": origin, "failures": failures}))
            .unwrap()
    }

    #[test]
    fn nodes_come_worst_first_and_a_record_of_an_earlier_node_counts_for_nothing() {
        let node = |name: &str, offered: Value| {
            assay_pods::testing::node(name, |node| node["status"]["allocatable"] = offered)
        };
        let records = [
            ("a-fresh", record("a-fresh", "Pass", "Passed", 19)),
            ("b-new", record("earlier", "Pass", "Passed", 19)),
            ("c-stale", record("c-stale", "Pass", "Passed", 2)),
            ("d-crashed", record("d-crashed", "NoVerdict", "DeviceError", 19)),
            ("e-slow", record("e-slow", "Fail", "Outlier", 1)),
            ("f-wrong", record("f-wrong", "Fail", "WrongResult", 19)),
        ];
        let gpu_nodes = records.iter().map(|(name, _)| node(name, json!({"nvidia.com/gpu": "8"})));
        let nodes: Vec<_> = gpu_nodes.chain([node("cpu", json!({"cpu": "4"}))]).collect();
        let records = records.map(|(name, health)| (name.to_owned(), health)).into();
        let overview =
            Overview::of(&nodes, &records, Duration::from_hours(7 * 24), "2026-01-20T00:00Z".parse().unwrap());
        let order = list(overview.nodes.iter().map(|node| &node.name));
        assert_eq!(order, "f-wrong, e-slow, d-crashed, c-stale, b-new, a-fresh");
        assert_eq!(overview.message, "GPU nodes: 2 failed, 1 with no verdict, 1 stale, 1 never measured, 1 healthy.");
        assert_eq!(overview.nodes[3].since, "2026-01-09T00:00Z".parse().ok());
    }

    #[test]
    fn unread_slices_put_a_pass_in_doubt_only_if_some_node_is_not_listed() {
        let verdict = |verdict: &str, reason: &str, all_nodes: usize| {
            let records = [("a".to_owned(), record("a", verdict, reason, 1))].into();
            let nodes = [assay_pods::testing::node("a", |_| {})];
            let mut overview =
                Overview::of(&nodes, &records, Duration::from_hours(48), "2026-01-02T00:00Z".parse().unwrap());
            overview.doubt_unlisted(all_nodes);
            overview.verdict
        };
        assert_eq!(verdict("Pass", "Passed", 1), Verdict::Pass);
        assert_eq!(verdict("Pass", "Passed", 2), Verdict::NoVerdict);
        assert_eq!(verdict("Fail", "WrongResult", 2), Verdict::Fail);
    }
}
