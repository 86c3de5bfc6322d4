//! What a plan says of the other nodes that run it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Label, fabric::Settings};

/// NCCL's name for plain TCP.
pub const SOCKET: &str = "Socket";
/// Google's transports, which bypass the host's memory without InfiniBand verbs.
const WITHOUT_VERBS: [&str; 3] = [SOCKET, "FasTrak", "GPUDirectTCPX_v7"];

/// The nodes that run a plan together. Every member gets the same plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// How many nodes.
    pub size: u16,
    /// The network that the run names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,
}

/// A fabric check. Every member gets the same plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fabric {
    /// How its tests are run and graded.
    pub settings: Settings,
    /// The network that the run names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,
}

/// A network between nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Network {
    /// Its name among the operator's networks.
    pub name: Label,
    /// The transport that NCCL must use, as NCCL_NET names it.
    pub transport: Label,
}

impl Network {
    pub fn is_tcp(&self) -> bool {
        self.transport.eq_ignore_ascii_case(SOCKET)
    }

    /// Whether it needs devices under `/dev/infiniband`, and locked memory.
    pub fn uses_verbs(&self) -> bool {
        !WITHOUT_VERBS.iter().any(|name| self.transport.eq_ignore_ascii_case(name))
    }
}

/// What starts a program on every node of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Launcher {
    #[serde(rename = "MPI")]
    Mpi,
    Torchrun,
}
