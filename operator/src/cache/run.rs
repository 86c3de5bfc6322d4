//! What schedules and metrics keep of a BenchmarkRun.

use assay_crds::{
    BenchmarkRun,
    benchmark_run::{Counts, NodeChoice, Phase},
    benchmark_schedule::{LastRun, Trigger},
    criteria::Source,
    names,
};
use jiff::Timestamp;
use kube::ResourceExt;

use super::Owner;
use crate::runtime::{cache::View, read::Keep, watch::Quota};

const STATUS: Keep =
    Keep::Only(&[("nodes", Keep::Nothing), ("figures", Keep::Nothing), ("targets", Keep::Nothing), ("*", Keep::All)]);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunView {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The group of its pods and reports.
    pub children: String,
    pub created_at: Timestamp,
    /// The name and UID of the schedule that made it.
    pub schedule: Option<(String, String)>,
    /// What made it, if a schedule did.
    pub trigger: Option<Trigger>,
    /// The node of a run that the idle trigger made.
    pub idle_node: Option<String>,
    pub records_node_verdicts: bool,
    pub phase: Phase,
    pub cancelled: bool,
    pub deleting: bool,
    pub counts: Counts,
    pub end: Option<LastRun>,
    pub has_calibration: bool,
    /// Where its baseline and its calibration come from.
    pub sources: Vec<Source>,
}

impl View for RunView {
    type Source = BenchmarkRun;

    const FIELDS: Keep = Keep::Only(&[("metadata", Keep::METADATA), ("spec", Keep::All), ("status", STATUS)]);
    const QUOTA: Quota = Quota::Objects(20_000);

    fn of(mut run: BenchmarkRun) -> Self {
        let status = run.status.take().unwrap_or_default();
        let schedule = run.owner_references().iter().find(|owner| owner.kind == "BenchmarkSchedule");
        let end = || {
            let finished_at = status.finished_at.clone()?;
            Some(LastRun { name: run.name_any().into(), verdict: status.verdict?, reason: status.reason?, finished_at })
        };
        let trigger = Self::trigger_of(&run);
        let idle_node = match &run.spec.nodes.choice {
            NodeChoice::Names(names) if trigger == Some(Trigger::NodeIdle) => names.first().cloned(),
            _ => None,
        };
        Self {
            trigger,
            idle_node,
            records_node_verdicts: run.spec.record_node_verdict,
            children: Owner::group_of(&run),
            schedule: schedule.map(|owner| (owner.name.clone(), owner.uid.clone())),
            phase: status.phase,
            cancelled: run.spec.cancel,
            deleting: run.metadata.deletion_timestamp.is_some(),
            counts: status.counts,
            end: end(),
            has_calibration: status.calibration.is_some(),
            sources: run.spec.sources().cloned().collect(),
            ..Self::identity(&run)
        }
    }

    fn group(&self) -> &str {
        &self.namespace
    }
}

impl RunView {
    /// Only which run it is.
    pub fn identity(run: &BenchmarkRun) -> Self {
        Self {
            namespace: run.namespace().unwrap_or_default(),
            name: run.name_any(),
            uid: run.uid().unwrap_or_default(),
            created_at: run.creation_timestamp().map(|time| time.0).unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn trigger_of(run: &BenchmarkRun) -> Option<Trigger> {
        let is_scheduled = run.owner_references().iter().any(|owner| owner.kind == "BenchmarkSchedule");
        is_scheduled.then(|| Trigger::of_label(run.labels().get(names::TRIGGER_LABEL)))
    }

    pub fn is_from(&self, source: &Source) -> bool {
        match source {
            Source::Run(name) => self.name == *name,
            Source::Schedule(name) => self.schedule.as_ref().is_some_and(|(schedule, _)| schedule == name),
        }
    }
}
