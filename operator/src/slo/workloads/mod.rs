//! Counts tenants' waits for GPUs, how their workloads end and what nodes they run on, which no standard exporter does.
//!
//! ```text
//! watches --kinds--> facts --namespace--> members --workload--> meters --export--> /metrics
//!                                                                  '------digest--> status
//! ```
//!
//! Counting is at most once. Each counter takes only events that happened after it was made, so a restart loses the
//! events in its gap and repeats none. While a watch is broken nothing is exported, and the gap lowers coverage.

mod digest;
mod export;
mod facts;
mod health;
mod kinds;
mod members;
mod meters;
mod namespace;
mod reads;
#[cfg(test)]
mod tests;
mod tracker;
mod waiting;
mod watches;
mod workload;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use assay_crds::{outcome::Verdict, tenant_slo::TenantSLO};
pub use digest::{Digest, Shown};
use futures::channel::mpsc;
use health::Recorded;
use jiff::Timestamp;
pub use kinds::Gpus;
use kube::runtime::reflector::{ObjectRef, Store};
pub use reads::refusal;
use tokio::sync::watch;
use tracker::Tracker;

use crate::cache::Caches;
use crate::runtime::Operator;

/// A busy queue changes all the time, so statuses follow it every so many ticks, and so many of them each time.
const TICKS_PER_DIGEST: u64 = 5;
const STATUSES_PER_DIGEST: usize = 50;

#[derive(Clone, Debug, Default)]
struct Shared(Arc<Mutex<Tracker>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Tracker> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Counting {
    pub digest: watch::Receiver<Digest>,
    /// Each TenantSLO whose status is behind the digest, or whose thresholds gain or lose their room.
    pub outdated: mpsc::UnboundedReceiver<ObjectRef<TenantSLO>>,
}

/// Registers the metrics and keeps them for ever.
pub fn count(operator: &Operator, caches: Caches, gpus: Gpus, slos: Store<TenantSLO>) -> Counting {
    let tracker = Shared::default();
    operator.metrics.register(|registry| registry.register_collector(Box::new(tracker.clone())));
    watches::start(operator, &tracker, gpus, caches.has_dra);
    let (notify, outdated) = mpsc::unbounded();
    let (publish, digest) = watch::channel(Digest::default());
    tokio::spawn(tick_forever(caches, slos, tracker, publish, notify));
    Counting { digest, outdated }
}

async fn tick_forever(
    caches: Caches,
    slos: Store<TenantSLO>,
    tracker: Shared,
    publish: watch::Sender<Digest>,
    notify: mpsc::UnboundedSender<ObjectRef<TenantSLO>>,
) {
    // Until then, every node would count as untested.
    tokio::join!(caches.nodes.listed(), caches.verdicts.listed());
    let mut notified = HashSet::new();
    for tick in 0.. {
        let now = Timestamp::now();
        let all = slos.state();
        let refused = tracker.lock().meters.keep_for(all.iter().map(|slo| &**slo), now);
        let refused: HashSet<_> = refused.into_iter().map(|slo| &slo.metadata.uid).collect();
        tracker.lock().tick(|node| recorded(&caches, node), now);
        // By its status, since room can go and come back between two ticks.
        let mut outdated: Vec<_> =
            all.iter().filter(|slo| refused.contains(&slo.metadata.uid) != reads::is_refused(slo)).collect();
        // Once for each version, so that a status that cannot be written is retried with backoff.
        let versions = outdated.iter().map(|slo| slo.metadata.resource_version.clone()).collect();
        outdated.retain(|slo| !notified.contains(&slo.metadata.resource_version));
        notified = versions;
        if tick % TICKS_PER_DIGEST == 0 {
            let digest = Digest::of(&tracker.lock(), now);
            let behind = all.iter().filter(|slo| digest.shown(slo) != Shown::by(slo)).collect();
            publish.send_replace(digest);
            outdated.extend(in_turns(behind).take(STATUSES_PER_DIGEST));
        }
        outdated.into_iter().for_each(|slo| drop(notify.unbounded_send(ObjectRef::from_obj(&**slo))));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// The longest unwritten first, and one of each namespace before a second of any: some may never be written.
fn in_turns(mut behind: Vec<&Arc<TenantSLO>>) -> impl Iterator<Item = &Arc<TenantSLO>> {
    behind.retain(|slo| slo.metadata.deletion_timestamp.is_none());
    behind.sort_by_key(|slo| slo.metadata.resource_version.as_deref().map(|version| (version.len(), version)));
    let mut turns: HashMap<&Option<String>, usize> = HashMap::new();
    let turn = |slo| {
        (*turns.entry(&Arc::<TenantSLO>::as_ref(slo).metadata.namespace).and_modify(|it| *it += 1).or_default(), slo)
    };
    let mut numbered: Vec<(usize, &Arc<TenantSLO>)> = behind.into_iter().map(turn).collect();
    numbered.sort_by_key(|(turn, _)| *turn);
    numbered.into_iter().map(|(_, slo)| slo)
}

fn recorded(caches: &Caches, node: &str) -> Option<Recorded> {
    let recorded = caches.verdict(&*caches.node(node)?).filter(|recorded| recorded.verdict != Verdict::NoVerdict)?;
    Some(Recorded { passed: recorded.verdict == Verdict::Pass, measured_at: recorded.measured_at.unwrap_or_default() })
}
