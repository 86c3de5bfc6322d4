//! A machine that is set up wrongly, or lent out in part, is never taken for a broken card.

use assay_crds::outcome::{Reason, Verdict::*};
use assay_report::{Report, hardware::Validity, plan::Plan};
use serde_json::json;

use crate::machine::*;

#[test]
fn an_error_of_set_up_gives_its_fix() {
    for (settings, words) in [
        ("gpu1.context_error=46", "nvidia-smi -c DEFAULT"),
        ("gpu1.context_error=102", "licence"),
        ("gpu1.context_error=221", "libnvidia-ptxjitcompiler"),
        ("gpu1.context_error=223", "CUDA_DISABLE_PTX_JIT"),
        ("cuda_init_error=304", "/dev/nvidia*"),
        ("cuda_init_error=802", "nvidia-fabricmanager"),
        ("cuda_init_error=805", "nvidia-cuda-mps-control"),
        ("gpu0.context_error=808", "nvidia-cuda-mps-control"),
        ("nvml_init_error=4", "/dev/nvidia*"),
        ("gpu1.denied=1", "1 of the machine's GPUs cannot be opened"),
    ] {
        let report = Machine::with(settings).measure(&plan(json!(["submit"]), json!({"allocation": {"count": 2}})));
        assert_judged(&report, NoVerdict, Reason::SetupError, words);
    }
}

#[test]
fn a_card_of_another_container_is_no_error() {
    assert_passes(
        &Machine::with("gpu1.denied=1").measure(&plan(json!(["memory"]), json!({"allocation": {"count": 1}}))),
    );
}

#[test]
fn a_status_that_is_newer_than_the_agent_is_a_device_error() {
    assert_judged(&measure("gpu0.context_error=226", json!(["submit"])), NoVerdict, Reason::DeviceError, "(226)");
}

#[test]
fn too_little_shared_memory_for_eight_pcie_cards_says_so() {
    let report = measure("gpus=8,shm_mib=1024", json!(["collective"]));
    for words in ["raise pod.sharedMemory", "NCCL WARN the stand-in has no room in /dev/shm"] {
        assert_judged(&report, NoVerdict, Reason::SetupError, words);
    }
}

#[test]
fn waiting_for_the_mps_server_is_no_hang_of_the_card() {
    let waiting = json!([{"name": "waiting", "timeout": "1s", "submit": {}}]);
    let under = |sharing: &str| {
        let allocation = json!({"allocation": {"count": 1, "sharing": sharing}});
        Machine::with("gpus=1,context_waits=1").measure(&plan(waiting.clone(), allocation))
    };
    assert_judged(&under("MPS"), NoVerdict, Reason::SetupError, "one user at a time");
    assert_judged(&under("Exclusive"), NoVerdict, Reason::BenchmarkTimedOut, "");
}

#[test]
fn work_fits_in_what_the_neighbours_leave() {
    let shared = json!({"allocation": {"count": 1, "sharing": "TimeSlicing"}});
    let benchmarks = json!(["gemm", "memory", "transfer", "numerics"]);
    let report = Machine::with("gpus=1,memory_mib=16,taken_mib=13").measure(&plan(benchmarks, shared));
    assert!(report.results.iter().all(|result| result.measured.problem.is_none()), "{:?}", report.results);
    assert_eq!(result(&report, "memory").measured.workload.as_deref(), Some("1 MiB"));
}

fn on_one_core(machine: &Machine, plan: &Plan) -> Report {
    let allowed = std::fs::read_to_string("/proc/self/status").unwrap();
    let first =
        allowed.split_once("Cpus_allowed_list:").unwrap().1.trim_start().split(['-', ',', '\n']).next().unwrap();
    let agent = machine.step_command(plan);
    let mut taskset = machine.command("/usr/bin/taskset".into());
    taskset.args(["--cpu-list", first]).arg(agent.get_program()).args(agent.get_args());
    machine.open(taskset.envs(agent.get_envs().filter_map(|(name, value)| Some((name, value?)))))
}

#[test]
fn a_latency_that_was_taken_on_too_few_processors_is_void() {
    let machine = Machine::with("gpus=4");
    let plan = plan(json!(["memory", "submit"]), json!({"sampling": {"repeats": 1, "warmup": "1s"}}));
    let report = on_one_core(&machine, &plan);

    assert_eq!(
        report.results.iter().map(|result| result.validity).collect::<Vec<_>>(),
        [Validity::Valid, Validity::Starved]
    );
    let judged = |criteria| assay_verdict::judge_node(&serde_json::from_value(criteria).unwrap(), [&report]);
    let unasked = judged(json!({}));
    assert!(unasked.outcome.verdict == Pass && unasked.warnings[0].contains("waited for a processor"), "{unasked:?}");
    assert!(unasked.figures.iter().all(|figure| figure.benchmark != "submit"));
    let budgeted = judged(json!({"budgets": [{"benchmark": "submit", "metric": "latency", "max": "1s"}]}));
    assert_eq!((budgeted.outcome.verdict, budgeted.outcome.reason), (NoVerdict, Reason::CpuStarved));
}

#[test]
fn allowing_unknown_throttling_does_not_let_a_starved_latency_count() {
    let machine = Machine::with("gpus=4,gpu0.unreadable=power_brake");
    let settings = json!({"sampling": {"repeats": 1, "warmup": "1s"}, "hardware": {"allowUnknownThrottling": true}});
    let report = on_one_core(&machine, &plan(json!(["submit"]), settings));
    assert_eq!(report.results[0].validity, Validity::Starved);
}
