//! What the agent is asked to measure, and what it reports.
//!
//! ```text
//! Plan ── bench-agent ──> Report ──> BenchmarkResult ──> Series ──> Point (samples)
//!                                                   └──> Answer (right or wrong)
//! ```
//!
//! Nothing here knows Kubernetes or CUDA. The types are also parts of the custom resources, so each field has a
//! description and each list and string a bound.

mod answer;
mod duration;
mod encoding;
mod environment;
mod execution;
pub mod fabric;
mod finite;
#[cfg(test)]
mod fuzz;
pub mod hardware;
mod measured;
mod pcie;
mod percent;
pub mod plan;
mod problem;
mod quantity;
pub mod readers;
mod report;
pub mod roster;
pub mod schema;
mod sensitivity;
mod series;
mod summary;
mod text;
pub mod transport;
mod vendor;

pub use answer::Answer;
pub use duration::Duration;
pub use encoding::decode_text;
pub use environment::{Chip, Environment, Gpu, Sharing};
pub use execution::Execution;
pub use finite::Finite;
pub use measured::Measured;
pub use pcie::Link;
pub use percent::Percent;
pub use problem::{Cause, Problem};
pub use quantity::Quantity;
pub use report::{Backend, BenchmarkResult, FORMAT_VERSION, GroupMember, Report};
pub use series::{Better, Dimensions, Metric, Point, Series, size_name};
pub use summary::{Statistic, Summary, quantile};
pub use text::{Label, Text, first_few};
pub use vendor::Vendor;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
