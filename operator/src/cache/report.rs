//! What the operator keeps of a BenchmarkReport: everything but the evidence.

use assay_crds::{
    BenchmarkReport,
    benchmark_report::NodeRecord,
    outcome::{Reason, Verdict},
};
use assay_report::Label;
use jiff::Timestamp;
use kube::ResourceExt;

use super::Owner;
use crate::runtime::cache::View;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReportView {
    pub name: String,
    /// Empty until the report is made.
    pub resource_version: String,
    pub owner: Owner,
    /// With no evidence.
    pub record: NodeRecord,
    /// The UID of the pod that the stored evidence came from, unless that is compressed, as only a Pass is.
    pub evidence_from: Option<Label>,
}

impl View for ReportView {
    type Source = BenchmarkReport;

    fn of(mut report: BenchmarkReport) -> Self {
        Self {
            name: report.name_any(),
            resource_version: report.resource_version().unwrap_or_default(),
            owner: Owner::of(&report),
            evidence_from: report.spec.evidence.take().map(|evidence| evidence.pod_uid),
            record: NodeRecord { compressed_evidence: None, ..report.spec },
        }
    }

    fn group(&self) -> &str {
        &self.owner.group
    }
}

impl ReportView {
    /// Whether its schedule's later runs may be held against it.
    pub fn is_baseline(&self) -> bool {
        self.record.outcome.as_ref().is_some_and(|outcome| {
            outcome.verdict == Verdict::Pass || (self.record.starts_baseline && outcome.reason == Reason::NothingJudged)
        })
    }

    /// Orders the reports of one node, oldest first.
    pub fn recency(&self) -> (Option<Timestamp>, String) {
        (self.record.finished_at.as_ref().map(|time| time.0), self.record.run.to_string())
    }
}

#[cfg(test)]
mod tests {
    use crate::run::testing::{concluded, target};

    #[test]
    fn an_unjudged_measurement_is_a_baseline_only_if_it_started_one() {
        let is_baseline = |(verdict, reason, starts): (&str, &str, bool)| {
            let mut record = concluded(verdict, reason);
            record["startsBaseline"] = starts.into();
            target("n", record).stored.is_baseline()
        };
        let cases =
            [("NoVerdict", "NothingJudged", true), ("NoVerdict", "NothingJudged", false), ("Fail", "Outlier", true)];
        assert_eq!(cases.map(is_baseline), [true, false, false]);
    }
}
