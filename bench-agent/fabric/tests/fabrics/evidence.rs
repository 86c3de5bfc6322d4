//! How much evidence each finding takes: just enough, and one test too few.

use assay_fabric::{Evidence, Source, State, diagnose};
use assay_report::fabric::Survey;

use crate::scenes::{in_short, judged, lose, tested, unlabelled};

fn found(count: usize, tests: &str) -> String {
    in_short(judged(&unlabelled(count, tests)))
}

fn found_under(switches: &str, tests: &str) -> String {
    in_short(judged(&tested(switches, tests)))
}

fn found_in(source: Source, survey: &Survey) -> String {
    let mut evidence = Evidence::of(survey);
    evidence.source = source;
    in_short(diagnose(&evidence))
}

#[test]
fn a_node_must_be_bad_with_three_healthy_ones_and_with_the_other_suspects() {
    assert_eq!(found(5, "b..e a-bcd:50"), "Node(a)");
    assert_eq!(found(5, "b..e a-bc:50"), "Ambiguous(a)");
    assert_eq!(found(6, "c..f ab-cde:50"), "Ambiguous(ab)");
    assert_eq!(found(6, "c..f ab-cde:50 ab:50"), "Node(a) Node(b)");
    assert_eq!(found(7, "d..g abc-def:50 abc:50"), "Node(a) Node(b) Node(c)");
}

#[test]
fn over_a_quarter_of_the_nodes_are_not_blamed_at_once() {
    assert_eq!(found(16, "e..p abcd-efg:50 abcd:50"), "Node(a) Node(b) Node(c) Node(d)");
    assert_eq!(found(15, "e..o abcd-efg:50 abcd:50"), "Ambiguous(abcd)");
    assert_eq!(found(15, "f..o abcde-fgh:50 abcde:50"), "Ambiguous(abcde)");
}

#[test]
fn beside_a_cut_a_node_must_be_bad_with_both_sides() {
    let cut = "b..e f..h bf:10 cg:10 dh:10 a-bcd:10";
    assert_eq!(found(8, cut), "Cut(fgh) Ambiguous(a)");
    assert_eq!(found(8, &format!("{cut} af:10")), "Node(a) Cut(fgh)");
    let three_parts = format!("{cut} af:10 i..k bi:10 cj:10 dk:10 ai:10");
    assert_eq!(found(11, &three_parts), "Cut(fgh) Cut(ijk) Ambiguous(a)");
    assert_eq!(found_under("11122333444", &three_parts), "Node(a) Uplink(fgh) Uplink(ijk)");
}

#[test]
fn all_nodes_of_a_switch_are_blamed_only_if_they_are_few_and_bad_with_each_other() {
    assert_eq!(found_under("1112222", "d..g abc-def:50 abc:50"), "Node(a) Node(b) Node(c)");
    assert_eq!(found_under("1111222222222222", "e..p abcd-efg:50 abcd:50"), "Ambiguous(abcd)");
}

#[test]
fn the_partner_of_a_bad_node_and_a_lost_node_are_no_suspects_and_do_not_pass() {
    let diagnosis = judged(&unlabelled(6, "c..f a-bcde:50"));
    assert_eq!((&diagnosis.nodes[0].state, &diagnosis.nodes[1].state), (&State::Blamed(0), &State::Open));
    assert_eq!(in_short(diagnosis), "Node(a)");

    let mut survey = unlabelled(6, "c..f a-cde:50 bc:50");
    assert_eq!(found_in(Source::Finished, &survey), "Ambiguous(a) Ambiguous(b)");
    assert_eq!(found_in(Source::Unfinished, &survey), "Unfinished");
    lose(&mut survey, 1);
    assert_eq!(found_in(Source::Finished, &survey), "Node(a)");
    assert_eq!(found_in(Source::Unfinished, &survey), "Unfinished");
    assert_eq!(found_in(Source::Unfinished, &unlabelled(5, "b..e a-bcd:50")), "Node(a) Unfinished");

    let untested = judged(&unlabelled(4, "a..c"));
    assert!(untested.nodes[3].state == State::Open && untested.findings.is_empty() && !untested.is_healthy());
}

#[test]
fn a_flaky_node_comes_and_goes_with_three_partners_that_do_not_themselves() {
    assert_eq!(found(5, "abcde a-bcd:50"), "Flaky(a)");
    assert_eq!(found(5, "abcde a-bc:50"), "");
    assert_eq!(found(6, "b..f ab a-cde:50"), "Ambiguous(a)");
    assert_eq!(found(25, "abcdef f..y abc-def:50"), "Ambiguous(abcdef)");
    assert_eq!(found(25, "abcdef f..y a-bcd:50 be:50"), "Flaky(a)");
    assert_eq!(found_under("111111", "bcdef a-bcd:88 a-bcd:50"), "Flaky(a)");
}

