//! BenchmarkRun, with the operator in its pod under the chart's RBAC.

mod api;
mod faults;
mod lifecycle;
mod placement;
mod verdicts;
