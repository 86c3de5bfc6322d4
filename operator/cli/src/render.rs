//! `kubectl assay render`: the PrometheusRule that the operator would make from each TenantSLO.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use assay_crds::{tenant_slo::TenantSLO, validate, yaml};
use assay_rules::{Identity, PrometheusRule, Settings};
use jiff::Timestamp;
use serde_json::Value;

use crate::manifest;

/// Prints the PrometheusRule for each TenantSLO, after the validation that the cluster applies.
///
/// Needs no cluster. Objects of other kinds are passed over. If any TenantSLO is refused, nothing is printed and the
/// exit status is 2.
#[derive(clap::Args, Debug)]
#[group(id = "render")]
pub struct Args {
    /// A YAML or JSON file, or - for standard input. Repeatable.
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The namespace of TenantSLOs that name none. The rules read only this namespace's series [default: default].
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: &Args) -> anyhow::Result<String> {
    args.settings.check().map_err(|cause| anyhow!(cause))?;
    let mut documents = Vec::new();
    let mut refusals = Vec::new();
    let mut seen = HashSet::new();
    for path in &args.files {
        let file = if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
        for object in read(path).with_context(|| file.clone())? {
            let subject = format!("{file}: TenantSLO {}", object["metadata"]["name"]);
            match render(object, args, &subject, &mut seen) {
                Ok(rule) => documents.push(yaml::write(&rule)?),
                Err(cause) => refusals.push(format!("{subject}: {cause}")),
            }
        }
    }
    ensure!(refusals.is_empty(), "{}", refusals.join("\n"));
    ensure!(!documents.is_empty(), "the input holds no TenantSLO");
    Ok(documents.join("---\n"))
}

/// The objects in a file that are meant as TenantSLOs.
fn read(path: &Path) -> anyhow::Result<Vec<Value>> {
    let mut found = Vec::new();
    for (index, object) in manifest::read_objects(path)?.into_iter().enumerate() {
        let Some(kind) = object["kind"].as_str() else { bail!("object {} has no kind", index + 1) };
        // A misspelt kind must be refused, not passed over.
        if kind.eq_ignore_ascii_case("TenantSLO") || (is_ours(&object) && object["spec"]["objectives"].is_array()) {
            found.push(object);
        }
    }
    Ok(found)
}

fn is_ours(object: &Value) -> bool {
    object["apiVersion"].as_str().is_some_and(|version| version.starts_with("gpuassay.dev/"))
}

fn render(object: Value, args: &Args, subject: &str, seen: &mut HashSet<Identity>) -> anyhow::Result<PrometheusRule> {
    let mut slo: TenantSLO = validate::admit(object)?;
    // What `kubectl get` saved belongs to one cluster, and would tie the rule to an owner there.
    slo.metadata.uid = None;
    match (slo.metadata.namespace.take().filter(|own| !own.is_empty()), &args.namespace) {
        (Some(own), Some(given)) if own != *given => bail!("its namespace is {own}, but --namespace is {given}"),
        (None, None) => {
            eprintln!("warning: {subject}: it names no namespace, so its rules read `default`; use -n for another");
            slo.metadata.namespace = Some("default".into());
        }
        (own, given) => slo.metadata.namespace = own.or(given.clone()),
    }
    ensure!(seen.insert(Identity::of(&slo)?), "appears twice in one namespace, and one rule would replace the other");
    let rendered = assay_rules::render(&slo, &args.settings, Timestamp::now())?;
    for (objective, rendered) in slo.spec.objectives.iter().zip(&rendered.objectives) {
        if let Some(advice) = &rendered.advice {
            eprintln!("warning: {subject}: objective {}: {advice}", objective.name);
        }
    }
    Ok(rendered.rule)
}
