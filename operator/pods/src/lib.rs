//! Whether a node can take a run's pod, and that pod. The operator makes it, and `kubectl assay doctor` tries it out.
//!
//! ```text
//! Node, ResourceSlices --> NodeView, devices --> obstacle --> plan --> launch --> pod, claim, network_policy
//! the cluster's refusal --> remedy
//! ```

pub mod claim;
pub mod devices;
mod fabric;
pub mod kueue;
mod labels;
pub mod launch;
pub mod metadata;
pub mod network;
pub mod network_policy;
mod node;
pub mod obstacle;
pub mod permission;
pub mod plan;
pub mod pod;
pub mod remedy;
pub mod resources;
pub mod selection;
mod settings;
pub mod steps;
pub mod taint_keys;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod tolerations;

pub use node::NodeView;
pub use settings::{RunAsUser, Settings};
