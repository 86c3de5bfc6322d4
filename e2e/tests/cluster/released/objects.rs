//! Manifests as users wrote them, and objects as the API server stored them.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use assay_crds::{
    BenchmarkReport, BenchmarkRun, BenchmarkSchedule, NodeRelease, NodeVerdict, tenant_slo::TenantSLO, yaml,
};
use assay_e2e::{Needs, Run, Test, repository, tool};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{entries, lost, releases};

/// The object after this build has read it and written it again.
fn rewritten(object: &Value) -> Result<Value> {
    fn through<K: Serialize + DeserializeOwned>(object: &Value) -> Result<Value> {
        Ok(serde_json::to_value(serde_json::from_value::<K>(object.clone())?)?)
    }
    match object["kind"].as_str().unwrap_or_default() {
        "BenchmarkRun" => through::<BenchmarkRun>(object),
        "BenchmarkReport" => through::<BenchmarkReport>(object),
        "BenchmarkSchedule" => through::<BenchmarkSchedule>(object),
        "NodeRelease" => through::<NodeRelease>(object),
        "NodeVerdict" => through::<NodeVerdict>(object),
        "TenantSLO" => through::<TenantSLO>(object),
        other => bail!("no kind {other:?}"),
    }
}

/// The API server keeps all of it. A status is its own write, so only `names` holds the schema to that.
fn is_admitted(test: &Test, object: &Value) -> Result<()> {
    let mut object = object.clone();
    object["metadata"] = json!({"name": object["metadata"]["name"]});
    object.as_object_mut().context("no object")?.remove("status");
    let args = ["create", "--namespace", &test.namespace, "--dry-run=server", "--output=json", "--filename=-"];
    let admitted = test.cluster.command("kubectl").args(args).run_with(&object.to_string())?;
    let lost = lost(&object, &serde_json::from_str(&admitted)?);
    ensure!(lost.is_empty(), "{lost:#?}");
    Ok(())
}

#[tokio::test]
async fn released_manifests_are_admitted() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    for release in releases()? {
        for manifest in yaml::read(&fs::read(release.join("manifests.yaml"))?)? {
            let name = || format!("{} in {}", manifest["metadata"]["name"], release.display());
            is_admitted(&test, &manifest).and_then(|()| rewritten(&manifest)).with_context(name)?;
        }
        let mut helm = tool("helm");
        helm.arg("template").arg(repository().join("charts/gpu-assay"));
        helm.arg("--values").arg(release.join("values.yaml")).run()?;
    }
    Ok(())
}

#[tokio::test]
async fn stored_objects_open_whole() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    for release in releases()? {
        for file in entries(&release.join("stored"))? {
            let (stored, name): (Value, _) = (serde_json::from_slice(&fs::read(&file)?)?, file.display());
            let lost = lost(&stored, &rewritten(&stored).with_context(|| name.to_string())?);
            ensure!(lost.is_empty(), "{name}: {lost:#?}");
            is_admitted(&test, &stored).with_context(|| name.to_string())?;
        }
    }
    Ok(())
}

#[test]
fn compressed_evidence_opens_whole() -> Result<()> {
    for release in releases()? {
        let mut report: BenchmarkReport =
            serde_json::from_slice(&fs::read(release.join("stored/report-compressed.json"))?)?;
        let encoded = json!(report.spec)["compressedEvidence"].as_str().context("it is plain")?.to_owned();
        let by_hand = tool("sh").args(["-c", "base64 --decode | gunzip"]).run_with(&encoded)?;
        let lost = lost(&serde_json::from_str(&by_hand)?, &json!(report.spec.take_evidence()?));
        ensure!(lost.is_empty(), "{lost:#?}");
    }
    Ok(())
}
