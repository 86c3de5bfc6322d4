use assay_crds::{
    benchmark_report::Evidence,
    outcome::{Outcome, Reason, Verdict},
};
use serde_json::{Value, json};

use super::*;
use crate::{
    judge_against_baseline, judge_node,
    testing::{criteria, expect, report, step, sweep},
};

/// A member's step that measured 100 GB/s over InfiniBand, after `change`.
fn member(change: impl FnOnce(&mut Value)) -> Step {
    let measured = report(|report| {
        sweep(report, [(1 << 30, 100.0)]);
        report["plan"]["group"] = json!({"size": 3, "network": {"name": "ib", "transport": "IB"}});
        report["results"][0]["execution"] = json!({"ranks": 6, "hosts": 3, "transports": ["NET/IB"]});
        change(report);
    });
    step("nccl", measured)
}

fn merged(nodes: [&str; 3], steps: [Step; 3]) -> Step {
    let mut members = nodes.into_iter().zip(steps);
    let mut group = members.next().map(|(node, step)| begin(node, step)).unwrap();
    members.for_each(|(node, step)| add(&mut group, node, step));
    group
}

fn judged(group: &Step, least: &str) -> Outcome {
    let budgets = json!({"budgets": [{"benchmark": "nccl", "metric": "busBandwidth", "min": least}]});
    judge_node(&criteria(budgets), [&group.report]).outcome
}

/// The outcome, where `change` befalls each member in turn, with that member's name.
fn wherever(change: impl Fn(&mut Value), check: impl Fn(&Outcome, &str)) {
    let nodes = ["node-a", "node-b", "node-c"];
    for node in nodes {
        let steps = nodes.map(|own| {
            member(|report| {
                if own == node {
                    change(report)
                }
            })
        });
        let outcome = judged(&merged(nodes, steps), "50 GB/s");
        assert!(nodes.iter().all(|other| *other == node || !outcome.message.contains(other)), "{}", outcome.message);
        check(&outcome, node);
    }
}

fn healthy() -> Step {
    merged(["a", "b", "c"], [(); 3].map(|()| member(|_| ())))
}

#[test]
fn a_healthy_group_passes_and_a_slow_one_blames_no_member() {
    expect(&judged(&healthy(), "50 GB/s"), Verdict::Pass, Reason::Passed, "limits met: 1");
    expect(&judged(&healthy(), "200 GB/s"), Verdict::Fail, Reason::BudgetMissed, "nodes and the network between them");
}

#[test]
fn a_throttled_member_voids_the_number_and_is_named() {
    let throttle = |report: &mut Value| {
        report["results"][0]["validity"] = json!("Invalid");
        report["results"][0]["validityNote"] = json!("GPU 1 was hot");
    };
    wherever(throttle, |outcome, node| {
        expect(outcome, Verdict::NoVerdict, Reason::Throttled, &format!("{node}: GPU 1 was hot"))
    });
}

#[test]
fn wrong_values_and_faults_name_their_member() {
    let wrong = json!([{"name": "words", "gpu": 1, "error": 3, "gate": 0}]);
    wherever(
        |report| report["results"][0]["answers"] = wrong.clone(),
        |outcome, node| expect(outcome, Verdict::Fail, Reason::WrongResult, &format!("GPU 1 (GPU-b) of {node}")),
    );
    wherever(
        |report| report["faults"] = json!([{"kind": "EccErrors", "gpu": 0, "message": "two errors"}]),
        |outcome, node| expect(outcome, Verdict::Fail, Reason::EccErrors, &format!("{node}: two errors")),
    );
}

#[test]
fn the_member_that_broke_off_gives_the_reason_and_not_those_that_it_stopped() {
    let problem = |cause| member(|it| it["results"][0]["problem"] = json!({"cause": cause, "message": cause}));
    let group = merged(["a", "b", "c"], ["MemberLost", "DeviceError", "MemberLost"].map(problem));
    assert_eq!(judged(&group, "50 GB/s").reason, Reason::DeviceError);
}

