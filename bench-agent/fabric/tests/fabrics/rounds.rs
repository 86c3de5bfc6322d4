//! Which tests are planned, and when no more are.

use std::collections::BTreeSet;

use assay_fabric::{Evidence, MAX_ROUNDS, Round, components, next_round};
use assay_report::fabric::{Entry, Survey};

use crate::scenes::{all_to_all, judged, lose, name, nodes, one_rail, surveyed, tested, unlabelled};

/// The tests of the next round, over several seeds.
fn planned(survey: &Survey, rounds: u16) -> BTreeSet<String> {
    let of_seed = |seed| match next_round(&Evidence::of(&Survey { seed, ..survey.clone() }), rounds) {
        Some(Round::Pairs(pairs)) => pairs.into_iter().map(Vec::from).collect(),
        Some(Round::AllToAll(sets)) => sets,
        None => Vec::new(),
    };
    let word = |test: Vec<usize>| BTreeSet::from_iter(test).into_iter().map(|node| name(node).to_string()).collect();
    (0..40).flat_map(of_seed).map(word).collect()
}

fn next(survey: &Survey) -> String {
    Vec::from_iter(planned(survey, 4)).join(" ")
}

#[test]
fn two_rounds_make_a_ring_inside_the_switches_and_across_them_and_the_third_is_the_last() {
    for switches in ["        ", "         ", "11112222", "1122334455"] {
        let evidence = Evidence::of(&surveyed(nodes(switches), one_rail(|_| false, 0)));
        assert_eq!(
            (evidence.rounds(), components(switches.len(), evidence.tests.iter().map(|it| it.ends)).len()),
            (3, 1)
        );
        for test in evidence.tests.iter().filter(|_| switches.contains('1')) {
            let [a, b] = test.ends.map(|end| &evidence.nodes[end].switch);
            assert_eq!(a == b, test.round == 1, "{switches}: {test:?}");
        }
    }
}

#[test]
fn a_lost_node_gets_no_test_and_keeps_its_place_in_the_ring() {
    let mut survey = nodes("     ");
    lose(&mut survey, 0);
    assert_eq!(Vec::from_iter(planned(&survey, 0)).join(" "), "bc bd be cd ce de");
    assert!(matches!(next_round(&Evidence::of(&survey), 0), Some(Round::Pairs(pairs)) if pairs.len() == 2));

    let mut survey = unlabelled(6, "ab cd ef");
    let Some(Round::Pairs(mut whole)) = next_round(&Evidence::of(&survey), 1) else { panic!() };
    lose(&mut survey, 0);
    whole.retain(|pair| !pair.contains(&0));
    assert_eq!(next_round(&Evidence::of(&survey), 1), Some(Round::Pairs(whole)));
}

#[test]
fn a_suspect_is_tested_until_three_healthy_nodes_were_bad_with_it_and_one_is_its_neighbour() {
    assert_eq!(next(&unlabelled(6, "b..f a-bc:50")), "ad ae af");
    assert_eq!(next(&unlabelled(6, "b..f a-bcd:50")), "bcdef");
    assert_eq!(next(&tested("122211", "b..f a-bcd:50")), "ae af");
    assert_eq!(next(&tested("112211", "b..f a-bcd:50")), "bcdef");
    assert_eq!(next(&unlabelled(6, "c..f ab-cde:50")), "ab");
}

#[test]
fn a_cut_is_tested_until_three_tests_share_no_node() {
    assert_eq!(next(&unlabelled(7, "abcd efg ae:10 bf:10")), "cg dg");
    assert_eq!(next(&unlabelled(7, "abcd efg ae:10 bf:10 cg:10")), "abcd efg");
    assert_eq!(next(&unlabelled(6, "abcd ef ae:10 bf:10")), "be ce de");
    assert_eq!(next(&unlabelled(6, "abcd ef ae:10 bf:10 ce:10")), "abcd");
}

#[test]
fn a_bad_pair_is_tested_three_times_and_then_left_out_of_all_to_all() {
    assert_eq!(next(&unlabelled(12, "a..l ac:0 ac:0")), "ac");
    assert_eq!(next(&unlabelled(12, "a..l ac:0 ac:0 ac:0")), "abdefghijkl");
    assert_eq!(next(&unlabelled(12, "a..l a-ce:0 a-ce:0 a-ce:0")), "bcdefghijkl");
    assert_eq!(next(&unlabelled(5, "abcde a-bcd:50")), "bcde");
}

