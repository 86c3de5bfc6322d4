//! A seeded fabric, with the spread and the classes of path of the recorded H100 clusters.

use std::collections::BTreeSet;

use assay_fabric::{Evidence, Round, next_round, slow_peers};
use assay_report::{
    Finite,
    fabric::{AllToAllTest, Entry, Name, PairTest, Survey},
};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

/// No healthy pair on record is further from its class's median.
const WORST: f64 = 0.047;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// So many nodes are 30% slow.
    Slow(usize),
    /// The paths out of one switch, or for a cut with no labels out of up to half of them, lose 65% to 92%.
    Cut,
    DeadPair,
    /// One node loses half in every other test, at random.
    Flaky,
}

pub struct Fabric {
    pub size: usize,
    pub culprits: BTreeSet<usize>,
    fault: Fault,
    has_labels: bool,
    seed: u64,
    switches: Vec<usize>,
    /// What a path across switches has of one inside.
    crossing: f64,
    /// The standard deviations between like pairs, and between two tests of one.
    spread: f64,
    noise: f64,
}

impl Fabric {
    pub fn new(size: usize, fault: Fault, has_labels: bool, seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let per_switch = if size <= 8 { 3 } else { [8, 16, 32][random.random_range(0..3)].min(size / 4) };
        // Names do not follow the switches.
        let mut switches: Vec<usize> = (0..size).map(|node| node / per_switch).collect();
        // Where no labels could say so, one node is often alone on its switch.
        if !has_labels && random.random_bool(0.5) {
            switches[size - 1] = size;
        }
        switches.shuffle(&mut random);
        let mut nodes: Vec<usize> = (0..size).collect();
        nodes.shuffle(&mut random);
        let cut_off = if has_labels { 1 } else { random.random_range(1..=(size / per_switch / 2).max(1)) };
        let culprits = match fault {
            Fault::None => BTreeSet::new(),
            Fault::Slow(count) => nodes[..count].iter().copied().collect(),
            Fault::Cut => (0..size).filter(|node| switches[*node] < cut_off).collect(),
            Fault::DeadPair => nodes[..2].iter().copied().collect(),
            Fault::Flaky => [nodes[0]].into(),
        };
        let crossing = random.random_range(0.83..1.0);
        let spread = random.random_range(0.001..0.014);
        let noise = random.random_range(0.001..0.006);
        Self { size, culprits, fault, has_labels, seed, switches, crossing, spread, noise }
    }

    pub fn name(node: usize) -> Name {
        format!("{node:04}").into()
    }

    /// GB/s between two nodes in a round; `None` if the test fails.
    pub fn measure(&self, [a, b]: [usize; 2], round: u16) -> Option<f64> {
        let pair = (a.min(b) * self.size + a.max(b)) as u64;
        let [lasting, passing] = [0, round].map(|round| mix(mix(self.seed ^ (pair << 24)) ^ u64::from(round)));
        let class = if self.switches[a] == self.switches[b] { 1.0 } else { self.crossing };
        let scatter = (self.spread * normal(lasting) + self.noise * normal(passing)).clamp(-WORST, WORST);
        let faulty_ends = [a, b].iter().filter(|end| self.culprits.contains(end)).count();
        let share = match (self.fault, faulty_ends) {
            (Fault::Slow(_), 1..) => 0.7,
            (Fault::Cut, 1) => 0.08 + 0.27 * uniform(mix(lasting)),
            (Fault::DeadPair, 2) => return None,
            (Fault::Flaky, 1) if mix(passing).is_multiple_of(2) => 0.5,
            _ => 1.0,
        };
        Some(46.0 * class * share * (1.0 + scatter))
    }

    pub fn joined(&self) -> Survey {
        let switch = |node: usize| self.has_labels.then(|| self.switches[node].to_string().into());
        let entries = (0..self.size).map(|node| Entry { switch: switch(node), ..Entry::of(&Self::name(node)) });
        Survey { seed: self.seed as u32, expected_nodes: self.size, entries: entries.collect(), ..Survey::default() }
    }

    /// A whole check.
    pub fn survey(&self) -> Survey {
        let mut survey = self.joined();
        let mut rounds = 0;
        while let Some(round) = next_round(&Evidence::of(&survey), rounds) {
            rounds += 1;
            self.play(&mut survey, &round, rounds);
        }
        survey.entries[0].finished = true;
        survey
    }

    pub fn play(&self, survey: &mut Survey, round: &Round, number: u16) {
        match round {
            Round::Pairs(pairs) => {
                for (own, peer) in pairs.iter().flat_map(|[a, b]| [(*a, *b), (*b, *a)]) {
                    let figure = self.measure([own, peer], number).and_then(Finite::new);
                    let failure = figure.is_none().then(|| "it hung".into());
                    let peer = Self::name(peer);
                    let test = PairTest { round: number, peer, rails: vec![figure], waited_percent: 0, failure };
                    survey.entries[own].pairs.push(test);
                }
            }
            Round::AllToAll(sets) => {
                for (set, own) in sets.iter().flat_map(|set| set.iter().map(move |own| (set, *own))) {
                    let test = self.in_all_to_all(survey, set, own, number);
                    survey.entries[own].all_to_all.push(test);
                }
            }
        }
    }

    fn in_all_to_all(&self, survey: &Survey, set: &[usize], own: usize, round: u16) -> AllToAllTest {
        let test = AllToAllTest { round, first: Self::name(set[0]), size: set.len() as u16, ..AllToAllTest::default() };
        if self.fault == Fault::DeadPair && self.culprits.iter().all(|end| set.contains(end)) {
            let stuck_on = self.culprits.iter().find(|end| **end != own).map(|end| Self::name(*end));
            return AllToAllTest { stuck_on, failure: Some("it hung".into()), ..test };
        }
        let peers = set.iter().copied().filter(|peer| *peer != own);
        let timed = peers.filter_map(|peer| Some((peer, Finite::new(self.measure([own, peer], round)?)?)));
        let (slow, fastest) = slow_peers(&survey.settings, timed.collect());
        AllToAllTest { slow: slow.into_iter().map(Self::name).collect(), fastest: fastest.map(Self::name), ..test }
    }
}

/// Scatters the bits, so that any pair's figure can be had with no table of them all.
fn mix(seed: u64) -> u64 {
    (0..3)
        .fold(seed, |bits, _| (bits ^ (bits >> 31)).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        .rotate_left(29)
}

fn uniform(bits: u64) -> f64 {
    ((bits >> 11) as f64 + 0.5) / (1_u64 << 53) as f64
}

fn normal(bits: u64) -> f64 {
    (-2.0 * uniform(bits).ln()).sqrt() * (std::f64::consts::TAU * uniform(mix(!bits))).cos()
}
