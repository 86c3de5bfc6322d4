//! Faults of the operator and of its cluster. `tests/soak` has the slow ones.

mod fairness;
mod limits;
mod namespace;
mod operator;
mod peers;
mod reports;
mod silence;
