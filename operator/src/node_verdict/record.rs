//! Records a run's outcome on a node as that node's own verdict.

use std::sync::Arc;

use assay_crds::{
    BenchmarkRun,
    benchmark_report::Evidence,
    benchmark_schedule::Trigger,
    node_verdict::{NodeHealth, Origin, RunSettings},
    outcome::{Figure, Outcome, Reason, Verdict},
};
use assay_pods::{NodeView, Settings, obstacle, plan};
use assay_report::{
    Backend,
    plan::{Allocation, Plan},
};
use assay_verdict::node_history::{self, Observation};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::store::Store;
use crate::{
    cache::{Caches, ReportView, RunView, VerdictView},
    runtime::{Error, Operator},
};

/// A result that counts as the node's own.
#[derive(Debug)]
pub struct NodeResult {
    pub node: Arc<NodeView>,
    pub report: Arc<ReportView>,
    /// As they are at this stage.
    pub outcome: Outcome,
    pub figures: Vec<Figure>,
    /// What the run asked of the node.
    pub plan: Plan,
    pub stage: Stage,
}

/// A node's result in one run is recorded again each time that it reaches a later stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    InDoubt,
    Failed,
    /// It has been held against its peers.
    Final,
}

pub fn records_node_verdicts(run: &BenchmarkRun, settings: &Settings) -> bool {
    run.spec.record_node_verdict && run.spec.compare.is_none() && settings.trusts(&run.namespace().unwrap_or_default())
}

/// What the run asked of the node, if the report's outcome says something of this very node and of all its GPUs.
pub fn whole_node_plan(
    run: &BenchmarkRun,
    report: &ReportView,
    node: &NodeView,
    recorded: Option<&VerdictView>,
) -> Option<Plan> {
    let outcome = report.record.outcome.as_ref().filter(|_| report.is_of(node))?;
    let allocation = |count: u16| Allocation { count, ..Allocation::default() };
    let last = report.record.attempts.last();
    if run.spec.fabric.is_some() {
        let may_clear = outcome.verdict == Verdict::Pass && recorded.is_some_and(|it| it.verdict == Verdict::Fail);
        let last = last.filter(|_| may_clear || outcome.reason.is_of_fabric())?;
        return Some(plan::whole(&run.spec, allocation(last.gpus)));
    }
    if last.and_then(|last| last.end.as_ref()).is_none_or(|end| end.reason != outcome.reason) {
        // No pod finds these, yet a node that lost GPUs must not keep its Pass.
        let supply = node.gpus.supply(&run.spec.gpus);
        let should_have_gpus = recorded.is_some() || supply.is_expected;
        let has_lost_all = outcome.reason == Reason::NoDevice && node.gpus.are_none_offered() && should_have_gpus;
        if outcome.reason == Reason::MissingGpus || has_lost_all {
            let expected = obstacle::expected_gpus(&run.spec, &supply).unwrap_or(1);
            return Some(Plan { allocation: Some(allocation(expected)), ..Plan::default() });
        }
    }
    let is_fault = outcome.verdict == Verdict::Fail && !outcome.reason.is_slowdown();
    let was_measured = report.record.backend == Some(Backend::Device)
        && (is_fault || !run.spec.hardware.accepts_unknown_throttling())
        && (outcome.verdict != Verdict::NoVerdict || outcome.reason == Reason::NothingJudged);
    let counts = report.is_of_whole_node() && (was_measured || report.record.breakdown.is_some());
    Some(plan::whole(&run.spec, allocation(last.filter(|_| counts)?.gpus)))
}

pub async fn write(
    operator: &Operator,
    caches: &Caches,
    run: &BenchmarkRun,
    result: &NodeResult,
    evidence: Option<&Evidence>,
) -> Result<(), Error> {
    let NodeResult { node, report, outcome, figures, plan, .. } = result;
    let store = Store::new(operator, caches);
    let mut relatives: Vec<(String, NodeHealth)> = Vec::new();
    for name in relatives_of(caches, node, evidence) {
        relatives.extend(store.read(&name).await?.map(|health| (name, health)));
    }
    let (names, relatives): (Vec<String>, Vec<NodeHealth>) = relatives.into_iter().unzip();
    let observation = Observation {
        node: node.identity(),
        origin: Origin {
            namespace: run.namespace().unwrap_or_default().into(),
            run: report.record.run.clone(),
            report: report.name.as_str().into(),
            at: Time(report.finished_at().unwrap_or_default()),
        },
        outcome,
        figures,
        plan,
        scoring: run.spec.criteria.scoring.as_ref(),
        settings: RunSettings::of(&run.spec),
        evidence,
        is_routine: matches!(RunView::trigger_of(run), Some(Trigger::Time | Trigger::NodeIdle)),
        is_breakdown: report.record.breakdown.is_some(),
        relatives: &relatives,
    };
    store.change(&node.name, |previous| Some(node_history::record(previous, &observation))).await?;
    // Otherwise it would bring its failures back after the new record had been deleted.
    let cards = caches.verdict(node).map(|own| own.cards.clone()).unwrap_or_default();
    for (name, relative) in names.iter().zip(&relatives).filter(|(_, relative)| relative.node_deleted_at.is_some()) {
        if relative.machine.iter().flat_map(|machine| &machine.cards).all(|card| cards.contains(&card.uuid)) {
            store.delete_if(name, |health| health.node_deleted_at.is_some()).await?;
        }
    }
    Ok(())
}

