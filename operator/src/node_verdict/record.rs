//! Records a run's outcome on a node as that node's own verdict.

use std::sync::Arc;

use assay_crds::{
    BenchmarkRun, NodeVerdict,
    benchmark_report::Evidence,
    node_verdict::Origin,
    outcome::{Figure, Outcome, Reason, Verdict},
};
use assay_report::{
    Backend,
    plan::{Allocation, BackendPolicy, Plan},
};
use assay_verdict::Measurement;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::{Api, ResourceExt};

use crate::{
    attempt::plan,
    cache::{Caches, NodeView, ReportView},
    placement::obstacle,
    run::Settings,
    runtime::{Error, Operator, write},
};

/// A final Pass or Fail that counts as the node's own.
#[derive(Debug)]
pub struct NodeResult {
    pub node: Arc<NodeView>,
    pub report: Arc<ReportView>,
    /// As they are once the node has been held against its peers.
    pub outcome: Outcome,
    pub figures: Vec<Figure>,
    /// What the run asked of the node.
    pub plan: Plan,
}

pub fn records_node_verdicts(run: &BenchmarkRun, settings: &Settings) -> bool {
    run.spec.record_node_verdict && run.spec.compare.is_none() && settings.trusts(&run.namespace().unwrap_or_default())
}

/// What the run asked of the node, if the report's outcome is of this very node and of all its GPUs.
pub fn whole_node_plan(run: &BenchmarkRun, report: &ReportView, node: &NodeView) -> Option<Plan> {
    let outcome = report.record.outcome.as_ref()?;
    if !report.is_of(node) || outcome.verdict == Verdict::NoVerdict {
        return None;
    }
    let allocation = |count: u16| Allocation { count, ..Allocation::default() };
    let last = report.record.attempts.last();
    // No pod finds this failure, yet a node that lost a GPU must not keep its Pass.
    let found_by_a_pod = last.and_then(|last| last.end.as_ref()).is_some_and(|end| end.reason == outcome.reason);
    if outcome.reason == Reason::MissingGpus && !found_by_a_pod {
        let expected = obstacle::expected_gpus(&run.spec, &node.gpus)
            .filter(|_| run.spec.backend_policy == BackendPolicy::RequireDevice)?;
        return Some(Plan { allocation: Some(allocation(expected)), ..Plan::default() });
    }
    let attempt = last.filter(|attempt| attempt.whole_node && report.record.backend == Some(Backend::Device))?;
    Some(plan::whole(&run.spec, allocation(attempt.gpus)))
}

/// `evidence` is read only where a failure is recorded, or may be cleared.
pub async fn write(
    operator: &Operator,
    caches: &Caches,
    run: &BenchmarkRun,
    result: &NodeResult,
    evidence: impl Future<Output = Result<Option<Evidence>, Error>>,
) -> Result<(), Error> {
    let NodeResult { node, report, outcome, figures, plan } = result;
    let api: Api<NodeVerdict> = Api::namespaced(operator.client.clone(), &operator.namespace);
    let stored = api.get_opt(&node.name).await?;
    let previous = stored.as_ref().map(|stored| stored.spec.clone());
    let has_failures = previous.as_ref().is_some_and(|health| !health.failures.is_empty());
    let evidence = if outcome.verdict == Verdict::Fail || has_failures { evidence.await? } else { None };
    let origin = Origin {
        namespace: run.namespace().unwrap_or_default().into(),
        run: report.record.run.clone(),
        report: report.name.as_str().into(),
        at: Time(report.finished_at().unwrap_or_default()),
    };
    let scoring = run.spec.criteria.scoring.as_ref();
    let measurement =
        Measurement { node_uid: &node.uid, origin, outcome, figures, plan, scoring, evidence: evidence.as_ref() };
    let mut verdict = NodeVerdict::new(&node.name, assay_verdict::record_measurement(previous, &measurement));
    verdict.metadata.owner_references = Some(vec![owned_by(node)]);
    let stored = match stored {
        Some(stored) if stored.spec == verdict.spec => stored,
        Some(stored) => {
            verdict.metadata.resource_version = stored.metadata.resource_version;
            api.replace(&node.name, &write::create_params(), &verdict).await?
        }
        None => api.create(&write::create_params(), &verdict).await?,
    };
    caches.verdicts.insert(stored.into());
    Ok(())
}

fn owned_by(node: &NodeView) -> OwnerReference {
    OwnerReference {
        api_version: "v1".into(),
        kind: "Node".into(),
        name: node.name.clone(),
        uid: node.uid.clone(),
        ..OwnerReference::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{at, concluded, node, report, run};

    /// The count of GPUs that is recorded, after one change to the facts.
    fn recorded(pointer: &str, value: Value) -> Option<u16> {
        let mut record = concluded("Fail", "BudgetMissed");
        record["attempts"][0]["gpus"] = json!(8);
        record["attempts"][0]["wholeNode"] = json!(true);
        record["backend"] = json!("Device");
        record["nodeUid"] = json!("n");
        let spec = json!({"recordNodeVerdict": true, "gpus": {"expected": 9}});
        let mut facts = json!({"spec": spec, "trusted": "tenant", "record": record});
        *facts.pointer_mut(pointer).unwrap() = value;
        let settings =
            Settings { trusted_namespaces: vec![facts["trusted"].as_str().unwrap().into()], ..Settings::default() };
        let run = run(facts["spec"].clone());
        let plan = whole_node_plan(&run, &report("n", facts["record"].clone()), &node("n", |_| ()));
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
    fn a_node_that_offers_too_few_gpus_fails_with_the_count_expected() {
        let outcome = json!({"verdict": "Fail", "reason": "MissingGpus", "message": ""});
        assert_eq!(recorded("/record", json!({"outcome": outcome, "finishedAt": at(0)})), Some(9));
    }
}
