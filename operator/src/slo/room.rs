//! The cap on the bytes of one namespace's rules.
//!
//! prometheus-operator restarts Prometheus when the rules outgrow the ConfigMaps that it has mounted, so no one tenant
//! may fill them. Rules that are stored keep their room, and may always shrink.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
};

use assay_crds::tenant_slo::Reason;
use assay_rules::{Identity, Refusal};

/// Bytes, by the name of the TenantSLO.
pub type Sizes = BTreeMap<String, usize>;

pub struct Room {
    limit: usize,
    namespaces: Mutex<HashMap<String, Claims>>,
}

#[derive(Default)]
struct Claims {
    /// Being written, and so perhaps not among the stored yet.
    granted: Sizes,
    refused: Sizes,
}

/// Lasts until the rule is stored, or its write has failed or was given up.
pub struct Reservation<'a> {
    room: &'a Room,
    slo: Identity,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.room.change(self.slo.namespace(), |claims| claims.granted.remove(self.slo.name()));
    }
}

impl Claims {
    fn taken_by_others(&self, name: &str, stored: &Sizes) -> usize {
        let unstored =
            |(other, bytes): (&String, &usize)| bytes.saturating_sub(stored.get(other).copied().unwrap_or(0));
        let is_other = |(other, _): &(&String, &usize)| *other != name;
        stored.iter().filter(is_other).map(|(_, bytes)| bytes).sum::<usize>()
            + self.granted.iter().filter(is_other).map(unstored).sum::<usize>()
    }
}

impl Room {
    pub fn new(limit: usize) -> Self {
        Self { limit, namespaces: Mutex::default() }
    }

    /// Reserves `bytes`. `stored` gives the rules that the namespace has, and is called under the lock, so that no rule
    /// is missed between its write and the end of its reservation.
    pub fn claim(
        &self,
        slo: Identity,
        bytes: usize,
        stored: impl FnOnce() -> Sizes,
    ) -> Result<Reservation<'_>, Refusal> {
        let mut namespaces = self.namespaces();
        let claims = namespaces.entry(slo.namespace().to_owned()).or_default();
        let stored = stored();
        let others = claims.taken_by_others(slo.name(), &stored);
        if others + bytes <= self.limit || stored.get(slo.name()).is_some_and(|own| bytes <= *own) {
            claims.refused.remove(slo.name());
            claims.granted.insert(slo.name().to_owned(), bytes);
            return Ok(Reservation { room: self, slo });
        }
        claims.refused.insert(slo.name().to_owned(), bytes);
        let cause = format!(
            "its rules come to about {} KiB, and with the namespace's others they would pass the limit of {} KiB; use \
             fewer objectives, or ask the platform to raise slo.maxRuleKiBPerNamespace",
            bytes.div_ceil(1024),
            self.limit / 1024
        );
        Err(Refusal::new(Reason::LimitExceeded, "spec", cause))
    }

    /// The refused TenantSLOs of a namespace that would fit now. Those that no longer exist are forgotten.
    pub fn fitting(
        &self,
        namespace: &str,
        stored: impl FnOnce() -> Sizes,
        exists: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let fitting = self.change(namespace, |claims| {
            claims.refused.retain(|name, _| exists(name));
            let stored = if claims.refused.is_empty() { Sizes::new() } else { stored() };
            let fits =
                |(name, bytes): &(&String, &usize)| claims.taken_by_others(name, &stored) + **bytes <= self.limit;
            claims.refused.iter().filter(fits).map(|(name, _)| name.clone()).collect()
        });
        fitting.unwrap_or_default()
    }

    fn change<T>(&self, namespace: &str, change: impl FnOnce(&mut Claims) -> T) -> Option<T> {
        let mut namespaces = self.namespaces();
        let claims = namespaces.get_mut(namespace)?;
        let changed = change(claims);
        if claims.granted.is_empty() && claims.refused.is_empty() {
            namespaces.remove(namespace);
        }
        Some(changed)
    }

    fn namespaces(&self) -> MutexGuard<'_, HashMap<String, Claims>> {
        self.namespaces.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slo(name: &str) -> Identity {
        Identity::new("a", name).unwrap()
    }

    fn stored(sizes: &[(&str, usize)]) -> impl FnOnce() -> Sizes {
        || sizes.iter().map(|(name, bytes)| (name.to_string(), *bytes)).collect()
    }

    #[test]
    fn two_that_are_written_at_once_do_not_share_the_same_room() {
        let room = Room::new(100);
        let writing = room.claim(slo("x"), 60, stored(&[])).unwrap();
        assert!(room.claim(slo("y"), 60, stored(&[])).is_err());
        assert!(room.claim(Identity::new("b", "y").unwrap(), 60, stored(&[])).is_ok());
        assert!(room.claim(slo("z"), 40, stored(&[("x", 60)])).is_ok());
        drop(writing);
        assert!(room.fitting("a", stored(&[("x", 60)]), |_| true).is_empty());
        assert_eq!(room.fitting("a", stored(&[]), |_| true), ["y"]);
        assert!(room.fitting("a", stored(&[]), |_| false).is_empty());
    }

    #[test]
    fn past_the_limit_a_stored_rule_may_stay_or_shrink_but_not_grow() {
        let claim = |bytes| Room::new(100).claim(slo("x"), bytes, stored(&[("x", 60), ("y", 60)])).is_ok();
        assert_eq!([50, 60, 61].map(claim), [true, true, false]);
    }
}
