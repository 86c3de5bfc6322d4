//! Turns a spec into the steps of one pod, with every default and timeout resolved.

use std::time::Duration;

use assay_crds::{benchmark_report::MAX_REPORT_BYTES, benchmark_run::BenchmarkRunSpec};
use assay_report::{
    plan::{Allocation, Plan},
    transport,
};

use super::steps::{self, MAX_STEPS, PodStep};

/// What a pod gets beyond its benchmarks when timeouts.perNode is not set; mostly for pulling images.
const START_ALLOWANCE: Duration = Duration::from_mins(10);
/// Linux refuses a longer environment variable.
const MAX_PLAN_BYTES: usize = 120 << 10;
/// A point with its series' labels and its summary, as JSON.
const POINT_BYTES: usize = 340;
/// What each step records of each GPU: its identity, and its state before and after.
const GPU_BYTES: usize = 2000;

#[derive(Debug)]
pub struct PodPlan {
    pub steps: Vec<PodStep>,
    pub allocation: Allocation,
    /// How long the pod may take on its node.
    pub deadline: Duration,
}

/// Finds what is wrong with a spec whatever the node.
pub fn validate(spec: &BenchmarkRunSpec) -> Result<(), String> {
    let count = spec.gpus.count.or(spec.gpus.expected).unwrap_or(1);
    let allocation = Allocation { count, ..Allocation::default() };
    resolve(spec, allocation)?;
    let benchmarks = whole(spec, allocation).benchmarks;
    assay_verdict::check_budgets_apply(&spec.criteria.budgets, &benchmarks)?;
    if let Some(scoring) = &spec.criteria.scoring {
        assay_verdict::check_scoring_applies(scoring, &benchmarks)?;
    }

    let resources =
        spec.pod.resources.iter().flat_map(|resources| resources.requests.keys().chain(resources.limits.keys()));
    if let Some(name) =
        resources.into_iter().find(|name| name.starts_with("nvidia.com/") || **name == spec.gpus.resource)
    {
        return Err(format!("pod.resources names {name}; GPUs are asked for in gpus"));
    }
    // CDI annotations would hand the pod devices that the scheduler did not give it.
    let reserved = |key: &&String| key.starts_with("gpuassay.dev/") || key.contains("cdi.k8s.io/");
    match spec.pod.labels.keys().chain(spec.pod.annotations.keys()).find(reserved) {
        Some(key) => Err(format!("the pod label or annotation {key} is reserved")),
        None => Ok(()),
    }
}

/// All that the spec asks of one node, as one plan.
pub fn whole(spec: &BenchmarkRunSpec, allocation: Allocation) -> Plan {
    let plan = Plan {
        backend_policy: spec.backend_policy,
        allocation: Some(allocation),
        benchmarks: spec.benchmarks.clone(),
        sampling: spec.sampling.clone(),
        hardware: spec.hardware.clone(),
        ..Plan::default()
    };
    plan.with_suite(spec.suite)
}

pub fn resolve(spec: &BenchmarkRunSpec, allocation: Allocation) -> Result<PodPlan, String> {
    let whole = whole(spec, allocation);
    let mut steps =
        spec.compare.as_ref().map_or_else(|| Ok(steps::split(&whole)), |compare| steps::paired(compare, &whole))?;
    if steps.len() > MAX_STEPS {
        return Err(format!("the run has {} steps, and a pod takes {MAX_STEPS} at most", steps.len()));
    }
    let deadline = nest_timeouts(&mut steps, spec.timeouts.per_node.map(assay_report::Duration::get))?;
    check_size(&steps, allocation)?;
    Ok(PodPlan { steps, allocation, deadline })
}

/// Gives each benchmark a timeout such that together they end before the pod's, which is returned. The innermost
/// timeout then fires first, and names the benchmark.
fn nest_timeouts(steps: &mut [PodStep], per_node: Option<Duration>) -> Result<Duration, String> {
    let all =
        || steps.iter().flat_map(|step| step.plan.benchmarks.iter().map(|benchmark| (benchmark, &step.plan.sampling)));
    let wanted: Duration = all().map(|(benchmark, sampling)| benchmark.timeout(sampling)).sum();
    let least: Duration =
        all().map(|(benchmark, sampling)| benchmark.timeout.map_or(sampling.least_time(), |own| own.get())).sum();
    let open = all().filter(|(benchmark, _)| benchmark.timeout.is_none()).count() as u32;
    if let Some((benchmark, _)) =
        all().find(|(benchmark, sampling)| benchmark.timeout(sampling) <= sampling.least_time())
    {
        return Err(format!("the timeout of {} is no longer than its warm-up, duration and cool-down", benchmark.name));
    }
    let deadline = per_node.unwrap_or(wanted + START_ALLOWANCE);
    // A tenth is left for starting containers.
    let usable = per_node.map_or(wanted, |per_node| per_node.mul_f64(0.9));
    let spare =
        usable.checked_sub(least).filter(|spare| *spare >= Duration::from_secs(open.into())).ok_or_else(|| {
            let needed = Duration::from_secs((least + Duration::from_secs(open.into())).div_f64(0.9).as_secs() + 1);
            format!(
                "timeouts.perNode is too short: the benchmarks need at least {}",
                assay_report::Duration::from(needed)
            )
        })?;
    for PodStep { plan: step, .. } in steps {
        for benchmark in step.benchmarks.iter_mut().filter(|benchmark| benchmark.timeout.is_none()) {
            let share = (step.sampling.least_time() + spare / open).as_millis();
            let timeout = if per_node.is_some() {
                Duration::from_millis(share as u64)
            } else {
                benchmark.timeout(&step.sampling)
            };
            benchmark.timeout = Some(timeout.into());
        }
    }
    Ok(deadline)
}

