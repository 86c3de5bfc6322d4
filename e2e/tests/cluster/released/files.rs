//! Reports, calibrations and histories as users saved them, and the commands that they ran on them.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use assay_e2e::{binary, tool};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{entries, lost, releases};

/// A run of `kubectl assay` among the release's files.
#[derive(Deserialize)]
struct Case {
    args: Vec<String>,
    exit: i32,
    /// The JSON that it printed, without what is written for people.
    output: Value,
}

/// A result of the release that was wrong, with the right one.
#[derive(Deserialize)]
struct Correction {
    reason: String,
    #[serde(flatten)]
    case: Case,
}

/// The release's cases, each as the corrections beside its folder have it.
fn cases(release: &Path) -> Result<Vec<Case>> {
    let mut cases: Vec<Case> = serde_json::from_slice(&fs::read(release.join("commands.json"))?)?;
    let beside = release.with_added_extension("corrections.json");
    let corrections = if beside.exists() { serde_json::from_slice(&fs::read(beside)?)? } else { Vec::new() };
    for Correction { reason, case } in corrections {
        ensure!(!reason.is_empty(), "{:?} is corrected with no reason", case.args);
        let released = cases.iter_mut().find(|released| released.args == case.args);
        let released = released.with_context(|| format!("the release has no case {:?}", case.args))?;
        *released = case;
    }
    Ok(cases)
}

#[test]
fn saved_files_give_the_same_results() -> Result<()> {
    for release in releases()? {
        for Case { args, exit, output } in cases(&release)? {
            let folder = tempfile::tempdir()?;
            for file in entries(&release.join("files"))? {
                fs::copy(&file, folder.path().join(file.file_name().context("no name")?))?;
            }
            let ran = tool(binary("kubectl-assay")?).args(&args).current_dir(&folder).output()?;
            ensure!(ran.status.code() == Some(exit), "{args:?}: {}", String::from_utf8_lossy(&ran.stderr));
            let lost = lost(&output, &serde_json::from_slice(&ran.stdout)?);
            ensure!(lost.is_empty(), "{args:?}: {lost:#?}");

            let [before, after] = [&release.join("files"), folder.path()].map(|at| fs::read(at.join("history.jsonl")));
            ensure!(after?.starts_with(&before?), "{args:?} changed the history's entries");
        }
    }
    Ok(())
}

#[test]
fn saved_agent_reports_open_whole() -> Result<()> {
    for release in releases()? {
        for name in ["device.json", "fallback.json"] {
            let saved = fs::read(release.join("files").join(name))?;
            let lost = lost(&serde_json::from_slice(&saved)?, &json!(assay_report::transport::decode(&saved)?));
            ensure!(lost.is_empty(), "{name}: {lost:#?}");
        }
    }
    Ok(())
}
