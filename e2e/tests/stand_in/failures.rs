//! Whatever stops a benchmark, the report names it.

use std::fs;

use assay_crds::outcome::{Reason, Verdict::*};
use assay_report::Report;
use serde_json::json;

use crate::machine::*;

#[track_caller]
fn assert_the_next_benchmark_ran(report: &Report) {
    let next = &report.results[1].measured;
    assert_eq!((&next.problem, next.series.len()), (&None, 2));
}

#[test]
fn a_hung_kernel_ends_at_its_deadline() {
    let hanging = json!({"name": "hanging", "timeout": "8s", "numerics": {}});
    let report = measure("gpu1.fault=hang,gpu1.in=advect", json!([hanging, "submit"]));
    assert_judged(
        &report,
        NoVerdict,
        Reason::BenchmarkTimedOut,
        "running on GPU 1 (00000000:1B:00.0, serial 1650001) after 8s",
    );
    assert_the_next_benchmark_ran(&report);
}

#[test]
fn a_crash_is_reported_with_its_signal_and_last_words() {
    let report = measure("gpu0.fault=crash,gpu0.in=advect", json!(["numerics", "submit"]));
    for words in ["ended on GPU 0", "SIGABRT", "crashing as told"] {
        assert_judged(&report, NoVerdict, Reason::BenchmarkCrashed, words);
    }
    assert_the_next_benchmark_ran(&report);
}

#[test]
fn an_error_on_one_gpu_leaves_the_others_measured() {
    let report = measure("gpu1.fault=error,gpu1.in=copy", json!(["memory", "submit"]));
    assert_judged(&report, NoVerdict, Reason::DeviceError, "CUDA_ERROR_ILLEGAL_ADDRESS");
    assert_judged(&report, NoVerdict, Reason::DeviceError, "memory: GPU 1 (00000000:1B:00.0, serial 1650001): ");
    assert_eq!(report.results[0].measured.series[0].dimensions.gpu, Some(0));
    assert_the_next_benchmark_ran(&report);
}

#[test]
fn a_gpu_that_is_lost_mid_run_fails() {
    let report = measure("gpu1.lost=1,gpu1.fault=error,gpu1.in=copy", json!(["memory"]));
    assert_judged(&report, Fail, Reason::MissingGpus, "GPU 1 (00000000:1B:00.0, serial 1650001) has fallen off");
}

#[test]
fn a_timer_that_disagrees_with_the_host_is_not_believed() {
    for rate in ["0.1", "100", "0", "nan"] {
        let report = measure(&format!("gpu0.timer_rate={rate}"), json!(["memory"]));
        assert_judged(&report, NoVerdict, Reason::UntrustedTiming, "serial 1650000): its timer gave");
    }
}

#[test]
fn a_broken_driver_is_named_and_the_cpu_does_not_hide_it() {
    let plan = plan(json!(["submit"]), json!({"backendPolicy": "AllowFallback"}));
    for (machine, reason, words) in [
        (Machine::with("nvml_init_error=18"), Reason::DriverMismatch, "different versions"),
        (Machine::with("cuda_init_error=803"), Reason::DriverMismatch, "do not match its kernel module"),
        (Machine::with("cuda=11080"), Reason::DriverMismatch, "supports CUDA 11.8"),
        (Machine::with("gpu0.hidden_from_cuda=1"), Reason::DeviceError, "serial 1650000): NVML lists GPU-f00d0000"),
        (Machine::with("").without("libcuda.so.1"), Reason::MissingLibrary, "libcuda.so.1"),
    ] {
        assert_judged(&machine.measure(&plan), NoVerdict, reason, words);
    }
}

#[test]
fn a_missing_library_stops_only_the_benchmark_that_needs_it() {
    let machine = Machine::with("");
    fs::copy(machine.path("lib/libnccl.so.2"), machine.path("lib/libcublasLt.so.12")).unwrap();
    let report = machine.measure(&plan(json!(["gemm", "submit"]), json!({})));
    assert_judged(&report, NoVerdict, Reason::MissingLibrary, "gemm: libcublasLt.so.12 has no cublasLtGetVersion");
    assert_the_next_benchmark_ran(&report);
}

#[test]
fn work_that_does_not_fit_says_so() {
    let report = measure("gpus=1", json!([{"name": "huge", "gemm": {"size": 32768}}]));
    assert_judged(&report, NoVerdict, Reason::SetupError, "cannot allocate 2048 MiB");
}

#[test]
fn a_memory_test_that_gets_too_little_memory_does_not_pass() {
    let report = measure("gpus=1,gpu0.overstates_free=1", json!(["memoryTest"]));
    assert_judged(&report, NoVerdict, Reason::SetupError, "MiB could be allocated");
}

#[test]
fn an_error_in_a_collective_names_the_rank_s_gpu() {
    for work in ["collective", "compare_share"] {
        let report = measure(&format!("gpu1.fault=error,gpu1.in={work}"), json!(["collective"]));
        assert_judged(&report, NoVerdict, Reason::DeviceError, "collective: GPU 1 (");
    }
}
