//! The coordinator's decisions: who is in, whose turn it is, and who is lost. It has no socket, and the clock is a value.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    net::IpAddr,
    time::{Duration, Instant},
};

use assay_fabric::{Evidence, Round, next_round};
use assay_report::{
    Cause, Label, Problem,
    fabric::{Entry, Name, Survey},
    roster::Member,
};
use serde_json::Value;

use super::protocol::{Assignment, Hello, Order, Reply, VERSION, time_limit};

/// What a member has beyond its test's limit, to end a process that is stuck in the driver.
const SLACK: Duration = Duration::from_secs(30);

/// Links are numbered as they are made.
pub struct Check {
    pub survey: Survey,
    /// What has yet to be sent, and shown.
    pub orders: Vec<(usize, Order)>,
    pub news: Vec<Progress>,
    admitted: BTreeMap<usize, Member>,
    /// Those who have come and are not in the survey yet, by link.
    pending: BTreeMap<usize, Entry>,
    /// Every name that is in the survey or still pending.
    names: BTreeSet<Name>,
    hardware: Option<Label>,
    /// Where other machines reach this one, whose own name may lead to loopback.
    own_address: Option<IpAddr>,
    stage: Stage,
    rounds: u16,
    /// The links whose accounts of this round are awaited, each with the place of its test.
    awaited: HashMap<usize, usize>,
    tests: Vec<Test>,
    deadline: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Joining,
    Testing,
    Finishing,
    Over,
}

#[derive(Default)]
struct Test {
    links: Vec<usize>,
    /// For each rail, what its ends have given, by their places.
    given: HashMap<usize, BTreeMap<usize, Value>>,
    is_stopped: bool,
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    Joined(Name, usize, usize),
    /// Somebody is refused or lost.
    Trouble(String),
    /// The survey has all of the rounds before it.
    Began(u16, Round),
}

impl Check {
    /// It begins at the deadline with those who have come.
    pub fn new(survey: Survey, deadline: Instant) -> Self {
        Self {
            survey,
            orders: Vec::new(),
            news: Vec::new(),
            admitted: BTreeMap::new(),
            pending: BTreeMap::new(),
            names: BTreeSet::new(),
            hardware: None,
            own_address: None,
            stage: Stage::Joining,
            rounds: 0,
            awaited: HashMap::new(),
            tests: Vec::new(),
            deadline,
        }
    }

    /// When [`Self::advance`] is due, if nothing is heard before; `None` once all is over.
    pub fn deadline(&self) -> Option<Instant> {
        (self.stage != Stage::Over).then_some(self.deadline)
    }

    /// Takes a line from a link, or what became of its other end.
    pub fn hear(&mut self, link: usize, from: IpAddr, line: Result<&str, &str>) {
        let word = line
            .map_err(str::to_owned)
            .and_then(|line| serde_json::from_str(line).map_err(|error| format!("sent what cannot be read: {error}")));
        match (self.admitted.contains_key(&link), line, word) {
            (false, Ok(line), Err(_)) => {
                if let Err(why) = self.admit(link, line) {
                    self.news.push(Progress::Trouble(format!("refused {from}: {why}")));
                    let refusal = Problem::new(Cause::SetupError, format!("the coordinator refused it: {why}"));
                    self.orders.push((link, Order::Leave(refusal)));
                }
            }
            (false, ..) => {}
            (true, _, Ok(Reply::Gives(rail, value))) => self.gather(link, rail, value),
            (true, _, Ok(Reply::Saw(entry))) => self.note(link, *entry),
            (true, _, Err(fate)) => self.dismiss(link, Problem::new(Cause::MemberLost, format!("it {fate}"))),
        }
    }

