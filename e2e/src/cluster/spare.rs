//! Two more nodes, for a test that asks. They go again, since other tests count on a cluster of two.

use std::fs;

use anyhow::Result;

use super::{Cluster, NODES, SPARE_NODES, check_takes_pods, outage::outage_file};
use crate::{AGENT_IMAGE, BUSYBOX_IMAGE, Run, wait::poll};

impl Cluster {
    /// Starts the spare nodes, with the agent's image, and waits until they take pods.
    pub fn grow(&self) -> Result<()> {
        let start = |node: &str, program: &str| {
            fs::remove_file(self.folder.join(outage_file(&format!("{node}/{program}")))).ok()
        };
        let images = tempfile::NamedTempFile::new_in(&self.folder)?;
        self.ctr(NODES[0]).args(["images", "export"]).arg(images.path()).args([BUSYBOX_IMAGE, AGENT_IMAGE]).run()?;
        for node in SPARE_NODES {
            start(node, "containerd");
            poll(node, || self.ctr(node).args(["images", "import"]).arg(images.path()).run())?;
            start(node, "kubelet");
        }
        SPARE_NODES.iter().try_for_each(|node| poll(node, || check_takes_pods(node, |args| self.kubectl(args))))
    }

    /// Stops them, and deletes their Nodes. They must have no pod.
    pub fn shrink(&self) -> Result<()> {
        for node in SPARE_NODES {
            for program in ["kubelet", "containerd"] {
                std::mem::forget(self.outage(&format!("{node}/{program}"))?);
            }
            self.kubectl(&["delete", "node", node, "--ignore-not-found"])?;
        }
        Ok(())
    }

    pub(super) fn is_up(&self, node: &str) -> bool {
        !self.folder.join(outage_file(&format!("{node}/containerd"))).exists()
    }
}
