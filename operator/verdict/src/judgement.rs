//! What judging one node comes to, whether alone, against a baseline or in pairs.

use assay_crds::outcome::{Changes, Check, Figure, Outcome, PairedSummary, Reason, Scorecard};
use assay_report::{Backend, Report, Text};

use crate::validity;

pub const ON_FALLBACK: &str = "The CPU stood in: this says nothing of any GPU.";
pub const THROTTLING_UNKNOWN: &str = "It is not known whether the GPUs throttled, so this vouches for no node.";

/// A node's verdict, and what it rests on.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub outcome: Outcome,
    /// Whether something stayed in doubt, which a Fail would otherwise hide.
    pub incomplete: bool,
    /// `Fallback` if the CPU stood in for any step.
    pub backend: Option<Backend>,
    /// Those that missed their limit come first.
    pub checks: Vec<Check>,
    pub figures: Vec<Figure>,
    pub scorecard: Option<Scorecard>,
    /// Against a baseline, or between the sides of a comparison.
    pub changes: Option<Changes>,
    /// What the node adds to a comparison on many.
    pub paired: Option<PairedSummary>,
    /// What deserves attention but decides nothing.
    pub warnings: Vec<Text>,
}

impl From<Outcome> for Judgement {
    /// A verdict that was reached before any number was judged.
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            incomplete: false,
            backend: None,
            checks: Vec::new(),
            figures: Vec::new(),
            scorecard: None,
            changes: None,
            paired: None,
            warnings: Vec::new(),
        }
    }
}

impl Judgement {
    /// Makes a Pass say so, if it rests on speeds that may have been throttled.
    pub(crate) fn noting_unknown_throttling<'a>(mut self, reports: impl IntoIterator<Item = &'a Report>) -> Self {
        if self.outcome.reason == Reason::Passed && validity::rests_on_unknown_throttling(reports) {
            self.outcome = passed_with_throttling_unknown(&self.outcome.message);
        }
        self
    }
}

pub fn passed_with_throttling_unknown(tally: &str) -> Outcome {
    Outcome::pass(Reason::PassedThrottlingUnknown, format!("{tally}. {THROTTLING_UNKNOWN}"))
}

/// The first failure, which says how many others there are.
pub fn first_of(mut failures: impl Iterator<Item = Outcome>) -> Option<Outcome> {
    let first = failures.next()?;
    Some(match failures.count() {
        0 => first,
        more => Outcome { message: format!("{} The report has {more} more.", first.message).into(), ..first },
    })
}

/// A Pass, which says so where it measured no GPU.
pub fn passed(backend: Option<Backend>, tally: &str) -> Outcome {
    match backend {
        Some(Backend::Fallback) => Outcome::pass(Reason::PassedOnFallback, format!("{tally}. {ON_FALLBACK}")),
        _ => Outcome::pass(Reason::Passed, tally),
    }
}
