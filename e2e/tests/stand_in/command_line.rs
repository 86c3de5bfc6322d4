//! `bench-agent run`, as an engineer on a bare node sees it.

use std::process::Command;

use assay_report::transport;

use crate::machine::*;

struct Seen {
    status: i32,
    out: String,
    errors: String,
}

fn finish(command: &mut Command) -> Seen {
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Seen { status: output.status.code().unwrap(), out, errors }
}

fn run(machine: &Machine, flags: &str) -> Seen {
    finish(machine.agent().args(["run", "--warmup=0s", "--repeats=1"]).args(flags.split_whitespace()))
}

#[track_caller]
fn assert_says(seen: &Seen, status: i32, words: &str) {
    assert!(seen.status == status && seen.errors.contains(words), "{}: {}{}", seen.status, seen.out, seen.errors);
}

#[test]
fn a_healthy_node_gets_progress_and_a_table() {
    let seen = run(&Machine::with(""), "");
    assert_says(&seen, 0, "[5/5] numerics");
    for words in ["Driver 580.95.05", "Stand-in GPU", "Gen5 x16", "bandwidth hostToDevice", "TFLOP/s", "correct, Valid"]
    {
        assert!(seen.out.contains(words), "{words} is not in\n{}", seen.out);
    }
}

#[test]
fn json_is_a_report_of_the_gpus_asked_for() {
    let machine = Machine::with("gpus=3");
    let report = transport::decode(run(&machine, "-o json --gpus 2 -b memory").out.as_bytes()).unwrap();
    assert_passes(&report);
    assert_eq!([0, 1, 2].map(|gpu| machine.gpu_was_used(gpu)), [false, false, true]);
    assert_eq!(report.results[0].measured.series[0].dimensions.gpu, Some(2));
    assert_says(&run(&machine, "--gpus 7"), 2, r#"names "7", and the GPUs here are 0, 1, 2"#);
}

#[test]
fn the_exit_status_tells_a_failure_from_a_gap() {
    let flipped = Machine::with("gpu1.fault=flip,gpu1.in=fill");
    assert_says(&run(&flipped, "-b memoryTest"), 1, "failed: memoryTest: wrong result on GPU 1");
    let braked = || Machine::with("gpu0.throttle=power_brake");
    assert_says(
        &run(&braked(), "-b submit"),
        2,
        "submit is not believed: GPU 0 (00000000:1A:00.0, serial 1650000) was under power brake",
    );
    assert_says(
        &run(&braked(), "--suite burnin"),
        1,
        "failed: gemm: GPU 0 (00000000:1A:00.0, serial 1650000) was under power brake",
    );
    assert_says(&run(&Machine::with("gpus=1"), "-b peer"), 2, "none of the benchmarks applies");
}

#[test]
fn polling_is_believed_unless_counters_are_required() {
    let old = Machine::with("gpus=1,driver=570.86.15");
    assert_says(&run(&old, "-b submit"), 0, "");
    assert_says(&run(&old, "-b submit --require-counters"), 2, "submit is not believed");
}

#[test]
fn without_a_driver_it_says_so_and_falls_back_only_when_allowed() {
    let machine = Machine::with("").without("libnvidia-ml.so.1");
    assert_says(&run(&machine, ""), 2, "no NVIDIA driver");
    assert_says(&run(&Machine::with("nvml_init_error=9"), ""), 2, "kernel module is not loaded");
    let seen = run(&machine, "--allow-fallback");
    assert_says(&seen, 0, "the CPU stood in");
    assert!(seen.out.starts_with("Fallback"), "{}", seen.out);
}

#[test]
fn the_cpu_stands_in_for_gpus_that_are_hidden_and_not_for_one_that_is_named() {
    let machine = Machine::with("gpu1.absent=1");
    assert_says(&run(&machine, "--allow-fallback -b submit --gpus 1"), 2, "GPU 1 cannot be reached");
    for hidden in ["", "-1"] {
        let mut agent = machine.agent();
        agent.args(["run", "--allow-fallback", "--warmup=0s", "-bsubmit"]).env("CUDA_VISIBLE_DEVICES", hidden);
        assert_says(&finish(&mut agent), 0, "the CPU stood in");
    }
}

#[test]
fn throttling_fails_a_burn_in_that_also_met_an_error() {
    let machine = Machine::with("gpu0.throttle=power_brake,gpu1.fault=error,gpu1.in=copy");
    assert_says(
        &run(&machine, "-b memory --fail-on-throttle"),
        1,
        "failed: memory: GPU 0 (00000000:1A:00.0, serial 1650000) was under power brake",
    );
}

#[test]
fn mistaken_flags_are_explained() {
    let machine = Machine::with("");
    assert_says(&run(&machine, "-b gemm -b gemm:dtype=fp8"), 2, "two benchmarks are named gemm");
    assert_says(&run(&machine, "-b gemm:size=7"), 2, "size must be a multiple of 16");
    assert_says(&run(&machine, "--cooldown 1m --timeout 5s"), 2, "--timeout must be longer");
    assert_says(&run(&machine, "--duration 1m"), 2, "cannot be used with");
}
