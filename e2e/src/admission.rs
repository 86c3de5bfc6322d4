//! A webhook that changes or refuses what is written in a test's namespace. It goes with the namespace.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::MutatingWebhookConfiguration,
        core::v1::{Namespace, Secret},
    },
};
use kube::{Api, ResourceExt, api::PostParams};
use serde_json::{Value, json};

use crate::Test;

/// Gives the object of each such request to `review`, which answers with a JSON patch or a refusal. It is served by
/// the test's runtime, so a test that blocks in kubectl meanwhile needs more than one thread.
pub async fn intercept(
    test: &Test,
    operation: &str,
    resource: &str,
    review: impl Fn(&Value) -> Result<Value, &'static str> + Clone + Send + Sync + 'static,
) -> Result<()> {
    let is_in_force = Arc::new(AtomicBool::new(false));
    let probed = Arc::clone(&is_in_force);
    let serve = async move |body: String| {
        let request = serde_json::from_str::<Value>(&body).unwrap_or_default()["request"].take();
        let is_probe = request["kind"]["kind"] == "Secret";
        probed.fetch_or(is_probe, Relaxed);
        answer(&request["uid"], if is_probe { Ok(json!([])) } else { review(&request["object"]) })
    };
    let address = test.cluster.serve_tls(axum::Router::new().fallback(serve))?;

    let rule = |operation, resource| json!({"operations": [operation], "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource]});
    let authority = ByteString(std::fs::read(test.cluster.folder().join("ca.crt"))?);
    let webhook = json!({
        "name": "review.example.com",
        "clientConfig": {"url": format!("https://{address}"), "caBundle": authority},
        "rules": [rule(operation, resource), rule("CREATE", "secrets")],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.namespace}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let uid = Api::<Namespace>::all(test.client.clone()).get(&test.namespace).await?.uid();
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": test.namespace, "uid": uid});
    let metadata = json!({"generateName": test.namespace, "ownerReferences": [owner]});
    let configuration: MutatingWebhookConfiguration =
        serde_json::from_value(json!({"metadata": metadata, "webhooks": [webhook]}))?;
    Api::all(test.client.clone()).create(&PostParams::default(), &configuration).await?;

    let probe: Secret = serde_json::from_value(json!({"metadata": {"name": "probe"}}))?;
    test.eventually("the webhook to be in force", async || {
        test.api().create(&PostParams { dry_run: true, ..PostParams::default() }, &probe).await?;
        ensure!(is_in_force.load(Relaxed), "it was not asked");
        Ok(())
    })
    .await
}

fn answer(uid: &Value, reviewed: Result<Value, &str>) -> String {
    let response = match reviewed {
        Ok(patch) => {
            json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": ByteString(patch.to_string().into())})
        }
        Err(message) => json!({"uid": uid, "allowed": false, "status": {"code": 403, "message": message}}),
    };
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string()
}
