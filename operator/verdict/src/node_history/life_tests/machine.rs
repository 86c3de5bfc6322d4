//! What changes of a machine, and what its history keeps.

use super::*;

fn event(health: &NodeHealth, kind: EventKind) -> (String, Vec<u16>) {
    let event = health.history.events.iter().rfind(|event| event.kind == kind).unwrap();
    (event.message.to_string(), event.gpus.clone())
}

#[test]
fn a_replaced_card_lifts_the_hold_and_must_still_pass() {
    let mut life = Life::new();
    life.nightly(wrong);
    let held = life.nightly(wrong).clone();
    assert_eq!(event(&held, EventKind::Failed).1, [1]);
    assert!(held.outcome.message.contains("It stands until GPU 1 (GPU-b) is replaced"), "{}", held.outcome.message);
    let crashed = life.nightly(|report| {
        card(1, "GPU-c")(report);
        crash(report);
    });
    assert_eq!(event(crashed, EventKind::CardReplaced), ("GPU 1 (GPU-c) replaced GPU 1 (GPU-b)".into(), vec![1]));
    assert!(!crashed.failures[0].held);
    let mended = life.nightly(card(1, "GPU-c"));
    assert_eq!((mended.outcome.verdict, event(mended, EventKind::Cleared).1), (Verdict::Pass, vec![1]));
}

#[test]
fn a_new_card_is_not_held_to_the_old_ones_baseline_but_is_to_a_budget() {
    let verdict = |kind: CheckKind, replaced: usize| {
        let mut life = Life::new();
        life.nightly(speed(1, 400.0));
        let check = &mut life.health.as_mut().unwrap().failures[0].checks[0];
        (check.kind, check.min) = (kind, Some(650.into()));
        life.recheck(card(replaced, "GPU-c")).outcome.verdict
    };
    assert_eq!(verdict(CheckKind::Baseline, 1), Verdict::Pass);
    assert_eq!([verdict(CheckKind::Baseline, 0), verdict(CheckKind::Budget, 1)], [Verdict::Fail; 2]);
}

#[test]
fn a_card_that_moves_takes_its_limit_and_its_count_along() {
    let moved = |failure: &dyn Fn(&mut Value), again: &dyn Fn(&mut Value)| {
        let mut life =
            Life { relatives: vec![Life::new().nightly(failure).clone()], day: 1, uid: "other", ..Life::new() };
        let health = life.nightly(|report| {
            card(0, "GPU-b")(report);
            card(1, "GPU-c")(report);
            again(report);
        });
        health.clone()
    };
    let slow = moved(&speed(1, 400.0), &crash);
    let Failure { checks, gpus, .. } = &slow.failures[0];
    assert_eq!((checks[0].dimensions.gpu, *gpus, event(&slow, EventKind::Failed).1), (Some(0), 1, vec![0]));
    assert!(moved(&wrong, &|report| report["results"][1]["answers"][0]["error"] = json!(9)).failures[0].held);
}

#[test]
fn changes_of_the_cards_are_events_and_a_card_that_fell_off_is_still_named() {
    let mut life = Life::new();
    let firmware = |versions: [&'static str; 2]| {
        move |report: &mut Value| {
            (0..2).for_each(|gpu| report["environment"]["gpus"][gpu]["vbios"] = json!(versions[gpu]))
        }
    };
    life.nightly(firmware(["1", "2"]));
    let health = life.nightly(firmware(["1", "3"]));
    assert_eq!(event(health, EventKind::VbiosChanged), ("the VBIOS changed from 2 to 3".into(), vec![1]));
    let cards = |life: &mut Life, uuid| {
        let alone =
            |report: &mut Value| report["environment"]["gpus"] = json!([{"index": 0, "uuid": uuid, "model": "X"}]);
        life.nightly(alone).machine.as_ref().unwrap().cards.len()
    };
    assert_eq!([cards(&mut life, "GPU-a"), cards(&mut life, "GPU-z")], [2, 1]);
    assert_eq!(life.health.unwrap().recorded_since, Some(on(1)));
}

