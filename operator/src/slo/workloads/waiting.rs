//! One wait: when it ends, and which of its time counts.

use jiff::{SignedDuration, Timestamp};

use super::{
    facts::Why,
    members::{AsksForGpus, Members},
    meters::{Tenant, Wait},
};

/// Longer than a Job's longest pause before it replaces a pod.
const REPLACEMENT: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug)]
pub struct Waiting {
    wait: Wait,
    /// The creation or eviction that began it. The wait's own start moves past any preparation.
    origin: Timestamp,
    pub after: After,
    /// How many pods the workload had before an eviction.
    held: u32,
    /// The clock stands at this time, since the workload is not known to wait.
    stopped_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum After {
    Creation,
    /// All its pods were taken.
    Eviction,
    /// Some were, and its controller may do without them.
    LossOfPods,
}

/// What time alone can do to a wait.
pub enum Outlook {
    /// Only make it longer.
    Steady,
    Undecided,
    /// Its lost pods were never replaced, so it was no wait.
    Void,
}

impl Waiting {
    pub fn new(origin: Timestamp, after: After, held: u32) -> Self {
        Self { wait: Wait::new(origin), origin, after, held, stopped_at: None }
    }

    /// While its clock runs.
    pub fn wait(&self) -> Option<&Wait> {
        self.stopped_at.is_none().then_some(&self.wait)
    }

    /// When the whole gang was placed. With `certain`, only if nothing can take that back.
    pub fn placement(&self, members: &Members, asks: AsksForGpus<'_>, certain: Option<Timestamp>) -> Option<Timestamp> {
        let size = members.size(asks);
        let needed = match self.held {
            _ if self.after == After::Creation => size,
            0 => size.saturating_sub(members.top().map_or(0, |top| top.facts.finished)).max(1),
            held => size.min(held),
        };
        // The pods' own times are exact, so they get time to arrive.
        let by_queue = members.queue().and_then(|queue| queue.facts.placed).filter(|at| {
            (self.after == After::Creation || *at > self.origin) && certain.is_none_or(|certain| *at <= certain)
        });
        members.placed(needed, certain).into_iter().chain(by_queue).min()
    }

    /// Counts it as ended by that placement.
    pub fn end(mut self, at: Timestamp, members: &Members, tenant: &mut Tenant) {
        // Enough of its pods are left.
        if self.after == After::LossOfPods && at < self.origin {
            return;
        }
        self.skip_preparation(Some(at), members, tenant);
        let message = format!("It was placed after {}s.", self.wait.length(at).as_secs());
        tenant.scheduled(self.wait, at, &|| (members.name().to_owned(), Why::new("PlacedLate", &message)));
    }

    /// Counts the thresholds that it has passed by `until`.
    pub fn go_on(&mut self, until: Timestamp, members: &Members, tenant: &mut Tenant) {
        let until = self.stopped_at.map_or(until, |stopped| stopped.min(until));
        tenant.still_waiting(&mut self.wait, until, &|| (members.name().to_owned(), members.obstacle()));
    }

    /// Stops or starts its clock, by whether the workload is known to wait.
    pub fn review(
        &mut self,
        members: &Members,
        asks: AsksForGpus<'_>,
        certain: Timestamp,
        tenant: &mut Tenant,
    ) -> Outlook {
        let unconfirmed = self.placement(members, asks, None);
        let preparing = self.skip_preparation(None, members, tenant);
        let unreplaced = (self.after == After::LossOfPods && !members.is_queued()).then_some(self.origin);
        self.stopped_at = [unconfirmed, preparing, unreplaced].into_iter().flatten().min();
        match (unconfirmed, unreplaced) {
            (None, None) => Outlook::Steady,
            (None, Some(since)) if since + REPLACEMENT < certain => Outlook::Void,
            _ => Outlook::Undecided,
        }
    }

    /// Moves the start past a preparation that is over, or is by `placed`. Gives the start of one that goes on.
    fn skip_preparation(
        &mut self,
        placed: Option<Timestamp>,
        members: &Members,
        tenant: &mut Tenant,
    ) -> Option<Timestamp> {
        let (from, until) = members.preparation()?;
        let from = from.max(self.origin);
        let Some(until) = until.into_iter().chain(placed).min() else { return Some(from) };
        // A threshold that it passed before is dated by the old start, as a predecessor would have dated it.
        self.go_on(from, members, tenant);
        self.wait.began = self.wait.began.max(self.origin + until.duration_since(from));
        None
    }
}
