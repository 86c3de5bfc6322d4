//! What the commands about nodes read from the cluster.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, anyhow};
use assay_crds::node_verdict::NodeHealth;
use assay_pods::NodeView;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{Api, api::ListParams};
use serde::{Deserialize, de::DeserializeOwned};

use super::verdicts;
use crate::cluster::{Connection, nodes, request};

#[derive(Deserialize)]
struct Record {
    metadata: Name,
    #[serde(flatten)]
    health: NodeHealth,
}

#[derive(Deserialize)]
struct Name {
    name: String,
}

/// One node's record. The error says where else it may be.
pub async fn record(connection: &Connection, node: &str) -> Result<NodeHealth> {
    let namespace = &connection.namespace;
    record_if_any(connection, node).await?.ok_or_else(|| {
        anyhow!(
            "{node} has no NodeVerdict in the namespace {namespace}. Measure it in a run with recordNodeVerdict, or name the operator's namespace with -n"
        )
    })
}

pub async fn record_if_any(connection: &Connection, node: &str) -> Result<Option<NodeHealth>> {
    Ok(request(verdicts(connection).get_opt(node)).await?.map(|stored| stored.spec))
}

pub async fn records(connection: &Connection) -> Result<BTreeMap<String, NodeHealth>> {
    let all: Vec<Record> = list(connection, verdicts(connection).resource_url(), ListParams::default()).await?;
    Ok(all.into_iter().map(|record| (record.metadata.name, record.health)).collect())
}

/// The nodes, and whether their ResourceSlices could be read.
pub async fn nodes(connection: &Connection, selector: Option<&str>) -> Result<(Vec<Arc<NodeView>>, Result<()>)> {
    let client = &connection.client;
    let (all, slices) = tokio::join!(request(nodes::nodes(client, selector)), request(nodes::slices(client)));
    Ok((nodes::with_slices(all?, slices.as_deref().unwrap_or_default()), slices.map(drop)))
}

/// The pods that run on a node, or on all, as `namespace/name` by node. Those of DaemonSets are on every node, and tell nothing.
pub async fn pods(connection: &Connection, node: Option<&str>) -> Result<BTreeMap<String, Vec<String>>> {
    let on = node.map_or("spec.nodeName!=".to_owned(), |node| format!("spec.nodeName={node}"));
    let params = ListParams::default().fields(&format!("{on},status.phase!=Succeeded,status.phase!=Failed"));
    let all: Vec<PodBrief> =
        list(connection, Api::<Pod>::all(connection.client.clone()).resource_url(), params).await?;
    let mut by_node: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for PodBrief { metadata, spec } in all {
        if metadata.owner_references.iter().all(|owner| !matches!(&*owner.kind, "DaemonSet" | "Node")) {
            by_node.entry(spec.node_name).or_default().push(format!("{}/{}", metadata.namespace, metadata.name));
        }
    }
    Ok(by_node)
}

#[derive(Deserialize)]
struct PodBrief {
    metadata: Owned,
    spec: Placed,
}

/// Nothing else of a pod's metadata is decoded: a tenant can nest its managedFields past what the decoder takes.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Owned {
    namespace: String,
    name: String,
    #[serde(default)]
    owner_references: Vec<OwnerReference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Placed {
    node_name: String,
}

async fn list<T: DeserializeOwned>(connection: &Connection, url: &str, params: ListParams) -> Result<Vec<T>> {
    request(nodes::list(&connection.client, url, params)).await
}
