//! A node's recorded verdict and history. A failure is remembered with its limits, and only a later Pass that meets them
//! clears it.
//!
//! ```text
//!               ┌─ identity ─── which machine and cards it is, and what changed
//! Observation ──┼─ timeline ─── the bounded list of measurements and events      ──> NodeHealth ──> trend, fleet
//!               ├─ failure ──── what a Fail or a breakdown leaves, with incidents
//!               └─ clearing ─── what a Pass takes away
//! ```

mod cards;
mod clearing;
mod fabric;
mod failure;
pub mod fleet;
mod identity;
mod incidents;
#[cfg(test)]
mod life_tests;
mod outcome;
#[cfg(test)]
mod tests;
mod timeline;
pub mod trend;

use assay_crds::{
    benchmark_report::Evidence,
    criteria::Scoring,
    node_verdict::{Card, Event, EventKind, NodeHealth, Origin, RunSettings},
    outcome::{Figure, Outcome, Reason, Verdict},
};
use assay_report::{Report, plan::Plan};
pub use clearing::what_clears;
pub use identity::{Node, mark_deleted, rejoin};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::SignedDuration};

use crate::breakdown;

/// For how long a breakdown makes the next one a repeat.
pub const BREAKDOWN_MEMORY: SignedDuration = SignedDuration::from_hours(30 * 24);
/// As many as a NodeVerdict holds.
const MAX_BREAKDOWNS: usize = 16;
const MAX_PLANS: usize = 8;

/// What a run that records verdicts found on a node. A NoVerdict other than `NothingJudged` takes the node's Pass.
pub struct Observation<'a> {
    pub node: Node<'a>,
    pub origin: Origin,
    pub outcome: &'a Outcome,
    pub figures: &'a [Figure],
    /// What the run asked of the node. Its allocation is how many GPUs the node had, or should have had.
    pub plan: &'a Plan,
    pub scoring: Option<&'a Scoring>,
    pub settings: RunSettings,
    pub evidence: Option<&'a Evidence>,
    /// A schedule's clock or idle trigger made the run.
    pub is_routine: bool,
    pub is_breakdown: bool,
    /// The records of other nodes that had any of its cards.
    pub relatives: &'a [NodeHealth],
}

impl Observation<'_> {
    fn reports(&self) -> impl Iterator<Item = &Report> {
        self.evidence.into_iter().flat_map(Evidence::reports)
    }

    fn gpus(&self) -> u16 {
        self.plan.allocation.unwrap_or_default().count
    }

    fn cards(&self) -> Vec<Card> {
        self.evidence.into_iter().flat_map(Evidence::gpus).map(Card::from).collect()
    }
}

/// The node's record after an observation. Observations may come in any order, and more than once.
pub fn record(previous: Option<NodeHealth>, new: &Observation<'_>) -> NodeHealth {
    let at = &new.origin.at;
    let mut health = identity::own_record(previous, new);
    health.recorded_since = health.recorded_since.take().map(|since| since.min(at.clone()));
    if new.plan.fabric.is_some() {
        return fabric::record(health, new);
    }
    let seen = timeline::verdict_of(&health.history, &new.origin);
    if timeline::is_latest(&health, at) {
        identity::update_machine(&mut health, new);
    }
    timeline::add_measurement(&mut health.history, new);
    note_plans(&mut health, new);
    let is_forgiven = health.released_at.as_ref().is_some_and(|released| at <= released);
    if new.is_breakdown && seen.is_none() && !is_forgiven {
        note_breakdown(&mut health, at);
    }
    let pass = match new.outcome.verdict {
        Verdict::Pass => note_pass(&mut health, new),
        Verdict::NoVerdict if new.outcome.reason == Reason::NothingJudged => note_pass(&mut health, new),
        _ if is_forgiven => None,
        Verdict::Fail => {
            note_fail(&mut health, new, seen == Some(Verdict::Fail));
            None
        }
        Verdict::NoVerdict => {
            note_doubt(&mut health, new);
            None
        }
    };
    outcome::conclude(health, new.node.name, pass.or_else(|| outcome::unjudged(new.outcome)))
}

/// The record once a person has released the node. Nothing that was found after `at` is cleared.
pub fn release(previous: Option<NodeHealth>, node: Node<'_>, at: &Time, by: &str, why: &str) -> NodeHealth {
    let mut health = previous.unwrap_or_else(|| identity::new_record(node));
    if health.released_at.as_ref().is_some_and(|released| released >= at) {
        return health;
    }
    health.released_at = Some(at.clone());
    let cleared = health.failures.extract_if(.., |failure| failure.origin.at <= *at);
    let cleared = cleared.chain(health.lost_pass.take_if(|lost| lost.origin.at <= *at));
    let reasons: Vec<String> = cleared.map(|failure| failure.outcome.reason.to_string()).collect();
    let what = if reasons.is_empty() { "no failure".to_owned() } else { reasons.join(", ") };
    health.breakdowns.retain(|breakdown| breakdown > at);
    let event = Event::new(at, EventKind::Released, format!("released from {what}: {why}"));
    timeline::add_event(&mut health.history, Event { by: Some(by.into()), ..event });
    let message = format!("{by} released the node, and it has not passed since: {why}");
    outcome::conclude(health, node.name, Some(Outcome::no_verdict(Reason::Released, message)))
}

