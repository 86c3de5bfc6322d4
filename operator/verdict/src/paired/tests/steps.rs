use super::*;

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
