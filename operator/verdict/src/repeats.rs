//! How many repeats would decide a comparison that noise has left open.

use assay_crds::outcome::{Change, ChangedSeries};

use crate::statistics::{Estimate, reach};

/// As many as a run takes, and as `kubectl assay compare` does.
const IN_A_RUN: usize = 16;
const MOST: usize = 256;
/// The next launches have luck of their own. So many standard errors to spare cover it four times in five.
const MARGIN: f64 = 0.84;

/// What to do about these keys, as a sentence.
pub fn advice(noisy: &[(&ChangedSeries, &Change)]) -> String {
    // In a sweep it depends on the neighbours and the quartiles too.
    let needed = noisy.iter().map(|(series, key)| {
        let is_alone = series.keys.iter().filter(|key| key.threshold_percent.is_some()).count() == 1;
        is_alone.then(|| needed(series, key))?
    });
    match needed.collect::<Option<Vec<usize>>>().and_then(|needed| needed.into_iter().max()) {
        None => "Use more repeats, or a quieter node.".to_owned(),
        Some(repeats @ ..=IN_A_RUN) => format!("About {repeats} repeats would decide it."),
        Some(repeats @ ..=MOST) => {
            let nodes = repeats.div_ceil(IN_A_RUN);
            format!("About {repeats} repeats would decide it, or in a run {IN_A_RUN} on each of {nodes} like nodes.")
        }
        Some(_) => format!("It is so near its threshold that more than {MOST} repeats would be needed to decide it."),
    }
}

/// The repeats at which the interval would lie on one side of the threshold, if the change and the noise stay as they
/// are. `None` for a key that was not measured in pairs.
fn needed(series: &ChangedSeries, key: &Change) -> Option<usize> {
    let logarithm = |percent: f64| (percent / 100.0).ln_1p();
    let [low, high] = key.interval_percent?.map(|end| logarithm(end.get()));
    let threshold = logarithm(series.metric.better.worsening(key.threshold_percent?.get()));
    let distance = (low.midpoint(high) - threshold).abs();
    let pairs = key.pairs.len();
    let reach_at = |pairs: usize| reach(Estimate::trimmed_freedom(pairs));
    let deviation = (high - low) / 2.0 / reach_at(pairs)? * (pairs as f64).sqrt();
    let is_too_few = |repeats: &usize| {
        reach_at(*repeats).is_none_or(|reach| (reach + MARGIN) * deviation / (*repeats as f64).sqrt() > distance)
    };
    let more: Vec<usize> = (pairs + 1..=MOST).collect();
    Some(pairs + 1 + more.partition_point(is_too_few))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn advice_for(interval: [f64; 2]) -> String {
        let pairs = [[1, 1]; 8];
        let key = json!({"finding": "Unconfirmed", "intervalPercent": interval, "thresholdPercent": 6, "pairs": pairs});
        let metric = json!({"name": "speed", "better": "Higher"});
        let series = json!({"benchmark": "b", "metric": metric, "statistic": "Median", "keys": [key]});
        let series: ChangedSeries = serde_json::from_value(series).unwrap();
        advice(&[(&series, &series.keys[0])])
    }

    #[test]
    fn the_repeats_match_values_worked_by_hand() {
        // In logarithms the first lies 0.01008 from its threshold, with a deviation of 0.03476: 2.834 * 3.447 is the root of 95.4.
        assert_eq!(
            advice_for([-8.0, -2.0]),
            "About 96 repeats would decide it, or in a run 16 on each of 6 like nodes."
        );
        assert_eq!(advice_for([-6.1, 6.0]), "About 13 repeats would decide it.");
        assert!(advice_for([-9.0, -3.0]).contains("more than 256 repeats"));
    }
}
