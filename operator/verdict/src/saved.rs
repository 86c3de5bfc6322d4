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
