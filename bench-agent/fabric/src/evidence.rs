//! The tests so far, each once, with the nodes numbered in the order of their names.

use std::collections::{BTreeMap, BTreeSet};

use assay_report::{
    Cause, Finite, Problem, Text,
    fabric::{AllToAllTest, Entry, Name, PairTest, Port, Settings, Survey},
};

#[derive(Clone, Debug)]
pub struct Evidence {
    pub settings: Settings,
    pub source: Source,
    pub nodes: Vec<Node>,
    pub tests: Vec<Test>,
    pub(crate) all_to_all: Vec<AllToAll>,
    pub(crate) seed: u32,
    /// How many nodes never came.
    pub(crate) missing: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Another tool's logs, to which no test can be added.
    Saved,
    /// The rounds that were planned here, so far.
    Unfinished,
    Finished,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: Name,
    /// Known of every node that takes part, or of none.
    pub switch: Option<Text<512>>,
    /// Why it takes no further part.
    pub problem: Option<Problem>,
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, Default)]
pub struct Test {
    pub round: u16,
    pub ends: [usize; 2],
    /// In GB/s. A test that failed outright has one rail, with no figure.
    pub rails: Vec<Option<Finite>>,
    pub waited_percent: u8,
    pub failure: Option<Text<400>>,
}

/// An all-to-all test.
#[derive(Clone, Debug, Default)]
pub(crate) struct AllToAll {
    pub round: u16,
    /// Those that gave an account of it.
    pub members: Vec<usize>,
    pub has_lost_a_member: bool,
    pub failure: Option<Text<400>>,
    /// Pairs that were slow, or waited for each other.
    pub suspects: Vec<[usize; 2]>,
    /// Each member with its fastest peer.
    pub fastest: Vec<[usize; 2]>,
}

impl Evidence {
    /// The ends of each test are places in `names`.
    pub fn saved(settings: Settings, names: impl IntoIterator<Item = Name>, tests: Vec<Test>) -> Self {
        let nodes = names.into_iter().map(|name| Node { name, ..Node::default() }).collect();
        Self { settings, source: Source::Saved, nodes, tests, all_to_all: Vec::new(), seed: 0, missing: 0 }
    }

    pub fn of(survey: &Survey) -> Self {
        let mut by_name: BTreeMap<&Name, Entry> = BTreeMap::new();
        for entry in &survey.entries {
            by_name.entry(&entry.node).or_insert_with(|| Entry::of(&entry.node)).add(entry.clone());
        }
        for test in survey.entries.iter().flat_map(|entry| &entry.pairs) {
            let problem = || Some(Problem::new(Cause::MemberLost, "its own account of the check is missing"));
            by_name.entry(&test.peer).or_insert_with(|| Entry { problem: problem(), ..Entry::of(&test.peer) });
        }
        let entries: Vec<Entry> = by_name.into_values().collect();
        Self {
            settings: survey.settings.clone(),
            source: if entries.iter().any(|entry| entry.finished) { Source::Finished } else { Source::Unfinished },
            nodes: nodes(&entries),
            tests: tests(&entries),
            all_to_all: all_to_all(&entries),
            seed: survey.seed,
            missing: survey.expected_nodes.saturating_sub(entries.len()),
        }
    }

    /// The number of the latest round.
    pub fn rounds(&self) -> u16 {
        self.tests.iter().map(|test| test.round).chain(self.all_to_all.iter().map(|it| it.round)).max().unwrap_or(0)
    }

    pub(crate) fn is_present(&self, node: usize) -> bool {
        self.nodes[node].problem.is_none()
    }

    pub(crate) fn has_labels(&self) -> bool {
        self.nodes.iter().any(|node| node.switch.is_some())
    }

    pub(crate) fn share_a_switch(&self, [a, b]: [usize; 2]) -> bool {
        self.nodes[a].switch.is_some() && self.nodes[a].switch == self.nodes[b].switch
    }
}

fn nodes(entries: &[Entry]) -> Vec<Node> {
    let mut switches = entries.iter().filter(|entry| entry.problem.is_none()).map(|entry| entry.switch.as_ref());
    let mut distinct = BTreeSet::new();
    let mut is_any_shared = false;
    let has_labels = switches.all(|switch| {
        is_any_shared |= !distinct.insert(switch);
        switch.is_some()
    });
    let node = |entry: &Entry| Node {
        name: entry.node.clone(),
        switch: entry.switch.clone().filter(|_| has_labels && is_any_shared),
        problem: entry.problem.clone(),
        ports: entry.ports.clone(),
    };
    entries.iter().map(node).collect()
}

fn place(entries: &[Entry], name: &Name) -> Option<usize> {
    entries.binary_search_by(|entry| entry.node.cmp(name)).ok()
}

/// A failure counts only where both ends lived to tell of it.
fn tests(entries: &[Entry]) -> Vec<Test> {
    let mut accounts: BTreeMap<(u16, [usize; 2]), [Option<&PairTest>; 2]> = BTreeMap::new();
    for (own, entry) in entries.iter().enumerate() {
        for test in &entry.pairs {
            let Some(peer) = place(entries, &test.peer).filter(|peer| *peer != own) else { continue };
            accounts.entry((test.round, [own.min(peer), own.max(peer)])).or_default()[usize::from(own > peer)] =
                Some(test);
        }
    }
    let test = |((round, ends), accounts): ((u16, [usize; 2]), [Option<&PairTest>; 2])| {
        let [one, other] = match accounts {
            [Some(one), Some(other)] => [one, other],
            [only, None] | [None, only] => [only.filter(|only| only.failure.is_none())?; 2],
        };
        let rail = |rail: usize| one.rails.get(rail).copied().min(other.rails.get(rail).copied()).flatten();
        Some(Test {
            round,
            ends,
            rails: (0..one.rails.len().max(other.rails.len()).max(1)).map(rail).collect(),
            waited_percent: one.waited_percent.max(other.waited_percent),
            failure: one.failure.clone().or_else(|| other.failure.clone()),
        })
    };
    accounts.into_iter().filter_map(test).collect()
}

fn all_to_all(entries: &[Entry]) -> Vec<AllToAll> {
    let mut accounts: BTreeMap<(u16, &Name), BTreeMap<usize, &AllToAllTest>> = BTreeMap::new();
    for (own, entry) in entries.iter().enumerate() {
        for test in &entry.all_to_all {
            accounts.entry((test.round, &test.first)).or_default().insert(own, test);
        }
    }
    let place = |name: &Name| place(entries, name);
    let set = |((round, _), accounts): ((u16, &Name), BTreeMap<usize, &AllToAllTest>)| {
        let stuck_on = |node: usize| place(accounts.get(&node)?.stuck_on.as_ref()?);
        let mut suspects = Vec::new();
        for (own, account) in &accounts {
            // The others only wait for one of those two.
            let deadlocked = stuck_on(*own).filter(|peer| stuck_on(*peer) == Some(*own));
            let peers = deadlocked.into_iter().chain(account.slow.iter().filter_map(place));
            suspects.extend(peers.filter(|peer| peer != own).map(|peer| [*own, peer]));
        }
        AllToAll {
            round,
            members: accounts.keys().copied().collect(),
            has_lost_a_member: accounts.values().any(|account| usize::from(account.size) > accounts.len()),
            failure: accounts.values().find_map(|account| account.failure.clone()),
            suspects,
            fastest: accounts.iter().filter_map(|(own, it)| Some([*own, place(it.fastest.as_ref()?)?])).collect(),
        }
    };
    accounts.into_iter().map(set).collect()
}
