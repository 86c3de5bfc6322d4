//! Both ways to install the operator, from outside the repository. Each has an empty cluster of its own, which holds the
//! images only under the name of another registry.

use std::fs;

use anyhow::{Context, Result, ensure};
use assay_e2e::{Cluster, Image, Lifetime, Run, binary, repository, tool};

const REGISTRY: &str = "registry.example.com/team";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_packaged_chart_works_with_no_values() -> Result<()> {
    let folder = tempfile::tempdir()?;
    tool(repository().join("e2e/release/chart.sh")).arg(folder.path()).arg(REGISTRY).run()?;
    the_samples_pass_after(|cluster| {
        let mut helm = cluster.command("helm");
        helm.current_dir(&folder).args(["install", "gpu-assay", &format!("gpu-assay-{VERSION}.tgz")]);
        helm.args(["--namespace", "gpu-assay", "--create-namespace"]).run()
    })
}

#[test]
fn the_kustomize_base_works_under_the_manuals_overlay() -> Result<()> {
    let manual = fs::read_to_string(repository().join("docs/install.md"))?;
    let mut blocks = manual.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let overlay = blocks.find(|block| block.contains("kind: Kustomization")).context("the manual has no overlay")?;
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("kustomization.yaml"), overlay)?;
    tool("cp").arg("-r").arg(repository().join("config/base")).arg(folder.path()).run()?;
    the_samples_pass_after(|cluster| {
        let mut kubectl = cluster.command("kubectl");
        kubectl.current_dir(&folder).args(["apply", "--server-side", "--warnings-as-errors", "--kustomize", "."]).run()
    })
}

fn the_samples_pass_after(install: impl FnOnce(&Cluster) -> Result<String>) -> Result<()> {
    let cluster = Cluster::start(&binary("local-cluster")?, Lifetime::ThisProcess)?;
    let outcome = prepare(&cluster).and_then(|()| install(&cluster)).and_then(|_| the_samples_pass(&cluster));
    let outcome = outcome.with_context(|| format!("the operator's log ends:\n{}", cluster.operator_log(40)));
    outcome.and(cluster.stop())
}

fn prepare(cluster: &Cluster) -> Result<()> {
    for (image, program) in [("operator", "assay-operator"), ("bench-agent", "bench-agent")] {
        let path = format!("/usr/local/bin/{program}");
        let image = Image::new(&format!("{REGISTRY}/{image}:{VERSION}"))?.program(&binary(program)?, &path)?;
        cluster.import(&image.entrypoint(&[&path]))?;
    }
    cluster.install_rule_crd()
}

/// By the demo's own script, whose templates would show nothing for a field that they misname.
fn the_samples_pass(cluster: &Cluster) -> Result<()> {
    cluster.kubectl(&[
        "-n",
        "gpu-assay",
        "wait",
        "--for=condition=Available",
        "--timeout=3m",
        "deployment/gpu-assay",
    ])?;
    let shown = cluster.command(repository().join("e2e/show-samples.sh")).run()?;
    let words = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in ["quick Finished Pass 2/2 Fallback", "node-2: Pass. benchmarks measured", "TFLOP/s", "chat True"] {
        ensure!(words.contains(expected), "no '{expected}' in:\n{shown}");
    }
    Ok(())
}
