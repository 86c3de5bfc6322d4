//! What can happen to runs. An index picks among whatever exists at the time.

use proptest::{collection::vec, prelude::*, sample::select};

#[derive(Clone, Debug)]
pub struct History {
    pub setup: Setup,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug)]
pub struct Setup {
    /// Whether each node is healthy. A slow one passes its first step and misses the budget of its second,
    /// or as a member of a group gets wrong values there.
    pub nodes: Vec<bool>,
    /// Each takes every node.
    pub runs: Vec<RunSetup>,
}

#[derive(Clone, Debug)]
pub struct RunSetup {
    pub min_coverage: &'static str,
    pub max_concurrent: &'static str,
    pub retries: u8,
    pub has_deadline: bool,
    /// How many nodes make a target. Past 1 they are groups.
    pub size: usize,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// The watches catch up, and each run is reconciled.
    Turn,
    /// One run is reconciled on its caches as they are.
    Reconcile(usize),
    /// One watch catches up.
    ShowPods,
    ShowReports,
    Wait(u32),
    /// Each pod is scheduled, finishes a step, or leaves if it was deleted.
    PodsWork,
    PodWorks(usize),
    PodVanishes(usize),
    PodIsEvicted(usize),
    /// It works no further, and stays until it is deleted.
    PodHangs(usize),
    PodLandsElsewhere(usize),
    PodLosesItsLastStep(usize),
    /// A copy with passing reports takes its place, or stands beside it.
    PodIsCopied {
        pod: usize,
        replaces: bool,
    },
    NodeIsReplaced(usize),
    ReportIsDeleted(usize),
    /// Writes of a node's reports are refused from now on, or no longer.
    ToggleRefusal(usize),
    /// What becomes of the next requests.
    Requests(Vec<Fate>),
    /// The operator dies after so many requests of a turn, and another starts.
    Restart(usize),
    Cancel(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Served,
    Refused,
    ServerError,
    Lost,
    /// It takes effect, and the operator does not hear so.
    AnswerLost,
}

pub fn any() -> impl Strategy<Value = History> {
    let shares = || select(&["100%", "30%"][..]);
    let run = (shares(), shares(), 0..2_u8, prop::bool::weighted(0.3), select(&[1, 1, 2, 2, 3][..]));
    let run = run.prop_map(|(min_coverage, max_concurrent, retries, has_deadline, size)| RunSetup {
        min_coverage,
        max_concurrent,
        retries,
        has_deadline,
        size,
    });
    let setup = (vec(prop::bool::weighted(0.75), 1..=4), vec(run, 1..=2)).prop_map(|(nodes, runs)| {
        let runs = runs.into_iter().map(|run| RunSetup { size: run.size.min(nodes.len()), ..run }).collect();
        Setup { nodes, runs }
    });
    (setup, vec(event(), 0..48)).prop_map(|(setup, events)| History { setup, events })
}

fn event() -> impl Strategy<Value = Event> {
    use Event::*;
    let index = || 0..6_usize;
    let fates = select(&[Fate::Served, Fate::Refused, Fate::ServerError, Fate::Lost, Fate::AnswerLost][..]);
    prop_oneof![
        18 => Just(Turn),
        6 => index().prop_map(Reconcile),
        2 => Just(ShowPods),
        2 => Just(ShowReports),
        6 => select(&[1, 6, 40, 200][..]).prop_map(Wait),
        10 => Just(PodsWork),
        4 => index().prop_map(PodWorks),
        1 => index().prop_map(PodVanishes),
        1 => index().prop_map(PodIsEvicted),
        1 => index().prop_map(PodHangs),
        2 => index().prop_map(PodLandsElsewhere),
        1 => index().prop_map(PodLosesItsLastStep),
        1 => (index(), prop::bool::ANY).prop_map(|(pod, replaces)| PodIsCopied { pod, replaces }),
        1 => index().prop_map(NodeIsReplaced),
        1 => index().prop_map(ReportIsDeleted),
        1 => index().prop_map(ToggleRefusal),
        3 => vec(fates, 1..5).prop_map(Requests),
        3 => index().prop_map(Restart),
        1 => index().prop_map(Cancel),
    ]
}
