//! Objects that fail, hang or cannot be decoded keep no other from its turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use assay_crds::outcome::{Reason, Verdict};
use assay_crds::{BenchmarkRun, tenant_slo::TenantSLO};
use assay_e2e::faults::Tally;
use assay_e2e::objects::object;
use assay_e2e::runs::{assert_ends, manifest, on, run_to_end, short};
use assay_e2e::{Needs, Test};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Resource};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

const FLOOD: usize = 300;

/// Makes the creation of a resource in a namespace hang for ten seconds and then fail, unless its name starts with
/// `healthy`. Gives the number of creations that have hung. The webhook goes with the namespace.
async fn hang_creations(tenant: &Test, resource: &str) -> Result<Arc<AtomicUsize>> {
    let silent = tenant.cluster.listen()?;
    let uid = tenant.kubectl(&["get", "namespace", &tenant.namespace, "-o", "jsonpath={.metadata.uid}"])?;
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": tenant.namespace, "uid": uid});
    let rule =
        json!({"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource, "secrets"]});
    let webhook = json!({
        "name": "hang.example.com",
        "clientConfig": {"url": format!("https://{}", silent.local_addr()?)},
        "rules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.namespace}},
        "matchConditions": [{"name": "unhealthy", "expression": "!object.metadata.name.startsWith('healthy')"}],
        "timeoutSeconds": 10,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": tenant.namespace, "ownerReferences": [owner]},
        "webhooks": [webhook],
    });
    tenant.apply(&configuration.to_string())?;

    silent.set_nonblocking(true)?;
    let (silent, hung) = (tokio::net::TcpListener::from_std(silent)?, Arc::new(AtomicUsize::new(0)));
    let count = Arc::clone(&hung);
    tokio::spawn(async move {
        let mut held = Vec::new();
        while let Ok(connection) = silent.accept().await {
            held.push(connection);
            count.fetch_add(1, Relaxed);
        }
    });
    let probe = ["create", "secret", "generic", "probe", "--dry-run=server", "--request-timeout=1s"];
    tenant
        .eventually("the webhook to be in force", async || {
            ensure!(hung.swap(0, Relaxed) > 0, "{:?}", tenant.kubectl(&probe));
            Ok(())
        })
        .await?;
    Ok(hung)
}

/// In one tenant, every object of a kind hangs as it creates `resource`. `succeeds` makes one and sees it through.
async fn none_starves<K: Resource<DynamicType = ()>>(
    test: &Test,
    spec: &Value,
    resource: &str,
    succeeds: impl AsyncFn(&Test, &str) -> Result<()>,
) -> Result<()> {
    let greedy = test.neighbour().await?;
    let hung = hang_creations(&greedy, resource).await?;
    let api =
        Api::<DynamicObject>::namespaced_with(test.client.clone(), &greedy.namespace, &ApiResource::erase::<K>(&()));
    let create = async |number: usize| {
        let hanging = object(&K::kind(&()), &format!("hanging-{number}"), spec.clone());
        api.create(&Default::default(), &serde_json::from_value(hanging)?).await?;
        anyhow::Ok(())
    };
    let have_hung = async |least: usize| {
        test.eventually("creations to hang", async || {
            ensure!(hung.load(Relaxed) >= least, "only {hung:?} have");
            Ok(())
        })
        .await
    };

    create(0).await?;
    have_hung(1).await?;
    succeeds(&greedy, "healthy").await?;

    stream::iter(1..FLOOD).map(&create).buffer_unordered(8).try_collect::<()>().await?;
    have_hung(12).await?;
    succeeds(test, "other").await?;
    // In order of arrival, or with no limit on passes, the whole flood would have been tried by now.
    assert!(hung.load(Relaxed) < FLOOD * 2 / 3, "{hung:?} creations came before the other tenant's");
    Ok(())
}

#[tokio::test]
async fn a_run_that_hangs_and_a_tenant_with_hundreds_of_them_starve_no_other() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let spec = short(&test, on(test.nodes[0].name, json!({})));
    none_starves::<BenchmarkRun>(&test, &spec, "benchmarkreports", async |tenant, name| {
        assert_ends(&run_to_end(tenant, name, spec.clone()).await?, Verdict::Pass, Reason::PassedOnFallback, "");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_slo_that_hangs_and_a_tenant_with_hundreds_of_them_starve_no_other() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let spec = json!({"objectives": [{"name": "jobs", "target": 95, "jobCompletion": {}}]});
    none_starves::<TenantSLO>(&test, &spec, "prometheusrules", async |tenant, name| {
        tenant.apply(&object("TenantSLO", name, spec.clone()).to_string())?;
        tenant.kubectl(&["wait", "--for=condition=Ready", "--timeout=2m", "tenantslo", name]).map(drop)
    })
    .await
}

#[tokio::test]
async fn stored_objects_that_cannot_be_decoded_get_an_event_and_stop_nothing() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let mut tally = Tally::open(&test).await?;
    // As a later version of the CRDs might allow.
    for kind in ["benchmarkruns", "benchmarkreports"] {
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let patch = json!([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema", "value": anything}]);
        test.kubectl(&["patch", "crd", &format!("{kind}.gpuassay.dev"), "--type=json", "-p", &patch.to_string()])?;
    }
    let report = json!({"apiVersion": "gpuassay.dev/v1alpha1", "kind": "BenchmarkReport", "metadata": {"name": "odd"}, "node": 7});
    for object in [manifest("odd", json!({"nodes": "all"})), report.to_string()] {
        test.eventually("the looser schema", async || test.apply(&object)).await?;
    }
    test.eventually("an event for each", async || {
        let kinds = ["get", "events", "--field-selector=reason=Undecodable", "-o", "jsonpath={..involvedObject.kind}"];
        let kinds = test.kubectl(&kinds)?;
        ensure!(kinds.contains("BenchmarkRun") && kinds.contains("BenchmarkReport"), "{kinds:?}");
        Ok(())
    })
    .await?;

    // So far they came by a watch. A new start meets them in a list.
    test.cluster.leader()?.signal(Signal::SIGKILL)?;
    let status = run_to_end(&test, "sound", short(&test, json!({}))).await?;
    assert_ends(&status, Verdict::Pass, Reason::PassedOnFallback, "2 of 2");
    tally.settle().await
}
