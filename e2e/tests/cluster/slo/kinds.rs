//! Kinds that come and go, with real Jobs and pods under them, and what a tenant is told of its workloads.

use anyhow::{Result, ensure};
use assay_e2e::objects::{job, merge, pod};
use assay_e2e::workloads::objectives;
use assay_e2e::{Needs, RELEASE, Test};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{condition, status};
use crate::cli::shell::{Shell, assert_says};

fn gpu_job(name: &str, node: &str, script: &str, changes: Value) -> Value {
    job(&pod(name, node, script, json!({"nvidia.com/gpu": 1})), changes)
}

/// Creates a JobSet of one such Job, and gives the Job as its controller would make it.
fn job_set(test: &Test, name: &str, mut job: Value) -> Result<Value> {
    let jobs = json!([{"name": "worker", "template": {"spec": job["spec"]}}]);
    let mut set = json!({"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet"});
    let mut owner = set.clone();
    merge(&mut set, json!({"metadata": {"name": name}, "spec": {"replicatedJobs": jobs}}));
    let uid = test.kubectl_on(&["create", "-o=jsonpath={.metadata.uid}"], &set.to_string())?;
    merge(&mut owner, json!({"name": name, "uid": uid, "controller": true}));
    job["metadata"]["ownerReferences"] = json!([owner]);
    Ok(job)
}

#[tokio::test]
async fn a_job_set_counts_once_from_the_moment_that_its_crd_is_there_and_until_it_goes() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let node = &test.nodes[0];
    node.set_gpus(1).await?;
    test.apply(&objectives("5m").to_string())?;
    test.until_counted(&[]).await?;

    let crd = test.cluster.install_kind("jobset.x-k8s.io/v1alpha2/JobSet")?;
    let script = "test -e /usr/local/nvidia/mended";
    let attempt = job_set(&test, "train", gpu_job("worker", node.name, script, json!({"backoffLimit": 0})))?;
    test.apply(&attempt.to_string())?;
    test.kubectl(&["wait", "job/worker", "--for=condition=Failed", "--timeout=2m"])?;
    test.kubectl(&["delete", "job/worker", "--cascade=foreground"])?;
    std::fs::write(node.driver_folder.join("mended"), "")?;
    test.apply(&attempt.to_string())?;
    test.kubectl(&["wait", "job/worker", "--for=condition=Complete", "--timeout=2m"])?;
    let completed = json!({"type": "Completed", "status": "True", "lastTransitionTime": Timestamp::now()});
    let patch = json!({"status": {"restarts": 1, "conditions": [completed]}}).to_string();
    test.kubectl(&["patch", &format!("{crd}/train"), "--subresource=status", "--type=merge", "-p", &patch])?;
    test.until_counted(&[("wait Met", 1), ("job Complete", 1), ("end NotEvicted", 1)]).await?;

    test.kubectl(&["delete", "crd", &crd])?;
    test.apply(&gpu_job("plain", node.name, "true", json!({})).to_string())?;
    test.until_counted(&[("wait Met", 2), ("job Complete", 2), ("end NotEvicted", 2)]).await
}

#[tokio::test]
async fn a_tenant_who_may_only_view_is_told_what_waits_and_what_missed_and_why() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    let node = &test.nodes[0];
    node.set_gpus(1).await?;
    test.apply(&objectives("8s").to_string())?;
    test.until_counted(&[]).await?;
    let mut rejected = pod("rejected", node.name, "true", json!({"nvidia.com/gpu": 64}));
    rejected["spec"]["nodeName"] = node.name.into();
    test.apply(&format!("{rejected}\n{}", gpu_job("low", node.name, "sleep 600", json!({}))))?;
    test.until_counted(&[("wait Met", 1)]).await?;
    test.kubectl(&["patch", "job/low", "-p", r#"{"spec": {"suspend": true}}"#])?;
    test.apply(&gpu_job("starved", "no-such-node", "true", json!({})).to_string())?;
    test.until_counted(&[("wait Met", 1), ("wait Missed", 2), ("eviction Other", 1)]).await?;
    test.kubectl(&["delete", "job/low"])?;
    test.eventually("the eviction in the status", async || {
        let status = status(&test, "slo").await?;
        ensure!(
            status.objectives[2].misses.len() == 1 && status.queue.as_ref().is_some_and(|it| it.waiting == 1),
            "{status:#?}"
        );
        Ok(())
    })
    .await?;

    test.kubectl(&["create", "serviceaccount", "tenant"])?;
    let account = format!("--serviceaccount={}:tenant", test.namespace);
    test.kubectl(&["create", "rolebinding", "tenant", "--clusterrole=view", &account])?;
    let shell = Shell::new(&test)?;
    let mut config: Value =
        serde_json::from_str(&test.kubectl(&["config", "view", "--flatten", "--minify", "-o=json"])?)?;
    config["users"][0]["user"] = json!({"token": test.kubectl(&["create", "token", "tenant"])?});
    shell.write_file("tenant", &config)?;
    let printed = shell.kubectl("assay slo slo -n NAMESPACE --kubeconfig tenant").output()?;
    let text = String::from_utf8(printed.stdout)?;
    println!("{text}{}", String::from_utf8(printed.stderr)?);
    // Whether there are figures depends on whether another test has started Prometheus.
    assert!(matches!(printed.status.code(), Some(1 | 2)));
    let (waiting, misses) = text.split_once("Last misses:").unwrap_or_default();
    ["1 workload waits", "99% over 30d", "Job/starved", "Unschedulable", "didn't match Pod's node affinity"]
        .into_iter()
        .for_each(|words| assert_says(waiting, words));
    ["Job/starved", "Job/low", "Suspended"].into_iter().for_each(|words| assert_says(misses, words));
    assert_says(&shell.expect(2, "assay slo other -n NAMESPACE --kubeconfig tenant")?[1], "has no TenantSLO other");
    assert_says(&shell.expect(2, "assay slo slo -n default --kubeconfig tenant")?[1], "forbidden");
    assert_says(&shell.expect(0, "__complete assay slo -n NAMESPACE s")?[0], "slo\n:4");
    Ok(())
}

#[tokio::test]
async fn a_missing_right_is_said_in_the_status_until_it_is_given() -> Result<()> {
    const KIND: &str = "pytorchjobs.kubeflow.org";
    let test = Test::start(Needs::WholeCluster).await?;
    let role = format!("clusterrole/{RELEASE}-operator");
    let rules = test.kubectl(&["get", &role, "-o=jsonpath={.rules}"])?;
    let set = |rules: &str| test.kubectl(&["patch", &role, "--type=merge", "-p", &format!(r#"{{"rules": {rules}}}"#)]);
    set(&rules.replace("pytorchjobs", "none"))?;
    test.apply(&objectives("5m").to_string())?;
    test.cluster.install_kind("kubeflow.org/v1/PyTorchJob")?;
    assert_says(&condition(&test, "slo", "WorkloadsWatched=False WatchForbidden").await?, KIND);
    test.until_counted(&[]).await?;

    set(&rules)?;
    test.eventually("the condition to go", async || {
        let status = status(&test, "slo").await?;
        ensure!(status.conditions.iter().all(|it| it.type_ != "WorkloadsWatched"), "{status:#?}");
        Ok(())
    })
    .await?;
    test.kubectl(&["delete", "crd", KIND]).map(drop)
}
