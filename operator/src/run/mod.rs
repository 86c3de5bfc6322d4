//! The BenchmarkRun controller.
//!
//! ```text
//! Pending   fix the targets: one BenchmarkReport for each, after its first pod if it can have one at once
//! Running   for each target: wait -> launch a pod -> collect its reports -> store -> delete the pod
//!           then, for all together: outliers, calibration, recorded verdicts
//! Finished  delete stray pods; delete the run once its TTL has passed
//! ```
//!
//! The reports are the state. A pod is believed only under the UID that its report holds, and a result is stored
//! before its pod is deleted, so a pass can be cut off anywhere.

mod act;
pub mod decide;
mod settings;
#[cfg(test)]
pub mod testing;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

pub use act::would_skip_all;
use assay_crds::{BenchmarkRun, benchmark_run::Phase};
use decide::{Memory, status::Ending};
pub use decide::{is_measurable, matching, refusal};
use futures::StreamExt;
use jiff::Timestamp;
use kube::{
    ResourceExt,
    runtime::{
        controller::Action,
        reflector::{ObjectRef, Store},
    },
};
pub use settings::Settings;

use crate::{
    cache::Caches,
    runtime::{self, Error, Operator, watch},
};

struct Context {
    operator: Operator,
    caches: Caches,
    settings: Settings,
    runs: Store<BenchmarkRun>,
    /// By the run's UID.
    memories: Mutex<HashMap<String, Memory>>,
}

pub async fn run(operator: Operator, caches: Caches, settings: Settings) -> anyhow::Result<()> {
    let controller = watch::controller::<BenchmarkRun>(&operator);
    let runs = controller.store();
    tokio::select! { () = caches.listed() => {}, () = operator.shutdown.requested() => return Ok(()) }

    let under_way = runs.clone();
    let on_node_change = caches.nodes.changes().ready_chunks(1024).flat_map(move |_| {
        let running = under_way.state_filter(|run| phase(run) == Phase::Running);
        futures::stream::iter(running).map(|run| ObjectRef::from_obj(&*run))
    });
    let controller = controller
        .reconcile_on(caches.pods.changes().map(|pod| pod.owner.reference()))
        .reconcile_on(caches.reports.changes().map(|record| record.owner.reference()))
        .reconcile_on(on_node_change);
    let context = Arc::new(Context { operator: operator.clone(), caches, settings, runs, memories: Mutex::default() });
    runtime::drive(&operator, "benchmarkrun", controller, move |run| reconcile(run, Arc::clone(&context))).await;
    Ok(())
}

async fn reconcile(run: Arc<BenchmarkRun>, context: Arc<Context>) -> Result<Action, Error> {
    let now = Timestamp::now();
    let wake = match phase(&run) {
        _ if run.metadata.deletion_timestamp.is_some() => None,
        Phase::Pending => act::start(&context, &run, now).await?,
        Phase::Running => {
            let mut memory = context.recall(&run);
            let wake = advance(&context, &run, &mut memory, now).await;
            context.memories().insert(run.uid().unwrap_or_default(), memory);
            wake?
        }
        Phase::Finished => {
            context.recall(&run);
            act::retire(&context, &run, now).await?
        }
    };
    Ok(runtime::requeue_at(wake))
}

/// One pass over a running run. Returns when the next is due if nothing changes before.
async fn advance(
    context: &Context,
    run: &BenchmarkRun,
    memory: &mut Memory,
    now: Timestamp,
) -> Result<Option<Timestamp>, Error> {
    let mut observed = act::observe(context, run).await?;
    let decisions = decide::pass(run, &context.settings, &observed, memory, now);
    let acted = act::carry_out(context, run, &observed, &decisions, memory, now).await;
    let is_over = decisions.next.iter().all(|next| *next == decide::Next::Done);
    let status_due = act::status_due(memory, now).filter(|_| !is_over);
    if status_due.is_none() {
        let ending = match is_over {
            true => act::finish(context, run, &mut observed.targets, &mut memory.pool).await?,
            false => Some(Ending::default()),
        };
        let Some(ending) = ending else { return Ok(Some(now)) };
        let status = decide::status::running(run, &observed.targets, &decisions.next, ending, now);
        act::publish(context, run, status, memory, now).await?;
    }
    Ok([decisions.wake(), acted?, status_due].into_iter().flatten().min())
}

fn phase(run: &BenchmarkRun) -> Phase {
    run.status.as_ref().map(|status| status.phase).unwrap_or_default()
}

impl Context {
    fn memories(&self) -> MutexGuard<'_, HashMap<String, Memory>> {
        self.memories.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes a run's memory out. A run that has none yet is the occasion to forget those that were deleted.
    fn recall(&self, run: &BenchmarkRun) -> Memory {
        let mut memories = self.memories();
        memories.remove(&run.uid().unwrap_or_default()).unwrap_or_else(|| {
            memories.retain(|uid, _| self.runs.find(|run| run.metadata.uid.as_ref() == Some(uid)).is_some());
            Memory::default()
        })
    }
}
