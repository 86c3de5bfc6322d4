use assay_fabric::{State, diagnose};
use assay_report::fabric::{AllToAllTest, PairTest};
use serde_json::json;

use super::*;

const HERE: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

fn expecting(nodes: usize) -> Check {
    Check::new(Survey { expected_nodes: nodes, ..Survey::default() }, Instant::now() + Duration::from_secs(60))
}

fn hello(name: &str, hardware: &str) -> Value {
    json!({"version": VERSION, "address": HERE, "dialled": HERE, "entry": {"node": name, "hardware": hardware}})
}

fn say(check: &mut Check, link: usize, word: impl serde::Serialize) {
    check.hear(link, HERE, Ok(&json!(word).to_string()));
}

/// Each member but the mute ones does as it is told, on a healthy network, for so many turns. Says how each stands.
fn play(check: &mut Check, turns: usize, mute: &[usize]) -> String {
    for _ in 0..turns {
        let Some(deadline) = check.deadline() else { break };
        check.advance(if check.orders.is_empty() { deadline } else { Instant::now() });
        for (link, order) in std::mem::take(&mut check.orders).into_iter().filter(|(link, _)| !mute.contains(link)) {
            let mut entry = Entry::default();
            match order {
                Order::Run(Assignment { round, members, place, .. }) if members.len() == 2 => {
                    let peer = members[1 - place].node.clone();
                    entry.pairs.push(PairTest { round, peer, rails: vec![Some(9.into())], ..PairTest::default() });
                }
                Order::Run(Assignment { round, members, .. }) => {
                    let size = members.len() as u16;
                    entry.all_to_all.push(AllToAllTest {
                        round,
                        first: members[0].node.clone(),
                        size,
                        ..AllToAllTest::default()
                    });
                }
                Order::Finish => entry.finished = true,
                _ => continue,
            }
            say(check, link, Reply::Saw(entry.into()));
        }
    }
    let words = diagnose(&Evidence::of(&check.survey)).nodes.into_iter().map(|node| match node.state {
        State::Absent(problem) => format!("{}: {problem}", node.name),
        state => format!("{}: {state:?}", node.name),
    });
    words.collect::<Vec<String>>().join("; ")
}

#[test]
fn each_refusal_says_why() {
    let mut check = expecting(2);
    let mut older = hello("b", "CPU");
    older["version"] = json!("0.0.1");
    let hellos = [hello("a", "CPU"), hello("a", "CPU"), older, hello("b", "CPU"), hello("c", "CPU")];
    hellos.iter().enumerate().for_each(|(link, hello)| say(&mut check, link, hello));
    let refusals =
        [(1, "another member has the name a"), (2, "has version 0.0.1, and the"), (4, "all 2 nodes have joined")];
    assert_eq!(check.orders.len(), 3);
    for (order, (link, words)) in check.orders.iter().zip(refusals) {
        assert!(matches!(order, (to, Order::Leave(why)) if *to == link && why.message.contains(words)), "{order:?}");
    }
}

#[test]
fn a_member_that_hangs_is_unlike_the_rest_or_comes_late_costs_only_its_own_tests() {
    let mut check = expecting(6);
    for (link, (name, hardware)) in
        [("a", "CPU"), ("b", "CPU"), ("c", "CPU"), ("d", "CPU"), ("e", "8 x H100")].iter().enumerate()
    {
        say(&mut check, link, hello(name, hardware));
    }
    play(&mut check, 1, &[3]);
    say(&mut check, 5, hello("f", "CPU"));
    let standings = play(&mut check, 20, &[3]);
    let expected = "a: Cleared; b: Cleared; c: Cleared; d: its agent hangs: look in the kernel log; e: it has 8 x H100, \
                    and most nodes have CPU. Check it with nodes of its own kind.; f: Cleared";
    assert_eq!((&*standings, check.deadline()), (expected, None));
}

#[test]
fn one_that_leaves_before_the_start_may_come_again() {
    let mut check = expecting(3);
    say(&mut check, 0, hello("a", "CPU"));
    check.hear(0, HERE, Err("left"));
    ["a", "b", "c"].iter().zip(1..).for_each(|(name, link)| say(&mut check, link, hello(name, "CPU")));
    assert_eq!(play(&mut check, 20, &[]), "a: Cleared; b: Cleared; c: Cleared");
    assert_eq!(check.rounds, 3);
}

#[test]
fn a_part_that_is_given_after_the_last_round_is_dropped() {
    let mut check = expecting(1);
    say(&mut check, 0, hello("a", "CPU"));
    check.advance(Instant::now());
    say(&mut check, 0, Reply::Gives(0, json!(1)));
    assert_eq!(check.orders, [(0, Order::Finish)]);
}
