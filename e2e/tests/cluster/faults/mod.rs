//! Faults of the operator and of its cluster. `tests/soak` has the slow ones.

mod fairness;
mod namespace;
mod operator;
mod peers;
mod reports;
