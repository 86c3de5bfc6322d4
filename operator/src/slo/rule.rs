//! Keeps each PrometheusRule as it was rendered.

use std::{
    future::ready,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use assay_crds::{
    names::MANAGED_BY,
    tenant_slo::{Reason, TenantSLO},
};
use assay_rules::{Identity, PrometheusRule, Settings, TENANT_LABEL};
use futures::{Stream, StreamExt};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ObjectMeta, Preconditions},
    core::Request,
    runtime::watcher,
};
use serde::Deserialize;
use serde_json::Value;

use super::room::Sizes;
use crate::runtime::{
    Error, Operator,
    cache::{Cache, View},
    read::{self, Keep},
    watch::{Quota, Watch},
    write,
};

const FIRST_LIST: Duration = Duration::from_secs(30);
/// A rule is tens of kilobytes, so they are listed a few at a time.
const PAGE_SIZE: u32 = 20;
/// A rule with more labels than this is read again at each reconcile, since the wanted ones may not be among them.
const MAX_LABELS: usize = 64;
/// All that must be written back when a rule is replaced. The API server keeps managedFields that are left out.
const REPLACED_FIELDS: Keep =
    Keep::Only(&[("metadata", Keep::Only(&[("managedFields", Keep::Nothing), ("*", Keep::All)])), ("spec", Keep::All)]);

