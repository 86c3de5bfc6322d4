//! Whether a saved file is all that the manifest asks for. The operator needs no such check: it writes the plan.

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
    let benchmarks = spec.benchmarks.clone();
    let sampling = spec.sampling.clone();
    let hardware = spec.hardware.clone();
    let plan = Plan { benchmarks, sampling, hardware, allocation: report.plan.allocation, ..Plan::default() };
    if spec.suite.is_some() { plan.with_suite(spec.suite) } else { plan }
}

/// Some GPUs say nothing of the node's others, unless the manifest asks for no more.
pub fn missing_gpus(spec: Option<&BenchmarkRunSpec>, report: &Report) -> Option<Outcome> {
    let (found, counted) = gpus_shown(report).filter(|_| report.backend == Some(Backend::Device))?;
    let count = spec.and_then(|spec| spec.gpus.count);
    if let Some(left_out) = report.environment.gpus_left_out.filter(|_| count.is_none_or(|count| found < count.into()))
    {
        let all = found + u32::from(left_out);
        let message = format!(
            "it covers {found} of the node's {all} GPUs. Cover them all, or give -f a run with gpus.count: {found}."
        );
        return Some(Outcome::no_verdict(Reason::TooFewGpus, message));
    }
    let expected = count.or(spec?.gpus.expected)?;
    let message = format!("{counted} {found} GPUs, and the manifest expects {expected}. Check nvidia-smi.");
    (found < expected.into()).then(|| Outcome::fail(Reason::MissingGpus, message))
}

/// How many, and in what sense. A job across hosts may take only some GPUs of each.
fn gpus_shown(report: &Report) -> Option<(u32, &'static str)> {
    if !assay_verdict::is_saved_output(report) {
        return Some((report.environment.gpus.len() as u32, "the report has"));
    }
    let measured = &report.results.first()?.measured;
    let is_on_one_host = measured.execution.as_ref().is_none_or(|execution| execution.hosts <= Some(1));
    Some((measured.gpus_used().filter(|_| is_on_one_host && measured.problem.is_none())?, "the tool ran on"))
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
