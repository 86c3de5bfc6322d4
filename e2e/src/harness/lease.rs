//! Shares the cluster among tests that run in parallel. Leases are granted in the order of asking.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::NODES;

/// More tests than ever run at once.
const SEATS: u32 = 1024;

static CLUSTER_SEATS: Semaphore = Semaphore::const_new(SEATS as usize);
static NODE_SEATS: Semaphore = Semaphore::const_new(NODES.len());
static FREE_NODES: LazyLock<Mutex<Vec<&str>>> = LazyLock::new(|| Mutex::new(NODES.to_vec()));

/// What a test needs for itself. It asks once, at its start, so that tests cannot deadlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// No node: the test runs no pod.
    Api,
    OneNode,
    BothNodes,
    /// Both nodes, and no other test runs. The release's values and the CRDs are put back afterwards.
    WholeCluster,
    /// The same, with two more nodes.
    FourNodes,
}

pub(super) struct Lease {
    needs: Needs,
    nodes: Vec<&'static str>,
    _seats: [SemaphorePermit<'static>; 2],
}

impl Lease {
    pub async fn acquire(needs: Needs) -> Result<Self> {
        let (cluster_seats, node_count) = match needs {
            Needs::Api => (1, 0),
            Needs::OneNode => (1, 1),
            Needs::BothNodes => (1, NODES.len()),
            Needs::WholeCluster | Needs::FourNodes => (SEATS, NODES.len()),
        };
        let seats =
            [CLUSTER_SEATS.acquire_many(cluster_seats).await?, NODE_SEATS.acquire_many(node_count.try_into()?).await?];
        let mut nodes: Vec<_> = free_nodes().drain(..node_count).collect();
        nodes.sort_unstable();
        Ok(Self { needs, nodes, _seats: seats })
    }

    pub fn nodes(&self) -> &[&'static str] {
        &self.nodes
    }

    pub fn is_whole_cluster(&self) -> bool {
        matches!(self.needs, Needs::WholeCluster | Needs::FourNodes)
    }

    pub fn has_spare_nodes(&self) -> bool {
        self.needs == Needs::FourNodes
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        free_nodes().append(&mut self.nodes);
    }
}

fn free_nodes() -> MutexGuard<'static, Vec<&'static str>> {
    FREE_NODES.lock().unwrap_or_else(PoisonError::into_inner)
}