#[test]
fn a_pair_is_bad_three_times_of_three_or_in_its_one_saved_log() {
    assert_eq!(found(5, "a..e ac:50 ac:50 ac:50"), "Pair(ac)");
    assert_eq!(found(5, "a..e ac:50 ac:50"), "Ambiguous(ac)");
    assert_eq!(found_in(Source::Saved, &unlabelled(5, "a..e ac:50")), "Pair(ac)");
    assert_eq!(found(5, "a..e ab:50 ab:50 ab:50"), "Ambiguous(ab)");
    assert_eq!(found(5, "a..e ab:50 ab:50"), "");
}

#[test]
fn a_cut_may_leak_a_third_of_its_tests() {
    let cut = "abcd e..j abc-i abc-efgh:10";
    assert_eq!(found(10, cut), "Cut(abc)");
    assert_eq!(found(10, &format!("{cut} aj")), "Ambiguous(abcefgh)");
    assert_eq!(found(9, "abcde fghi ei abcd-fgh:10"), "Cut(fgh)");
    assert_eq!(found(8, "abcd efgh dh ab-efgh:10"), "Ambiguous(ab)");
    assert_eq!(found(8, "d-abc efgh dh abc-efg:10 ab:10"), "Ambiguous(abcefg)");
}

#[test]
fn trouble_all_over_the_fabric_is_noise() {
    let two_unsteady = "ab:50 ab:50 ab:50 cd:50";
    assert_eq!(found(16, &format!("a..p {two_unsteady}")), "TooNoisy");
    assert_eq!(found(17, &format!("a..q {two_unsteady}")), "Ambiguous(ab)");
    let two_lasting = "ce:50 fh:50";
    assert_eq!(found(24, &format!("a..x ab:50 {two_lasting}")), "TooNoisy");
    assert_eq!(found(25, &format!("a..y ab:50 {two_lasting}")), "Ambiguous(ce) Ambiguous(fh)");
    assert_eq!(found(12, &format!("a..l ik:50 {two_lasting}")), "Ambiguous(ce) Ambiguous(fh) Ambiguous(ik)");
}

#[test]
fn nothing_passes_that_was_not_joined_to_the_rest() {
    assert_eq!(found(6, "a..d ef"), "TooNoisy");
    let mut survey = unlabelled(6, "a..d ef");
    [4, 5].into_iter().for_each(|node| lose(&mut survey, node));
    assert!(!judged(&survey).is_healthy() && in_short(judged(&survey)).is_empty());
    assert_eq!([found(3, "abc:0"), found(4, "abcd:0")], ["Ambiguous(abc)", "NoTestWorked"]);
}

#[test]
fn one_pair_passes_only_against_a_least_bandwidth() {
    let against = |least: Option<&str>, tests| {
        let mut survey = unlabelled(2, tests);
        survey.settings.min_bandwidth = least.map(|least| least.parse().unwrap());
        in_short(judged(&survey))
    };
    assert_eq!([against(None, "ab"), against(Some("100 GB/s"), "")], ["NothingCompared"; 2]);
    assert_eq!([against(Some("100 GB/s"), "ab"), against(Some("101 GB/s"), "ab")], ["", "Ambiguous(ab)"]);
    assert_eq!(found(3, "ab bc"), "");
}

#[test]
fn a_test_is_bad_under_three_quarters_of_the_best_class_which_a_stray_figure_does_not_make() {
    assert_eq!([found(5, "b..e a-bcd:75"), found(5, "b..e a-bcd:74")], ["", "Node(a)"]);
    assert_eq!(found(10, "abcdefghij ab:200"), "");
    assert_eq!(judged(&unlabelled(10, "abcdefghij ab:200 cd:190")).reference.unwrap().get(), 197.5);
    assert_eq!(judged(&unlabelled(10, "abcdefghij ab:200 cd:180")).reference.unwrap().get(), 100.0);
    assert_eq!(judged(&unlabelled(4, "abcd ab:120")).reference.unwrap().get(), 120.0);
}

#[test]
fn a_rail_is_low_in_nine_tests_of_ten_with_no_node_in_common() {
    assert_eq!(found(11, "a..j:100/50 jk:100/100"), "Rail()@1");
    assert!(!found(10, "a..i:100/50 ij:100/100").contains("Rail"));
    assert!(!found(5, "a-bcde:100/50").contains("Rail"));
}

#[test]
fn a_node_that_lags_inside_its_switch_needs_three_witnesses_and_few_like_it() {
    assert_eq!(found_under("111111", "bcdef a-bcd:92"), "Node(a)");
    assert_eq!(found_under("111111", "bcdef a-bcd:93"), "");
    assert_eq!(found_under("111111", "bcdef a-bc:92"), "");
    assert_eq!(found_under("111111111", "defghi ab-def:88 cg"), "Node(a) Node(b)");
    assert_eq!(found_under("111111111", "defghi abc-def:88"), "");
    assert_eq!(found_under("111111111", "defghi a-def:88 bc-ghi:50 bc:50"), "Node(b) Node(c) Node(a)");
}
