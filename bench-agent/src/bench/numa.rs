//! Puts host memory on a NUMA node, by running there when it is allocated. Memory policies need a privilege that pods lack.

use assay_report::plan::Numa;
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::Pid,
};

use crate::host::{self, NumaNodes};

const THIS_THREAD: Pid = Pid::from_raw(0);

#[derive(Debug, PartialEq)]
pub enum Unplaced {
    /// The machine has one node, or does not say which is the GPU's.
    NoChoice,
    /// The process may use no processor of the wanted node.
    NotAllowed,
}

/// Ties the calling thread to the GPU's own node, or to another.
pub fn place(numa: Numa, own_node: Option<u16>) -> Result<(), Unplaced> {
    let allowed = sched_getaffinity(THIS_THREAD).map_err(|_| Unplaced::NotAllowed)?;
    let nodes = host::numa_nodes();
    let mut set = CpuSet::new();
    for cpu in choose(&nodes, numa, own_node, |cpu| allowed.is_set(cpu) == Ok(true))? {
        set.set(cpu).map_err(|_| Unplaced::NotAllowed)?;
    }
    sched_setaffinity(THIS_THREAD, &set).map_err(|_| Unplaced::NotAllowed)
}

fn choose(
    nodes: &NumaNodes,
    numa: Numa,
    own: Option<u16>,
    allowed: impl Fn(usize) -> bool,
) -> Result<Vec<usize>, Unplaced> {
    let own = own.filter(|own| nodes.len() > 1 && nodes.contains_key(own)).ok_or(Unplaced::NoChoice)?;
    let wanted = nodes.iter().filter(|(node, _)| (**node == own) == (numa == Numa::Local));
    let usable =
        wanted.map(|(node, cpus)| (node, cpus.iter().copied().filter(|cpu| allowed(*cpu)).collect::<Vec<usize>>()));
    // Nodes are numbered socket by socket, so the furthest number is on another socket where there is one.
    let furthest = usable.filter(|(_, cpus)| !cpus.is_empty()).max_by_key(|(node, _)| node.abs_diff(own));
    furthest.map(|(_, cpus)| cpus).ok_or(Unplaced::NotAllowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processors_are_chosen_among_those_allowed() {
        let nodes = [(0, vec![0, 1, 4]), (1, vec![2]), (2, vec![3, 5])].into();
        assert_eq!(choose(&nodes, Numa::Local, Some(0), |cpu| cpu > 0), Ok(vec![1, 4]));
        assert_eq!(choose(&nodes, Numa::Remote, Some(0), |_| true), Ok(vec![3, 5]));
        assert_eq!(choose(&nodes, Numa::Local, Some(1), |cpu| cpu != 2), Err(Unplaced::NotAllowed));
        assert_eq!(choose(&nodes, Numa::Remote, None, |_| true), Err(Unplaced::NoChoice));
        assert_eq!(choose(&[(0, vec![0])].into(), Numa::Remote, Some(0), |_| true), Err(Unplaced::NoChoice));
    }
}
