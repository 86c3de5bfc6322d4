//! Where one node stands among its peers, and what that does to its verdict.

use std::collections::BTreeSet;

use assay_crds::outcome::{Check, Figure, Outcome, Reason, Verdict};
use assay_report::{Label, Text};

use crate::{Judgement, judgement::passed_with_throttling_unknown};

/// How many outliers of one node are described.
const MAX_FINDINGS: usize = 16;

/// Where one node stands among its peers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// The limits that it missed, the gravest first.
    pub checks: Vec<Check>,
    /// What only warns.
    pub warnings: Vec<Text>,
    /// With how grave it is.
    failure: Option<(Outcome, f64)>,
    /// Why its speeds are not like those of its peers, whatever they are.
    doubt: Option<Outcome>,
    /// Why it has fewer peers than it might, for a node that lacks something to be held against.
    apart: Option<Outcome>,
    /// The verdict of a fabric check, which has none for a node alone.
    of_fabric: Option<Outcome>,
    of_pool: Option<OfPool>,
    had_peers: bool,
    pub(super) is_throttling_unknown: bool,
    /// The benchmarks and metrics by which it could have failed.
    judged: BTreeSet<(Label, Label)>,
    /// The benchmarks that must be held against something, and that no peer vouches for.
    needs_limit: Vec<Label>,
}

/// What the nodes of a comparison show together.
#[derive(Clone, Debug, PartialEq)]
enum OfPool {
    Fails(Outcome),
    /// It passes, if this reason is all that it had against it.
    Clears(Reason, Outcome),
}

impl Standing {
    pub(crate) fn failed_by_pool(failure: Outcome) -> Self {
        Self { of_pool: Some(OfPool::Fails(failure)), ..Self::default() }
    }

    pub(crate) fn cleared_by_pool(objection: Reason, pass: Outcome) -> Self {
        Self { of_pool: Some(OfPool::Clears(objection, pass)), ..Self::default() }
    }

    /// Whether it answers the very doubt that a node had alone.
    pub fn answers(&self, own: &Outcome) -> bool {
        match &self.of_pool {
            Some(OfPool::Fails(_)) => own.reason == Reason::TooNoisy,
            Some(OfPool::Clears(objection, _)) => own.reason == *objection,
            None => false,
        }
    }

    pub(crate) fn of_fabric(Judgement { outcome, checks, warnings, .. }: Judgement) -> Self {
        Self { checks, warnings, of_fabric: Some(outcome), ..Self::default() }
    }

    /// Brings the node's own verdict and figures up to date. An outlier fails; a node that lacked only something to be
    /// held against passes. Applying it again changes nothing.
    pub fn apply(&self, outcome: &mut Outcome, figures: &mut [Figure]) {
        for figure in figures.iter_mut() {
            figure.judged |= self.judged.contains(&(figure.benchmark.clone(), figure.metric.name.clone()));
        }
        match &self.of_pool {
            Some(OfPool::Fails(failure))
                if outcome.verdict != Verdict::Fail || outcome.reason == Reason::Regression =>
            {
                *outcome = failure.clone();
            }
            Some(OfPool::Clears(objection, pass)) if outcome.reason == *objection => *outcome = pass.clone(),
            _ => {}
        }
        let is_unjudged = outcome.reason == Reason::NothingJudged;
        if let Some(own) = self.of_fabric.as_ref().filter(|own| is_unjudged || own.verdict == Verdict::Fail) {
            *outcome = own.clone();
            return;
        }
        let has_limit = |name: &Label| figures.iter().any(|figure| figure.benchmark == *name && figure.judged);
        let is_graver = |failure: &Outcome| {
            outcome.verdict != Verdict::Fail || (outcome.reason.is_slowdown() && !failure.reason.is_slowdown())
        };
        if let Some((failure, _)) = self.failure.as_ref().filter(|(failure, _)| is_graver(failure)) {
            *outcome = failure.clone();
        } else if let Some(doubt) = self.doubt.as_ref().filter(|_| is_unjudged || outcome.verdict == Verdict::Pass) {
            *outcome = doubt.clone();
        } else if is_unjudged && !self.judged.is_empty() && self.needs_limit.iter().all(has_limit) {
            let message = format!("in line with its peers; metrics compared: {}", self.judged.len());
            *outcome = match self.is_throttling_unknown {
                true => passed_with_throttling_unknown(&message),
                false => Outcome::pass(Reason::Passed, message),
            };
        } else if let Some(apart) = self.apart.as_ref().filter(|_| is_unjudged) {
            *outcome = apart.clone();
        }
    }

