//! Each kind of finding, and what must not be taken for one.

use std::collections::BTreeSet;

use assay_fabric::State;
use assay_report::fabric::{Port, Survey};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::scenes::{in_short, judged, leaves, nodes, one_rail, surveyed};

/// The findings and any doubt, which must be the same for every seed.
#[track_caller]
fn found(survey: Survey, rails: impl Fn([usize; 2], u16) -> Vec<u32>) -> String {
    let of_seed = |seed| in_short(judged(&surveyed(Survey { seed, ..survey.clone() }, &rails)));
    Vec::from_iter((0..8).map(of_seed).collect::<BTreeSet<String>>()).join(" | ")
}

#[test]
fn a_node_is_named_with_its_rails_and_a_rail_that_is_low_everywhere_names_no_node() {
    let with = |everywhere: u32, on_c: u32| {
        move |pair: [usize; 2], _| vec![100, everywhere, if pair.contains(&2) { on_c } else { 100 }]
    };
    assert_eq!(found(nodes("      "), with(100, 50)), "Node(c)@2");
    assert_eq!(found(nodes("      "), with(100, 0)), "Node(c)@2");
    assert_eq!(found(nodes("      "), with(50, 100)), "Rail()@1");
    assert_eq!(found(nodes("      "), with(0, 50)), "Node(c)@2 Rail()@1");
}

#[test]
fn the_ends_of_a_bad_path_are_not_blamed() {
    assert_eq!(found(nodes("         "), one_rail(leaves(0..3), 10)), "Cut(abc)");
    assert_eq!(found(nodes("         "), one_rail(leaves(0..3), 0)), "Cut(abc)");
    assert_eq!(found(nodes("111222333"), one_rail(leaves(3..6), 10)), "Uplink(def)");
    assert_eq!(found(nodes("      "), one_rail(|pair| pair == [1, 4], 40)), "Pair(be)");
    let and_a_node = |pair: [usize; 2]| leaves(0..3)(pair) || pair.contains(&8);
    assert_eq!(found(nodes("         "), one_rail(and_a_node, 10)), "Node(i) Cut(abc)");
}

#[test]
fn what_the_evidence_cannot_tell_is_ambiguous() {
    assert_eq!(found(nodes("  "), one_rail(|_| true, 0)), "Ambiguous(ab)");
    assert_eq!(found(nodes("   "), one_rail(|pair| pair.contains(&1), 50)), "Ambiguous(b)");
    assert_eq!(found(nodes("      "), one_rail(leaves(0..2), 10)), "Ambiguous(ab)");
    assert_eq!(found(nodes("1111222"), one_rail(leaves(0..4), 10)), "Ambiguous(efg)");
    assert_eq!(found(nodes("11112"), one_rail(|pair| pair.contains(&4), 10)), "Ambiguous(e)");
    assert_eq!(found(nodes("11112222"), one_rail(|[_, b]| b >= 4, 10)), "Ambiguous(efgh)");
    let mut demanding = nodes("     ");
    demanding.settings.min_bandwidth = Some("0.2 TB/s".parse().unwrap());
    assert_eq!(found(demanding, one_rail(|_| false, 0)), "Ambiguous(abcde)");
}

#[test]
fn an_oversubscribed_fabric_blames_no_node_and_passes_once_that_is_said() {
    let crosses = one_rail(|[a, b]| a / 4 != b / 4, 50);
    for switches in ["                ", "1111222233334444"] {
        assert!(!found(nodes(switches), &crosses).contains("Node"));
        let mut told = nodes(switches);
        told.settings.max_deviation = "60%".parse().unwrap();
        assert_eq!(found(told, &crosses), "");
    }
}

#[test]
fn a_small_loss_counts_only_inside_a_switch_and_only_for_a_few() {
    let lags = |count: usize| one_rail(move |[a, _]| a < count, 88);
    assert_eq!(found(nodes("        "), lags(1)), "");
    assert_eq!(found(nodes("12222222"), lags(1)), "");
    assert_eq!(found(nodes("111111222222"), lags(1)), "Node(a)");
    assert_eq!(found(nodes("111111222222"), lags(6)), "");
}

