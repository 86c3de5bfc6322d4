//! The client's connections to the API server, which can all be replaced at once.
//!
//! What drops one connection without a word, such as a load balancer that fails over, has dropped the idle ones too.
//! Each would hold a request until its timeout, one after another.

use std::sync::Arc;

use axum::http::Request;
use kube::{
    Client, Config,
    client::{Body, ClientBuilder},
};
use tokio::sync::watch;
use tower::{BoxError, filter::FilterLayer, service_fn};

use super::leader::Fence;

pub struct Connections {
    config: Config,
    fence: Fence,
    pool: watch::Sender<Client>,
}

/// The connections that were in use at one time.
pub struct Pool(watch::Receiver<Client>);

impl Connections {
    pub fn new(config: Config, fence: Fence) -> kube::Result<Arc<Self>> {
        let pool = watch::Sender::new(connect(&config, &fence)?);
        Ok(Arc::new(Self { config, fence, pool }))
    }

    /// A client whose requests fail at once if their connections are replaced before an answer has begun.
    pub fn client(self: &Arc<Self>) -> Client {
        let connections = Arc::clone(self);
        let send = move |request: Request<Body>| {
            let Pool(mut pool) = connections.current();
            let client = pool.borrow_and_update().clone();
            async move {
                tokio::select! {
                    biased;
                    response = client.send(request) => response.map_err(BoxError::from),
                    Ok(()) = pool.changed() => Err("the connections to the API server went silent".into()),
                }
            }
        };
        Client::new(service_fn(send), &self.config.default_namespace)
    }

    pub fn current(&self) -> Pool {
        Pool(self.pool.subscribe())
    }

    /// Does nothing if `silent` has been replaced already, since every watch finds the same fault.
    pub fn replace(&self, silent: &Pool) {
        if silent.0.has_changed().unwrap_or(true) {
            return;
        }
        match connect(&self.config, &self.fence) {
            Ok(fresh) => drop(self.pool.send_replace(fresh)),
            Err(error) => tracing::warn!(%error, "cannot replace the connections to the API server"),
        }
    }
}

fn connect(config: &Config, fence: &Fence) -> kube::Result<Client> {
    Ok(ClientBuilder::try_from(config.clone())?.with_layer(&FilterLayer::new(fence.clone())).build())
}
