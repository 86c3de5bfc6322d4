//! What the machine itself adds to a comparison with a baseline: its links, its GPUs' names and its processors.

use std::collections::BTreeSet;

use assay_crds::{
    benchmark_report::Evidence,
    outcome::{Changes, Check, CheckKind, Finding, Outcome},
};
use assay_report::{Report, plan::Benchmark};

use crate::{
    judgement::first_of,
    links,
    validity::{validate, was_starved},
};

/// With more, it is the node that regressed.
const MOST_NAMED_GPUS: usize = 4;

/// No change of software excuses a link that has become less, so this needs no fair baseline.
pub fn lost_links(before: &Evidence, now: &Evidence) -> Option<(Outcome, Vec<Check>)> {
    let lost = links::lost_since(&links::figures(before.reports()), &links::figures(now.reports()));
    let environment = &now.reports().next()?.environment;
    let failures = lost.iter().map(|link| link.failure(&environment.gpu_name(link.gpu), "in the baseline it had"));
    Some((first_of(failures)?, lost.iter().map(|link| link.check(CheckKind::Baseline)).collect()))
}

/// The outcome, naming the GPUs that regressed.
pub fn with_gpus(outcome: Outcome, changes: &Changes, now: &Evidence) -> Outcome {
    let regressed = changes.keys().filter(|(_, key)| key.finding == Finding::Regressed);
    let gpus: BTreeSet<u16> = regressed.filter_map(|(series, _)| series.dimensions.gpu).collect();
    let are_few = (1..=MOST_NAMED_GPUS).contains(&gpus.len());
    let Some(report) = now.reports().next().filter(|_| are_few) else { return outcome };
    let names: Vec<String> = gpus.into_iter().map(|index| report.environment.gpu_name(index)).collect();
    Outcome { message: format!("{} Slower: {}.", outcome.message, names.join(", ")).into(), ..outcome }
}

pub fn was_starved_in(evidence: &Evidence, benchmark: &Benchmark) -> bool {
    starved(evidence).any(|(_, own)| own.name == benchmark.name)
}

/// The doubt of a speed that the baseline has, and that is void now for want of processors.
pub fn starved_since(before: &Evidence, now: &Evidence) -> Option<Outcome> {
    let (report, benchmark) = starved(now).find(|(_, benchmark)| !was_starved_in(before, benchmark))?;
    validate(report, benchmark).err()
}

fn starved(evidence: &Evidence) -> impl Iterator<Item = (&Report, &Benchmark)> {
    let all = evidence.reports().flat_map(|report| report.plan.benchmarks.iter().map(move |one| (report, one)));
    all.filter(|(report, benchmark)| was_starved(report, benchmark))
}
