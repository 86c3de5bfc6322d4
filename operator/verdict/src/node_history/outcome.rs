//! A record's outcome: its gravest failure, else why it has no Pass, else its Pass.

use std::cmp::Reverse;

use assay_crds::{
    node_verdict::{Failure, NodeHealth},
    outcome::{Outcome, Reason, Verdict},
};

use super::what_clears;

/// `otherwise` is the outcome if the record has no failure and no Pass, standing or lost.
pub fn conclude(mut health: NodeHealth, node: &str, otherwise: Option<Outcome>) -> NodeHealth {
    let pass = take_pass(&mut health);
    let gravest = health
        .failures
        .iter()
        .min_by_key(|failure| (failure.outcome.reason.gravity(), !failure.held, Reverse(&failure.origin.at)));
    if let Some(failure) = gravest {
        health.outcome = standing(failure, &health, node);
        health.overruled_pass = pass;
    } else if let Some(lost) = &health.lost_pass {
        let message = format!("the node has no Pass since run {}: {}", lost.origin.run, lost.outcome.message);
        health.outcome = Outcome::no_verdict(lost.outcome.reason, message);
    } else if let Some(outcome) = pass.or(otherwise) {
        health.outcome = outcome;
    }
    health
}

/// Takes the record's Pass out of it, whether that is its outcome or is overruled.
pub fn take_pass(health: &mut NodeHealth) -> Option<Outcome> {
    let own = (health.outcome.verdict == Verdict::Pass).then(|| std::mem::replace(&mut health.outcome, unmeasured()));
    health.overruled_pass.take().or(own)
}

pub fn unmeasured() -> Outcome {
    Outcome::no_verdict(Reason::NotMeasured, "the node has not passed yet.")
}

/// The outcome, if it is that of a measurement with no limit.
pub fn unjudged(outcome: &Outcome) -> Option<Outcome> {
    (outcome.reason == Reason::NothingJudged).then(|| outcome.clone())
}

fn standing(failure: &Failure, health: &NodeHealth, node: &str) -> Outcome {
    let Outcome { reason, message, .. } = &failure.outcome;
    let until = what_clears(failure, node);
    let message = match health.latest.as_ref() == Some(&failure.origin) {
        true if reason.is_intermittent() => format!("{message} It stands until {until}."),
        true => message.to_string(),
        false => format!("the failure in run {} stands until {until}. It was: {message}", failure.origin.run),
    };
    Outcome::fail(*reason, message)
}
