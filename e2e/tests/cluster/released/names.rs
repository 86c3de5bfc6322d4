//! Every public name, one on a line. A release's list must stay within today's.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result, ensure};
use assay_crds::{outcome::Reason, yaml};
use assay_e2e::{Needs, Run, Test, binary, repository, tool};
use serde_json::{Value, json};

use super::releases;

#[tokio::test]
async fn no_released_name_is_gone() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let mut today = BTreeSet::new();
    for crd in assay_crds::manifests() {
        let names = &crd.spec.names;
        today.extend(names.short_names.iter().flatten().map(|short| format!("kind {} {short}", names.kind)));
        fields(&format!("field {}", names.kind), &json!(crd.spec.versions[0].schema)["openAPIV3Schema"], &mut today);
    }
    let reasons = json!(schemars::schema_for!(Reason));
    today.extend(strings(&reasons["examples"]).map(|reason| format!("reason {reason}")));

    let chart = repository().join("charts/gpu-assay");
    values("value ", &yaml::read(&fs::read(chart.join("values.yaml"))?)?[0], &mut today);
    for program in ["assay-operator", "bench-agent", "kubectl-assay"] {
        flags(&[program], &mut today)?;
    }
    test.apply(&fs::read_to_string(repository().join("config/samples/tenantslo.yaml"))?)?;
    let page = test.eventually("the metrics", async || leaders_metrics(&test)).await?;
    today.extend(page.lines().filter_map(|line| Some(format!("metric {}", line.strip_prefix("# TYPE ")?))));
    today.extend(rule_names(&fs::read_to_string(chart.join("files/alerts.yaml"))?));
    for release in releases()? {
        today.extend(rule_names(&rendered(&release.join("manifests.yaml"))?));
    }

    let list = Path::new(env!("CARGO_TARGET_TMPDIR")).join("names.txt");
    fs::write(list, today.iter().map(|name| format!("{name}\n")).collect::<String>())?;
    for release in releases()? {
        let promised = fs::read_to_string(release.join("names.txt"))?;
        let gone: Vec<&str> = promised.lines().filter(|name| !today.contains(*name)).collect();
        ensure!(!promised.is_empty() && gone.is_empty(), "{}: {gone:#?}", release.display());
    }
    Ok(())
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Each field with its type and its default, and each value of an enum.
fn fields(path: &str, schema: &Value, found: &mut BTreeSet<String>) {
    let default = schema.get("default").filter(|value| !value.is_object()).map(|value| format!(" default {value}"));
    found.insert(format!("{path} {}{}", schema["type"].as_str().unwrap_or("any"), default.unwrap_or_default()));
    found.extend(strings(&schema["enum"]).map(|value| format!("{path} = {value}")));
    // A template's spec is a run's own type.
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if !(path.ends_with(".template") && name == "spec") {
            fields(&format!("{path}.{name}"), field, found);
        }
    }
    if let Some(item) = schema.get("items") {
        fields(&format!("{path}[]"), item, found);
    }
}

fn values(prefix: &str, defaults: &Value, found: &mut BTreeSet<String>) {
    for (name, value) in defaults.as_object().into_iter().flatten() {
        found.insert(format!("{prefix}{name}"));
        values(&format!("{prefix}{name}."), value, found);
    }
}

/// The flags in a command's help, and in that of each of its commands.
fn flags(command: &[&str], found: &mut BTreeSet<String>) -> Result<()> {
    let help = tool(binary(command[0])?).args(&command[1..]).arg("--help").run()?;
    let is_heading = |line: &&str| line.starts_with("  -") || line.starts_with("      --");
    let words = help.lines().filter(is_heading).flat_map(|line| {
        line.split([' ', ',']).filter(|word| !word.is_empty()).take_while(|word| word.starts_with('-'))
    });
    found.extend(words.map(|flag| format!("flag {} {flag}", command.join(" "))));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for name in listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
        if !["", "help"].contains(&name) {
            flags(&[command, &[name]].concat(), found)?;
        }
    }
    Ok(())
}

fn leaders_metrics(test: &Test) -> Result<String> {
    let page = test.cluster.leader()?.get("/metrics")?;
    ensure!(page.contains("gpuassay_node_verdict"), "it has not listed the nodes yet");
    ensure!(page.contains("duration_seconds"), "it has made no pass yet");
    Ok(page)
}

fn rendered(manifests: &Path) -> Result<String> {
    tool(binary("kubectl-assay")?).args(["render", "-f"]).arg(manifests).run().context("rendering the TenantSLOs")
}

/// Alerts, and the recorded series that the manual lists.
fn rule_names(rules: &str) -> impl Iterator<Item = String> {
    let manual = include_str!("../../../../docs/tenantslo.md");
    let named = rules.lines().filter_map(|line| line.trim_start_matches([' ', '-']).split_once(": "));
    let public = move |(key, name): &(&str, &str)| *key == "alert" || (*key == "record" && manual.contains(name));
    named.filter(public).map(|(key, name)| format!("{key} {name}"))
}
