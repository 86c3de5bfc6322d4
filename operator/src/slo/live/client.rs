//! Prometheus's HTTP API. The outermost context of each error is shown to tenants, so it holds no URL and no answer.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::{
    Certificate, Client, RequestBuilder, StatusCode, Url,
    header::{HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::snapshot::{self, Sample, Snapshot};

const TIMEOUT: Duration = Duration::from_secs(10);
pub const RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_ANSWER_BYTES: usize = 64 << 20;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Live TenantSLO status")]
#[group(id = "prometheus")]
pub struct Settings {
    /// The Prometheus that evaluates the rules, or a compatible query API. Without it, status has no figures.
    #[arg(long = "prometheus-url", value_name = "URL")]
    url: Option<Url>,
    /// A file that holds a bearer token. It is read for each request, so it can be rotated.
    #[arg(long = "prometheus-token-file", value_name = "FILE", requires = "url")]
    token_file: Option<PathBuf>,
    /// The PEM certificates to trust, instead of the system's.
    #[arg(long = "prometheus-ca-file", value_name = "FILE", requires = "url")]
    ca_file: Option<PathBuf>,
    /// A header for each request, such as X-Scope-OrgID=gpus. Repeatable.
    #[arg(long = "prometheus-header", value_name = "NAME=VALUE", value_parser = header, requires = "url")]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// How often Prometheus is asked.
    #[arg(long = "prometheus-interval", value_name = "DURATION", default_value = "30s")]
    interval: assay_report::Duration,
}

impl Settings {
    pub fn interval(&self) -> Duration {
        self.interval.get().max(Duration::from_secs(1))
    }
}

fn header(text: &str) -> anyhow::Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once('=').context("write it as NAME=VALUE")?;
    Ok((name.parse()?, value.parse()?))
}

pub struct Prometheus {
    client: Client,
    url: Url,
    token_file: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Envelope<T> {
    data: T,
}

#[derive(Deserialize)]
struct Vector<'a> {
    /// Decoded one at a time, since all together would take several times the answer's size.
    #[serde(borrow)]
    result: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RuntimeInfo {
    storage_retention: String,
}

impl Prometheus {
    pub fn new(settings: &Settings) -> anyhow::Result<Option<Self>> {
        let Some(url) = settings.url.clone() else { return Ok(None) };
        ensure!(matches!(url.scheme(), "http" | "https"), "--prometheus-url must start with http:// or https://");
        let headers: HeaderMap = settings.headers.iter().cloned().collect();
        let builder = Client::builder().default_headers(headers).timeout(TIMEOUT).redirect(redirect::Policy::none());
        let builder = match &settings.ca_file {
            Some(path) => {
                let read = || anyhow::Ok(Certificate::from_pem_bundle(&std::fs::read(path)?)?);
                let roots = read().with_context(|| format!("cannot read --prometheus-ca-file {}", path.display()))?;
                ensure!(!roots.is_empty(), "--prometheus-ca-file {} holds no PEM certificate", path.display());
                builder.tls_certs_only(roots)
            }
            // An image may have no system certificates, and plain HTTP needs none.
            None if url.scheme() == "http" => builder.tls_certs_only([]),
            None => builder,
        };
        let client = builder.build().context("cannot set up TLS for Prometheus; pass --prometheus-ca-file")?;
        Ok(Some(Self { client, url, token_file: settings.token_file.clone() }))
    }

    /// `exists` says of a namespace, a TenantSLO and an objective whether their figures are wanted.
    pub async fn snapshot(&self, exists: impl Fn(&str, &str, &str) -> bool) -> anyhow::Result<Snapshot> {
        let [figures, alerts] = snapshot::queries();
        let (figures, alerts, retention) = tokio::join!(self.query(&figures), self.query(&alerts), self.retention());
        let answers = [figures?, alerts?];
        // One lost request would rewrite every status, but the figures stand even if this one always fails.
        let retention = match retention {
            Ok(retention) => retention,
            Err(_) => {
                tokio::time::sleep(RETRY_AFTER).await;
                self.retention().await.unwrap_or_default()
            }
        };
        let mut samples = Vec::new();
        for answer in &answers {
            let vector = serde_json::from_slice::<Envelope<Vector>>(answer);
            samples.extend(vector.context("the answer is not that of a Prometheus API")?.data.result);
        }
        let samples = samples.into_iter().filter_map(|sample| serde_json::from_str::<Sample>(sample.get()).ok());
        Ok(Snapshot::new(samples.filter(|sample| sample.is_of(&exists)), retention))
    }

    async fn query(&self, query: &str) -> anyhow::Result<Vec<u8>> {
        // Thanos and VictoriaMetrics would give what they can reach as a success, and a missing alert reads as none.
        let parameters = [("query", query), ("partial_response", "false"), ("deny_partial_response", "1")];
        self.send(self.client.get(self.endpoint("query")).query(&parameters)).await
    }

    /// Thanos, Mimir and VictoriaMetrics do not tell, which is no error.
    async fn retention(&self) -> anyhow::Result<Option<Duration>> {
        let (status, body) = self.fetch(self.client.get(self.endpoint("status/runtimeinfo"))).await?;
        ensure!(
            status.is_success() || [StatusCode::NOT_FOUND, StatusCode::BAD_REQUEST].contains(&status),
            "Prometheus answered {status}"
        );
        let info = serde_json::from_slice::<Envelope<RuntimeInfo>>(&body).ok();
        Ok(info.and_then(|info| snapshot::retention(&info.data.storage_retention)))
    }

    fn endpoint(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/api/v1/{path}", self.url.path().trim_end_matches('/')));
        url
    }

    async fn send(&self, request: RequestBuilder) -> anyhow::Result<Vec<u8>> {
        let (status, body) = self.fetch(request).await?;
        if !status.is_success() {
            let said = assay_report::Text::<300>::from(&*String::from_utf8_lossy(&body));
            return Err(anyhow!("{said}").context(format!("Prometheus answered {status}")));
        }
        Ok(body)
    }

    async fn fetch(&self, mut request: RequestBuilder) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        if let Some(path) = &self.token_file {
            let token =
                tokio::fs::read_to_string(path).await.context("the operator cannot read its token for Prometheus")?;
            request = request.bearer_auth(token.trim());
        }
        let mut response = request.send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                bail!("Prometheus's answer is over {} MiB", MAX_ANSWER_BYTES >> 20);
            }
        }
        Ok((response.status(), body))
    }
}

fn unreachable(error: reqwest::Error) -> anyhow::Error {
    let timed_out = error.is_timeout();
    let error = anyhow::Error::new(error.without_url());
    let cause = if timed_out { format!("no answer in {TIMEOUT:?}") } else { error.root_cause().to_string() };
    error.context(format!("Prometheus cannot be reached: {cause}"))
}

#[cfg(test)]
mod tests;
