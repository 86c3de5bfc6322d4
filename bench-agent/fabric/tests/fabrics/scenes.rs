//! Fabrics in a few characters. Nodes are named a, b, c and so on, and a healthy test carries 100 GB/s.

use std::collections::BTreeSet;

use assay_fabric::{Diagnosis, Evidence, MAX_ROUNDS, Round, diagnose, next_round, slow_peers};
use assay_report::{
    Cause, Finite, Problem,
    fabric::{AllToAllTest, Entry, Name, PairTest, Survey},
};

pub fn name(node: usize) -> Name {
    ('a'..).filter(|it| it.is_alphabetic()).nth(node).unwrap().to_string().into()
}

/// Each character is a node's switch, or a space where it has no label.
pub fn nodes(switches: &str) -> Survey {
    let entry = |(node, switch): (usize, char)| Entry {
        switch: (switch != ' ').then(|| switch.to_string().into()),
        ..Entry::of(&name(node))
    };
    Survey { entries: switches.chars().enumerate().map(entry).collect(), ..Survey::default() }
}

/// `rails` gives a pair's figures in a round, of which 0 is a failure.
pub fn surveyed(mut survey: Survey, rails: impl Fn([usize; 2], u16) -> Vec<u32>) -> Survey {
    let rails = |a: usize, b: usize, round| rails([a.min(b), a.max(b)], round);
    for round in 1..=MAX_ROUNDS + 1 {
        let tests: Vec<Vec<usize>> = match next_round(&Evidence::of(&survey), round - 1) {
            Some(Round::Pairs(pairs)) => pairs.into_iter().map(Vec::from).collect(),
            Some(Round::AllToAll(sets)) => sets,
            None => {
                survey.entries[0].finished = true;
                return survey;
            }
        };
        assert_eq!(BTreeSet::from_iter(tests.concat()).len(), tests.concat().len(), "a node has two tests: {tests:?}");
        for (test, own) in tests.iter().flat_map(|test| test.iter().map(move |own| (test, *own))) {
            let peers = test.iter().copied().filter(|peer| *peer != own);
            if let [peer] = Vec::from_iter(peers.clone())[..] {
                survey.entries[own].pairs.push(account(round, peer, rails(own, peer, round)));
                continue;
            }
            let timed = peers.map(|peer| (peer, Finite::from(rails(own, peer, round).into_iter().min().unwrap())));
            let (slow, fastest) = slow_peers(&survey.settings, timed.collect());
            let slow = slow.into_iter().map(name).collect();
            let test = AllToAllTest {
                round,
                first: name(test[0]),
                size: test.len() as u16,
                slow,
                fastest: fastest.map(name),
                ..AllToAllTest::default()
            };
            survey.entries[own].all_to_all.push(test);
        }
    }
    panic!("the rounds do not end");
}

pub fn judged(survey: &Survey) -> Diagnosis {
    diagnose(&Evidence::of(survey))
}

pub fn one_rail(is_bad: impl Fn([usize; 2]) -> bool, bad: u32) -> impl Fn([usize; 2], u16) -> Vec<u32> {
    move |pair, _| vec![if is_bad(pair) { bad } else { 100 }]
}

pub fn leaves(side: std::ops::Range<usize>) -> impl Fn([usize; 2]) -> bool {
    move |[a, b]| side.contains(&a) != side.contains(&b)
}

/// A finished check of these tests, each in a round of its own. `abc` is every pair of those nodes, `a..e` each with the
/// next, and `ab-cd` each on the left with each on the right. A figure may follow, as in `ab:50` or, by rail, `ab:100/0`.
pub fn tested(switches: &str, tests: &str) -> Survey {
    let places = |names: &str| Vec::from_iter(names.bytes().map(|name| usize::from(name - b'a')));
    let mut survey = nodes(switches);
    let mut round = 0;
    for word in tests.split_whitespace() {
        let (names, figures) = word.split_once(':').unwrap_or((word, "100"));
        let pairs: Vec<[usize; 2]> = if let Some((first, last)) = names.split_once("..") {
            (places(first)[0]..places(last)[0]).map(|node| [node, node + 1]).collect()
        } else {
            let (left, right) = names.split_once('-').unwrap_or((names, names));
            let all = places(left).into_iter().flat_map(|a| places(right).into_iter().map(move |b| [a, b]));
            all.filter(|[a, b]| left != right || a < b).collect()
        };
        for [a, b] in pairs {
            round += 1;
            for (own, peer) in [(a, b), (b, a)] {
                let rails = figures.split('/').map(|figure| figure.parse().unwrap());
                survey.entries[own].pairs.push(account(round, peer, rails));
            }
        }
    }
    survey.entries[0].finished = true;
    survey
}

pub fn unlabelled(count: usize, tests: &str) -> Survey {
    tested(&" ".repeat(count), tests)
}

pub fn account(round: u16, peer: usize, rails: impl IntoIterator<Item = u32>) -> PairTest {
    let rails: Vec<_> = rails.into_iter().map(|it| (it > 0).then(|| it.into())).collect();
    let failure = rails.contains(&None).then(|| "it hung".into());
    PairTest { round, peer: name(peer), rails, waited_percent: 0, failure }
}

/// Gives the first `members` nodes their accounts of an all-to-all test, in which `size` took part.
pub fn all_to_all(
    survey: &mut Survey,
    round: u16,
    members: usize,
    size: u16,
    change: impl Fn(usize, &mut AllToAllTest),
) {
    for (node, entry) in survey.entries.iter_mut().enumerate().take(members) {
        let mut test = AllToAllTest { round, first: name(0), size, ..AllToAllTest::default() };
        change(node, &mut test);
        entry.all_to_all.push(test);
    }
}

pub fn lose(survey: &mut Survey, node: usize) {
    survey.entries[node].problem = Some(Problem::new(Cause::MemberLost, "it died"));
}

/// The findings and any doubt.
pub fn in_short(Diagnosis { findings, doubt, .. }: Diagnosis) -> String {
    let words = findings.iter().map(|it| {
        let rails: String = it.rails.iter().map(|rail| format!("@{rail}")).collect();
        format!("{}({}){rails}", it.kind, it.nodes.iter().map(|node| &**node).collect::<String>())
    });
    Vec::from_iter(words.chain(doubt.map(|doubt| format!("{:?}", doubt.kind)))).join(" ")
}
