mod ending;
mod fabric;
mod requests;

use std::time::Duration;

use assay_crds::{benchmark_report::NodeRecord, benchmark_run::RunStatus, conditions::time};
use assay_pods::{NodeView, launch::Refusal};
use serde_json::{Value, json};

use super::*;
use crate::{
    cache::{AgentPod, Enrolment, FinishedStep, PodState},
    run::state::{Applied, Failure, RefusedPod, UnitState},
    testing::{at, concluded, node, report, run},
};

fn decided(spec: &Value, units: &[Unit], state: &State, second: i64) -> Decision {
    decided_in(spec, Observed { units: units.to_vec(), strays: Vec::new() }, state, &Arbiter::default(), second)
}

/// The run is trusted, and started at second 0.
fn decided_in(spec: &Value, observed: Observed, state: &State, arbiter: &Arbiter, second: i64) -> Decision {
    let mut run = run(spec.clone());
    run.status = Some(RunStatus { started_at: Some(time(at(0))), ..RunStatus::default() });
    let settings = Settings { trusted_namespaces: vec!["tenant".into()], ..Settings::default() };
    decide(&run, &settings, &observed, state, arbiter, at(second))
}

fn state_of(name: &str, unit: UnitState) -> State {
    State { units: [(name.to_owned(), unit)].into(), ..State::default() }
}

/// An older run waits for this node.
fn wanted_by_another(node: &str) -> Arbiter {
    let older =
        Rank { is_untrusted: false, created_at: at(-1), namespace: "n".into(), name: "older".into(), uid: "o".into() };
    let mut arbiter = Arbiter::default();
    arbiter.set(&older, Claims { wanted: [node.to_owned()].into(), ..Claims::default() });
    arbiter
}

