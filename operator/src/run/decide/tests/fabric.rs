//! When a fabric check begins, and what becomes of those that are late.

use super::*;

fn spec() -> Value {
    json!({"fabric": {}, "network": "tcp", "timeouts": {"queue": "1m", "perNode": "10m"}})
}

/// An introduction is told by its coordinator, and by how many it is to admit.
fn told(decision: &Decision) -> Vec<String> {
    let one = |next: &Next| match next {
        Next::Introduce(roster) => format!("{} admits {}", roster.members[0].node, roster.admitted.len()),
        other => in_short(other),
    };
    decision.next.iter().map(one).collect()
}

fn at_second(second: i64, units: &[Unit]) -> Vec<String> {
    told(&decided(&spec(), units, &State::default(), second))
}

fn starting(name: &str) -> Unit {
    with_pod_on(name, PodState::Placed { since: at(0) })
}

fn coordinating() -> Unit {
    changed(enrolled("a"), |pod| (pod.introduced_at, pod.coordinates) = (Some(at(1)), true))
}

#[test]
fn it_begins_once_every_node_has_its_pod_or_its_verdict_or_at_the_deadline() {
    let ended = Unit::with("c", concluded("NoVerdict", "NodeCordoned"));
    assert_eq!(at_second(1, &[enrolled("a"), enrolled("b"), ended]), ["a admits 2", "Starting until 60", "Done"]);
    let one_is_late = [enrolled("a"), enrolled("b"), starting("c")];
    assert_eq!(at_second(59, &one_is_late)[..2], ["Starting until 60"; 2]);
    assert_eq!(at_second(60, &one_is_late)[..2], ["a admits 2", "Starting until 780"]);
    assert!(at_second(60, &one_is_late)[2].starts_with("Measuring"));
}

#[test]
fn the_coordinator_is_given_its_roster_once_and_the_others_after_it() {
    let given = state_of("b", UnitState { introduced_at: Some(at(10)), ..new() });
    let of_b = |second| told(&decided(&spec(), &[enrolled("a"), enrolled("b")], &given, second)).remove(1);
    assert_eq!([of_b(14), of_b(15)], ["Starting until 15", "b admits 2"]);
    let begun = at_second(2, &[coordinating(), enrolled("b")]);
    assert!(begun[0].starts_with("Measuring") && begun[1] == "a admits 0", "{begun:?}");
}

#[test]
fn a_node_that_is_late_is_left_out_with_its_reason_and_not_before() {
    let mut retrying = concluded("NoVerdict", "PodLost");
    retrying["outcome"] = Value::Null;
    let mut not_ready = Unit::with("b", json!({}));
    not_ready.members[0].node = Some(node("b", |node| node["status"]["conditions"] = json!([])));
    let no_image = PodState::Stuck(Outcome::no_verdict(Reason::ImageUnavailable, "429"));
    let unwritten = Unit { report: None, has_had_report: false, ..Unit::with("b", json!({})) };
    for (late, before, after) in [
        (starting("b"), "Measuring", "Abandon MemberLost"),
        (with_pod_on("b", PodState::Unscheduled(None)), "Queued", "Abandon Unschedulable"),
        (with_pod_on("b", no_image), "ImageUnavailable", "Abandon ImageUnavailable"),
        (Unit::with("b", retrying), "PodLost", "NoVerdict PodLost"),
        (not_ready, "NodeNotReady", "NoVerdict NodeNotReady"),
        (unwritten, "Launch", "NoVerdict Unschedulable"),
    ] {
        assert!(at_second(2, &[enrolled("a"), late.clone()])[1].starts_with(before), "{before}");
        assert_eq!(at_second(2, &[coordinating(), late])[1], after);
    }
}

#[test]
fn until_it_begins_a_pod_gives_way_to_an_older_run() {
    let observed = Observed { units: vec![enrolled("a"), starting("b")], strays: Vec::new() };
    assert_eq!(told(&decided_in(&spec(), observed, &State::default(), &wanted_by_another("a"), 1))[0], "Withdraw None");
}
