//! The `gpuassay.dev` API types, and the manifests generated from them.
//!
//! ```text
//! BenchmarkSchedule ── owns ──> BenchmarkRun ── owns ──> BenchmarkReport (one for each target node)
//!                                            └─ may record ──> NodeVerdict (one for each node) <── clears ── NodeRelease
//! TenantSLO ── owns ──> PrometheusRule
//! ```

#![allow(clippy::duplicated_attributes, reason = "printer columns repeat their keys")]

pub mod benchmark_report;
pub mod benchmark_run;
pub mod benchmark_schedule;
pub mod conditions;
pub mod criteria;
mod gzip;
mod manifests;
pub mod names;
pub mod node_release;
pub mod node_verdict;
pub mod outcome;
mod share;
pub mod tenant_slo;
pub mod validate;
pub mod yaml;

pub use benchmark_report::BenchmarkReport;
pub use benchmark_run::BenchmarkRun;
pub use benchmark_schedule::BenchmarkSchedule;
pub use manifests::manifests;
pub use node_release::NodeRelease;
pub use node_verdict::NodeVerdict;
pub use share::Share;
