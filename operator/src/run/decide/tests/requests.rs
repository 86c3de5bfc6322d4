//! What is asked of the API server, how much of it at a time, and when the run looks again.

use assay_crds::benchmark_report::Attempt;

use super::*;
use crate::{
    cache::Awaited,
    run::{report::collection::Purpose, state::Lookup},
};

fn stray(gone_by: Option<i64>) -> Arc<AgentPod> {
    Arc::new(AgentPod { uid: "stray".into(), gone_by: gone_by.map(at), ..AgentPod::default() })
}

fn group(index: usize) -> Unit {
    let mut unit = Unit::with(&format!("a{index}"), json!({}));
    unit.members.extend(Unit::with(&format!("b{index}"), json!({})).members);
    unit
}

fn refused(refusal: Refusal, other: Option<Arc<AgentPod>>) -> UnitState {
    let attempt: Attempt = with_pod(PodState::Succeeded).attempts()[0].clone();
    let refused = RefusedPod { attempt, refusal, message: "no".into(), beside_own_pods: false, other, at: at(100) };
    UnitState { refused: Some(Box::new(refused)), ..new() }
}

fn action(spec: Value, unit: Unit, state: UnitState, second: i64) -> Action {
    decided(&spec, &[unit], &state_of("n", state), second).work.tasks.remove(0).action
}

#[test]
fn a_name_that_is_taken_is_waited_for_unless_its_pod_is_overdue() {
    let beside = |gone_by, second| {
        over_time(&Unit::with("n", json!({})), refused(Refusal::NameTaken, Some(stray(gone_by))), [second]).concat()
    };
    assert_eq!(
        [beside(Some(100), 100), beside(None, 101), beside(Some(99), 100)],
        ["Starting until 101", "Launch", "Reject"]
    );
}

#[test]
fn a_quota_that_a_stray_fills_is_waited_for_until_that_is_overdue() {
    let beside = |gone_by, unit: Unit| {
        let state = state_of(&unit.name, refused(Refusal::OverQuota, None));
        let observed = Observed { units: vec![unit], strays: vec![stray(gone_by)] };
        let Decision { next, work, .. } = decided_in(&json!({}), observed, &state, &Arbiter::default(), 100);
        (in_short(&next[0]), work.deletes.len())
    };
    let alone = || Unit::with("n", json!({}));
    assert_eq!([beside(None, alone()), beside(Some(71), alone())], [("Launch".into(), 1), ("Launch".into(), 0)]);
    assert_eq!([beside(Some(70), alone()).0, beside(None, group(0)).0], ["Reject"; 2]);
}

#[test]
fn groups_are_launched_side_by_side_until_a_quota_refuses_one() {
    let launches = |units: Vec<Unit>, refused_at: Option<i64>, strays| {
        let spec = if units[0].is_group() { json!({"groups": {"size": 2}}) } else { json!({}) };
        let state = State { over_quota: refused_at.map(|second| (at(second), "full".into())), ..State::default() };
        let tasks = decided_in(&spec, Observed { units, strays }, &state, &Arbiter::default(), 10).work.tasks;
        let is_beside = |task: &Task| matches!(task.action, Action::Launch { beside_own_pods: true, .. });
        (tasks.iter().filter(|task| matches!(task.action, Action::Launch { .. })).count(), tasks.iter().any(is_beside))
    };
    let groups = || (0..70).map(group).collect();
    assert_eq!([launches(groups(), None, vec![]), launches(groups(), Some(7), vec![])], [(64, true), (1, false)]);
    assert_eq!([launches(groups(), Some(8), vec![]), launches(groups(), Some(0), vec![stray(None)])], [(0, false); 2]);
    let nodes = || (0..3).map(|index| Unit::with(&index.to_string(), json!({}))).collect();
    assert_eq!(
        [launches(nodes(), Some(0), vec![]), launches(nodes(), Some(0), vec![stray(None)])],
        [(3, false), (3, true)]
    );
}

#[test]
fn a_unit_keeps_the_time_that_it_has_waited_and_each_attempt_has_a_pod_of_its_own() {
    let Action::End { record, .. } =
        action(json!({}), with_pod(PodState::Unscheduled(Some("1 Insufficient cpu".into()))), new(), 9)
    else {
        panic!()
    };
    assert_eq!((&*record.node, record.attempts.len(), record.waits[0].since.0), ("n", 0, at(0)));
    let mut retrying = concluded("NoVerdict", "PodLost");
    retrying["outcome"] = Value::Null;
    retrying["waits"] = json!([record.waits[0], {"reason": "NodeNotReady", "since": at(0)}]);
    let backing_off = decided(&json!({}), &[Unit::with("n", retrying.clone())], &State::default(), 1);
    assert!(
        matches!(&backing_off.next[0], Next::Wait { message, .. } if message.starts_with("attempt 2 of 3 follows"))
    );
    let Action::Launch { launch, record: launched, .. } = action(json!({}), Unit::with("n", retrying), new(), 9) else {
        panic!()
    };
    assert!(launch.attempt.pod.ends_with("-2") && launched.waits == record.waits);
}

