//! Leader election: of several replicas one works, and the others wait with no caches.
//!
//! A Lease stops nobody by itself: a leader that is frozen or cut off still believes that it leads. So its client
//! has a [`Fence`] that closes, by its own clock, before any other replica may take the Lease, and that lets no write
//! through from then on. The election crates for kube give no such deadline, and compare different machines' clocks.

mod fence;
mod lease;

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
pub use fence::Fence;
use fence::Moment;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use lease::{Candidate, Decision};

use super::{NAME, Readiness, write};

#[derive(clap::Args, Clone, Debug)]
#[group(id = "leader")]
#[command(next_help_heading = "Leader election")]
pub struct Settings {
    /// Work only while holding a Lease in the operator's own namespace, so that several replicas can run.
    #[arg(long)]
    pub leader_elect: bool,
    /// The name of that Lease.
    #[arg(long, value_name = "NAME", default_value = NAME, requires = "leader_elect")]
    lease_name: String,
    /// How long a silent leader keeps the Lease. It stops writing after two thirds of this.
    #[arg(long, value_name = "SECONDS", default_value_t = 15, requires = "leader_elect")]
    #[arg(value_parser = clap::value_parser!(u16).range(3..=3600))]
    lease_seconds: u16,
}

pub struct Election {
    /// Its client is not the fenced one, and so does not queue behind the controllers' requests either.
    leases: Api<Lease>,
    name: String,
    duration: Duration,
    candidate: Candidate,
    fence: Fence,
}

impl Election {
    pub fn new(client: Client, settings: Settings, fence: Fence) -> Self {
        // The kubelet runs one container of a pod at a time, so one that has restarted may carry on with its Lease.
        let identity = std::env::var("POD_NAME")
            .unwrap_or_else(|_| format!("{NAME}-{}-{}", std::process::id(), Timestamp::now().as_nanosecond()));
        Self {
            leases: Api::default_namespaced(client),
            candidate: Candidate::new(identity, &settings.lease_name, settings.lease_seconds),
            name: settings.lease_name,
            duration: Duration::from_secs(settings.lease_seconds.into()),
            fence,
        }
    }

    /// Returns when this replica leads. It is ready from the first time that it gets an answer about the Lease.
    pub async fn win(&mut self, readiness: &Readiness) {
        loop {
            let outcome = self.try_acquire().await;
            if outcome.is_ok() {
                readiness.set_awaited(super::LEASES, false);
            }
            if matches!(outcome, Ok(true)) {
                return tracing::info!(lease = self.name, "leading");
            }
            tokio::time::sleep(self.duration / 15).await;
        }
    }

    /// Renews the Lease until another replica has had it, whose work makes all that this one remembers stale.
    /// An outage of the API server that lets nobody take over only closes the fence meanwhile.
    pub async fn hold(&mut self) -> anyhow::Error {
        let mut pause = self.duration / 5;
        loop {
            tokio::time::sleep(pause).await;
            pause = match self.try_acquire().await {
                Ok(true) => self.duration / 5,
                Ok(false) => break,
                Err(()) => self.duration / 15,
            };
        }
        self.fence.close();
        anyhow::anyhow!("another replica took the Lease {}; this one must start afresh", self.name)
    }

    /// Hands the Lease back, so that a standby need not wait for it to run out.
    pub async fn resign(&self) {
        self.fence.close();
        let release = async {
            if let Some(lease) = self.leases.get_opt(&self.name).await?.and_then(|lease| self.candidate.released(lease))
            {
                self.leases.replace(&self.name, &write::create_params(), &lease).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = within(self.duration / 3, release).await {
            tracing::warn!(lease = self.name, "cannot hand the Lease back: {error:#}");
        }
    }

    /// Whether this replica holds the Lease now. An error has been logged.
    async fn try_acquire(&mut self) -> Result<bool, ()> {
        within(self.duration / 3, self.read_and_claim()).await.map_err(|error| {
            self.candidate.read_failed();
            tracing::warn!(lease = self.name, "cannot read or write the Lease: {error:#}");
        })
    }

    async fn read_and_claim(&mut self) -> anyhow::Result<bool> {
        let found = self.leases.get_opt(&self.name).await?;
        let Decision::Claim(lease) = self.candidate.decide(found, Instant::now(), Timestamp::now()) else {
            return Ok(false);
        };
        // Taken before the request, since the others count from no earlier than its arrival.
        let sent = Moment::now();
        let written = match lease.metadata.resource_version {
            Some(_) => self.leases.replace(&self.name, &write::create_params(), &lease).await,
            None => self.leases.create(&write::create_params(), &lease).await,
        };
        match written {
            Ok(_) => self.fence.open(sent, self.duration * 2 / 3),
            Err(kube::Error::Api(status)) if status.code == 409 => bail!("another replica wrote it first"),
            Err(error) => return Err(error.into()),
        }
        self.candidate.acquired();
        Ok(true)
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::time::timeout(limit, work).await.with_context(|| format!("no answer in {limit:?}"))?
}
