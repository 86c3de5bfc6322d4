//! Descriptive statistics of a set of samples.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Finite;

/// Statistics of all the samples of one measurement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// How many samples were taken.
    pub count: u32,
    /// The smallest sample.
    pub min: Finite,
    /// The middle sample.
    pub median: Finite,
    /// The 95th percentile.
    pub p95: Finite,
    /// The 99th percentile.
    pub p99: Finite,
    /// The largest sample.
    pub max: Finite,
    /// The arithmetic mean.
    pub mean: Finite,
    /// The sample standard deviation; 0 for a single sample.
    pub std_dev: Finite,
}

/// One figure of a summary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Statistic {
    Min,
    #[default]
    Median,
    Mean,
    P95,
    P99,
    Max,
}

/// The quantile `q` (0 to 1) of sorted values, interpolated between its two neighbours.
pub fn quantile(sorted: &[Finite], q: f64) -> Option<Finite> {
    let rank = q.clamp(0.0, 1.0) * sorted.len().checked_sub(1)? as f64;
    let below = sorted[rank.floor() as usize];
    let above = sorted[rank.ceil() as usize];
    Some(Finite::new(below.get() * (1.0 - rank.fract()) + above.get() * rank.fract())?.clamp(below, above))
}

impl Summary {
    /// `None` for no samples, or for samples so large that their sum overflows.
    pub fn of(samples: &[Finite]) -> Option<Self> {
        let mut sorted = samples.to_vec();
        sorted.sort_unstable();
        let count = sorted.len() as f64;
        let mean = sorted.iter().map(|sample| sample.get()).sum::<f64>() / count;
        let squares: f64 = sorted.iter().map(|sample| (sample.get() - mean).powi(2)).sum();
        Some(Self {
            count: sorted.len().try_into().ok()?,
            min: *sorted.first()?,
            median: quantile(&sorted, 0.5)?,
            p95: quantile(&sorted, 0.95)?,
            p99: quantile(&sorted, 0.99)?,
            max: *sorted.last()?,
            mean: Finite::new(mean)?,
            std_dev: Finite::new((squares / (count - 1.0).max(1.0)).sqrt())?,
        })
    }

    pub fn get(&self, statistic: Statistic) -> Finite {
        match statistic {
            Statistic::Min => self.min,
            Statistic::Median => self.median,
            Statistic::Mean => self.mean,
            Statistic::P95 => self.p95,
            Statistic::P99 => self.p99,
            Statistic::Max => self.max,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn matches_values_worked_by_hand() {
        let summary = Summary::of(&[9, 2, 4, 4, 5, 5, 7, 4].map(Finite::from)).unwrap();
        let figures = [summary.min, summary.median, summary.p95, summary.max, summary.mean, summary.std_dev];
        assert_eq!(figures.map(|figure| figure.to_string()), ["2", "4.5", "8.3", "9", "5", "2.138"]);
        assert_eq!(Summary::of(&[]), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn quantiles_are_ordered(values in prop::collection::vec(-1e12..1e12, 1..50)) {
            let samples: Vec<Finite> = values.into_iter().filter_map(Finite::new).collect();
            let s = Summary::of(&samples).unwrap();
            prop_assert!([s.min, s.median, s.p95, s.p99, s.max].is_sorted());
        }
    }
}
