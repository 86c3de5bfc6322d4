//! A member's link to its coordinator, served by a thread so that it shows life while the member is busy.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use assay_report::{Cause, Problem};
use serde::Serialize;
use tokio::{
    io::AsyncReadExt,
    net::TcpStream,
    runtime::Runtime,
    time::{sleep, timeout},
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::protocol::Order;
use crate::{
    Result,
    group::{
        Identity, unusable,
        wire::{self, Outlet},
    },
};

const SILENCE: Duration = Duration::from_secs(30);
const DIAL_PATIENCE: Duration = Duration::from_secs(20);
const REDIAL: Duration = Duration::from_millis(250);

pub struct Destination {
    /// All that its name resolves to.
    pub addresses: Vec<SocketAddr>,
    /// As messages call it.
    pub name: String,
    pub key: String,
    /// How long it is dialled.
    pub patience: Duration,
    /// What it means that the two ends do not accept each other's keys, as a predicate of the name.
    pub refusal: &'static str,
    /// What to do if it cannot be reached.
    pub advice: &'static str,
}

pub struct Link {
    /// This end's.
    pub address: IpAddr,
    /// The other end's.
    pub dialled: IpAddr,
    outlet: Outlet,
    inbox: std::sync::mpsc::Receiver<Result<Order>>,
    _runtime: Runtime,
}

impl Link {
    pub fn open(identity: &Identity, to: Destination) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(unusable)?;
        let stream = runtime.block_on(dial(identity, &to))?;
        let address = stream.get_ref().0.local_addr().map_err(unusable)?.ip();
        let dialled = stream.get_ref().0.peer_addr().map_err(unusable)?.ip();
        let (arrivals, inbox) = std::sync::mpsc::channel();
        let arrive = move |line: std::result::Result<&str, String>| {
            let unreadable = |error: serde_json::Error| format!("sent what cannot be read: {error}");
            let order = line.and_then(|line| serde_json::from_str(line).map_err(unreadable));
            arrivals.send(order.map_err(|fate| Problem::new(Cause::MemberLost, format!("{} {fate}", to.name)))).ok();
        };
        let outlet = runtime.block_on(async { wire::open(stream, SILENCE, arrive) });
        Ok(Self { address, dialled, outlet, inbox, _runtime: runtime })
    }

    pub fn send(&self, message: &impl Serialize) {
        self.outlet.send(wire::line(message)).ok();
    }

    /// The next order, if one comes in time. Fails once the member is told to leave, or the coordinator is lost.
    pub fn next(&self, within: Duration) -> Result<Option<Order>> {
        match self.inbox.recv_timeout(within).ok().transpose()? {
            Some(Order::Leave(problem)) => Err(problem),
            order => Ok(order),
        }
    }

    /// Returns once the coordinator has read all that was sent.
    pub fn close(self) {
        let Self { outlet, inbox, _runtime, .. } = self;
        drop(outlet);
        while inbox.recv_timeout(SILENCE).is_ok() {}
    }
}

async fn dial(identity: &Identity, to: &Destination) -> Result<TlsStream<TcpStream>> {
    let connector = TlsConnector::from(Arc::new(identity.as_client_of(&to.key).map_err(unusable)?));
    let once = async || {
        let stream = TcpStream::connect(&to.addresses[..]).await?;
        stream.set_nodelay(true)?;
        let mut stream = connector.connect(stream.peer_addr()?.ip().into(), stream).await?;
        // Only the first sign of life shows that the other end has accepted this one's key.
        stream.read_u8().await.map(|_| stream)
    };
    let start = Instant::now();
    loop {
        let dialled = timeout(DIAL_PATIENCE, once()).await;
        match dialled.unwrap_or_else(|_| Err(io::Error::new(io::ErrorKind::TimedOut, "no answer"))) {
            Ok(stream) => return Ok(stream),
            Err(error) if is_of_keys(&error) => {
                return Err(Problem::new(Cause::SetupError, format!("{} {}", to.name, to.refusal)));
            }
            Err(error) if start.elapsed() >= to.patience => {
                let tried = assay_report::first_few(4, &to.addresses);
                return Err(unusable(format!("cannot reach {} at {tried}: {error}. {}", to.name, to.advice)));
            }
            Err(_) => sleep(REDIAL).await,
        }
    }
}

/// Whether a handshake failed since one end did not accept the other's key.
pub fn is_of_keys(error: &io::Error) -> bool {
    let error = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>());
    matches!(error, Some(rustls::Error::InvalidCertificate(_) | rustls::Error::AlertReceived(_)))
}

#[cfg(test)]
mod tests {
    use assay_report::roster::fingerprint;
    use tokio::{
        io::AsyncWriteExt,
        net::{TcpListener, TcpSocket},
    };
    use tokio_rustls::TlsAcceptor;

    use super::*;

    #[tokio::test]
    async fn a_coordinator_is_found_at_the_second_address_of_its_name() {
        let identity = Identity::of_token("secret").unwrap();
        // Bound and not listening, so that it refuses and no other test takes its port.
        let closed = TcpSocket::new_v4().unwrap();
        closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let open = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addresses = vec![closed.local_addr().unwrap(), open.local_addr().unwrap()];
        let key = identity.public_key();
        let acceptor = TlsAcceptor::from(Arc::new(identity.as_server_of([fingerprint(&key)]).unwrap()));
        tokio::spawn(async move {
            let mut stream = acceptor.accept(open.accept().await?.0).await?;
            stream.write_all(b"\n").await?;
            stream.read_u8().await
        });
        let to = Destination { addresses, name: String::new(), key, patience: Duration::ZERO, refusal: "", advice: "" };
        let stream = dial(&identity, &to).await.unwrap();
        assert_eq!(stream.get_ref().0.peer_addr().unwrap(), to.addresses[1]);
    }
}
