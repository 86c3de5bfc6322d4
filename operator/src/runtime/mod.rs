//! What every controller shares: the client, watches, the reconcile loop, events, metrics, leader election and shutdown.

pub mod cache;
mod clock;
mod controller;
mod events;
mod guard;
mod health;
pub mod http;
pub mod leader;
mod metrics;
mod shutdown;
mod turns;
pub mod watch;
pub mod write;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
pub use clock::{after, requeue_at};
pub use controller::{Error, drive};
pub use events::Events;
pub use health::Readiness;
use kube::{Client, client::ClientBuilder};
use leader::{Election, Mandate};
pub use metrics::Metrics;
pub use shutdown::Shutdown;
use tower::filter::FilterLayer;

/// The field manager of every write, and the source of every event.
pub const NAME: &str = "gpu-assay";

/// What readiness awaits until the election has had an answer.
const LEASES: &str = "leases";

/// A handle on the running operator; cheap to clone.
#[derive(Clone)]
pub struct Operator {
    /// It writes only while this replica leads.
    pub client: Client,
    /// The namespace that the operator runs in, or outside a cluster that of the current context.
    pub namespace: String,
    pub events: Events,
    pub metrics: Arc<Metrics>,
    pub readiness: Readiness,
    pub shutdown: Shutdown,
}

impl Operator {
    pub async fn connect(leadership: leader::Settings) -> anyhow::Result<(Self, Option<Election>)> {
        // It fails only if a provider is installed already.
        #[allow(deprecated, reason = "kube is built on ring, and two providers cannot be mixed")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let mut config = kube::Config::infer()
            .await
            .context("no cluster to talk to: run in a pod, or point KUBECONFIG at a kubeconfig")?;
        // The client would retry for minutes inside one pass, on facts that grow stale. Passes are retried instead.
        config.default_retry = false;
        // Just above the time after which the API server ends a watch.
        config.read_timeout = Some(Duration::from_secs(310));
        let builder = || ClientBuilder::try_from(config.clone()).context("cannot build a Kubernetes client");

        let mandate = Mandate::new(leadership.leader_elect);
        let client = builder()?.with_layer(&FilterLayer::new(mandate.clone())).build();
        let operator = Self {
            namespace: std::env::var("POD_NAMESPACE").unwrap_or_else(|_| config.default_namespace.clone()),
            events: Events::new(client.clone()),
            client,
            metrics: Arc::new(Metrics::new(mandate.clone())),
            readiness: Readiness::default(),
            shutdown: Shutdown::on_signal()?,
        };
        if !leadership.leader_elect {
            return Ok((operator, None));
        }
        operator.readiness.set_awaited(LEASES, true);
        Ok((operator, Some(Election::new(builder()?.build(), leadership, mandate))))
    }
}
