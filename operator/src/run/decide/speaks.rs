//! Whether a run speaks for a node.

use assay_crds::{
    BenchmarkRun,
    benchmark_report::NodeRecord,
    outcome::{Reason, Verdict},
};
use assay_report::{
    Backend,
    plan::{Allocation, BackendPolicy, Plan},
};
use kube::ResourceExt;

use super::{admission, plan};
use crate::{cache::NodeView, run::Settings};

/// What the run asked of the node, if the outcome may be recorded as the node's own.
pub fn for_node(run: &BenchmarkRun, settings: &Settings, record: &NodeRecord, node: &NodeView) -> Option<Plan> {
    let (spec, outcome) = (&run.spec, record.outcome.as_ref()?);
    let may = spec.record_node_verdict && spec.compare.is_none() && settings.trusts(&run.namespace()?);
    let is_same_node = record.finished_at.as_ref()?.0 >= node.created_at;
    if !may || !is_same_node || outcome.verdict == Verdict::NoVerdict {
        return None;
    }
    let allocation = |count: u16| Allocation { count, ..Allocation::default() };
    // No pod finds this failure, yet a node that lost a GPU must not keep its Pass.
    if outcome.reason == Reason::MissingGpus
        && record.attempts.last().is_none_or(|last| last.end.as_ref().is_none_or(|end| end.reason != outcome.reason))
    {
        let expected =
            admission::expected(spec, node).filter(|_| spec.backend_policy == BackendPolicy::RequireDevice)?;
        return Some(Plan { allocation: Some(allocation(expected)), ..Plan::default() });
    }
    let attempt =
        record.attempts.last().filter(|attempt| attempt.whole_node && record.backend == Some(Backend::Device))?;
    Some(plan::whole(spec, allocation(attempt.gpus)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::run::testing::{at, concluded, node, run};

    fn speaks(pointer: &str, value: Value) -> Option<u16> {
        let mut record = concluded("Fail", "BudgetMissed");
        (record["attempts"][0]["gpus"], record["attempts"][0]["wholeNode"]) = (json!(8), json!(true));
        (record["run"], record["node"], record["backend"], record["finishedAt"]) =
            (json!("r"), json!("n"), json!("Device"), json!(at(5)));
        let mut facts = json!({"spec": {"recordNodeVerdict": true, "gpus": {"expected": 9}}, "trusted": "tenant", "record": record, "joined": at(5)});
        *facts.pointer_mut(pointer).unwrap() = value;
        let settings =
            Settings { trusted_namespaces: vec![facts["trusted"].as_str().unwrap().into()], ..Settings::default() };
        let node = node("n", |node| node["metadata"]["creationTimestamp"] = facts["joined"].clone());
        let plan = for_node(
            &run(facts["spec"].clone()),
            &settings,
            &serde_json::from_value(facts["record"].clone()).unwrap(),
            &node,
        );
        plan.map(|plan| plan.allocation.unwrap().count)
    }

    #[test]
    fn every_condition_is_needed() {
        assert_eq!(speaks("/trusted", json!("tenant")), Some(8));
        for (pointer, value) in [
            ("/spec/recordNodeVerdict", json!(false)),
            ("/trusted", json!("platform")),
            ("/record/backend", json!("Fallback")),
            ("/record/attempts/0/wholeNode", json!(false)),
            ("/record/outcome/verdict", json!("NoVerdict")),
            ("/joined", json!(at(6))),
        ] {
            assert_eq!(speaks(pointer, value), None, "{pointer}");
        }
    }

    #[test]
    fn a_node_that_offers_too_few_gpus_fails_with_the_count_expected() {
        assert_eq!(speaks("/record/outcome/reason", json!("MissingGpus")), Some(9));
    }
}
