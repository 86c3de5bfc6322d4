//! The chart, and the local cluster that it is tested on.

mod access;
mod crds;
mod harness;
mod install;
mod operator;
mod rbac;
mod release;
mod teardown;
mod values;

use anyhow::Result;
use assay_e2e::{Run, repository, tool};
use serde_json::{Value, json};

const CHART: &str = "charts/gpu-assay";

fn documents(yaml: &str) -> Result<Vec<Value>> {
    Ok(assay_crds::yaml::read(yaml.as_bytes())?)
}

/// The objects that Helm makes of `values`. The CRDs are most of the text, and have tests of their own.
pub fn render(args: &[&str], mut values: Value) -> Result<Vec<Value>> {
    values["crds"] = json!({"install": false});
    let mut helm = tool("helm");
    helm.current_dir(repository()).args(["template", "prod", CHART, "--values=-"]).args(args);
    documents(&helm.run_with(&values.to_string())?)
}