/// Of a comparison, only as much as one launch gives is stored.
fn check_size(steps: &[PodStep], allocation: Allocation) -> Result<(), String> {
    let mut bytes = 0;
    for PodStep { plan: step, .. } in steps {
        let encoded = transport::encode_plan(step).map_err(|error| error.to_string())?.len();
        if encoded > MAX_PLAN_BYTES {
            return Err(format!("a step's arguments and variables take more than {} KiB", MAX_PLAN_BYTES >> 10));
        }
        let points: usize = step.benchmarks.iter().map(|one| one.kind.points(allocation.count.max(1).into())).sum();
        if step.launch == steps[0].plan.launch {
            bytes += encoded + points * POINT_BYTES + usize::from(allocation.count) * GPU_BYTES;
        }
    }
    if bytes > MAX_REPORT_BYTES {
        return Err(format!(
            "a node's report would take {} KiB with {} GPUs, and {} KiB is the most. Split the benchmarks over two runs",
            bytes >> 10,
            allocation.count,
            MAX_REPORT_BYTES >> 10
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::run;

    fn plan(spec: Value) -> PodPlan {
        resolve(&run(spec).spec, Allocation::default()).unwrap()
    }

    #[test]
    fn commands_are_steps_of_their_own_in_the_order_given() {
        let command = json!({"name": "c", "command": {"image": "i", "args": ["a"], "format": "NcclTests"}});
        let plan = plan(json!({"suite": "Quick", "benchmarks": [command, {"name": "gemm", "gemm": {}}]}));
        let names =
            |step: &PodStep| step.plan.benchmarks.iter().map(|one| one.name.as_str()).collect::<Vec<_>>().join(" ");
        assert_eq!(plan.steps.iter().map(names).collect::<Vec<_>>(), ["memory transfer submit numerics", "c", "gemm"]);
    }

    #[test]
    fn benchmarks_time_out_before_their_pod() {
        let benchmarks =
            json!([{"name": "a", "gemm": {}, "timeout": "30s"}, {"name": "b", "gemm": {}}, {"name": "c", "gemm": {}}]);
        let seconds = |timeouts: Value| {
            let plan = plan(json!({"benchmarks": benchmarks, "timeouts": timeouts}));
            let each: Vec<u64> =
                plan.steps[0].plan.benchmarks.iter().map(|one| one.timeout.unwrap().get().as_secs()).collect();
            (each, plan.deadline.as_secs())
        };
        assert_eq!(seconds(json!({})), (vec![30, 181, 181], 992));
        assert_eq!(seconds(json!({"perNode": "100s"})), (vec![30, 30, 30], 100));
    }

    #[test]
    fn the_standard_suite_fits_a_node_of_eight_gpus() {
        assert_eq!(validate(&run(json!({"suite": "Standard", "gpus": {"expected": 8}})).spec), Ok(()));
    }

    #[test]
    fn a_spec_that_cannot_work_is_refused_with_the_cause() {
        let many: Vec<Value> = (0..32).map(|index| json!({"name": format!("b{index}"), "transfer": {}})).collect();
        for (spec, words) in [
            (json!({"sampling": {"duration": "30m"}, "timeouts": {"perNode": "20m"}}), "need at least 2h46m52s"),
            (json!({"benchmarks": [{"name": "a", "gemm": {}, "timeout": "1s"}]}), "timeout of a"),
            (json!({"benchmarks": many, "gpus": {"expected": 16}}), "256 KiB is the most"),
            (json!({"budgets": [{"benchmark": "x", "metric": "y", "min": "1"}]}), "budgets[0]"),
            (json!({"pod": {"resources": {"limits": {"nvidia.com/gpu": 1}}}}), "nvidia.com/gpu"),
            (json!({"pod": {"labels": {"gpuassay.dev/run": "x"}}}), "reserved"),
            (json!({"pod": {"annotations": {"cdi.k8s.io/x": "y"}}}), "reserved"),
        ] {
            let error = validate(&run(spec).spec).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
}
