//! The scorecard.

use std::collections::BTreeMap;

use assay_crds::{
    criteria::{Scoring, SloTarget, StabilityTarget, ThroughputTarget},
    outcome::{Outcome, Reason, Score, Scorecard},
};
use assay_report::{Better, Dimensions, Finite, Label, Metric, Quantity, Series, Summary, plan::Benchmark};

use crate::{
    limits::{in_unit_of, largest, planned_metric},
    validity::ValidResult,
};

/// A part's score, observed value and target.
type Part = [f64; 3];

/// Finds, before anything is measured, a target that could match no measurement of these benchmarks.
pub fn check_scoring_applies(scoring: &Scoring, benchmarks: &[Benchmark]) -> Result<(), String> {
    if let Some(name) = scoring.stability.as_ref().and_then(|stability| stability.benchmark.as_ref()) {
        planned_metric(benchmarks, name, None).map_err(|cause| format!("scoring.stability: {cause}"))?;
    }
    if let Some(slo) = &scoring.slo {
        slo_target(slo, benchmarks).map_err(|cause| format!("scoring.slo: {cause}"))?;
    }
    if let Some(throughput) = &scoring.throughput {
        throughput_target(throughput, benchmarks).map_err(|cause| format!("scoring.throughput: {cause}"))?;
    }
    Ok(())
}

fn slo_target(slo: &SloTarget, benchmarks: &[Benchmark]) -> Result<(Metric, f64), String> {
    let metric = planned_metric(benchmarks, &slo.benchmark, slo.metric.as_deref().or(Some("latency")))?;
    target(metric, Better::Lower, &slo.p99)
}

fn throughput_target(throughput: &ThroughputTarget, benchmarks: &[Benchmark]) -> Result<(Metric, f64), String> {
    let metric = planned_metric(benchmarks, &throughput.benchmark, throughput.metric.as_deref())?;
    target(metric, Better::Higher, &throughput.target)
}

fn target(metric: Metric, better: Better, target: &Quantity) -> Result<(Metric, f64), String> {
    match in_unit_of(&metric, target)?.get() {
        _ if metric.better != better => {
            Err(format!("it needs a metric that is better {better:?}; {} is not", metric.name))
        }
        value if value <= 0.0 => Err("the target must be above 0".to_owned()),
        value => Ok((metric, value)),
    }
}