fn in_short(next: &Next) -> String {
    match next {
        Next::Wait { reason, until: Some(until), .. } => format!("{reason} until {}", until.as_second()),
        Next::Wait { reason, .. } => reason.to_string(),
        Next::Collect(_, Some((end, _))) | Next::Close(end) => format!("{} {}", end.verdict, end.reason),
        Next::Abandon(end) => format!("Abandon {}", end.reason),
        Next::Unrecorded(end) => format!("Unrecorded {}", end.reason),
        Next::Withdraw(cores) => format!("Withdraw {cores:?}"),
        other => format!("{other:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
    }
}

fn each(spec: Value, records: &[Value], second: i64) -> Vec<String> {
    let units: Vec<Unit> =
        records.iter().enumerate().map(|(index, record)| Unit::with(&index.to_string(), record.clone())).collect();
    decided(&spec, &units, &State::default(), second).next.iter().map(in_short).collect()
}

/// What is decided at each of these seconds, on the node as it is then. Clocks go through the report in between.
fn over_time_on<const N: usize>(
    mut unit: Unit,
    state: UnitState,
    moments: [(i64, Option<Arc<NodeView>>); N],
) -> [String; N] {
    let spec = json!({"gpus": {"expected": 8}, "timeouts": {"queue": "10m", "perNode": "10m"}});
    let state = state_of("n", state);
    moments.map(|(second, node)| {
        unit.members[0].node = node;
        let decision = decided(&spec, std::slice::from_ref(&unit), &state, second);
        if let Some(Task { action: Action::Wait(record), .. }) = decision.work.tasks.first() {
            unit.report = Some(report("n", json!(record)));
        }
        in_short(&decision.next[0])
    })
}

fn over_time<const N: usize>(unit: &Unit, state: UnitState, seconds: [i64; N]) -> [String; N] {
    over_time_on(unit.clone(), state, seconds.map(|second| (second, unit.node().cloned())))
}

fn with_pod(state: PodState) -> Unit {
    with_pod_on("n", state)
}

fn with_pod_on(name: &str, state: PodState) -> Unit {
    let node = (!matches!(state, PodState::Unscheduled(_))).then(|| name.to_owned());
    let pod = AgentPod {
        uid: "u".into(),
        node,
        has_stopped: state == PodState::Succeeded,
        state,
        step_count: 1,
        ..AgentPod::default()
    };
    let attempt = json!({"pod": "p", "podUid": "u", "gpus": 8, "cores": 8, "startedAt": at(0)});
    let mut unit = Unit::with(name, json!({"nodeUid": name, "attempts": [attempt]}));
    unit.members[0].pod = Some(Arc::new(pod));
    unit
}

/// Its agent runs, and has made its key.
fn enrolled(name: &str) -> Unit {
    changed(with_pod_on(name, PodState::Placed { since: at(0) }), |pod| {
        pod.current_container = Some("step-1".into());
        pod.enrolment = Some(Box::new(Enrolment { address: [10, 0, 0, 1].into(), key: name.to_owned() }));
    })
}

fn changed(mut unit: Unit, change: impl FnOnce(&mut AgentPod)) -> Unit {
    change(Arc::make_mut(unit.members[0].pod.as_mut().unwrap()));
    unit
}

fn new() -> UnitState {
    UnitState::default()
}

#[test]
fn nodes_take_turns_and_keep_them_between_attempts() {
    let mut retrying = concluded("NoVerdict", "PodLost");
    retrying["outcome"] = Value::Null;
    let records = [concluded("Pass", "Passed"), json!({}), retrying, json!({})];
    assert_eq!(each(json!({"nodes": {"maxConcurrent": "50%"}}), &records, 600), ["Done", "Launch", "Launch", "Queued"]);
}

#[test]
fn a_quota_that_still_counts_a_pod_that_has_left_is_waited_for() {
    let refused_at = |second| {
        let unit = Unit::with("n", json!({}));
        let attempt = with_pod(PodState::Succeeded).attempts()[0].clone();
        let refusal = Refusal::OverQuota;
        let refused = RefusedPod {
            attempt,
            refusal,
            message: "exceeded quota".into(),
            beside_own_pods: false,
            other: None,
            at: at(second),
        };
        let spec = run(json!({})).spec;
        let mut state = State::default();
        let ended = Applied::Ended { record: Box::default(), deleted: vec!["u".into()], most_cores: None };
        state.note(&spec, "other".into(), ended, at(0));
        state.note(&spec, "n".into(), Applied::Refused(Box::new(refused)), at(second));
        in_short(&decided(&json!({}), &[unit], &state, second).next[0])
    };
    assert_eq!([refused_at(1), refused_at(30)], ["Queued until 4", "Reject"]);
}

#[test]
fn the_run_stops_early_only_when_every_first_node_has_the_same_fault_of_the_cluster() {
    let last = |ends: &[&str]| {
        let records: Vec<Value> = ends.iter().map(|reason| concluded("NoVerdict", reason)).chain([json!({})]).collect();
        each(json!({}), &records, 0).remove(ends.len())
    };
    assert_eq!(last(&["ImageUnavailable"; 3]), "NoVerdict StoppedEarly");
    assert_eq!(last(&["ImageUnavailable"; 2]), "Launch");
    assert_eq!(last(&["ImageUnavailable", "ImageUnavailable", "ImageUnavailable", "Throttled"]), "Launch");
    assert_eq!(last(&["Unschedulable"; 3]), "Launch");
}

#[test]
fn a_node_that_measures_shows_that_the_fault_is_not_the_clusters() {
    let mut units = vec![Unit::with("n", concluded("NoVerdict", "ImageUnavailable")); 3];
    assert!(stop::early(&units).is_some());
    units.push(changed(with_pod(PodState::Succeeded), |pod| pod.finished_steps = [FinishedStep::default()].into()));
    assert_eq!(stop::early(&units), None);
}

#[test]
fn the_total_timeout_ends_what_has_not_ended() {
    let spec = json!({"timeouts": {"total": "1m"}});
    let records = [concluded("Pass", "Passed"), json!({})];
    assert_eq!(each(spec.clone(), &records, 59), ["Done", "Launch"]);
    assert_eq!(each(spec, &records, 60), ["Done", "NoVerdict RunTimedOut"]);
}

#[test]
fn the_queue_timeout_counts_only_until_the_pod_is_placed() {
    let queued = with_pod(PodState::Unscheduled(None));
    assert_eq!(over_time(&queued, new(), [599, 600]), ["Queued until 600", "NoVerdict Unschedulable"]);
    let placed = with_pod(PodState::Placed { since: at(100) });
    assert_eq!(over_time(&placed, new(), [819, 820]), ["Measuring until 820", "NoVerdict PodTimedOut"]);
}

#[test]
fn a_pod_that_lacks_only_cores_is_taken_back() {
    let short = with_pod(PodState::Unscheduled(Some("1 Insufficient cpu".into())));
    assert_eq!(over_time(&short, new(), [1]), ["Withdraw Some(4)"]);
}

#[test]
fn a_lost_node_or_pod_ends_the_attempt() {
    let placed = with_pod(PodState::Placed { since: at(0) });
    let silent = node("n", |node| {
        node["status"]["conditions"] = json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": at(10)}])
    });
    let moments = [(129, Some(Arc::clone(&silent))), (130, Some(silent)), (131, None)];
    assert_eq!(
        over_time_on(placed.clone(), new(), moments),
        ["Measuring until 130", "NoVerdict NodeNotReady", "Abandon NodeNotFound"]
    );

    let mut unseen = placed;
    unseen.members[0].pod = None;
    assert_eq!(over_time(&unseen, new(), [4, 5]), ["Starting until 5", "FindPods"]);
    let lookups = vec![crate::run::state::Lookup { uid: "u".into(), found: None, at: at(5) }];
    assert_eq!(over_time(&unseen, UnitState { lookups, ..new() }, [5]), ["Abandon PodLost"]);
}

#[test]
fn a_finished_pod_counts_only_from_the_node_that_was_asked_for_and_with_every_step() {
    let finished = with_pod(PodState::Succeeded);
    let mut namesake = finished.clone();
    namesake.members[0].node = Some(node("n", |node| node["metadata"]["uid"] = json!("another")));
    let units = [
        finished.clone(),
        changed(finished.clone(), |pod| pod.node = Some("other".into())),
        changed(finished.clone(), |pod| pod.step_count = 0),
        namesake,
    ];
    let decided = units.map(|unit| over_time(&unit, new(), [1]).concat());
    assert_eq!(decided, ["Collect", "Abandon PodAltered", "Abandon PodAltered", "Abandon NodeNotFound"]);
}

#[test]
fn a_pod_on_its_node_gives_way_to_an_upgrade_or_a_cordon_unless_it_has_finished() {
    let upgrading = |state: &str| {
        Some(node("n", |node| node["metadata"]["labels"] = json!({"nvidia.com/gpu-driver-upgrade-state": state})))
    };
    let cordoned = Some(node("n", |node| node["spec"] = json!({"unschedulable": true})));
    let on_each = |state: PodState| {
        let nodes = [upgrading("upgrade-required"), upgrading("cordon-required"), cordoned.clone()];
        over_time_on(with_pod(state), new(), nodes.map(|node| (1, node)))
    };
    assert_eq!(
        on_each(PodState::Placed { since: at(0) }),
        ["Measuring until 720", "NoVerdict DriverUpgrading", "NoVerdict NodeCordoned"]
    );
    assert_eq!(on_each(PodState::Unscheduled(None)), ["Queued until 600", "Withdraw None", "Queued until 600"]);
    assert_eq!(on_each(PodState::Succeeded), ["Collect"; 3]);
}

#[test]
fn a_registry_that_refuses_pulls_is_given_five_minutes() {
    let pulling = with_pod(PodState::Stuck(Outcome::no_verdict(Reason::ImageUnavailable, "429")));
    let waits = "ImageUnavailable until 320";
    assert_eq!(over_time(&pulling, new(), [20, 319, 320]), [waits, waits, "NoVerdict ImageUnavailable"]);
}

#[test]
fn retries_back_off() {
    let mut record = concluded("NoVerdict", "PodLost");
    record["outcome"] = Value::Null;
    record["attempts"] = json!([record["attempts"][0], record["attempts"][0]]);
    assert_eq!(over_time(&Unit::with("n", record), new(), [14, 15]), ["PodLost until 15", "Launch"]);
}

#[test]
fn missing_gpus_fail_a_node_only_once_they_stay_missing_and_a_reboot_starts_that_again() {
    let short = |ready_since| {
        Some(node("n", |node| {
            node["status"]["allocatable"]["nvidia.com/gpu"] = json!("7");
            node["status"]["conditions"][0]["lastTransitionTime"] = json!(at(ready_since));
        }))
    };
    let down = Some(node("n", |node| node["status"]["conditions"] = json!([])));
    let waited = |moments| over_time_on(Unit::with("n", json!({})), new(), moments);
    let first = "MissingGpus until 120";
    assert_eq!(waited([(0, short(0)), (119, short(0)), (120, short(0))]), [first, first, "Fail MissingGpus"]);
    assert_eq!(
        waited([(0, short(0)), (10, down), (400, short(0))]),
        [first, "NodeNotReady until 610", "MissingGpus until 520"]
    );
    assert_eq!(
        waited([(0, short(0)), (400, short(390)), (510, short(390))]),
        [first, "MissingGpus until 510", "Fail MissingGpus"]
    );
}

#[test]
fn each_finished_step_is_inspected_once() {
    let halfway = changed(with_pod(PodState::Placed { since: at(0) }), |pod| {
        pod.finished_steps = [FinishedStep::default()].into()
    });
    assert_eq!(over_time(&halfway, new(), [1]), ["Inspect"]);
    assert_eq!(over_time(&halfway, UnitState { steps_read: 1, ..new() }, [1]), ["Measuring until 720"]);
}

#[test]
fn an_unreadable_log_is_tried_again_after_a_pause() {
    let unreadable = UnitState { unreadable: Some((at(0), at(10))), ..new() };
    assert_eq!(over_time(&with_pod(PodState::Succeeded), unreadable, [14, 15]), ["Measuring until 15", "Collect"]);
}

#[test]
fn a_cancel_deletes_a_working_pod_before_any_write_and_keeps_a_finished_pods_result() {
    let deleted = |state| {
        let decision = decided(&json!({"cancel": true}), &[with_pod(state)], &State::default(), 1);
        (in_short(&decision.next[0]), decision.work.deletes.len())
    };
    assert_eq!(deleted(PodState::Succeeded), ("Collect".into(), 0));
    assert_eq!(deleted(PodState::Placed { since: at(0) }), ("Abandon Cancelled".into(), 1));
}

#[test]
fn a_report_that_is_refused_is_tried_until_the_queue_timeout_and_no_pod_is_made_meanwhile() {
    let refused = |seconds| {
        let failure =
            Failure { at: at(0), is_refusal: true, lasted: Duration::from_secs(seconds), ..Failure::default() };
        UnitState { failure: Some(Box::new(failure)), ..new() }
    };
    let unit = Unit { report: None, has_had_report: false, ..Unit::with("n", json!(NodeRecord::default())) };
    assert_eq!(over_time(&unit, refused(599), [29, 30]), ["NotRecorded until 30", "Starting"]);
    assert_eq!(over_time(&unit, refused(600), [1]), ["Unrecorded NotRecorded"]);
}
