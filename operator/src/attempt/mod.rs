//! A pod's life, with no I/O.
//!
//! ```text
//! plan, steps, resources, network --> pod --> launch --> watch, gang --> collect --> retry
//! ```

pub mod collect;
pub mod fabric;
pub mod gang;
pub mod launch;
pub mod network;
pub mod plan;
pub mod pod;
pub mod resources;
pub mod retry;
mod steps;
pub mod watch;
