//! Decides what becomes of each object that a watch brings, with no I/O.

use kube::{Resource, ResourceExt, runtime::watcher::Event};
use serde::de::DeserializeOwned;

use super::{
    Change, Quota,
    ignored::{Cause, Ignored},
    quota::Usage,
};
use crate::runtime::read::{self, Decoded, Keep};

/// How an object came.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    Listed,
    Changed,
    Deleted,
    /// In a list of one namespace that had no room for some of its objects.
    Retried,
}

pub struct Intake<K> {
    keep: Keep,
    quota: Quota,
    /// The namespaces where no limit holds.
    pub trusted: Vec<String>,
    pub weight: Box<dyn Fn(&K) -> usize + Send + Sync>,
    pub usage: Usage,
}

impl<K: Resource + DeserializeOwned> Intake<K> {
    pub fn new(keep: Keep, quota: Quota, trusted: Vec<String>) -> Self {
        Self { keep, quota, trusted, weight: Box::new(|_| 1), usage: Usage::new(quota) }
    }

    /// Gives the object's version, and what the watch's owner must be told.
    pub fn take(&mut self, json: &[u8], arrival: Arrival) -> serde_json::Result<(Option<String>, Vec<Change<K>>)> {
        let Decoded { object, size } = match self.decode(json) {
            Ok(decoded) => decoded,
            Err(cause) => {
                let metadata = read::identity(json)?;
                let version = metadata.resource_version.clone();
                return Ok((version, self.leave_out(Ignored { metadata, cause }, arrival)));
            }
        };
        let version = object.resource_version();
        let namespace = object.namespace().unwrap_or_default();
        let name = object.name_any();
        let weight = (self.weight)(&object);
        let amount = if matches!(self.quota, Quota::Bytes(_)) { size } else { weight };
        let changes = match arrival {
            Arrival::Deleted => {
                self.usage.remove(&namespace, &name);
                vec![Change::Event(Event::Delete(object))]
            }
            // The watch has yet to bring the versions before this one.
            Arrival::Retried if self.usage.holds(&namespace, &name) => Vec::new(),
            _ if weight == 0 => {
                if self.usage.holds(&namespace, &name) {
                    self.usage.remove(&namespace, &name);
                }
                vec![Change::Gone(Box::new(object.meta().clone()))]
            }
            _ if self.is_limited(&namespace) && !self.usage.add(&namespace, &name, amount) => {
                let metadata = read::identity(json)?;
                let full = Change::Complete { namespace, is_complete: false };
                let ignored = Ignored { metadata: metadata.clone(), cause: Cause::NoRoom(self.quota) };
                vec![full, Change::Gone(Box::new(metadata)), Change::Ignored(Box::new(ignored))]
            }
            Arrival::Listed => vec![Change::Event(Event::InitApply(object))],
            Arrival::Changed | Arrival::Retried => vec![Change::Event(Event::Apply(object))],
        };
        Ok((version, changes))
    }

    fn is_limited(&self, namespace: &str) -> bool {
        self.quota != Quota::Unlimited && !self.trusted.iter().any(|trusted| trusted == namespace)
    }

    fn decode(&self, json: &[u8]) -> Result<Decoded<K>, Cause> {
        Ok(read::decode(json, self.keep, |namespace| self.is_limited(namespace))?)
    }

    fn leave_out(&mut self, ignored: Ignored, arrival: Arrival) -> Vec<Change<K>> {
        match arrival {
            Arrival::Retried => return Vec::new(),
            // Its earlier version stays. Writes are guarded by resourceVersion, so that one can change nothing.
            Arrival::Listed | Arrival::Changed if !ignored.cause.is_limit() => {
                return vec![Change::Ignored(Box::new(ignored))];
            }
            _ => {}
        }
        let metadata = ignored.metadata.clone();
        self.usage
            .remove(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default());
        let ignored = (arrival != Arrival::Deleted).then(|| Change::Ignored(Box::new(ignored)));
        std::iter::once(Change::Gone(Box::new(metadata))).chain(ignored).collect()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::{Value, json};

    use super::{Arrival::*, *};

    fn intake() -> Intake<ConfigMap> {
        Intake::new(Keep::OBJECT, Quota::Objects(1), vec!["trusted".into()])
    }

    fn told(intake: &mut Intake<ConfigMap>, arrival: Arrival, path: &str, data: Value) -> String {
        let (namespace, name) = path.split_once('/').unwrap();
        let object = json!({"metadata": {"namespace": namespace, "name": name, "resourceVersion": "7"}, "data": data});
        let (version, changes) = intake.take(object.to_string().as_bytes(), arrival).unwrap();
        assert_eq!(version.as_deref(), Some("7"));
        let word = |change: Change<ConfigMap>| match change {
            Change::Event(Event::Delete(_)) => "deleted",
            Change::Event(_) => "kept",
            Change::Gone(_) => "gone",
            Change::Ignored(_) => "ignored",
            Change::Complete { .. } => "full",
            Change::Gap { .. } => "gap",
        };
        changes.into_iter().map(word).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn past_the_quota_an_object_waits_for_room_unless_its_namespace_is_trusted() {
        let mut intake = intake();
        let steps = [
            (Listed, "a/x", "kept"),
            (Changed, "a/y", "full gone ignored"),
            (Retried, "a/x", ""),
            (Deleted, "a/x", "deleted"),
            (Retried, "a/y", "kept"),
            (Listed, "trusted/x", "kept"),
            (Listed, "trusted/y", "kept"),
        ];
        for (arrival, path, expected) in steps {
            assert_eq!(told(&mut intake, arrival, path, json!({})), expected, "{path}");
        }
    }

    #[test]
    fn an_object_that_grows_too_large_is_forgotten_and_frees_its_room() {
        let mut intake = intake();
        let large = json!({"a": ",".repeat(200_000)});
        assert_eq!(told(&mut intake, Listed, "a/x", json!({})), "kept");
        assert_eq!(told(&mut intake, Changed, "a/x", large.clone()), "gone ignored");
        assert_eq!(told(&mut intake, Changed, "a/y", json!({})), "kept");
        assert_eq!(told(&mut intake, Changed, "trusted/x", large), "kept");
    }

    #[test]
    fn an_undecodable_version_leaves_the_earlier_one_until_it_is_deleted() {
        let mut intake = intake();
        assert_eq!(told(&mut intake, Listed, "a/x", json!({})), "kept");
        assert_eq!(told(&mut intake, Changed, "a/x", json!(1)), "ignored");
        assert_eq!(told(&mut intake, Deleted, "a/x", json!(1)), "gone");
        assert_eq!(told(&mut intake, Changed, "a/y", json!({})), "kept");
    }

    #[test]
    fn an_object_takes_room_by_its_weight() {
        let mut intake = intake();
        intake.weight = Box::new(|object| object.data.as_ref().map_or(0, |data| 1 + data.len()));
        assert_eq!(told(&mut intake, Listed, "a/x", json!({})), "kept");
        assert_eq!(told(&mut intake, Changed, "a/x", Value::Null), "gone");
        assert_eq!(told(&mut intake, Changed, "a/y", json!({"a": "b"})), "full gone ignored");
        assert_eq!(told(&mut intake, Changed, "a/y", json!({})), "kept");
    }
}
