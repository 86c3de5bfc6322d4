//! Serves HTTPS to the cluster's API server, as a webhook or a kubelet does.

use std::{net::SocketAddr, path::Path, sync::Arc};

use anyhow::{Context, Result};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::Cluster;

impl Cluster {
    /// Serves `routes` in the cluster's network, under the cluster's own certificate, for as long as the runtime lives.
    pub fn serve_tls(&self, routes: axum::Router) -> Result<SocketAddr> {
        let listener = self.listen()?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let listener = Tls { tcp: TcpListener::from_std(listener)?, acceptor: acceptor(self.folder())? };
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(address)
    }
}

fn acceptor(folder: &Path) -> Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_file(folder.join("server.crt"))?;
    let key = PrivateKeyDer::from_pem_file(folder.join("server.key"))?;
    #[allow(deprecated, reason = "kube is built on ring, and two providers cannot be mixed")]
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config =
        config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(vec![certificate], key);
    Ok(Arc::new(config.context("the cluster's server certificate")?).into())
}

struct Tls {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
}

impl axum::serve::Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = axum::serve::Listener::accept(&mut self.tcp).await;
            stream.set_nodelay(true).ok();
            if let Ok(stream) = self.acceptor.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
