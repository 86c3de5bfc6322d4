//! Counts tenants' waits for GPUs, how their Jobs end and what nodes they run on, which no standard exporter does.
//!
//! Counting is at most once. Each counter takes only events that happened after it was made, so a restart loses the
//! events in its gap and repeats none. While a watch is broken nothing is exported, and the gap lowers coverage.

mod export;
mod health;
mod meters;
mod objects;
#[cfg(test)]
mod tests;
mod tracker;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use assay_crds::{names::RUN_UID_LABEL, outcome::Verdict, tenant_slo::TenantSLO};
use futures::{StreamExt, stream::BoxStream};
use health::Recorded;
use jiff::Timestamp;
use kube::runtime::{
    reflector::Store,
    watcher::{Config, Event},
};
use objects::{Job, Pod};
use tracker::Tracker;

use crate::fleet::Fleet;
use crate::runtime::{
    Operator,
    watch::{Need, Watched, watch_with_gaps},
};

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

/// Registers the metrics, and gives the future that keeps them for ever.
pub fn count(
    operator: &Operator,
    fleet: Fleet,
    settings: Settings,
    slos: Store<TenantSLO>,
) -> impl Future<Output = ()> + use<> {
    let (operator, tracker) = (operator.clone(), Shared::default());
    operator.metrics.register(|registry| registry.register_collector(Box::new(tracker.clone())));
    async move {
        let gpus = &settings.gpu_prefixes;
        // Agent pods would be left out anyway, and the API server need not send them twice.
        let tenants = Config::default().labels(&format!("!{RUN_UID_LABEL}"));
        let pods = follow(&operator, tenants, |event: Option<Event<Pod>>| tracker.lock().on_pod(event, gpus));
        let jobs = follow(&operator, Config::default(), |event: Option<Event<Job>>| {
            tracker.lock().on_job(event, gpus, Timestamp::now())
        });
        let clock = async {
            // Until then, every node would count as untested.
            tokio::join!(fleet.nodes.listed(), fleet.verdicts.listed());
            loop {
                let verdict = |node: &str| recorded(&fleet, node);
                tracker.lock().tick(slos.state().iter().map(|slo| &**slo), verdict, Timestamp::now());
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::join!(pods, jobs, clock);
    }
}

fn recorded(fleet: &Fleet, node: &str) -> Option<Recorded> {
    let recorded = fleet.verdict(&*fleet.node(node)?)?;
    Some(Recorded { passed: recorded.verdict == Verdict::Pass, measured_at: recorded.measured_at })
}

/// Hands on each event, and `None` when the watch breaks. A watch that resumes does not say when it has caught up, so a
/// broken one is replaced by a new list.
async fn follow<K: Watched>(operator: &Operator, config: Config, take: impl Fn(Option<Event<K>>)) {
    loop {
        let mut events: BoxStream<_> = watch_with_gaps(operator, config.clone(), Need::Optional).boxed();
        let mut listed = false;
        while let Some(event) = events.next().await {
            listed |= matches!(event, Some(Event::InitDone));
            let broke = listed && event.is_none();
            take(event);
            if broke {
                break;
            }
        }
        // A list that works followed by a watch that does not would otherwise spin.
        tokio::time::sleep(Duration::from_secs(5)).await;
    }
}
