//! The HTTP API of a Prometheus, an Alertmanager or the like, on loopback.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub struct Api {
    client: reqwest::Client,
    address: SocketAddr,
}

impl Api {
    pub fn new(address: SocketAddr) -> Result<Self> {
        #[allow(deprecated, reason = "kube is built on ring, and two providers cannot be mixed")]
        rustls::crypto::ring::default_provider().install_default().ok();
        Ok(Self { client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?, address })
    }

    pub async fn is_ready(&self) -> bool {
        self.text(self.client.get(self.url("/-/ready"))).await.is_ok()
    }

    pub(super) async fn reload(&self) -> Result<()> {
        self.text(self.client.post(self.url("/-/reload"))).await.map(drop)
    }

    pub async fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(self.client.get(self.url(path)).query(parameters)).await?)?)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        let request = self.client.post(self.url(path)).header("Content-Type", "application/json");
        Ok(serde_json::from_str(&self.text(request.body(body.to_string())).await?)?)
    }

    /// The values that an instant query gives now.
    pub async fn query(&self, query: &str) -> Result<Vec<f64>> {
        let answer = self.get("/api/v1/query", &[("query", query)]).await?;
        let samples = answer["data"]["result"].as_array().context("the result is no vector")?;
        samples.iter().map(|sample| Ok(sample["value"][1].as_str().context("no value")?.parse()?)).collect()
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    async fn text(&self, request: reqwest::RequestBuilder) -> Result<String> {
        let response = request.send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{status}: {text}");
        Ok(text)
    }
}
