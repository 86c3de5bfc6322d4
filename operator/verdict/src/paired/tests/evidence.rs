//! Broken evidence. The candidate is half as fast throughout, so each test also shows that it outranks a regression.

use super::*;

fn halved(change: impl Fn(Side, u16, &mut Value)) -> Vec<Step> {
    launches(|side, _, _| if side == Candidate { 0.5 } else { 1.0 }, change)
}

fn in_launches(chosen: &[(Side, u16)], pointer: &str, field: &str, value: Value) -> Vec<Step> {
    halved(|side, repeat, report| {
        if chosen.contains(&(side, repeat)) {
            report.pointer_mut(pointer).unwrap()[field] = value.clone();
        }
    })
}

#[test]
fn nothing_compared() {
    expect(&judge(&[]), NoVerdict, Reason::NothingCompared, "no benchmark");
    let all_skipped = judge_with(json!({"skip": [{"benchmark": "nccl"}]}), &halved(|_, _, _| ()));
    expect(&all_skipped.outcome, NoVerdict, Reason::NothingCompared, "every key is skipped");
    expect(
        &judge(&halved(|_, _, report| sweep(report, [(8, 1.0)]))),
        NoVerdict,
        Reason::NothingCompared,
        "under 1 KiB",
    );
    let inapplicable = halved(|_, _, report| report["results"][0]["notApplicable"] = json!("one GPU"));
    expect(&judge(&inapplicable), NoVerdict, Reason::NothingCompared, "no benchmark");
}

#[test]
fn a_key_on_one_side_only() {
    let steps = in_launches(&[(Candidate, 5)], "/results/0/series/0/points/7", "size", json!(1_u64 << 40));
    expect(&judge(&steps), NoVerdict, Reason::KeysDiffer, "at 512 MiB is missing from candidate 5 (new)");
    assert_eq!(judge_with(json!({"skip": [{"minSize": 512 << 20}]}), &steps).outcome.verdict, Fail);
    let inapplicable = in_launches(&[(Reference, 2)], "/results/0", "notApplicable", json!("one GPU"));
    expect(&judge(&inapplicable), NoVerdict, Reason::KeysDiffer, "some launches only");
}

#[test]
fn too_few_or_unequal_repeats() {
    let steps = halved(|_, _, _| ());
    expect(&judge_with(json!({"repeats": 2}), &steps[..4]).outcome, NoVerdict, Reason::TooFewRepeats, "needs 3");
    assert_eq!(judge_with(json!({"repeats": 3}), &steps[..6]).outcome.verdict, Fail);
    expect(&judge(&steps[..15]), NoVerdict, Reason::UnequalRepeats, "8 repeats of the reference and 7");
    expect(&judge(&steps[..14]), NoVerdict, Reason::UnequalRepeats, "needs 8 of each");
    expect(&judge(&[&steps[..], &steps[..1]].concat()), NoVerdict, Reason::UnequalRepeats, "no place of its own");
}

#[test]
fn too_many_keys_inconclusive() {
    let steps = launches(|side, _, at| if at == 7 { 0.004 } else { 1.0 - 0.5 * f64::from(side as u8) }, |_, _, _| ());
    expect(&judge(&steps), NoVerdict, Reason::Inconclusive, "1 of 7 keys");
    expect(&judge(&launches(|_, _, _| 0.0, |_, _, _| ())), NoVerdict, Reason::Inconclusive, "more than one rank");
}

#[test]
fn the_same_digest_and_variables_on_both_sides() {
    let with_env = |env: Value| {
        let mut steps = halved(|side, _, report| {
            report["plan"]["benchmarks"][0]["command"]["env"] = if side == Candidate { env.clone() } else { json!([]) };
        });
        steps.iter_mut().for_each(|step| step.image_id = format!("{}@sha256:same", step.image).into());
        judge(&steps)
    };
    expect(&with_env(json!([])), NoVerdict, Reason::IdenticalSides, "the reference (old) and the candidate (new)");
    assert_eq!(with_env(json!([{"name": "NCCL_ALGO", "value": "Tree"}])).verdict, Fail);
}

#[test]
fn sides_that_differ() {
    for (pointer, field, value, words) in [
        ("/results/0/execution", "ranks", json!(4), "rank count: 2 in reference 1 (old), 4 in candidate 3 (new)"),
        ("/environment/gpus/0", "model", json!("Y"), "differs in GPUs"),
        ("/plan/benchmarks/0/command", "args", json!(["other"]), "differs in settings"),
    ] {
        expect(&judge(&in_launches(&[(Candidate, 3)], pointer, field, value)), NoVerdict, Reason::SidesDiffer, words);
    }
    let transports = halved(|side, _, report| {
        report["results"][0]["execution"]["transports"] = json!([(["P2P", "SHM"][side as usize])])
    });
    expect(&judge(&transports), NoVerdict, Reason::SidesDiffer, "transport: P2P");
    let workloads = halved(|side, _, report| report["results"][0]["workload"] = json!(format!("size {}", side as u8)));
    expect(&judge(&workloads), NoVerdict, Reason::SidesDiffer, "workload: size 0");
    let backends = halved(|side, _, report| {
        (report["backend"], report["plan"]["backendPolicy"]) =
            (json!((["Device", "Fallback"][side as usize])), json!("AllowFallback"));
    });
    expect(&judge(&backends), NoVerdict, Reason::SidesDiffer, "backend: Device");
}

