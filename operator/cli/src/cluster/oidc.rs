//! The token of a kubeconfig's `oidc` auth-provider. kubectl refreshes it, since kubectl also saves the new refresh token.
//! kube does not, so with a provider that issues each one only once, it would log the user out.

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{HeaderValue, Request, header::AUTHORIZATION};
use jiff::Timestamp;
use kube::client::Body;
use serde_json::Value;
use tokio::process::Command;

use super::Options;

/// kubectl refreshes a token in its last 10 seconds, and no sooner.
const MARGIN_SECONDS: f64 = 8.0;

pub async fn authorize(options: Options, mut request: Request<Body>) -> Result<Request<Body>> {
    if token(&options).is_none_or(|token| is_expiring(&token)) {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(options.flags()).args(["get", "--raw", "/version"]).kill_on_drop(true);
        let done = kubectl.output().await.context("cannot run kubectl to refresh the OIDC token")?;
        let is_refreshed = done.status.success() || token(&options).is_some_and(|token| !is_expiring(&token));
        ensure!(
            is_refreshed,
            "kubectl could not refresh the OIDC token: {}",
            String::from_utf8_lossy(&done.stderr).trim()
        );
    }
    let token = token(&options).context("the kubeconfig's user has no id-token: log in again")?;
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))?;
    header.set_sensitive(true);
    request.headers_mut().insert(AUTHORIZATION, header);
    Ok(request)
}

/// Read for each request, since a wait can outlast several tokens.
fn token(options: &Options) -> Option<String> {
    let (kubeconfig, context) = options.read_context()?;
    let user = kubeconfig.auth_infos.into_iter().find(|user| Some(&user.name) == context.user.as_ref())?;
    user.auth_info?.auth_provider?.config.remove("id-token").filter(|token| !token.is_empty())
}

/// A token whose expiry cannot be read is left to the API server to judge.
fn is_expiring(token: &str) -> bool {
    let claims = token.split('.').nth(1).and_then(|claims| URL_SAFE_NO_PAD.decode(claims).ok());
    let expiry = claims.and_then(|claims| serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64());
    expiry.is_some_and(|expiry| expiry < Timestamp::now().as_second() as f64 + MARGIN_SECONDS)
}
