//! Process 1 of a cluster's namespaces: it prepares them, starts Kubernetes, and keeps it running.

mod control_plane;
mod credentials;
mod isolation;
mod nodes;
mod services;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::SigSet;

use crate::cluster::{Cluster, READY};
use services::Services;

/// Runs the cluster whose state is in `folder`, and whose API the keeper offers at `host_port`.
pub fn init(folder: &Path, host_port: u16) -> Result<()> {
    ensure!(std::process::id() == 1, "`init` is started by `local-cluster up`, in namespaces of its own");
    SigSet::all().thread_unblock()?;
    isolation::enter(folder)?;
    std::env::set_current_dir(folder).context("the cluster has its own /run and /var/log; set TMPDIR outside them")?;
    std::thread::spawn(|| {
        std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).ok();
        std::process::exit(0)
    });

    let cluster = Cluster::at(folder);
    let mut services = Services::default();
    credentials::create(host_port)?;
    control_plane::start_api(&mut services)?;
    nodes::start_runtimes(&cluster, &mut services)?;
    control_plane::start_controllers(&mut services)?;
    nodes::start_kubelets(&cluster, &mut services)?;
    println!("{READY}{}", folder.display());

    services.supervise()
}
