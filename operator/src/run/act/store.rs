//! Writes a target's record.

use assay_crds::{BenchmarkReport, BenchmarkRun, benchmark_report::NodeRecord, outcome::Verdict};
use serde_json::json;

use crate::{
    run::{
        Context,
        decide::{self, Target, conclude, fit},
    },
    runtime::{
        Error,
        write::{self, Edit},
    },
};

/// Stores the fields that `record` has; evidence that it lacks stays as it is stored. Returns what was stored, with its
/// evidence plain.
pub async fn save(
    context: &Context,
    run: &BenchmarkRun,
    target: &Target,
    mut record: NodeRecord,
) -> Result<NodeRecord, Error> {
    let stored = match send(context, run, target, &record).await {
        // A report is untrusted, and the API server may refuse what is in it.
        Err(error) if matches!(error.code(), Some(400 | 413 | 422)) && record.evidence.is_some() => {
            record = conclude::without_evidence(record, &error.to_string());
            send(context, run, target, &record).await?
        }
        stored => stored?,
    };
    let note = note(&stored.spec);
    context.caches.reports.insert(stored);
    if let Some((reason, note)) = note {
        tracing::info!(node = &*target.stored.record.node, reason, "{note}");
        context.operator.events.warning(run, reason, &note).await;
    }
    Ok(record)
}

async fn send(
    context: &Context,
    run: &BenchmarkRun,
    target: &Target,
    record: &NodeRecord,
) -> Result<BenchmarkReport, Error> {
    let api = write::api_beside(&context.operator.client, run);
    if target.stored.resource_version.is_empty() {
        let report = BenchmarkReport { spec: record.clone(), ..decide::pod::report(run, &record.node) };
        return Ok(api.create(&write::create_params(), &report).await?);
    }
    // A report has one writer, and tracking who owns which of its fields is a large part of the API server's work on it.
    let edit = Edit::of_version(&target.stored.resource_version)?.set("metadata/managedFields", &json!([{}]))?;
    let edit = edit.set("attempts", &record.attempts)?;
    let edit = match fit::compressed(record, decide::target_count(run)) {
        Some(compressed) => edit.unset("evidence").set_each(&compressed)?,
        None if record.evidence.is_some() => edit.unset("compressedEvidence").set_each(record)?,
        None => edit.set_each(record)?,
    };
    edit.apply(&api, &target.stored.name).await
}

/// The event that the record's new state deserves, if any.
fn note(record: &NodeRecord) -> Option<(&'static str, String)> {
    match (&record.outcome, record.attempts.last().and_then(|attempt| attempt.end.as_ref())) {
        (Some(outcome), _) if outcome.verdict == Verdict::Fail => {
            Some(("NodeFailed", format!("{}: {}", record.node, outcome.message)))
        }
        (None, Some(end)) => Some(("Retrying", format!("{}: {}: {}", record.node, end.reason, end.message))),
        _ => None,
    }
}
