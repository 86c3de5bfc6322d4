//! Which nodes a run gets.
//!
//! | file | answers |
//! |---|---|
//! | `permission` | what a run may ask for in its namespace |
//! | `targets`, from `candidates` | which nodes it is to measure |
//! | `groups` | which of them are measured together |
//! | `obstacle` | whether a node can take its pod, and with which GPUs |
//! | `arbiter` | whose turn it is, where runs want the same node |

pub mod arbiter;
pub mod candidates;
pub mod groups;
pub mod obstacle;
pub mod permission;
pub mod targets;
pub mod tolerations;
