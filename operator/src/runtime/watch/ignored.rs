//! Objects that are not kept, and how their owners learn of it.

use std::sync::Arc;

use kube::{Resource, api::ObjectMeta, core::PartialObjectMetaExt};
use tokio::sync::Semaphore;

use super::{Quota, Watched};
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
    permits: Arc<Semaphore>,
}

impl Reporter {
    pub fn new<K: Watched>(operator: &Operator) -> Self {
        // At 0 from the start, since `rate` misses the first step of a series that appears later.
        for reason in ["LimitExceeded", "Undecodable"] {
            operator.metrics.ignored(&K::plural(&()), reason);
        }
        Self { operator: operator.clone(), permits: Arc::new(Semaphore::new(EVENTS_AT_ONCE)) }
    }

    pub fn report<K: Watched>(&self, ignored: &Ignored) {
        let reason = ignored.cause.reason();
        self.operator.metrics.ignored(&K::plural(&()), reason).inc();
        let Ok(permit) = Arc::clone(&self.permits).try_acquire_owned() else { return };
        let message = ignored.message();
        let object = ignored.metadata.clone().into_response_partial::<K>();
        tracing::warn!(kind = &*K::kind(&()), namespace = object.meta().namespace, name = object.meta().name, message);
        let events = self.operator.events.clone();
        tokio::spawn(async move {
            events.warning(&object, reason, &message).await;
            drop(permit);
        });
    }
}
