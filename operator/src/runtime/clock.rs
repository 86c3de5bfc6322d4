//! Deadlines. Deciding code works in wall-clock times, which can be stored and compared in a test.

use std::time::Duration;

use jiff::Timestamp;
use kube::runtime::controller::Action;

pub fn after(start: Timestamp, duration: Duration) -> Timestamp {
    start.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// The next reconcile is due at `wake`, or at a change before that.
pub fn requeue_at(wake: Option<Timestamp>) -> Action {
    let wait = |wake: Timestamp| Duration::try_from(wake.duration_since(Timestamp::now())).unwrap_or_default();
    wake.map_or(Action::await_change(), |wake| Action::requeue(wait(wake)))
}
