//! From the change of each key to a verdict. Baselines and paired comparisons share these rules.

use assay_crds::outcome::{Change, ChangedSeries, Changes, Concern, Finding, Outcome, Reason, Verdict};
use assay_report::{Better, Finite, Quantity, Statistic};

use crate::{
    judgement::{Judgement, passed},
    key::{self, key_name},
    repeats,
    statistics::{Estimate, log_ratio, tail},
};

/// A single size is a regression on its own when it is worse by twice its threshold, kept within these percentages.
/// Without the upper one, a 30% cliff at a small size would lie on its limit and be missed half the time.
const CLIFF_PERCENT: (f64, f64) = (15.0, 25.0);

/// A GPU that has lost this share of what another lost has lost about as much.
const EVEN_CHANGE: f64 = 0.6;

/// What decides whether a key is suspect.
#[derive(Clone, Copy)]
pub struct Test {
    pub better: Better,
    pub threshold_percent: f64,
    /// The estimate of the log-ratio, and how many standard errors its 95% interval reaches; `None` if unknown.
    pub estimate: Option<(Estimate, f64)>,
    /// Whether the sides' quartiles are apart.
    pub separate: bool,
    /// How many independent tries the whole run has at a false alarm. They share the 2.5% of one interval's end.
    pub chances: usize,
}

/// A key that is shown and not judged.
pub fn shown(
    size: Option<u64>,
    finding: Finding,
    [reference, candidate]: [Option<f64>; 2],
    estimate: Option<(Estimate, f64)>,
) -> Change {
    let ratio = reference.zip(candidate).map(|(reference, candidate)| log_ratio(reference, candidate));
    // The medians' ratio is another estimator than the interval's center, and must not lie outside it.
    let interval = estimate.zip(ratio).and_then(|((Estimate { center, error, .. }, reach), ratio)| {
        Some([percent(ratio.min(center - reach * error))?, percent(ratio.max(center + reach * error))?])
    });
    Change {
        size,
        finding,
        reference: reference.and_then(Finite::new),
        candidate: candidate.and_then(Finite::new),
        change_percent: ratio.and_then(percent),
        interval_percent: interval,
        threshold_percent: None,
        pairs: Vec::new(),
    }
}

pub fn judged(size: Option<u64>, values: [f64; 2], test: Test) -> Change {
    let change = shown(size, Finding::Unchanged, values.map(Some), test.estimate);
    let beyond_chance = |sign: f64| {
        test.estimate.is_none_or(|(Estimate { center, error, df }, _)| {
            tail(sign * test.better.worsening(center) / error, df) < 0.025 / test.chances.max(1) as f64
        })
    };
    let finding = match change.change_percent.map(|percent| test.better.worsening(percent.get())) {
        Some(worse) if worse > test.threshold_percent && test.separate && beyond_chance(1.0) => Finding::Suspect,
        Some(worse) if worse < -test.threshold_percent && beyond_chance(-1.0) => Finding::Improved,
        Some(worse) if worse <= test.threshold_percent => Finding::Unchanged,
        _ => Finding::Unconfirmed,
    };
    Change { finding, threshold_percent: Finite::new(test.threshold_percent), ..change }
}

/// To a hundredth of a percent, so that what is shown is what was judged.
fn percent(log_ratio: f64) -> Option<Finite> {
    Finite::new((log_ratio.min(20.0).exp_m1() * 1e4).round() / 100.0)
}

/// Whether the far end of the key's interval is past its threshold.
pub fn may_be_past_threshold(better: Better, key: &Change) -> bool {
    let past =
        |end: &Finite| key.threshold_percent.is_some_and(|threshold| better.worsening(end.get()) > threshold.get());
    key.interval_percent.iter().flatten().any(past)
}

/// The positions of the keys with a finding among `among` that stand out: with a like neighbour, or alone as a cliff or
/// as the only key that was judged.
pub fn standing_out(series: &ChangedSeries, among: &[Finding]) -> Vec<(usize, Concern)> {
    let judged: Vec<(usize, &Change)> =
        series.keys.iter().enumerate().filter(|(_, key)| key.threshold_percent.is_some()).collect();
    let is_among = |rank: usize| judged.get(rank).is_some_and(|(_, key)| among.contains(&key.finding));
    // Among a fleet's many keys a few stalls will fall on one, and move its median while the interval spans zero.
    let is_worse_throughout =
        |key: &Change| key.interval_percent.iter().flatten().all(|end| series.metric.better.worsening(end.get()) > 0.0);
    let is_cliff = |key: &Change| {
        (key.finding <= Finding::Suspect || is_worse_throughout(key))
            && key.change_percent.zip(key.threshold_percent).is_some_and(|(percent, threshold)| {
                series.metric.better.worsening(percent.get())
                    > (2.0 * threshold.get()).clamp(CLIFF_PERCENT.0, CLIFF_PERCENT.1)
            })
    };
    let concern = |rank: usize| match judged[rank] {
        (at, key) if judged.len() == 1 || is_cliff(key) => Some((at, Concern::Alone)),
        (at, _) => (is_among(rank + 1) || is_among(rank.wrapping_sub(1))).then_some((at, Concern::WithNeighbour)),
    };
    (0..judged.len()).filter(|rank| is_among(*rank)).filter_map(concern).collect()
}

