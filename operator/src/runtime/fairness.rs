//! Shares a controller's reconciles among namespaces, so that one tenant's many or slow objects keep no other waiting.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const RECONCILES: usize = 16;
/// A namespace holds or queues for no more of them than this, so a newcomer is behind few of each other namespace's.
const RECONCILES_OF_A_NAMESPACE: usize = 12;

pub struct FairQueue {
    all: Arc<Semaphore>,
    namespaces: Mutex<HashMap<String, Arc<Semaphore>>>,
}

/// A reconcile may run while this is held.
pub struct Permit {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl Default for FairQueue {
    fn default() -> Self {
        Self { all: Arc::new(Semaphore::new(RECONCILES)), namespaces: Mutex::default() }
    }
}

impl FairQueue {
    pub async fn acquire(&self, namespace: &str) -> Permit {
        // Acquiring fails only on a closed semaphore, and these are never closed.
        let own = self.share_of(namespace).acquire_owned().await.ok();
        Permit { _permits: [own, Arc::clone(&self.all).acquire_owned().await.ok()] }
    }

    fn share_of(&self, namespace: &str) -> Arc<Semaphore> {
        let mut namespaces = self.namespaces.lock().unwrap_or_else(PoisonError::into_inner);
        // Idle namespaces are forgotten whenever the map would otherwise grow.
        if namespaces.len() == namespaces.capacity() {
            namespaces.retain(|_, share| Arc::strong_count(share) > 1);
        }
        let new = || Arc::new(Semaphore::new(RECONCILES_OF_A_NAMESPACE));
        Arc::clone(namespaces.entry(namespace.to_owned()).or_insert_with(new))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_busy_namespace_leaves_permits_for_others_within_the_total() {
        let queue = FairQueue::default();
        let take_all = |namespace| Vec::from_iter((0..100).map_while(|_| queue.acquire(namespace).now_or_never()));
        let busy = take_all("busy");
        let other = take_all("other");
        assert_eq!((busy.len(), other.len(), take_all("third").len()), (12, 4, 0));
        drop(busy);
        assert_eq!(take_all("third").len(), 12);
    }

    #[test]
    fn idle_namespaces_are_forgotten() {
        let queue = FairQueue::default();
        for number in 0..1000 {
            assert!(queue.acquire(&number.to_string()).now_or_never().is_some());
        }
        assert!(queue.namespaces.lock().unwrap().len() < 16);
    }
}
