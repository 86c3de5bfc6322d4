//! What the graded tests say of each node and each set of nodes. Planning and judging both read this.

use std::collections::{BTreeMap, BTreeSet};

use assay_report::{Finite, quantile};

use crate::{
    Evidence, Test,
    graph::{components, disjoint},
    scale::{CLASS_SHARE, Grade, Scale},
};

/// How many independent bad tests a finding needs.
pub const WITNESSES: usize = 3;

pub struct Picture<'a> {
    pub evidence: &'a Evidence,
    pub scale: Scale,
    /// Of each test.
    pub grades: Vec<Grade>,
    /// For each node, the places of its tests, oldest first.
    pub tests_of: Vec<Vec<usize>>,
    /// For each node, how it did with each partner.
    pub partners: Vec<BTreeMap<usize, Tally>>,
    /// Nodes that good tests join, the largest set first. A node that is in one with others is cleared.
    pub sets: Vec<Vec<usize>>,
    pub set_of: Vec<usize>,
    /// For each set, the others that it has a bad test with.
    pub met: Vec<BTreeSet<usize>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub good: usize,
    pub bad: usize,
}

/// A node whose every test inside its switch is slower than those of other nodes, though not bad.
pub struct Laggard {
    pub node: usize,
    /// Those of its partners that are fast with some other.
    pub witnesses: BTreeSet<usize>,
    pub tests: Vec<usize>,
}

impl Tally {
    pub fn is_mixed(self) -> bool {
        self.good > 0 && self.bad > 0
    }
}

impl<'a> Picture<'a> {
    pub fn of(evidence: &'a Evidence) -> Self {
        let count = evidence.nodes.len();
        let scale = Scale::of(evidence);
        let grades: Vec<Grade> = evidence.tests.iter().map(|test| scale.grade(test)).collect();
        let ends_of = |wanted: Grade| {
            evidence.tests.iter().zip(&grades).filter(move |(_, grade)| **grade == wanted).map(|(test, _)| test.ends)
        };
        let sets = components(count, ends_of(Grade::Good));
        let mut set_of = vec![0; count];
        for (set, nodes) in sets.iter().enumerate() {
            nodes.iter().for_each(|node| set_of[*node] = set);
        }
        let mut met = vec![BTreeSet::new(); sets.len()];
        for [a, b] in ends_of(Grade::Bad).map(|ends| ends.map(|end| set_of[end])).filter(|[a, b]| a != b) {
            met[a].insert(b);
            met[b].insert(a);
        }
        let mut tests_of = vec![Vec::new(); count];
        let mut partners: Vec<BTreeMap<usize, Tally>> = vec![BTreeMap::new(); count];
        for (place, test) in evidence.tests.iter().enumerate().filter(|(place, _)| grades[*place] != Grade::Void) {
            let [a, b] = test.ends;
            for (own, other) in [(a, b), (b, a)] {
                tests_of[own].push(place);
                let tally = partners[own].entry(other).or_default();
                *(if grades[place] == Grade::Good { &mut tally.good } else { &mut tally.bad }) += 1;
            }
        }
        Self { evidence, scale, grades, tests_of, partners, sets, set_of, met }
    }

    pub fn is_cleared(&self, node: usize) -> bool {
        self.sets[self.set_of[node]].len() > 1
    }

    pub fn is_single(&self, set: usize) -> bool {
        self.sets[set].len() == 1
    }

    pub fn tally(&self, [a, b]: [usize; 2]) -> Tally {
        self.partners[a].get(&b).copied().unwrap_or_default()
    }

    /// The places of the bad tests of these pairs.
    pub fn bad_tests(&self, pairs: &[[usize; 2]]) -> Vec<usize> {
        let of_pair = |&[a, b]: &[usize; 2]| {
            let is_it = move |place: &usize| self.grades[*place] == Grade::Bad && self.ends(*place).contains(&b);
            self.tests_of[a].iter().copied().filter(is_it)
        };
        pairs.iter().flat_map(of_pair).collect()
    }

    pub fn ends(&self, test: usize) -> [usize; 2] {
        self.evidence.tests[test].ends
    }

    /// A set's bad pairs with cleared nodes of larger sets. Its own node is first in each.
    pub fn outward(&self, set: usize) -> Vec<[usize; 2]> {
        let pairs = self.sets[set].iter().flat_map(|own| self.partners[*own].keys().map(|other| [*own, *other]));
        pairs.filter(|[_, other]| self.set_of[*other] < set && self.is_cleared(*other)).collect()
    }

    /// The bad partners of a node that are in its own set.
    pub fn bad_within(&self, node: usize) -> impl Iterator<Item = (usize, Tally)> {
        let own = self.partners[node].iter().map(|(other, tally)| (*other, *tally));
        own.filter(move |(other, tally)| tally.bad > 0 && self.set_of[*other] == self.set_of[node])
    }

    /// Both good and bad with each of three partners, who are not so themselves.
    pub fn is_flaky(&self, node: usize) -> bool {
        let mixed = |node: usize| self.bad_within(node).filter(|(_, tally)| tally.is_mixed()).map(|(other, _)| other);
        mixed(node).filter(|other| mixed(*other).count() < WITNESSES).count() >= WITNESSES
    }

    /// What the paths inside switches carry, and the nodes that lag there. Across switches and without labels, such a
    /// loss is a healthy class of path. So it is here, if a tenth of the nodes have it apart from each other.
    pub fn laggards(&self) -> (Option<Finite>, Vec<Laggard>) {
        let tests = &self.evidence.tests;
        let is_inside = |place: &usize| self.evidence.share_a_switch(tests[*place].ends);
        let inside: Vec<usize> = (0..tests.len()).filter(is_inside).collect();
        let mut figures: Vec<Finite> = inside.iter().filter_map(|place| tests[*place].middle()).collect();
        figures.sort_unstable();
        let reference = quantile(&figures, 0.75);
        let limit = reference.unwrap_or_default().get() * CLASS_SHARE;
        let lags = |test: &Test| self.scale.rails(test).any(|rail| test.is_under(rail, limit));
        let mild = inside.iter().filter(|place| self.grades[**place] == Grade::Good && lags(&tests[**place]));
        if disjoint(mild.map(|place| tests[*place].ends)).len() >= (self.partners.len() / 20).max(WITNESSES) {
            return (reference, Vec::new());
        }
        let own_tests = |node: usize| self.tests_of[node].iter().copied().filter(is_inside);
        let is_fast = |node: &usize| own_tests(*node).any(|place| !lags(&tests[place]));
        let laggard = |node: usize| {
            let tests: Vec<usize> = own_tests(node).collect();
            let witnesses = tests.iter().flat_map(|place| self.ends(*place)).filter(is_fast).collect();
            tests.iter().any(|place| self.grades[*place] == Grade::Good).then_some(Laggard { node, witnesses, tests })
        };
        (reference, (0..self.partners.len()).filter(|node| !is_fast(node)).filter_map(laggard).collect())
    }
}
