//! Follow-ups between sets: join those that belong together, and find witnesses against the rest.

use std::collections::BTreeMap;

use super::Schedule;
use crate::{
    graph::{disjoint, sides},
    picture::{Picture, WITNESSES},
};

pub fn plan(picture: &Picture<'_>, schedule: &mut Schedule) {
    let mut free = vec![Vec::new(); picture.sets.len()];
    for node in schedule.order.iter().filter(|node| schedule.is_free[**node]) {
        free[picture.set_of[*node]].push(*node);
    }
    let singles_met = |set: usize| picture.met[set].iter().filter(|other| picture.is_single(**other)).count();
    let seeks_singles = (0..free.len()).map(|set| singles_met(set) < WITNESSES).collect();
    let mut joiner = Joiner { picture, is_linked: vec![false; free.len()], free, seeks_singles };

    // Two sets that are both bad with a third are likely on the same side of a cut.
    let sides = sides(&picture.met);
    let switch = |set: usize| {
        let nodes = &picture.sets[set];
        let is_in_one = nodes.iter().all(|node| picture.evidence.share_a_switch([nodes[0], *node]));
        picture.evidence.nodes[nodes[0]].switch.as_ref().filter(|_| is_in_one)
    };
    joiner.join_alike(schedule, switch);
    joiner.join_alike(schedule, |set| Some(sides[set]));
    joiner.join_alike(schedule, |_| Some(()));
    (1..picture.sets.len()).for_each(|set| find_witness(picture, set, schedule));
}

struct Joiner<'a> {
    picture: &'a Picture<'a>,
    /// Each set's nodes that have no test in this round.
    free: Vec<Vec<usize>>,
    /// Whether a set has been given a test with a larger one.
    is_linked: Vec<bool>,
    /// Nodes that are never good may be the small side of a cut, so each is tried with a few of the others.
    seeks_singles: Vec<bool>,
}

impl Joiner<'_> {
    /// Links each set with a larger one of the same kind that it has not met. Together the links form a tree, so one
    /// round can join them all.
    fn join_alike<K: Ord>(&mut self, schedule: &mut Schedule, kind: impl Fn(usize) -> Option<K>) {
        let mut pools: BTreeMap<K, Vec<usize>> = BTreeMap::new();
        for set in 0..self.free.len() {
            let Some(kind) = kind(set).filter(|_| !self.free[set].is_empty()) else { continue };
            let pool = pools.entry(kind).or_default();
            let found = pool.iter().take_while(|_| !self.is_linked[set]).position(|larger| self.may_join(set, *larger));
            if let Some(at) = found {
                let larger = pool[at];
                if let Some(pair) = self.free[set].pop().zip(self.free[larger].pop()) {
                    self.is_linked[set] = schedule.add(pair.into());
                }
                if self.free[larger].is_empty() {
                    pool.remove(at);
                }
            }
            pool.extend(Some(set).filter(|_| !self.free[set].is_empty()));
        }
    }

    fn may_join(&self, set: usize, larger: usize) -> bool {
        (!self.picture.is_single(larger) || self.seeks_singles[set] || self.seeks_singles[larger])
            && !self.picture.met[set].contains(&larger)
    }
}

fn find_witness(picture: &Picture<'_>, set: usize, schedule: &mut Schedule) {
    let evidence = picture.evidence;
    let outward = picture.outward(set);
    let is_new = |own: usize, other: usize| {
        picture.set_of[other] < set && picture.is_cleared(other) && !picture.partners[own].contains_key(&other)
    };
    if let [only] = picture.sets[set][..] {
        // Only a neighbour on its switch can tell the node from the switch's uplink.
        let has_neighbour = outward.iter().any(|pair| evidence.share_a_switch(*pair));
        let is_neighbour = |other: usize| evidence.share_a_switch([only, other]) && is_new(only, other);
        if (has_neighbour || !schedule.add_any(only, is_neighbour)) && outward.len() < WITNESSES {
            schedule.add_any(only, |other| is_new(only, other));
        }
        return;
    }
    let witnesses = disjoint(outward.iter().copied());
    let is_used = |node: usize| witnesses.iter().any(|pair| pair.contains(&node));
    let mut lacking = WITNESSES.saturating_sub(witnesses.len());
    // A set of two can have only two tests that share no node, and gets a third all the same.
    let may_repeat = picture.sets[set].len() < WITNESSES && outward.len() < WITNESSES;
    for own in picture.sets[set].iter().copied().filter(|own| may_repeat || !is_used(*own)) {
        if lacking > 0 && schedule.add_any(own, |other| is_new(own, other) && (may_repeat || !is_used(other))) {
            lacking -= 1;
        }
    }
}
