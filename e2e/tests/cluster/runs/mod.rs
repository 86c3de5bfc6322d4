//! BenchmarkRun, with the operator in its pod under the chart's RBAC.

mod api;
mod evidence;
mod faults;
mod lifecycle;
mod placement;
mod refused_writes;
mod turns;
mod verdicts;
