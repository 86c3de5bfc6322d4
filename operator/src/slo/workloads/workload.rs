//! Follows one workload from its creation to its end.
//!
//! ```text
//! Waiting --whole gang placed--> Running --outcome, or deleted--> Ended
//!    ^------------evicted-----------'
//! ```

use std::sync::Arc;

use assay_crds::tenant_slo::{EvictionCause, FailureCause};
use jiff::{SignedDuration, Timestamp};

use super::{
    facts::{End, Eviction, Hold, Outcome, Role, Why},
    members::{AsksForGpus, Member, Members, WaitRole},
    meters::{Tenant, Wait},
    waiting::{After, Outlook, Waiting},
};

/// Pods that were made later than this after their workload may not be its first.
const FIRST_PODS: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: Timestamp,
    /// The watches have brought all news up to this time.
    pub certain: Timestamp,
    /// Every pod since this time has been seen.
    pub watched_since: Timestamp,
    /// No watch is broken, so an owner that has not been seen asks for no GPU.
    pub sees_every_kind: bool,
}

#[derive(Debug, Default)]
pub struct Workload {
    pub members: Members,
    /// Whether its members have changed since the last step, or time alone may change what they say.
    pub is_unsettled: bool,
    state: State,
    was_placed: bool,
    /// The worst so far.
    eviction: Option<(EvictionCause, Arc<Why>)>,
    /// Whether an eviction can have gone unseen.
    has_gaps: bool,
    /// From the newest pod that went wrong, kept after that pod is deleted.
    failure: Option<(Timestamp, FailureCause)>,
    ending: Option<Ending>,
    /// That of the clock at its last step.
    watched_since: Option<Timestamp>,
}

/// An end is counted once the last news of its pods is in, which holds the cause.
#[derive(Clone, Copy, Debug)]
struct Ending {
    at: Timestamp,
    noticed: Timestamp,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    NoGpus,
    Waiting(Box<Waiting>),
    Running,
    Deactivated,
    Ended,
}

impl State {
    fn waiting(origin: Timestamp, after: After, held: u32) -> Self {
        Self::Waiting(Box::new(Waiting::new(origin, after, held)))
    }
}

impl Workload {
    /// The wait in progress.
    pub fn wait(&self) -> Option<&Wait> {
        if let State::Waiting(waiting) = &self.state { waiting.wait() } else { None }
    }

    /// Whether a claim that turns out to be for GPUs could change it.
    pub fn lacks_gpus(&self) -> bool {
        matches!(self.state, State::NoGpus | State::Waiting(_))
            && self.members.all().flat_map(|it| &it.facts.gang).any(|set| set.gpus == 0)
    }

    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// The pod whose replacement would go on with this wait.
    pub fn rejected_pod(&self) -> Option<&Member> {
        let is_open = matches!(self.state, State::NoGpus | State::Waiting(_)) && self.members.is_lone_pod();
        is_open.then(|| self.members.rejected())?
    }

    /// Counts what is certain to have happened.
    pub fn advance(&mut self, clock: Clock, asks: AsksForGpus<'_>, tenant: &mut Tenant) {
        if std::mem::take(&mut self.is_unsettled) {
            self.take_in(clock, asks, tenant);
        }
        self.watched_since = Some(clock.watched_since);
        self.let_wait(clock.certain, tenant);
    }

