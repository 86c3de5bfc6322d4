//! Watches that outlive errors, silent connections, and whatever objects tenants make.
//!
//! kube's watcher decodes whole pages, waits five minutes on a connection that was dropped, and has no limits.

mod events;
mod follow;
mod ignored;
mod ignored_status;
mod intake;
mod quota;
mod store;

use std::fmt::Debug;

pub use ignored::Ignored;
use ignored::Reporter;
pub use ignored_status::{Limited, exists};
use intake::Intake;
use kube::{
    Resource,
    api::{ApiResource, DynamicObject, ListParams, ObjectMeta},
    runtime::watcher::{self, Event},
};
pub use quota::Quota;
use serde::de::DeserializeOwned;
pub use store::controller;

use super::{Operator, read::Keep};

/// A kind that can be watched.
pub trait Watched: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static {}

impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static> Watched for K {}

pub enum Change<K> {
    Event(Event<K>),
    /// Whatever is kept of this object must go: it is past a limit, not wanted, or deleted and not readable.
    Gone(Box<ObjectMeta>),
    /// An object exists and is not kept.
    Ignored(Box<Ignored>),
    /// Whether a namespace has had room for all its objects. Each is complete at the start of a list.
    Complete {
        namespace: String,
        is_complete: bool,
    },
    /// The watch failed. From now on, no news is not evidence that nothing happened.
    Gap {
        /// The API server's status code, if it answered.
        code: Option<u16>,
    },
}

/// A watch of one kind in all namespaces. It starts with [`Watch::follow`].
pub struct Watch<K> {
    operator: Operator,
    resource: ApiResource,
    /// The kind in logs and metrics.
    label: String,
    params: ListParams,
    intake: Intake<K>,
    reporter: Reporter,
    lists_after_gap: bool,
    /// Where the next request goes on from; `None` while a list is due.
    version: Option<String>,
}

impl<K: Watched> Watch<K> {
    /// `config` gives the selectors and the size of a page.
    pub fn new(operator: &Operator, config: watcher::Config, keep: Keep, quota: Quota) -> Self {
        Self::of(operator, ApiResource::erase::<K>(&()), K::plural(&()).into_owned(), config, keep, quota)
    }
}

impl<K: Resource + DeserializeOwned> Watch<K> {
    /// For a kind that is known only at run time.
    pub fn of(
        operator: &Operator,
        resource: ApiResource,
        label: String,
        config: watcher::Config,
        keep: Keep,
        quota: Quota,
    ) -> Self {
        let params = ListParams {
            label_selector: config.label_selector,
            field_selector: config.field_selector,
            limit: config.page_size,
            ..ListParams::default()
        };
        Self {
            operator: operator.clone(),
            params,
            intake: Intake::new(keep, quota, operator.trusted_namespaces.to_vec()),
            reporter: Reporter::new(operator, &label),
            resource,
            label,
            lists_after_gap: false,
            version: None,
        }
    }

    /// The operator is not ready before this watch has listed its objects.
    pub fn required(self) -> Self {
        self.operator.readiness.set_awaited(&self.name(), true);
        self
    }

    /// As how many objects each counts against the quota. One that counts as none is not wanted, and is not handed on.
    pub fn weighing(mut self, weight: impl Fn(&K) -> usize + Send + Sync + 'static) -> Self {
        self.intake.weight = Box::new(weight);
        self
    }

    /// No limit holds in this namespace either.
    pub fn trusting(mut self, namespace: Option<&str>) -> Self {
        self.intake.trusted.extend(namespace.map(str::to_owned));
        self
    }

    /// For an owner that must know when it is current again: a watch that resumes does not say when it has caught up.
    pub fn listing_after_gaps(self) -> Self {
        Self { lists_after_gap: true, ..self }
    }

    fn name(&self) -> String {
        let labels = self.params.label_selector.as_deref().unwrap_or_default();
        format!("{} {labels}", self.label).trim_end().to_owned()
    }

    fn url(&self, namespace: Option<&str>) -> String {
        DynamicObject::url_path(&self.resource, namespace)
    }
}