    fn admit(&mut self, link: usize, line: &str) -> Result<(), String> {
        let hello: Value = serde_json::from_str(line).map_err(|error| format!("its greeting is not JSON: {error}"))?;
        if hello["version"] != VERSION {
            let theirs = Label::from(hello["version"].as_str().unwrap_or("unknown"));
            return Err(format!("its bench-agent has version {theirs}, and the coordinator's {VERSION}"));
        }
        let Hello { address, dialled, entry, .. } = serde_json::from_value(hello).map_err(|error| error.to_string())?;
        let expected = self.survey.expected_nodes;
        if self.names.contains(&entry.node) {
            return Err(format!("another member has the name {}", entry.node));
        } else if self.names.len() >= expected {
            return Err(format!("all {expected} nodes have joined already"));
        } else if self.stage == Stage::Finishing {
            return Err("the check is over".to_owned());
        }
        self.own_address = self.own_address.or(Some(dialled).filter(|dialled| !dialled.is_loopback()));
        self.names.insert(entry.node.clone());
        self.news.push(Progress::Joined(entry.node.clone(), self.names.len(), expected));
        self.admitted.insert(link, Member { node: entry.node.clone(), address, key: String::new() });
        self.pending.insert(link, entry.clone());
        entry.problem.into_iter().for_each(|problem| self.dismiss(link, problem));
        Ok(())
    }

    fn gather(&mut self, link: usize, rail: usize, value: Value) {
        let Some(test) = self.awaited.get(&link).and_then(|test| self.tests.get_mut(*test)) else { return };
        let given = test.given.entry(rail).or_default();
        given.extend(test.links.iter().position(|own| *own == link).map(|place| (place, value)));
        if given.len() == test.links.len() {
            let values: Vec<Value> = std::mem::take(given).into_values().collect();
            self.orders.extend(test.links.iter().map(|link| (*link, Order::Gathered(rail, values.clone()))));
        }
    }

    fn note(&mut self, link: usize, mut entry: Entry) {
        let problem = entry.problem.take();
        if self.awaited.contains_key(&link) {
            let has_failed = entry.pairs.iter().any(|test| test.failure.is_some())
                || entry.all_to_all.iter().any(|test| test.failure.is_some());
            self.release(link, has_failed || problem.is_some());
            self.survey.entries.push(Entry { node: self.admitted[&link].node.clone(), ..entry });
        }
        if let Some(problem) = problem {
            self.dismiss(link, problem);
        } else if self.stage == Stage::Finishing {
            self.admitted.remove(&link);
        }
    }

    fn release(&mut self, link: usize, stops_its_test: bool) {
        let test = self.awaited.remove(&link).and_then(|test| self.tests.get_mut(test));
        if let Some(test) = test.filter(|test| stops_its_test && !test.is_stopped) {
            test.is_stopped = true;
            let others = test.links.iter().filter(|other| self.awaited.contains_key(other));
            self.orders.extend(others.map(|other| (*other, Order::Stop)));
        }
    }

    fn dismiss(&mut self, link: usize, problem: Problem) {
        let Some(Member { node, .. }) = self.admitted.remove(&link) else { return };
        self.release(link, true);
        self.news.push(Progress::Trouble(format!("{node} takes no further part: {problem}")));
        self.orders.push((link, Order::Leave(problem.clone())));
        match self.pending.remove(&link) {
            // It may come again.
            Some(_) if problem.cause == Cause::MemberLost => _ = self.names.remove(&node),
            entry => {
                self.survey.entries.push(Entry { problem: Some(problem), ..entry.unwrap_or_else(|| Entry::of(&node)) })
            }
        }
    }

    /// Begins the next round once the last is over.
    pub fn advance(&mut self, now: Instant) {
        let is_late = now >= self.deadline;
        if is_late {
            for link in Vec::from_iter(self.awaited.keys().copied()) {
                self.dismiss(link, Problem::new(Cause::MemberLost, "its agent hangs: look in the kernel log"));
            }
        }
        match self.stage {
            Stage::Joining if is_late || self.names.len() == self.survey.expected_nodes => self.begin_round(now),
            Stage::Testing if self.awaited.is_empty() => self.begin_round(now),
            _ => {}
        }
        if self.stage == Stage::Finishing && self.awaited.is_empty() {
            self.stage = Stage::Over;
        }
    }

