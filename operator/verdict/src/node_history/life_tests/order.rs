//! Results that come late, again or after a release, and failures that are joined.

use super::*;

fn failure(day: i64, change: impl FnOnce(&mut Value)) -> Failure {
    Life { day: day - 1, ..Life::new() }.nightly(change).failures[0].clone()
}

fn joined(mut failures: Vec<Failure>, new: Failure) -> Vec<Failure> {
    failure::add(&mut failures, new);
    failures
}

#[test]
fn what_was_found_before_a_release_stays_forgiven_when_it_comes_late() {
    let mut life = Life::new();
    life.nightly(healthy);
    life.nightly(crash);
    life.day = 9;
    let released = life.release().clone();
    assert_eq!((released.lost_pass.is_none(), released.breakdowns.len()), (true, 0));
    assert_eq!(released.history.events.last().unwrap().by.as_deref(), Some("ada"));
    life.day = 5;
    assert_eq!(life.nightly(wrong).failures, []);
    life.day = 11;
    life.nightly(crash);
    life.day = 10;
    let health = life.release();
    assert_eq!(
        (health.released_at.clone(), health.lost_pass.is_some(), health.breakdowns.len()),
        (Some(on(11)), true, 1)
    );
}

#[test]
fn a_late_result_changes_neither_the_machine_nor_what_a_later_one_found() {
    let on_driver =
        |version: &'static str| move |report: &mut Value| report["environment"]["driverVersion"] = json!(version);
    let mut life = Life { day: 4, ..Life::new() };
    life.nightly(on_driver("580"));
    life.day = 1;
    assert_eq!(life.nightly(on_driver("570")).machine.as_ref().unwrap().driver_version.as_deref(), Some("580"));
    assert_eq!(life.nightly(crash).outcome.verdict, Verdict::Pass);

    life.day = 7;
    life.nightly(crash);
    assert_eq!(life.nightly(crash).lost_pass.as_ref().unwrap().recurrences, 1);
    life.day = 5;
    assert_eq!(life.nightly(healthy).outcome.reason, Reason::DeviceError);
    life.day = 9;
    assert_eq!(life.nightly(speed(1, 400.0)).lost_pass, None);
}

#[test]
fn a_cleared_failure_does_not_come_back_when_it_is_recorded_again() {
    let mut life = Life::new();
    life.nightly(speed(1, 400.0));
    life.nightly(healthy);
    life.day = 0;
    assert_eq!(life.nightly(speed(1, 400.0)).failures, []);
}

#[test]
fn joined_failures_ask_for_all_that_either_does_and_tell_of_the_later() {
    let [first, second] = [(1, 0), (2, 1)].map(|(day, gpu)| failure(day, speed(gpu, 400.0)));
    for [old, new] in [[&first, &second], [&second, &first]] {
        let [both] = &joined(vec![old.clone()], new.clone())[..] else { panic!() };
        assert_eq!((both.checks.len(), &both.origin, &both.outcome), (2, &second.origin, &second.outcome));
    }
}

#[test]
fn wrong_results_of_different_cards_are_different_failures() {
    let other_card = failure(2, |report| report["results"][1]["answers"][0]["error"] = json!(9));
    assert_eq!(joined(vec![failure(1, wrong)], other_card).len(), 2);
    assert_eq!(joined(vec![failure(1, wrong)], failure(2, wrong)).len(), 1);
}

#[test]
fn in_a_full_record_the_graver_failure_is_told_and_both_benchmarks_must_run() {
    let [grave, slow] = [failure(1, wrong), failure(2, speed(1, 400.0))];
    assert_eq!(
        [&grave, &slow].map(|it| Vec::from_iter(it.benchmarks.iter().map(|it| &*it.name))),
        [["numerics"], ["gemm"]]
    );
    let last = joined(vec![grave; 16], slow).pop().unwrap();
    assert_eq!((last.outcome.reason, last.benchmarks.len()), (Reason::WrongResult, 2));
}

#[test]
fn each_failure_says_what_clears_it() {
    let slow = failure(1, speed(1, 400.0));
    let of = |reason, held, network: Option<&str>| {
        let settings = Some(RunSettings { network: network.map(Into::into), ..RunSettings::default() });
        what_clears(
            &Failure { outcome: Outcome::fail(reason, ""), held, cards: Vec::new(), settings, ..slow.clone() },
            "n",
        )
    };
    assert_eq!(what_clears(&slow, "n"), "the node meets the same limits: try kubectl assay recheck n");
    assert!(of(Reason::WrongResult, true, None).starts_with("the GPU at fault is replaced"));
    let fabric = "a fabric check on the network ib with recordNodeVerdict finds it as fast as the others were";
    assert_eq!(of(Reason::NetworkSlow, false, Some("ib")), fabric);
    assert!(of(Reason::NetworkFlaky, false, None).ends_with("a routine run does not clear what comes and goes"));
    assert_eq!(Life::new().nightly(speed(1, 400.0)).outcome, slow.outcome);
}

#[test]
fn a_release_does_not_bring_back_a_pass_from_before_the_trouble() {
    for trouble in [crash, wrong] {
        let mut life = Life { day: 5, ..Life::new() };
        life.nightly(trouble);
        life.day = 2;
        life.nightly(healthy);
        life.day = 9;
        assert_eq!(life.release().outcome.reason, Reason::Released);
    }
}

#[test]
fn of_a_pass_and_a_breakdown_in_one_second_the_breakdown_counts() {
    for [first, second] in [[crash, healthy], [healthy, crash]] {
        let mut life = Life::new();
        life.nightly(first);
        let health = life.health.as_mut().unwrap();
        let origins = health.latest.iter_mut().chain(health.lost_pass.iter_mut().map(|lost| &mut lost.origin));
        origins.for_each(|origin| origin.run = "another".into());
        life.day = 0;
        assert_eq!(life.nightly(second).outcome.reason, Reason::DeviceError);
    }
}
