//! A node that one test has leased, and may change.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Node as NodeObject;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::Cluster;
use crate::wait::{PATIENCE, until};

/// Whatever changes its labels, annotations, taints, cordon, extended resources or driver folder is undone afterwards.
pub struct Node {
    pub name: &'static str,
    /// The folder that every container on this node sees, read-only, as `/usr/local/nvidia`.
    pub driver_folder: PathBuf,
    api: Api<NodeObject>,
    original: NodeObject,
}

impl Node {
    pub(super) async fn record(cluster: &Cluster, client: &Client, name: &'static str) -> Result<Self> {
        let api = Api::<NodeObject>::all(client.clone());
        Ok(Self { name, driver_folder: cluster.driver_folder(name), original: api.get(name).await?, api })
    }

    /// Makes the node offer `count` of `nvidia.com/gpu`.
    pub async fn set_gpus(&self, count: u32) -> Result<()> {
        self.set_resource("nvidia.com/gpu", count).await
    }

    /// Makes it a node with no GPU again. One that offers 0 is a GPU node whose device plugin has stopped.
    pub async fn remove_gpus(&self) -> Result<()> {
        offer(&self.api, self.name, json!({"nvidia.com/gpu": null})).await
    }

    /// Makes the node offer `count` of an extended resource, which the scheduler and the kubelet then account for.
    pub async fn set_resource(&self, resource: &str, count: u32) -> Result<()> {
        offer(&self.api, self.name, json!({resource: count.to_string()})).await
    }

    pub async fn label(&self, key: &str, value: &str) -> Result<()> {
        self.patch(json!({"metadata": {"labels": {key: value}}})).await
    }

    pub async fn cordon(&self) -> Result<()> {
        self.patch(json!({"spec": {"unschedulable": true}})).await
    }

    /// Gives the node this one `NoSchedule` taint.
    pub async fn taint(&self, key: &str) -> Result<()> {
        self.patch(json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}})).await
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, patch: Value) -> Result<()> {
        self.api.patch(self.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    pub(super) async fn restore(&self, client: &Client) -> Result<()> {
        for entry in fs::read_dir(&self.driver_folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) }?;
        }
        let api = Api::all(client.clone());
        until(PATIENCE, "the node to be as it was", async || self.put_back(&api).await).await
    }

    /// Passes only when it finds nothing to put back, since controllers answer a change with changes of their own.
    async fn put_back(&self, api: &Api<NodeObject>) -> Result<()> {
        let found = api.get(self.name).await?;
        let mut wanted = found.clone();
        wanted.metadata.labels.clone_from(&self.original.metadata.labels);
        wanted.metadata.annotations.clone_from(&self.original.metadata.annotations);
        wanted.spec.clone_from(&self.original.spec);
        if wanted != found {
            api.replace(self.name, &PostParams::default(), &wanted).await?;
        }
        let status = found.status.clone().unwrap_or_default();
        let resources = status.capacity.into_iter().chain(status.allocatable).flatten().map(|(name, _)| name);
        let extended: Vec<_> = resources.filter(|name| name.contains('/')).collect();
        if !extended.is_empty() {
            offer(api, self.name, extended.iter().map(|name| (name, Value::Null)).collect()).await?;
        }
        ensure!(wanted == found && extended.is_empty(), "{:?} and resources {extended:?}", found.spec);
        Ok(())
    }
}

/// The kubelet would copy capacity to allocatable by itself, but only every ten seconds.
async fn offer(api: &Api<NodeObject>, node: &str, resources: Value) -> Result<()> {
    let patch = json!({"status": {"capacity": resources, "allocatable": resources}});
    api.patch_status(node, &PatchParams::default(), &Patch::Merge(patch)).await?;
    Ok(())
}
