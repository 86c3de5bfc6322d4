//! Every manifest in the manual and under `config/` is one that the cluster takes.

use std::path::PathBuf;

use anyhow::{Context, Result};
use assay_crds::outcome::Reason;
use assay_e2e::objects::merge;
use assay_e2e::runs::{create, status_where};
use assay_e2e::{Needs, Test, repository};
use serde_json::json;

use super::support::manifests;

fn files(path: PathBuf) -> Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(Vec::from_iter(path.extension().is_some_and(|end| end == "md" || end == "yaml").then_some(path)));
    }
    let nested: Result<Vec<Vec<PathBuf>>> = path.read_dir()?.map(|entry| files(entry?.path())).collect();
    Ok(nested?.concat())
}

#[tokio::test]
async fn every_example_is_admitted_and_every_run_among_them_can_be_planned() -> Result<()> {
    let test = Test::start_trusted(Needs::Api).await?;
    let places = ["README.md", "docs", "config/samples", "config/gitops"].map(|place| files(repository().join(place)));
    let mut runs = 0;
    for file in places.into_iter().collect::<Result<Vec<_>>>()?.concat() {
        for mut manifest in
            manifests(&file)?.into_iter().filter(|object| object["apiVersion"] == "gpuassay.dev/v1alpha1")
        {
            merge(&mut manifest, json!({"metadata": {"namespace": null}}));
            test.kubectl_on(&["create", "--dry-run=server"], &manifest.to_string())
                .with_context(|| file.display().to_string())?;

            let Some(spec) = manifest.pointer("/spec/template/spec").or(manifest.get("spec")) else { continue };
            if spec.get("nodes").is_some() {
                let (mut spec, name) = (spec.clone(), format!("example-{runs}"));
                merge(&mut spec, json!({"nodes": {"selector": null, "names": ["no-such-node"]}}));
                create(&test, &name, spec)?;
                let status = status_where(&test, &name, "to be looked at", |status| status.reason.is_some()).await?;
                assert_ne!(status.reason, Some(Reason::InvalidSpec), "{}: {}", file.display(), status.message);
                runs += 1;
            }
        }
    }
    assert!(runs >= 10, "{runs}");
    Ok(())
}

/// A run is measured once, so a second `kubectl apply` of it would show the old verdict, and a second create would fail.
#[test]
fn every_run_in_a_guide_can_be_made_twice() -> Result<()> {
    for file in files(repository().join("docs/guides"))?.into_iter().filter(|file| !file.ends_with("gitops.md")) {
        let text = std::fs::read_to_string(&file)?;
        let deleted = text.lines().find(|line| line.starts_with("kubectl delete benchmarkrun")).unwrap_or_default();
        for run in manifests(&file)?.iter().filter(|object| object["kind"] == "BenchmarkRun") {
            let name = run["metadata"]["name"].as_str();
            assert!(name.is_none_or(|name| deleted.contains(name)), "{name:?} in {}", file.display());
        }
    }
    Ok(())
}
