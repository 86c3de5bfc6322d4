//! A node's recorded verdict. A failure is remembered with its limits, and only a later Pass that meets them clears it.

mod clearing;
mod failure;
#[cfg(test)]
mod tests;

use assay_crds::{
    benchmark_report::Evidence,
    criteria::Scoring,
    node_verdict::{NodeHealth, Origin},
    outcome::{Figure, Outcome, Verdict},
};
use assay_report::{Report, plan::Plan};

/// A Pass or a Fail of a run that speaks for the node.
pub struct Measurement<'a> {
    pub node_uid: &'a str,
    pub origin: Origin,
    pub outcome: &'a Outcome,
    pub figures: &'a [Figure],
    /// What the run asked of the node. Its allocation is how many GPUs the node had, or should have had.
    pub plan: &'a Plan,
    pub scoring: Option<&'a Scoring>,
    /// Needed for a Fail, and for a Pass that is to clear one.
    pub evidence: Option<&'a Evidence>,
}

impl Measurement<'_> {
    fn reports(&self) -> impl Iterator<Item = &Report> {
        self.evidence.into_iter().flat_map(Evidence::reports)
    }

    fn gpus(&self) -> u16 {
        self.plan.allocation.unwrap_or_default().count
    }
}

/// The node's record after a measurement. Measurements may come in any order, and more than once.
pub fn record_measurement(previous: Option<NodeHealth>, new: &Measurement<'_>) -> NodeHealth {
    let own = NodeHealth {
        node_uid: new.node_uid.into(),
        outcome: new.outcome.clone(),
        latest: new.origin.clone(),
        figures: new.figures.to_vec(),
        failures: Vec::new(),
    };
    let mut health = match previous.filter(|previous| previous.node_uid == new.node_uid) {
        Some(previous) if previous.latest.at > new.origin.at => previous,
        Some(previous) => NodeHealth { failures: previous.failures, ..own },
        None => own,
    };
    match new.outcome.verdict {
        Verdict::Fail => failure::add(&mut health.failures, failure::of(new)),
        Verdict::Pass => health.failures.retain(|failure| !clearing::clears(new, failure)),
        Verdict::NoVerdict => {}
    }
    if let Some(failure) = health.failures.iter().max_by_key(|failure| &failure.origin.at) {
        let stands = format!("the failure in run {} stands until the node meets the same limits:", failure.origin.run);
        let message = format!("{stands} {}", failure.outcome.message).into();
        let is_latest = failure.origin == health.latest;
        health.outcome =
            if is_latest { failure.outcome.clone() } else { Outcome { message, ..failure.outcome.clone() } };
    } else if health.outcome.verdict == Verdict::Fail {
        health.outcome = new.outcome.clone();
    }
    health
}
