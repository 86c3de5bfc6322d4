use assay_report::plan::{Kind, Plan};

use super::*;

fn plan(benchmarks: Value) -> Plan {
    serde_json::from_value(json!({"benchmarks": benchmarks})).unwrap()
}

fn command(name: &str, image: &str) -> Value {
    let env = json!([{"name": "A", "value": "own"}, {"name": "T", "secretKeyRef": {"name": "s", "key": "k"}}]);
    json!({"name": name, "command": {"image": image, "args": ["run"], "format": "NcclTests", "env": env}})
}

#[test]
fn sides_take_turns_and_commands_of_one_image_share_a_step() {
    let plan = plan(json!([command("a", "one"), command("b", "two")]));
    let order = |mode: &str| {
        let spec = json!({"mode": mode, "repeats": 4, "reference": {"image": "A"}, "candidate": {"image": "B"}});
        let steps = paired_steps(&compare(spec), &plan).unwrap().into_iter();
        steps
            .map(|step| format!("{}{}", step.image.unwrap(), step.plan.launch.unwrap().repeat))
            .collect::<Vec<String>>()
            .join(" ")
    };
    assert_eq!([order("Gate"), order("Control")], ["A1 B1 B2 A2 A3 B3 B4 A4", "A1 A1 A2 A2 A3 A3 A4 A4"]);
}

#[test]
fn variables_reach_a_command_through_its_plan_and_a_built_in_through_its_container() {
    let spec = compare(json!({"candidate": {"env": [{"name": "A", "value": "new"}]}}));
    let steps = paired_steps(&spec, &plan(json!([{"name": "gemm", "gemm": {}}, command("a", "one")]))).unwrap();
    let [built_in, own] = &steps[2..4] else { panic!() };
    let Kind::Command(command) = &own.plan.benchmarks[0].kind else { panic!() };
    assert_eq!((steps.len(), &built_in.image, own.image.as_deref()), (32, &None, Some("one")));
    assert_eq!(
        (json!(built_in.env), &*own.env[0].name, own.env.len()),
        (json!([{"name": "A", "value": "new"}]), "T", 1)
    );
    assert_eq!(command.env, [own.env.clone(), built_in.env.clone()].concat());
}

#[test]
fn a_comparison_that_cannot_fit_a_pod_is_refused() {
    let two_images = plan(json!([command("a", "one"), command("b", "two")]));
    for repeats in [2, 9] {
        assert!(
            paired_steps(&compare(json!({"repeats": repeats})), &two_images)
                .unwrap_err()
                .contains("Set compare.repeats")
        );
    }
}

#[test]
fn folding_keeps_the_first_pair_and_what_went_wrong() {
    let mut steps = launches(
        |_, _, _| 1.0,
        |_, repeat, report| {
            if repeat > 4 {
                report["results"][0]["problem"] = json!({"cause": "BenchmarkCrashed", "message": "x"});
            }
        },
    );
    fold_steps(&mut steps);
    assert_eq!(steps.iter().map(|step| step.report.plan.launch.unwrap().repeat).collect::<Vec<u16>>(), [1, 1, 5, 5]);
    assert!(steps.iter().all(|step| step.report.results[0].measured.series.is_empty()));
}

#[test]
fn changes_shrink_to_any_size_and_lose_the_gravest_last() {
    let whole = judge_with(json!({}), &slower([0, 0, 0, 0, 0, 50, 0, 0])).changes.unwrap();
    for bytes in (400..4000).step_by(50) {
        let mut changes = whole.clone();
        changes.shrink_to(bytes);
        assert!(serde_json::to_vec(&changes).unwrap().len() <= bytes, "{bytes}");
        assert_eq!(changes.keys().count() + changes.keys_omitted as usize, SIZES.len());
        assert!(changes.keys().any(|(_, key)| key.finding == Finding::Regressed), "{bytes}");
    }
}