#[test]
fn tcp_on_any_member_is_never_green_unless_it_is_meant() {
    wherever(
        |report| report["results"][0]["execution"]["transports"] = json!(["NET/Socket"]),
        |outcome, _| expect(outcome, Verdict::NoVerdict, Reason::WrongTransport, "The network ib must use IB"),
    );
    let reason = |network: Value, transports: Value| {
        let step = member(|report| {
            report["plan"]["group"]["network"] = network;
            report["results"][0]["execution"]["transports"] = transports;
        });
        judged(&begin("a", step), "50 GB/s").reason
    };
    assert_eq!(reason(Value::Null, json!(["NET/Socket"])), Reason::WrongTransport);
    assert_eq!(reason(Value::Null, json!([])), Reason::WrongTransport);
    assert_eq!(reason(Value::Null, json!(["NET/IB", "P2P"])), Reason::Passed);
    assert_eq!(reason(json!({"name": "tcp", "transport": "Socket"}), json!(["NET/Socket"])), Reason::Passed);
}

#[test]
fn a_member_with_no_result_or_another_image_spoils_a_pass_but_no_failure() {
    let mut group = healthy();
    add(&mut group, "d", Step { image_id: "sha256:other".into(), ..member(|_| ()) });
    expect(&judged(&group, "50 GB/s"), Verdict::NoVerdict, Reason::SetupError, "d ran nccl as sha256:other");

    let mut group = healthy();
    add(&mut group, "d", member(|report| report["results"] = json!([])));
    expect(&judged(&group, "50 GB/s"), Verdict::NoVerdict, Reason::MemberLost, "d gave no result");

    let mut group = begin("a", member(|it| it["results"][0]["answers"] = json!([{"name": "words", "gate": 0}])));
    lacks(&mut group, "b");
    assert_eq!(judged(&group, "50 GB/s").reason, Reason::WrongResult);
}

#[test]
fn a_baseline_is_of_the_same_members_on_the_same_drivers() {
    let against_healthy = |nodes, driver: Value, factor: Value| {
        let last = member(|report| report["environment"]["driverVersion"] = driver);
        let evidence = |step| Evidence { steps: vec![step], ..Evidence::default() };
        let now = evidence(merged(nodes, [member(|_| ()), member(|_| ()), last]));
        let baseline = serde_json::from_value(json!({"run": "before", "factor": factor})).unwrap();
        judge_against_baseline(&criteria(json!({})), &baseline, 1, &now, Some(&evidence(healthy()))).outcome
    };
    assert_eq!(against_healthy(["a", "b", "c"], Value::Null, Value::Null).verdict, Verdict::Pass);
    let unfair = |outcome, words| expect(&outcome, Verdict::NoVerdict, Reason::UnfairBaseline, words);
    unfair(against_healthy(["a", "b", "d"], Value::Null, Value::Null), "members: it was c and is d");
    unfair(against_healthy(["a", "b", "c"], json!("590"), Value::Null), "the driver version");
}

#[test]
fn a_slow_group_is_an_outlier_among_the_others() {
    let mut peers = crate::PeerGroups::default();
    for (name, speed) in [("a", 100.0), ("b", 101.0), ("c", 99.0), ("d", 100.0), ("e", 100.0), ("slow", 60.0)] {
        let at_speed = |()| member(|report| report["results"][0]["series"][0]["points"][0]["samples"] = json!([speed]));
        peers.add(name, [&merged([name, "y", "z"], [(); 3].map(at_speed)).report]);
    }
    let standings = peers.standings(&Default::default());
    let verdict = |name: &str| {
        let mut outcome = Outcome::no_verdict(Reason::NothingJudged, "");
        standings[name].apply(&mut outcome, &mut []);
        outcome.reason
    };
    assert_eq!([verdict("a"), verdict("slow")], [Reason::Passed, Reason::Outlier]);
}

