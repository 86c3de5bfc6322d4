//! kube's client, with the proxy and the OIDC token that kubectl would use.

use anyhow::Result;
use http::Uri;
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{
                Connection, HttpConnector,
                proxy::{SocksV5, Tunnel},
            },
        },
        proxy::matcher::Intercept,
    },
    rt::TokioExecutor,
};
use kube::{
    Client, Config,
    client::{ConfigExt, retry::RetryPolicy},
};
use tower::{BoxError, Service, ServiceBuilder, filter::AsyncFilterLayer};

use super::{Options, oidc};

pub fn build(options: &Options, config: Config, proxy: Option<&Intercept>) -> Result<Client> {
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    let Some(proxy) = proxy else { return over(direct, options, config) };
    let uri = proxy.uri();
    match uri.scheme_str() {
        Some("http") => over(tunnel(proxy, direct), options, config),
        Some("https") => over(tunnel(proxy, config.rustls_https_connector_with_connector(direct)?), options, config),
        _ => {
            let address = format!("socks5://{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(1080));
            let mut socks = SocksV5::new(address.parse()?, direct);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            over(socks, options, config)
        }
    }
}

fn tunnel<C>(proxy: &Intercept, connector: C) -> Tunnel<C> {
    proxy.basic_auth().cloned().into_iter().fold(Tunnel::new(proxy.uri().clone(), connector), Tunnel::with_auth)
}

/// The layers of kube's own client, but for its timeouts: each request has a deadline.
fn over<C>(connector: C, options: &Options, mut config: Config) -> Result<Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin,
    C::Future: Send,
    C::Error: std::error::Error + Send + Sync,
{
    let oidc = config.auth_info.auth_provider.take_if(|provider| provider.name == "oidc").map(|_| {
        let options = options.clone();
        AsyncFilterLayer::new(move |request| oidc::authorize(options.clone(), request))
    });
    let connector = config.rustls_https_connector_with_connector(connector)?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(oidc)
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build(connector));
    Ok(Client::new(service, config.default_namespace))
}
