//! Recorded verdicts, and what follows from them: the nodes' label and taint, and metrics.

mod marks;
mod metrics;
pub mod record;

use std::{sync::Arc, time::Duration};

use assay_crds::{Share, node_verdict::VERDICT_KEY};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::{Api, api::Patch};
use marks::Marks;
use serde_json::json;

use crate::{
    cache::{Caches, NodeView, VerdictView},
    runtime::{Error, Operator, write},
};

const RETRY: Duration = Duration::from_secs(10);

#[derive(clap::Args, Clone, Debug)]
#[group(id = "node-verdicts")]
#[command(next_help_heading = "Node actions")]
pub struct Settings {
    /// What a node's recorded verdict does to it: nothing, the label gpuassay.dev/verdict, or also a taint on Fail.
    #[arg(long, value_name = "ACTIONS", default_value = "off")]
    node_actions: NodeActions,
    /// The most GPU nodes that are marked as failed at a time: a count or a percentage.
    #[arg(long, value_name = "SHARE", default_value = "10%")]
    node_actions_max_failed: Share,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
enum NodeActions {
    Off,
    Label,
    Taint,
}

/// A GPU node with its recorded verdict, if it has one.
type Subject = (Arc<NodeView>, Option<Arc<VerdictView>>);

/// One loop for the whole fleet rather than one for each node, since the cap is the fleet's.
pub async fn run(operator: Operator, caches: Caches, settings: Settings) -> anyhow::Result<()> {
    let act = async {
        caches.listed().await;
        let collector = metrics::Collector {
            caches: caches.clone(),
            settings: settings.clone(),
            trusted_namespaces: Arc::clone(&operator.trusted_namespaces),
        };
        operator.metrics.register(|registry| registry.register_collector(Box::new(collector)));
        if settings.node_actions == NodeActions::Off {
            return std::future::pending().await;
        }
        let mut changes =
            stream::select(caches.nodes.changes().map(drop), caches.verdicts.changes().map(drop)).ready_chunks(4096);
        loop {
            let mut is_settled = true;
            for (node, marks) in marks::decide(&settings, &subjects(&caches)).changes {
                if let Err(error) = mark(&operator, &caches, &node, marks).await {
                    tracing::warn!(node = node.name, %error, "cannot label or taint the node");
                    is_settled = false;
                    // The changes that follow may count on the room under the cap that this one would have made.
                    if marks.frees(&node) {
                        break;
                    }
                }
            }
            tokio::select! { _ = changes.next() => {}, () = tokio::time::sleep(RETRY), if !is_settled => {} }
        }
    };
    tokio::select! { () = act => {}, () = operator.shutdown.requested() => {} }
    Ok(())
}

fn subjects(caches: &Caches) -> Vec<Subject> {
    let all = caches.nodes.all().into_iter().map(|node| (Arc::clone(&node), caches.verdict(&node)));
    all.filter(|(node, verdict)| verdict.is_some() || node.gpus.are_nvidias() || Marks::of(node) != Marks::default())
        .collect()
}

async fn mark(operator: &Operator, caches: &Caches, view: &NodeView, marks: Marks) -> Result<(), Error> {
    let api: Api<Node> = Api::all(operator.client.clone());
    let Some(node) = api.get_opt(&view.name).await?.filter(|node| node.metadata.uid.as_ref() == Some(&view.uid)) else {
        return Ok(());
    };
    let mut taints: Vec<Taint> = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).cloned().collect();
    taints.retain(|taint| taint.key != VERDICT_KEY);
    taints.extend(marks.tainted.then(marks::taint));
    // Taints are one atomic list, so the version guards those of others.
    let metadata = json!({"resourceVersion": node.metadata.resource_version, "labels": {VERDICT_KEY: marks.label}});
    let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"taints": taints}}));
    caches.nodes.insert(api.patch(&view.name, &write::params(), &patch).await?);

    tracing::info!(node = view.name, ?marks, "marked the node");
    let details = format!("See: kubectl -n {} get nodeverdict {} -o wide", operator.namespace, view.name);
    match (Marks::of(view).is_failed(), marks.is_failed()) {
        (false, true) => operator.events.warning(&node, "MarkedFailed", &details).await,
        (true, false) => operator.events.normal(&node, "MarkCleared", &details).await,
        _ => {}
    }
    Ok(())
}
