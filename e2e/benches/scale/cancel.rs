//! A run on every node that is cancelled as it starts.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use assay_crds::{BenchmarkRun, outcome::Reason};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::Patch;
use kube::runtime::watcher::{Event, watcher};
use serde_json::json;

use crate::figures::Cancel;
use crate::kubelet::ENDLESS_RUN;
use crate::runs::Fleet;

/// The cancel is sent once a tenth of the pods exist. None of them ends by itself.
pub async fn measure(fleet: &Fleet<'_>) -> Result<Cancel> {
    let mut events = watcher(fleet.api::<Pod>(), Default::default()).boxed();
    fleet.start_on_all(ENDLESS_RUN, json!({})).await?;
    let mut made = HashSet::new();
    while made.len() < fleet.size.div_ceil(10) {
        if let Event::Apply(pod) | Event::InitApply(pod) = events.try_next().await?.context("the watch ended")? {
            made.insert(pod.name_any());
        }
    }
    let before = made.len();
    let sent = Instant::now();
    let cancel = Patch::Merge(json!({"spec": {"cancel": true}}));
    fleet.api::<BenchmarkRun>().patch(ENDLESS_RUN, &Default::default(), &cancel).await?;

    let mut first = None;
    let mut last = Duration::ZERO;
    let mut follow = async || -> Result<()> {
        loop {
            match events.try_next().await?.context("the watch ended")? {
                Event::Apply(pod) if pod.metadata.deletion_timestamp.is_none() => drop(made.insert(pod.name_any())),
                Event::Apply(_) | Event::Delete(_) => {
                    last = sent.elapsed();
                    first.get_or_insert(last);
                }
                _ => {}
            }
        }
    };
    let status =
        tokio::select! { status = fleet.finished(ENDLESS_RUN) => status?, Err(error) = follow() => return Err(error) };
    ensure!(
        status.reason == Some(Reason::Cancelled) && status.counts.no_verdict as usize == fleet.size,
        "{}",
        status.message
    );
    let first = first.context("no pod was deleted")?;
    println!(
        "A cancel at {before} pods: {} more were made, the first was deleted after {first:.2?},",
        made.len() - before
    );
    println!("  the last had gone after {last:.2?}, and every node was accounted for after {:.1?}", sent.elapsed());
    Ok(Cancel { size: fleet.size, first, last })
}