/// A PrometheusRule as anyone may have edited it.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = PrometheusRule)]
pub struct Stored {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Digest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Value")]
struct Digest {
    hash: u64,
    bytes: usize,
}

impl From<Value> for Digest {
    fn from(spec: Value) -> Self {
        Self { bytes: assay_rules::size(&spec), hash: hash(spec) }
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What is kept of a rule: enough to see drift.
#[derive(Debug, PartialEq)]
pub struct Seen {
    pub namespace: String,
    pub name: String,
    pub owner: Option<Identity>,
    uid: Option<String>,
    owner_uids: Vec<String>,
    label_hashes: Vec<u64>,
    spec: Digest,
}

impl View for Seen {
    type Source = Stored;

    const QUOTA: Quota = Quota::Objects(10_000);

    fn of(rule: Stored) -> Self {
        Self {
            namespace: rule.namespace().unwrap_or_default(),
            name: rule.name_any(),
            owner: Identity::claimed_by(&rule.metadata),
            uid: rule.uid(),
            owner_uids: rule.owner_references().iter().map(|owner| owner.uid.clone()).collect(),
            label_hashes: rule.labels().iter().take(MAX_LABELS).map(hash).collect(),
            spec: rule.spec,
        }
    }

    fn group(&self) -> &str {
        &self.namespace
    }
}

impl Seen {
    /// Labels and annotations that others add, such as prometheus-operator's webhook, are no drift.
    fn satisfies(&self, wanted: &Seen) -> bool {
        (&self.owner, &self.owner_uids, self.spec) == (&wanted.owner, &wanted.owner_uids, wanted.spec)
            && wanted.label_hashes.iter().all(|label| self.label_hashes.contains(label))
    }
}

pub struct Rules {
    client: Client,
    cache: Arc<Cache<Seen>>,
}

impl Rules {
    pub fn watching(operator: &Operator, settings: &Settings) -> Self {
        let selector = format!("{}={},{TENANT_LABEL}", MANAGED_BY.0, MANAGED_BY.1);
        let config = watcher::Config::default().labels(&selector).page_size(PAGE_SIZE);
        // Without the CRD this watch fails until it arrives, and everything else goes on.
        let watch =
            Watch::new(operator, config, Seen::FIELDS, Seen::QUOTA).trusting(settings.rule_namespace.as_deref());
        Self { client: operator.client.clone(), cache: Cache::following(watch) }
    }

    /// The owner of each rule that changes or goes.
    pub fn changes(&self) -> impl Stream<Item = Identity> + use<> {
        self.cache.changes().filter_map(|rule| ready(rule.owner.clone()))
    }

    pub fn all(&self) -> Vec<Arc<Seen>> {
        self.cache.all()
    }

    /// Waits a moment for the first list, without which no rule counts against its namespace's room. It never comes
    /// while the CRD is missing.
    pub async fn listed(&self) {
        drop(tokio::time::timeout(FIRST_LIST, self.cache.listed()).await);
    }

    /// The stored rules of a namespace's TenantSLOs.
    pub fn sizes(&self, namespace: &str, settings: &Settings) -> Sizes {
        let beside = self.cache.group(settings.rule_namespace.as_deref().unwrap_or(namespace));
        let size = |rule: &Arc<Seen>| {
            let owner = rule.owner.as_ref().filter(|owner| owner.namespace() == namespace)?;
            Some((owner.name().to_owned(), rule.spec.bytes))
        };
        beside.values().filter_map(size).collect()
    }

    /// The `namespace/name` of the rule of `slo`, if it has one in the right place.
    pub fn of(&self, slo: &TenantSLO, settings: &Settings) -> Option<String> {
        let (namespace, name) = Identity::of(slo).ok()?.rule_location(settings);
        self.cache.get(&namespace, &name).map(|_| format!("{namespace}/{name}"))
    }

    /// Creates the rule or puts it back, and gives its `namespace/name`. The name holds a hash of its owner's, so
    /// whatever has that name is taken over.
    pub async fn apply(&self, rule: PrometheusRule) -> Result<String, Error> {
        let spec = Digest::from(serde_json::to_value(&rule.spec)?);
        let wanted = Seen::of(Stored { metadata: rule.metadata.clone(), spec });
        let Seen { namespace, name, .. } = &wanted;
        if !self.cache.get(namespace, name).is_some_and(|seen| seen.satisfies(&wanted)) {
            let api = Api::<Stored>::namespaced(self.client.clone(), namespace);
            self.cache.insert(match read::get_opt(&api, name, REPLACED_FIELDS).await? {
                Some(stored) if Seen::of(stored.clone()).satisfies(&wanted) => stored,
                stored => self.write(api.resource_url(), stored, rule).await?,
            });
        }
        Ok(format!("{namespace}/{name}"))
    }

    async fn write(&self, url: &str, stored: Option<Stored>, rule: PrometheusRule) -> Result<Stored, Error> {
        let params = write::create_params();
        let request = match stored {
            None => Request::new(url).create(&params, serde_json::to_vec(&rule)?),
            // Server-side apply would keep a group that somebody else added.
            Some(stored) => {
                Request::new(url).replace(&rule.name_any(), &params, serde_json::to_vec(&restored(stored, rule))?)
            }
        };
        Ok(read::answer(&self.client, request.map_err(kube::Error::BuildRequest)?, Seen::FIELDS).await?)
    }

    pub async fn delete(&self, rule: &Seen) -> Result<(), Error> {
        let this_one = Preconditions { uid: rule.uid.clone(), resource_version: None };
        let api = Api::<Stored>::namespaced(self.client.clone(), &rule.namespace);
        api.delete(&rule.name, &DeleteParams::default().preconditions(this_one)).await?;
        Ok(())
    }
}

fn restored(mut stored: Stored, wanted: PrometheusRule) -> PrometheusRule {
    stored.labels_mut().extend(wanted.labels().clone());
    stored.annotations_mut().extend(wanted.annotations().clone());
    stored.metadata.owner_references = wanted.metadata.owner_references;
    PrometheusRule { metadata: stored.metadata, spec: wanted.spec }
}

/// Why a valid rule cannot be written for now.
pub struct Obstacle {
    pub reason: Reason,
    pub message: String,
}

/// What a failed write means for the status. Nothing, if a retry is likely to get through.
pub fn obstacle(error: &Error) -> Option<Obstacle> {
    let status = match error {
        Error::Kube(kube::Error::Api(status)) => status,
        Error::Kube(kube::Error::SerdeError(cause)) => {
            let message = format!("The PrometheusRule cannot be put back, so delete it: {cause}");
            return Some(Obstacle { reason: Reason::RuleRejected, message });
        }
        _ => return None,
    };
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
