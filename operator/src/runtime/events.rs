//! Kubernetes events. They follow the write that they tell of, and losing one is never fatal.
//!
//! kube's `Recorder` is not used: it merges events whose texts differ, and its names are too long for an object with a
//! long name. Events here mark transitions, so there is nothing to merge.

use assay_crds::names;
use assay_report::Text;
use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Client, Resource, api::ObjectMeta};

use super::{NAME, write};

#[derive(Clone)]
pub struct Events {
    client: Client,
    instance: String,
}

impl Events {
    pub fn new(client: Client) -> Self {
        Self { client, instance: std::env::var("POD_NAME").unwrap_or_else(|_| NAME.to_owned()) }
    }

    pub async fn normal(&self, object: &impl Resource<DynamicType = ()>, reason: &str, note: &str) {
        self.publish(object.object_ref(&()), "Normal", reason, note).await;
    }

    pub async fn warning(&self, object: &impl Resource<DynamicType = ()>, reason: &str, note: &str) {
        self.publish(object.object_ref(&()), "Warning", reason, note).await;
    }

    pub(super) async fn publish(&self, object: ObjectReference, type_: &str, reason: &str, note: &str) {
        let now = Timestamp::now();
        let name = object.name.as_deref().unwrap_or(NAME);
        let name = names::hashed(name, &[name, note, &now.to_string()], 63);
        // Events of an object that has no namespace belong in `default`.
        let api: Api<Event> = Api::namespaced(self.client.clone(), object.namespace.as_deref().unwrap_or("default"));
        let event = Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            event_time: Some(MicroTime(now)),
            reporting_controller: Some(NAME.to_owned()),
            reporting_instance: Some(self.instance.clone()),
            action: Some("Reconcile".to_owned()),
            type_: Some(type_.to_owned()),
            reason: Some(reason.to_owned()),
            note: Some(Text::<1024>::from(note).to_string()),
            regarding: Some(object),
            ..Event::default()
        };
        if let Err(error) = api.create(&write::create_params(), &event).await {
            tracing::warn!(%error, reason, "cannot publish an event");
        }
    }
}
