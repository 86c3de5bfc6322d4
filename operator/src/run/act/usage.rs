//! What other pods hold on each node.

use std::{collections::HashMap, sync::Arc};

use assay_crds::{BenchmarkRun, benchmark_run::WhenBusy, names};
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::{Api, ResourceExt, api::ListParams};

use crate::{
    cache::{Caches, RunView},
    run::decide::{
        self,
        targets::{self, Candidates, Usage},
    },
    runtime::{Error, Operator},
};

/// Whether a run that started now would skip busy nodes and be left with none that it can measure.
pub async fn would_skip_all(
    operator: &Operator,
    caches: &Caches,
    run: &BenchmarkRun,
    replaced: &[Arc<RunView>],
) -> Result<bool, Error> {
    if run.spec.nodes.when_busy != WhenBusy::Skip {
        return Ok(false);
    }
    let usage = usage(operator, caches, &run.spec.gpus.resource, replaced).await?;
    let chosen = targets::choose(&run.spec, &Candidates { nodes: caches.nodes.all(), usage, ..Candidates::default() });
    let is_measurable = |name: &String| caches.node(name).is_some_and(|node| decide::is_measurable(&run.spec, &node));
    Ok(chosen.skipped_busy > 0 && !chosen.names.iter().any(is_measurable))
}

/// Read once and page by page, since a cache of every pod would outweigh all else that the operator holds.
pub async fn usage(
    operator: &Operator,
    caches: &Caches,
    resource: &str,
    replaced: &[Arc<RunView>],
) -> Result<HashMap<String, Usage>, Error> {
    // Agent pods that are gone in seconds must not make the run that follows them skip their nodes.
    let cancelled = caches.runs.all().into_iter().filter(|run| run.cancelled);
    let ending: Vec<String> = cancelled.chain(replaced.iter().cloned()).map(|run| run.uid.clone()).collect();
    let is_leaving = |pod: &Pod| {
        pod.labels()
            .get(names::RUN_UID_LABEL)
            .is_some_and(|uid| pod.metadata.deletion_timestamp.is_some() || ending.contains(uid))
    };
    let api: Api<Pod> = Api::all(operator.client.clone());
    let mut params =
        ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!=").limit(250);
    let mut usage: HashMap<String, Usage> = HashMap::new();
    loop {
        let page = api.list(&params).await?;
        for pod in page.items.iter().filter(|pod| !is_leaving(pod)) {
            let Some(spec) = &pod.spec else { continue };
            let gpus = |container: &Container| {
                let limit = container.resources.as_ref().and_then(|resources| resources.limits.as_ref()?.get(resource));
                limit.map_or(0, |count| count.0.parse::<u16>().map_or(u16::MAX.into(), u32::from))
            };
            let at_start = spec.init_containers.iter().flatten().map(gpus).max().unwrap_or(0);
            let node = usage.entry(spec.node_name.clone().unwrap_or_default()).or_default();
            node.gpus += at_start.max(spec.containers.iter().map(gpus).sum());
            node.another_run |= pod.labels().contains_key(names::RUN_UID_LABEL);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(usage);
        }
    }
}
