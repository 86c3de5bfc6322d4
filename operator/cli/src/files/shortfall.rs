//! Whether an agent's report is all that the manifest asks for. The operator needs no such check: it writes the plan.

use assay_crds::{
    benchmark_run::BenchmarkRunSpec,
    outcome::{Outcome, Reason},
};
use assay_report::{
    Backend, Report,
    plan::{Benchmark, Kind, Plan},
};

/// The manifest's plan for the GPUs of this report. With neither a suite nor a benchmark, it asks for none.
pub fn wanted(spec: &BenchmarkRunSpec, report: &Report) -> Plan {
    let (benchmarks, sampling, hardware) = (spec.benchmarks.clone(), spec.sampling.clone(), spec.hardware.clone());
    let plan = Plan { benchmarks, sampling, hardware, allocation: report.plan.allocation, ..Plan::default() };
    if spec.suite.is_some() { plan.with_suite(spec.suite) } else { plan }
}

pub fn missing_gpus(spec: &BenchmarkRunSpec, report: &Report) -> Option<Outcome> {
    let (found, expected) = (report.environment.gpus.len(), spec.gpus.count.unwrap_or(spec.gpus.expected?));
    let message = format!("the report has {found} GPUs, and the manifest expects {expected}. Check nvidia-smi.");
    (report.backend == Some(Backend::Device) && found < expected.into())
        .then(|| Outcome::fail(Reason::MissingGpus, message))
}

/// Commands are left to their budgets, since their output is often a file of its own.
pub fn missing_work(wanted: &Plan, report: &Report) -> Option<Outcome> {
    let was_run = |one: &Benchmark| {
        report.plan.benchmarks.iter().any(|own| own.name == one.name && own.kind.canonical() == one.kind.canonical())
    };
    let built_in = wanted.benchmarks.iter().filter(|one| !matches!(one.kind, Kind::Command(_)));
    let absent: Vec<&str> = built_in.filter(|one| !was_run(one)).map(|one| one.name.as_str()).collect();
    let gap = match wanted.sampling.duration {
        _ if !absent.is_empty() => format!("lacks {} as the manifest has it", absent.join(", ")),
        Some(duration) if report.plan.sampling.duration < Some(duration) => format!("did not sample for {duration}"),
        _ => return None,
    };
    Some(Outcome::no_verdict(Reason::NotMeasured, format!("the report {gap}. Measure again, or change the manifest.")))
}
