//! Finds the node, rail or path that is at fault in a network, from tests between its nodes. There is no I/O here.
//!
//! ```text
//! Survey, or saved logs ──> Evidence ── scale ──> Picture ──┬── plan ──> the next Round
//!                                                           └── judge ─> Diagnosis
//! ```
//!
//! Good tests join nodes into sets. A node is blamed only if it is a set by itself, and has had its chance with every
//! other set: the ends of a bad path are healthy.

mod evidence;
mod graph;
mod judge;
mod picture;
mod plan;
mod scale;
mod words;

pub use evidence::{Evidence, Node, Source, Test};
pub use graph::components;
pub use judge::{Diagnosis, Doubt, DoubtKind, Matrix, Standing, State, diagnose};
pub use plan::{MAX_ROUNDS, Round, next_round, round_robin};
pub use scale::{CLASS_SHARE, slow_peers};
pub use words::listed;
