//! The estimators that comparisons and outliers rest on.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};

/// Scales a median absolute deviation to the standard deviation of normal data.
const MAD_TO_SIGMA: f64 = 1.4826;
/// Stands for a change to or from zero, or of sign: a thousandfold.
const LARGEST_LOG_RATIO: f64 = 3.0 * std::f64::consts::LN_10;

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// The quantile `q` of `count` ordered values, of which `at` gives one.
fn quantile_by(count: usize, q: f64, at: impl Fn(usize) -> f64) -> Option<f64> {
    let rank = q * count.checked_sub(1)? as f64;
    Some(at(rank.floor() as usize) * (1.0 - rank.fract()) + at(rank.ceil() as usize) * rank.fract())
}

pub fn quantile(sorted: &[f64], q: f64) -> Option<f64> {
    quantile_by(sorted.len(), q, |rank| sorted[rank])
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(&sorted(values), 0.5)
}

/// The median of the others, where `own` is one of the sorted values.
pub fn median_without(sorted: &[f64], own: f64) -> Option<f64> {
    let position = sorted.partition_point(|value| *value < own);
    quantile_by(sorted.len().checked_sub(1)?, 0.5, |rank| sorted[rank + usize::from(rank >= position)])
}

/// The median, and a standard deviation that a minority of wild values does not move.
pub fn center_and_spread(values: &[f64]) -> Option<(f64, f64)> {
    let center = median(values.iter().copied())?;
    Some((center, MAD_TO_SIGMA * median(values.iter().map(|value| (value - center).abs()))?))
}

fn mean_and_squares(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, values.iter().map(|value| (value - mean).powi(2)).sum())
}

pub fn coefficient_of_variation(values: &[f64]) -> Option<f64> {
    let (mean, squares) = mean_and_squares(values);
    Some((squares / (values.len() as f64 - 1.0)).sqrt() / mean.abs()).filter(|cv| cv.is_finite())
}

/// The logarithm of `to / from`, positive for a rise. It is finite for any two finite numbers.
pub fn log_ratio(from: f64, to: f64) -> f64 {
    if from == to {
        0.0
    } else if from != 0.0 && to != 0.0 && from.signum() == to.signum() {
        (from.signum() * (to / from).ln()).clamp(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
    } else {
        LARGEST_LOG_RATIO.copysign(to - from)
    }
}

/// The chance that Student's t is above `t`; 1 where that is undefined, so that nothing is confirmed by it.
pub fn tail(t: f64, df: f64) -> f64 {
    StudentsT::new(0.0, 1.0, df).ok().filter(|_| !t.is_nan()).map_or(1.0, |distribution| distribution.sf(t))
}

/// How many standard errors lie between the middle and an end of a 95% interval.
pub fn reach(df: f64) -> Option<f64> {
    Some(StudentsT::new(0.0, 1.0, df).ok()?.inverse_cdf(0.975))
}

/// Remembers the last [`reach`], which is slow to find and the same for most keys.
#[derive(Default)]
pub struct Reaches(Option<(f64, f64)>);

impl Reaches {
    pub fn of(&mut self, df: f64) -> Option<f64> {
        self.0 = self.0.filter(|(known, _)| *known == df).or_else(|| Some((df, reach(df)?)));
        self.0.map(|(_, reach)| reach)
    }
}

/// The chance of at least `heads` in so many tosses of a fair coin.
pub fn at_least(heads: usize, tosses: usize) -> f64 {
    let Some(fewer) = heads.checked_sub(1) else { return 1.0 };
    Binomial::new(0.5, tosses as u64).map_or(1.0, |coin| coin.sf(fewer as u64))
}

/// An estimate with its standard error.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub center: f64,
    pub error: f64,
    pub df: f64,
}

impl Estimate {
    /// The mean without the highest and lowest eighth, after Tukey and McLaughlin. One stalled launch would otherwise
    /// widen the interval until it hid a real change.
    pub fn trimmed_mean(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = sorted(values);
        let count = values.len();
        let cut = values.len() / 8;
        let kept = values.get(cut..count - cut).filter(|kept| kept.len() > 1)?;
        let center = mean_and_squares(kept).0;
        let low = kept[0];
        let high = kept[kept.len() - 1];
        let size = kept.len() as f64;
        values.iter_mut().for_each(|value| *value = value.clamp(low, high));
        Some(Self { center, error: (mean_and_squares(&values).1 / (size * (size - 1.0))).sqrt(), df: size - 1.0 })
    }

    /// The degrees of freedom of the trimmed mean of so many values.
    pub fn trimmed_freedom(count: usize) -> f64 {
        (count - 2 * (count / 8)) as f64 - 1.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_trimmed_mean_matches_values_worked_by_hand() {
        // Winsorized: 2 2 3 4 5 6 7 7, whose squares about 4.5 sum to 30; 30 / (6 * 5) is 1.
        let Estimate { center, error, df } = Estimate::trimmed_mean([-90., 2., 3., 4., 5., 6., 7., 50.]).unwrap();
        assert_eq!([center, error, df], [4.5, 1.0, 5.0]);
        assert!((reach(df).unwrap() - 2.5706).abs() < 1e-4 && (tail(2.5706, df) - 0.025).abs() < 1e-5);
        assert!(Estimate::trimmed_mean([1.0]).is_none() && Estimate::trimmed_mean([]).is_none());
        assert_eq!([tail(f64::NAN, df), tail(f64::INFINITY, df)], [1.0, 0.0]);
    }

    #[test]
    fn tosses_of_a_coin_match_values_worked_by_hand() {
        let chances =
            [(0, 0), (1, 1), (3, 4), (11, 11)].map(|(heads, tosses)| (at_least(heads, tosses) * 2048.0).round());
        assert_eq!(chances, [2048.0, 1024.0, 640.0, 1.0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_log_ratio_is_finite_and_has_the_sign_of_the_change(from in any::<f64>(), to in any::<f64>()) {
            let ratio = log_ratio(from, to);
            prop_assert!(ratio.is_finite() && ratio.partial_cmp(&0.0) == to.partial_cmp(&from));
        }

        #[test]
        fn the_median_of_the_others_is_that_of_the_rest(values in prop::collection::vec(0..9_u8, 1..12)) {
            let values: Vec<f64> = values.into_iter().map(f64::from).collect();
            prop_assert_eq!(median_without(&sorted(values.clone()), values[0]), median(values[1..].to_vec()));
        }
    }

    #[test]
    fn the_freedom_of_a_trimmed_mean_is_known_from_its_count_and_its_reach_is_remembered() {
        let mut reaches = Reaches::default();
        for count in 2..40 {
            let df = Estimate::trimmed_mean(vec![0.0; count]).unwrap().df;
            assert_eq!((Estimate::trimmed_freedom(count), reaches.of(df)), (df, reach(df)));
        }
    }

    #[test]
    fn no_change_counts_as_more_than_a_thousandfold() {
        assert_eq!(
            [(1.0, 999.0), (1.0, 1e9), (0.0, 1.0)].map(|(from, to)| log_ratio(from, to).exp().round()),
            [999.0, 1e3, 1e3]
        );
    }
}
