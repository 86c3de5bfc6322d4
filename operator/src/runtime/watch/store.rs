//! The watch behind a controller, which keeps each object's spec and status whole.

use assay_crds::{BenchmarkRun, BenchmarkSchedule, NodeRelease, tenant_slo::TenantSLO};
use futures::{channel::mpsc, stream};
use kube::runtime::{
    Controller,
    reflector::{self, ObjectRef},
    watcher::{Config, Event},
};

use super::{Change, Limited, Quota, Watch, ignored_status};
use crate::runtime::{Operator, read::Keep};

const FIELDS: Keep = Keep::Only(&[("metadata", Keep::METADATA), ("*", Keep::All)]);

/// A kind that has a controller.
pub trait Reconciled: Limited {
    const QUOTA: Quota;
}

impl Reconciled for BenchmarkRun {
    const QUOTA: Quota = Quota::Bytes(32 << 20);
}

impl Reconciled for BenchmarkSchedule {
    const QUOTA: Quota = Quota::Bytes(4 << 20);
}

impl Reconciled for NodeRelease {
    const QUOTA: Quota = Quota::Bytes(64 << 10);
}

impl Reconciled for TenantSLO {
    const QUOTA: Quota = Quota::Bytes(8 << 20);
}

/// A controller over every object of a kind.
pub fn controller<K: Reconciled>(operator: &Operator) -> Controller<K> {
    let mut on_ignored = ignored_status::writer::<K>(operator.client.clone());
    let (store, mut writer) = reflector::store::<K>();
    let (trigger, triggers) = mpsc::unbounded();
    let reader = store.clone();
    let reconcile = move |reference: ObjectRef<K>| drop(trigger.unbounded_send(reference));
    let watch = Watch::<K>::new(operator, Config::default(), FIELDS, K::QUOTA).required();
    tokio::spawn(watch.follow(move |change| match change {
        Change::Event(event) => {
            writer.apply_watcher_event(&event);
            match event {
                Event::Apply(object) => reconcile(ObjectRef::from_obj(&object)),
                // The store shows nothing of a list before its end.
                Event::InitDone => reader.state().iter().for_each(|object| reconcile(ObjectRef::from_obj(&**object))),
                Event::Init | Event::InitApply(_) | Event::Delete(_) => {}
            }
        }
        Change::Gone(metadata) => {
            let mut reference = ObjectRef::new(&metadata.name.unwrap_or_default());
            reference.namespace = metadata.namespace;
            if let Some(object) = reader.get(&reference) {
                writer.apply_watcher_event(&Event::Delete(K::clone(&object)));
            }
        }
        Change::Ignored(ignored) => on_ignored(*ignored),
        Change::Complete { .. } | Change::Gap { .. } => {}
    }));
    Controller::for_stream(stream::pending(), store).reconcile_on(triggers)
}
