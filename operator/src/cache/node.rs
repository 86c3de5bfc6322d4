//! What the operator keeps of a node.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};

use super::labels::Labels;
use crate::{
    devices::Gpus,
    runtime::{cache::View, read::Keep},
};

pub(super) const GROUP: &str = "";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeView {
    pub name: String,
    pub uid: String,
    pub created_at: Timestamp,
    pub boot_id: Option<String>,
    pub labels: Labels,
    pub taints: Box<[Taint]>,
    pub cordoned: bool,
    pub is_ready: bool,
    /// Since when it has been ready, or not.
    pub readiness_since: Timestamp,
    /// Its allocatable processors, in whole cores.
    pub cores: u16,
    pub gpus: Gpus,
}

impl View for NodeView {
    type Source = Node;

    const FIELDS: Keep = Keep::Only(&[
        ("metadata", Keep::LABELLED_METADATA),
        ("spec", Keep::All),
        ("status", Keep::Only(&[("images", Keep::Nothing), ("*", Keep::All)])),
    ]);

    fn of(node: Node) -> Self {
        let spec = node.spec.unwrap_or_default();
        let status = node.status.unwrap_or_default();
        let labels = node.metadata.labels.unwrap_or_default();
        let created_at = node.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default();
        let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
        Self {
            name: node.metadata.name.unwrap_or_default(),
            uid: node.metadata.uid.unwrap_or_default(),
            created_at,
            taints: spec.taints.unwrap_or_default().into(),
            cordoned: spec.unschedulable == Some(true),
            is_ready: ready.is_some_and(|condition| condition.status == "True"),
            readiness_since: ready
                .and_then(|ready| ready.last_transition_time.as_ref())
                .map_or(created_at, |time| time.0),
            cores: status.allocatable.as_ref().and_then(|all| whole_cores(&all.get("cpu")?.0)).unwrap_or(0),
            gpus: Gpus::of(&labels, &status),
            boot_id: status.node_info.map(|info| info.boot_id).filter(|id| !id.is_empty()),
            labels: labels.into(),
        }
    }

    fn group(&self) -> &str {
        GROUP
    }
}

/// The API server writes processors as whole cores, or as thousandths.
fn whole_cores(cpu: &str) -> Option<u16> {
    match cpu.strip_suffix('m') {
        Some(thousandths) => u16::try_from(thousandths.parse::<u32>().ok()? / 1000).ok(),
        None => cpu.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_of_a_core_does_not_count() {
        assert_eq!(["96", "7910m", "940m"].map(whole_cores), [Some(96), Some(7), Some(0)]);
    }
}
