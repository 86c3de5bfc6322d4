//! What an attempt's reports, or the lack of them, mean for the node.

use assay_crds::{
    benchmark_report::{AttemptEnd, Evidence, NodeRecord, Step},
    benchmark_run::BenchmarkRunSpec,
    conditions::time,
    outcome::{CheckKind, Outcome, Reason, Verdict},
};
use assay_report::{Sharing, Text, plan::Plan, transport};
use assay_verdict::{Judgement, Standing};
use jiff::Timestamp;

use super::{
    fit,
    judge::{self, Referents},
};
use crate::cache::FinishedStep;

/// All that came out of an attempt.
#[derive(Clone, Debug, Default)]
pub struct Harvest {
    /// With no checks yet.
    pub evidence: Evidence,
    /// What cut the attempt short, or spoilt a report.
    pub fault: Option<Outcome>,
    pub exit_code: Option<i32>,
    pub output_tail: Option<Text<2048>>,
}

/// The report in a step's log. It is believed only if it matches the digest and answers the plan that was sent.
pub fn open_step(step: &FinishedStep, log: &[u8]) -> Result<Step, Outcome> {
    let damaged = |cause: String| Outcome::no_verdict(Reason::ReportDamaged, format!("{}: {cause}.", step.container));
    let report = transport::open(log, &step.termination_message).map_err(|damage| damaged(damage.to_string()))?;
    if serde_json::from_str::<Plan>(&step.plan).ok().as_ref() != Some(&report.plan) {
        let agent = &report.agent_version;
        return Err(damaged(format!(
            "agent {agent} reports on another plan than it was given; its version must match the operator's"
        )));
    }
    Ok(Step { image: step.image.as_str().into(), image_id: step.image_id.as_str().into(), report })
}

/// The record with this evidence, and its attempt still open.
pub fn hold_evidence(spec: &BenchmarkRunSpec, record: &NodeRecord, mut evidence: Evidence) -> NodeRecord {
    if spec.compare.is_some() {
        assay_verdict::fold_steps(&mut evidence.steps);
    }
    let mut record = NodeRecord { evidence: Some(evidence), ..record.clone() };
    fit::fit(&mut record, 1);
    record
}

/// The record once the node has been held against its peers. The evidence, if given, gains what they showed.
pub fn among_peers(record: &NodeRecord, standing: &Standing, mut evidence: Option<Evidence>) -> NodeRecord {
    if let Some(evidence) = &mut evidence {
        evidence.checks.retain(|check| check.kind != CheckKind::Peers);
        evidence.checks.splice(..0, standing.checks.iter().cloned());
        evidence.warnings.retain(|warning| !standing.warnings.contains(warning));
        evidence.warnings.extend(standing.warnings.iter().cloned());
    }
    let mut record = NodeRecord { evidence, ..record.clone() };
    if let Some(outcome) = &mut record.outcome {
        record.incomplete |= outcome.verdict == Verdict::NoVerdict
            && outcome.reason != Reason::NothingJudged
            && !standing.checks.is_empty();
        standing.apply(outcome, &mut record.figures);
    }
    fit::fit(&mut record, 1);
    record
}

/// Ends the record's open attempt. A failure stands even if the attempt was cut short.
pub fn end_attempt(
    spec: &BenchmarkRunSpec,
    record: &NodeRecord,
    harvest: Harvest,
    referents: &Referents,
    now: Timestamp,
) -> NodeRecord {
    let Harvest { mut evidence, fault, exit_code, output_tail } = harvest;
    let (judged, starts_baseline) = match fault {
        None => judge::judge(spec, referents, &evidence),
        Some(fault) => {
            let fault = explained(fault, output_tail.as_deref().unwrap_or_default());
            let unsettled = || Judgement { outcome: fault, ..judge::judge(spec, referents, &evidence).0 };
            (
                Judgement { incomplete: true, ..judge::settled(spec, referents, &evidence).unwrap_or_else(unsettled) },
                false,
            )
        }
    };
    let sharing = record.attempts.last().map(|attempt| attempt.sharing).unwrap_or_default();
    let outcome = under_mps(judged.outcome, sharing);
    if spec.compare.is_some() {
        assay_verdict::fold_steps(&mut evidence.steps);
    }

    let mut record = NodeRecord { starts_baseline, incomplete: judged.incomplete, ..record.clone() };
    if let Some(attempt) = record.attempts.last_mut() {
        let (reason, message) = (outcome.reason, outcome.message.clone());
        attempt.end = Some(AttemptEnd { at: time(now), reason, message, exit_code, output_tail });
    }
    if !evidence.steps.is_empty() {
        (record.backend, record.figures) = (judged.backend, judged.figures);
        let Judgement { checks, scorecard, changes, warnings, .. } = judged;
        record.evidence = Some(Evidence { checks, scorecard, changes, warnings, ..evidence });
    }
    if !is_transient(&outcome) || record.attempts.len() > spec.retries.into() {
        record = close(&record, outcome, now);
    }
    fit::fit(&mut record, referents.targets);
    record
}

/// The kernel says "no such file" of a program whose loader the image lacks.
fn explained(fault: Outcome, output_tail: &str) -> Outcome {
    if fault.reason != Reason::AgentFailed
        || !(output_tail.contains("bench-agent: no such file") || output_tail.contains("GLIBC_"))
    {
        return fault;
    }
    Outcome::no_verdict(
        Reason::StartFailed,
        format!("{} The agent cannot run in this image: it needs glibc 2.34 or later.", fault.message),
    )
}