    fn take_in(&mut self, clock: Clock, asks: AsksForGpus<'_>, tenant: &mut Tenant) {
        self.note_pods(asks);
        let evictions = self.take_evictions();
        if matches!(self.state, State::NoGpus) {
            if !self.members.all().flat_map(|member| &member.facts.gang).any(asks) {
                return;
            }
            self.begin(clock, &evictions);
        }
        if matches!(self.state, State::Ended) {
            return;
        }
        let end = self.members.end();
        for (eviction, after) in evictions {
            if end.as_ref().is_none_or(|end| eviction.at <= end.at) {
                self.place(asks, None, eviction.at, tenant);
                self.evict(eviction, after, tenant);
            }
        }
        self.follow_activation(clock);
        self.place(asks, Some(clock.certain), Timestamp::MAX, tenant);
        if self.watched_since != Some(clock.watched_since) {
            self.catch_up(end.as_ref());
        }
        self.review_wait(asks, clock, tenant);
        let noticed = |at: Timestamp| self.ending.filter(|it| it.at == at).map_or(clock.now, |it| it.noticed);
        self.ending = end.as_ref().map(|end| Ending { at: end.at, noticed: noticed(end.at) });
        match end {
            Some(end) if self.ending.is_some_and(|it| it.noticed <= clock.certain) => self.finish(&end, asks, tenant),
            _ => self.is_unsettled |= self.is_ending(),
        }
    }

    fn note_pods(&mut self, asks: AsksForGpus<'_>) {
        for member in self.members.0.values_mut() {
            let Some(pod) = member.facts.pod() else { continue };
            // Among pods of the same age, one that names a cause outranks one that only failed.
            let own = pod.failure.map(|cause| (member.facts.created, cause));
            self.failure =
                self.failure.into_iter().chain(own).max_by_key(|(at, cause)| (*at, *cause != FailureCause::Other));
            self.has_gaps |= pod.is_evicted_silently && member.deleted.is_some() && pod.phase.ended().is_none();
            // A pod's claim is deleted when the pod ends.
            member.holds_gpus = member.holds_gpus || member.facts.gang.iter().any(asks);
        }
    }

    /// Oldest first. A queue evicts by suspending, so there a suspension is not a second eviction.
    fn take_evictions(&mut self) -> Vec<(Eviction, After)> {
        let has_queue = self.members.queue().is_some();
        let mut all = Vec::new();
        for member in self.members.0.values_mut() {
            let evictions = std::mem::take(&mut member.evictions).into_iter();
            match member.facts.role {
                Role::Pod(_) => all.extend(evictions.map(|eviction| (eviction, After::LossOfPods))),
                Role::Queue(_) => all.extend(evictions.map(|eviction| (eviction, After::Eviction))),
                _ if member.depth == 0 && !has_queue => {
                    all.extend(evictions.map(|eviction| (eviction, After::Eviction)))
                }
                _ => {}
            }
        }
        all.sort_by_key(|(eviction, after)| (eviction.at, *after != After::Eviction));
        all
    }

    /// One that had run before it was first seen ended its first wait then, and a predecessor may have counted that.
    fn begin(&mut self, clock: Clock, evictions: &[(Eviction, After)]) {
        let members = &self.members;
        let created = members.created();
        let is_old = created < clock.watched_since;
        let was_suspended = members.queue().is_none() && evictions.iter().any(|(_, after)| *after == After::Eviction);
        let has_run = is_old && (was_suspended || members.all().any(|member| member.had_run));
        let has_later_pods = members.pods().any(|(pod, _)| pod.facts.created > created + FIRST_PODS);
        self.has_gaps |= is_old && members.queue().is_none() && (has_run || has_later_pods);
        self.was_placed = has_run;
        self.state = if has_run { State::Running } else { State::waiting(created, After::Creation, 0) };
    }

    /// Ends the wait if the gang was placed by `latest`.
    fn place(&mut self, asks: AsksForGpus<'_>, certain: Option<Timestamp>, latest: Timestamp, tenant: &mut Tenant) {
        let State::Waiting(waiting) = &self.state else { return };
        let Some(at) = waiting.placement(&self.members, asks, certain).filter(|at| *at <= latest) else { return };
        if let State::Waiting(waiting) = std::mem::replace(&mut self.state, State::Running) {
            waiting.end(at, &self.members, tenant);
        }
        self.was_placed = true;
        for member in self.members.0.values_mut() {
            if member.wait_role == WaitRole::Fresh && member.facts.placed.is_some_and(|placed| placed <= at) {
                member.wait_role = WaitRole::Counted;
            }
        }
    }