#[test]
fn a_unit_stands_in_line_once_its_report_is_stored_and_looks_again_at_its_deadline() {
    let in_line = |unit: Unit, spec: Value| {
        let observed = Observed { units: vec![unit], strays: Vec::new() };
        let Decision { claims, wake, .. } = decided_in(&spec, observed, &State::default(), &wanted_by_another("n"), 5);
        (claims.wanted.len(), wake.unwrap().as_second())
    };
    let queued = || Unit::with("n", json!({"waits": [{"reason": "Queued", "since": at(0)}]}));
    assert_eq!(
        [in_line(queued(), json!({})), in_line(queued(), json!({"timeouts": {"total": "1m"}}))],
        [(1, 1800), (1, 60)]
    );
    assert_eq!(in_line(Unit { report: None, has_had_report: false, ..queued() }, json!({})), (0, 5));
}

#[test]
fn while_one_units_writes_fail_no_other_is_launched_without_its_report() {
    let failing = state_of("other", UnitState { failure: Some(Box::default()), ..new() });
    let units =
        [Unit::with("n", json!({})), Unit { report: None, has_had_report: false, ..Unit::with("m", json!({})) }];
    assert_eq!(
        Vec::from_iter(decided(&json!({}), &units, &failing, 1).next.iter().map(in_short)),
        ["Launch", "Starting"]
    );
}

#[test]
fn the_log_of_a_pod_that_stays_is_tried_for_two_minutes() {
    let is_patient = |unit, second| {
        let action = action(json!({}), unit, UnitState { unreadable: Some((at(0), at(0))), ..new() }, second);
        matches!(action, Action::Collect(collection) if matches!(collection.purpose, Purpose::Finish { is_patient: true }))
    };
    let finished = || with_pod(PodState::Succeeded);
    let leaving = changed(finished(), |pod| pod.gone_by = Some(at(60)));
    assert_eq!(
        [is_patient(finished(), 119), is_patient(finished(), 120), is_patient(leaving, 10)],
        [true, false, false]
    );
}

#[test]
fn what_a_pod_has_reported_is_read_when_its_run_stops() {
    let placed = || with_pod(PodState::Placed { since: at(0) });
    let halfway = changed(placed(), |pod| pod.finished_steps = [FinishedStep::default()].into());
    let stopped = |spec: Value, unit| {
        let Decision { next, work, .. } = decided(&spec, &[unit], &State::default(), 60);
        let Action::Collect(collection) = &work.tasks[0].action else { panic!() };
        (in_short(&next[0]), work.deletes.len(), collection.delete.len())
    };
    assert_eq!(stopped(json!({"cancel": true}), halfway), ("NoVerdict Cancelled".into(), 0, 1));
    assert_eq!(stopped(json!({"timeouts": {"total": "1m"}}), placed()), ("NoVerdict RunTimedOut".into(), 0, 1));
}

#[test]
fn a_group_is_given_its_roster_again_only_once_the_watch_should_have_shown_it() {
    let mut unit = enrolled("n");
    unit.members.extend(enrolled("m").members);
    let given = state_of("n", UnitState { introduced_at: Some(at(10)), ..new() });
    let next = |second| {
        in_short(&decided(&json!({"groups": {"size": 2}}), std::slice::from_ref(&unit), &given, second).next[0])
    };
    assert_eq!([next(14), next(15)], ["Starting until 15", "Introduce"]);
}

#[test]
fn a_pod_that_only_a_lookup_has_shown_is_looked_up_again() {
    let unit = with_pod(PodState::Placed { since: at(0) });
    let lookups = vec![Lookup { uid: "u".into(), found: unit.members[0].pod.clone(), at: at(10) }];
    assert_eq!(over_time(&unit, UnitState { lookups, ..new() }, [14, 15]), ["Measuring until 15", "FindPods"]);
}

#[test]
fn the_longer_a_pod_has_waited_the_less_often_it_is_asked_why() {
    let gated = changed(with_pod(PodState::Unscheduled(None)), |pod| pod.awaits = Some(Awaited::Admission));
    let asked = |inquired_at: Option<i64>, second| {
        let state = State { inquired_at: inquired_at.map(at), ..State::default() };
        let Decision { work, wake, .. } = decided(&json!({}), std::slice::from_ref(&gated), &state, second);
        (work.inquiries.len(), wake.unwrap().as_second())
    };
    assert_eq!([asked(None, 4), asked(None, 5), asked(Some(90), 100)], [(0, 5), (1, 5), (0, 115)]);
}
