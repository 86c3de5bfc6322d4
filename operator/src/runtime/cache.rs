//! A cache that keeps a small view of each object, in groups, and that can be told of the operator's own writes.
//!
//! kube's own store keeps whole objects, finds those of one owner only by scanning all, and lags behind a write.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::{Stream, channel::mpsc};
use kube::{
    Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ObjectMeta},
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::{
    Operator, OptionalKind,
    read::Keep,
    watch::{Change, Quota, Watch, Watched},
};

/// What the operator keeps of an object.
pub trait View: PartialEq + Send + Sync + Sized + 'static {
    type Source: Resource + DeserializeOwned + Send + 'static;

    /// The fields that [`View::of`] reads. It finds every other one absent.
    const FIELDS: Keep = Keep::OBJECT;
    /// Set one for a kind that tenants can create.
    const QUOTA: Quota = Quota::Unlimited;

    fn of(source: Self::Source) -> Self;

    /// As how many objects it counts against the quota: more than one if its author has made the view large.
    fn weight(_: &Self::Source) -> usize {
        1
    }

    /// Objects are looked up by group, such as all that belong to one run.
    fn group(&self) -> &str;
}

pub struct Cache<V> {
    state: Mutex<State<V>>,
    listed: watch::Sender<bool>,
    complete: Completion<V>,
}

/// Adds to a view what its own object does not say. It is also given the view that this one replaces.
type Completion<V> = Box<dyn Fn(&mut V, Option<&V>) + Send + Sync>;

struct State<V> {
    /// By namespace and name.
    entries: HashMap<(String, String), Entry<V>>,
    groups: HashMap<String, BTreeMap<String, Arc<V>>>,
    /// Counts the lists, so that what one of them did not bring can be dropped.
    epoch: u64,
    subscribers: Vec<mpsc::UnboundedSender<Arc<V>>>,
    /// For an optional kind, while the cluster has it.
    served_as: Option<ApiResource>,
}

struct Entry<V> {
    view: Arc<V>,
    version: Option<u64>,
    epoch: u64,
}

impl<V: View> Default for Cache<V> {
    fn default() -> Self {
        Self::completing(|_, _| ())
    }
}

impl<V: View<Source = DynamicObject>> Cache<V> {
    /// A cache of a kind that the cluster may lack. It counts as listed, and is empty, while the kind is absent or the
    /// operator may not read it.
    pub fn while_served(operator: &Operator, kind: OptionalKind, config: watcher::Config) -> Arc<Self> {
        let cache = Arc::new(Self::default());
        tokio::spawn(Arc::clone(&cache).follow_whenever_served(operator.clone(), kind, config));
        cache
    }

    pub fn served_as(&self) -> Option<ApiResource> {
        self.state().served_as.clone()
    }

    async fn follow_whenever_served(self: Arc<Self>, operator: Operator, kind: OptionalKind, config: watcher::Config) {
        let mut served = operator.served();
        loop {
            let resource = served.next(kind).await;
            self.state().served_as.clone_from(&resource);
            let Some(resource) = resource else {
                self.apply(Event::Init);
                self.apply(Event::InitDone);
                continue;
            };
            let label = format!("{}.{}", kind.plural, kind.group);
            let watch = Watch::of(&operator, resource, label, config.clone(), V::FIELDS, V::QUOTA).weighing(V::weight);
            let take = |change| match change {
                Change::Gap { code: Some(403) } => _ = self.listed.send_replace(true),
                change => self.take(change),
            };
            watch.follow_while_served(take).await;
        }
    }
}

impl<V: View + Clone> Cache<V> {
    /// For when what completes the view of an object in no namespace has changed.
    pub fn complete_again(&self, name: &str) {
        let key = (String::new(), name.to_owned());
        let mut state = self.state();
        let Some(Entry { view: earlier, version, epoch }) = state.entries.get(&key) else { return };
        let mut view = V::clone(earlier);
        (self.complete)(&mut view, Some(earlier));
        if view != **earlier {
            let entry = Entry { view: Arc::new(view), version: *version, epoch: *epoch };
            state.link(key, entry);
        }
    }
}

impl<V: View> Cache<V> {
    pub fn completing(complete: impl Fn(&mut V, Option<&V>) + Send + Sync + 'static) -> Self {
        let state = State {
            entries: HashMap::new(),
            groups: HashMap::new(),
            epoch: 0,
            subscribers: Vec::new(),
            served_as: None,
        };
        Self { state: Mutex::new(state), listed: watch::Sender::new(false), complete: Box::new(complete) }
    }

    /// A cache of a kind that is not watched at all.
    pub fn empty() -> Arc<Self> {
        let cache = Self::default();
        cache.apply(Event::InitDone);
        Arc::new(cache)
    }

    /// A cache that follows the cluster from now on.
    pub fn watching(operator: &Operator, config: watcher::Config) -> Arc<Self>
    where
        V::Source: Watched,
    {
        Self::following(Watch::new(operator, config, V::FIELDS, V::QUOTA).weighing(V::weight).required())
    }

    /// A cache that follows a watch of the caller's own.
    pub fn following(watch: Watch<V::Source>) -> Arc<Self> {
        let cache = Arc::new(Self::default());
        let follower = Arc::clone(&cache);
        tokio::spawn(watch.follow(move |change| follower.take(change)));
        cache
    }

    pub fn take(&self, change: Change<V::Source>) {
        match change {
            Change::Event(event) => self.apply(event),
            Change::Gone(metadata) => self.state().remove(&key(&metadata)),
            Change::Ignored(_) | Change::Complete { .. } | Change::Gap { .. } => {}
        }
    }

