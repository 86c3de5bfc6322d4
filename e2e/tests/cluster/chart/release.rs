//! What stops a release before anything is built or pushed.

use std::fs;
use std::process::Command;

use anyhow::Result;
use assay_e2e::{Run, repository, tool};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn script(name: &str) -> Command {
    tool(repository().join("e2e/release").join(name))
}

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) {
    let refusal = command.run().unwrap_err().to_string();
    assert!(refusal.contains(cause), "{refusal}");
}

#[test]
fn the_tag_must_be_the_version() -> Result<()> {
    assert_eq!(script("version.sh").arg(format!("v{VERSION}")).run()?.trim(), VERSION);
    for tag in [VERSION, "v0.0.1", &format!("v{VERSION}-rc.1")] {
        assert_refused(script("version.sh").arg(tag), &format!("The tag is '{tag}'"));
    }
    Ok(())
}

#[test]
fn both_versions_of_the_chart_must_be_cargos() -> Result<()> {
    let copy = tempfile::tempdir()?;
    let files = ["Cargo.toml", "charts/gpu-assay/Chart.yaml", "e2e/release/version.sh"];
    tool("cp").current_dir(repository()).arg("--parents").args(files).arg(copy.path()).run()?;
    let chart = fs::read_to_string(copy.path().join(files[1]))?;
    for field in ["version", "appVersion"] {
        let behind = chart.replace(&format!("\n{field}: {VERSION}"), &format!("\n{field}: 0.0.1"));
        fs::write(copy.path().join(files[1]), behind)?;
        assert_refused(&mut tool(copy.path().join(files[2])), &format!("{field} in {} is '0.0.1'", files[1]));
    }
    Ok(())
}

#[test]
fn a_registry_that_no_image_can_be_named_after_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for registry in ["localhost/Team", "oci://localhost/team", "localhost/a|b", "localhost//team"] {
        assert_refused(script("chart.sh").arg(folder.path()).arg(registry), "REGISTRY must be HOST/PATH");
    }
    Ok(())
}

#[test]
fn a_chart_is_published_only_beside_the_images_that_it_names() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut publish = script("publish.sh");
    publish.env("DOCKER", "false").arg(folder.path()).arg("localhost/team");
    assert_refused(&mut publish, "Run: make dist REGISTRY=localhost/team");
    script("chart.sh").arg(folder.path()).run()?;
    assert_refused(&mut publish, "Run: make dist REGISTRY=localhost/team");
    Ok(())
}