#[test]
fn one_bad_test_only_warns_and_noise_everywhere_blames_nobody() {
    let once = surveyed(nodes("      "), |pair, round| vec![if pair.contains(&0) && round == 1 { 10 } else { 100 }]);
    assert!(judged(&once).is_healthy() && judged(&once).warnings[0].contains("bad in one test and good in another"));
    let dice = |[a, b]: [usize; 2], round: u16| {
        ChaCha8Rng::seed_from_u64((a * 9973 + b * 101) as u64 + u64::from(round)).random_bool(0.3)
    };
    let noisy = found(nodes("        "), |pair, round| vec![if dice(pair, round) { 50 } else { 100 }]);
    assert!(!noisy.contains("Node") && !noisy.contains("Flaky"), "{noisy}");
}

#[test]
fn nothing_measured_or_compared_is_never_healthy() {
    assert_eq!(found(nodes("  "), one_rail(|_| false, 0)), "NothingCompared");
    assert_eq!(found(nodes("      "), one_rail(|_| true, 0)), "NoTestWorked");
    let mut broken_off = surveyed(nodes("    "), one_rail(|_| false, 0));
    broken_off.entries[0].finished = false;
    assert!(!judged(&broken_off).is_healthy());

    let mut starved = surveyed(nodes("     "), one_rail(|pair| pair.contains(&0), 60));
    starved.entries[0].pairs.iter_mut().for_each(|test| test.waited_percent = 40);
    assert!(judged(&starved).findings.is_empty() && judged(&starved).nodes[0].state == State::Starved);

    let mut unjoined = surveyed(nodes("      "), one_rail(leaves(0..3), 60));
    unjoined.entries.iter_mut().flat_map(|entry| &mut entry.pairs).for_each(|test| test.waited_percent = 40);
    assert!(judged(&unjoined).findings.is_empty() && !judged(&unjoined).is_healthy());
}

#[test]
fn a_port_is_held_against_its_like_on_other_nodes_and_only_warns() {
    let mut survey = surveyed(nodes("      "), one_rail(|_| false, 0));
    let usual = Port { name: "mlx5_0:1".into(), active: true, gigabits_per_second: Some(400.into()), new_errors: 0 };
    for entry in &mut survey.entries {
        entry.ports = vec![usual.clone(), Port { name: "unused:1".into(), ..Port::default() }];
    }
    survey.entries[0].ports[0].active = false;
    survey.entries[1].ports[0].gigabits_per_second = Some(200.into());
    survey.entries[2].ports[0].new_errors = 9;
    let diagnosis = judged(&survey);
    let warnings = Vec::from_iter(diagnosis.nodes.iter().flat_map(|node| &node.warnings));
    assert!(diagnosis.is_healthy() && warnings.len() == 3, "{warnings:?}");
    assert!(
        ["is down", "at 200 Gbit/s", "9 errors"].iter().zip(warnings).all(|(words, warning)| warning.contains(words))
    );
}

#[test]
fn on_any_fabric_the_rounds_end_and_a_node_that_is_never_bad_is_never_blamed() {
    for seed in 0..300 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let size = random.random_range(1..14);
        let has_labels = random.random_bool(0.5);
        let switches: String =
            (0..size).map(|_| if has_labels { random.random_range('1'..'4') } else { ' ' }).collect();
        let bad_share = random.random_range(0.0..1.0);
        let mut figure = || if random.random_bool(bad_share) { random.random_range(0..3) * 20 } else { 100 };
        let table: Vec<u32> = (0..size * size * 3).map(|_| figure()).collect();
        let rails = |[a, b]: [usize; 2], round: u16| vec![table[(a * size + b) * 3 + usize::from(round) % 3]];
        let survey = surveyed(nodes(&switches), rails);
        for (node, entry) in judged(&survey).nodes.iter().zip(&survey.entries) {
            let bad_tests = entry.pairs.iter().filter(|test| test.rails[0] != Some(100.into())).count();
            assert!(bad_tests >= 3 || !matches!(node.state, State::Blamed(_)), "seed {seed}");
        }
    }
}

#[test]
fn a_short_wait_for_a_processor_does_not_excuse_a_slow_node() {
    let mut survey = surveyed(nodes("     "), one_rail(|pair| pair.contains(&0), 60));
    survey.entries[0].pairs.iter_mut().for_each(|test| test.waited_percent = 2);
    assert_eq!(judged(&survey).findings.len(), 1);
}
