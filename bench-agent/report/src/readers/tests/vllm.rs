use Format::VllmBench;

use super::*;

pub const TABLE: &str = seed!("vllm/pass-table.txt");
pub const JSON: &str = seed!("vllm/pass-result.json");

#[test]
fn the_table_and_the_json_give_the_same_figures_and_together_one_sample() {
    let expected = ["640", "900", "5", "50", "120.5"].map(|value| format!("concurrency 8 = {value}"));
    for text in [TABLE, JSON, &format!("{TABLE}{JSON}")] {
        assert_eq!(points(VllmBench, text), expected);
    }
    let names: Vec<_> = read_as(VllmBench, JSON).series.into_iter().map(|series| series.metric.name).collect();
    assert_eq!(names[2..], ["requestThroughput", "medianFirstTokenLatency", "p99FirstTokenLatency"]);
}

#[test]
fn a_server_that_drops_requests_has_no_believed_latency() {
    let of_an_old_version = seed!("vllm/doubt-result.json").replace("\"failed\": 40, ", "");
    for text in [seed!("vllm/doubt-table.txt"), seed!("vllm/doubt-result.json"), &of_an_old_version] {
        assert_eq!(cause(VllmBench, text, "line 1: 40 of 100 requests failed"), Cause::CommandFailed);
    }
}

#[test]
fn a_table_that_does_not_count_failures_needs_the_number_of_prompts() {
    let old = TABLE.replace("Failed requests:", "");
    assert_eq!(cause(VllmBench, &old, "does not say how many requests failed"), Cause::NotMeasured);
    assert_eq!(read_as(VllmBench, &format!("Namespace(num_prompts=100)\n{old}")).problem, None);
    let args = ["vllm", "bench", "serve", "--num-prompts", "120"].map(String::from).into();
    let problem = Command { args, ..command(VllmBench) }.read(&old).problem.unwrap();
    assert!(problem.message.contains("20 of 120 requests failed"), "{problem}");
}

#[test]
fn other_loads_are_other_series_and_other_models_are_refused() {
    let heavier = JSON.replace("\"inf\"", "20");
    assert_eq!(points(VllmBench, &format!("{JSON}{heavier}"))[5], "concurrency 8, rate 20 = 640");
    let two_models = format!("{JSON}{}", JSON.replace("example/model", "other"));
    assert_eq!(cause(VllmBench, &two_models, "line 2: it is of other"), Cause::UnreadableOutput);
}

#[test]
fn a_table_is_of_the_model_in_the_arguments_before_it() {
    let arguments = "Namespace(backend='vllm', served_model='no', model='example/model', num_prompts=100)";
    assert_eq!(read_as(VllmBench, &format!("{arguments}\n{TABLE}")).workload.as_deref(), Some("example/model"));
}

#[test]
fn a_clean_result_does_not_hide_a_table_with_failed_requests() {
    let both = format!("{}{JSON}", seed!("vllm/doubt-table.txt"));
    assert_eq!(cause(VllmBench, &both, "40 of 100 requests failed"), Cause::CommandFailed);
}
