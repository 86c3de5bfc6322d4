//! What the chart's roles allow, as the API server judges it.

use anyhow::{Result, bail, ensure};
use assay_e2e::{Needs, OPERATOR_NAMESPACE, RELEASE, Test};
use serde_json::json;

/// Each request is a verb and a resource, or `resource/subresource`.
const VERDICT_WRITES: [&str; 7] = [
    "patch benchmarkschedules/status",
    "patch benchmarkruns/status",
    "update benchmarkruns/status",
    "patch tenantslos/status",
    "update tenantslos/status",
    "create benchmarkreports",
    "patch benchmarkreports",
];
const READS: [&str; 3] = ["list benchmarkruns", "get benchmarkreports", "watch tenantslos"];
const RUN_WRITES: [&str; 4] =
    ["create benchmarkruns", "create benchmarkschedules", "patch benchmarkruns", "delete benchmarkruns"];
const SLO_WRITES: [&str; 3] = ["create tenantslos", "patch tenantslos", "delete tenantslos"];

fn can(test: &Test, user: &str, request: &str) -> Result<bool> {
    let words: Vec<_> = request.split([' ', '/']).collect();
    let mut kubectl = test.cluster.command("kubectl");
    kubectl.args(["auth", "can-i", "--namespace", &test.namespace, "--as", user]).args(&words[..2]);
    let output = kubectl.args(words.get(2).map(|subresource| format!("--subresource={subresource}"))).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    // kubectl answers "no" about a resource that it does not know, too.
    ensure!(!complaint.contains("doesn't have a resource type"), "{complaint}");
    match String::from_utf8(output.stdout)?.trim() {
        "yes" => Ok(true),
        "no" => Ok(false),
        other => bail!("{other}{complaint}"),
    }
}

/// Bindings and aggregated roles take a moment to hold, so refusals count only after what is allowed works.
async fn assert_access(test: &Test, user: &str, allowed: &[&[&str]], refused: &[&[&str]]) -> Result<()> {
    for request in allowed.concat() {
        test.eventually(request, async || {
            ensure!(can(test, user, request)?, "{user} may not");
            Ok(())
        })
        .await?;
    }
    for request in refused.concat() {
        assert!(!can(test, user, request)?, "{user} may {request}");
    }
    Ok(())
}

/// Binds a cluster role in the test's namespace, to a user who is named after it.
fn bind<'a>(test: &Test, role: &'a str) -> Result<&'a str> {
    test.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role])?;
    Ok(role)
}

#[tokio::test]
async fn view_only_reads() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    assert_access(&test, bind(&test, "view")?, &[&READS], &[&SLO_WRITES, &RUN_WRITES, &VERDICT_WRITES]).await
}

#[tokio::test]
async fn edit_and_admin_write_slos_but_no_runs_and_no_verdicts() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let refused: [&[&str]; 3] = [
        &RUN_WRITES,
        &VERDICT_WRITES,
        &[
            "update benchmarkreports",
            "delete benchmarkreports",
            "create nodeverdicts",
            "delete nodeverdicts",
            "create nodereleases",
        ],
    ];
    for role in ["edit", "admin"] {
        assert_access(&test, bind(&test, role)?, &[&READS, &SLO_WRITES], &refused).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_opt_in_role_writes_runs_but_no_verdicts() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let user = bind(&test, "gpu-assay-benchmarkrun-editor")?;
    assert_access(&test, user, &[&RUN_WRITES, &["get benchmarkreports"]], &[&SLO_WRITES, &VERDICT_WRITES]).await
}

#[tokio::test]
async fn the_role_that_releases_nodes_writes_no_verdict() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let user = bind(&test, "gpu-assay-noderelease-editor")?;
    let refused = ["update nodeverdicts", "delete nodeverdicts", "patch nodereleases/status"];
    assert_access(&test, user, &[&["create nodereleases", "get nodeverdicts"]], &[&refused, &RUN_WRITES]).await
}

#[tokio::test]
async fn a_value_lets_edit_write_runs() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let user = bind(&test, "edit")?;
    test.cluster.install_chart(&json!({"rbac": {"aggregateBenchmarkRuns": true}}))?;
    assert_access(&test, user, &[&RUN_WRITES], &[&VERDICT_WRITES]).await?;

    test.cluster.install_chart(&json!({}))?;
    test.eventually("the permission to go again", async || {
        ensure!(!can(&test, user, RUN_WRITES[0])?, "it is still there");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_operator_writes_verdicts_and_cannot_touch_secrets_nodes_or_specs() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let operator = format!("system:serviceaccount:{OPERATOR_NAMESPACE}:{RELEASE}");
    let allowed = ["create pods", "get pods/log", "watch nodes", "update prometheusrules"];
    let refused = [
        "get secrets",
        "list secrets",
        "patch nodes",
        "patch nodes/status",
        "create pods/exec",
        "create rolebindings",
        "patch benchmarkschedules",
        "create nodeverdicts",
    ];
    assert_access(&test, &operator, &[&VERDICT_WRITES, &allowed], &[&refused, &SLO_WRITES]).await
}

#[tokio::test]
async fn the_operator_can_change_no_pod_but_by_annotating_one_of_a_run() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let as_operator = format!("--as=system:serviceaccount:{OPERATOR_NAMESPACE}:{RELEASE}");
    let patch = |change: serde_json::Value| {
        test.kubectl(&["patch", "pod", "some", &as_operator, "--dry-run=server", "--patch", &change.to_string()])
    };
    let is_refused = |change| patch(change).is_err_and(|error| error.to_string().contains("may only annotate"));
    let annotation = json!({"metadata": {"annotations": {"gpuassay.dev/roster": "{}"}}});
    let label = json!({"metadata": {"labels": {"gpuassay.dev/run-uid": "u"}}});
    test.apply(&assay_e2e::objects::pod("some", "no-such-node", "true", json!({})).to_string())?;
    assert!(is_refused(annotation.clone()) && is_refused(label));

    test.kubectl(&["label", "pod", "some", "gpuassay.dev/run-uid=u"])?;
    patch(annotation)?;
    assert!(is_refused(json!({"spec": {"activeDeadlineSeconds": 1}})));
    Ok(())
}

#[tokio::test]
async fn the_operator_makes_no_network_policy_for_other_pods_than_a_runs() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let as_operator = format!("--as=system:serviceaccount:{OPERATOR_NAMESPACE}:{RELEASE}");
    let create = |selector: serde_json::Value| -> Result<String> {
        let spec = json!({"podSelector": selector, "ingress": [{}]});
        let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "open"}, "spec": spec});
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, policy.to_string())?;
        test.kubectl(&["create", &as_operator, "--dry-run=server", "--filename", &file.path().to_string_lossy()])
    };
    for selector in [json!({}), json!({"matchLabels": {"app": "bank"}})] {
        assert!(create(selector).unwrap_err().to_string().contains("may only guard"));
    }
    create(json!({"matchLabels": {"gpuassay.dev/run-uid": "u"}})).map(drop)
}