/// Gives the node's outcome, should no failure stand and no later Pass be known. A run that held the node against no
/// limit of its own is a Pass only if it meets those of a failure.
fn note_pass(health: &mut NodeHealth, new: &Observation<'_>) -> Option<Outcome> {
    let cleared: Vec<_> = health.failures.extract_if(.., |failure| clearing::clears(new, failure)).collect();
    for failure in &cleared {
        let message = format!("run {} cleared {}: {}", new.origin.run, failure.outcome.reason, failure.outcome.message);
        let event = Event::new(&new.origin.at, EventKind::Cleared, message);
        timeline::add_event(&mut health.history, Event { gpus: failure::indexes(failure), ..event });
    }
    health.lost_pass.take_if(|lost| lost.origin.at < new.origin.at);
    let pass = match new.outcome.verdict {
        Verdict::Pass => new.outcome.clone(),
        _ if cleared.is_empty() => return None,
        _ if cleared.iter().all(|failure| failure.checks.is_empty()) => Outcome::pass(
            Reason::PassedWithoutSpeed,
            "what failed before ran cleanly; no speed was held against a limit",
        ),
        _ => Outcome::pass(Reason::Passed, "it meets the limits that it had missed"),
    };
    if note_latest(health, new) && health.lost_pass.is_none() {
        health.overruled_pass = Some(pass.clone());
    }
    Some(pass)
}

/// One that was `seen` before can gain what its peers showed, and does not come back once it is cleared.
fn note_fail(health: &mut NodeHealth, new: &Observation<'_>, seen: bool) {
    let is_standing = health.failures.iter().any(|failure| failure.origin == new.origin);
    if seen && !is_standing {
        return;
    }
    let mut failure = failure::of(new);
    if !is_standing {
        incidents::count(health, &mut failure);
    }
    let event =
        Event::new(&new.origin.at, EventKind::Failed, format!("{}: {}", new.outcome.reason, new.outcome.message));
    let event = Event { gpus: failure::indexes(&failure), ..event };
    if failure::add(&mut health.failures, failure) {
        timeline::add_event(&mut health.history, event);
    }
    health.lost_pass.take_if(|lost| lost.origin.at <= new.origin.at);
    note_latest(health, new);
}

fn note_doubt(health: &mut NodeHealth, new: &Observation<'_>) {
    let is_overtaken = |origin: &Origin| origin.at > new.origin.at || *origin == new.origin;
    if health.latest.iter().chain(health.lost_pass.iter().map(|lost| &lost.origin)).any(is_overtaken) {
        return;
    }
    let mut lost = failure::of(new);
    match health.lost_pass.take() {
        Some(earlier) => {
            lost.since = Some(earlier.first_seen().clone());
            lost.recurrences = earlier.recurrences + 1;
        }
        None => {
            let message = format!("{}: {}", new.outcome.reason, new.outcome.message);
            timeline::add_event(&mut health.history, Event::new(&new.origin.at, EventKind::LostPass, message));
        }
    }
    health.lost_pass = Some(lost);
    outcome::take_pass(health);
}

/// Says whether this is the latest Pass or Fail, which takes the place of the Pass before it.
fn note_latest(health: &mut NodeHealth, new: &Observation<'_>) -> bool {
    let is_latest = health.latest.as_ref().is_none_or(|latest| latest.at <= new.origin.at);
    if is_latest {
        health.latest = Some(new.origin.clone());
        health.figures = new.figures.to_vec();
        outcome::take_pass(health);
    }
    is_latest
}

fn note_breakdown(health: &mut NodeHealth, at: &Time) {
    health.breakdowns.retain(|earlier| at.0.duration_since(earlier.0) < BREAKDOWN_MEMORY);
    health.breakdowns.push(at.clone());
    health.breakdowns.sort();
    health.breakdowns.drain(..health.breakdowns.len().saturating_sub(MAX_BREAKDOWNS));
}

fn note_plans(health: &mut NodeHealth, new: &Observation<'_>) {
    for plan in new.evidence.into_iter().flat_map(breakdown::completed_plans) {
        health.completed_plans.retain(|known| *known != plan);
        health.completed_plans.push(plan);
    }
    health.completed_plans.drain(..health.completed_plans.len().saturating_sub(MAX_PLANS));
}
