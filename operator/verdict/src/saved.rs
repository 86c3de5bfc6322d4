//! Another tool's saved output or snapshot, in the form of a report.

use assay_report::{
    Backend, BenchmarkResult, Environment, Measured, Report,
    hardware::{Admission, Capture, Record, Validity},
    plan::{Benchmark, Plan},
};

/// A report of what a tool printed with no agent beside it. Its numbers are judged although nobody watched the
/// hardware, and it says so.
pub fn saved_output(benchmark: Benchmark, measured: Measured) -> Report {
    let result =
        BenchmarkResult { validity: Validity::Unknown, ..BenchmarkResult::unwatched(&benchmark.name, measured) };
    Report {
        started_at: Default::default(),
        backend: Some(Backend::Device),
        warnings: vec!["the hardware state is not known: another tool's output does not record throttling".into()],
        results: vec![result],
        ..Report::new(Plan { benchmarks: vec![benchmark], ..Plan::default() }, "")
    }
}

/// A report of the hardware's state at one moment, with no work done.
pub fn snapshot(environment: Environment, capture: Capture) -> Report {
    let record = Record { admission: Admission::Proceed, before: capture.clone(), after: capture };
    Report {
        started_at: Default::default(),
        backend: Some(Backend::Device),
        environment,
        hardware: Some(record),
        ..Report::new(Plan::default(), "")
    }
}

pub fn is_snapshot(report: &Report) -> bool {
    report.agent_version.is_empty() && report.plan.benchmarks.is_empty() && !report.environment.gpus.is_empty()
}

pub fn is_saved_output(report: &Report) -> bool {
    report.agent_version.is_empty() && report.environment.gpus.is_empty()
}

#[cfg(test)]
mod tests {
    use assay_crds::outcome::Reason;
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        judge_node,
        testing::{criteria, report, sweep},
    };

    #[test]
    fn a_tools_output_is_judged_with_a_warning_unless_counters_are_required() {
        let mut measured = report(|report| sweep(report, [(1 << 30, 100.0)]));
        let mut saved = saved_output(measured.plan.benchmarks.remove(0), measured.results.remove(0).measured);
        let budget = criteria(json!({"budgets": [{"benchmark": "nccl", "metric": "busBandwidth", "min": "50 GB/s"}]}));
        assert_eq!(judge_node(&budget, [&saved]).outcome.reason, Reason::Passed);
        assert!(saved.warnings[0].contains("does not record throttling") && !is_snapshot(&saved));
        assert_eq!(saved.started_at.as_second(), 0);
        saved.plan.hardware.require_counters = true;
        assert_eq!(judge_node(&budget, [&saved]).outcome.reason, Reason::ThrottlingUnknown);
    }

    #[test]
    fn a_snapshot_passes_without_speed_unless_it_shows_a_fault_or_a_fabric_that_is_starting() {
        let reason = |mut state: Value| {
            state["gpu"] = json!(0);
            state["celsius"] = json!(40);
            let capture = serde_json::from_value(json!({"offsetMs": 0, "gpus": [state]})).unwrap();
            let snapshot = snapshot(report(|_| ()).environment, capture);
            assert_eq!((snapshot.backend, snapshot.started_at.as_second()), (Some(Backend::Device), 0));
            judge_node(&criteria(json!({})), [&snapshot]).outcome.reason
        };
        let states = [json!({}), json!({"eccErrors": 1}), json!({"fabric": "Starting"})];
        assert_eq!(states.map(reason), [Reason::PassedWithoutSpeed, Reason::EccErrors, Reason::HardwareRefused]);
        assert!(!is_snapshot(&report(|report| report["plan"]["benchmarks"] = json!([]))));
    }
}
