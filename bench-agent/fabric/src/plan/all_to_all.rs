//! All-to-all over the cleared nodes, which finds what the pairs missed.

use std::collections::BTreeSet;

use super::Schedule;
use crate::picture::{Picture, WITNESSES};

/// More nodes than this are divided at random, since a node's peers take turns and each has its connections.
const MAX_MEMBERS: usize = 128;
/// A dead pair holds up all, so the test is made again without it, so many times in all.
const MAX_TRIES: usize = 3;
const FASTEST_TESTED: usize = 8;
/// Among so few, only one or two healthy pairs may be of the best class, so all are tested.
const FEW_NODES: usize = 10;

/// The sets of a round, if one is due.
pub fn plan(picture: &Picture<'_>, order: &[usize]) -> Option<Vec<Vec<usize>>> {
    let evidence = picture.evidence;
    let bad_partners = |node: usize| (picture.bad_within(node).count(), node);
    let is_known_bad = |node: usize| {
        let mut dead = picture.bad_within(node).filter(|(_, tally)| tally.good == 0 && tally.bad >= WITNESSES);
        picture.is_flaky(node) || dead.any(|(other, _)| bad_partners(other) < bad_partners(node))
    };
    let mut sets = vec![Vec::new(); picture.sets.len()];
    for node in order.iter().copied().filter(|node| evidence.is_present(*node) && !is_known_bad(*node)) {
        sets[picture.set_of[node]].push(node);
    }
    sets.retain(|nodes| nodes.len() > 2);
    let whole = evidence.all_to_all.iter().filter(|set| set.failure.is_none());
    let covered: BTreeSet<usize> = whole.flat_map(|set| set.members.iter().copied()).collect();
    let tries = evidence.all_to_all.iter().map(|set| set.round).collect::<BTreeSet<u16>>().len();
    sets.retain(|nodes| nodes.iter().any(|node| !covered.contains(node)));
    let divided = |nodes: &Vec<usize>| {
        let parts = nodes.len().div_ceil(MAX_MEMBERS);
        Vec::from_iter((0..parts).map(|part| nodes.iter().copied().skip(part).step_by(parts).collect::<Vec<usize>>()))
    };
    (tries < MAX_TRIES && !sets.is_empty()).then(|| sets.iter().flat_map(divided).collect())
}

/// Tests each suspect pair by itself. While anything is in doubt it also tests some of the fastest pairs: a slow node
/// can look good only because the best class of paths has not been seen.
pub fn narrow_down(picture: &Picture<'_>, schedule: &mut Schedule) {
    let is_due =
        |[a, b]: &&[usize; 2]| picture.set_of[*a] == picture.set_of[*b] && !picture.partners[*a].contains_key(b);
    let sets = &picture.evidence.all_to_all;
    let suspects: Vec<&[usize; 2]> = sets.iter().flat_map(|set| &set.suspects).collect();
    let has_doubt = suspects.iter().any(|pair| picture.tally(**pair).good > 0)
        || (0..picture.partners.len()).any(|node| picture.bad_within(node).any(|(_, tally)| tally.good == 0))
        || (1..picture.sets.len()).any(|set| !picture.is_single(set) && !picture.met[set].is_empty());
    let count = picture.partners.len();
    let probes: Vec<[usize; 2]> = match count {
        _ if !has_doubt => Vec::new(),
        ..=FEW_NODES => (0..count).flat_map(|a| (0..a).map(move |b| [a, b])).collect(),
        _ => sets.iter().flat_map(|set| &set.fastest).take(FASTEST_TESTED).copied().collect(),
    };
    for pair in suspects.into_iter().chain(&probes).filter(is_due) {
        schedule.add(*pair);
    }
}

/// The peer of each step in which so many nodes meet each other once, two by two. With an odd count one rests.
pub fn round_robin(place: usize, size: usize) -> impl Iterator<Item = usize> {
    let last = size.next_multiple_of(2) - 1;
    let peer = move |step: usize| match place {
        _ if place == last => step,
        _ if place == step => last,
        _ => (2 * step + last - place) % last,
    };
    (0..last).map(peer).filter(move |peer| *peer < size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyone_meets_everyone_once_and_nobody_waits_for_ever() {
        for size in 2..20 {
            let mut queues: Vec<Vec<usize>> = (0..size).map(|place| round_robin(place, size).collect()).collect();
            for (place, peers) in queues.iter().enumerate() {
                assert_eq!(BTreeSet::from_iter(peers.iter().chain([&place])).len(), size);
            }
            while let Some(own) =
                (0..size).find(|own| queues[*own].last().is_some_and(|to| queues[*to].last() == Some(own)))
            {
                let peer = queues[own].pop().unwrap();
                queues[peer].pop();
            }
            assert!(queues.iter().all(Vec::is_empty));
        }
    }
}
