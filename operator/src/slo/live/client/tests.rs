//! The client against a real Prometheus that asks for TLS, and against a server that records what it is sent.

use std::{
    path::Path,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Request, http::StatusCode};
use clap::Parser;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
};

use super::*;

fn client(flags: &[String]) -> anyhow::Result<Prometheus> {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        settings: Settings,
    }
    #[allow(deprecated, reason = "the operator installs the same provider")]
    rustls::crypto::ring::default_provider().install_default().ok();
    Ok(Prometheus::new(&Flags::parse_from([&["test".to_owned()], flags].concat()).settings)?.unwrap())
}

/// Gives one answer to everything. Returns its URL and the path and headers of each request.
async fn server(status: StatusCode, body: &'static str) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, requests) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<String>>>::default());
    let log = Arc::clone(&requests);
    let answer = move |request: Request| {
        let header = |name: &str| request.headers().get(name).map_or("", |value| value.to_str().unwrap());
        log.lock().unwrap().push(format!(
            "{} {} {}",
            request.uri().path(),
            header("authorization"),
            header("x-scope-orgid")
        ));
        std::future::ready((status, body))
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    (url, requests)
}

#[tokio::test]
async fn three_requests_carry_the_current_token_and_the_tenant_header() {
    let (url, requests) = server(StatusCode::OK, r#"{"data": {"result": []}}"#).await;
    let token = tempfile::NamedTempFile::new().unwrap();
    let prometheus = client(&[
        format!("--prometheus-url={url}/prefix/"),
        format!("--prometheus-token-file={}", token.path().display()),
        "--prometheus-header=X-Scope-OrgID=gpus".into(),
    ]);
    let prometheus = prometheus.unwrap();
    for secret in ["first", "rotated"] {
        std::fs::write(&token, format!("{secret}\n")).unwrap();
        assert_eq!(prometheus.snapshot(|_, _, _| true).await.unwrap().retention, None);
        let mut seen = std::mem::take(&mut *requests.lock().unwrap());
        seen.sort();
        assert_eq!(
            seen,
            ["query", "query", "status/runtimeinfo"].map(|path| format!("/prefix/api/v1/{path} Bearer {secret} gpus"))
        );
    }
}

#[tokio::test]
async fn a_failure_is_named_without_the_url_or_the_answer() {
    for (status, body, expected) in [
        (StatusCode::UNAUTHORIZED, "request 1234 refused", "Prometheus answered 401 Unauthorized"),
        (StatusCode::OK, "<html>Sign in</html>", "the answer is not that of a Prometheus API"),
    ] {
        let url = server(status, body).await.0.replace("//", "//user:secret@");
        let error = client(&[format!("--prometheus-url={url}")]).unwrap().snapshot(|_, _, _| true).await.unwrap_err();
        assert_eq!(error.to_string(), expected);
    }
}

#[tokio::test]
async fn a_failed_request_for_the_retention_is_tried_again_and_never_costs_the_figures() {
    for (statuses, days) in [(vec![503, 200], Some(10)), (vec![403, 403], None), (vec![404], None), (vec![400], None)] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("--prometheus-url=http://{}", listener.local_addr().unwrap());
        let left = Arc::new(Mutex::new(statuses.into_iter().chain([200])));
        let statuses = Arc::clone(&left);
        let answer = move |request: Request| {
            let is_query = request.uri().path().ends_with("/query");
            let status = if is_query { 200 } else { statuses.lock().unwrap().next().unwrap() };
            let body = if status == 200 { r#"{"data": {"result": [], "storageRetention": "10d"}}"# } else { "" };
            std::future::ready((StatusCode::from_u16(status).unwrap(), body))
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        let retention = client(&[url]).unwrap().snapshot(|_, _, _| true).await.unwrap().retention;
        assert_eq!(retention.map(|kept| kept.as_secs() / 86_400), days);
        assert_eq!(left.lock().unwrap().by_ref().count(), 1);
    }
}

#[tokio::test]
async fn a_partial_answer_is_never_asked_for() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("--prometheus-url=http://{}", listener.local_addr().unwrap());
    // As Thanos answers while one of its stores is down.
    let thanos = |request: Request| {
        let is_strict = request.uri().query().is_some_and(|query| query.contains("&partial_response=false"));
        let partial = r#"{"status": "success", "data": {"result": []}, "warnings": ["a store is down"]}"#;
        std::future::ready(if is_strict { (StatusCode::INTERNAL_SERVER_ERROR, "") } else { (StatusCode::OK, partial) })
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(thanos)).into_future());
    let error = client(&[url]).unwrap().snapshot(|_, _, _| true).await.unwrap_err();
    assert_eq!(error.to_string(), "Prometheus answered 500 Internal Server Error");
}

fn self_signed(folder: &Path, name: &str) -> String {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    );
    let made = Command::new("openssl").args(arguments.split_whitespace()).current_dir(folder).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    format!("--prometheus-ca-file={}/{name}.crt", folder.display())
}

#[tokio::test]
async fn only_the_given_ca_is_trusted() {
    let folder = tempfile::tempdir().unwrap();
    let [own, other] = ["own", "other"].map(|name| self_signed(folder.path(), name));
    std::fs::write(folder.path().join("web.yml"), "tls_server_config: {cert_file: own.crt, key_file: own.key}")
        .unwrap();
    let flags = "--config.file=/dev/null --web.config.file=web.yml --web.listen-address=127.0.0.1:0 \
                 --storage.tsdb.path=data --storage.tsdb.retention.time=10d --storage.tsdb.retention.size=1GB";
    let mut command = tokio::process::Command::new("prometheus");
    command.args(flags.split_whitespace()).current_dir(&folder).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    let (mut url, mut ready) = (None, false);
    while url.is_none() || !ready {
        let line = log.next_line().await.unwrap().expect("Prometheus ended");
        ready |= line.contains("ready to receive");
        url = url.or(line
            .split_once("\"Listening on\"")
            .and_then(|(_, rest)| Some(rest.split_once("address=")?.1.to_owned())));
    }
    let url = format!("--prometheus-url=https://{}", url.unwrap());

    let snapshot = client(&[url.clone(), own]).unwrap().snapshot(|_, _, _| true).await.unwrap();
    assert_eq!(snapshot.retention, Some(Duration::from_hours(240)));
    let refused = client(&[url.clone(), other]).unwrap().snapshot(|_, _, _| true).await.unwrap_err().to_string();
    assert!(refused.contains("certificate"), "{refused}");
    assert!(client(&[url, "--prometheus-ca-file=/dev/null".into()]).is_err());
}

#[tokio::test]
async fn series_that_no_objective_wrote_are_not_kept() {
    let sample = |objective: &str, revision: String| {
        let labels = serde_json::json!({
            "__name__": assay_rules::series::OBSERVED, "namespace": "a", "tenant_slo": "s", "objective": objective, "revision": revision,
        });
        serde_json::json!({"metric": labels, "value": [0, "1"]})
    };
    let mut samples = vec![sample("made-up", "1".into()), sample("o", "0".repeat(1000))];
    samples.extend((0..100).map(|number| sample("o", number.to_string())));
    let (url, _) = server(StatusCode::OK, serde_json::json!({"data": {"result": samples}}).to_string().leak()).await;
    let prometheus = client(&[format!("--prometheus-url={url}")]).unwrap();
    let snapshot = prometheus.snapshot(|_, _, objective| objective == "o").await.unwrap();
    let objectives = &snapshot.slos[&("a".into(), "s".into())];
    assert_eq!((objectives.len(), objectives["o"].observed.keys().map(String::len).sum::<usize>()), (1, 22));
}
