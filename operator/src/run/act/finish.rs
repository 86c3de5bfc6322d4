//! What can be done only once every node has ended: outliers, the calibration, and the nodes' recorded verdicts.
//! Each part can be repeated, since the run counts as finished only after them all.

use std::sync::Arc;

use assay_crds::{BenchmarkRun, NodeVerdict, benchmark_report::NodeRecord, node_verdict::Origin, outcome::Verdict};
use assay_verdict::{Measurement, Standing};
use futures::TryStreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, ResourceExt};

use super::{BATCH, as_they_end, concurrently, referents, store};
use crate::{
    cache::ReportView,
    run::{
        Context,
        decide::{Pool, Target, conclude, speaks, status::Ending},
    },
    runtime::{Error, write},
};

/// Brings the targets up to date. Gives nothing while evidence is still to be read, as it is after a change of leader.
pub async fn finish(
    context: &Context,
    run: &BenchmarkRun,
    targets: &mut Vec<Target>,
    pool: &mut Pool,
) -> Result<Option<Ending>, Error> {
    if !fill(context, run, targets, pool).await? {
        return Ok(None);
    }
    if run.spec.compare.is_some() {
        return Ok(Some(Ending { calibration: pool.calibration(), unrecorded: None }));
    }
    let standings = pool.standings(&run.spec);
    let ranked = targets.iter().map(|target| rank(context, run, target, standings.get(&*target.stored.record.node)));
    *targets = concurrently(ranked).await.into_iter().collect::<Result<_, _>>()?;
    let recorded = concurrently(targets.iter().map(|target| record_verdict(context, run, target))).await;
    let mut ending = Ending::default();
    for (target, error) in targets.iter().zip(recorded).filter_map(|(target, result)| Some((target, result.err()?))) {
        // Trying again would not mend these, and the run would never finish.
        if !error.is_refusal() && !matches!(error, Error::Kube(kube::Error::SerdeError(_))) {
            return Err(error);
        }
        ending.unrecorded =
            Some(format!("the verdict of {} could not be recorded: {error}", target.stored.record.node));
    }
    Ok(Some(ending))
}

/// Reads a batch of the evidence that the pool lacks, and says whether that was all.
async fn fill(context: &Context, run: &BenchmarkRun, targets: &[Target], pool: &mut Pool) -> Result<bool, Error> {
    let lacking: Vec<&Target> = targets.iter().filter(|target| pool.lacks(&run.spec, &target.stored.record)).collect();
    let mut read = as_they_end(lacking.iter().take(BATCH).map(async |target| {
        let evidence = referents::evidence(context, run, &target.stored).await?;
        Ok::<NodeRecord, Error>(NodeRecord { evidence, ..target.stored.record.clone() })
    }));
    while let Some(record) = read.try_next().await? {
        pool.add(&run.spec, &record);
    }
    Ok(lacking.len() <= BATCH)
}

/// A report is rewritten only if its peers change its outcome or warn of something.
async fn rank(
    context: &Context,
    run: &BenchmarkRun,
    target: &Target,
    standing: Option<&Standing>,
) -> Result<Target, Error> {
    let Some(standing) = standing else { return Ok(target.clone()) };
    let record = conclude::among_peers(&target.stored.record, standing, None);
    if !standing.checks.is_empty() || !standing.warnings.is_empty() {
        let evidence = referents::evidence(context, run, &target.stored).await?;
        store::save(context, run, target, conclude::among_peers(&target.stored.record, standing, evidence)).await?;
    } else if record.outcome != target.stored.record.outcome {
        store::save(context, run, target, record.clone()).await?;
    }
    Ok(Target { stored: Arc::new(ReportView { record, ..ReportView::clone(&target.stored) }), ..target.clone() })
}

async fn record_verdict(context: &Context, run: &BenchmarkRun, target: &Target) -> Result<(), Error> {
    let record = &target.stored.record;
    let (Some(node), Some(outcome), Some(at)) = (&target.node, &record.outcome, record.finished_at.clone()) else {
        return Ok(());
    };
    let Some(plan) = speaks::for_node(run, &context.settings, record, node) else { return Ok(()) };

    let api: Api<NodeVerdict> = Api::namespaced(context.operator.client.clone(), &context.operator.namespace);
    let stored = api.get_opt(&node.name).await?;
    let previous = stored.as_ref().map(|stored| stored.spec.clone());
    let needs_evidence =
        outcome.verdict == Verdict::Fail || previous.as_ref().is_some_and(|health| !health.failures.is_empty());
    let evidence = if needs_evidence { referents::evidence(context, run, &target.stored).await? } else { None };
    let namespace = run.namespace().unwrap_or_default().into();
    let measurement = Measurement {
        node_uid: &node.uid,
        origin: Origin { namespace, run: record.run.clone(), report: target.stored.name.as_str().into(), at },
        outcome,
        figures: &record.figures,
        plan: &plan,
        scoring: run.spec.criteria.scoring.as_ref(),
        evidence: evidence.as_ref(),
    };
    let mut verdict = NodeVerdict::new(&node.name, assay_verdict::record_measurement(previous, &measurement));
    let (api_version, kind, name, uid) = ("v1".into(), "Node".into(), node.name.clone(), node.uid.clone());
    verdict.metadata.owner_references =
        Some(vec![OwnerReference { api_version, kind, name, uid, ..OwnerReference::default() }]);
    let stored = match stored {
        Some(stored) if stored.spec == verdict.spec => stored,
        Some(stored) => {
            verdict.metadata.resource_version = stored.metadata.resource_version;
            api.replace(&node.name, &write::create_params(), &verdict).await?
        }
        None => api.create(&write::create_params(), &verdict).await?,
    };
    context.caches.verdicts.insert(stored.into());
    Ok(())
}
