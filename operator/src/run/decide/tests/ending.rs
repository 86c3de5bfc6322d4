//! What follows the units' outcomes: peers, and the nodes' records.

use super::*;
use crate::{node_verdict::record::Stage, testing::step};

fn spec() -> Value {
    json!({"recordNodeVerdict": true})
}

/// The record of a whole node whose one GPU multiplied at this speed.
fn measured(verdict: &str, reason: &str, speed: u32) -> Value {
    let mut step = json!(step(1, &[speed]));
    step["report"]["backend"] = json!("Device");
    step["report"]["environment"] = json!({"gpus": [{"index": 0, "uuid": "u", "model": "X"}]});
    step["report"]["results"][0]["validity"] = json!("Valid");
    step["report"]["results"][0]["series"][0]["gpu"] = json!(0);
    let mut record = concluded(verdict, reason);
    record["backend"] = json!("Device");
    record["attempts"][0]["gpus"] = json!(8);
    record["attempts"][0]["wholeNode"] = json!(true);
    record["evidence"] = json!({"podUid": "u", "resources": {}, "steps": [step]});
    record
}

/// Does each task as `apply` would until none is left, and says what was done. The nodes are named 0, 1 and so on.
fn carried_out(spec: &Value, records: &[Value]) -> (Vec<String>, Option<Ending>) {
    let mut records: Vec<Value> = records.to_vec();
    let run = run(spec.clone());
    let mut state = State::default();
    let mut done = Vec::new();
    for _ in 0..10 {
        for (name, record) in records.iter_mut().enumerate() {
            [record["run"], record["node"], record["nodeUid"]] =
                ["r", &name.to_string(), &name.to_string()].map(Value::from);
        }
        let units =
            Vec::from_iter(records.iter().map(|record| Unit::with(record["node"].as_str().unwrap(), record.clone())));
        let Decision { work, ending, .. } = decided(spec, &units, &state, 1);
        let before = done.len();
        for Task { unit, action, .. } in work.tasks {
            let record = &mut records[unit.parse::<usize>().unwrap()];
            let (what, applied) = match action {
                Action::ReadForPeers => {
                    ("read".to_owned(), Applied::ReadForPeers(serde_json::from_value(record.clone()).unwrap()))
                }
                Action::Revise(standing, _) => {
                    let mut outcome = serde_json::from_value(record["outcome"].take()).unwrap();
                    standing.apply(&mut outcome, &mut []);
                    record["outcome"] = json!(outcome);
                    ("revised".to_owned(), Applied::Revised)
                }
                Action::RecordVerdict(result) => {
                    (format!("{:?} {}", result.stage, result.outcome.reason), Applied::VerdictRecorded(result.stage))
                }
                _ => continue,
            };
            done.push(format!("{unit} {what}"));
            state.note(&run.spec, unit, applied, at(1));
        }
        if work.compares_peers {
            state.peers.compare(&run.spec);
        } else if done.len() == before {
            return (done, ending);
        }
    }
    panic!("the work does not end: {done:?}");
}

#[test]
fn peers_are_read_and_compared_before_any_pass_is_recorded() {
    let records = [
        measured("Pass", "Passed", 500),
        measured("Pass", "Passed", 700),
        measured("NoVerdict", "NothingJudged", 700),
        measured("Fail", "BudgetMissed", 700),
        measured("Fail", "BudgetMissed", 400),
        measured("Pass", "Passed", 700),
    ];
    let (done, ending) = carried_out(&spec(), &records);
    let expected = "3 Failed BudgetMissed, 4 Failed BudgetMissed, 0 read, 1 read, 2 read, 3 read, 4 read, 5 read, 0 revised, \
                    2 revised, 4 revised, 0 Failed Outlier, 0 Final Outlier, 1 Final Passed, 2 Final Passed, 4 Final BudgetMissed, 5 Final Passed";
    assert_eq!((done.join(", "), ending.unwrap().unrecorded), (expected.to_owned(), None));

    let (unrecorded, _) = carried_out(&json!({"outliers": {"action": "Warn"}}), &records);
    assert_eq!(unrecorded[6..], ["0 revised", "4 revised"]);
}

#[test]
fn bad_news_is_recorded_while_other_nodes_are_open() {
    let mut crashed = measured("NoVerdict", "DeviceError", 0);
    crashed["breakdown"] = json!({"plan": "p"});
    let records = [measured("Pass", "Passed", 700), measured("NoVerdict", "NothingJudged", 700), crashed, json!({})];
    let (done, ending) = carried_out(&spec(), &records);
    assert!(done == ["2 InDoubt DeviceError"] && ending.is_none(), "{done:?}");
}

#[test]
fn a_fabric_checks_findings_reach_the_ending() {
    let (_, ending) = carried_out(&json!({"fabric": {}}), &[concluded("NoVerdict", "NodeCordoned")]);
    assert!(ending.unwrap().fabric.is_some());
}

#[test]
fn a_record_that_cannot_be_written_is_tried_again_until_it_is_refused_or_ten_minutes_have_passed() {
    let mut record = measured("Fail", "WrongResult", 700);
    record["nodeUid"] = json!("n");
    let after_failing = |is_refusal, lasted, second| {
        let failure = Failure { at: at(0), is_refusal, lasted: Duration::from_secs(lasted), ..Failure::default() };
        let mut state = state_of("n", UnitState { failure: Some(Box::new(failure)), ..new() });
        state.peers.add(
            &run(spec()).spec,
            &serde_json::from_value(json!({"run": "r", "node": "n", "outcome": record["outcome"]})).unwrap(),
        );
        state.peers.compare(&run(spec()).spec);
        let Decision { work, ending, wake, .. } = decided(&spec(), &[Unit::with("n", record.clone())], &state, second);
        let is_tried = matches!(&work.tasks[..], [Task { action: Action::RecordVerdict(result), .. }] if result.stage == Stage::Failed);
        (is_tried, wake.map(|at| at.as_second()), ending.is_some_and(|ending| ending.unrecorded.is_some()))
    };
    assert_eq!(
        [after_failing(false, 20, 9), after_failing(false, 20, 10)],
        [(false, Some(10), false), (true, Some(10), false)]
    );
    assert_eq!([after_failing(true, 0, 1), after_failing(false, 600, 1)], [(false, None, true); 2]);
}
