//! Turns a spec into the steps of one pod, with every default and timeout resolved.

use std::time::Duration;

use assay_crds::{benchmark_report::MAX_REPORT_BYTES, benchmark_run::BenchmarkRunSpec};
use assay_report::{
    plan::{Allocation, Fabric, Group, Kind, Plan},
    transport,
};

use crate::{
    devices::Vendor,
    fabric,
    network::Network,
    steps::{self, MAX_STEPS, PodStep},
};

/// What a pod gets beyond its benchmarks when timeouts.perNode is not set; mostly for pulling images.
const START_ALLOWANCE: Duration = Duration::from_mins(10);
/// How long after the pod's own deadline the operator stops waiting for the kubelet to enforce it.
pub const BACKSTOP: Duration = Duration::from_secs(120);
/// Linux refuses a longer environment variable.
const MAX_PLAN_BYTES: usize = 120 << 10;
/// A point with its series' labels and its summary, as JSON.
const POINT_BYTES: usize = 340;
/// What each step records of each GPU: its identity, and its state before and after.
const GPU_BYTES: usize = 2000;
/// A collective's own timeout is made for links within a node, which are so many times faster than TCP.
const TCP_SLOWDOWN: u32 = 10;

#[derive(Debug)]
pub struct PodPlan {
    pub steps: Vec<PodStep>,
    pub allocation: Allocation,
    /// How long the pod may take on its node, or a group from when all its pods run.
    pub deadline: Duration,
    pub network: Option<Network>,
}

impl PodPlan {
    /// Whether its pod meets others, in a group or a fabric check.
    pub fn spans_nodes(&self) -> bool {
        self.steps.iter().any(|step| step.plan.group.is_some() || step.plan.fabric.is_some())
    }

    /// After how long its kubelet ends the pod. A group's may wait for the last member to be placed, and then to start.
    pub fn active_deadline(&self, queue: Duration) -> Duration {
        let of_group = self.deadline.saturating_add(BACKSTOP).saturating_mul(2).saturating_add(queue);
        if self.spans_nodes() { of_group } else { self.deadline }
    }
}