    fn begin_round(&mut self, now: Instant) {
        // A newcomer would break the ring of the first two rounds.
        if self.rounds != 1 {
            self.add_pending_to_survey();
        }
        for member in self.admitted.values_mut().filter(|member| member.address.is_loopback()) {
            member.address = self.own_address.unwrap_or(member.address);
        }
        let evidence = Evidence::of(&self.survey);
        let Some(round) = next_round(&evidence, self.rounds) else { return self.finish(now) };
        self.stage = Stage::Testing;
        self.rounds += 1;
        let links: HashMap<&Name, usize> = self.admitted.iter().map(|(link, member)| (&member.node, *link)).collect();
        let test = |nodes: &[usize]| Test {
            links: nodes.iter().filter_map(|node| links.get(&evidence.nodes[*node].name).copied()).collect(),
            ..Test::default()
        };
        self.tests = match &round {
            Round::Pairs(pairs) => pairs.iter().map(|pair| test(pair)).collect(),
            Round::AllToAll(sets) => sets.iter().map(|set| test(set)).collect(),
        };
        let settings = &self.survey.settings;
        for (number, test) in self.tests.iter().enumerate() {
            let members: Vec<Member> = test.links.iter().map(|link| self.admitted[link].clone()).collect();
            for (place, link) in test.links.iter().enumerate() {
                let assignment =
                    Assignment { round: self.rounds, settings: settings.clone(), members: members.clone(), place };
                self.orders.push((*link, Order::Run(assignment)));
                self.awaited.insert(*link, number);
            }
        }
        let largest = self.tests.iter().map(|test| test.links.len()).max().unwrap_or_default();
        self.deadline = now + time_limit(settings, largest) + SLACK;
        self.news.push(Progress::Began(self.rounds, round));
    }

    /// Nodes that are not like most cannot be held against them.
    fn add_pending_to_survey(&mut self) {
        let mut counts: BTreeMap<&Option<Label>, usize> = BTreeMap::new();
        self.pending.values().for_each(|entry| *counts.entry(&entry.hardware).or_default() += 1);
        let commonest = counts.into_iter().max_by_key(|(_, count)| *count).and_then(|(hardware, _)| hardware.clone());
        self.hardware = self.hardware.take().or(commonest);
        for (link, entry) in std::mem::take(&mut self.pending) {
            let unlike = entry.hardware.clone().zip(self.hardware.clone()).filter(|(own, usual)| own != usual);
            self.survey.entries.push(entry);
            if let Some((own, usual)) = unlike {
                let message =
                    format!("it has {own}, and most nodes have {usual}. Check it with nodes of its own kind.");
                self.dismiss(link, Problem::new(Cause::NotMeasured, message));
            }
        }
    }

    fn finish(&mut self, now: Instant) {
        self.add_pending_to_survey();
        self.stage = Stage::Finishing;
        self.tests.clear();
        self.awaited = self.admitted.keys().map(|link| (*link, 0)).collect();
        self.orders.extend(self.admitted.keys().map(|link| (*link, Order::Finish)));
        self.deadline = now + SLACK;
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Joined(node, count, expected) => write!(f, "{node} joined: {count} of {expected}"),
            Self::Trouble(words) => f.write_str(words),
            Self::Began(number, Round::Pairs(pairs)) => write!(f, "round {number}: {} nodes in pairs", 2 * pairs.len()),
            Self::Began(number, Round::AllToAll(sets)) => {
                write!(f, "round {number}: {} nodes all-to-all", sets.iter().map(Vec::len).sum::<usize>())
            }
        }
    }
}

#[cfg(test)]
mod tests;