/// An MPS server serves one user at a time, and keeps another's clients waiting in their first call.
fn under_mps(outcome: Outcome, sharing: Sharing) -> Outcome {
    if sharing != Sharing::Mps || !matches!(outcome.reason, Reason::BenchmarkTimedOut | Reason::PodTimedOut) {
        return outcome;
    }
    let cause = "the GPU is under MPS, which makes the agent wait until every other user's pods have left it. Measure the node when it is idle.";
    Outcome::no_verdict(Reason::SharedGpu, format!("{cause} {}", outcome.message))
}

pub fn close(record: &NodeRecord, outcome: Outcome, now: Timestamp) -> NodeRecord {
    NodeRecord { outcome: Some(outcome), finished_at: Some(time(now)), ..record.clone() }
}

/// The record without evidence that cannot be stored. A Pass does not stand without it; a Fail does.
pub fn without_evidence(mut record: NodeRecord, cause: &str) -> NodeRecord {
    (record.evidence, record.figures) = (None, Vec::new());
    if let Some(outcome) = record.outcome.as_mut().filter(|outcome| outcome.verdict == Verdict::Pass) {
        *outcome = Outcome::no_verdict(Reason::ReportDamaged, format!("the report cannot be stored: {cause}"));
    }
    record
}

/// Faults of the moment. A hang or a crash is not among them: a second try that passes would hide it.
fn is_transient(outcome: &Outcome) -> bool {
    use Reason::*;
    outcome.verdict == Verdict::NoVerdict
        && matches!(
            outcome.reason,
            PodLost
                | PodRejected
                | ImageUnavailable
                | NodeNotReady
                | ReportDamaged
                | HardwareRefused
                | Throttled
                | ThrottlingUnknown
                | UntrustedTiming
        )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::run::testing::{at, run, step, target};

    fn ended(throughput: Option<u32>, fault: Option<Reason>, attempts: usize) -> (Option<Verdict>, Reason) {
        let record = record_after(throughput, fault, attempts);
        (record.outcome.map(|outcome| outcome.verdict), record.attempts[attempts - 1].end.as_ref().unwrap().reason)
    }

    fn record_after(throughput: Option<u32>, fault: Option<Reason>, attempts: usize) -> NodeRecord {
        let spec = run(json!({"budgets": [{"benchmark": "gemm", "metric": "throughput", "min": "5 TFLOP/s"}]})).spec;
        let record = target("n", json!({"attempts": vec![json!({"pod": "p", "startedAt": at(0)}); attempts]}))
            .stored
            .record
            .clone();
        let evidence =
            Evidence { steps: throughput.map(|value| step(1, &[value])).into_iter().collect(), ..Evidence::default() };
        let harvest =
            Harvest { evidence, fault: fault.map(|reason| Outcome::no_verdict(reason, "")), ..Harvest::default() };
        end_attempt(&spec, &record, harvest, &Referents::default(), at(1))
    }

    #[test]
    fn a_transient_fault_is_retried_until_the_retries_are_spent() {
        assert_eq!(ended(None, Some(Reason::PodLost), 2), (None, Reason::PodLost));
        assert_eq!(ended(None, Some(Reason::PodLost), 3), (Some(Verdict::NoVerdict), Reason::PodLost));
        assert_eq!(ended(None, Some(Reason::PodTimedOut), 1), (Some(Verdict::NoVerdict), Reason::PodTimedOut));
    }

    #[test]
    fn a_fault_spoils_a_pass_but_never_erases_a_failure() {
        assert_eq!(ended(Some(9), None, 1), (Some(Verdict::Pass), Reason::PassedOnFallback));
        assert_eq!(ended(Some(9), Some(Reason::PodLost), 1), (None, Reason::PodLost));
        assert_eq!(ended(Some(1), Some(Reason::PodLost), 1), (Some(Verdict::Fail), Reason::BudgetMissed));
        assert_eq!(ended(None, None, 1).0, Some(Verdict::NoVerdict));
    }

    #[test]
    fn a_report_on_another_plan_is_not_believed() {
        let mut report = step(1, &[9]).report;
        let plan = transport::encode_plan(&report.plan).unwrap();
        let open = |report: &_| {
            let sealed = transport::seal(report).unwrap();
            let step = FinishedStep {
                plan: plan.clone(),
                termination_message: sealed.termination_message,
                ..FinishedStep::default()
            };
            open_step(&step, sealed.log_line.as_bytes())
        };
        assert!(open(&report).is_ok());
        report.plan.benchmarks.clear();
        assert_eq!(open(&report).unwrap_err().reason, Reason::ReportDamaged);
    }

    #[test]
    fn a_wait_for_the_mps_server_is_no_breakdown() {
        let reason = |sharing| under_mps(Outcome::no_verdict(Reason::BenchmarkTimedOut, ""), sharing).reason;
        assert_eq!([Sharing::Mps, Sharing::Exclusive].map(reason), [Reason::SharedGpu, Reason::BenchmarkTimedOut]);
    }

    #[test]
    fn work_that_broke_off_is_never_tried_again() {
        use Reason::*;
        for reason in [BenchmarkCrashed, BenchmarkTimedOut, DeviceError, CommandFailed] {
            assert_eq!(ended(None, Some(reason), 1), (Some(Verdict::NoVerdict), reason));
        }
    }

    #[test]
    fn a_slow_node_that_is_also_in_doubt_says_so() {
        assert!(record_after(Some(1), Some(Reason::PodLost), 1).incomplete);
        assert!(!record_after(Some(1), None, 1).incomplete);

        let mut outlier = Standing::default();
        outlier.checks = record_after(Some(1), None, 1).evidence.unwrap().checks;
        let in_doubt = |reason| {
            let record = close(&NodeRecord::default(), Outcome::no_verdict(reason, ""), at(1));
            among_peers(&record, &outlier, None).incomplete
        };
        assert_eq!([Reason::BenchmarkCrashed, Reason::NothingJudged].map(in_doubt), [true, false]);
    }
}