#[test]
fn a_node_that_was_bad_once_is_tested_with_steady_partners_until_it_has_been_calm() {
    assert_eq!(next(&unlabelled(6, "a..f cd:50")), "bc de");
    assert_eq!(next(&unlabelled(6, "a..f cd:50 bc bc bc de de de de")), "bc");
    assert_eq!(next(&unlabelled(6, "a..f cd:50 bc bc bc bc de de de de")), "abcdef");
    let calm = |tests: usize| format!("a..f c-bd:50 {} {}", "ab de ".repeat(4), "cf ".repeat(tests));
    assert_eq!([next(&unlabelled(6, &calm(6))), next(&unlabelled(6, &calm(7)))], ["cf", "abcdef"]);
    assert_eq!(next(&unlabelled(6, "a..f ab:50 bc bc bc bc")), "ac ad ae af");
}

#[test]
fn a_node_that_lags_is_tested_with_new_neighbours_that_do_not() {
    assert_eq!(next(&tested("11111122", "bcdef fgh a-bc:88")), "ad ae af");
    assert_eq!(next(&tested("11111122", "bcdef fgh a-bcd:88")), "abcdefgh");
    assert_eq!(next(&tested("111111", "cdef ac:88 b-cde:88")), "ad ae af");
}

#[test]
fn all_to_all_is_tried_three_times_and_its_suspects_are_tested_alone() {
    let mut survey = unlabelled(12, "a..l");
    for (round, expected) in [(12, "abcdefghijkl"), (13, "abcdefghijkl"), (14, "")] {
        all_to_all(&mut survey, round, 12, 12, |_, test| test.failure = Some("it hung".into()));
        assert_eq!(next(&survey), expected);
    }
    let after = |count: usize, tests: &str, suspect: usize| {
        let mut survey = unlabelled(count, tests);
        all_to_all(&mut survey, 30, count, count as u16, |node, test| {
            test.slow.extend((node == 0).then(|| name(suspect)));
            test.fastest = (node == 3).then(|| name(7));
        });
        next(&survey)
    };
    assert_eq!(after(12, "a..l", 2), "ac");
    // One that is good alone may have looked slow beside a better class of paths, which no pair has shown yet.
    assert_eq!(after(12, "a..l", 1), "dh");
    assert_eq!(after(4, "a..d", 1), "ac bd");
    assert_eq!(after(12, "a..l ac:0 ac:0 ac:0", 2), "dh");
    assert_eq!(after(12, "a..i j..l aj:10 bk:10 cl:10", 9), "dh");
    assert_eq!(after(12, "b..l a-bcd:50", 2), "");
}

#[test]
fn more_than_128_nodes_share_out_the_all_to_all() {
    let entries = (0..129).map(|node| Entry::of(&name(node))).collect();
    let survey = surveyed(Survey { entries, ..Survey::default() }, one_rail(|_| false, 0));
    assert_eq!(BTreeSet::from_iter(survey.entries.iter().map(|entry| entry.all_to_all[0].size)), [64, 65].into());
}

#[test]
fn the_rounds_end_in_time_and_leave_room_for_all_to_all() {
    let open = unlabelled(6, "b..f a-bc:50");
    let kinds = [16, 17, 18, MAX_ROUNDS - 1, MAX_ROUNDS].map(|rounds| planned(&open, rounds).first().map(String::len));
    assert_eq!(kinds, [Some(2), Some(5), Some(2), Some(2), None]);
    let hopeless = unlabelled(8, "a..h:0");
    assert!(!planned(&hopeless, 4).is_empty() && planned(&hopeless, 5).is_empty());
}

#[test]
fn a_check_that_cannot_go_on_says_which_pairs_to_run_next() {
    let mut survey = unlabelled(5, "b..e a-bc:50");
    assert!(judged(&survey).next.is_empty());
    survey.entries[0].finished = false;
    assert!(matches!(&judged(&survey).next[..], [pair] if pair.contains(&name(0))));
}