/// The names of the other records that have a card which is new to this node.
fn relatives_of(caches: &Caches, node: &NodeView, evidence: Option<&Evidence>) -> Vec<String> {
    let own = caches.verdict(node);
    let gpus = evidence.into_iter().flat_map(Evidence::gpus);
    let new: Vec<_> = gpus.filter(|gpu| own.as_ref().is_none_or(|own| !own.cards.contains(&gpu.uuid))).collect();
    let others = if new.is_empty() { Vec::new() } else { caches.verdicts.all() };
    let is_relative = |other: &&Arc<VerdictView>| {
        (other.has_faults || other.node_deleted_at.is_some())
            && other.node != node.name
            && new.iter().any(|gpu| other.cards.contains(&gpu.uuid))
    };
    others.iter().filter(is_relative).map(|other| other.node.clone()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{at, concluded, node, report, run};

    /// The count of GPUs that is recorded, after one change to the facts.
    fn recorded(pointer: &str, value: Value) -> Option<u16> {
        recorded_after([(pointer, value)])
    }

    fn recorded_after<const N: usize>(changes: [(&str, Value); N]) -> Option<u16> {
        let mut record = concluded("Fail", "BudgetMissed");
        record["attempts"][0]["gpus"] = json!(8);
        record["attempts"][0]["wholeNode"] = json!(true);
        record["backend"] = json!("Device");
        record["nodeUid"] = json!("n");
        let spec = json!({"recordNodeVerdict": true, "gpus": {"expected": 9}, "hardware": {}});
        let mut facts = json!({"spec": spec, "trusted": "tenant", "record": record});
        for (pointer, value) in changes {
            *facts.pointer_mut(pointer).unwrap() = value;
        }
        let settings =
            Settings { trusted_namespaces: vec![facts["trusted"].as_str().unwrap().into()], ..Settings::default() };
        let run = run(facts["spec"].clone());
        let plan = whole_node_plan(&run, &report("n", facts["record"].clone()), &node("n", |_| ()), None);
        plan.filter(|_| records_node_verdicts(&run, &settings)).map(|plan| plan.allocation.unwrap().count)
    }

    #[test]
    fn every_condition_is_needed() {
        assert_eq!(recorded("/trusted", json!("tenant")), Some(8));
        for (pointer, value) in [
            ("/spec/recordNodeVerdict", json!(false)),
            ("/trusted", json!("platform")),
            ("/record/backend", json!("Fallback")),
            ("/record/attempts/0/wholeNode", json!(false)),
            ("/record/outcome/verdict", json!("NoVerdict")),
            ("/record/nodeUid", json!("an-earlier-node")),
        ] {
            assert_eq!(recorded(pointer, value), None, "{pointer}");
        }
    }

    #[test]
    fn a_run_that_allows_unknown_throttling_records_only_faults() {
        let ends = [("Pass", "Passed"), ("NoVerdict", "NothingJudged"), ("Fail", "Outlier"), ("Fail", "EccErrors")];
        let counts = ends.map(|(verdict, reason)| {
            let outcome = json!({"verdict": verdict, "reason": reason, "message": ""});
            recorded_after([("/spec/hardware", json!({"allowUnknownThrottling": true})), ("/record/outcome", outcome)])
        });
        assert_eq!(counts, [None, None, None, Some(8)]);
    }

    #[test]
    fn a_breakdown_counts_and_no_other_doubt_does() {
        let mut record = concluded("NoVerdict", "DriverMismatch");
        record["attempts"][0]["gpus"] = json!(8);
        record["attempts"][0]["wholeNode"] = json!(true);
        record["nodeUid"] = json!("n");
        assert_eq!(recorded("/record", record.clone()), None);
        record["breakdown"] = json!({"plan": "p"});
        assert_eq!(recorded("/record", record), Some(8));
    }

    #[test]
    fn only_a_node_that_should_offer_gpus_and_offers_none_loses_its_pass_for_it() {
        let outcome = json!({"verdict": "NoVerdict", "reason": "NoDevice", "message": ""});
        let report = report("n", json!({"outcome": outcome, "finishedAt": at(0)}));
        let counts = |offered: Value| {
            let node = node("n", |node| node["status"]["allocatable"] = offered);
            whole_node_plan(&run(json!({})), &report, &node, None).is_some()
        };
        let offers = [json!({"nvidia.com/gpu": "0"}), json!({"amd.com/gpu": "8"}), json!({})];
        assert_eq!(offers.map(counts), [true, false, false]);
    }

    #[test]
    fn a_node_that_offers_too_few_gpus_fails_with_the_count_expected() {
        let outcome = json!({"verdict": "Fail", "reason": "MissingGpus", "message": ""});
        assert_eq!(recorded("/record", json!({"outcome": outcome, "finishedAt": at(0)})), Some(9));
    }
}
