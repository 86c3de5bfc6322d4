//! What leaves the cluster in an archive. Each field is chosen here, so that none that a later release adds slips in.

use std::collections::BTreeMap;

use assay_crds::{
    benchmark_report::Evidence,
    node_verdict::{Card, Event, EventKind, Failure, NodeHealth, Origin},
    outcome::{Check, Outcome, Reason},
};
use assay_report::{
    Answer, BenchmarkResult, Environment, Label, Report, Series,
    hardware::{Fault, Record, Validity},
    plan::Kind,
};
use assay_verdict::node_history::fleet::{Comparison, Fleet};
use jiff::Timestamp;
use serde::Serialize;

use crate::nodes::history::NodeHistory;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    pub collected_at: Timestamp,
    #[serde(flatten)]
    pub node_history: NodeHistory,
    /// Its latest figures beside the medians of its peers, which are not named.
    pub figures: Vec<Comparison>,
    pub findings: Vec<Finding>,
    /// What is still stored of the runs that its verdict rests on.
    pub steps: Vec<Step>,
}

/// A failure or a breakdown, with the hardware's state around it.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub at: Timestamp,
    #[serde(flatten)]
    pub outcome: Outcome,
    pub cards: Vec<Card>,
    pub missed: Vec<Check>,
    pub hardware: Option<Record>,
}

/// An agent's report without its plan.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub at: Timestamp,
    pub environment: Environment,
    pub hardware: Option<Record>,
    pub faults: Vec<Fault>,
    pub results: Vec<Measured>,
}

#[derive(Debug, Serialize)]
pub struct Measured {
    pub name: Label,
    /// The parameters of a built-in benchmark.
    pub work: Option<Kind>,
    pub validity: Validity,
    pub series: Vec<Series>,
    pub answers: Vec<Answer>,
}

impl Contents {
    pub fn of(
        node: &str,
        health: NodeHealth,
        records: &BTreeMap<String, NodeHealth>,
        reports: Vec<(Origin, Evidence)>,
        now: Timestamp,
    ) -> Self {
        let health = without_others_words(health);
        let fleet = Fleet::of(records.values().filter(|health| health.node_deleted_at.is_none()));
        let findings = health.failures.iter().chain(&health.lost_pass).map(|failure| Finding {
            at: failure.origin.at.0,
            outcome: failure.outcome.clone(),
            cards: failure.cards.clone(),
            missed: failure.checks.clone(),
            hardware: failure.hardware.clone(),
        });
        let steps = reports.iter().flat_map(|(origin, evidence)| evidence.reports().map(|report| step(origin, report)));
        Self {
            collected_at: now,
            node_history: NodeHistory::of(node, &health),
            figures: fleet.compare(&health),
            findings: findings.collect(),
            steps: steps.collect(),
        }
    }
}

/// Who released a node and why is the team's own business. The kubelet's words on a container can quote its image, and a
/// command's reader what the program printed. A fabric's finding can name the node's partners.
fn without_others_words(mut health: NodeHealth) -> NodeHealth {
    let own_words = |outcome: &mut Outcome, quotes_a_command: bool| {
        if quotes_a_command
            || outcome.reason.is_of_fabric()
            || matches!(outcome.reason, Reason::Released | Reason::StartFailed)
        {
            outcome.message = format!("{}. The message is left out, since it may quote others.", outcome.reason).into();
        }
    };
    let quotes = |failure: &Failure| {
        !failure.outcome.reason.is_slowdown()
            && failure
                .benchmarks
                .iter()
                .any(|one| matches!(one.kind, Kind::Command(_)) && failure.outcome.message.contains(&one.name))
    };
    let any_quotes = health.failures.iter().chain(&health.lost_pass).any(quotes);
    own_words(&mut health.outcome, any_quotes);
    for failure in health.failures.iter_mut().chain(&mut health.lost_pass) {
        let is_quoting = quotes(failure);
        own_words(&mut failure.outcome, is_quoting);
    }
    for Event { kind, message, by, .. } in health.history.events.iter_mut().filter(|event| !event.kind.is_change()) {
        *by = None;
        // Each starts with what happened, and a colon.
        *message = if *kind == EventKind::Unknown { "" } else { message.split(": ").next().unwrap_or_default() }.into();
    }
    health
}

