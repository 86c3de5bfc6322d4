//! How much of a kind the operator keeps for one namespace. Kubernetes itself sets no limit unless it is told to.

use std::{
    collections::HashMap,
    fmt,
    hash::{BuildHasher, RandomState},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quota {
    /// For a kind that no tenant can write. The size of one object is not limited either.
    Unlimited,
    /// For a kind of which a small view is kept.
    Objects(usize),
    /// For a kind that is kept whole.
    Bytes(usize),
}

impl fmt::Display for Quota {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unlimited => formatter.write_str("any number"),
            Self::Objects(count) => write!(formatter, "{count}"),
            Self::Bytes(bytes) => formatter.write_str(&assay_report::size_name(*bytes as u64)),
        }
    }
}

/// What each namespace has used. Nothing is held for an object that found no room, since those are without number.
pub struct Usage {
    quota: Quota,
    namespaces: HashMap<String, Namespace>,
    names: RandomState,
    lists: u32,
}

#[derive(Default)]
struct Namespace {
    used: usize,
    /// By the hash of an object's name.
    kept: HashMap<u64, Kept>,
    /// The last list in or after which an object found no room.
    overflowed_in: Option<u32>,
    /// Whether anything was deleted since.
    may_have_room: bool,
}

struct Kept {
    amount: u32,
    /// The last list in or after which it was seen.
    list: u32,
}

impl Usage {
    pub fn new(quota: Quota) -> Self {
        Self { quota, namespaces: HashMap::new(), names: RandomState::new(), lists: 0 }
    }

    pub fn holds(&self, namespace: &str, name: &str) -> bool {
        self.namespaces.get(namespace).is_some_and(|own| own.kept.contains_key(&self.names.hash_one(name)))
    }

    /// Counts an object, or its new version, if there is room. If there is none, its earlier version no longer counts.
    pub fn add(&mut self, namespace: &str, name: &str, amount: usize) -> bool {
        let key = self.names.hash_one(name);
        let own = self.namespaces.entry(namespace.to_owned()).or_default();
        let was_kept = own.remove(key);
        let limit = match self.quota {
            Quota::Unlimited => return true,
            // An object grows when its status is written, which must not cost it its place.
            Quota::Objects(limit) | Quota::Bytes(limit) if was_kept => limit + limit / 2,
            Quota::Objects(limit) | Quota::Bytes(limit) => limit,
        };
        if own.used + amount > limit {
            own.overflowed_in = Some(self.lists);
            return false;
        }
        own.used += amount;
        own.kept.insert(key, Kept { amount: amount as u32, list: self.lists });
        true
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        let Some(own) = self.namespaces.get_mut(namespace) else { return };
        own.remove(self.names.hash_one(name));
        own.may_have_room = own.overflowed_in.is_some();
        if own.kept.is_empty() && own.overflowed_in.is_none() {
            self.namespaces.remove(namespace);
        }
    }

    pub fn begin_list(&mut self) {
        self.lists += 1;
    }

    /// Forgets what the list did not bring. Until now it kept its place, so that a list never swaps one for another.
    pub fn end_list(&mut self) {
        self.namespaces.retain(|_, own| {
            let before = own.used;
            own.kept.retain(|_, kept| kept.list == self.lists);
            own.used = own.kept.values().map(|kept| kept.amount as usize).sum();
            own.overflowed_in.take_if(|list| *list < self.lists);
            own.may_have_room = own.overflowed_in.is_some() && own.used < before;
            !own.kept.is_empty() || own.overflowed_in.is_some()
        });
    }

    /// A namespace that is worth listing again. It counts as complete until an object finds no room.
    pub fn take_one_with_room(&mut self) -> Option<String> {
        let (name, own) = self.namespaces.iter_mut().find(|(_, own)| own.may_have_room)?;
        own.may_have_room = false;
        own.overflowed_in = None;
        Some(name.clone())
    }

    /// Takes that back, after a list that failed.
    pub fn retry(&mut self, namespace: &str) {
        let own = self.namespaces.entry(namespace.to_owned()).or_default();
        own.may_have_room = true;
        own.overflowed_in = Some(self.lists);
    }
}

impl Namespace {
    fn remove(&mut self, key: u64) -> bool {
        self.kept.remove(&key).inspect(|kept| self.used -= kept.amount as usize).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_namespace_takes_no_room_from_another_and_is_listed_again_after_a_deletion() {
        let mut usage = Usage::new(Quota::Objects(2));
        assert_eq!(["x", "y", "z", "x"].map(|name| usage.add("a", name, 1)), [true, true, false, true]);
        assert!(usage.add("b", "z", 1));
        usage.remove("b", "z");
        assert_eq!(usage.take_one_with_room(), None);
        usage.remove("a", "x");
        assert_eq!([usage.take_one_with_room(), usage.take_one_with_room()], [Some("a".into()), None]);
        assert!(usage.add("a", "z", 1));
    }

    #[test]
    fn a_kept_object_may_grow_past_the_quota_but_not_without_end() {
        let mut usage = Usage::new(Quota::Bytes(100));
        assert!(usage.add("a", "x", 50) && usage.add("a", "y", 50) && usage.add("a", "x", 100));
        assert!(!usage.add("a", "z", 1) && !usage.add("a", "y", 51));
        assert_eq!([usage.holds("a", "x"), usage.holds("a", "y")], [true, false]);
    }

    #[test]
    fn a_new_list_keeps_the_same_objects_and_frees_the_room_of_those_that_are_gone() {
        let mut usage = Usage::new(Quota::Objects(2));
        assert!(usage.add("a", "y", 1) && usage.add("a", "gone", 1) && usage.add("b", "gone", 1));
        usage.begin_list();
        assert_eq!(["x", "y"].map(|name| usage.add("a", name, 1)), [false, true]);
        usage.end_list();
        assert_eq!((usage.take_one_with_room(), usage.namespaces.len()), (Some("a".into()), 1));
        assert!(usage.add("a", "x", 1));
    }
}
