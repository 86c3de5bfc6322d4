//! What the commands about nodes read from the cluster.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use assay_crds::node_verdict::NodeHealth;
use k8s_openapi::{
    api::core::v1::{Node, Pod},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api,
    api::{ListParams, ObjectMeta},
    core::Request,
};
use serde::{Deserialize, de::DeserializeOwned};

use super::verdicts;
use crate::cluster::{Connection, request};

/// A Node without its images and conditions, which are most of it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeBrief {
    pub metadata: ObjectMeta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub capacity: BTreeMap<String, String>,
    pub allocatable: BTreeMap<String, String>,
}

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

#[derive(Deserialize)]
struct List<T> {
    items: Vec<T>,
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

pub async fn nodes(connection: &Connection, selector: Option<&str>) -> Result<Vec<NodeBrief>> {
    let params = ListParams { label_selector: selector.map(str::to_owned), ..ListParams::default() };
    list(connection, Api::<Node>::all(connection.client.clone()).resource_url(), params).await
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

/// From the API server's cache, in one piece.
async fn list<T: DeserializeOwned>(connection: &Connection, url: &str, params: ListParams) -> Result<Vec<T>> {
    let text = request(connection.client.request_text(Request::new(url).list(&params.match_any())?)).await?;
    let list: List<T> =
        serde_json::from_str(&text).context("the cluster's answer cannot be read; upgrade kubectl-assay")?;
    Ok(list.items)
}
