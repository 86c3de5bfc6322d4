//! Says in its status that a TenantSLO is past a limit. It is not reconciled, so the figures there would go stale.

use assay_crds::{
    conditions::{Conditions, READY, STALLED},
    tenant_slo::{Reason, SloStatus, TenantSLO},
};
use assay_rules::Identity;
use jiff::Timestamp;
use kube::{Api, Client, Resource, ResourceExt, api::ObjectMeta};
use serde::Deserialize;
use tokio::sync::mpsc;

use crate::runtime::{
    Error, Operator,
    read::{self, Keep},
    watch::Ignored,
    write,
};

/// How many may wait for their status. Any more are only counted.
const QUEUE: usize = 4096;

/// A TenantSLO without its spec.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = TenantSLO)]
pub struct WithoutSpec {
    metadata: ObjectMeta,
    status: Option<SloStatus>,
}

impl WithoutSpec {
    pub async fn exists(client: &Client, slo: &Identity) -> kube::Result<bool> {
        let api = Api::<Self>::namespaced(client.clone(), slo.namespace());
        Ok(read::get_opt(&api, slo.name(), Keep::Only(&[("metadata", Keep::IDENTITY)])).await?.is_some())
    }
}

pub fn reporter(operator: &Operator) -> impl FnMut(Ignored) + use<> {
    let client = operator.client.clone();
    let (queue, mut queued) = mpsc::channel::<Ignored>(QUEUE);
    tokio::spawn(async move {
        while let Some(ignored) = queued.recv().await {
            if let Err(error) = report(&client, &ignored).await {
                tracing::warn!(name = ignored.metadata.name, %error, "cannot write the status of an ignored TenantSLO");
            }
        }
    });
    move |ignored| {
        if ignored.cause.is_limit() {
            drop(queue.try_send(ignored));
        }
    }
}

async fn report(client: &Client, ignored: &Ignored) -> Result<(), Error> {
    let ObjectMeta { namespace, name, resource_version, .. } = &ignored.metadata;
    let api = Api::<WithoutSpec>::namespaced(client.clone(), namespace.as_deref().unwrap_or_default());
    let fields = Keep::Only(&[("metadata", Keep::IDENTITY), ("status", Keep::All)]);
    let found = read::get_opt(&api, name.as_deref().unwrap_or_default(), fields).await?;
    // A later version may be within the limits, and comes here by itself if it is not.
    let Some(slo) = found.filter(|slo| slo.resource_version() == *resource_version) else { return Ok(()) };
    let previous = slo.status.clone().unwrap_or_default();
    let message = format!("{} Any earlier rules stay in place.", ignored.message());
    let conditions = Conditions::new(&previous.conditions, slo.metadata.generation, Timestamp::now())
        .with(READY, Some(false), Reason::LimitExceeded, &message)
        .with(STALLED, Some(true), Reason::LimitExceeded, &message);
    let status = SloStatus {
        observed_generation: slo.metadata.generation.unwrap_or_default(),
        conditions: conditions.build(),
        rule: previous.rule.clone(),
        ..SloStatus::default()
    };
    write::status(client, &slo, Some(&previous), &status).await.map(drop)
}
