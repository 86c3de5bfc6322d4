//! From the tests to findings, and to where each node stands.

mod apart;
mod draft;
mod matrix;
mod remarks;
mod within;

use assay_report::{
    Finite, Problem, Text,
    fabric::{Finding, FindingKind, Name},
    quantile,
};
use draft::{Draft, finding};
pub use matrix::Matrix;

use crate::{
    Evidence, Round, Source,
    graph::disjoint,
    listed, next_round,
    picture::{Picture, Tally, WITNESSES},
    scale::Grade,
};

/// All that the tests so far come to.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    /// The most specific first.
    pub findings: Vec<Finding>,
    /// Why the fabric cannot be called healthy, whether or not anything was found.
    pub doubt: Option<Doubt>,
    /// In the order of the evidence's nodes.
    pub nodes: Vec<Standing>,
    /// What the best class of paths carries, in GB/s.
    pub reference: Option<Finite>,
    pub warnings: Vec<Text>,
    /// The pairs that would tell more, where none can be asked for.
    pub next: Vec<[Name; 2]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Doubt {
    pub kind: DoubtKind,
    pub message: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoubtKind {
    NoTestWorked,
    NothingCompared,
    TooNoisy,
    Unfinished,
    NodesMissing,
}

#[derive(Clone, Debug)]
pub struct Standing {
    pub name: Name,
    pub state: State,
    /// The median of its tests, on their slowest rails: of the good ones, if it is cleared.
    pub bandwidth: Option<Finite>,
    /// The least that they should carry.
    pub limit: Finite,
    pub warnings: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// It is good with some other node.
    Cleared,
    /// By the finding at this place.
    Blamed(usize),
    /// It has no good test, and is not shown to be the cause.
    Open,
    /// All its tests are void for want of processors.
    Starved,
    Absent(Problem),
}

impl Diagnosis {
    /// Whether nothing was found, and nothing was left open.
    pub fn is_healthy(&self) -> bool {
        self.findings.is_empty() && self.doubt.is_none() && self.nodes.iter().all(|node| node.state == State::Cleared)
    }
}

pub fn diagnose(evidence: &Evidence) -> Diagnosis {
    let picture = Picture::of(evidence);
    let mut drafts = apart::findings(&picture);
    drafts.extend(within::findings(&picture));
    drafts.extend(drafts.is_empty().then(|| within::failed_all_to_all(&picture)).flatten());
    let doubt = doubt(&picture, !drafts.is_empty());
    match doubt.as_ref().map(|doubt| doubt.kind) {
        Some(DoubtKind::NoTestWorked | DoubtKind::TooNoisy) => drafts.clear(),
        // The next round might have explained it.
        _ if evidence.source == Source::Unfinished => drafts.retain(|draft| draft.kind != FindingKind::Ambiguous),
        _ => {}
    }
    drafts.sort_by_key(|draft| draft.kind);
    let mut nodes: Vec<Standing> = (0..evidence.nodes.len()).map(|node| standing(&picture, node)).collect();
    for (place, draft) in drafts.iter().enumerate().filter(|(_, draft)| draft.kind.blames_its_node()) {
        nodes[draft.nodes[0]].state = State::Blamed(place);
        nodes[draft.nodes[0]].bandwidth = median(&picture, draft.tests.iter().copied());
        nodes[draft.nodes[0]].limit = rounded(draft.limit(&picture));
    }
    remarks::of_ports(evidence, &mut nodes);
    let next = match (evidence.source != Source::Finished).then(|| next_round(evidence, 2)).flatten() {
        Some(Round::Pairs(pairs)) => pairs,
        _ => Vec::new(),
    };
    Diagnosis {
        warnings: remarks::of_fabric(&picture, &drafts),
        findings: drafts.into_iter().map(|draft| finding(&picture, draft)).collect(),
        doubt,
        nodes,
        reference: picture.scale.best.map(|best| best.rounded(4)),
        next: next.into_iter().map(|pair| pair.map(|end| evidence.nodes[end].name.clone())).collect(),
    }
}

fn doubt(picture: &Picture<'_>, has_findings: bool) -> Option<Doubt> {
    let evidence = picture.evidence;
    let doubt = |kind, message: String| Some(Doubt { kind, message: message.into() });
    let pairs = picture.partners.iter().map(|partners| partners.len()).sum::<usize>() / 2;
    let tested = picture.partners.iter().filter(|partners| !partners.is_empty()).count();
    if let Some(failure) = evidence.tests.iter().find_map(|test| test.failure.as_ref())
        && picture.scale.best.is_none()
        && tested > 3
    {
        let advice = "Check the set-up: the network's resources, any NetworkPolicy, and the launcher.";
        return doubt(
            DoubtKind::NoTestWorked,
            format!("no test worked, which points to no node. {advice} The first: {failure}"),
        );
    }
    if has_findings && is_noisy(picture, tested) {
        let message = "tests that share no node came out now good and now bad, so no one part can be blamed. Check \
                       again when the network and the processors are idle.";
        return doubt(DoubtKind::TooNoisy, message.to_owned());
    }
    let is_unjoined = |set: usize| {
        !picture.is_single(set)
            && picture.met[set].is_empty()
            && picture.sets[set].iter().any(|it| evidence.is_present(*it))
    };
    if evidence.source == Source::Finished && !has_findings && (1..picture.sets.len()).any(is_unjoined) {
        let message = "every test between some nodes and the rest was slow while an agent had no processor. Check again \
                       when the nodes are quiet.";
        return doubt(DoubtKind::TooNoisy, message.to_owned());
    }
    if evidence.source == Source::Unfinished {
        return doubt(DoubtKind::Unfinished, format!("the check broke off after round {}.", evidence.rounds()));
    }
    if pairs < 2 && !has_findings && (pairs == 0 || evidence.settings.min_bandwidth.is_none()) {
        let message = "fewer than two pairs have figures, so there is nothing to compare. Add nodes, or set a least \
                       bandwidth.";
        return doubt(DoubtKind::NothingCompared, message.to_owned());
    }
    let count = evidence.nodes.len();
    let message = format!("only {count} of {} nodes took part.", count + evidence.missing);
    doubt(DoubtKind::NodesMissing, message).filter(|_| evidence.missing > 0)
}

/// Whether a quarter of the nodes have trouble apart from each other, and not all of it lasts.
fn is_noisy(picture: &Picture<'_>, tested: usize) -> bool {
    let apart = |counts: fn(Tally) -> bool| {
        let pairs =
            |node| picture.bad_within(node).filter(move |(_, it)| counts(*it)).map(move |(other, _)| [node, other]);
        disjoint((0..picture.partners.len()).flat_map(pairs)).len()
    };
    let unsteady = apart(Tally::is_mixed);
    let troubled = apart(|_| true);
    (unsteady >= 2 && 8 * unsteady >= tested) || (unsteady >= 1 && troubled >= WITNESSES && 8 * troubled >= tested)
}

fn standing(picture: &Picture<'_>, node: usize) -> Standing {
    let own = &picture.evidence.nodes[node];
    let tests = &picture.tests_of[node];
    let is_starved = || tests.is_empty() && picture.evidence.tests.iter().any(|test| test.ends.contains(&node));
    let state = match &own.problem {
        Some(problem) => State::Absent(problem.clone()),
        None if picture.is_cleared(node) => State::Cleared,
        None if is_starved() => State::Starved,
        None => State::Open,
    };
    let counts = |test: &usize| picture.grades[*test] == Grade::Good || !picture.is_cleared(node);
    let bandwidth = median(picture, tests.iter().copied().filter(counts));
    Standing { name: own.name.clone(), state, bandwidth, limit: rounded(picture.scale.limit), warnings: Vec::new() }
}

fn median(picture: &Picture<'_>, tests: impl Iterator<Item = usize>) -> Option<Finite> {
    let mut figures: Vec<Finite> =
        tests.filter_map(|test| picture.scale.figure(&picture.evidence.tests[test])).collect();
    figures.sort_unstable();
    quantile(&figures, 0.5).map(|median| median.rounded(4))
}

fn rounded(limit: f64) -> Finite {
    Finite::new(limit).unwrap_or_default().rounded(4)
}

fn names(picture: &Picture<'_>, nodes: &[usize]) -> String {
    listed(nodes.iter().map(|node| &picture.evidence.nodes[*node].name))
}
