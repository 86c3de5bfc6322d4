//! Takes one of the cluster's own programs down for a while. Files in the state folder carry the word to process 1.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Cluster;
use crate::wait::poll;

/// Process 1 kills the service, and does not start it again, while this file exists.
pub(crate) fn outage_file(service: &str) -> String {
    format!("{service}.outage")
}

/// Exists while the service has a process.
pub(crate) fn running_file(service: &str) -> String {
    format!("{service}.running")
}

/// The program starts again when this is dropped.
#[must_use]
pub struct Outage(PathBuf);

impl Cluster {
    /// Kills a program of the cluster, named as its log is: `kube-apiserver`, `node-1/kubelet`.
    pub fn outage(&self, service: &str) -> Result<Outage> {
        let running = self.folder.join(running_file(service));
        ensure!(self.folder.join(format!("{service}.log")).exists(), "the cluster has no program named {service}");
        let outage = Outage(self.folder.join(outage_file(service)));
        fs::write(&outage.0, "")?;
        poll(service, || {
            ensure!(!running.exists(), "it still runs");
            Ok(())
        })?;
        Ok(outage)
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}
