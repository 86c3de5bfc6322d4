//! Says in its status that an object is past a limit. It is not reconciled, so whoever waits for it would wait for ever.

use std::{borrow::Cow, fmt::Debug};

use jiff::Timestamp;
use kube::{Api, Client, Resource, ResourceExt, api::ObjectMeta, core::NamespaceResourceScope};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::mpsc;

use super::{Ignored, Watched};
use crate::runtime::{
    Error,
    read::{self, Keep},
    write,
};

/// How many may wait for their status. Any more are only counted.
const QUEUE: usize = 4096;

/// A kind whose status can say that it is ignored.
pub trait Limited: Watched {
    type Status: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync;

    /// `None` leaves the status as it is.
    fn past_limit(
        previous: Option<&Self::Status>,
        generation: Option<i64>,
        message: &str,
        now: Timestamp,
    ) -> Option<Self::Status>;
}

#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "")]
struct WithoutSpec<K: Limited> {
    metadata: ObjectMeta,
    status: Option<K::Status>,
}

impl<K: Limited> Resource for WithoutSpec<K> {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(of: &()) -> Cow<'_, str> {
        K::kind(of)
    }

    fn group(of: &()) -> Cow<'_, str> {
        K::group(of)
    }

    fn version(of: &()) -> Cow<'_, str> {
        K::version(of)
    }

    fn plural(of: &()) -> Cow<'_, str> {
        K::plural(of)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// Whether there is such an object, be it kept or ignored.
pub async fn exists<K: Limited>(client: &Client, namespace: &str, name: &str) -> kube::Result<bool> {
    let api = Api::<WithoutSpec<K>>::namespaced(client.clone(), namespace);
    Ok(read::get_opt(&api, name, Keep::Only(&[("metadata", Keep::IDENTITY)])).await?.is_some())
}

pub(super) fn writer<K: Limited>(client: Client) -> impl FnMut(Ignored) {
    let (queue, mut queued) = mpsc::channel::<Ignored>(QUEUE);
    tokio::spawn(async move {
        while let Some(ignored) = queued.recv().await {
            if let Err(error) = write_status::<K>(&client, &ignored).await {
                tracing::warn!(name = ignored.metadata.name, %error, "cannot write the status of an ignored object");
            }
        }
    });
    move |ignored| {
        if ignored.cause.is_limit() {
            drop(queue.try_send(ignored));
        }
    }
}

async fn write_status<K: Limited>(client: &Client, ignored: &Ignored) -> Result<(), Error> {
    let ObjectMeta { namespace, name, resource_version, .. } = &ignored.metadata;
    let api = Api::<WithoutSpec<K>>::namespaced(client.clone(), namespace.as_deref().unwrap_or_default());
    let fields = Keep::Only(&[("metadata", Keep::IDENTITY), ("status", Keep::All)]);
    let found = read::get_opt(&api, name.as_deref().unwrap_or_default(), fields).await?;
    // A later version may be within the limits, and comes here by itself if it is not.
    let Some(object) = found.filter(|object| object.resource_version() == *resource_version) else { return Ok(()) };
    let previous = object.status.as_ref();
    let Some(status) = K::past_limit(previous, object.metadata.generation, &ignored.message(), Timestamp::now()) else {
        return Ok(());
    };
    write::status(client, &object, previous, &status).await.map(drop)
}