/// Marks the regressions, and puts the gravest series first.
pub fn settle(mut series: Vec<ChangedSeries>) -> Changes {
    for series in &mut series {
        standing_out(series, &[Finding::Suspect])
            .into_iter()
            .for_each(|(at, _)| series.keys[at].finding = Finding::Regressed);
    }
    series.sort_by_cached_key(|series| series.keys.iter().map(|key| key.finding).min());
    Changes { series, ..Changes::default() }
}

/// Why the changes are no Pass, if they are not. `reference` is what messages call the other side.
pub fn objection(changes: &Changes, reference: &str) -> Option<Outcome> {
    let with = |finding: Finding| changes.keys().filter(move |(_, key)| key.finding == finding);
    let judged = count_judged(changes);
    let inconclusive = with(Finding::Inconclusive).count();
    if let Some((series, key)) =
        with(Finding::Inconclusive).next().filter(|_| inconclusive * 10 > judged + inconclusive)
    {
        let message = format!(
            "{inconclusive} of {} keys are too slow in {reference} to compare, such as {}. Check that it ran on more than one rank, or skip them.",
            judged + inconclusive,
            name(changes, series, key)
        );
        return Some(Outcome::no_verdict(Reason::Inconclusive, message));
    }
    if judged == 0 {
        let message = "no speed was compared: every key is skipped or under 1 KiB, or there is no speed benchmark.";
        return Some(Outcome::no_verdict(Reason::NothingCompared, message));
    }
    if let Some(worst) = describe_worst(changes, with(Finding::Regressed), reference) {
        let count = with(Finding::Regressed).count();
        let message = format!("{worst}. {count} of {judged} keys regressed.");
        return Some(Outcome::fail(Reason::Regression, message));
    }
    let noisy = changes.series.iter().flat_map(|series| {
        let positions = standing_out(series, &[Finding::Suspect, Finding::Unconfirmed]);
        positions.into_iter().map(move |(at, _)| (series, &series.keys[at]))
    });
    let noisy: Vec<(&ChangedSeries, &Change)> = noisy.collect();
    describe_worst(changes, noisy.iter().copied(), reference).map(|worst| {
        let message = format!("{worst}. The noise is too great to tell. {}", repeats::advice(&noisy));
        Outcome::no_verdict(Reason::TooNoisy, message)
    })
}

fn count_judged(changes: &Changes) -> usize {
    changes.keys().filter(|(_, key)| key.threshold_percent.is_some()).count()
}

/// How many GPUs there are, if every one has changed nearly as much as this key's.
pub fn evenly_changed(changes: &Changes, series: &ChangedSeries, key: &Change) -> Option<usize> {
    let own = key.change_percent?.get();
    let siblings = changes.series.iter().filter(|other| {
        (&other.benchmark, &other.metric, other.statistic) == (&series.benchmark, &series.metric, series.statistic)
            && key::are_siblings(&other.dimensions, &series.dimensions)
    });
    let shares = siblings.map(|other| {
        let change = other.keys.iter().find(|theirs| theirs.size == key.size)?.change_percent?;
        (EVEN_CHANGE..=EVEN_CHANGE.recip()).contains(&(change.get() / own)).then_some(())
    });
    Some(shares.collect::<Option<Vec<()>>>()?.len()).filter(|gpus| *gpus > 1)
}

pub fn name(changes: &Changes, series: &ChangedSeries, key: &Change) -> String {
    let ChangedSeries { benchmark, metric, dimensions, .. } = series;
    let name = match evenly_changed(changes, series, key) {
        Some(gpus) => key::name_on_all(benchmark, &metric.name, dimensions, key.size, gpus),
        None => key_name(benchmark, &metric.name, dimensions, key.size),
    };
    if series.statistic == Statistic::Median { name } else { format!("{name} {:?}", series.statistic) }
}

