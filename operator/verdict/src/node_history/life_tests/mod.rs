//! A node over days: what comes and goes, breakdowns, new Nodes and cards, releases, and the bounds of its history.

mod machine;
mod order;

use assay_crds::{
    node_verdict::{Failure, History},
    outcome::CheckKind,
};
use k8s_openapi::jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    judge_node,
    testing::{criteria, expect, report, step},
};

#[derive(Clone)]
struct Life {
    health: Option<NodeHealth>,
    day: i64,
    uid: &'static str,
    system_uuid: Option<&'static str>,
    boot_id: Option<&'static str>,
    relatives: Vec<NodeHealth>,
}

fn on(day: i64) -> Time {
    Time(Timestamp::from_second(day * 86_400).unwrap())
}

impl Life {
    fn new() -> Self {
        Self { health: None, day: 0, uid: "u", system_uuid: None, boot_id: None, relatives: Vec::new() }
    }

    fn node(&self) -> Node<'static> {
        Node { name: "n", uid: self.uid, system_uuid: self.system_uuid, boot_id: self.boot_id }
    }

    /// The next day's run, which holds gemm to 500 TFLOP/s.
    fn run(&mut self, is_routine: bool, change: impl FnOnce(&mut Value)) -> &NodeHealth {
        self.day += 1;
        let report = report(|report| {
            report["plan"]["allocation"] = json!({"count": 2});
            change(report);
        });
        let budget = json!({"benchmark": "gemm", "metric": "throughput", "min": "500 TFLOP/s"});
        let judged = judge_node(&criteria(json!({"budgets": [budget]})), [&report]);
        let evidence =
            Evidence { checks: judged.checks, steps: vec![step("i", report.clone())], ..Evidence::default() };
        let observation = Observation {
            node: self.node(),
            origin: Origin {
                namespace: "n".into(),
                run: format!("r{}", self.day).into(),
                report: "p".into(),
                at: on(self.day),
            },
            outcome: &judged.outcome,
            figures: &judged.figures,
            plan: &report.plan,
            scoring: None,
            settings: RunSettings::default(),
            evidence: Some(&evidence),
            is_routine,
            is_breakdown: breakdown::find(&judged.outcome, &evidence, None).is_some(),
            relatives: &self.relatives,
        };
        let health = record(self.health.take(), &observation);
        assert_eq!(record(Some(health.clone()), &observation), health, "recording it twice changed the record");
        self.health.insert(health)
    }

    fn nightly(&mut self, change: impl FnOnce(&mut Value)) -> &NodeHealth {
        self.run(true, change)
    }

    fn recheck(&mut self, change: impl FnOnce(&mut Value)) -> &NodeHealth {
        self.run(false, change)
    }

    fn release(&mut self) -> &NodeHealth {
        self.day += 1;
        let health = release(self.health.take(), self.node(), &on(self.day), "ada", "reseated");
        self.health.insert(health)
    }

    fn events(&self) -> Vec<EventKind> {
        self.health.iter().flat_map(|health| &health.history.events).map(|event| event.kind).collect()
    }
}

fn healthy(_: &mut Value) {}

fn wrong(report: &mut Value) {
    report["results"][1]["answers"][1]["error"] = json!(9);
}

fn crash(report: &mut Value) {
    report["results"][0]["problem"] = json!({"cause": "DeviceError", "message": "Xid 13"});
}

fn speed(gpu: usize, value: f64) -> impl Fn(&mut Value) {
    move |report| report["results"][0]["series"][gpu]["points"][0]["samples"] = json!([value])
}

fn card(gpu: usize, uuid: &'static str) -> impl Fn(&mut Value) {
    move |report| report["environment"]["gpus"][gpu]["uuid"] = json!(uuid)
}

