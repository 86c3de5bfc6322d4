//! Starts, finds and stops clusters.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};

use super::{Cluster, READY, cgroups};
use crate::tool;

pub(super) const FOLDER_PREFIX: &str = "gpu-assay-cluster-";
/// The keeper locks this file for as long as it lives.
pub(super) const LOCK_FILE: &str = "lock";
/// The host's id for the cluster's process 1.
pub(super) const PID_FILE: &str = "pid";

/// When a cluster ends, if nothing stops it first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// With the process that started it, however that ends.
    ThisProcess,
    UntilStopped,
}

impl Cluster {
    /// Starts an empty cluster and waits until its nodes are ready. `launcher` is the `local-cluster` binary.
    pub fn start(launcher: &Path, lifetime: Lifetime) -> Result<Self> {
        ensure!(geteuid().is_root(), "the local cluster needs root, to make namespaces and run containers");
        let (output, writer) = std::io::pipe()?;
        let mut keeper = tool(launcher)
            .arg("keep")
            .args((lifetime == Lifetime::ThisProcess).then_some("--until-input-ends"))
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        // This thread holds the keeper's input open, and the kernel closes it when this process ends.
        let input = keeper.stdin.take();
        std::thread::spawn(move || (keeper.wait(), input));

        let mut complaints = Vec::new();
        for line in BufReader::new(output).lines() {
            let line = line?;
            match line.strip_prefix(READY) {
                Some(folder) => return Ok(Self::at(Path::new(folder))),
                None => complaints.push(line),
            }
        }
        bail!("the local cluster did not start:\n{}", complaints.join("\n"))
    }

    /// The running cluster whose state folder, or a link to it, is `folder`.
    pub fn attach(folder: &Path) -> Result<Self> {
        let cluster = folder.canonicalize().ok().map(|folder| Self { folder }).filter(Self::is_kept);
        cluster.with_context(|| format!("no cluster is up at {}; `local-cluster up` starts one", folder.display()))
    }

    /// Ends the cluster, and returns when nothing is left of it.
    pub fn stop(self) -> Result<()> {
        let lock = File::open(self.folder.join(LOCK_FILE))?;
        kill(self.init_pid()?, Signal::SIGKILL)?;
        lock.lock()?;
        self.remove()
    }

    /// The host's id for the cluster's process 1.
    pub fn init_pid(&self) -> Result<Pid> {
        // Once the keeper is gone, the number may belong to another process.
        ensure!(self.is_kept(), "the cluster at {} has ended", self.folder.display());
        Ok(Pid::from_raw(fs::read_to_string(self.folder.join(PID_FILE))?.parse()?))
    }

    fn is_kept(&self) -> bool {
        File::open(self.folder.join(LOCK_FILE)).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    /// Removes what the kernel does not: the control groups and the state folder.
    pub(super) fn remove(&self) -> Result<()> {
        if self.folder.exists() {
            cgroups::remove(&self.folder)?;
            fs::remove_dir_all(&self.folder)?;
        }
        Ok(())
    }
}

/// Clears up after keepers that were killed outright. Their clusters ended with them.
pub(super) fn remove_abandoned() {
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        let cluster = Cluster::at(&entry.path());
        let ours = entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX)
            && entry.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == geteuid().as_raw());
        if ours && cluster.folder.join(PID_FILE).exists() && !cluster.is_kept() {
            // Another starting cluster may be doing the same.
            cluster.remove().ok();
        }
    }
}