pub fn worst<'a>(
    keys: impl Iterator<Item = (&'a ChangedSeries, &'a Change)>,
) -> Option<(&'a ChangedSeries, &'a Change)> {
    keys.max_by_key(|(series, key)| {
        Finite::new(series.metric.better.worsening(key.change_percent.unwrap_or_default().get()))
    })
}

/// `-10.4% (95% interval -10.8% to -9.7%; threshold 6%)`.
pub fn describe_change(key: &Change) -> String {
    let interval =
        key.interval_percent.map(|[low, high]| format!("95% interval {:+.1}% to {:+.1}%; ", low.get(), high.get()));
    let change = key.change_percent.unwrap_or_default().get();
    format!("{change:+.1}% ({}threshold {}%)", interval.unwrap_or_default(), key.threshold_percent.unwrap_or_default())
}

fn describe_worst<'a>(
    changes: &Changes,
    keys: impl Iterator<Item = (&'a ChangedSeries, &'a Change)>,
    reference: &str,
) -> Option<String> {
    let (series, key) = worst(keys)?;
    let [before, after] = [key.reference, key.candidate]
        .map(|value| Quantity { value: value.unwrap_or_default(), unit: series.metric.unit.clone() });
    let name = name(changes, series, key);
    Some(format!("{name}: {after:.4} against {before:.4} in {reference}, {}", describe_change(key)))
}

impl Judgement {
    /// Adds a comparison to the node's own verdict. The node's own failure stands, and its own doubt unless a
    /// regression is confirmed.
    pub(crate) fn compared(mut self, changes: Changes, objection: Option<Outcome>, note: &str) -> Self {
        let count = |finding: Finding| changes.keys().filter(|(_, key)| key.finding == finding).count();
        let rest = [Finding::Suspect, Finding::Unconfirmed, Finding::Inconclusive, Finding::Skipped].into_iter();
        let rest =
            rest.map(|finding| (format!("{finding:?}").to_lowercase(), count(finding))).filter(|(_, count)| *count > 0);
        let rest: String = rest.map(|(finding, count)| format!("; {finding}: {count}")).collect();
        let tally = format!("no regression; keys compared: {}{rest}{note}", count_judged(&changes));
        let outcome = objection.unwrap_or_else(|| passed(self.backend, &tally));
        self.incomplete |= outcome.verdict == Verdict::NoVerdict;
        if self.outcome.reason == Reason::NothingJudged
            || self.outcome.verdict == Verdict::Pass
            || outcome.verdict < self.outcome.verdict
        {
            self.outcome = outcome;
        }
        for figure in &mut self.figures {
            figure.judged |= changes.series.iter().any(|series| {
                (&series.benchmark, &series.metric, &series.dimensions.variant)
                    == (&figure.benchmark, &figure.metric, &figure.variant)
                    && series.keys.last().is_some_and(|key| key.threshold_percent.is_some())
            });
        }
        Self { changes: (!changes.series.is_empty()).then_some(changes), ..self }
    }
}

#[cfg(test)]
mod tests {
    use Finding::*;

    use super::*;

    fn key(candidate: f64, error: Option<f64>) -> Change {
        let estimate = error.map(|error| (Estimate { center: log_ratio(100.0, candidate), error, df: 5.0 }, 2.57));
        let test = Test { better: Better::Higher, threshold_percent: 6.0, estimate, separate: true, chances: 1 };
        judged(None, [100.0, candidate], test)
    }

    #[test]
    fn a_change_counts_only_past_its_threshold_and_beyond_chance() {
        let findings = [93.9, 94.0, 101.0, 106.0, 106.1].map(|candidate| key(candidate, None).finding);
        assert_eq!(findings, [Suspect, Unchanged, Unchanged, Unchanged, Improved]);
        assert_eq!([90.0, 110.0].map(|candidate| key(candidate, Some(1.0)).finding), [Unconfirmed, Unchanged]);
        assert_eq!([94.0, 93.9].map(|it| may_be_past_threshold(Better::Higher, &key(it, Some(0.0)))), [false, true]);
    }

    #[test]
    fn over_a_tenth_of_inconclusive_keys_leave_no_verdict() {
        let beside = |judged: usize| {
            let keys = [vec![key(100.0, None); judged], vec![shown(None, Inconclusive, [Some(0.0); 2], None)]].concat();
            let metric = assay_report::Metric::new("speed", "", Better::Higher);
            let series = ChangedSeries {
                benchmark: "b".into(),
                metric,
                dimensions: Default::default(),
                statistic: Statistic::Median,
                keys,
            };
            objection(&settle(vec![series]), "the reference").map(|it| it.reason)
        };
        assert_eq!([beside(9), beside(8)], [None, Some(Reason::Inconclusive)]);
    }
}
