//! Keeps a stored report within its size.

use std::io;

use assay_crds::{
    benchmark_report::{CompressedEvidence, MAX_REPORT_BYTES, NodeRecord},
    outcome::Verdict,
};

use super::conclude::without_evidence;

/// What a run's passing nodes may take between them before they keep summaries only, and then before those are compressed.
const RUN_BYTES: usize = 32 << 20;
/// Room for the object's metadata.
const METADATA_BYTES: usize = 4 << 10;
const MAX_CHECKS: usize = 256;
const MAX_SAMPLES: usize = 1024;
const MAX_WARNINGS: usize = 64;

/// Gives up samples first, then checks and changes, and the evidence as a whole only if it must. Summaries are never changed.
pub fn fit(record: &mut NodeRecord, targets: usize) {
    let limit = MAX_REPORT_BYTES - METADATA_BYTES;
    shrink(record, MAX_SAMPLES, MAX_CHECKS, 160 << 10);
    if is_past_its_share(record, targets) {
        shrink(record, 0, MAX_CHECKS, (RUN_BYTES / targets.max(1)).max(8 << 10));
    }
    for (samples, checks, changes_bytes) in [(64, MAX_CHECKS, 160 << 10), (0, MAX_CHECKS, 96 << 10), (0, 16, 16 << 10)]
    {
        if !exceeds(record, limit) {
            return;
        }
        shrink(record, samples, checks, changes_bytes);
    }
    let bytes = json_bytes(record);
    if bytes > limit {
        let cause = format!("it takes {} KiB without its samples, and {} KiB is the most.", bytes >> 10, limit >> 10);
        *record = without_evidence(std::mem::take(record), &cause);
    }
}

/// The form in which to store a record that is fitted, if that is not the plain one.
pub fn compressed(record: &NodeRecord, targets: usize) -> Option<NodeRecord> {
    let evidence = record.evidence.as_ref().filter(|_| is_past_its_share(record, targets))?;
    let compressed_evidence = Some(CompressedEvidence::new(evidence).ok()?);
    let NodeRecord { run, node, outcome, finished_at, attempts, figures, .. } = record;
    Some(NodeRecord {
        run: run.clone(),
        node: node.clone(),
        outcome: outcome.clone(),
        finished_at: finished_at.clone(),
        attempts: attempts.clone(),
        figures: figures.clone(),
        evidence: None,
        compressed_evidence,
        ..*record
    })
}

/// Only a Pass has a share: people read the evidence of any other outcome.
fn is_past_its_share(record: &NodeRecord, targets: usize) -> bool {
    let share = RUN_BYTES / targets.max(1);
    record.outcome.as_ref().is_some_and(|outcome| outcome.verdict == Verdict::Pass) && exceeds(record, share)
}

fn shrink(record: &mut NodeRecord, samples: usize, checks: usize, changes_bytes: usize) {
    let Some(evidence) = &mut record.evidence else { return };
    evidence.checks_omitted += evidence.checks.len().saturating_sub(checks) as u32;
    evidence.checks.truncate(checks);
    evidence.warnings.truncate(MAX_WARNINGS);
    evidence.changes.iter_mut().for_each(|changes| changes.shrink_to(changes_bytes));
    let results = evidence.steps.iter_mut().flat_map(|step| &mut step.report.results);
    for point in results.flat_map(|result| &mut result.measured.series).flat_map(|series| &mut series.points) {
        // A summary takes the room of about 16 samples, so fewer than that stay, and only lose their times.
        if point.summary.is_some() || point.samples.len() > 16 {
            point.thin(samples);
        } else if samples == 0 {
            point.offsets_ms.clear();
        }
    }
}

/// It writes no further than it must.
fn exceeds(record: &NodeRecord, bytes: usize) -> bool {
    serde_json::to_writer(Room(bytes), record).is_err()
}

/// Takes so many bytes, and keeps none.
struct Room(usize);

impl io::Write for Room {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::StorageFull)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn json_bytes(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |json| json.len())
}

#[cfg(test)]
mod tests {
    use assay_crds::{
        benchmark_report::Evidence,
        outcome::{Outcome, Reason},
    };

    use super::*;
    use crate::run::testing::step;

    fn record(verdict: Verdict, series: usize) -> NodeRecord {
        let evidence = Evidence { steps: vec![step(series, &[100_000; 200])], ..Evidence::default() };
        let outcome = Outcome { verdict, ..Outcome::pass(Reason::Passed, "") };
        NodeRecord { outcome: Some(outcome), evidence: Some(evidence), ..NodeRecord::default() }
    }

    /// The verdict, and how many samples the first point kept.
    fn fitted(verdict: Verdict, series: usize, targets: usize) -> (Verdict, Option<usize>) {
        let mut record = record(verdict, series);
        fit(&mut record, targets);
        assert!(json_bytes(&record) < MAX_REPORT_BYTES);
        let kept = record.evidence.map(|evidence| {
            let point = &evidence.steps[0].report.results[0].measured.series[0].points[0];
            assert_eq!(point.summarize().unwrap().count, 200);
            point.samples.len()
        });
        (record.outcome.unwrap().verdict, kept)
    }

    #[test]
    fn samples_go_first_and_a_pass_does_not_outlive_its_evidence() {
        assert_eq!(fitted(Verdict::Pass, 50, 1), (Verdict::Pass, Some(200)));
        assert_eq!(fitted(Verdict::Pass, 200, 1), (Verdict::Pass, Some(64)));
        assert_eq!(fitted(Verdict::Pass, 800, 1), (Verdict::Pass, Some(0)));
        assert_eq!(fitted(Verdict::Pass, 1500, 1), (Verdict::NoVerdict, None));
        assert_eq!(fitted(Verdict::Fail, 1500, 1), (Verdict::Fail, None));
    }

    #[test]
    fn in_a_large_run_only_passing_nodes_lose_their_samples() {
        assert_eq!(fitted(Verdict::Pass, 50, 1000).1, Some(0));
        assert_eq!(fitted(Verdict::Fail, 50, 1000).1, Some(200));
    }

    #[test]
    fn only_a_pass_past_its_share_is_compressed_and_it_loses_nothing() {
        let mut passed = record(Verdict::Pass, 50);
        assert_eq!((compressed(&passed, 10), compressed(&record(Verdict::Fail, 50), 1000)), (None, None));
        let mut stored = compressed(&passed, 1000).unwrap();
        assert!(stored.evidence.is_none());
        assert_eq!(stored.take_evidence().unwrap(), passed.evidence.take());
        assert_eq!(stored, passed);
    }
}
