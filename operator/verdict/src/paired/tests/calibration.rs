use assay_report::plan::{Benchmark, Kind};

use super::*;

fn control(steps: &[Step]) -> (Outcome, Option<Calibration>) {
    let mut steps = steps.to_vec();
    steps.iter_mut().for_each(|step| step.image_id = "sha256:same".into());
    let judgement = judge_with(json!({"mode": "Control"}), &steps);
    (judgement.outcome, judgement.changes.and_then(|changes| changes.calibration))
}

fn quiet() -> Calibration {
    control(&slower([0; 8])).1.unwrap()
}

fn gate(calibration: &Calibration, steps: &[Step]) -> Outcome {
    judge_pairs(&Criteria::default(), &Compare::default(), Some(calibration), 1, steps).outcome
}

fn percents(calibration: &Calibration) -> [f64; 3] {
    let one = &calibration.thresholds[0];
    [one.small_percent, one.medium_percent, one.large_percent].map(|percent| percent.unwrap().get())
}

#[test]
fn thresholds_match_values_worked_by_hand_and_are_clamped() {
    // Values of 100 +- d have a cv of d * sqrt(16/15) percent. The large sizes have a median d of 1 and a MAD of 0.1:
    // 2 * (1 + 3 * 0.14826) * 1.0328 is 2.98, the medium ones 2 * (2.5 + 3 * 0.14826) * 1.0328, which is 6.08.
    let steps = launches(
        |_, _, _| 1.0,
        |_, repeat, report| {
            let values =
                [0., 20., 20., 2.4, 2.6, 0.9, 1., 1.2].map(|d| if repeat % 2 == 0 { 100.0 + d } else { 100.0 - d });
            sweep(report, SIZES.into_iter().zip(values));
        },
    );
    let mut calibration = control(&steps).1.unwrap();
    assert_eq!((percents(&calibration), percents(&quiet())), ([15.0, 6.08, 3.0], [10.0, 5.0, 3.0]));
    calibration.merge(&quiet());
    assert_eq!((percents(&calibration), calibration.thresholds.len()), ([15.0, 6.08, 3.0], 1));
}

#[test]
fn a_control_that_does_not_pass_publishes_nothing() {
    let (outcome, calibration) = control(&slower([20; 8]));
    expect(&outcome, NoVerdict, Reason::TooNoisy, "the reference differs from itself");
    assert_eq!([calibration, control(&slower([0; 8])[1..]).1], [None, None]);
}

#[test]
fn a_calibration_catches_what_the_defaults_let_through_even_in_a_collective_that_it_lacks() {
    let mut steps = slower([0, 0, 0, 0, 0, 5, 5, 5]);
    assert_eq!(judge(&steps).verdict, Pass);
    expect(&gate(&quiet(), &steps), Fail, Reason::Regression, "threshold 3%");
    steps.iter_mut().for_each(|step| step.report.results[0].measured.series[0].dimensions.variant = Some("new".into()));
    assert_eq!(gate(&quiet(), &steps).verdict, Fail);
}

#[test]
fn an_edited_calibration_stays_within_the_table() {
    let mut loose = quiet();
    loose.thresholds[0].large_percent = Some(90.into());
    expect(&gate(&loose, &slower([7; 8])), Fail, Reason::Regression, "threshold 6%");
}

#[test]
fn a_calibration_that_is_missing_or_foreign_gives_no_verdict() {
    let changed = |pointer: &str, value: Value| {
        gate(&quiet(), &launches(|_, _, _| 1.0, |_, _, report| *report.pointer_mut(pointer).unwrap() = value.clone()))
    };
    expect(&changed("/environment/gpus/0/model", json!("Y")), NoVerdict, Reason::NoCalibration, "not made on 2 x Y");
    expect(
        &changed("/plan/benchmarks/0/command/args", json!(["x"])),
        NoVerdict,
        Reason::NoCalibration,
        "another experiment",
    );
    assert_eq!(changed("/plan/benchmarks/0/command/image", json!("another")).verdict, Pass);
    let missing = judge_with(json!({"calibration": {"run": "control"}}), &slower([0; 8]));
    expect(&missing.outcome, NoVerdict, Reason::NoCalibration, "published none");
}

/// Saved calibrations hold these, and stop applying if a release changes them.
#[test]
fn the_names_of_an_experiment_and_its_hardware_stay_as_they_are() {
    let of_every_kind = |_, _, report: &mut Value| {
        let benchmarks = Kind::built_in().map(|kind| Benchmark { name: kind.name().into(), timeout: None, kind });
        let result = |name: &str| json!({"name": name, "validity": "NotApplicable", "answers": [{"name": "a", "error": 0, "gate": 0}], "series": report["results"][0]["series"]});
        report["results"] = benchmarks.iter().map(|benchmark| result(&benchmark.name)).collect();
        (report["backend"], report["plan"]["backendPolicy"]) = (json!("Fallback"), json!("AllowFallback"));
        report["plan"]["benchmarks"] = json!(benchmarks);
    };
    let both = [quiet(), control(&launches(|_, _, _| 1.0, of_every_kind)).1.unwrap()];
    let names = both.each_ref().map(|one| [&*one.experiment, &*one.thresholds[0].hardware]);
    assert_eq!(
        names,
        [
            ["sha256:56dfcb3034d3bc98adb7700a3808130444d4681263394aa3157d7596a07bb40e", "2 x X"],
            ["sha256:41c4ec061faeaa7f4180e11708605a9734bce01fdcce106175eb27ba775c7668", "the CPU"]
        ]
    );
}

#[test]
fn a_collective_that_the_calibration_lacks_gets_its_tightest_threshold() {
    let mut calibration = quiet();
    let mut loose = calibration.thresholds[0].clone();
    (loose.variant, loose.large_percent) = (Some("loose".into()), Some(6.into()));
    calibration.thresholds[0].variant = Some("tight".into());
    calibration.thresholds.push(loose);
    expect(&gate(&calibration, &slower([0, 0, 0, 0, 0, 5, 5, 5])), Fail, Reason::Regression, "threshold 3%");
}

#[test]
fn a_collective_is_held_to_its_own_threshold() {
    let verdict = |(own, other): (u32, u32)| {
        let mut calibration = quiet();
        let mut another = calibration.thresholds[0].clone();
        (another.variant, another.large_percent) = (Some("another".into()), Some(other.into()));
        calibration.thresholds[0].large_percent = Some(own.into());
        calibration.thresholds.push(another);
        gate(&calibration, &slower([0, 0, 0, 0, 0, 5, 5, 5])).verdict
    };
    assert_eq!([(3, 6), (6, 3)].map(verdict), [Fail, Pass]);
}

#[test]
fn a_calibration_of_nvbandwidth_under_the_agent_holds_only_on_its_own_gpus() {
    let on = |model: &str| {
        launches(
            |_, _, _| 1.0,
            |_, _, report| {
                report["plan"]["benchmarks"][0]["command"]["format"] = json!("Nvbandwidth");
                report["environment"]["gpus"][0]["model"] = json!(model);
            },
        )
    };
    expect(&gate(&control(&on("X")).1.unwrap(), &on("Y")), NoVerdict, Reason::NoCalibration, "not made on 2 x Y");
}
