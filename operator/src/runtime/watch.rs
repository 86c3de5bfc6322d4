//! Watches that outlive errors and objects that cannot be decoded.

use std::{fmt::Debug, future::ready, time::Duration};

use futures::{Stream, StreamExt};
use kube::{
    Api, Resource,
    runtime::{
        Controller, WatchStreamExt, reflector,
        utils::Backoff,
        watcher::{self, DefaultBackoff, Event},
    },
};
use serde::de::DeserializeOwned;

use super::{Operator, guard::Guard};

/// A kind that can be watched.
pub trait Watched: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static {}

impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static> Watched for K {}

/// Whether the operator is ready before a watch has listed its objects.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Required,
    Optional,
}

/// After an outage a watch pauses twice: before it tries again, and when that try finds it expired.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// kube's own backoff grows to a minute.
#[derive(Default)]
struct Capped(DefaultBackoff);

impl Iterator for Capped {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.0.next().map(|pause| pause.min(LONGEST_PAUSE))
    }
}

impl Backoff for Capped {
    fn reset(&mut self) {
        self.0.reset();
    }
}

/// Watches a kind in all namespaces, for ever. Errors are logged, counted and retried with backoff.
/// An object that cannot be decoded gets a warning event and is left out. Writes are guarded by resourceVersion, so
/// an earlier version of it that is still cached can change nothing.
pub fn watch<K: Watched>(
    operator: &Operator,
    config: watcher::Config,
    need: Need,
) -> impl Stream<Item = Event<K>> + Send + use<K> {
    watch_with_gaps(operator, config, need).filter_map(ready)
}

/// As [`watch`], with a `None` for each error: from then on, no news is not evidence that nothing happened.
pub fn watch_with_gaps<K: Watched>(
    operator: &Operator,
    config: watcher::Config,
    need: Need,
) -> impl Stream<Item = Option<Event<K>>> + Send + use<K> {
    let resource = K::plural(&()).into_owned();
    let name = format!("{resource} {}", config.label_selector.as_deref().unwrap_or_default()).trim_end().to_owned();
    let (operator, errors) = (operator.clone(), operator.metrics.watch_errors(&resource));
    operator.readiness.set_awaited(&name, need == Need::Required);

    let api: Api<Guard<K>> = Api::all(operator.client.clone());
    watcher::watcher(api, config).backoff(Capped::default()).filter_map(move |event| {
        let event = match event {
            Ok(Event::Init) => Some(Event::Init),
            Ok(Event::InitApply(object)) => decoded(&operator, object).map(Event::InitApply),
            Ok(Event::InitDone) => {
                operator.readiness.set_awaited(&name, false);
                Some(Event::InitDone)
            }
            Ok(Event::Apply(object)) => decoded(&operator, object).map(Event::Apply),
            Ok(Event::Delete(object)) => object.0.0.ok().map(Event::Delete),
            Err(error) => {
                errors.inc();
                tracing::warn!(resource, %error, "cannot watch");
                return ready(Some(None));
            }
        };
        ready(event.map(Some))
    })
}

/// A controller over every object of a kind.
pub fn controller<K: Watched>(operator: &Operator) -> Controller<K> {
    let (store, writer) = reflector::store();
    let events = watch::<K>(operator, watcher::Config::default(), Need::Required).map(Ok);
    let objects = events.modify(|object| object.meta_mut().managed_fields = None).reflect(writer).applied_objects();
    Controller::for_stream(objects, store)
}

fn decoded<K: Watched>(operator: &Operator, Guard(object): Guard<K>) -> Option<K> {
    let Err(invalid) = &object.0 else { return object.0.ok() };
    let note = format!("The operator ignores this object, since it cannot decode it: {invalid}");
    let metadata = &invalid.metadata;
    tracing::warn!(kind = &*K::kind(&()), namespace = metadata.namespace, name = metadata.name, "{note}");
    let events = operator.events.clone();
    tokio::spawn(async move { events.warning(&object, "Undecodable", &note).await });
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_the_cap_and_start_again_after_a_success() {
        let mut backoff = Capped::default();
        assert_eq!(backoff.by_ref().take(20).max(), Some(LONGEST_PAUSE));
        backoff.reset();
        assert!(backoff.next().is_some_and(|pause| pause < Duration::from_secs(2)));
    }
}
