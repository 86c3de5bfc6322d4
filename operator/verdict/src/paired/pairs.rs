//! Sorts launches into pairs, and refuses those that cannot be compared.

use std::collections::BTreeMap;

use assay_crds::{
    benchmark_report::Step,
    criteria::{Budget, Compare, CompareMode},
    outcome::{Outcome, Reason},
};
use assay_report::{
    Text,
    plan::{Format, Kind, Launch, Sensitivity, Side},
};

use crate::{
    correctness,
    judgement::first_of,
    key,
    validity::{ValidResult, validate},
};

const LEAST_PAIRS: usize = 3;

/// One benchmark in one launch.
#[derive(Clone, Copy)]
pub struct Launched<'a> {
    pub step: &'a Step,
    pub valid: ValidResult<'a>,
}

/// One benchmark's whole pairs, each as reference and candidate. There are at least three.
pub struct Pairs<'a>(pub Vec<[Launched<'a>; 2]>);

/// `Ok(None)` is a benchmark that cannot apply to the node.
type Slot<'a> = Result<Option<Launched<'a>>, Outcome>;

/// `the candidate's repeat 2 (example.com/image:2)`.
pub fn launch_name(step: &Step) -> String {
    let launch = step.report.plan.launch.map(|Launch { side, repeat }| format!("{side:?} {repeat}").to_lowercase());
    format!("{} ({})", launch.unwrap_or_else(|| "a step".to_owned()), step.image)
}

pub fn in_launch(step: &Step, outcome: Outcome) -> Outcome {
    outcome.about(launch_name(step))
}

/// Wrong values of the candidate and faults of the hardware fail the node. Wrong values of the reference alone leave
/// nothing to compare with.
pub fn wrong_results(compare: &Compare, budgets: &[Budget], steps: &[Step]) -> Option<Outcome> {
    let failures = steps.iter().flat_map(|step| {
        let report = &step.report;
        let of_correctness = report.plan.benchmarks.iter().filter(|one| one.kind.sensitivity() != Sensitivity::Speed);
        let valid: Vec<ValidResult<'_>> = of_correctness.filter_map(|one| validate(report, one).ok()?).collect();
        let all = correctness::failures(report).into_iter().chain(correctness::missed_budgets(budgets, &valid));
        all.map(move |one| (step, one))
    });
    let (of_reference, others): (Vec<_>, Vec<_>) = failures.partition(|(step, failure)| {
        let side = step.report.plan.launch.map(|launch| launch.side);
        let is_of_the_build = matches!(failure.reason, Reason::WrongResult | Reason::TestFailed);
        is_of_the_build && (compare.mode, side) == (CompareMode::Gate, Some(Side::Reference))
    });
    first_of(others.into_iter().map(|(step, failure)| in_launch(step, failure))).or_else(|| {
        let (step, failure) = of_reference.into_iter().next()?;
        Some(in_launch(step, Outcome::no_verdict(Reason::ReferenceWrong, failure.message)))
    })
}

/// The pairs of each benchmark that applies. One failed launch costs its pair, with a warning; a second is no accident.
pub fn pair_up<'a>(compare: &Compare, steps: &'a [Step], warnings: &mut Vec<Text>) -> Result<Vec<Pairs<'a>>, Outcome> {
    let mut slots: BTreeMap<&str, [BTreeMap<u16, Slot<'a>>; 2]> = BTreeMap::new();
    let mut failed: Vec<Outcome> = Vec::new();
    for step in steps {
        let misplaced = || {
            Outcome::no_verdict(
                Reason::UnequalRepeats,
                format!("{} has no place of its own in the comparison", launch_name(step)),
            )
        };
        let Launch { side, repeat } = step.report.plan.launch.ok_or_else(misplaced)?;
        let mut doubt = None;
        for benchmark in &step.report.plan.benchmarks {
            let slot = validate(&step.report, benchmark).map_err(|doubt| in_launch(step, doubt));
            doubt = doubt.or_else(|| slot.as_ref().err().cloned());
            let slot = slot.map(|valid| valid.map(|valid| Launched { step, valid }));
            if slots.entry(&benchmark.name).or_default()[side as usize].insert(repeat, slot).is_some() {
                return Err(misplaced());
            }
        }
        failed.extend(doubt);
    }
    // The reason decides whether the node is tried again, and a second try must not erase a crash.
    failed.sort_by_key(|doubt| !doubt.reason.is_breakdown());
    if let [first, _, ..] = &failed[..] {
        return Err(Outcome {
            message: format!("{} launches failed. {}", failed.len(), first.message).into(),
            ..first.clone()
        });
    }
    warnings.extend(failed.iter().map(|doubt| format!("a pair was left out. {}", doubt.message).into()));
    let planned = steps.first().map_or(0, |step| compare.repeats(&step.report.plan.sampling));
    slots.into_iter().filter_map(|(name, sides)| whole_pairs(name, sides, planned).transpose()).collect()
}