    fn evict(&mut self, Eviction { at, cause, why }: Eviction, after: After, tenant: &mut Tenant) {
        let is_running = matches!(self.state, State::Running);
        let held = self.members.exclude_evicted(at, after == After::Eviction);
        // The pods of a gang go one by one, and that is one eviction. Only a queue can evict what does not run.
        let queue = self.members.queue().filter(|_| after == After::Eviction);
        if is_running || queue.is_some() {
            tenant.evicted(at, cause);
            if self.eviction.as_ref().is_none_or(|(worst, _)| cause < *worst) {
                self.eviction = Some((cause, why));
            }
        }
        match &mut self.state {
            State::Running if cause != EvictionCause::Deactivation && !self.members.is_lone_pod() => {
                self.state = State::waiting(at, after, held);
            }
            State::Waiting(waiting) if waiting.after == After::LossOfPods => waiting.after = after,
            _ => {}
        }
    }

    fn follow_activation(&mut self, clock: Clock) {
        let is_deactivated = self.members.queue().is_some_and(|queue| queue.facts.hold == Some(Hold::Deactivated));
        if is_deactivated {
            self.state = State::Deactivated;
        } else if matches!(self.state, State::Deactivated) {
            self.state = State::waiting(clock.now, After::Eviction, 0);
        }
    }

    /// It may have been placed while no watch ran, by pods that have gone since. Nothing is known of such a wait.
    fn catch_up(&mut self, end: Option<&End>) {
        let State::Waiting(waiting) = &self.state else { return };
        let has_run = waiting.after == After::Creation && self.members.all().any(|member| member.facts.has_run);
        let has_completed = end.is_some_and(|end| end.outcome == Outcome::Complete);
        if has_completed || (has_run && self.watched_since.is_some()) {
            self.state = State::Running;
            self.has_gaps |= self.members.queue().is_none();
        }
    }

    fn review_wait(&mut self, asks: AsksForGpus<'_>, clock: Clock, tenant: &mut Tenant) {
        let State::Waiting(waiting) = &mut self.state else { return };
        match waiting.review(&self.members, asks, clock.certain, tenant) {
            Outlook::Steady => {}
            Outlook::Undecided => self.is_unsettled = true,
            Outlook::Void => self.state = State::Running,
        }
    }

    /// One that is withdrawn within the threshold is neither good nor bad.
    fn let_wait(&mut self, certain: Timestamp, tenant: &mut Tenant) {
        if let State::Waiting(waiting) = &mut self.state {
            waiting.go_on(self.ending.map_or(certain, |ending| ending.at.min(certain)), &self.members, tenant);
        }
    }

    fn finish(&mut self, end: &End, asks: AsksForGpus<'_>, tenant: &mut Tenant) {
        self.place(asks, None, end.at, tenant);
        self.let_wait(end.at, tenant);
        self.state = State::Ended;
        self.ending = None;
        let name = self.members.name();
        let by_pods = self.failure.map(|(_, cause)| cause);
        let result = match end.outcome {
            Outcome::Complete => Some(None),
            Outcome::PastDeadline => Some(Some(FailureCause::Deadline)),
            Outcome::Failed => Some(by_pods.or(Some(FailureCause::Other))),
            Outcome::Aborted => by_pods.map(Some),
            Outcome::Withdrawn => None,
        };
        if let Some(failure) = result {
            tenant.job_ended(end.at, failure, &|| (name.to_owned(), end.why.clone()));
        }
        let remembered =
            self.members.all().filter_map(|it| if let Role::Queue(worst) = it.facts.role { worst } else { None });
        let worst = remembered.chain(self.eviction.as_ref().map(|(cause, _)| *cause)).min();
        let why = self.eviction.take().map(|(_, why)| why).unwrap_or_default();
        let has_run = self.was_placed || end.outcome == Outcome::Complete;
        if worst.is_some() || (has_run && !self.has_gaps) {
            tenant.workload_ended(end.at, worst, &|| (name.to_owned(), Why::clone(&why)));
        }
    }
}
