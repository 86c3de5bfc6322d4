//! Each node gives its own account of a test. These are put together, and some may be missing.

use assay_fabric::{Evidence, State};
use assay_report::fabric::Survey;

use crate::scenes::{account, all_to_all, in_short, judged, lose, name, nodes, unlabelled};

#[test]
fn a_test_has_the_worse_of_its_ends_figures_and_a_failure_needs_both() {
    let rails = |accounts: &[&[u32]]| {
        let mut survey = nodes("  ");
        for (own, rails) in accounts.iter().enumerate() {
            survey.entries[own].pairs.push(account(1, 1 - own, rails.iter().copied()));
        }
        let tests = Evidence::of(&survey).tests;
        Vec::from_iter(tests.iter().flat_map(|test| &test.rails).map(|rail| rail.map(|it| it.get() as u32)))
    };
    assert_eq!(rails(&[&[100, 50], &[90, 60]]), [Some(90), Some(50)]);
    assert_eq!(rails(&[&[100, 50], &[100]]), [Some(100), None]);
    assert_eq!((rails(&[&[100]]), rails(&[&[0]]), rails(&[&[0], &[100]])), (vec![Some(100)], vec![], vec![None]));
}

#[test]
fn a_node_whose_own_account_is_missing_does_not_pass_on_that_of_its_peers() {
    let mut survey = unlabelled(4, "abcd");
    survey.entries.pop();
    let diagnosis = judged(&survey);
    assert!(matches!(diagnosis.nodes[3].state, State::Absent(_)) && !diagnosis.is_healthy());
}

#[test]
fn a_check_that_lacks_nodes_or_broke_off_says_so() {
    let doubt = |survey: &Survey| judged(survey).doubt.map(|doubt| doubt.message.to_string());
    let mut survey = Survey { expected_nodes: 4, ..unlabelled(4, "abcd") };
    assert_eq!(doubt(&survey), None);
    survey.expected_nodes = 7;
    assert_eq!(doubt(&survey).unwrap(), "only 4 of 7 nodes took part.");
    survey.entries[0].finished = false;
    assert_eq!(doubt(&survey).unwrap(), "the check broke off after round 6.");
}

#[test]
fn labels_count_only_if_every_node_has_one_and_some_share_it() {
    let has_labels = |survey: &Survey| Evidence::of(survey).nodes[0].switch.is_some();
    assert_eq!(["112", "123", "11 "].map(|switches| has_labels(&nodes(switches))), [true, false, false]);
    let mut survey = nodes("11 ");
    lose(&mut survey, 2);
    assert!(has_labels(&survey));
}

#[test]
fn an_all_to_all_that_fails_to_the_last_is_a_finding_unless_it_lost_a_member() {
    let found = |tests: &[(usize, bool)]| {
        let mut survey = unlabelled(4, "abcd");
        for (round, (accounts, fails)) in (7..).zip(tests) {
            all_to_all(&mut survey, round, *accounts, 4, |_, test| test.failure = fails.then(|| "no memory".into()));
        }
        in_short(judged(&survey))
    };
    assert_eq!([found(&[(4, true)]), found(&[(4, false), (4, true)])], ["Ambiguous(abcd)"; 2]);
    assert_eq!([found(&[(3, true)]), found(&[(4, true), (4, false)])], [""; 2]);
}

#[test]
fn of_the_nodes_that_are_stuck_only_two_that_wait_for_each_other_are_suspects() {
    let mut survey = unlabelled(4, "a..d");
    all_to_all(&mut survey, 4, 4, 4, |node, test| test.stuck_on = Some(name([2, 0, 0, 1][node])));
    assert_eq!(judged(&survey).warnings, ["these were slow in all-to-all, and not shown to be so alone: a with c."]);
}
