//! Whether to claim the Lease. A holder's silence is timed by this replica's own clock, never by the Lease's timestamps.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::api::ObjectMeta;

#[derive(Debug, PartialEq)]
pub enum Decision {
    Wait,
    /// Write this. It has the resourceVersion that was read, so of two claims only one succeeds.
    Claim(Box<Lease>),
}

pub struct Candidate {
    identity: String,
    name: String,
    seconds: u16,
    has_led: bool,
    /// The version that was read last; `None` for a Lease that does not exist.
    version: Option<String>,
    /// How long the last other holder that was seen may be silent.
    holders_duration: Duration,
    /// How long that version has been seen to stand.
    unchanged_for: Duration,
    last_read: Option<Instant>,
}

impl Candidate {
    pub fn new(identity: String, name: &str, seconds: u16) -> Self {
        Self {
            identity,
            name: name.to_owned(),
            seconds,
            has_led: false,
            version: None,
            holders_duration: Duration::ZERO,
            unchanged_for: Duration::ZERO,
            last_read: None,
        }
    }

    pub fn decide(&mut self, found: Option<Lease>, now: Instant, wall_clock: Timestamp) -> Decision {
        self.observe(found.as_ref(), now);
        let free = match found.as_ref().map(holder) {
            Some(Some(holder)) if holder == self.identity => true,
            Some(_) if self.has_led => false,
            Some(None) => true,
            // The holder of a Lease that was deleted does not know it yet.
            Some(Some(_)) | None => self.has_led || self.unchanged_for >= self.holders_duration,
        };
        if free { Decision::Claim(Box::new(self.claimed(found, wall_clock))) } else { Decision::Wait }
    }

    pub fn acquired(&mut self) {
        self.has_led = true;
    }

    /// Time without the API server is not held against the leader, which could not renew either.
    pub fn read_failed(&mut self) {
        self.last_read = None;
    }

    /// The Lease with no holder, if this replica holds it.
    pub fn released(&self, mut lease: Lease) -> Option<Lease> {
        (lease.spec.as_mut()?.holder_identity.take()? == self.identity).then_some(lease)
    }

    fn observe(&mut self, found: Option<&Lease>, now: Instant) {
        let version = found.and_then(|lease| lease.metadata.resource_version.clone());
        let since_last_read = self.last_read.replace(now).map(|last| now - last).unwrap_or_default();
        self.unchanged_for =
            if version == self.version { self.unchanged_for + since_last_read } else { Duration::ZERO };
        self.version = version;
        if let Some(lease) = found {
            let seconds = lease.spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
            self.holders_duration = Duration::from_secs(seconds.unwrap_or(self.seconds.into()));
        }
    }

    fn claimed(&self, found: Option<Lease>, now: Timestamp) -> Lease {
        let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
        let mut lease = found.unwrap_or(Lease { metadata, spec: None });
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time = Some(MicroTime(now));
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(MicroTime(now));
        spec.lease_duration_seconds = Some(self.seconds.into());
        lease
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    struct Replica(Candidate, Instant);

    impl Replica {
        fn new() -> Self {
            Self(Candidate::new("me".into(), "lease", 15), Instant::now())
        }

        fn claims(&mut self, second: u64, found: Option<Lease>) -> bool {
            self.0.decide(found, self.1 + Duration::from_secs(second), Timestamp::now()) != Decision::Wait
        }
    }

    /// By its timestamp it ran out long ago, as it would on a node whose clock is wrong.
    fn lease(holder: &str, version: u32) -> Option<Lease> {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 30, "renewTime": "2001-01-01T00:00:00Z"});
        serde_json::from_value(json!({"metadata": {"resourceVersion": version.to_string()}, "spec": spec})).unwrap()
    }

    #[test]
    fn a_lease_that_is_absent_released_or_its_own_is_claimed_at_once() {
        for found in [None, lease("", 1), lease("me", 1)] {
            assert!(Replica::new().claims(0, found));
        }
    }

    #[test]
    fn another_holder_keeps_it_for_its_own_duration_after_each_renewal() {
        let mut replica = Replica::new();
        let claims = [(0, 1), (29, 1), (30, 2), (59, 2), (60, 2)]
            .map(|(second, version)| replica.claims(second, lease("other", version)));
        assert_eq!(claims, [false, false, false, false, true]);
    }

    #[test]
    fn an_outage_is_not_the_holders_silence() {
        let mut replica = Replica::new();
        assert!(!replica.claims(0, lease("other", 1)) && !replica.claims(10, lease("other", 1)));
        replica.0.read_failed();
        assert!(!replica.claims(600, lease("other", 1)) && !replica.claims(619, lease("other", 1)));
        assert!(replica.claims(620, lease("other", 1)));
    }

    #[test]
    fn a_deleted_lease_is_left_to_its_holder_first() {
        let mut standby = Replica::new();
        let claims = [standby.claims(0, lease("other", 1)), standby.claims(1, None), standby.claims(31, None)];
        assert_eq!(claims, [false, false, true]);

        let mut leader = Replica::new();
        assert!(leader.claims(0, lease("me", 1)));
        leader.0.acquired();
        assert!(leader.claims(1, None));
    }

    #[test]
    fn a_leader_never_carries_on_after_another() {
        let mut leader = Replica::new();
        leader.0.acquired();
        assert!(!leader.claims(0, lease("", 5)));
        assert!(!leader.claims(1, lease("other", 6)) && !leader.claims(999, lease("other", 6)));
    }

    #[test]
    fn only_its_own_lease_is_released() {
        let candidate = Replica::new().0;
        assert_eq!(candidate.released(lease("other", 1).unwrap()), None);
        assert_eq!(holder(&candidate.released(lease("me", 1).unwrap()).unwrap()), None);
    }
}
