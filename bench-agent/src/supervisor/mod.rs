//! Turns a plan into a report, whatever becomes of the benchmarks.

mod child;
mod code_cache;
mod findings;
mod selection;
mod session;
mod together;
mod watch;

use std::{collections::HashSet, time::Instant};

use assay_report::{
    Backend, Cause, Problem, Report, Vendor,
    plan::{BackendPolicy, Benchmark, Plan},
};
pub use child::Child;
pub use selection::Scope;
use session::Session;
use watch::Watch;

use crate::{
    Result,
    backend::Target,
    group::Group,
    host,
    vendor::{self, Monitor, amd},
};

/// Half of what a stored report may take, which leaves room for its checks and for other steps.
const REPORT_BYTES: usize = 128 << 10;
const MOST_WARNINGS: usize = 256;

/// `starting` is told of each benchmark as it begins.
pub fn measure(plan: &Plan, scope: &Scope, mut starting: impl FnMut(&Benchmark)) -> Report {
    let epoch = Instant::now();
    let (mut report, watch) = begin(plan, scope, epoch);
    if report.problem.is_some() {
        return report;
    }
    let gpus = report.environment.gpus.clone();
    let mut session = Session::new(plan, &gpus, watch, epoch);
    for benchmark in &plan.benchmarks {
        starting(benchmark);
        report.results.push(session.run(benchmark));
    }
    session.finish(&mut report);
    fit(report)
}

/// As [`measure`], for a member of a group. Fails if the group cannot work together.
pub fn measure_together(
    plan: &Plan,
    scope: &Scope,
    group: &mut Group,
    mut starting: impl FnMut(&Benchmark),
) -> Result<Report> {
    let epoch = Instant::now();
    let (mut report, watch) = begin(plan, scope, epoch);
    together::get_ready(group, &report)?;
    let gpus = report.environment.gpus.clone();
    let mut session = Session::new(plan, &gpus, watch, epoch);
    for benchmark in &plan.benchmarks {
        starting(benchmark);
        report.results.push(session.run_together(benchmark, group)?);
    }
    session.finish(&mut report);
    Ok(fit(report))
}

/// A report with no results, and the GPUs that would be measured. It has a problem if they are not fit for that.
pub fn look_over(plan: &Plan, scope: &Scope) -> (Report, Vec<Target>) {
    let (mut report, watch) = begin(plan, scope, Instant::now());
    let fault = report.faults.first().map(|fault| Problem::new(Cause::HardwareRefused, fault.message.clone()));
    let slices = report.environment.gpus.iter().any(|gpu| gpu.mig_profile.is_some());
    let slices = slices.then(|| Problem::new(Cause::SetupError, "NCCL cannot use MIG slices: it needs whole GPUs."));
    let of_amd = (report.environment.vendor() == Vendor::Amd).then(|| Problem::new(Cause::SetupError, amd::NO_FABRIC));
    report.problem = report.problem.take().or(of_amd).or(fault).or(slices).or_else(|| watch?.refusal());
    let targets = session::targets_by_worker(&report.environment.gpus).concat();
    (report, targets)
}

/// A report that has its backend, or else its problem. There is a watch if the backend is a device.
fn begin(plan: &Plan, scope: &Scope, epoch: Instant) -> (Report, Option<Watch>) {
    let mut report = Report::new(plan.clone(), env!("CARGO_PKG_VERSION"));
    report.environment = host::environment();
    let watch = match find_gpus(&mut report, scope, epoch) {
        Ok(watch) => Some(watch),
        Err(problem) if may_fall_back(&report, scope, &problem) => {
            report.warnings.push(format!("the CPU stood in, which says nothing of any GPU: {problem}").into());
            None
        }
        Err(problem) => return (Report { problem: Some(problem), ..report }, None),
    };
    report.backend = Some(if watch.is_some() { Backend::Device } else { Backend::Fallback });
    (report, watch)
}

fn find_gpus(report: &mut Report, scope: &Scope, epoch: Instant) -> Result<Watch> {
    if report.plan.allocation.is_some_and(|allocation| allocation.count == 0) {
        return Err(Problem::new(Cause::NoDevice, "the container was given no GPU; check that the node offers any"));
    }
    let (inventory, telemetry) = vendor::discover(&report.plan)?;
    let (faults, gpus) = selection::select(report.plan.allocation, scope, &inventory);
    report.environment.driver_version.clone_from(&inventory.driver_version);
    report.faults = faults;
    report.warnings.extend(inventory.left_out.iter().chain(&inventory.warnings).map(|why| why.as_str().into()));
    if report.faults.is_empty() || report.plan.allocation.is_some() {
        report.warnings.extend(inventory.unreachable.iter().map(|why| why.as_str().into()));
    }
    report.environment.gpus = gpus?;
    let left_out = inventory.gpus.len() - report.environment.gpus.len();
    report.environment.gpus_left_out = (left_out > 0).then_some(left_out as u16);
    report.warnings.extend(report.environment.gpus.iter().flat_map(|gpu| inventory.unchecked(gpu.index)));
    Ok(Watch::start(Monitor::new(telemetry, &report.environment.gpus, epoch), report))
}

/// The CPU stands in for GPUs that are not there, never for ones that are broken.
fn may_fall_back(report: &Report, scope: &Scope, problem: &Problem) -> bool {
    let were_given = report.plan.allocation.is_some_and(|allocation| allocation.count > 0) || scope.names_a_gpu();
    let are_absent = problem.cause == Cause::NoDevice && report.faults.is_empty() && !were_given;
    are_absent && report.plan.backend_policy == BackendPolicy::AllowFallback
}

/// Keeps as many samples as there is room for. Summaries always cover them all.
fn fit(mut report: Report) -> Report {
    let mut seen = HashSet::new();
    report.warnings.retain(|warning| seen.insert(warning.clone()));
    report.warnings.truncate(MOST_WARNINGS);
    let bytes = |report: &Report| serde_json::to_vec(report).map_or(0, |json| json.len());
    let mut smallest: Option<Report> = None;
    for keep in [64, 32, 16, 8, 0] {
        report.thin(keep);
        if bytes(&report) <= REPORT_BYTES {
            return report;
        }
        // A summary is longer than a few samples.
        smallest = smallest.into_iter().chain([report.clone()]).min_by_key(bytes);
    }
    smallest.unwrap_or(report)
}
