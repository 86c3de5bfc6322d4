//! Lists, then watches, and does either again after a fault.

use std::{ops::ControlFlow, time::Duration};

use kube::{
    Resource,
    api::WatchParams,
    runtime::{
        utils::Backoff,
        watcher::{DefaultBackoff, Event},
    },
};

use serde::de::DeserializeOwned;

use super::{
    Change, Watch,
    events::{EventType, Events, Fault},
    intake::Arrival,
};
use crate::runtime::read;

/// kube's own backoff grows to a minute. After an outage a watch pauses twice: before it tries again, and when that try
/// finds it expired.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Keeps a watch from spinning on a server that ends each request at once.
const SHORTEST_REQUEST: Duration = Duration::from_secs(1);
const SMALLEST_PAGE: u32 = 10;

impl<K: Resource + DeserializeOwned> Watch<K> {
    /// Tells `take` of every change, for ever. Faults are logged, counted and retried with backoff.
    pub async fn follow(mut self, mut take: impl FnMut(Change<K>) + Send) {
        let resource = self.label.clone();
        let errors = self.operator.metrics.watch_errors(&resource);
        let mut backoff = DefaultBackoff::default();
        loop {
            let pool = self.operator.connections.current();
            let Err(fault) = self.request(&mut take).await else {
                backoff.reset();
                continue;
            };
            errors.inc();
            tracing::warn!(%resource, error = %fault, "cannot watch");
            take(Change::Gap { code: fault.code() });
            if matches!(fault, Fault::Silent(_)) {
                self.operator.connections.replace(&pool);
            }
            self.version.take_if(|_| fault.needs_list() || self.lists_after_gap);
            tokio::time::sleep(backoff.next().unwrap_or(LONGEST_PAUSE).min(LONGEST_PAUSE)).await;
        }
    }

    /// One watch request, after any list that is due.
    async fn request(&mut self, take: &mut impl FnMut(Change<K>)) -> Result<(), Fault> {
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list(take).await?,
        };
        // Between two requests, so that the deletion of whatever this finds is still to come.
        if let Some(namespace) = self.intake.usage.take_one_with_room() {
            self.retry_ignored(&namespace, take).await.inspect_err(|_| self.intake.usage.retry(&namespace))?;
        }
        let shortest = tokio::time::sleep(SHORTEST_REQUEST);
        let params = WatchParams {
            label_selector: self.params.label_selector.clone(),
            field_selector: self.params.field_selector.clone(),
            ..WatchParams::default()
        };
        let mut events = Events::since(&self.operator.client, &self.url(None), params, &version).await?;
        while let Some(event) = events.next().await? {
            let json = event.object.get().as_bytes();
            let version = match event.r#type {
                EventType::Added | EventType::Modified => self.hand_on(json, Arrival::Changed, take)?,
                EventType::Deleted => self.hand_on(json, Arrival::Deleted, take)?,
                EventType::Bookmark | EventType::Error => read::identity(json)?.resource_version,
            };
            self.version = version.or(self.version.take());
        }
        shortest.await;
        Ok(())
    }

    async fn list(&mut self, take: &mut impl FnMut(Change<K>)) -> Result<String, Fault> {
        take(Change::Event(Event::Init));
        self.intake.usage.begin_list();
        let client = self.operator.client.clone();
        let params = self.params.clone();
        let url = self.url(None);
        let mut is_answered = false;
        let visit = |json: &[u8]| {
            is_answered = true;
            self.hand_on(json, Arrival::Listed, take).map(|_| ControlFlow::Continue(()))
        };
        let listed = read::list(&client, &url, params, visit).await;
        // The API server gives a page a minute, which may be too little for one of large objects.
        if listed.is_err() && is_answered {
            self.params.limit = self.params.limit.map(|limit| (limit / 2).max(SMALLEST_PAGE));
        }
        let version = listed?.continue_value().unwrap_or_default();
        self.intake.usage.end_list();
        self.version = Some(version.clone());
        take(Change::Event(Event::InitDone));
        self.operator.readiness.set_awaited(&self.name(), false);
        Ok(version)
    }

    /// Takes in objects that found no room, until one finds none again.
    async fn retry_ignored(&mut self, namespace: &str, take: &mut impl FnMut(Change<K>)) -> Result<(), Fault> {
        let url = self.url(Some(namespace));
        let visit = |json: &[u8]| {
            let (_, changes) = self.intake.take(json, Arrival::Retried)?;
            if changes.iter().any(|change| matches!(change, Change::Ignored(_))) {
                return Ok(ControlFlow::Break(()));
            }
            changes.into_iter().for_each(&mut *take);
            Ok(ControlFlow::Continue(()))
        };
        if read::list(&self.operator.client, &url, self.params.clone(), visit).await?.is_continue() {
            take(Change::Complete { namespace: namespace.to_owned(), is_complete: true });
        }
        Ok(())
    }

    /// Gives the object's version.
    fn hand_on(
        &mut self,
        json: &[u8],
        arrival: Arrival,
        take: &mut impl FnMut(Change<K>),
    ) -> serde_json::Result<Option<String>> {
        let (version, changes) = self.intake.take(json, arrival)?;
        for change in changes {
            if let Change::Ignored(ignored) = &change {
                self.reporter.report(&self.resource, ignored);
            }
            take(change);
        }
        Ok(version)
    }
}
