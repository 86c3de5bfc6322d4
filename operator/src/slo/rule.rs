//! Keeps each PrometheusRule as it was rendered.

use std::{
    collections::BTreeMap,
    future::ready,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use assay_crds::{
    names::MANAGED_BY,
    tenant_slo::{Reason, TenantSLO},
};
use assay_rules::{Identity, PrometheusRule, Settings, TENANT_LABEL};
use futures::{Stream, StreamExt};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ObjectMeta, PostParams, Preconditions, TypeMeta},
    runtime::watcher,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::runtime::{
    Error, NAME, Operator,
    cache::{Cache, View},
    watch::{Need, watch},
};

/// A rule is tens of kilobytes, so they are listed a few at a time.
const PAGE_SIZE: u32 = 20;

/// A PrometheusRule as anyone may have edited it.
#[derive(Clone, Debug, Deserialize, Serialize, Resource)]
#[resource(inherit = PrometheusRule)]
pub struct Stored {
    #[serde(flatten)]
    types: Option<TypeMeta>,
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
}

/// What is kept of a rule: enough to see drift.
#[derive(Debug, PartialEq)]
pub struct Seen {
    pub namespace: String,
    pub name: String,
    pub owner: Option<Identity>,
    uid: Option<String>,
    owner_uids: Vec<String>,
    labels: BTreeMap<String, String>,
    spec_hash: u64,
}

impl View for Seen {
    type Source = Stored;

    fn of(mut rule: Stored) -> Self {
        let mut hasher = DefaultHasher::new();
        rule.spec.sort_all_objects();
        rule.spec.to_string().hash(&mut hasher);
        Self {
            namespace: rule.namespace().unwrap_or_default(),
            name: rule.name_any(),
            owner: Identity::claimed_by(&rule.metadata),
            uid: rule.uid(),
            owner_uids: rule.owner_references().iter().map(|owner| owner.uid.clone()).collect(),
            labels: rule.metadata.labels.unwrap_or_default(),
            spec_hash: hasher.finish(),
        }
    }

    fn group(&self) -> &str {
        &self.namespace
    }
}

impl Seen {
    /// Labels and annotations that others add, such as prometheus-operator's webhook, are no drift.
    fn satisfies(&self, wanted: &Seen) -> bool {
        (&self.owner, &self.owner_uids, self.spec_hash) == (&wanted.owner, &wanted.owner_uids, wanted.spec_hash)
            && wanted.labels.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }
}

pub struct Rules {
    client: Client,
    cache: Arc<Cache<Seen>>,
}

impl Rules {
    pub fn watching(operator: &Operator) -> Self {
        let selector = format!("{}={},{TENANT_LABEL}", MANAGED_BY.0, MANAGED_BY.1);
        let config = watcher::Config::default().labels(&selector).page_size(PAGE_SIZE);
        // Without the CRD this watch fails until it arrives, and everything else goes on.
        Self { client: operator.client.clone(), cache: Cache::following(watch(operator, config, Need::Optional)) }
    }

    /// The owner of each rule that changes or goes.
    pub fn changes(&self) -> impl Stream<Item = Identity> + use<> {
        self.cache.changes().filter_map(|rule| ready(rule.owner.clone()))
    }

    pub fn all(&self) -> Vec<Arc<Seen>> {
        self.cache.all()
    }

    /// The `namespace/name` of the rule of `slo`, if it has one in the right place.
    pub fn of(&self, slo: &TenantSLO, settings: &Settings) -> Option<String> {
        let (namespace, name) = Identity::of(slo).ok()?.rule_location(settings);
        self.cache.get(&namespace, &name).map(|_| format!("{namespace}/{name}"))
    }

    /// Creates the rule or puts it back, and gives its `namespace/name`. The name holds a hash of its owner's, so
    /// whatever has that name is taken over.
    pub async fn apply(&self, rule: &PrometheusRule) -> Result<String, Error> {
        let rule: Stored = serde_json::from_value(serde_json::to_value(rule)?)?;
        let wanted = Seen::of(rule.clone());
        let (namespace, name) = (&wanted.namespace, &wanted.name);
        if !self.cache.get(namespace, name).is_some_and(|seen| seen.satisfies(&wanted)) {
            let api = Api::<Stored>::namespaced(self.client.clone(), namespace);
            let params = PostParams { field_manager: Some(NAME.into()), ..PostParams::default() };
            self.cache.insert(match api.get_opt(name).await? {
                None => api.create(&params, &rule).await?,
                Some(stored) if Seen::of(stored.clone()).satisfies(&wanted) => stored,
                // Server-side apply would keep a group that somebody else added.
                Some(stored) => api.replace(name, &params, &restored(stored, rule)).await?,
            });
        }
        Ok(format!("{namespace}/{name}"))
    }

    pub async fn delete(&self, rule: &Seen) -> Result<(), Error> {
        let this_one = Preconditions { uid: rule.uid.clone(), resource_version: None };
        let api = Api::<Stored>::namespaced(self.client.clone(), &rule.namespace);
        api.delete(&rule.name, &DeleteParams::default().preconditions(this_one)).await?;
        Ok(())
    }
}

fn restored(mut stored: Stored, wanted: Stored) -> Stored {
    stored.labels_mut().extend(wanted.labels().clone());
    stored.annotations_mut().extend(wanted.annotations().clone());
    stored.metadata.owner_references = wanted.metadata.owner_references;
    Stored { spec: wanted.spec, ..stored }
}

/// Why a valid rule cannot be written for now.
pub struct Obstacle {
    pub reason: Reason,
    pub message: String,
}

/// What a failed write means for the status. Nothing, if a retry is likely to get through.
pub fn obstacle(error: &Error) -> Option<Obstacle> {
    let Error::Kube(kube::Error::Api(status)) = error else { return None };
    let names_an_object = status.details.as_ref().is_some_and(|details| !details.name.is_empty());
    match status.code {
        404 if !names_an_object => Some(Obstacle {
            reason: Reason::RuleCrdMissing,
            message: "The cluster has no PrometheusRule CRD, so nothing is measured. Install the Prometheus Operator, \
                      and the rule follows within a minute."
                .into(),
        }),
        409 | 429 | 503 | 504 => None,
        _ => {
            Some(Obstacle { reason: Reason::RuleRejected, message: format!("The PrometheusRule was refused: {error}") })
        }
    }
}
