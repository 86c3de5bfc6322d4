//! The next round: two that form a ring, follow-ups on what is open, and all-to-all over what is cleared.

mod all_to_all;
mod apart;
mod ring;
mod within;

pub use all_to_all::round_robin;
use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use crate::{Evidence, picture::Picture};

/// No check has more.
pub const MAX_ROUNDS: u16 = 24;
/// The all-to-all comes by this round, whatever is still open, so that what it shows can be followed up too.
const LAST_FIRST_ALL_TO_ALL: u16 = 18;
/// If no test has been good by now, none will be.
const HOPELESS: u16 = 5;

/// Tests that share no node, and so can run at the same time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Round {
    Pairs(Vec<[usize; 2]>),
    /// Each of these runs an all-to-all.
    AllToAll(Vec<Vec<usize>>),
}

/// The round that follows so many, or `None` once no test could tell more.
pub fn next_round(evidence: &Evidence, rounds: u16) -> Option<Round> {
    let mut schedule = Schedule::new(evidence, rounds);
    if rounds < 2 {
        ring::plan(evidence, rounds, &mut schedule);
        if !schedule.pairs.is_empty() {
            return Some(Round::Pairs(schedule.pairs));
        }
    }
    let picture = Picture::of(evidence);
    if rounds >= MAX_ROUNDS || (rounds >= HOPELESS && picture.sets.len() == evidence.nodes.len()) {
        return None;
    }
    apart::plan(&picture, &mut schedule);
    within::plan(&picture, &mut schedule);
    all_to_all::narrow_down(&picture, &mut schedule);
    let is_all_to_all_due =
        schedule.pairs.is_empty() || (rounds + 1 == LAST_FIRST_ALL_TO_ALL && evidence.all_to_all.is_empty());
    let sets = is_all_to_all_due.then(|| all_to_all::plan(&picture, &schedule.order)).flatten();
    sets.map(Round::AllToAll).or((!schedule.pairs.is_empty()).then_some(Round::Pairs(schedule.pairs)))
}

/// A round of pairs, as it fills.
struct Schedule {
    pairs: Vec<[usize; 2]>,
    is_free: Vec<bool>,
    /// All nodes in this round's own random order, so that no one partner is always chosen.
    order: Vec<usize>,
}

impl Schedule {
    fn new(evidence: &Evidence, round: u16) -> Self {
        let is_free = (0..evidence.nodes.len()).map(|node| evidence.is_present(node)).collect();
        Self { pairs: Vec::new(), is_free, order: shuffled(evidence, round) }
    }

    /// Says whether both were free.
    fn add(&mut self, [a, b]: [usize; 2]) -> bool {
        let is_possible = a != b && self.is_free[a] && self.is_free[b];
        if is_possible {
            self.is_free[a] = false;
            self.is_free[b] = false;
            self.pairs.push([a, b]);
        }
        is_possible
    }

    /// Pairs a node with any free one that suits, and says whether there was one.
    fn add_any(&mut self, node: usize, suits: impl Fn(usize) -> bool) -> bool {
        let others = self.order.iter().copied().take_while(|_| self.is_free[node]);
        let partner = others.filter(|other| self.is_free[*other] && *other != node).find(|other| suits(*other));
        partner.is_some_and(|partner| self.add([node, partner]))
    }
}

fn shuffled(evidence: &Evidence, round: u16) -> Vec<usize> {
    let mut order: Vec<usize> = (0..evidence.nodes.len()).collect();
    order.shuffle(&mut ChaCha8Rng::seed_from_u64(u64::from(evidence.seed) << 16 | u64::from(round)));
    order
}
