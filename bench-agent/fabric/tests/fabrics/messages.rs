//! What a person reads: the figures and words of findings, the warnings, and the matrix.

use assay_fabric::{Evidence, Matrix, listed};
use assay_report::fabric::{Port, Survey};

use crate::scenes::{judged, tested, unlabelled};

fn message(survey: &Survey) -> String {
    judged(survey).findings[0].message.to_string()
}

fn warnings(count: usize, tests: &str) -> String {
    Vec::from_iter(judged(&unlabelled(count, tests)).warnings.iter().map(|it| it.to_string())).join(" ")
}

#[test]
fn a_finding_gives_its_figure_and_what_that_was_held_against() {
    let mut survey = unlabelled(5, "b..e:100/100/100 ab:40/40/100 ac:50/50/100 ad:60/60/100");
    let seen = "a is bad with each of 3 healthy nodes, on rails 0, 1: 50 GB/s";
    let advice = "Look at its NICs, their cables and their ports on the switch.";
    assert_eq!(message(&survey), format!("{seen} against 100 GB/s. {advice}"));
    survey.settings.min_bandwidth = Some("70 GB/s".parse().unwrap());
    assert_eq!(message(&survey), format!("{seen} against 100 GB/s. {advice}"));
    survey.settings.min_bandwidth = Some("80 GB/s".parse().unwrap());
    assert_eq!(message(&survey), format!("{seen}, and the least is 80 GB/s. {advice}"));

    let failed = message(&unlabelled(5, "b..e:100/100 a-bc:100/50 ad:100/0"));
    assert!(failed.contains(", on rail 1: 50 GB/s") && failed.ends_with("Of 3 tests 1 failed: it hung"), "{failed}");
    let pair = message(&unlabelled(5, "a..e ab ab:50 ab:50 ab:50 ad:50"));
    assert!(pair.starts_with("a with b was bad in 3 of 5 tests: 50 GB/s against 100 GB/s."), "{pair}");
}

#[test]
fn a_dead_rails_failures_are_its_own() {
    let diagnosis = judged(&unlabelled(5, "b..e:100/100/0 a-bcd:50/100/0"));
    let [node, rail] = &diagnosis.findings[..] else { panic!("{diagnosis:?}") };
    assert!(
        !node.message.contains("failed") && rail.message.ends_with("Of 6 tests 6 failed: it hung"),
        "{diagnosis:?}"
    );
}

#[test]
fn each_node_has_its_figure_and_its_limit() {
    let figures = |survey: Survey| {
        Vec::from_iter(judged(&survey).nodes.iter().map(|it| (it.bandwidth.unwrap().get(), it.limit.get())).take(2))
    };
    assert_eq!(figures(unlabelled(5, "b..e a-bcd:50 ab:50")), [(50.0, 75.0), (100.0, 75.0)]);
    assert_eq!(figures(unlabelled(5, "b..e ab:50")), [(50.0, 75.0), (100.0, 75.0)]);
    assert_eq!(figures(tested("111111", "bcdef a-bcd:88")), [(88.0, 93.0), (100.0, 75.0)]);
}

#[test]
fn a_slower_class_of_paths_and_passing_trouble_only_warn() {
    let slower = "tests are up to 20% under the best, as healthy paths across switches are.";
    assert_eq!(warnings(5, "b..e ab:93"), "");
    assert_eq!(warnings(5, "b..e ab:80 a-cd:90"), format!("3 of 6 {slower}"));
    assert_eq!(
        warnings(6, "b..f ab:80 a-cde:90"),
        format!("4 of 8 {slower} So are all of a, like a node alone on its switch.")
    );
    assert_eq!(warnings(5, "a..e bc:50"), "these were bad in one test and good in another: b with c.");
    assert_eq!(warnings(5, "abcde b-acd:50"), "");
    assert_eq!([listed(1..=6), listed(1..=8)], ["1, 2, 3, 4, 5, 6", "1, 2, 3, 4, 5, 6 and 2 more"]);
}

#[test]
fn a_port_is_remarked_on_only_where_most_are_otherwise() {
    let remarked = |ports: &[(bool, u32, u64)]| {
        let mut survey = unlabelled(8, "a..h");
        for (entry, &(active, rate, new_errors)) in survey.entries.iter_mut().zip(ports) {
            entry.ports = vec![Port { name: "p".into(), active, gigabits_per_second: Some(rate.into()), new_errors }];
        }
        judged(&survey)
            .nodes
            .iter()
            .filter(|node| !node.warnings.is_empty())
            .map(|node| &*node.name)
            .collect::<String>()
    };
    let [up, down, slow, noisy] = [(true, 400, 0), (false, 400, 0), (true, 200, 0), (true, 400, 5)];
    assert_eq!([remarked(&[down, down, up, up, up]), remarked(&[down, down, up, up])], ["ab", ""]);
    assert_eq!([remarked(&[slow, slow, up, up, up]), remarked(&[slow, slow, slow, up, up])], ["ab", ""]);
    assert_eq!([remarked(&[noisy, noisy, up, up]), remarked(&[noisy, noisy, noisy, up, up])], ["ab", ""]);
}

#[test]
fn the_matrix_has_like_nodes_together_and_each_pairs_worst_test() {
    let matrix = Matrix::of(&Evidence::of(&unlabelled(5, "ac ce bd ab:85 ad:50 ad:85 be:0")));
    assert_eq!(matrix.nodes, ["a", "c", "e", "b", "d"]);
    let cell = |pair: [usize; 2]| matrix.cells.get(&pair).map(|(figure, is_bad)| (figure.map(|it| it.get()), *is_bad));
    assert_eq!([cell([0, 3]), cell([0, 4])], [Some((Some(85.0), false)), Some((Some(50.0), true))]);
    assert_eq!([cell([2, 3]), cell([1, 3])], [Some((None, true)), None]);
}