#[test]
fn a_reboot_is_an_event_and_a_machine_is_known_by_its_system_uuid() {
    let mut life = Life::new();
    for boot_id in ["1", "1", "2"] {
        life.boot_id = Some(boot_id);
        life.nightly(healthy);
    }
    assert_eq!(life.events(), [EventKind::Rebooted]);
    let kept_by = |system_uuid| {
        let mut life = Life { system_uuid: Some("m"), ..Life::new() };
        life.nightly(healthy);
        let mut again = Life { uid: "again", system_uuid, ..life };
        let all_new = |report: &mut Value| {
            [(0, "GPU-c"), (1, "GPU-d")].into_iter().for_each(|(gpu, uuid)| card(gpu, uuid)(report))
        };
        again.nightly(all_new).history.measurements.len()
    };
    assert_eq!([kept_by(Some("m")), kept_by(Some("other"))], [2, 1]);
}

#[test]
fn the_first_the_latest_and_a_change_of_verdict_outlast_the_measurements_between() {
    let mut life = Life::new();
    for day in 1..=36 {
        life.recheck(speed(1, if day == 2 { 400.0 } else { 600.0 }));
    }
    let days = Vec::from_iter(life.health.unwrap().history.measurements.iter().map(|it| it.at.0.as_second() / 86_400));
    assert_eq!(days, Vec::from_iter((1..=36).filter(|day| ![4, 6, 8, 10].contains(day))));
}

#[test]
fn old_reboots_make_room_before_other_events() {
    let kinds_left = |reboot: i64| {
        let mut history = History::default();
        for day in 0..49 {
            let kind = if day == reboot { EventKind::Rebooted } else { EventKind::Failed };
            timeline::add_event(&mut history, Event::new(&on(day), kind, ""));
        }
        (history.events.len(), history.events[0].at.clone())
    };
    assert_eq!([kinds_left(31), kinds_left(32)], [(48, on(0)), (48, on(1))]);
}

#[test]
fn the_history_has_each_gpus_worst_value_and_keeps_other_work_apart() {
    let mut life = Life::new();
    let add = |report: &mut Value, field: &str, value: Value, speed: u32| {
        let mut series = report["results"][0]["series"][0].clone();
        series[field] = value;
        series["points"][0]["samples"] = json!([speed]);
        report["results"][0]["series"].as_array_mut().unwrap().push(series);
    };
    let health = life.nightly(|report| {
        add(report, "peer", json!(1), 650);
        add(report, "peer", json!(2), 690);
        add(report, "variant", json!("other"), 510);
    });
    assert_eq!(health.history.measurements[0].values["gemm"], [650.into(), 600.into()]);
    let mut names = |size: u32| {
        let health = life.nightly(|report| report["plan"]["benchmarks"][0]["gemm"] = json!({"size": size}));
        Vec::from_iter(health.history.metrics.iter().map(|metric| metric.name.to_string()))
    };
    assert!(matches!(&names(16)[..], [first, second] if first == "gemm" && second.starts_with("gemm (")));
    assert_eq!([32, 48, 64, 80, 96].map(|size| names(size).len()), [3, 4, 5, 6, 6]);
}

#[test]
fn a_slowdown_is_told_by_its_worst_gpu_with_only_the_changes_that_came_with_it() {
    let mut life = Life::new();
    for (kernel, speeds) in [("1", [700.0, 600.0]), ("2", [700.0, 600.0]), ("2", [690.0, 580.0]), ("3", [640.0, 400.0])]
    {
        life.nightly(|report| {
            report["environment"]["kernelVersion"] = json!(kernel);
            (0..2).for_each(|gpu| speed(gpu, speeds[gpu])(report));
        });
    }
    let [slowdown] = &trend::slowdowns(&life.health.unwrap().history)[..] else { panic!() };
    assert_eq!((&slowdown.since, slowdown.now, &slowdown.gpus[..]), (&on(3), 400.into(), &[0, 1][..]));
    assert_eq!(slowdown.changes, []);
}

#[test]
fn a_card_that_arrives_alone_brings_its_count() {
    let mut life = Life { uid: "other", day: 1, ..Life::new() };
    life.nightly(|report| (0..2).for_each(|gpu| card(gpu, ["GPU-c", "GPU-d"][gpu])(report)));
    life.relatives = vec![Life::new().nightly(wrong).clone()];
    let health = life.nightly(|report| {
        card(0, "GPU-c")(report);
        wrong(report);
    });
    assert!(health.failures[0].held);
}
