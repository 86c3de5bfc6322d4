//! The plugin reaches a cluster by the ways that kubectl does. The API server and the proxies are stand-ins on loopback.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
    sync::{
        Mutex,
        mpsc::{self, Receiver},
    },
    thread,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tempfile::TempDir;

/// What the API server says to everything, so that it shows in the plugin's output.
const ANSWER: &str = "the API server answered";

/// Serves each connection with `serve`, which sends what it saw before it answers.
fn listen(serve: fn(&mut TcpStream, &dyn Fn(String)) -> io::Result<()>) -> (SocketAddr, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (sender, seen) = mpsc::channel();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            serve(&mut stream, &|what| drop(sender.send(what))).ok();
        }
    });
    (address, seen)
}

fn head(stream: &TcpStream) -> String {
    BufReader::new(stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn api(stream: &mut TcpStream, saw: &dyn Fn(String)) -> io::Result<()> {
    saw(head(stream));
    let body = json!({"kind": "Status", "status": "Failure", "code": 403, "reason": "Forbidden", "message": ANSWER});
    write!(stream, "HTTP/1.1 403 Forbidden\r\nconnection: close\r\n\r\n{body}")
}

/// Each proxy answers for the API server itself, so that the server's name is never looked up.
fn http_proxy(stream: &mut TcpStream, saw: &dyn Fn(String)) -> io::Result<()> {
    saw(head(stream));
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    api(stream, saw)
}

fn socks_proxy(stream: &mut TcpStream, saw: &dyn Fn(String)) -> io::Result<()> {
    // The methods, the password and the target, each with its answer.
    for answer in [&[5, 2][..], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
        let mut message = [0; 512];
        let length = stream.read(&mut message)?;
        saw(String::from_utf8_lossy(&message[..length]).into_owned());
        stream.write_all(answer)?;
    }
    api(stream, saw)
}

fn kubeconfig(cluster: Value, user: Value) -> String {
    let contexts = json!([{"name": "here", "context": {"cluster": "c", "user": "u"}}]);
    let clusters = json!([{"name": "c", "cluster": cluster}]);
    json!({"current-context": "here", "contexts": contexts, "clusters": clusters, "users": [{"name": "u", "user": user}]})
        .to_string()
}

/// What `kubectl assay report` says on standard error, with nothing of the test's own environment.
fn report(folder: &TempDir, kubeconfig: &str, variables: &[(&str, &str)]) -> String {
    fs::write(folder.path().join("config"), kubeconfig).unwrap();
    let mut plugin = Command::new(env!("CARGO_BIN_EXE_kubectl-assay"));
    plugin.args(["report", "a", "--kubeconfig", "config"]).current_dir(folder).env_clear().env("PATH", folder.path());
    String::from_utf8(plugin.envs(variables.iter().copied()).output().unwrap().stderr).unwrap()
}

#[track_caller]
fn assert_reaches(cluster: Value, variables: &[(&str, &str)]) {
    let said = report(&TempDir::new().unwrap(), &kubeconfig(cluster, json!({"token": "own"})), variables);
    assert!(said.contains(ANSWER), "{said}");
}

#[test]
fn the_proxy_of_the_environment_is_used_with_its_password() {
    let (proxy, seen) = listen(http_proxy);
    let variables = [("HTTP_PROXY", &*format!("me:p%40ss@{proxy}")), ("NO_PROXY", "other.invalid,")];
    assert_reaches(json!({"server": "http://api.invalid:6443"}), &variables);
    let connect = seen.recv().unwrap();
    assert!(connect.starts_with("CONNECT api.invalid:6443") && connect.contains("Basic bWU6cEBzcw=="), "{connect}");
    assert!(seen.recv().unwrap().contains("Bearer own"));
}

#[test]
fn the_kubeconfigs_proxy_is_used_whatever_no_proxy_says() {
    let (proxy, seen) = listen(socks_proxy);
    let cluster = json!({"server": "http://api.invalid:6443", "proxy-url": format!("socks5://me:secret@{proxy}")});
    assert_reaches(cluster, &[("NO_PROXY", "*")]);
    let seen: String = seen.try_iter().collect();
    assert!(seen.contains("secret") && seen.contains("api.invalid"), "{seen}");
}

#[test]
fn a_server_that_needs_no_proxy_is_reached_though_one_is_set() {
    let (proxy, seen) = listen(http_proxy);
    let (server, _) = listen(api);
    let proxy = format!("http://{proxy}");
    let variables = [("HTTPS_PROXY", &*proxy), ("HTTP_PROXY", &proxy), ("NO_PROXY", ",127.0.0.1,<local>")];
    assert_reaches(json!({"server": format!("http://{server}")}), &variables);
    assert_eq!(seen.try_iter().count(), 0);
}

#[test]
fn a_proxy_that_refuses_is_named_as_the_cause() {
    let (proxy, _) = listen(|stream, saw| {
        saw(head(stream));
        stream.write_all(b"HTTP/1.1 407 Who are you\r\n\r\n")
    });
    let config = kubeconfig(json!({"server": "https://api.invalid", "insecure-skip-tls-verify": true}), json!({}));
    let said = report(&TempDir::new().unwrap(), &config, &[("HTTPS_PROXY", &format!("http://{proxy}"))]);
    assert!(said.contains("proxy authorization required"), "{said}");
}

#[test]
fn an_expired_oidc_token_is_refreshed_by_kubectl_and_a_live_one_is_not() {
    let (server, seen) = listen(api);
    let token = |expiry: u64| format!("head.{}.signature", URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()));
    let config = |expiry: u64| {
        let user = json!({"auth-provider": {"name": "oidc", "config": {"id-token": token(expiry)}}});
        kubeconfig(json!({"server": format!("http://{server}")}), user)
    };
    let folder = TempDir::new().unwrap();
    let install_kubectl = |script: &str| {
        fs::write(folder.path().join("kubectl"), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(folder.path().join("kubectl"), fs::Permissions::from_mode(0o755)).unwrap();
    };
    install_kubectl(&format!("[ \"$1\" = --kubeconfig ] && echo '{}' >\"$2\"", config(1 << 34)));
    for (stored, sent) in [(1, 1 << 34), (1 << 33, 1 << 33)] {
        assert!(report(&folder, &config(stored), &[]).contains(ANSWER));
        assert!(seen.recv().unwrap().contains(&format!("Bearer {}", token(sent))));
    }
    install_kubectl("echo invalid_grant >&2; exit 1");
    let said = report(&folder, &config(1), &[]);
    assert!(said.contains("kubectl could not refresh the OIDC token: invalid_grant"), "{said}");
}

/// Has a run that goes on, and never answers the request that follows the first.
fn slow_api(stream: &mut TcpStream, saw: &dyn Fn(String)) -> io::Result<()> {
    static ASKED: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let request = head(stream);
    if !ASKED.lock().unwrap().insert(stream.local_addr()?.port()) {
        saw(request);
        return stream.read_to_end(&mut Vec::new()).map(drop);
    }
    let spec = json!({"suite": "Quick", "nodes": {"names": ["n"]}});
    let run =
        json!({"apiVersion": "gpuassay.dev/v1alpha1", "kind": "BenchmarkRun", "metadata": {"name": "a"}, "spec": spec});
    write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{run}")
}

#[test]
fn ctrl_c_ends_a_request_that_hangs_and_the_advice_can_be_pasted_into_a_shell() {
    for (flags, words) in
        [(&[][..], "interrupted"), (&["--wait"], "kubectl assay report a -n default --kubeconfig 'my $config' --wait")]
    {
        let (server, seen) = listen(slow_api);
        let folder = TempDir::new().unwrap();
        let config = kubeconfig(json!({"server": format!("http://{server}")}), json!({}));
        fs::write(folder.path().join("my $config"), config).unwrap();
        let mut plugin = Command::new(env!("CARGO_BIN_EXE_kubectl-assay"));
        plugin.args(["report", "a", "--kubeconfig", "my $config"]).args(flags).current_dir(&folder).env_clear();
        let plugin = plugin.stderr(Stdio::piped()).spawn().unwrap();
        seen.recv_timeout(Duration::from_mins(1)).unwrap();
        kill(Pid::from_raw(plugin.id() as i32), Signal::SIGINT).unwrap();
        let ended = plugin.wait_with_output().unwrap();
        let said = String::from_utf8(ended.stderr).unwrap();
        assert!(ended.status.code() == Some(2) && said.contains(words), "{}: {said}", ended.status);
    }
}
