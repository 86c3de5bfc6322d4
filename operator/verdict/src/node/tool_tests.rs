//! Nodes that a command measured, and tools that give their own verdict.

use assay_crds::outcome::Verdict::*;
use serde_json::{Value, json};

use super::*;
use crate::testing::{criteria, expect, report, tool};

fn outcome(format: &str, result: Value) -> Outcome {
    judge_node(&criteria(json!({})), [&report(|report| tool(report, format, result))]).outcome
}

fn answer(error: u8) -> Value {
    json!([{"name": "test", "error": error, "gate": 0}])
}

fn speed() -> Value {
    json!([{"metric": {"name": "throughput", "unit": "GFLOP/s", "better": "Higher"}, "points": [{"samples": [9]}]}])
}

#[test]
fn a_tools_own_verdict_needs_no_budget_and_says_whether_it_measured_a_speed() {
    assert_eq!(outcome("ExitCode", json!({"answers": answer(0)})).reason, Reason::PassedWithoutSpeed);
    assert_eq!(outcome("DcgmDiag", json!({"answers": answer(0)})).reason, Reason::PassedWithoutSpeed);
    expect(
        &outcome("GpuBurn", json!({"answers": answer(0), "series": speed()})),
        Pass,
        Reason::Passed,
        "no limit: tool",
    );
    assert_eq!(outcome("NcclTests", json!({"answers": answer(0), "series": speed()})).reason, Reason::NothingJudged);
    assert_eq!(outcome("GpuBurn", json!({"series": speed()})).reason, Reason::NotMeasured);
}

#[test]
fn a_tool_must_have_tested_every_gpu() {
    let of = |ranks: u8| outcome("DcgmDiag", json!({"answers": answer(0), "execution": {"ranks": ranks}}));
    expect(&of(1), NoVerdict, Reason::NotMeasured, "tested 1 of the 2 GPUs");
    assert_eq!([of(2).verdict, of(3).verdict], [Pass; 2]);
}

#[test]
fn a_wrong_result_among_several_hosts_is_not_put_down_to_this_one() {
    let of = |hosts: u8| outcome("NcclTests", json!({"answers": answer(1), "execution": {"hosts": hosts}}));
    expect(&of(1), Fail, Reason::WrongResult, "Keep work off the node");
    expect(&of(2), Fail, Reason::WrongResult, "Any of the hosts");
}

#[test]
fn only_the_speed_of_a_card_or_of_a_tool_with_no_verdict_needs_its_own_limit() {
    let needs = |change: &dyn Fn(&mut Value)| {
        let report = report(change);
        needs_own_limit(&validate(&report, &report.plan.benchmarks[0]).unwrap().unwrap())
    };
    assert!(needs(&|_| ()) && needs(&|report| tool(report, "NcclTests", json!({"series": speed()}))));
    assert!(!needs(&|report| tool(report, "GpuBurn", json!({"answers": answer(0), "series": speed()}))));
    assert!(!needs(&|report| crate::testing::peer_copies(report, "direct", 1.0)));
    assert!(!needs(&|report| {
        report["backend"] = json!("Fallback");
        report["plan"]["backendPolicy"] = json!("AllowFallback");
    }));
}
