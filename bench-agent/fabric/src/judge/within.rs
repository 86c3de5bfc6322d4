//! Findings among nodes that are cleared and joined: flaky and lagging nodes, pairs, rails, and a failed all-to-all.

use std::collections::BTreeSet;

use assay_report::fabric::FindingKind::{Ambiguous, Flaky, Node, Pair, Rail};

use super::{
    Draft,
    apart::{LOOK_AT_NODE, of_path},
    names,
};
use crate::{
    Source,
    graph::{components, disjoint, sides},
    picture::{Picture, WITNESSES},
};

pub fn findings(picture: &Picture<'_>) -> Vec<Draft> {
    let count = picture.partners.len();
    let pairs_of = |node: usize| Vec::from_iter(picture.bad_within(node).map(|(other, _)| [node, other]));
    let flaky = (0..count).filter(|node| picture.is_flaky(*node)).map(|node| {
        let tests = picture.bad_tests(&pairs_of(node));
        let name = names(picture, &[node]);
        let all = picture.tests_of[node].len();
        let claim = format!("{name} comes and goes with three partners, and was bad in {} of {all} tests", tests.len());
        Draft::new(Flaky, vec![node], tests, claim, "Look for a flapping link: its cables, optics and port counters.")
    });
    let (reference, laggards) = picture.laggards();
    let lagging = laggards.into_iter().filter(|it| it.witnesses.len() >= WITNESSES && !picture.is_flaky(it.node));
    let lagging = lagging.map(|laggard| {
        let name = names(picture, &[laggard.node]);
        let claim = format!("{name} is slow with each of {} healthy nodes on its own switch", laggard.witnesses.len());
        Draft { reference, ..Draft::new(Node, vec![laggard.node], laggard.tests, claim, LOOK_AT_NODE) }
    });
    let mut drafts: Vec<Draft> = flaky.chain(lagging).collect();

    let blamed: BTreeSet<usize> = drafts.iter().map(|draft| draft.nodes[0]).collect();
    let mut unexplained: Vec<[usize; 2]> = (0..count).flat_map(pairs_of).collect();
    unexplained.retain(|[a, b]| a < b && !blamed.contains(a) && !blamed.contains(b));
    let mut neighbours = vec![BTreeSet::new(); count];
    for [a, b] in &unexplained {
        neighbours[*a].insert(*b);
        neighbours[*b].insert(*a);
    }
    let sides = sides(&neighbours);
    for knot in components(count, unexplained).into_iter().filter(|knot| knot.len() > 1) {
        let pairs = knot.iter().flat_map(|node| neighbours[*node].range(node..).map(|other| [*node, *other]));
        drafts.extend(of_knot(picture, &knot, pairs.collect(), &sides));
    }
    drafts.extend(low_rails(picture));
    drafts
}

/// Bad pairs that hang together by their ends.
fn of_knot(picture: &Picture<'_>, knot: &[usize], pairs: Vec<[usize; 2]>, sides: &[bool]) -> Vec<Draft> {
    let is_saved = picture.evidence.source == Source::Saved;
    let tests = picture.bad_tests(&pairs);
    let is_lasting = |pair: &&[usize; 2]| picture.tally(**pair).good == 0;
    let lasting: Vec<[usize; 2]> = pairs.iter().filter(is_lasting).copied().collect();
    if lasting.len() >= WITNESSES
        && let Some(cut) = leaky_cut(picture, knot, &lasting, sides)
    {
        return vec![cut];
    }
    let degree = |node: &usize| pairs.iter().filter(|pair| pair.contains(node)).count();
    let hubs: Vec<usize> = knot.iter().copied().filter(|node| degree(node) >= WITNESSES).collect();
    if !hubs.is_empty() {
        let claim = format!("{} had good tests, and bad ones with three partners or more", names(picture, &hubs));
        let advice = "That may be a link that comes and goes, or some of the paths to a spine: test those pairs again.";
        return vec![Draft::new(Ambiguous, hubs, tests, claim, advice)];
    }
    let of_pair = |pair: [usize; 2]| {
        let tally = picture.tally(pair);
        let [a, b] = pair.map(|end| names(picture, &[end]));
        let (kind, advice) = match (tally.good, tally.bad) {
            (0, WITNESSES..) => (Pair, "Both are good with others: look at the route between them."),
            (0, _) if is_saved => {
                (Pair, "Both are good with others: run it again, and look at the route between them.")
            }
            (0, _) | (_, WITNESSES..) => (Ambiguous, "That may be either end, or the route between them."),
            _ => return None,
        };
        let claim = format!("{a} with {b} was bad in {} of {} tests", tally.bad, tally.bad + tally.good);
        Some(Draft::new(kind, pair.into(), picture.bad_tests(&[pair]), claim, advice))
    };
    pairs.iter().copied().filter_map(of_pair).collect()
}

/// A cut that a few good tests cross, as where only some of the links between two switches are bad.
fn leaky_cut(picture: &Picture<'_>, knot: &[usize], bad: &[[usize; 2]], sides: &[bool]) -> Option<Draft> {
    let (near, far): (Vec<usize>, Vec<usize>) = knot.iter().partition(|node| sides[**node]);
    let smaller = if near.len() <= far.len() { near } else { far };
    let is_outside = |other: &&usize| smaller.binary_search(other).is_err();
    let crossing: usize = smaller.iter().map(|node| picture.partners[*node].keys().filter(is_outside).count()).sum();
    let is_cut = bad.iter().all(|[a, b]| sides[*a] != sides[*b])
        && 3 * bad.len() >= 2 * crossing
        && disjoint(bad.iter().copied()).len() >= WITNESSES;
    is_cut.then(|| of_path(picture, smaller, bad))
}

fn low_rails(picture: &Picture<'_>) -> Option<Draft> {
    let tests = &picture.evidence.tests;
    let rail = *picture.scale.low_rails.first()?;
    let low: Vec<usize> = (0..tests.len()).filter(|test| tests[*test].is_under(rail, picture.scale.limit)).collect();
    let claim = format!("{} of {} tests are bad, between any nodes", low.len(), tests.len());
    let advice =
        "Look at that rail's switches, and at a setting that all nodes have for its NIC. No one node is at fault.";
    Some(Draft::new(Rail, Vec::new(), low, claim, advice))
}

/// An all-to-all that failed to the last, though none of its members was lost and no pair of them fails alone.
pub fn failed_all_to_all(picture: &Picture<'_>) -> Option<Draft> {
    let sets = &picture.evidence.all_to_all;
    let last = sets.last()?.round;
    let mut failed = sets.iter().filter(|set| set.round == last && !set.has_lost_a_member);
    let (set, failure) = failed.find_map(|set| Some((set, set.failure.as_ref()?)))?;
    let claim = format!("all-to-all over {} nodes failed, though their pairs work: {failure}", set.members.len());
    let advice = "Look at what only many connections need: locked memory, queue pairs and the switches' buffers.";
    Some(Draft::new(Ambiguous, set.members.clone(), Vec::new(), claim, advice))
}