fn whole_pairs<'a>(
    name: &str,
    sides: [BTreeMap<u16, Slot<'a>>; 2],
    planned: u16,
) -> Result<Option<Pairs<'a>>, Outcome> {
    if sides.iter().any(|side| !side.keys().copied().eq(1..=planned)) {
        let [reference, candidate] = sides.each_ref().map(BTreeMap::len);
        let message = format!(
            "{name} has {reference} repeats of the reference and {candidate} of the candidate, and needs {planned} of each."
        );
        return Err(Outcome::no_verdict(Reason::UnequalRepeats, message));
    }
    let [reference, candidate] = sides.map(BTreeMap::into_values);
    let mut pairs = Vec::new();
    let mut doubt = None;
    let mut inapplicable = 0;
    for pair in reference.zip(candidate) {
        match pair {
            (Err(failed), _) | (_, Err(failed)) => doubt = Some(failed),
            (Ok(Some(reference)), Ok(Some(candidate))) => pairs.push([reference, candidate]),
            (Ok(reference), Ok(candidate)) => {
                inapplicable += usize::from(reference.is_none()) + usize::from(candidate.is_none())
            }
        }
    }
    match (pairs.len(), inapplicable) {
        (0, 1..) if doubt.is_none() && inapplicable == 2 * usize::from(planned) => Ok(None),
        (_, 1..) => Err(doubt.unwrap_or_else(|| {
            Outcome::no_verdict(Reason::KeysDiffer, format!("{name} applied in some launches only."))
        })),
        (count @ ..LEAST_PAIRS, _) => Err(doubt.unwrap_or_else(|| {
            Outcome::no_verdict(
                Reason::TooFewRepeats,
                format!("{name} has {count} repeats of each side, and needs {LEAST_PAIRS}."),
            )
        })),
        _ => Ok(Some(Pairs(pairs))),
    }
}

impl<'a> Pairs<'a> {
    /// The first launch of the candidate.
    pub fn first(&self) -> ValidResult<'a> {
        self.0[0][1].valid
    }

    /// Whether the sides ran the same thing with the same variables.
    pub fn are_identical(&self, compare: &Compare) -> bool {
        let [reference, candidate] = [Side::Reference, Side::Candidate].map(|side| {
            let mut env = match &self.0[0][side as usize].valid.benchmark.kind {
                Kind::Command(command) => command.env.clone(),
                _ => compare.overrides(side).env.clone(),
            };
            env.sort_by(|a, b| a.name.cmp(&b.name));
            env
        });
        let shared = |[reference, _]: &[Launched<'_>; 2]| {
            self.0.iter().any(|[_, other]| other.step.digest() == reference.step.digest())
        };
        reference == candidate && self.0.iter().any(shared)
    }

    /// Says so where NCCL chose a transport and a launch does not name it.
    pub fn unknown_transport(&self) -> Option<Text> {
        let benchmark = self.first().benchmark;
        let is_nccl = matches!(&benchmark.kind, Kind::Command(command) if command.format == Format::NcclTests);
        let mut launches = self.0.iter().flatten().map(|launched| launched.valid.execution());
        (is_nccl && launches.any(|run| run.is_none_or(|run| run.transports.is_empty()))).then(|| {
            let name = &benchmark.name;
            format!(
                "{name}: it is not known whether both sides used the same transport. Run both with NCCL_DEBUG=INFO."
            )
            .into()
        })
    }

    /// Refuses launches that did different work. What a launch does not say of itself cannot differ.
    pub fn check_alike(&self) -> Result<(), Outcome> {
        let mut seen: BTreeMap<&str, (String, &Step)> = BTreeMap::new();
        for Launched { step, valid } in self.0.iter().flatten() {
            for (fact, value) in facts(valid).into_iter().filter_map(|(fact, value)| Some((fact, value?))) {
                let (first, earlier) = seen.entry(fact).or_insert_with(|| (value.clone(), step));
                if *first != value {
                    let name = &valid.benchmark.name;
                    let earlier = launch_name(earlier);
                    let later = launch_name(step);
                    let message = format!(
                        "{name} differs in {fact}: {first} in {earlier}, {value} in {later}. Run both sides alike."
                    );
                    return Err(Outcome::no_verdict(Reason::SidesDiffer, message));
                }
            }
        }
        Ok(())
    }
}

fn facts(one: &ValidResult<'_>) -> [(&'static str, Option<String>); 7] {
    let execution = one.execution();
    let transports = execution.map(|run| run.transports.iter().map(|name| &**name).collect::<Vec<&str>>().join(", "));
    [
        ("backend", one.report.backend.map(|backend| format!("{backend:?}"))),
        ("rank count", execution.and_then(|run| run.ranks).map(|ranks| ranks.to_string())),
        ("host count", execution.and_then(|run| run.hosts).map(|hosts| hosts.to_string())),
        ("transport", transports.filter(|transports| !transports.is_empty())),
        ("GPUs", key::hardware(one)),
        // A test of correctness may size itself by what is free.
        ("workload", one.workload().filter(|_| one.is_speed()).map(ToString::to_string)),
        ("settings", Some(key::work(one.benchmark).to_string())),
    ]
}
