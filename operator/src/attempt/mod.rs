//! A pod's life, with no I/O.
//!
//! ```text
//! plan, steps, resources --> pod --> launch --> watch --> collect --> retry
//! ```

pub mod collect;
pub mod launch;
pub mod plan;
pub mod pod;
pub mod resources;
pub mod retry;
mod steps;
pub mod watch;
