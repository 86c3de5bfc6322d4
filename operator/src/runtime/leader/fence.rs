//! Refuses a replica's writes unless it has renewed the Lease in time.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use axum::http::Request;
use kube::client::Body;
use tower::{BoxError, filter::Predicate};

/// By both clocks: the monotonic one stands still while a machine is suspended, and the wall clock can be set back.
#[derive(Clone, Copy)]
pub struct Moment(Instant, SystemTime);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }
}

enum State {
    Closed,
    OpenUntil(Moment),
    AlwaysOpen,
}

#[derive(Clone)]
pub struct Fence(Arc<Mutex<State>>);

impl Fence {
    /// With no election, the one replica always leads.
    pub fn new(by_election: bool) -> Self {
        Self(Arc::new(Mutex::new(if by_election { State::Closed } else { State::AlwaysOpen })))
    }

    pub fn is_open(&self) -> bool {
        self.is_open_at(Moment::now())
    }

    pub(super) fn open(&self, from: Moment, duration: Duration) {
        *self.state() = State::OpenUntil(Moment(from.0 + duration, from.1 + duration));
    }

    pub(super) fn close(&self) {
        *self.state() = State::Closed;
    }

    fn is_open_at(&self, now: Moment) -> bool {
        match *self.state() {
            State::Closed => false,
            State::OpenUntil(end) => now.0 < end.0 && now.1 < end.1,
            State::AlwaysOpen => true,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A write that was already on its way is not stopped here. The resourceVersion or UID that it carries stops that one.
impl Predicate<Request<Body>> for Fence {
    type Request = Request<Body>;

    fn check(&mut self, request: Request<Body>) -> Result<Request<Body>, BoxError> {
        if request.method().is_safe() || self.is_open() {
            Ok(request)
        } else {
            Err("not writing, since this replica has not renewed the Lease in time".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPEN_FOR: Duration = Duration::from_secs(600);

    fn passes(fence: &Fence) -> [bool; 5] {
        let request = |method| Request::builder().method(method).body(Body::empty()).unwrap();
        ["GET", "POST", "PUT", "PATCH", "DELETE"].map(|method| fence.clone().check(request(method)).is_ok())
    }

    #[test]
    fn only_reads_pass_a_closed_fence() {
        let fence = Fence::new(true);
        let reads = [true, false, false, false, false];
        assert_eq!(passes(&fence), reads);
        fence.open(Moment::now(), OPEN_FOR);
        assert_eq!(passes(&fence), [true; 5]);
        fence.close();
        assert_eq!(passes(&fence), reads);
        assert_eq!(passes(&Fence::new(false)), [true; 5]);
    }

    #[test]
    fn it_closes_by_either_clock() {
        let fence = Fence::new(true);
        let start = Moment::now();
        fence.open(start, OPEN_FOR);
        assert!(fence.is_open_at(Moment(start.0 + OPEN_FOR / 2, start.1 + OPEN_FOR / 2)));
        assert!(!fence.is_open_at(Moment(start.0 + OPEN_FOR, start.1)));
        assert!(!fence.is_open_at(Moment(start.0, start.1 + OPEN_FOR)));
    }
}