    /// Notes that a metric had peers, and whether it could have failed by them.
    pub(super) fn compared(&mut self, benchmark: &Label, metric: &Label, could_fail: bool) {
        self.had_peers = true;
        self.judged.extend(could_fail.then(|| (benchmark.clone(), metric.clone())));
    }

    /// `gravity` is the distance from the peers, as a share; infinite for a fault of the hardware.
    pub(super) fn miss(&mut self, fails: bool, check: Check, failure: Outcome, gravity: f64) {
        if !fails {
            return self.warn(failure.message);
        }
        if self.failure.as_ref().is_none_or(|(_, gravest)| gravity > *gravest) {
            self.checks.insert(0, check);
            self.failure = Some((failure, gravity));
        } else {
            self.checks.push(check);
        }
        self.checks.truncate(MAX_FINDINGS);
    }

    pub(super) fn warn(&mut self, warning: Text) {
        if self.warnings.len() < MAX_FINDINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(super) fn doubt(&mut self, doubt: Outcome) {
        self.doubt = Some(doubt);
    }

    pub(super) fn set_apart(&mut self, why: Outcome) {
        self.warn(why.message.clone());
        self.apart = Some(why);
    }

    /// `None` if nothing was found out.
    pub(super) fn finish(self, needs_limit: &[Label]) -> Option<Self> {
        let is_open = |name: &&Label| !self.judged.iter().any(|(benchmark, _)| benchmark == *name);
        let needs_limit = needs_limit.iter().filter(is_open).cloned().collect();
        (self != Self::default()).then_some(Self { needs_limit, ..self })
    }
}

#[cfg(test)]
mod tests {
    use assay_crds::outcome::{CheckKind, Reason::*};
    use assay_report::hardware::LinkFigure;

    use super::*;
    use crate::links::Shortfall;

    fn missed(gravities: &[(Reason, f64)]) -> Standing {
        let mut standing = Standing::default();
        let check = Shortfall { gpu: 0, figure: LinkFigure::PcieWidth, own: 8, wanted: 16 }.check(CheckKind::Peers);
        for (at, (reason, gravity)) in gravities.iter().enumerate() {
            standing.miss(true, check.clone(), Outcome::fail(*reason, at.to_string()), *gravity);
        }
        standing
    }

    fn applied(standing: &Standing, mut own: Outcome) -> Outcome {
        standing.apply(&mut own, &mut []);
        own
    }

    #[test]
    fn the_gravest_miss_is_told_and_replaces_only_a_lesser_failure() {
        let slow = missed(&[(Outlier, 0.2), (Outlier, 0.5), (Outlier, 0.5), (Outlier, 0.3)]);
        assert_eq!(applied(&slow, Outcome::pass(Passed, "")).message, "1");
        let narrow = missed(&[(LinkDegraded, f64::INFINITY)]);
        let beside = |standing, own| applied(standing, Outcome::fail(own, "")).reason;
        assert_eq!([beside(&slow, BelowFloor), beside(&narrow, BelowFloor)], [BelowFloor, LinkDegraded]);
        assert_eq!(beside(&narrow, WrongResult), WrongResult);
    }

    #[test]
    fn a_doubt_takes_a_pass_and_leaves_a_failure() {
        let mut standing = Standing::default();
        standing.doubt(Outcome::no_verdict(PowerLimited, ""));
        let own = [Outcome::pass(Passed, ""), Outcome::fail(BelowFloor, "")];
        assert_eq!(own.map(|own| applied(&standing, own).reason), [PowerLimited, BelowFloor]);
    }

    #[test]
    fn the_pool_replaces_only_what_it_answers() {
        let fails = Standing::failed_by_pool(Outcome::fail(Regression, "of all"));
        let message = |own| applied(&fails, Outcome::fail(own, "its own")).message;
        assert_eq!([message(Regression), message(WrongResult)], ["of all", "its own"]);
        let clears = Standing::cleared_by_pool(TooNoisy, Outcome::pass(Passed, ""));
        let [noisy, lost] = [TooNoisy, PodLost].map(|reason| Outcome::no_verdict(reason, ""));
        assert!(fails.answers(&noisy) && clears.answers(&noisy) && !fails.answers(&lost) && !clears.answers(&lost));
        assert_eq!([noisy, lost].map(|own| applied(&clears, own).reason), [Passed, PodLost]);
    }

    #[test]
    fn warnings_are_distinct_and_few() {
        let mut standing = Standing::default();
        (0..80).for_each(|at| standing.warn((at / 2).to_string().into()));
        assert_eq!((standing.warnings.len(), &*standing.warnings[1]), (MAX_FINDINGS, "1"));
    }
}
