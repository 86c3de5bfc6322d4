//! What the other tests rely on the cluster and the harness to do.

use std::net::{SocketAddr, TcpStream};
use std::panic::AssertUnwindSafe;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use assay_e2e::objects::pod;
use assay_e2e::{Image, NODE_IP, Needs, Test, page};
use futures::FutureExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use serde_json::{Value, json};

async fn output_of(test: &Test, pod: &str) -> Result<String> {
    test.eventually("the pod to succeed", async || {
        let status = test.api::<Pod>().get(pod).await?.status.unwrap_or_default();
        ensure!(status.phase.as_deref() == Some("Succeeded"), "{status:?}");
        Ok(())
    })
    .await?;
    test.kubectl(&["logs", pod])
}

#[tokio::test]
async fn each_node_has_its_own_read_only_driver_folder_and_runs_imported_images() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    let image = "localhost/tests/with-glibc:1";
    test.cluster.import(&Image::new(image)?.busybox()?.program(Path::new("/bin/cat"), "/usr/bin/gnu-cat")?)?;
    for node in &test.nodes {
        std::fs::write(node.driver_folder.join("name"), node.name)?;
        node.set_gpus(2).await?;
        let script = "gnu-cat /usr/local/nvidia/name; grep -o '/nvidia [^ ]* r[ow]' /proc/mounts | tail -c 4";
        let mut pod = pod(node.name, node.name, script, json!({"nvidia.com/gpu": 2, "memory": "64Mi"}));
        pod["spec"]["containers"][0]["image"] = image.into();
        test.apply(&pod.to_string())?;
    }
    for node in &test.nodes {
        assert_eq!(output_of(&test, node.name).await?, format!("{} ro\n", node.name));
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_reaches_a_host_program_that_the_test_reaches_too() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let site = tempfile::tempdir_in(test.cluster.folder())?;
    std::fs::write(site.path().join("index.html"), "served inside")?;
    let inner: SocketAddr = test.cluster.listen()?.local_addr()?;
    assert_eq!(inner.ip().to_string(), NODE_IP);
    let mut httpd = test.cluster.inside("busybox")?;
    let mut httpd = httpd.args(["httpd", "-f", "-p", &inner.to_string(), "-h"]).arg(site.path()).spawn()?;
    let outer = test.cluster.forward(inner)?;
    let serves = || {
        let page = page(TcpStream::connect(outer)?, "/", "")?;
        ensure!(page.ends_with("served inside"), "{page}");
        Ok(())
    };
    test.eventually("the server", async || serves()).await?;

    let pod = pod("client", test.nodes[0].name, &format!("wget -qO- http://{inner}/"), json!({}));
    test.apply(&pod.to_string())?;
    assert_eq!(output_of(&test, "client").await?, "served inside");

    httpd.kill()?;
    httpd.wait()?;
    test.eventually("the server to end", async || serves().err().map(drop).context("it still serves")).await
}

#[tokio::test]
async fn a_test_namespace_refuses_pods_that_are_not_restricted() -> Result<()> {
    let test = Test::start_trusted(Needs::Api).await?;
    assert!(test.namespace.starts_with("trusted-"));
    let mut pod = pod("loose", "none", "true", json!({}));
    pod["spec"]["securityContext"] = Value::Null;
    let refusal = test.apply(&pod.to_string()).unwrap_err().to_string();
    assert!(refusal.contains(r#"violates PodSecurity "restricted"#), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn a_panic_leaves_the_next_test_clean_nodes() -> Result<()> {
    let failing = AssertUnwindSafe(async {
        let test = Test::start(Needs::OneNode).await?;
        let node = &test.nodes[0];
        node.label("example.com/left", "behind").await?;
        node.taint("example.com/left").await?;
        node.cordon().await?;
        node.set_gpus(8).await?;
        std::fs::create_dir(node.driver_folder.join("lib64"))?;
        assert!(test.nodes.is_empty(), "this panic is the test");
        anyhow::Ok(())
    });
    assert!(failing.catch_unwind().await.is_err());

    let test = Test::start(Needs::BothNodes).await?;
    for node in &test.nodes {
        let found = Api::<Node>::all(test.client.clone()).get(node.name).await?;
        let text = serde_json::to_string(&(found.metadata.labels, found.spec, found.status))?;
        for trace in ["example.com/left", "unschedulable", "nvidia.com/gpu"] {
            assert!(!text.contains(trace), "{trace} is in {text}");
        }
        assert_eq!(std::fs::read_dir(&node.driver_folder)?.count(), 0);
    }
    Ok(())
}
