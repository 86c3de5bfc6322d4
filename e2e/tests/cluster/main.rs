//! The end-to-end tests. They are one binary so that they share one cluster.

mod chart;
mod cli;
mod faults;
mod fleet;
mod gpu;
mod groups;
mod released;
mod runs;
mod slo;