#[test]
fn a_transport_that_a_launch_does_not_name_is_warned_of() {
    let silent = in_launches(&[(Candidate, 3)], "/results/0/execution", "transports", json!([]));
    let judgement = judge_with(json!({}), &silent);
    assert!(judgement.outcome.verdict == Fail && judgement.warnings[0].contains("NCCL_DEBUG=INFO"));
}

/// Beside the sweep, a command that tests correctness and prints a count of errors, which is 1 in these launches.
fn with_errors(chosen: &[(Side, u16)]) -> Vec<Step> {
    halved(|side, repeat, report| {
        let metric = json!({"name": "errors", "better": "Lower"});
        let command =
            json!({"image": "i", "args": ["a"], "format": "Json", "metrics": [metric], "sensitivity": "Correctness"});
        let series = json!([{"metric": metric, "points": [{"samples": [u8::from(chosen.contains(&(side, repeat)))]}]}]);
        let result =
            json!({"name": "test", "validity": "NotApplicable", "series": series, "workload": format!("{repeat} MiB")});
        report["plan"]["benchmarks"].as_array_mut().unwrap().push(json!({"name": "test", "command": command}));
        report["results"].as_array_mut().unwrap().push(result);
    })
}

#[test]
fn a_budget_on_correctness_holds_for_every_launch() {
    let no_errors = criteria(json!({"budgets": [{"benchmark": "test", "metric": "errors", "max": "0"}]}));
    let judge = |chosen| judge_pairs(&no_errors, &Compare::default(), None, 1, &with_errors(chosen)).outcome;
    expect(&judge(&[(Candidate, 6)]), Fail, Reason::WrongResult, "candidate 6 (new): test errors");
    expect(&judge(&[(Reference, 6)]), NoVerdict, Reason::ReferenceWrong, "reference 6 (old)");
    assert_eq!(judge(&[]).reason, Reason::Regression);
}

#[test]
fn one_failed_launch_costs_its_pair_and_two_give_no_verdict() {
    let crashed = |chosen| {
        in_launches(chosen, "/results/0", "problem", json!({"cause": "CommandFailed", "message": "exited with 1"}))
    };
    let one = judge_with(json!({}), &crashed(&[(Candidate, 2)]));
    assert_eq!((one.outcome.verdict, one.changes.unwrap().series[0].keys[0].pairs.len()), (Fail, 7));
    assert_eq!(one.warnings, ["a pair was left out. candidate 2 (new): nccl: exited with 1"]);
    expect(
        &judge(&crashed(&[(Candidate, 1), (Candidate, 2)])),
        NoVerdict,
        Reason::CommandFailed,
        "2 launches failed. candidate 1",
    );
    assert_eq!(
        judge_with(json!({"repeats": 3}), &crashed(&[(Candidate, 2)])[..6]).outcome.reason,
        Reason::CommandFailed
    );
    let throttled = in_launches(&[(Reference, 1), (Candidate, 8)], "/results/0", "validity", json!("Invalid"));
    assert_eq!(judge(&throttled).reason, Reason::Throttled);
    let mut both = crashed(&[(Candidate, 8)]);
    both[0] = throttled[0].clone();
    assert_eq!(judge(&both).reason, Reason::CommandFailed);
}

#[test]
fn wrong_values_fail_the_candidate_and_void_the_reference() {
    let wrong =
        |chosen| in_launches(chosen, "/results/0", "answers", json!([{"name": "all_reduce", "error": 4, "gate": 0}]));
    expect(&judge(&wrong(&[(Reference, 1), (Candidate, 8)])[..]), Fail, Reason::WrongResult, "candidate 8 (new)");
    expect(&judge(&wrong(&[(Reference, 6)])), NoVerdict, Reason::ReferenceWrong, "reference 6 (old)");
    assert_eq!(judge_with(json!({"mode": "Control"}), &wrong(&[(Reference, 6)])).outcome.verdict, Fail);
    let fault = in_launches(&[(Reference, 6)], "", "faults", json!([{"kind": "EccErrors", "message": "new errors"}]));
    expect(&judge(&fault), Fail, Reason::EccErrors, "new errors");
}

#[test]
fn sides_on_different_numbers_of_hosts() {
    let steps = halved(|side, _, report| report["results"][0]["execution"]["hosts"] = json!(1 + side as u8));
    expect(&judge(&steps), NoVerdict, Reason::SidesDiffer, "host count: 1");
}
