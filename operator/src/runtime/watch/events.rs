//! One watch request. It is short, so that a connection that was dropped without a word is soon known by its silence.

use std::{pin::Pin, time::Duration};

use futures::{AsyncBufRead, AsyncBufReadExt};
use kube::{
    Client,
    api::WatchParams,
    core::{Request, Status},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{error::Elapsed, timeout};

/// When the API server ends the request. The next goes on from the same version, and costs it no list.
const REQUEST_SECONDS: u32 = 15;
/// A live connection is never silent for this long, since by then the API server has ended the request.
const SILENCE: Duration = Duration::from_secs(REQUEST_SECONDS as u64 + 10);

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the API server has sent nothing for {SILENCE:?}")]
    Silent(#[from] Elapsed),
    #[error(transparent)]
    Kube(#[from] kube::Error),
    #[error("an event is malformed: {0}")]
    Json(#[from] serde_json::Error),
}

impl Fault {
    pub fn code(&self) -> Option<u16> {
        if let Self::Kube(kube::Error::Api(status)) = self { Some(status.code) } else { None }
    }

    /// Whether the watch cannot go on from its version.
    pub fn needs_list(&self) -> bool {
        match self {
            // 504 is for a version that the API server has not reached, as after etcd was restored.
            Self::Kube(kube::Error::Api(status)) => matches!(status.code, 410 | 504),
            Self::Kube(_) | Self::Silent(_) => false,
            Self::Json(_) => true,
        }
    }
}

#[derive(Deserialize)]
pub struct WatchEvent<'a> {
    pub r#type: EventType,
    #[serde(borrow)]
    pub object: &'a RawValue,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

pub struct Events {
    body: Pin<Box<dyn AsyncBufRead + Send>>,
    line: Vec<u8>,
}

impl Events {
    pub async fn since(client: &Client, url: &str, params: WatchParams, version: &str) -> Result<Self, Fault> {
        let request = Request::new(url).watch(&params.timeout(REQUEST_SECONDS), version);
        let body = timeout(SILENCE, client.request_stream(request.map_err(kube::Error::BuildRequest)?)).await??;
        Ok(Self { body: Box::pin(body), line: Vec::new() })
    }

    /// `None` when the API server has ended the request.
    pub async fn next(&mut self) -> Result<Option<WatchEvent<'_>>, Fault> {
        // A body that is always ready would keep the thread from every other task.
        if self.line.len() > 64 << 10 {
            tokio::task::yield_now().await;
        }
        tokio::task::consume_budget().await;
        self.line.clear();
        timeout(SILENCE, self.body.read_until(b'\n', &mut self.line)).await?.map_err(kube::Error::ReadEvents)?;
        // An event that was cut short comes again in the next request.
        if !self.line.ends_with(b"\n") {
            return Ok(None);
        }
        let event: WatchEvent = serde_json::from_slice(&self.line)?;
        if event.r#type == EventType::Error {
            return Err(kube::Error::Api(serde_json::from_str::<Status>(event.object.get())?.boxed()).into());
        }
        Ok(Some(event))
    }
}
