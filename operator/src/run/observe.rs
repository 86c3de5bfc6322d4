//! Reads the caches, and sorts what they hold by unit of work.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use assay_crds::{
    BenchmarkRun,
    benchmark_report::{Attempt, Breakdown, NodeRecord, Wait},
    outcome::{Outcome, Reason, Verdict},
};
use kube::ResourceExt;

use super::{
    breakdowns::{self, Precedent},
    cluster::Cluster,
    report::references::Sources,
    state::State,
};
use crate::{
    cache::{AgentPod, NodeView, ReportView, VerdictView},
    runtime::Error,
};

pub struct Observed {
    /// One for each target, by name.
    pub units: Vec<Unit>,
    /// Pods that carry the run's label and belong to no open attempt.
    pub strays: Vec<Arc<AgentPod>>,
}

/// The nodes that are measured together, which is one node. Its report holds its attempts and deadlines.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    pub name: String,
    /// It is made with the unit's first attempt, wait or outcome.
    pub report: Option<Arc<ReportView>>,
    /// If it has had one and has none now, that was deleted.
    pub has_had_report: bool,
    pub node: Option<Arc<NodeView>>,
    /// The pod of the open attempt, under the UID that the report holds.
    pub pod: Option<Arc<AgentPod>>,
    /// The pod of an attempt that has ended, while it is still on the node.
    pub leftover: Option<Arc<AgentPod>>,
    /// What earlier runs left for it, once it has steps to judge.
    pub sources: Sources,
    /// The record under its name, once it has steps to judge or an outcome.
    pub verdict: Option<Arc<VerdictView>>,
    /// What other runs know of its breakdown, if it has one.
    pub precedent: Precedent,
}

pub fn observe(cluster: &impl Cluster, run: &BenchmarkRun, state: &State) -> Result<Observed, Error> {
    let stored = run.status.as_ref().and_then(|status| status.targets.as_ref());
    let mut targets: BTreeMap<String, bool> =
        stored.map(|targets| targets.open()).transpose().map_err(serde_json::Error::io)?.unwrap_or_default();
    // A run that 0.1.0 started has no list but its reports.
    let mut reports = HashMap::new();
    for report in cluster.reports() {
        targets.insert(report.record.node.to_string(), true);
        reports.insert(report.record.node.to_string(), report);
    }
    let neighbours = if run.spec.sources().next().is_some() { cluster.neighbours() } else { Vec::new() };
    let mut pods = cluster.pods();
    let unit = |(name, is_reported): (String, bool)| {
        let own = state.unit(&name);
        let mut unit = Unit {
            report: reports.remove(&name),
            has_had_report: is_reported || own.has_had_report,
            node: cluster.node(&name),
            name,
            ..Unit::default()
        };
        unit.pod = unit.open_attempt().and_then(|attempt| {
            let is_own = |pod: &Arc<AgentPod>| attempt.pod_uid.as_deref() == Some(&pod.uid);
            let cached = pods.get(&*attempt.pod).is_some_and(is_own).then(|| pods.remove(&*attempt.pod)).flatten();
            cached.or_else(|| own.lookup.as_ref()?.found.clone().filter(is_own))
        });
        let is_left = |attempt: &Attempt| {
            pods.get(&*attempt.pod)
                .filter(|pod| attempt.pod_uid.as_deref() == Some(&pod.uid) && pod.occupies_its_node())
        };
        unit.leftover = unit.attempts().iter().find_map(is_left).cloned();
        let has_steps = unit.pod.as_ref().is_some_and(|pod| !pod.finished_steps.is_empty());
        let is_judged = unit.open_attempt().is_some() && (has_steps || unit.has_evidence());
        if is_judged || (unit.outcome().is_some() && run.spec.record_node_verdict) {
            unit.verdict = cluster.verdict(&unit.name);
        }
        if is_judged {
            let report_in = |other: &_| cluster.report_of(other, &unit.name);
            unit.sources = Sources::find(run, &neighbours, unit.node.as_deref(), unit.verdict.as_deref(), report_in);
        }
        unit
    };
    let mut units: Vec<Unit> = targets.into_iter().map(unit).collect();
    breakdowns::look_up_precedents(cluster, run, &mut units);
    Ok(Observed { units, strays: pods.into_values().collect() })
}

impl Unit {
    /// The nodes that the arbiter must grant together.
    pub fn members(&self) -> &[String] {
        std::slice::from_ref(&self.name)
    }

    /// What its report holds, or an empty record if it has none.
    pub fn record(&self, run: &BenchmarkRun) -> NodeRecord {
        let empty =
            || NodeRecord { run: run.name_any().into(), node: self.name.as_str().into(), ..NodeRecord::default() };
        let mut record = self.report.as_ref().map_or_else(empty, |report| report.record.clone());
        // The first attempt fixes which node of this name is meant.
        if record.attempts.is_empty() {
            record.node_uid = self.node.as_ref().map(|node| node.uid.as_str().into());
        }
        record
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        self.report.as_ref()?.record.outcome.as_ref()
    }

    /// Its breakdown, while that has not failed it.
    pub fn open_breakdown(&self) -> Option<&Breakdown> {
        self.outcome().filter(|outcome| outcome.verdict == Verdict::NoVerdict)?;
        self.report.as_ref()?.record.breakdown.as_ref()
    }

    pub fn attempts(&self) -> &[Attempt] {
        self.report.as_ref().map_or(&[], |report| &report.record.attempts)
    }

    pub fn open_attempt(&self) -> Option<&Attempt> {
        self.attempts().last().filter(|attempt| attempt.end.is_none())
    }

    pub fn waits(&self) -> &[Wait] {
        self.report.as_ref().map_or(&[], |report| &report.record.waits)
    }

    pub fn wait(&self, reason: Reason) -> Option<&Wait> {
        self.waits().iter().find(|wait| wait.reason == reason)
    }

    pub fn has_evidence(&self) -> bool {
        self.report.as_ref().is_some_and(|report| report.has_evidence)
    }

    /// Whether another node has taken the name of the one that its attempts were for.
    pub fn is_replaced(&self) -> bool {
        let asked_for = self.report.as_ref().and_then(|report| report.record.node_uid.as_deref());
        !self.attempts().is_empty() && asked_for.zip(self.node.as_ref()).is_some_and(|(uid, node)| uid != node.uid)
    }
}

#[cfg(test)]
impl Unit {
    /// One on a healthy node, whose report holds `record`.
    pub fn with(name: &str, record: serde_json::Value) -> Self {
        use crate::testing::{node, report};
        Self {
            name: name.into(),
            report: Some(report(name, record)),
            has_had_report: true,
            node: Some(node(name, |_| ())),
            ..Self::default()
        }
    }
}