/// Finds what is wrong with a spec whatever the node.
pub fn validate(spec: &BenchmarkRunSpec, network: Option<Network>) -> Result<(), String> {
    let count = spec.gpus.count.or(spec.gpus.expected).unwrap_or(1);
    let allocation = Allocation { count, ..Allocation::default() };
    check_span(spec)?;
    resolve(spec, network, allocation)?;
    let benchmarks = whole(spec, allocation).benchmarks;
    assay_verdict::check_budgets_apply(&spec.criteria.budgets, &benchmarks)?;
    if let Some(scoring) = &spec.criteria.scoring {
        assay_verdict::check_scoring_applies(scoring, &benchmarks)?;
    }

    let resources =
        spec.pod.resources.iter().flat_map(|resources| resources.requests.keys().chain(resources.limits.keys()));
    if let Some(name) = resources
        .into_iter()
        .find(|name| name.starts_with("nvidia.com/") || name.starts_with("amd.com/") || **name == spec.gpus.resource)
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

/// A group runs only what spans its nodes, and a node alone has nothing to launch across.
fn check_span(spec: &BenchmarkRunSpec) -> Result<(), String> {
    if let Some(fabric) = &spec.fabric {
        return fabric::check(spec, fabric);
    }
    let Some(groups) = &spec.groups else {
        let launched = spec.benchmarks.iter().find(|one| one.kind.command().is_some_and(|it| it.launcher.is_some()));
        return launched.map_or(Ok(()), |one| Err(format!("{} has a launcher, which needs spec.groups", one.name)));
    };
    let alone = spec.benchmarks.iter().find(|one| !one.kind.spans_nodes()).map(|one| one.name.as_str());
    if let Some(name) = alone.or(spec.suite.map(|_| "a suite")) {
        return Err(format!(
            "{name} measures one node, and groups run only collective, Perftest and commands that have a launcher. Move it to a run without groups"
        ));
    }
    let of_a_pair = spec.benchmarks.iter().find(|one| one.kind.command().is_some_and(|it| it.is_client_and_server()));
    if let Some(one) = of_a_pair.filter(|_| groups.size != 2) {
        return Err(format!("{} runs between a server and its client, so groups.size must be 2", one.name));
    }
    match spec.nodes.limit.filter(|limit| *limit < groups.size) {
        Some(limit) => Err(format!("nodes.limit is {limit}, and one group takes {} nodes", groups.size)),
        None => Ok(()),
    }
}

/// All that the spec asks of one node, as one plan.
pub fn whole(spec: &BenchmarkRunSpec, allocation: Allocation) -> Plan {
    let plan = Plan {
        backend_policy: spec.backend_policy,
        allocation: Some(allocation),
        vendor: Vendor::is_amd(&spec.gpus).then_some(assay_report::Vendor::Amd),
        benchmarks: spec.benchmarks.clone(),
        sampling: spec.sampling.clone(),
        hardware: spec.hardware.clone(),
        group: spec.groups.as_ref().map(|groups| Group { size: groups.size, network: None }),
        fabric: spec.fabric.as_ref().map(|fabric| Fabric { settings: fabric.settings.clone(), network: None }.into()),
        ..Plan::default()
    };
    plan.with_suite(spec.suite)
}

pub fn resolve(spec: &BenchmarkRunSpec, network: Option<Network>, allocation: Allocation) -> Result<PodPlan, String> {
    let mut whole = whole(spec, allocation);
    if let Some(fabric) = &mut whole.fabric {
        fabric.network = network.as_ref().map(Network::planned);
        let deadline = fabric::deadline(&spec.timeouts, &fabric.settings);
        let step = PodStep { image: None, env: Vec::new(), mounts: Vec::new(), plan: whole };
        return Ok(PodPlan { steps: vec![step], allocation, deadline, network });
    }
    if let Some((group, network)) = whole.group.as_mut().zip(network.as_ref()) {
        let is_slow = group.network.insert(network.planned()).is_tcp() && spec.timeouts.per_node.is_none();
        for one in whole.benchmarks.iter_mut().filter(|one| is_slow && matches!(one.kind, Kind::Collective(_))) {
            one.timeout = one.timeout.or(Some((one.timeout(&whole.sampling) * TCP_SLOWDOWN).into()));
        }
    }
    let mut steps =
        spec.compare.as_ref().map_or_else(|| Ok(steps::split(&whole)), |compare| steps::paired(compare, &whole))?;
    if steps.len() > MAX_STEPS {
        return Err(format!("the run has {} steps, and a pod takes {MAX_STEPS} at most", steps.len()));
    }
    let deadline = nest_timeouts(&mut steps, spec.timeouts.per_node.map(assay_report::Duration::get))?;
    check_size(&steps, allocation)?;
    Ok(PodPlan { steps, allocation, deadline, network })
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
        let ranks = usize::from(allocation.count.max(1)) * step.group.as_ref().map_or(1, |group| group.size.into());
        let points: usize = step.benchmarks.iter().map(|one| one.kind.points(ranks)).sum();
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
        resolve(&run(spec).spec, None, Allocation::default()).unwrap()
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
    fn each_step_is_told_of_amd_gpus() {
        let of = |gpus: Value| plan(json!({"gpus": gpus})).steps[0].plan.vendor;
        let amd = [json!({"resource": "amd.com/cpx_nps4"}), json!({"deviceClassName": "gpu.amd.com"})];
        assert_eq!(amd.map(of), [Some(assay_report::Vendor::Amd); 2]);
        assert_eq!([json!({}), json!({"deviceClassName": "example.com"})].map(of), [None; 2]);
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
        assert_eq!(validate(&run(json!({"suite": "Standard", "gpus": {"expected": 8}})).spec, None), Ok(()));
    }

    #[test]
    fn a_spec_that_cannot_work_is_refused_with_the_cause() {
        let many: Vec<Value> = (0..32).map(|index| json!({"name": format!("b{index}"), "transfer": {}})).collect();
        let launched = json!({"image": "i", "args": ["a"], "format": "NcclTests", "launcher": "MPI"});
        let pair = json!([{"name": "a", "command": {"image": "i", "args": ["a"], "format": "Perftest"}}]);
        for (spec, words) in [
            (json!({"groups": {"size": 3}, "benchmarks": pair}), "groups.size must be 2"),
            (json!({"sampling": {"duration": "30m"}, "timeouts": {"perNode": "20m"}}), "need at least 2h46m52s"),
            (json!({"benchmarks": [{"name": "a", "gemm": {}, "timeout": "1s"}]}), "timeout of a"),
            (json!({"benchmarks": many, "gpus": {"expected": 16}}), "256 KiB is the most"),
            (json!({"budgets": [{"benchmark": "x", "metric": "y", "min": "1"}]}), "budgets[0]"),
            (json!({"pod": {"resources": {"limits": {"nvidia.com/gpu": 1}}}}), "nvidia.com/gpu"),
            (json!({"groups": {"size": 2}, "suite": "Quick"}), "a suite measures one node"),
            (json!({"groups": {"size": 2}, "benchmarks": [{"name": "a", "gemm": {}}]}), "a measures one node"),
            (json!({"groups": {"size": 4}, "nodes": {"limit": 3}}), "one group takes 4"),
            (json!({"benchmarks": [{"name": "a", "command": launched}]}), "needs spec.groups"),
            (json!({"fabric": {}, "suite": "Quick"}), "takes no suite"),
            (json!({"fabric": {"minBandwidth": "40 TFLOP/s"}}), "a unit such as GB/s"),
            (json!({"fabric": {}, "nodes": {"maxConcurrent": 2}}), "takes no nodes.maxConcurrent"),
            (json!({"pod": {"labels": {"gpuassay.dev/run": "x"}}}), "reserved"),
            (json!({"pod": {"annotations": {"cdi.k8s.io/x": "y"}}}), "reserved"),
        ] {
            let error = validate(&run(spec).spec, None).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
}
