//! The first two rounds, which form one ring through all nodes. With labels, the first stays inside each switch and
//! the second crosses.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{Schedule, shuffled};
use crate::Evidence;

pub fn plan(evidence: &Evidence, round: u16, schedule: &mut Schedule) {
    // A node that was lost in the first round keeps its place, or the second would not close the same ring.
    let was_tested = |node: usize| evidence.tests.iter().any(|test| test.ends.contains(&node));
    let mut nodes = shuffled(evidence, 0);
    nodes.retain(|node| evidence.is_present(*node) || was_tested(*node));
    let mut ring = by_switch(evidence, nodes);
    // With an odd count it stays open: the last node sits out the first round, and the first node the second.
    if round == 1 && !ring.is_empty() {
        ring.rotate_left(1);
    }
    for pair in ring.chunks_exact(2) {
        schedule.add([pair[0], pair[1]]);
    }
}

/// Couples from one switch each, in an order in which neighbours are from different switches as far as can be.
fn by_switch(evidence: &Evidence, nodes: Vec<usize>) -> Vec<usize> {
    let mut switches: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    nodes.into_iter().for_each(|node| switches.entry(&evidence.nodes[node].switch).or_default().push(node));
    let mut switches: Vec<Vec<usize>> = switches.into_values().collect();
    switches.sort_by_key(|nodes| Reverse(nodes.len()));
    let couples: Vec<&[usize]> = switches.iter().flat_map(|nodes| nodes.chunks_exact(2)).collect();
    let (first_half, second_half) = couples.split_at(couples.len().div_ceil(2));
    let in_turns =
        (0..first_half.len()).flat_map(|at| [first_half[at]].into_iter().chain(second_half.get(at).copied()));
    let odd_ones = switches.iter().map(|nodes| nodes.chunks_exact(2).remainder());
    in_turns.chain(odd_ones).flatten().copied().collect()
}
