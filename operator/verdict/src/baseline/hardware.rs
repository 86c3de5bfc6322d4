//! What the machine itself adds to a comparison with a baseline: its links, its GPUs' names and its processors.

use std::collections::BTreeSet;

use assay_crds::{
    benchmark_report::Evidence,
    outcome::{Changes, Check, CheckKind, Finding, Outcome},
};
use assay_report::{Gpu, Report, plan::Benchmark};

use crate::{
    change, diagnosis,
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

/// The GPUs that regressed, and what their report shows of the cause; each sentence after a space.
pub fn diagnose(changes: &Changes, now: &Evidence) -> String {
    let reports: Vec<&Report> = now.reports().collect();
    let regressed = || changes.keys().filter(|(_, key)| key.finding == Finding::Regressed);
    let standing_out = regressed().filter(|(series, key)| change::evenly_changed(changes, series, key).is_none());
    let gpus: BTreeSet<u16> = standing_out.filter_map(|(series, _)| series.dimensions.gpu).collect();
    let names = reports.first().filter(|_| (1..=MOST_NAMED_GPUS).contains(&gpus.len())).map(|report| {
        let names: Vec<String> = gpus.iter().map(|index| report.environment.gpu_name(*index)).collect();
        format!(" Slower: {}.", names.join(", "))
    });
    let cause = regressed().find_map(|(series, _)| {
        diagnosis::cause(diagnosis::report_of(&reports, &series.benchmark)?, &series.benchmark, &series.dimensions)
    });
    let cause = cause.map(|cause| format!(" {cause}."));
    names.into_iter().chain(cause).collect()
}

/// Whether a card has taken the place of another. One in another slot was there before, and not given to the pod.
pub fn replaced_card(before: &Evidence, now: &Evidence) -> Option<String> {
    let [then, since] = [before, now].map(|evidence| evidence.reports().next().map(|it| &it.environment.gpus));
    let is_known = |gpu: &Gpu| then.is_some_and(|then| then.iter().any(|old| old.uuid == gpu.uuid));
    since?.iter().filter(|gpu| !is_known(gpu) && gpu.mig_profile.is_none()).find_map(|gpu| {
        let old = then?.iter().find(|old| old.index == gpu.index && old.pci_address == gpu.pci_address)?;
        Some(format!("{gpu} has replaced {old}"))
    })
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