    pub async fn listed(&self) {
        drop(self.listed.subscribe().wait_for(|listed| *listed).await);
    }

    /// Each view that appears, changes or goes.
    pub fn changes(&self) -> impl Stream<Item = Arc<V>> + use<V> {
        let (sender, receiver) = mpsc::unbounded();
        self.state().subscribers.push(sender);
        receiver
    }

    /// A group's views by their objects' names.
    pub fn group(&self, group: &str) -> BTreeMap<String, Arc<V>> {
        self.state().groups.get(group).cloned().unwrap_or_default()
    }

    pub fn get(&self, group: &str, name: &str) -> Option<Arc<V>> {
        self.state().groups.get(group)?.get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<V>> {
        self.state().entries.values().map(|entry| Arc::clone(&entry.view)).collect()
    }

    /// Takes in an object, from the watch or from the answer to a write, unless a later version is here already.
    pub fn insert(&self, source: V::Source) {
        let key = key(source.meta());
        let version = source.resource_version().and_then(|version| version.parse().ok());
        let mut view = V::of(source);
        let mut state = self.state();
        (self.complete)(&mut view, state.entries.get(&key).map(|earlier| &*earlier.view));
        let epoch = state.epoch;
        if let Some(known) = state.entries.get_mut(&key) {
            let is_older = version.is_some() && version < known.version;
            known.epoch = epoch;
            known.version = known.version.max(version);
            if is_older || *known.view == view {
                return;
            }
        }
        state.link(key, Entry { view: Arc::new(view), version, epoch });
    }

    fn apply(&self, event: Event<V::Source>) {
        match event {
            Event::Init => {
                let mut state = self.state();
                state.epoch += 1;
                // The list has every write so far. After etcd was restored, its versions are lower than these.
                state.entries.values_mut().for_each(|entry| entry.version = None);
            }
            Event::InitApply(source) | Event::Apply(source) => self.insert(source),
            Event::Delete(source) => self.state().remove(&key(source.meta())),
            Event::InitDone => {
                let mut state = self.state();
                let gone = state.entries.iter().filter(|(_, entry)| entry.epoch < state.epoch);
                for key in gone.map(|(key, _)| key.clone()).collect::<Vec<(String, String)>>() {
                    state.remove(&key);
                }
                self.listed.send_replace(true);
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State<V>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<V: View> State<V> {
    fn link(&mut self, key: (String, String), entry: Entry<V>) {
        self.unlink(&key);
        self.groups.entry(entry.view.group().to_owned()).or_default().insert(key.1.clone(), Arc::clone(&entry.view));
        self.notify(&entry.view);
        self.entries.insert(key, entry);
    }

    fn remove(&mut self, key: &(String, String)) {
        if let Some(view) = self.unlink(key) {
            self.notify(&view);
        }
    }

    fn unlink(&mut self, key: &(String, String)) -> Option<Arc<V>> {
        let view = self.entries.remove(key)?.view;
        let group = self.groups.get_mut(view.group())?;
        group.remove(&key.1);
        if group.is_empty() {
            self.groups.remove(view.group());
        }
        Some(view)
    }

    fn notify(&mut self, view: &Arc<V>) {
        self.subscribers.retain(|subscriber| subscriber.unbounded_send(Arc::clone(view)).is_ok());
    }
}

fn key(metadata: &ObjectMeta) -> (String, String) {
    (metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq)]
    struct Grouped(String);

    impl View for Grouped {
        type Source = ConfigMap;

        fn of(source: ConfigMap) -> Self {
            Self(source.labels()["group"].clone())
        }

        fn group(&self) -> &str {
            &self.0
        }
    }

    fn object(name: &str, version: u32, group: &str) -> ConfigMap {
        let metadata = json!({"name": name, "resourceVersion": version.to_string(), "labels": {"group": group}});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    #[test]
    fn a_late_event_does_not_undo_a_write() {
        let cache = Cache::<Grouped>::default();
        cache.insert(object("a", 9, "old"));
        cache.insert(object("a", 11, "new"));
        cache.apply(Event::Apply(object("a", 10, "old")));
        assert_eq!((cache.group("old").len(), cache.group("new").len()), (0, 1));
    }

    #[test]
    fn a_new_list_drops_what_is_gone_and_keeps_what_was_written_meanwhile() {
        let cache = Cache::<Grouped>::default();
        cache.insert(object("gone", 1, "g"));
        cache.insert(object("kept", 2, "g"));
        cache.apply(Event::Init);
        cache.insert(object("written", 3, "g"));
        cache.apply(Event::InitApply(object("kept", 2, "g")));
        cache.apply(Event::InitDone);
        assert_eq!(cache.group("g").into_keys().collect::<Vec<_>>(), ["kept", "written"]);
    }

    #[test]
    fn a_new_list_is_believed_when_versions_have_gone_back() {
        let cache = Cache::<Grouped>::default();
        cache.insert(object("a", 90, "lost"));
        cache.apply(Event::Init);
        cache.apply(Event::InitApply(object("a", 10, "restored")));
        cache.apply(Event::InitDone);
        assert!(cache.get("restored", "a").is_some());
        cache.apply(Event::Apply(object("a", 11, "later")));
        assert!(cache.get("later", "a").is_some());
    }

    #[test]
    fn only_a_change_of_the_view_is_announced() {
        let cache = Cache::<Grouped>::default();
        let mut changes = Box::pin(cache.changes());
        cache.insert(object("a", 1, "g"));
        cache.insert(object("a", 2, "g"));
        cache.apply(Event::Delete(object("a", 3, "g")));
        assert_eq!(std::iter::from_fn(|| changes.next().now_or_never()).count(), 2);
    }
}
