//! The coordinator's sockets.

use std::{
    collections::HashMap,
    net::TcpListener,
    sync::Arc,
    time::{Duration, Instant},
};

use assay_report::fabric::Survey;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{sleep, sleep_until, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{
    check::{Check, Progress},
    protocol::Order,
};
use crate::{
    Result,
    group::{Identity, unusable, wire},
};

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(20);
/// A member is lost once it has been silent for a test's timeout, kept within these bounds.
const SILENCE: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(30));
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Server {
    pub listener: TcpListener,
    pub identity: Identity,
    /// The fingerprints of the keys that may come in.
    pub admitted: Vec<String>,
}

/// Waits so long for the members, and runs the check to its end.
#[tokio::main(flavor = "current_thread")]
pub async fn run(
    server: Server,
    survey: Survey,
    wait: Duration,
    mut tell: impl FnMut(&Survey, Progress),
) -> Result<Survey> {
    // The usual soft limit has no room for a link to each of a thousand nodes.
    getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most)).ok();
    let acceptor = TlsAcceptor::from(Arc::new(server.identity.as_server_of(server.admitted).map_err(unusable)?));
    let listener =
        server.listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(server.listener));
    let listener = listener.map_err(unusable)?;
    let silence = survey.settings.test_timeout.get().clamp(SILENCE.0, SILENCE.1);
    let mut check = Check::new(survey, Instant::now() + wait);
    let mut handshakes = JoinSet::new();
    let mut outlets = HashMap::new();
    let mut links = 0..usize::MAX;
    let (arrivals, mut arrived) = mpsc::unbounded_channel();
    while let Some(deadline) = check.deadline() {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, from)) => {
                    stream.set_nodelay(true).ok();
                    let handshake = timeout(HANDSHAKE_PATIENCE, acceptor.accept(stream));
                    handshakes.spawn(async move { (from.ip(), handshake.await) });
                }
                Err(_) => sleep(ACCEPT_PAUSE).await,
            },
            Some(Ok((from, handshake))) = handshakes.join_next() => match handshake {
                Ok(Ok(stream)) => {
                    let link = links.next().unwrap_or_default();
                    let arrivals = arrivals.clone();
                    let arrive = move |line: std::result::Result<&str, String>| {
                        arrivals.send((link, from, line.map(str::to_owned))).ok();
                    };
                    outlets.insert(link, wire::open(stream, silence, arrive));
                }
                Ok(Err(error)) if super::link::is_of_keys(&error) => {
                    check.news.push(Progress::Trouble(format!("refused {from}: it has another token or key")));
                }
                _ => {}
            },
            Some((link, from, line)) = arrived.recv() => {
                check.hear(link, from, line.as_deref().map_err(String::as_str));
                if line.is_err() {
                    outlets.remove(&link);
                }
            }
            () = sleep_until(deadline.into()) => {}
        }
        check.advance(Instant::now());
        for news in std::mem::take(&mut check.news) {
            tell(&check.survey, news);
        }
        for (link, order) in check.orders.drain(..) {
            outlets.get(&link).map(|outlet| outlet.send(wire::line(&order)));
            if matches!(order, Order::Leave(_)) {
                outlets.remove(&link);
            }
        }
    }
    // The last orders must get out before the links go with this thread.
    drop((outlets, arrivals));
    timeout(SILENCE.0, async { while arrived.recv().await.is_some() {} }).await.ok();
    Ok(check.survey)
}
