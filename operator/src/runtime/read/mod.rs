//! Reads objects that a tenant may have written, in bounded memory.
//!
//! ```text
//! list --page--> one object's JSON --keep--> the needed fields --object--> a typed object, if it is small enough
//! ```
//!
//! kube's `Api` holds a whole page three times, and builds every field: a pod of 1.4 MB can become 270 MB.

mod keep;
mod object;
mod page;

use std::ops::ControlFlow;

pub use keep::Keep;
pub(crate) use keep::metadata;
use kube::{
    Api, Client, Resource,
    api::{GetParams, ListParams},
    core::Request,
};
pub use object::{Decoded, Unreadable, decode, identity};
use page::Page;
use serde::de::{DeserializeOwned, Error as _};
use tokio::sync::Semaphore;

/// Each list holds the JSON of one object, which can be 10 MB, and every reconcile could ask for one.
static LISTS: Semaphore = Semaphore::const_new(2);

pub async fn get<K: Resource + Clone + DeserializeOwned>(api: &Api<K>, name: &str, keep: Keep) -> kube::Result<K> {
    let request = Request::new(api.resource_url()).get(name, &GetParams::default());
    answer(&api.clone().into_client(), request.map_err(kube::Error::BuildRequest)?, keep).await
}

/// Sends a request that is answered with one object.
pub async fn answer<K: Resource + DeserializeOwned>(
    client: &Client,
    request: axum::http::Request<Vec<u8>>,
    keep: Keep,
) -> kube::Result<K> {
    let decoded = decode(client.request_text(request).await?.as_bytes(), keep, |_| true);
    Ok(decoded.map_err(|cause| malformed(format!("the object is not read, since {cause}")))?.object)
}

pub async fn get_opt<K: Resource + Clone + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
    keep: Keep,
) -> kube::Result<Option<K>> {
    match get(api, name, keep).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        found => found.map(Some),
    }
}

/// Hands on each object of every page. One that cannot be read is skipped, or one tenant could fail everybody's list.
pub async fn each<K: Resource + Clone + DeserializeOwned>(
    api: &Api<K>,
    params: ListParams,
    keep: Keep,
    mut take: impl FnMut(K),
) -> kube::Result<()> {
    let _permit = LISTS.acquire().await;
    let visit = |json: &[u8]| {
        match decode(json, keep, |_| true) {
            Ok(decoded) => take(decoded.object),
            Err(cause) => tracing::debug!(%cause, "skipped an object of a list"),
        }
        Ok(ControlFlow::Continue(()))
    };
    list(&api.clone().into_client(), api.resource_url(), params, visit).await.map(drop)
}

/// Hands on the JSON of each object. Gives the version of the list, unless `visit` broke off.
pub(super) async fn list(
    client: &Client,
    url: &str,
    mut params: ListParams,
    mut visit: impl FnMut(&[u8]) -> serde_json::Result<ControlFlow<()>>,
) -> kube::Result<ControlFlow<(), String>> {
    loop {
        let request = Request::new(url).list(&params).map_err(kube::Error::BuildRequest)?;
        let mut page = Page::new(Box::pin(client.request_stream(request).await?));
        while let Some(json) = page.next_item().await? {
            if visit(json).map_err(kube::Error::SerdeError)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            let version = page.metadata.resource_version.filter(|version| !version.is_empty());
            return version.map(ControlFlow::Continue).ok_or_else(|| malformed("a list has no resourceVersion"));
        }
    }
}

fn malformed(cause: impl std::fmt::Display) -> kube::Error {
    kube::Error::SerdeError(serde_json::Error::custom(cause))
}
