//! What is checked before any traffic, so that a fault of the set-up has a cause and a fix, and is no hang.

use std::{fs, net::TcpListener, path::Path};

use assay_report::{plan::Network, roster::Member};
use procfs::process::{LimitValue, Process};

use super::{
    Group,
    meeting::{OPEN_THE_POLICY, connect, unusable},
};
use crate::Result;

/// NCCL cannot register its buffers under a runtime's usual 8 MiB.
const LEAST_LOCKED_MIB: u64 = 64;
const CAP_IPC_LOCK: u64 = 1 << 14;

/// What a container has of RDMA.
#[derive(Debug, Default)]
struct Verbs {
    /// `None` if there is no limit.
    locked_bytes: Option<u64>,
    devices: usize,
    usable_devices: usize,
    /// The state of each port, such as `4: ACTIVE`.
    ports: Vec<String>,
}

/// Says all that the network needs and this container lacks.
pub fn verbs(network: &Network) -> Result<()> {
    let lacks = if network.uses_verbs() { Verbs::read(Path::new("/")).lacks(&network.name) } else { Vec::new() };
    if lacks.is_empty() { Ok(()) } else { Err(unusable(lacks.join(" And "))) }
}

impl Verbs {
    fn read(root: &Path) -> Self {
        let found = |pattern: &str| crate::host::below(root, pattern).into_iter();
        let devices: Vec<_> = found("dev/infiniband/uverbs*").collect();
        Self {
            locked_bytes: locked_bytes(),
            usable_devices: devices
                .iter()
                .filter(|it| fs::File::options().read(true).write(true).open(it).is_ok())
                .count(),
            devices: devices.len(),
            ports: found("sys/class/infiniband/*/ports/*/state").flat_map(fs::read_to_string).collect(),
        }
    }

    fn lacks(&self, network: &str) -> Vec<String> {
        let memory = self.locked_bytes.map(|bytes| bytes >> 20).filter(|mebibytes| *mebibytes < LEAST_LOCKED_MIB);
        let memory = memory.map(|mebibytes| {
            format!(
                "only {mebibytes} MiB of memory may be locked, and RDMA needs {LEAST_LOCKED_MIB}: set \
                 LimitMEMLOCK=infinity on the node's container runtime."
            )
        });
        let device = if self.devices == 0 {
            Some(format!("there is no RDMA device in /dev/infiniband: check the resources of the network {network}."))
        } else if self.usable_devices == 0 {
            Some(format!("no device in /dev/infiniband can be opened: check the resources of the network {network}."))
        } else if !self.ports.is_empty() && !self.ports.iter().any(|state| state.contains("ACTIVE")) {
            Some("no RDMA port is active: check the cables and the subnet manager with ibstat.".to_owned())
        } else {
            None
        };
        memory.into_iter().chain(device).collect()
    }
}

fn locked_bytes() -> Option<u64> {
    let own = Process::myself().ok().filter(|own| own.status().is_ok_and(|it| it.capeff & CAP_IPC_LOCK == 0))?;
    match own.limits().ok()?.max_locked_memory.soft_limit {
        LimitValue::Value(bytes) => Some(bytes),
        LimitValue::Unlimited => None,
    }
}

/// NCCL, MPI and torchrun connect any member to any other, on ports that are not known beforehand.
pub fn ports(group: &mut Group) -> Result<()> {
    let listener = TcpListener::bind((group.own().address, 0)).map_err(unusable)?;
    let ports = group.gather(listener.local_addr().map_err(unusable)?.port())?;
    let reached = reach(group.own(), group.members(), &ports);
    group.agree(reached)
}

#[tokio::main(flavor = "current_thread")]
async fn reach(own: &Member, members: &[Member], ports: &[u16]) -> Result<()> {
    for (Member { node, address, .. }, port) in members.iter().zip(ports).filter(|(other, _)| *other != own) {
        // A lost packet or two must not pass for a policy.
        let mut connected = connect(own.address, *address, *port).await;
        if connected.is_err() {
            connected = connect(own.address, *address, *port).await;
        }
        connected.map_err(|error| {
            unusable(format!("cannot reach {node} at {address}, port {port}: {error}. {OPEN_THE_POLICY}"))
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thing_that_rdma_lacks_is_named_with_its_fix() {
        let root = tempfile::tempdir().unwrap();
        let lacks = |locked_bytes| Verbs { locked_bytes, ..Verbs::read(root.path()) }.lacks("ib").join(" ");
        let add = |path: &str, content: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
        };
        let both = lacks(Some(8 << 20));
        assert!(
            both.contains("only 8 MiB") && both.contains("LimitMEMLOCK") && both.contains("no RDMA device"),
            "{both}"
        );
        fs::create_dir_all(root.path().join("dev/infiniband/uverbs0")).unwrap();
        assert!(lacks(None).starts_with("no device in /dev/infiniband can be opened"));
        add("dev/infiniband/uverbs1", "");
        add("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
        assert!(lacks(None).starts_with("no RDMA port is active"));
        add("sys/class/infiniband/mlx5_1/ports/1/state", "4: ACTIVE\n");
        assert_eq!([lacks(None), lacks(Some(64 << 20))], ["", ""]);
    }
}
