//! Healthy nodes of every shape.

use std::{collections::BTreeSet, fs};

use assay_crds::outcome::{Reason, Verdict};
use assay_e2e::stand_in;
use assay_report::{
    Backend, Link, Report,
    hardware::{Admission, Validity},
    plan::{Sensitivity, Suite},
};
use serde_json::{Value, json};

use crate::machine::*;

fn gemms() -> Vec<Value> {
    ["fp32", "tf32", "fp16", "bf16", "fp8"]
        .map(|dtype| json!({"name": dtype, "gemm": {"dtype": dtype, "size": 96}}))
        .into()
}

fn once() -> Value {
    json!({"repeats": 1, "warmup": "0s"})
}

#[test]
fn a_node_of_three_gpus_passes_the_standard_suite() {
    let plan =
        plan(json!([]), json!({"allocation": {"count": 3}, "sampling": once()})).with_suite(Some(Suite::Standard));
    let report = Machine::with("gpus=3").measure(&plan);
    assert_passes(&report);
    assert_eq!((report.backend, &report.warnings[..]), (Some(Backend::Device), &[][..]));
    for (benchmark, result) in plan.benchmarks.iter().zip(&report.results) {
        let is_speed = benchmark.kind.sensitivity() == Sensitivity::Speed;
        // Three GPUs' threads share this machine's cores with other tests.
        let is_starved = benchmark.kind.is_timed_by_host() && result.validity == Validity::Starved;
        let wanted = if is_speed { Validity::Valid } else { Validity::NotApplicable };
        assert!(result.validity == wanted || is_starved, "{}: {:?}", result.name, result.validity);
        let checked: BTreeSet<Option<u16>> = result.measured.answers.iter().map(|answer| answer.gpu).collect();
        let is_between_gpus = matches!(&*result.name, "peer" | "collective");
        let wanted = if is_between_gpus { [None].into() } else { [0, 1, 2].map(Some).into() };
        assert_eq!(checked, wanted, "{}", result.name);
        let is_named = |gpu: &str| result.measured.answers.iter().any(|answer| answer.name.contains(gpu));
        assert!(!is_between_gpus || ["GPU 0", "GPU 1", "GPU 2"].into_iter().all(is_named), "{}", result.name);
        let points: usize = result.measured.series.iter().map(|series| series.points.len()).sum();
        // The stand-in has too little memory for the five largest messages.
        let left_out = if benchmark.name == "collective" { 9 * 5 } else { 0 };
        assert_eq!(points + left_out, benchmark.kind.points(3), "{}", result.name);
    }
    let record = report.hardware.unwrap();
    assert_eq!((record.admission, record.before.gpus[2].watts), (Admission::Proceed, Some(71)));
    assert_eq!(record.after.gpus[2].link_under_load, Some(Link { generation: 5, width: 16 }));
    assert_eq!((report.environment.gpus[1].numa_node, report.environment.gpus[1].memory_mib), (Some(1), Some(8)));
}

#[test]
fn both_lanes_give_the_same_metrics_and_answers() {
    let others = ["memory", "transfer", "submit", "bridge", "pipeline", "memoryTest", "numerics"].map(Value::from);
    let plan =
        plan([gemms(), others.into()].concat().into(), json!({"backendPolicy": "AllowFallback", "sampling": once()}));
    let device = Machine::with("gpus=1").measure(&plan);
    let fallback = Machine::with("").without("libnvidia-ml.so.1").measure(&plan);
    assert_eq!([device.backend, fallback.backend], [Backend::Device, Backend::Fallback].map(Some));
    for (device, fallback) in device.results.iter().zip(&fallback.results) {
        let [(metrics, answers), (same_metrics, same_answers)] = [device, fallback].map(|result| {
            let metrics = result.measured.series.iter().map(|series| (&series.metric, &series.dimensions.variant));
            (metrics.collect::<Vec<_>>(), &result.measured.answers)
        });
        assert_eq!((&metrics, answers.len()), (&same_metrics, same_answers.len()), "{}", device.name);
        assert!(!metrics.is_empty() && !answers.is_empty(), "{device:?}");
        for (one, other) in answers.iter().zip(same_answers) {
            assert_eq!((&one.name, one.gate, one.gpu, other.gpu), (&other.name, other.gate, Some(0), None));
            let (error, other_error) = (one.error.unwrap().get(), other.error.unwrap().get());
            assert!(one.is_right() && (error - other_error).abs() <= one.gate.get() / 100.0, "{one:?} {other:?}");
        }
    }
}

#[test]
fn the_real_cublaslt_takes_the_descriptors_of_every_type() {
    let settings = format!("gpus=1,real_cublaslt={}", stand_in::real_cublaslt().unwrap().display());
    let report = Machine::with(&settings).measure(&plan(gemms().into(), json!({"sampling": once()})));
    for result in &report.results {
        assert_eq!(result.measured.problem, None);
        assert_eq!(result.measured.workload.as_deref(), Some(&*format!("{}, size 96", result.name)));
        assert_eq!(result.measured.library.as_deref(), Some("cuBLASLt 12.0.1"));
    }
}