#[test]
fn a_group_that_lacks_a_members_report_has_no_speed() {
    let mut group = healthy();
    lacks(&mut group, "d");
    expect(&judged(&group, "50 GB/s"), Verdict::NoVerdict, Reason::MemberLost, "d gave no result");
}

#[test]
fn every_member_that_throttled_is_named_and_certain_heat_outweighs_unconfirmed() {
    let throttled = |is_unconfirmed: bool| {
        member(|report| {
            report["results"][0]["validity"] = json!("Invalid");
            report["results"][0]["validityNote"] = json!("hot");
            report["results"][0]["heatUnconfirmed"] = json!(is_unconfirmed);
        })
    };
    let outcome = |steps| judged(&merged(["a", "b", "c"], steps), "50 GB/s").message;
    assert!(outcome([false; 3].map(throttled)).contains("a: hot; b: hot; c: hot. Check the node's cooling"));
    assert!(outcome([true, false, true].map(throttled)).contains("believed: b: hot"));
    assert!(outcome([member(|_| ()), throttled(true), member(|_| ())]).contains("b: hot"));
    assert!(outcome([true; 3].map(throttled)).contains("Heat is not shown to be the cause"));
}

#[test]
fn the_output_that_is_kept_is_of_the_member_at_fault() {
    let ending = |(cause, tail): (Option<&str>, Option<&str>)| {
        member(|report| {
            report["results"][0]["problem"] = json!(cause.map(|cause| json!({"cause": cause, "message": ""})));
            report["results"][0]["execution"]["outputTail"] = json!(tail);
        })
    };
    let tail = |members: [_; 3]| {
        let mut group = merged(["a", "b", "c"], members.map(ending));
        group.report.results.remove(0).measured.execution.unwrap().output_tail.unwrap()
    };
    let [lost, failed] = [Some("MemberLost"), Some("CommandFailed")];
    assert_eq!(tail([(lost, Some("a")), (failed, Some("b")), (failed, Some("c"))]), "b");
    assert_eq!(tail([(lost, Some("a")), (None, Some("b")), (failed, None)]), "a");
}

#[test]
fn a_members_wrong_answer_is_kept_however_many_right_ones_there_are() {
    let answering = |error: f64, count| {
        member(|report| {
            report["results"][0]["answers"] = json!(vec![json!({"name": "sum", "error": error, "gate": 1}); count])
        })
    };
    let group = merged(["a", "b", "c"], [answering(0.0, 40), answering(2.0, 1), answering(0.0, 1)]);
    expect(&judged(&group, "50 GB/s"), Verdict::Fail, Reason::WrongResult, "Any member, or the network between them");
}

#[test]
fn a_tool_that_calls_the_verbs_itself_shows_no_transport_and_excuses_no_other() {
    let report = member(|report| {
        let perftest = json!({"name": "write", "command": {"image": "i", "args": ["a"], "format": "Perftest"}});
        report["plan"]["benchmarks"].as_array_mut().unwrap().push(perftest);
        report["results"][0]["execution"]["transports"] = json!([]);
    })
    .report;
    let of_perftest = BenchmarkResult { name: "write".into(), ..report.results[0].clone() };
    assert!(wrong_transport(&report, &report.results[0]).is_some() && wrong_transport(&report, &of_perftest).is_none());
}

#[test]
fn a_job_that_left_members_out_is_no_pass() {
    let reason = |hosts: u32, transport: &str| {
        let execution = json!({"ranks": 6, "hosts": hosts, "transports": [transport]});
        let steps = [(); 3].map(|()| member(|report| report["results"][0]["execution"] = execution.clone()));
        judged(&merged(["a", "b", "c"], steps), "1 GB/s").reason
    };
    assert_eq!([reason(1, "P2P"), reason(2, "NET/IB")], [Reason::NotMeasured; 2]);
    assert_eq!([reason(3, "P2P"), reason(1, "NET/IB")], [Reason::Passed; 2]);
}
