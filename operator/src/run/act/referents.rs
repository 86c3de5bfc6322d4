//! Fetches what earlier runs left for this one: a node's baseline, or a calibration.

use std::sync::Arc;

use assay_crds::{BenchmarkReport, BenchmarkRun, benchmark_report::Evidence, criteria::Source};
use kube::ResourceExt;

use crate::{
    cache::{ReportView, RunView},
    run::{
        Context,
        decide::{Target, judge::Referents, pod, target_count},
    },
    runtime::{Error, write},
};

pub async fn fetch(context: &Context, run: &BenchmarkRun, target: &Target) -> Result<Referents, Error> {
    let node = &*target.stored.record.node;
    let mut referents = Referents { targets: target_count(run), ..Referents::default() };
    let Some(source) = run.spec.sources().next() else { return Ok(referents) };
    let neighbours = context.caches.runs.group(&run.namespace().unwrap_or_default());
    let earlier = neighbours.values().filter(|other| other.end.is_some() && other.is_from(source));

    if run.spec.baseline.is_some() {
        let of_node = |other: &Arc<RunView>| {
            context.caches.reports.get(&other.children, &pod::report_name(&other.name, &other.uid, node))
        };
        // A node that has taken another's name has not taken its past.
        let joined = target.node.as_ref().map(|node| node.created_at);
        let usable = |stored: &Arc<ReportView>| {
            stored.recency().0 >= joined && (matches!(source, Source::Run(_)) || stored.is_baseline())
        };
        if let Some(stored) = earlier.filter_map(of_node).filter(usable).max_by_key(|stored| stored.recency()) {
            referents.baseline = evidence(context, run, &stored).await?;
        }
        let own = neighbours.get(&run.name_any());
        referents.is_own_baseline = matches!(source, Source::Schedule(_)) && own.is_some_and(|own| own.is_from(source));
    } else if let Some(control) = earlier.filter(|other| other.has_calibration).max_by_key(|other| other.created_at) {
        let control = write::api_beside::<BenchmarkRun>(&context.operator.client, run).get_opt(&control.name).await?;
        referents.calibration = control.and_then(|control| control.status?.calibration);
    }
    Ok(referents)
}

/// The evidence of a report in the run's namespace, which the cache leaves out.
pub async fn evidence(context: &Context, run: &BenchmarkRun, stored: &ReportView) -> Result<Option<Evidence>, Error> {
    let report = write::api_beside::<BenchmarkReport>(&context.operator.client, run).get_opt(&stored.name).await?;
    Ok(report.map(|mut report| report.spec.take_evidence()).transpose()?.flatten())
}
