//! Counts tenants' waits for GPUs, how their Jobs end and what nodes they run on, which no standard exporter does.
//!
//! Counting is at most once. Each counter takes only events that happened after it was made, so a restart loses the
//! events in its gap and repeats none. While a watch is broken nothing is exported, and the gap lowers coverage.

mod export;
mod health;
mod meters;
mod objects;
mod reads;
#[cfg(test)]
mod tests;
mod tracker;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use assay_crds::{names::RUN_UID_LABEL, outcome::Verdict, tenant_slo::TenantSLO};
use futures::channel::mpsc;
use health::Recorded;
use jiff::Timestamp;
use kube::runtime::{
    reflector::{ObjectRef, Store},
    watcher::Config,
};
use objects::{Job, Pod};
pub use reads::refusal;
use tracker::Tracker;

use crate::cache::Caches;
use crate::runtime::{
    Operator,
    watch::{Quota, Watch},
};

/// Of the pods that ask for GPUs, and again of such Jobs.
const QUOTA: Quota = Quota::Objects(20_000);

#[derive(clap::Args, Debug)]
#[group(id = "workloads")]
pub struct Settings {
    /// Pods and Jobs count as GPU workloads if they ask for a resource whose name starts with this. Repeatable.
    #[arg(long = "gpu-resource-prefix", value_name = "PREFIX", default_values = ["nvidia.com/gpu", "nvidia.com/mig-"])]
    gpu_prefixes: Vec<String>,
}

#[derive(Clone, Debug, Default)]
struct Shared(Arc<Mutex<Tracker>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Tracker> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Registers the metrics and keeps them for ever. Gives each TenantSLO whose thresholds gain or lose their room.
pub fn count(
    operator: &Operator,
    caches: Caches,
    settings: Settings,
    slos: Store<TenantSLO>,
) -> mpsc::UnboundedReceiver<ObjectRef<TenantSLO>> {
    let tracker = Shared::default();
    operator.metrics.register(|registry| registry.register_collector(Box::new(tracker.clone())));
    let gpus: Arc<[String]> = settings.gpu_prefixes.into();
    follow_pods(operator, tracker.clone(), Arc::clone(&gpus));
    follow_jobs(operator, tracker.clone(), gpus);
    let (notify, changes) = mpsc::unbounded();
    tokio::spawn(keep_time(caches, slos, tracker, notify));
    changes
}

fn follow_pods(operator: &Operator, tracker: Shared, gpus: Arc<[String]>) {
    // Agent pods would be left out anyway, and the API server need not send them twice.
    let tenants = Config::default().labels(&format!("!{RUN_UID_LABEL}"));
    let wanted = Arc::clone(&gpus);
    let watch =
        Watch::new(operator, tenants, Pod::FIELDS, QUOTA).weighing(move |pod: &Pod| pod.asks_for(&wanted).into());
    tokio::spawn(watch.listing_after_gaps().follow(move |change| tracker.lock().on_pod(change, &gpus)));
}

fn follow_jobs(operator: &Operator, tracker: Shared, gpus: Arc<[String]>) {
    let wanted = Arc::clone(&gpus);
    let watch = Watch::new(operator, Config::default(), Job::FIELDS, QUOTA)
        .weighing(move |job: &Job| job.asks_for(&wanted).into());
    tokio::spawn(
        watch.listing_after_gaps().follow(move |change| tracker.lock().on_job(change, &gpus, Timestamp::now())),
    );
}

async fn keep_time(
    caches: Caches,
    slos: Store<TenantSLO>,
    tracker: Shared,
    notify: mpsc::UnboundedSender<ObjectRef<TenantSLO>>,
) {
    // Until then, every node would count as untested.
    tokio::join!(caches.nodes.listed(), caches.verdicts.listed());
    let mut notified = HashSet::new();
    loop {
        let now = Timestamp::now();
        let all = slos.state();
        let refused = tracker.lock().meters.keep_for(all.iter().map(|slo| &**slo), now);
        let refused: HashSet<_> = refused.into_iter().map(|slo| &slo.metadata.uid).collect();
        // By its status, since room can go and come back between two ticks.
        let outdated: Vec<_> =
            all.iter().filter(|slo| refused.contains(&slo.metadata.uid) != reads::is_refused(slo)).collect();
        // Once for each version, so that a status that cannot be written is retried with backoff.
        for slo in outdated.iter().filter(|slo| !notified.contains(&slo.metadata.resource_version)) {
            drop(notify.unbounded_send(ObjectRef::from_obj(&***slo)));
        }
        notified = outdated.iter().map(|slo| slo.metadata.resource_version.clone()).collect();
        tracker.lock().tick(|node| recorded(&caches, node), now);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn recorded(caches: &Caches, node: &str) -> Option<Recorded> {
    let recorded = caches.verdict(&*caches.node(node)?).filter(|recorded| recorded.verdict != Verdict::NoVerdict)?;
    Some(Recorded { passed: recorded.verdict == Verdict::Pass, measured_at: recorded.measured_at.unwrap_or_default() })
}
