//! The pods that hold or want GPUs. Watching every pod has a cost, so it starts with the first schedule that needs it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{Stream, StreamExt, channel::mpsc};

use crate::{
    cache::GpuPod,
    runtime::{
        Operator,
        cache::{Cache, View},
        watch::Watch,
    },
};

/// Changes are gathered for so long, since each reconcile looks at the whole fleet.
const PAUSE: Duration = Duration::from_millis(500);

pub struct GpuPods {
    cache: OnceLock<Arc<Cache<GpuPod>>>,
    changed: mpsc::UnboundedSender<()>,
}

impl GpuPods {
    /// Also gives a signal for each batch of changes.
    pub fn new() -> (Self, impl Stream<Item = ()>) {
        let (changed, changes) = mpsc::unbounded();
        (Self { cache: OnceLock::new(), changed }, changes)
    }

    pub async fn all(&self, operator: &Operator) -> Vec<Arc<GpuPod>> {
        let cache = self.cache.get_or_init(|| {
            let watch = Watch::new(operator, GpuPod::config(), GpuPod::FIELDS, GpuPod::QUOTA);
            let cache = Cache::<GpuPod>::following(watch.weighing(GpuPod::weight));
            let changed = self.changed.clone();
            let mut batches = cache.changes().map(drop).ready_chunks(1 << 16);
            tokio::spawn(async move {
                while batches.next().await.is_some() && changed.unbounded_send(()).is_ok() {
                    tokio::time::sleep(PAUSE).await;
                }
            });
            cache
        });
        cache.listed().await;
        cache.all()
    }
}