fn step(origin: &Origin, report: &Report) -> Step {
    let measured = |result: &BenchmarkResult| {
        let planned = report.plan.benchmarks.iter().find(|planned| planned.name == *result.name);
        let work = planned.map(|planned| planned.kind.canonical()).filter(|kind| !matches!(kind, Kind::Command(_)));
        let without_detail =
            |answer: &Answer| Answer { detail: answer.detail.clone().filter(|_| work.is_some()), ..answer.clone() };
        Measured {
            name: result.name.clone(),
            validity: result.validity,
            series: result.measured.series.clone(),
            answers: result.measured.answers.iter().map(without_detail).collect(),
            work,
        }
    };
    Step {
        at: origin.at.0,
        environment: report.environment.clone(),
        hardware: report.hardware.clone(),
        faults: report.faults.clone(),
        results: report.results.iter().map(measured).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nothing_of_a_command_a_pod_or_a_person_is_in_it() {
        let at = "2026-01-01T00:00:00Z";
        let origin = json!({"namespace": "SECRET", "run": "r", "report": "r", "at": at});
        let command = json!({"image": "SECRET", "args": ["SECRET"], "format": "NcclTests", "env": [{"name": "T", "value": "SECRET"}]});
        let benchmarks = json!([{"name": "nccl", "command": command}]);
        let outcome =
            json!({"verdict": "Fail", "reason": "WrongResult", "message": "nccl computed a wrong result: SECRET"});
        let of_fabric =
            json!({"verdict": "Fail", "reason": "NetworkSlow", "message": "the connection to SECRET broke"});
        let settings = json!({"pod": {"annotations": {"a": "SECRET"}}});
        let events = json!([
            {"at": at, "kind": "Released", "message": "released from Outlier: SECRET", "by": "SECRET"},
            {"at": at, "kind": "Failed", "message": "WrongResult: SECRET"},
            {"at": at, "kind": "Failed", "message": "GPU 3 (0:1D:00.0) came from another node with EccErrors: SECRET"},
        ]);
        let health = json!({
            "nodeUid": "u", "outcome": outcome, "latest": origin, "history": {"events": events},
            "machine": {"cards": [{"index": 0, "uuid": "GPU-a", "model": "X", "serial": "1650"}]},
            "failures": [
                {"origin": origin, "outcome": outcome, "gpus": 1, "benchmarks": benchmarks, "settings": settings},
                {"origin": origin, "outcome": of_fabric, "gpus": 1},
            ],
        });
        let result = json!({
            "name": "nccl", "validity": "Valid", "problem": {"cause": "CommandFailed", "message": "SECRET"},
            "answers": [{"name": "values", "gate": 0, "detail": "SECRET"}],
        });
        let report = json!({
            "formatVersion": 2, "agentVersion": "1", "startedAt": at, "plan": {"benchmarks": benchmarks},
            "warnings": ["SECRET"], "results": [result],
        });
        let evidence = json!({"podUid": "SECRET", "resources": {}, "steps": [{"image": "SECRET", "imageId": "SECRET", "report": report}]});
        let reports = vec![(serde_json::from_value(origin).unwrap(), serde_json::from_value(evidence).unwrap())];
        let contents =
            Contents::of("n", serde_json::from_value(health).unwrap(), &BTreeMap::new(), reports, Timestamp::MIN);
        for text in [serde_json::to_string(&contents).unwrap(), super::super::page::render(&contents)] {
            assert!(text.contains("1650") && text.contains("0:1D:00.0") && !text.contains("SECRET"), "{text}");
        }
    }
}