#[test]
fn a_routine_pass_leaves_a_wrong_result_and_the_second_holds_against_any_run() {
    let mut life = Life::new();
    life.nightly(wrong);
    expect(&life.nightly(healthy).outcome, Verdict::Fail, Reason::WrongResult, "until kubectl assay recheck n passes");
    assert_eq!(life.recheck(healthy).outcome.verdict, Verdict::Pass);
    life.nightly(wrong);
    expect(&life.recheck(healthy).outcome, Verdict::Fail, Reason::WrongResult, "until GPU 1 (GPU-b) is replaced");
    assert_eq!(life.clone().nightly(card(0, "GPU-c")).outcome.verdict, Verdict::Fail);
    assert_eq!(life.clone().nightly(card(1, "GPU-c")).outcome.verdict, Verdict::Pass);
    assert_eq!(life.release().outcome.verdict, Verdict::Pass);
    assert_eq!(life.events(), [EventKind::Failed, EventKind::Cleared, EventKind::Failed, EventKind::Released]);
    assert!(life.nightly(wrong).failures[0].held);
}

#[test]
fn a_later_slowdown_does_not_turn_a_wrong_result_into_one() {
    let mut life = Life::new();
    life.nightly(|report| {
        report["results"][0]["answers"] = json!([{"name": "product", "gpu": 0, "error": 9, "gate": 1}])
    });
    assert_eq!(life.nightly(speed(0, 400.0)).outcome.reason, Reason::WrongResult);
    assert_eq!(life.nightly(healthy).outcome.reason, Reason::WrongResult);
}

#[test]
fn one_ecc_error_that_shows_every_night_is_one_incident() {
    let errors = |count: u8| {
        move |report: &mut Value| {
            let capture = json!({"offsetMs": 0, "gpus": [{"gpu": 0, "celsius": 40, "eccErrors": count}]});
            report["hardware"] = json!({"admission": "Proceed", "before": capture, "after": capture});
        }
    };
    let mut life = Life::new();
    assert_eq!([1, 1, 1, 2].map(|count| life.nightly(errors(count)).failures[0].held), [false, false, false, true]);
}

#[test]
fn four_failing_nights_are_one_failure_since_the_first_and_four_measurements() {
    let mut life = Life::new();
    for _ in 0..3 {
        life.nightly(speed(1, 400.0));
    }
    let health = life.nightly(speed(1, 400.0));
    let failure = &health.failures[0];
    assert_eq!((health.failures.len(), failure.first_seen(), failure.recurrences), (1, &on(1), 3));
    assert_eq!((health.history.measurements.len(), &*failure.cards[0].uuid), (4, "GPU-b"));
}

#[test]
fn a_breakdown_takes_the_pass_until_the_next_and_is_remembered_for_thirty_days() {
    let mut life = Life::new();
    life.nightly(healthy);
    expect(&life.nightly(crash).outcome, Verdict::NoVerdict, Reason::DeviceError, "no Pass since run r2: gemm: Xid 13");
    let health = life.nightly(healthy);
    assert_eq!((health.outcome.verdict, health.breakdowns.len(), health.completed_plans.len()), (Verdict::Pass, 1, 1));
    assert_eq!(life.nightly(crash).breakdowns.len(), 2);
    life.day = 32;
    assert_eq!(life.nightly(crash).breakdowns, [on(4), on(33)]);
}

#[test]
fn a_release_gives_no_pass_that_was_not_measured_and_clears_nothing_later() {
    let mut life = Life::new();
    life.nightly(speed(1, 400.0));
    expect(&life.release().outcome, Verdict::NoVerdict, Reason::Released, "ada released the node");
    life.day = 0;
    assert_eq!(life.nightly(wrong).outcome.reason, Reason::Released);
    life.day = 9;
    life.nightly(wrong);
    life.day = 4;
    assert_eq!(life.release().outcome.reason, Reason::WrongResult);
}

