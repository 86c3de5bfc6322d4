//! Puts the agent where a container of the user's image can run it.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::Context;

/// Copies this binary to `dir/bench-agent`, for any user to run.
pub fn install(dir: &Path) -> anyhow::Result<()> {
    // The rename leaves no half-written binary under the real name, and replaces one that is running.
    let partial = dir.join(".bench-agent.partial");
    let target = dir.join("bench-agent");
    std::env::current_exe()
        .and_then(|binary| fs::copy(binary, &partial))
        .and_then(|_| fs::set_permissions(&partial, Permissions::from_mode(0o755)))
        .and_then(|()| fs::rename(&partial, &target))
        .with_context(|| format!("cannot copy the agent to {}", target.display()))
}
