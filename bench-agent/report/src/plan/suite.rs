//! Named sets of benchmarks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Benchmark, Kind, Plan};
use crate::{Duration, Sharing};

/// A named set of benchmarks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Suite {
    Quick,
    Standard,
    BurnIn,
}

/// How long each benchmark of a burn-in lasts, unless the sampling says otherwise.
const BURN_IN: Duration = Duration::from_secs(600);

impl Suite {
    fn includes(self, kind: &Kind, sharing: Sharing) -> bool {
        match kind {
            // It would starve the neighbours.
            Kind::MemoryTest(_) => self != Self::Quick && sharing == Sharing::Exclusive,
            Kind::Gemm(_) => true,
            Kind::Memory {} | Kind::Transfer(_) | Kind::Submit {} | Kind::Numerics {} => self != Self::BurnIn,
            _ => self == Self::Standard,
        }
    }
}

impl Kind {
    /// Every built-in kind, with its default parameters.
    pub fn built_in() -> [Self; 10] {
        [
            Self::Gemm(Default::default()),
            Self::Memory {},
            Self::Transfer(Default::default()),
            Self::Peer {},
            Self::Collective(Default::default()),
            Self::Submit {},
            Self::Bridge {},
            Self::Pipeline(Default::default()),
            Self::MemoryTest(Default::default()),
            Self::Numerics {},
        ]
    }
}

impl Plan {
    /// Puts a suite's benchmarks before the plan's own, and fills in the defaults that depend on the suite.
    /// With neither a suite nor a benchmark, a node runs `Quick` and a group `collective`. A benchmark replaces the
    /// suite's of the same name.
    pub fn with_suite(mut self, suite: Option<Suite>) -> Self {
        if self.fabric.is_some() {
            return self;
        }
        if self.group.is_some() && self.benchmarks.is_empty() {
            let kind = Kind::Collective(Default::default());
            self.benchmarks.push(Benchmark { name: kind.name().to_owned(), timeout: None, kind });
        }
        let Some(suite) = suite.or(self.benchmarks.is_empty().then_some(Suite::Quick)) else { return self };
        if suite == Suite::BurnIn {
            self.hardware.fail_on_throttle.get_or_insert(true);
            if self.sampling.repeats.is_none() {
                self.sampling.duration.get_or_insert(BURN_IN);
            }
        }
        let mut benchmarks: Vec<Benchmark> = Kind::built_in()
            .into_iter()
            .filter(|kind| suite.includes(kind, self.allocation.unwrap_or_default().sharing))
            .filter(|kind| self.benchmarks.iter().all(|own| own.name != kind.name()))
            .map(|kind| Benchmark { name: kind.name().to_owned(), timeout: None, kind })
            .collect();
        benchmarks.append(&mut self.benchmarks);
        Self { benchmarks, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Allocation;

    fn names(suite: Option<Suite>, sharing: Sharing) -> Vec<String> {
        let plan = Plan { allocation: Some(Allocation { count: 1, sharing }), ..Plan::default() };
        plan.with_suite(suite).benchmarks.into_iter().map(|benchmark| benchmark.name).collect()
    }

    #[test]
    fn each_suite_has_its_benchmarks() {
        assert_eq!(names(None, Sharing::Exclusive), ["gemm", "memory", "transfer", "submit", "numerics"]);
        assert_eq!(names(Some(Suite::Standard), Sharing::Exclusive).len(), 10);
        assert_eq!(names(Some(Suite::BurnIn), Sharing::Exclusive), ["gemm", "memoryTest"]);
        assert_eq!(names(Some(Suite::BurnIn), Sharing::Mps), ["gemm"]);
    }

    #[test]
    fn a_burn_in_lasts_and_fails_on_throttling_unless_told_otherwise() {
        let plan = Plan::default().with_suite(Some(Suite::BurnIn));
        assert_eq!((plan.sampling.duration, plan.hardware.fail_on_throttle), (Some(BURN_IN), Some(true)));
        let own = r#"{"benchmarks": [], "sampling": {"repeats": 3}, "hardware": {"failOnThrottle": false}}"#;
        let plan = serde_json::from_str::<Plan>(own).unwrap().with_suite(Some(Suite::BurnIn));
        assert_eq!((plan.sampling.duration, plan.hardware.fail_on_throttle), (None, Some(false)));
    }
}