#[test]
fn collectives_are_right_in_every_type_and_at_uneven_sizes() {
    let collective = json!({"name": "all", "collective": {"dtypes": ["half", "bfloat16"], "sizes": [5000]}});
    let report = Machine::with("gpus=5").measure(&plan(json!([collective]), json!({"sampling": once()})));
    let measured = &report.results[0].measured;
    assert_eq!((&measured.problem, measured.series.len(), measured.answers.len()), (&None, 18, 25));
    assert!(measured.answers.iter().all(|answer| answer.is_right()), "{:?}", measured.answers);
}

fn is_not_applicable(report: &Report, name: &str) -> bool {
    result(report, name).measured.not_applicable.is_some()
}

#[test]
fn what_cannot_apply_is_listed_as_such_and_a_card_with_no_bf16_multiplies_in_fp16() {
    let tf32 = json!({"name": "tf32", "gemm": {"dtype": "tf32"}});
    let report = measure("gpus=1,capability=75,model=Tesla T4", json!(["gemm", tf32, "peer", "collective", "memory"]));
    assert_passes(&report);
    assert_eq!(result(&report, "gemm").measured.workload.as_deref(), Some("fp16, size 256"));
    assert_eq!(["tf32", "peer", "collective"].map(|name| is_not_applicable(&report, name)), [true; 3]);
}

#[test]
fn the_floor_of_memory_does_not_stand_in_for_that_of_an_unknown_chip() {
    let report = measure("gpus=1,capability=140", json!(["gemm", "memory"]));
    assert_judged(&report, Verdict::NoVerdict, Reason::NothingJudged, "gemm: speed was recorded");
}

#[test]
fn the_fallback_has_no_remote_memory() {
    let remote = json!([{"name": "remote", "transfer": {"numa": "Remote"}}]);
    let report = Machine::with("gpus=0").measure(&plan(remote, json!({"backendPolicy": "AllowFallback"})));
    assert!(is_not_applicable(&report, "remote"));
}

#[test]
fn a_pair_without_peer_access_is_measured_and_labelled() {
    let report =
        Machine::with("gpus=3,gpu2.no_peer_access=1").measure(&plan(json!(["peer"]), json!({"sampling": once()})));
    let pairs: Vec<String> =
        report.results[0].measured.series.iter().map(|series| series.dimensions.to_string()).collect();
    assert_eq!(pairs[..2], ["GPU 0 to GPU 1 direct", "GPU 0 to GPU 2 throughHost"]);
}

#[test]
fn each_mig_slice_is_measured_and_has_no_floor() {
    let plan = plan(json!(["memory", "peer"]), json!({"allocation": {"count": 2}}));
    let report = Machine::with("gpus=1,slices=2,memory_mhz=2619,memory_bus_bits=5120").measure(&plan);
    assert_judged(&report, Verdict::NoVerdict, Reason::NothingJudged, "");
    let slice = &report.environment.gpus[1];
    assert_eq!(
        (slice.mig_profile.as_deref(), &*slice.model, &slice.uuid[..4]),
        (Some("1g.10gb"), "Stand-in GPU", "MIG-")
    );
    let memory = result(&report, "memory");
    assert_eq!((memory.validity, memory.measured.series.len()), (Validity::Valid, 2));
    assert!(is_not_applicable(&report, "peer"));
    assert_eq!(report.hardware.unwrap().before.gpus[1].processes, Some(0));
}

#[test]
fn a_ramp_has_a_stage_for_each_doubling_and_a_flood_loses_tasks() {
    let flood = json!({"streams": 3, "ramp": true, "queueDepth": 2, "tasks": 200, "tasksPerSecond": 1_000_000_000});
    let report = measure("gpus=1", json!([{"name": "flood", "pipeline": flood}]));
    let rates = report.results[0].measured.series.iter().filter(|series| series.metric.name == "successRate");
    let stages: Vec<String> = rates.clone().map(|series| series.dimensions.to_string()).collect();
    assert_eq!(stages, ["GPU 0 streams1", "GPU 0 streams2", "GPU 0 streams3"]);
    assert!(rates.flat_map(|series| &series.points[0].samples).all(|percent| (1.0..50.0).contains(&percent.get())));
}

#[test]
fn libraries_are_found_where_pip_puts_them_for_pytorch() {
    let machine = Machine::with("");
    let wheels = machine.path("venv/lib/python3.12/site-packages/nvidia");
    for (library, folder, name) in
        [("libcublasLt.so.12", "cu13/lib", "libcublasLt.so.13"), ("libnccl.so.2", "nccl/lib", "libnccl.so.2")]
    {
        fs::create_dir_all(wheels.join(folder)).unwrap();
        fs::rename(machine.path("lib").join(library), wheels.join(folder).join(name)).unwrap();
        fs::write(wheels.join(folder).join("stand-in.conf"), "").unwrap();
    }
    let collective = json!({"name": "nccl", "collective": {"operations": ["broadcast"], "sizes": [1024]}});
    let mut step = machine.step_command(&plan(json!(["gemm", collective]), json!({"sampling": once()})));
    for result in machine.open(step.env("PATH", machine.path("venv/bin"))).results {
        assert!(result.measured.problem.is_none() && !result.measured.series.is_empty(), "{result:?}");
    }
}
