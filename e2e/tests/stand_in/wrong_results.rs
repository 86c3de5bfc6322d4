//! Every check can fail, and names the GPU that failed it where that can be told.

use assay_crds::outcome::{Reason, Verdict};
use serde_json::{Value, json};

use crate::machine::*;

/// `fault` is what befalls GPU 1, as `in=WORK` and further settings.
#[track_caller]
fn assert_caught(benchmark: impl Into<Value>, fault: &str, answer: &str) {
    let settings: Vec<String> = fault.split(',').map(|setting| format!("gpu1.{setting}")).collect();
    let report = measure(&settings.join(","), json!([benchmark.into()]));
    assert_judged(&report, Verdict::Fail, Reason::WrongResult, "GPU 1");
    let wrong: Vec<_> = report.results[0].measured.answers.iter().filter(|answer| !answer.is_right()).collect();
    assert!(wrong.iter().all(|each| each.gpu == Some(1)) && wrong.iter().any(|each| each.name == answer), "{wrong:?}");
}

#[test]
fn one_flipped_bit_in_memory_is_counted() {
    let report = measure("gpu1.fault=flip,gpu1.in=fill", json!(["memoryTest"]));
    assert_judged(&report, Verdict::Fail, Reason::WrongResult, "GPU 1");
    let errors = |gpu: usize| &report.results[0].measured.series[gpu].points[0].samples;
    assert_eq!([errors(0), errors(1)], [&[0.into(); 2], &[1.into(), 0.into()]]);
}

#[test]
fn the_lowest_bit_of_one_product_is_noticed() {
    assert_caught("gemm", "fault=flip,in=gemm,after=drain", "products that differ");
}

#[test]
fn a_flipped_bit_in_any_copy_is_noticed() {
    assert_caught("memory", "fault=flip,in=copy,after=compare,always=1", "copied words");
    assert_caught("transfer", "fault=flip,in=upload,always=1", "uploaded words");
    assert_caught("transfer", "fault=flip,in=download,always=1", "downloaded words");
    assert_caught("bridge", "fault=flip,in=download", "returned words");
}

#[test]
fn wrong_words_between_gpus_fail_the_node_and_are_put_down_to_no_one_gpu() {
    let collective = json!({"name": "nccl", "collective": {"operations": ["all_reduce"], "sizes": [1024]}});
    for (benchmark, fault, words) in [
        (json!("peer"), "gpu1.in=peer,gpu1.always=1", "words sent from GPU 1 to GPU 0"),
        (collective, "gpu1.in=collective", "words received by GPU 1 in all_reduce"),
    ] {
        let report = measure(&format!("gpu1.fault=flip,{fault}"), json!([benchmark]));
        assert_judged(&report, Verdict::Fail, Reason::WrongResult, words);
        assert!(report.results[0].measured.answers.iter().all(|answer| answer.gpu.is_none()));
    }
}

#[test]
fn a_flipped_bit_within_tolerance_is_noticed_by_numerics() {
    assert_caught("numerics", "fault=flip,in=fourier", "words that differ between repeats");
}

#[test]
fn a_nan_is_a_wrong_result() {
    assert_caught("gemm", "fault=nan,in=gemm,always=1", "sampled outputs");
    assert_caught("numerics", "fault=nan,in=advect,always=1", "advection");
}

#[test]
fn work_that_was_silently_skipped_does_not_pass() {
    assert_caught("gemm", "fault=skip,in=gemm,after=drain", "products that differ");
    assert_caught("gemm", "fault=skip,in=drain,always=1", "products that differ");
    assert_caught("memoryTest", "fault=skip,in=compare", "stored words");
    assert_caught("submit", "fault=skip,in=advance", "launch count");
    assert_caught("numerics", "fault=skip,in=path_integral,always=1", "pathSplit");
    assert_caught("numerics", "fault=skip,in=fourier,always=1", "fourier");
    assert_caught("pipeline", "fault=skip,in=task", "task results");
    assert_caught("pipeline", "fault=flip,in=task", "tasks out of order");
}
