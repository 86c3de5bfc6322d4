//! What Prometheus says about every objective, polled with three requests however many there are.

mod client;
mod snapshot;

use std::sync::Arc;

use assay_crds::tenant_slo::TenantSLO;
use client::Prometheus;
pub use client::Settings;
use futures::channel::mpsc;
use kube::{
    ResourceExt,
    runtime::reflector::{ObjectRef, Store},
};
pub use snapshot::{Attained, Figures, Snapshot};
use tokio::sync::watch;

#[derive(Debug, PartialEq)]
pub enum Answer {
    NotConfigured,
    /// The cause, in words that stay the same while it does and that a tenant may read.
    Unavailable(String),
    Figures(Snapshot),
}

pub struct Live(watch::Receiver<Arc<Answer>>);

type Changes = mpsc::UnboundedReceiver<ObjectRef<TenantSLO>>;

impl Live {
    /// Starts polling, and gives the TenantSLOs whose figures change. It waits for the first answer, so that a
    /// restart does not blank every status and then write it again.
    pub async fn start(settings: Settings, slos: Store<TenantSLO>) -> anyhow::Result<(Self, Changes)> {
        let (notify, changes) = mpsc::unbounded();
        let Some(prometheus) = Prometheus::new(&settings)? else {
            return Ok((Self(watch::channel(Arc::new(Answer::NotConfigured)).1), changes));
        };
        slos.wait_until_ready().await?;
        let (publish, latest) = watch::channel(Arc::new(ask(&prometheus, &slos, &Answer::NotConfigured).await));
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(settings.interval()).await;
                let old = Arc::clone(&publish.borrow());
                let new = Arc::new(ask(&prometheus, &slos, &old).await);
                publish.send_replace(Arc::clone(&new));
                for slo in slos.state().iter().filter(|slo| differs(&old, &new, slo)) {
                    drop(notify.unbounded_send(ObjectRef::from_obj(&**slo)));
                }
            }
        });
        Ok((Self(latest), changes))
    }

    pub fn latest(&self) -> Arc<Answer> {
        Arc::clone(&self.0.borrow())
    }
}

/// Asks twice before giving up, since one lost request would rewrite every status.
async fn ask(prometheus: &Prometheus, slos: &Store<TenantSLO>, before: &Answer) -> Answer {
    let exists = |namespace: &str, name: &str, objective: &str| {
        let slo = slos.get(&ObjectRef::new(name).within(namespace));
        slo.is_some_and(|slo| slo.spec.objectives.iter().any(|own| own.name == objective))
    };
    let mut answer = prometheus.snapshot(exists).await;
    if answer.is_err() {
        tokio::time::sleep(client::RETRY_AFTER).await;
        answer = prometheus.snapshot(exists).await;
    }
    answer.map(Answer::Figures).unwrap_or_else(|error| {
        let unavailable = Answer::Unavailable(error.to_string());
        if unavailable != *before {
            tracing::warn!(error = format!("{error:#}"), "cannot read from Prometheus");
        }
        unavailable
    })
}

fn differs(old: &Answer, new: &Answer, slo: &TenantSLO) -> bool {
    let (Answer::Figures(old), Answer::Figures(new)) = (old, new) else { return old != new };
    let key = (slo.namespace().unwrap_or_default(), slo.name_any());
    old.retention != new.retention || old.slos.get(&key) != new.slos.get(&key)
}
