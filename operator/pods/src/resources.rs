//! What a pod needs besides its GPUs: cores, memory and `/dev/shm`.

use assay_crds::benchmark_run::{BenchmarkRunSpec, Resources};
use assay_report::{
    Sharing,
    plan::{Allocation, Kind},
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::plan::PodPlan;

/// Between GPUs with no direct path, NCCL's all-to-all opens two connections of 9.2 MiB for each ordered pair. Its
/// rings and trees take most of the rest.
const SHARED_MIB_FOR_A_PAIR: u32 = 32;
const LEAST_SHARED_MIB: u32 = 1024;

/// The whole cores to ask for: one for each GPU that a host thread waits on. The node's own pods keep one.
pub fn cores(chosen: Option<&Resources>, plan: &PodPlan, allocatable: u16) -> u16 {
    let mut benchmarks = plan.steps.iter().flat_map(|step| &step.plan.benchmarks);
    // Across nodes, NCCL has a thread for each GPU that feeds the network.
    let spins = plan.spans_nodes()
        || benchmarks.any(|one| matches!(one.kind, Kind::Submit {} | Kind::Bridge {} | Kind::Pipeline(_)));
    if spins && chosen.is_none() { plan.allocation.count.min(allocatable.saturating_sub(1)) } else { 0 }
}

/// The cores to try next, where the scheduler or the API server said that `asked` are too many. A node whose GPUs are
/// taken as well is only busy, and may have the cores once it is free.
pub fn fewer_cores(spec: &BenchmarkRunSpec, asked: u16, refusal: &str) -> Option<u16> {
    let is_busy = refusal.contains(&format!("Insufficient {}", spec.gpus.resource)) || refusal.contains("all claims");
    let names_cpu =
        refusal.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-').any(|word| word == "cpu");
    (asked > 0 && names_cpu && !is_busy).then_some(asked / 2)
}

/// Those of one container, but for GPUs. With no whole core, it asks for a share of one.
pub fn of_container(chosen: Option<&Resources>, cores: u16) -> Resources {
    chosen.cloned().unwrap_or_else(|| {
        let cpu = if cores > 0 { cores.to_string() } else { "250m".to_owned() };
        let requests = [("cpu".to_owned(), Quantity(cpu)), ("memory".to_owned(), Quantity("512Mi".to_owned()))];
        Resources { requests: requests.into(), ..Resources::default() }
    })
}

/// The size of the pod's own `/dev/shm`. Under MPS it has none: the device plugin mounts the MPS server's there, and a
/// volume would hide it.
pub fn shared_memory(spec: &BenchmarkRunSpec, allocation: Allocation) -> Option<Quantity> {
    let mebibytes = u32::from(allocation.count).pow(2).saturating_mul(SHARED_MIB_FOR_A_PAIR).max(LEAST_SHARED_MIB);
    let size = spec.pod.shared_memory.clone().unwrap_or_else(|| Quantity(format!("{mebibytes}Mi")));
    (allocation.sharing != Sharing::Mps).then_some(size)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{plan, testing::run};

    fn whole(count: u16) -> Allocation {
        Allocation { count, ..Allocation::default() }
    }

    #[test]
    fn shared_memory_holds_what_nccl_opens_among_pcie_cards() {
        let mebibytes = |count| -> u64 {
            shared_memory(&run(json!({})).spec, whole(count)).unwrap().0.trim_end_matches("Mi").parse().unwrap()
        };
        assert_eq!([0, 4, 8, 16].map(mebibytes), [1024, 1024, 2048, 8192]);
        for count in 1..=64 {
            let gpus = u64::from(count);
            let all_to_all = gpus * (gpus - 1) * 2 * 9_637_888;
            assert!(mebibytes(count) << 20 >= all_to_all + gpus * (50 << 20), "{count}");
        }
    }

    #[test]
    fn the_users_size_wins_but_nothing_hides_the_memory_of_mps() {
        let spec = run(json!({"pod": {"sharedMemory": "64Mi"}})).spec;
        assert_eq!(shared_memory(&spec, whole(8)), Some(Quantity("64Mi".into())));
        assert_eq!(shared_memory(&spec, Allocation { count: 1, sharing: Sharing::Mps }), None);
    }

    #[test]
    fn a_pod_asks_for_the_cores_that_it_keeps_busy_where_the_node_has_them() {
        let asked = |spec: Value, allocatable| {
            let spec = run(spec).spec;
            let cores = cores(spec.pod.resources.as_ref(), &plan::resolve(&spec, None, whole(8)).unwrap(), allocatable);
            of_container(spec.pod.resources.as_ref(), cores).requests["cpu"].0.clone()
        };
        assert_eq!([96, 8, 1].map(|allocatable| asked(json!({}), allocatable)), ["8", "7", "250m"]);
        assert_eq!(asked(json!({"benchmarks": [{"name": "gemm", "gemm": {}}]}), 96), "250m");
        assert_eq!(asked(json!({"pod": {"resources": {"requests": {"cpu": "2"}}}}), 96), "2");
    }

    #[test]
    fn only_a_refusal_of_its_cores_makes_a_pod_ask_for_fewer() {
        let next = |asked, refusal| fewer_cores(&run(json!({})).spec, asked, refusal);
        let short = "0/9 nodes are available: 1 Insufficient cpu, 8 node(s) didn't match";
        assert_eq!([8, 1, 0].map(|asked| next(asked, short)), [Some(4), Some(0), None]);
        assert_eq!(next(8, "exceeded quota: team, requested: requests.cpu=8, limited: requests.cpu=4"), Some(4));
        assert_eq!(next(8, "1 Insufficient cpu, 1 Insufficient nvidia.com/gpu"), None);
        assert_eq!(next(8, r#"pods "cpu-check-1" is forbidden: exceeded quota: pods=1"#), None);
    }
}
