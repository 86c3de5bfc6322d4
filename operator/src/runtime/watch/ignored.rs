//! Objects that are not kept, and how their owners learn of it.

use std::sync::Arc;

use kube::{
    Resource,
    api::{ApiResource, DynamicObject, ObjectMeta},
};
use tokio::sync::Semaphore;

use super::Quota;
use crate::runtime::{Operator, read::Unreadable};

/// Events that are being written for one watch. A flood of objects gets events for a few, and is counted in full.
const EVENTS_AT_ONCE: usize = 8;

#[derive(Debug)]
pub struct Ignored {
    /// Its name, namespace, UID and version.
    pub metadata: ObjectMeta,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("its namespace has more than the {0} of this kind that are kept for one; delete some")]
    NoRoom(Quota),
}

impl Cause {
    pub fn is_limit(&self) -> bool {
        !matches!(self, Self::Unreadable(Unreadable::Undecodable(_)))
    }

    fn reason(&self) -> &'static str {
        if self.is_limit() { "LimitExceeded" } else { "Undecodable" }
    }
}

impl Ignored {
    pub fn message(&self) -> String {
        format!("The operator ignores this object, since {}.", self.cause)
    }
}

pub struct Reporter {
    operator: Operator,
    label: String,
    permits: Arc<Semaphore>,
}

impl Reporter {
    pub fn new(operator: &Operator, label: &str) -> Self {
        // At 0 from the start, since `rate` misses the first step of a series that appears later.
        for reason in ["LimitExceeded", "Undecodable"] {
            operator.metrics.ignored(label, reason);
        }
        Self { operator: operator.clone(), label: label.to_owned(), permits: Arc::new(Semaphore::new(EVENTS_AT_ONCE)) }
    }

    pub fn report(&self, resource: &ApiResource, ignored: &Ignored) {
        let reason = ignored.cause.reason();
        self.operator.metrics.ignored(&self.label, reason).inc();
        let Ok(permit) = Arc::clone(&self.permits).try_acquire_owned() else { return };
        let message = ignored.message();
        let object =
            DynamicObject { types: None, metadata: ignored.metadata.clone(), data: ().into() }.object_ref(resource);
        tracing::warn!(kind = resource.kind, namespace = object.namespace, name = object.name, message);
        let events = self.operator.events.clone();
        tokio::spawn(async move {
            events.publish(object, "Warning", reason, &message).await;
            drop(permit);
        });
    }
}