#[test]
fn a_failure_comes_back_with_its_card_and_never_with_a_name_alone() {
    let mut life = Life::new();
    life.nightly(wrong);
    let failed = life.health.clone().unwrap();
    life.uid = "reimaged";
    assert_eq!(life.clone().nightly(healthy).outcome.reason, Reason::WrongResult);
    let all_new = |report: &mut Value| {
        card(0, "GPU-c")(report);
        card(1, "GPU-d")(report);
    };
    let other_machine = life.nightly(all_new);
    assert_eq!((other_machine.outcome.verdict, other_machine.history.measurements.len()), (Verdict::Pass, 1));

    life.relatives = vec![failed.clone()];
    let health = life.nightly(|report| {
        all_new(report);
        card(0, "GPU-b")(report);
    });
    assert_eq!((health.outcome.reason, health.failures[0].cards[0].index), (Reason::WrongResult, 0));

    let mut renamed = Life { relatives: vec![mark_deleted(failed, &on(2))], day: 3, uid: "renamed", ..Life::new() };
    assert_eq!(renamed.nightly(healthy).history.measurements.len(), 2);
    assert_eq!(renamed.events(), [EventKind::Failed, EventKind::NodeDeleted, EventKind::NodeRecreated]);
}

#[test]
fn a_new_node_on_the_same_machine_has_no_pass_until_it_is_measured() {
    let passed = Life::new().nightly(healthy).clone();
    let rejoined = rejoin(passed, Node { uid: "new", ..Node::default() }, &on(2));
    assert_eq!((rejoined.outcome.reason, rejoined.latest), (Reason::NodeRecreated, None));
}

#[test]
fn a_slowdown_is_dated_and_set_beside_what_changed_then() {
    let mut life = Life::new();
    for (driver, value) in [("570", 600.0), ("570", 604.0), ("570", 597.0), ("580", 530.0), ("580", 532.0)] {
        life.nightly(|report| {
            report["environment"]["driverVersion"] = json!(driver);
            speed(1, value)(report);
        });
    }
    let [slowdown] = &trend::slowdowns(&life.health.as_ref().unwrap().history)[..] else { panic!() };
    assert_eq!((&slowdown.since, &slowdown.gpus[..], slowdown.before), (&on(4), &[1][..], 600.into()));
    assert_eq!(slowdown.changes[0].message, "the driver changed from 570 to 580");
    assert_eq!(trend::slowdowns(&life.nightly(healthy).history), []);
}

#[test]
fn a_gpu_is_compared_with_its_slot_on_like_nodes() {
    let nodes = [600.0, 600.0, 540.0].map(|value| Life::new().nightly(speed(1, value)).clone());
    let worse = |fleet: &[NodeHealth]| -> Vec<_> {
        fleet::Fleet::of(fleet).compare(&nodes[2]).iter().map(|one| one.worse_percent.map(f64::from)).collect()
    };
    assert_eq!(worse(&nodes), [Some(0.0), Some(10.0)]);
    assert_eq!(worse(&nodes[2..]), [None, None]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_life_stays_within_its_bounds_and_passes_only_after_a_pass(steps in prop::collection::vec(0..9_u8, 80)) {
        let mut life = Life::new();
        let mut has_passed = false;
        for (day, step) in steps.into_iter().enumerate() {
            has_passed = step < 4 || (step == 8 && has_passed);
            let health = match step {
                0 => life.recheck(healthy),
                1 => life.nightly(healthy),
                2 => life.nightly(|report| report["environment"]["kernelVersion"] = json!(day.to_string())),
                3 => life.nightly(|report| report["plan"]["benchmarks"][0]["gemm"]["size"] = json!(64 * (day + 1))),
                4 => life.nightly(wrong),
                5 | 6 => life.nightly(crash),
                7 => life.nightly(speed(0, 1.0)),
                _ => life.release(),
            };
            let History { metrics, measurements, events } = &health.history;
            prop_assert!(metrics.len() <= History::METRICS && measurements.len() <= History::MEASUREMENTS);
            prop_assert!(events.len() <= History::EVENTS && health.breakdowns.len() <= MAX_BREAKDOWNS);
            prop_assert!(measurements.iter().flat_map(|one| one.values.keys()).all(|key| metrics.iter().any(|it| *it.name == *key)));
            prop_assert_eq!(health.outcome.verdict == Verdict::Fail, !health.failures.is_empty());
            prop_assert_eq!(health.outcome.verdict == Verdict::Pass, has_passed && health.failures.is_empty());
        }
    }
}
