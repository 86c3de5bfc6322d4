//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::{
        HeaderMap, StatusCode,
        header::{AUTHORIZATION, CONTENT_TYPE},
    },
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::net::TcpListener;

use super::{Operator, scrapers::Scrapers};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(listener: TcpListener, operator: Operator, is_secure: bool) -> std::io::Result<()> {
    let mut metrics = get(metrics);
    if is_secure {
        let scrapers = Arc::new(Scrapers::new(operator.unfenced_client.clone()));
        metrics = metrics.route_layer(middleware::from_fn_with_state(scrapers, authorize));
    }
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", metrics)
        .with_state(operator);
    axum::serve(listener, routes).await
}

async fn authorize(
    State(scrapers): State<Arc<Scrapers>>,
    headers: HeaderMap,
    request: Request,
    next: Next,
) -> Response {
    let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    match scrapers.admit(token).await {
        Ok(()) => next.run(request).await,
        Err(status) => (status, "send a bearer token that the cluster allows to get /metrics\n").into_response(),
    }
}

async fn ready(State(operator): State<Operator>) -> (StatusCode, String) {
    match &operator.readiness.awaited()[..] {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        awaited => (StatusCode::SERVICE_UNAVAILABLE, format!("not yet listed: {}\n", awaited.join(", "))),
    }
}

async fn metrics(State(operator): State<Operator>) -> Response {
    match operator.metrics.encode() {
        Ok(text) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
