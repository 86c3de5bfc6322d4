//! The guides' manifests, made to run on nodes whose speed a test sets.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
pub use assay_e2e::rate::*;
use assay_e2e::{Node, Test, repository, stand_in};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use assay_e2e::objects::merge;

/// The objects in a YAML file, or in the `yaml` blocks of a Markdown page.
pub fn manifests(path: impl AsRef<Path>) -> Result<Vec<Value>> {
    let path = repository().join(path);
    let mut text = fs::read_to_string(&path).with_context(|| path.display().to_string())?;
    if path.extension().is_some_and(|extension| extension == "md") {
        let blocks = text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        text = blocks.collect::<Vec<&str>>().join("---\n");
    }
    assay_crds::yaml::read(text.as_bytes()).with_context(|| path.display().to_string())
}

pub fn guide<const N: usize>(name: &str) -> Result<[Value; N]> {
    manifests(format!("docs/guides/{name}.md"))?.try_into().ok().context("the guide has another number of manifests")
}

/// Puts each node in a pool, with two stand-in GPUs that multiply at 700 TFLOP/s.
pub async fn gpu_pool(test: &Test, pool: &str) -> Result<()> {
    test.cluster.import(&rate_image(RATE_IMAGE, None)?)?;
    for node in &test.nodes {
        install_driver(node, "")?;
        set_rate(node, 700)?;
        node.set_gpus(2).await?;
        node.label("pool", pool).await?;
    }
    Ok(())
}

pub fn install_driver(node: &Node, settings: &str) -> Result<()> {
    let folder = node.driver_folder.join("lib64");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let machine: String = node.name.chars().filter(char::is_ascii_digit).collect();
    stand_in::install(&folder, &format!("machine={machine},{settings}"))
}

/// A guide's run or schedule with `changes`. Stand-in timings are noise, so a command that reports the node's
/// rate takes the suite's place, and a low budget that of the default floors.
pub fn scaled(manifest: &Value, changes: Value) -> Result<Value> {
    let mut manifest = manifest.clone();
    let pointer = if manifest["kind"] == "BenchmarkSchedule" { "/spec/template/spec" } else { "/spec" };
    let spec = manifest.pointer_mut(pointer).context("no spec")?;
    let floor = json!([{"benchmark": "gemm", "metric": "throughput", "min": "100 TFLOP/s"}]);
    let budgets = spec.get("budgets").cloned().unwrap_or(floor);
    let benchmarks = [rate_benchmark("gemm", RATE_IMAGE)];
    merge(spec, json!({"suite": null, "benchmarks": benchmarks, "budgets": budgets, "sampling": {"warmup": "0s"}}));
    merge(&mut manifest, changes);
    Ok(manifest)
}

/// Applies [`scaled`], under the stem of its `generateName` if it has no name.
pub fn apply_scaled(test: &Test, manifest: &Value, changes: Value) -> Result<()> {
    test.apply(&named(scaled(manifest, changes)?).to_string()).map(drop)
}

pub fn named(mut manifest: Value) -> Value {
    if let Some(stem) = manifest["metadata"]["generateName"].as_str().filter(|_| manifest["metadata"]["name"].is_null())
    {
        manifest["metadata"]["name"] = stem.trim_end_matches('-').to_owned().into();
    }
    manifest
}

/// Makes it look as if the schedule had missed a time so many minutes ago, which it then makes up.
pub fn miss(test: &Test, schedule: &str, minutes: i64) -> Result<String> {
    let due = Timestamp::now() - SignedDuration::from_mins(minutes);
    let patch = |args: &[&str], patch: Value| {
        test.kubectl(&[&["patch", "bsched", schedule, "--type=merge", "-p", &patch.to_string()], args].concat())
    };
    patch(&[], json!({"spec": {"schedule": due.strftime("%M %H * * *").to_string(), "timeZone": "UTC"}}))?;
    patch(&["--subresource=status"], json!({"status": {"lastScheduleTime": due - SignedDuration::from_hours(1)}}))?;
    Ok(format!("{schedule}-{}", due.as_second() / 60))
}

/// Waits until each node has this verdict label and these taints, as `label:key`.
pub async fn marks(test: &Test, expected: [&str; 2]) -> Result<()> {
    let each = r#"-o=jsonpath={range .items[*]}{.metadata.labels.gpuassay\.dev/verdict}:{.spec.taints[*].key} {end}"#;
    shows(test, &["get", "nodes", test.nodes[0].name, test.nodes[1].name, each], &expected.join(" ")).await
}

/// Waits until kubectl prints this.
pub async fn shows(test: &Test, args: &[&str], expected: &str) -> Result<()> {
    test.eventually(&format!("kubectl {args:?} to show {expected:?}"), async || {
        let shown = test.kubectl(args)?;
        ensure!(shown.trim() == expected, "{shown}");
        Ok(())
    })
    .await
}