/// A target that matches no measurement gives no verdict: leaving its part out would raise the total.
pub fn scorecard(scoring: &Scoring, valid: &[ValidResult<'_>]) -> Result<Scorecard, Outcome> {
    let unmatched = |cause: String| Outcome::no_verdict(Reason::TargetUnmatched, format!("no score: {cause}"));
    let part = |name: &str, weight: Finite, part: Option<Result<Part, String>>| {
        let score = |part: Part| match part.map(Finite::new) {
            [Some(score), Some(observed), Some(target)] => Ok(Score { score, weight, observed, target }),
            _ => Err("it is not a finite number".to_owned()),
        };
        part.map(|part| part.and_then(score).map_err(|cause| unmatched(format!("scoring.{name}: {cause}")))).transpose()
    };
    let weights = &scoring.weights;
    let card = Scorecard {
        total: Finite::ZERO,
        correctness: part("correctness", weights.correctness, correctness(valid).map(Ok))?,
        stability: part("stability", weights.stability, scoring.stability.as_ref().map(|aim| stability(aim, valid)))?,
        slo: part("slo", weights.slo, scoring.slo.as_ref().map(|aim| slo(aim, valid)))?,
        throughput: part(
            "throughput",
            weights.throughput,
            scoring.throughput.as_ref().map(|aim| throughput(aim, valid)),
        )?,
    };
    let weight: f64 = card.parts().map(|(_, part)| part.weight.get()).sum();
    let total = card.parts().map(|(_, part)| part.score.get().powf(part.weight.get() / weight)).product();
    let total = Finite::new(total).filter(|_| weight > 0.0);
    Ok(Scorecard {
        total: total.ok_or_else(|| unmatched("no part has both a target and a weight".to_owned()))?,
        ..card
    })
}

/// Answers with a gate of 0 are counts, which are right or fail the node; among the others they would only dilute.
fn correctness(valid: &[ValidResult<'_>]) -> Option<Part> {
    let mut answers = valid.iter().flat_map(|one| one.answers()).peekable();
    answers.peek()?;
    let shares = answers
        .filter(|answer| answer.gate > Finite::ZERO)
        .filter_map(|answer| Some(answer.error?.get() / answer.gate.get()));
    let (count, squares) = shares.fold((0_f64, 0.0), |(count, squares), share| (count + 1.0, squares + share * share));
    let rms = f64::sqrt(squares / count.max(1.0));
    Some([(1.0 - rms).max(0.0), rms, 1.0])
}

fn stability(aim: &StabilityTarget, valid: &[ValidResult<'_>]) -> Result<Part, String> {
    let counts =
        |one: &&ValidResult<'_>| aim.benchmark.as_ref().map_or(one.is_speed(), |name| **name == one.benchmark.name);
    let headline = valid.iter().filter(counts).flat_map(|one| {
        let metric = one.benchmark.kind.metrics().into_iter().next().map(|metric| metric.name).unwrap_or_default();
        summaries(one, metric, None)
    });
    let cvs = headline.filter(|(_, summary)| summary.count > 1 && summary.mean != Finite::ZERO);
    let cv = cvs.map(|(_, summary)| summary.std_dev.get() / summary.mean.get().abs()).reduce(f64::max);
    let cv = cv.ok_or("no measurement has two samples")?;
    Ok([1.0 / (1.0 + cv / aim.cv.share()), cv, aim.cv.share()])
}

fn slo(aim: &SloTarget, valid: &[ValidResult<'_>]) -> Result<Part, String> {
    let one = named(valid, &aim.benchmark)?;
    let (metric, target) = slo_target(aim, std::slice::from_ref(one.benchmark))?;
    let p99 =
        summaries(one, metric.name, aim.variant.as_ref()).map(|(_, summary)| summary.p99).max().ok_or(NO_MATCH)?;
    let mut violations = valid.iter().flat_map(|one| summaries(one, "orderViolations".into(), None));
    let ordered = violations.all(|(_, summary)| summary.max <= Finite::ZERO);
    Ok([if ordered { target / p99.get().max(target) } else { 0.0 }, p99.get(), target])
}

fn throughput(aim: &ThroughputTarget, valid: &[ValidResult<'_>]) -> Result<Part, String> {
    let one = named(valid, &aim.benchmark)?;
    let (metric, target) = throughput_target(aim, std::slice::from_ref(one.benchmark))?;
    // Each case is summed over the GPUs, of which a pair's figure counts for the first.
    let mut cases: BTreeMap<Dimensions, BTreeMap<Option<u16>, f64>> = BTreeMap::new();
    for (series, summary) in summaries(one, metric.name, aim.variant.as_ref()) {
        let gpus = cases.entry(Dimensions { gpu: None, peer: None, ..series.dimensions.clone() }).or_default();
        let slowest = gpus.entry(series.dimensions.gpu).or_insert(f64::INFINITY);
        *slowest = slowest.min(summary.median.get());
    }
    let total = cases.values().map(|gpus| gpus.values().sum()).reduce(f64::min).ok_or(NO_MATCH)?;
    let ranks = one.execution().and_then(|execution| execution.ranks).unwrap_or(1) as usize;
    let gpus = cases.values().map(BTreeMap::len).fold(ranks.max(one.report.environment.gpus.len()), usize::max);
    let observed = total / aim.cost.map_or(gpus as f64, Finite::get);
    Ok([(observed / target).clamp(0.0, 1.0), observed, target])
}

const NO_MATCH: &str = "it matches no measurement on this node";

fn named<'a, 'b>(valid: &'b [ValidResult<'a>], name: &str) -> Result<&'b ValidResult<'a>, &'static str> {
    valid.iter().find(|one| one.benchmark.name == name).ok_or(NO_MATCH)
}

fn summaries<'a>(
    one: &ValidResult<'a>,
    metric: Label,
    variant: Option<&'a Label>,
) -> impl Iterator<Item = (&'a Series, Summary)> + use<'a> {
    let matches = move |series: &&Series| {
        series.metric.name == metric
            && variant.is_none_or(|variant| series.dimensions.variant.as_ref() == Some(variant))
    };
    one.series.iter().filter(matches).filter_map(|series| Some((series, largest(series)?.summarize()?)))
}

/// Whether `minScore` holds a speed against anything.
pub fn gates_speed((least, card): (Finite, &Scorecard)) -> bool {
    least > Finite::ZERO && [card.slo, card.throughput].iter().flatten().any(|part| part.weight > Finite::ZERO)
}

pub fn missed(least: Finite, card: &Scorecard) -> Option<Outcome> {
    let parts: Vec<String> = card.parts().map(|(name, part)| format!("{name} {:.3}", part.score)).collect();
    let message = format!(
        "the score of {:.6} is below minScore {least} ({}). Examine the lowest part.",
        card.total,
        parts.join(", ")
    );
    (card.total < least).then(|| Outcome::fail(Reason::ScoreTooLow, message))
}

#[cfg(test)]
mod tests;
