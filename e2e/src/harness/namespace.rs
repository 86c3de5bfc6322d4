//! A test's own namespace.

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::{Namespace, Pod, ServiceAccount};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};

use crate::deploy::restricted_namespace;
use crate::wait::{PATIENCE, until};

/// `e2e/manifests/values.yaml` tells the operator to trust `trusted-1` and so on, up to this.
const TRUSTED_NAMESPACES: usize = 6;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Tenant,
    Trusted,
}

pub(super) async fn create(client: &Client, kind: Kind) -> Result<String> {
    let name = until(PATIENCE, "a free namespace", async || create_first_free(client, kind).await).await?;
    // Pods are refused until the namespace has its service account.
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), &name);
    until(PATIENCE, "the default service account", async || Ok(accounts.get("default").await?)).await?;
    Ok(name)
}

async fn create_first_free(client: &Client, kind: Kind) -> Result<String> {
    let names = match kind {
        Kind::Tenant => vec![None],
        Kind::Trusted => (1..=TRUSTED_NAMESPACES).map(|number| Some(format!("trusted-{number}"))).collect(),
    };
    for name in names {
        let mut namespace: Namespace = serde_json::from_value(restricted_namespace(""))?;
        namespace.metadata.generate_name = name.is_none().then(|| "test-".to_owned());
        namespace.metadata.name = name;
        match Api::<Namespace>::all(client.clone()).create(&PostParams::default(), &namespace).await {
            Ok(created) => return Ok(created.name_any()),
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            Err(error) => return Err(error.into()),
        }
    }
    bail!("all are in use, or still being deleted")
}

/// Returns once the namespace has no pod, and can get none. The rest of it goes in the background.
pub(super) async fn delete(client: &Client, name: &str) -> Result<()> {
    let (everything, params) = (ListParams::default(), DeleteParams::default());
    ignore_absent(Api::<Namespace>::all(client.clone()).delete(name, &params).await)?;
    let runs = ApiResource::from_gvk(&GroupVersionKind::gvk("gpuassay.dev", "v1alpha1", "BenchmarkRun"));
    let runs = Api::<DynamicObject>::namespaced_with(client.clone(), name, &runs);
    // The answer lists them, and a test's may be nested too deeply to decode.
    let all_runs = kube::core::Request::new(runs.resource_url()).delete_collection(&params, &everything)?;
    ignore_absent(client.request_text(all_runs).await)?;

    // With no grace at all, a pod would leave the API while the kubelet still counts its GPUs as taken.
    let (pods, params) = (Api::<Pod>::namespaced(client.clone(), name), params.grace_period(1));
    until(PATIENCE, "the test's pods to go", async || {
        let left: Vec<_> = pods.list_metadata(&everything).await?.iter().map(ResourceExt::name_any).collect();
        for pod in &left {
            ignore_absent(pods.delete(pod, &params).await)?;
        }
        ensure!(left.is_empty(), "{left:?}");
        Ok(())
    })
    .await
}

fn ignore_absent<T>(outcome: kube::Result<T>) -> Result<()> {
    match outcome {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        other => Ok(other.map(drop)?),
    }
}
