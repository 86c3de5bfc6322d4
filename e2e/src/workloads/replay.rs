//! Plays recorded watch events into the API server, at their own pace, in place of every controller that made them.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams, TypeMeta},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::objects::merge;

pub struct Recording(Vec<Event>);

#[derive(Deserialize)]
struct Event {
    time: Timestamp,
    r#type: String,
    object: Value,
}

struct Player<'a> {
    client: &'a Client,
    namespace: &'a str,
    node: &'a str,
    shift: SignedDuration,
    /// By the recorded UID.
    uids: HashMap<String, String>,
    last: HashMap<String, Value>,
}

impl Recording {
    pub fn read(file: &Path) -> Result<Self> {
        Ok(Self(std::fs::read_to_string(file)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?))
    }

    /// Pods are bound to `node`, which must have no kubelet.
    pub async fn play(&self, client: &Client, namespace: &str, node: &str) -> Result<()> {
        // By whole seconds, so that the API server's own times fall in the same second as the recorded ones.
        let first = self.0.first().context("no events")?.time;
        let shift = SignedDuration::from_secs(Timestamp::now().as_second() + 2 - first.as_second());
        let mut player = Player { client, namespace, node, shift, uids: HashMap::new(), last: HashMap::new() };
        for (index, event) in self.0.iter().enumerate() {
            tokio::time::sleep((event.time + shift).duration_since(Timestamp::now()).try_into().unwrap_or_default())
                .await;
            match player.apply(event).await {
                // The API server or its garbage collector was quicker to delete it.
                Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404) => {}
                applied => applied.with_context(|| format!("line {}", index + 1))?,
            }
        }
        Ok(())
    }
}

impl Player<'_> {
    fn translate(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.translate(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.translate(field)),
            Value::String(text) => {
                let time = text.parse::<Timestamp>().ok().map(|time| (time + self.shift).to_string());
                *text = time.or(self.uids.get(text).cloned()).unwrap_or(text.clone());
            }
            _ => {}
        }
    }

    async fn apply(&mut self, event: &Event) -> Result<()> {
        let uid = event.object["metadata"]["uid"].as_str().context("no UID")?;
        let name = event.object["metadata"]["name"].as_str().context("no name")?;
        let mut object = event.object.clone();
        self.translate(&mut object);
        let kind = GroupVersionKind::try_from(serde_json::from_value::<TypeMeta>(object.clone())?)?;
        let api =
            Api::<DynamicObject>::namespaced_with(self.client.clone(), self.namespace, &ApiResource::from_gvk(&kind));
        let before = self.last.insert(uid.to_owned(), object.clone()).unwrap_or_default();
        let changed = |path: &str| before.pointer(path) != object.pointer(path);
        let params = PatchParams::default();
        if before.is_null() {
            let created = api.create(&PostParams::default(), &serde_json::from_value(unmanaged(&object))?).await?;
            self.uids.insert(uid.to_owned(), created.metadata.uid.context("no UID")?);
        } else if changed("/spec/suspend") || changed("/spec/active") {
            let spec = json!({"spec": {"suspend": object["spec"]["suspend"], "active": object["spec"]["active"]}});
            api.patch(name, &params, &Patch::Merge(spec)).await?;
        }
        if changed("/spec/nodeName") {
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": self.node}});
            api.create_subresource::<Value, Value>("binding", name, &PostParams::default(), &binding).await?;
        }
        if changed("/status") {
            let replace = json!([{"op": "add", "path": "/status", "value": object["status"]}]);
            api.patch_status(name, &params, &Patch::<()>::Json(serde_json::from_value(replace)?)).await?;
        }
        let is_deleted = event.r#type == "DELETED";
        if is_deleted || changed("/metadata/deletionTimestamp") {
            api.delete(name, &DeleteParams::background().grace_period(if is_deleted { 0 } else { 30 })).await?;
        }
        Ok(())
    }
}

/// So that the cluster's own Job controller and scheduler leave it alone.
fn unmanaged(object: &Value) -> Value {
    let mut object = object.clone();
    let assigned = ["uid", "namespace", "resourceVersion", "creationTimestamp", "generation", "finalizers"];
    merge(
        &mut object,
        json!({"metadata": Value::from_iter(assigned.map(|field| (field, Value::Null))), "status": null}),
    );
    let spec = match object["kind"].as_str() {
        Some("Job") => {
            json!({"managedBy": "example.com/replay", "selector": null, "template": {"metadata": {"labels": null}}})
        }
        Some("Pod") => json!({"schedulerName": "replay", "schedulingGates": null, "nodeName": null}),
        _ => json!({}),
    };
    merge(&mut object["spec"], spec);
    object
}
