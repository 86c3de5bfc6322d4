//! The steps of a comparison's pod, and what is kept of them.

use assay_crds::{
    benchmark_report::Step,
    criteria::{Compare, Overrides},
};
use assay_report::{
    Report,
    plan::{Benchmark, Kind, Launch, Mount, Plan, Side, Variable, VariableSource},
};

use crate::{correctness, validity::validate_all};

const MAX_STEPS: usize = 32;
const MAX_VARIABLES: usize = 32;
/// Of the steps that went wrong, so many are kept as evidence.
const KEPT_TROUBLED: usize = 2;

/// One container of a run's pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PodStep {
    /// `None` is the agent's own image.
    pub image: Option<String>,
    /// The container's variables. A command's literal ones are not among them: the agent sets those.
    pub env: Vec<Variable>,
    pub mounts: Vec<Mount>,
    pub plan: Plan,
}

/// The steps in the order A B B A A B ..., in which a steady drift falls on both sides alike.
/// The benchmarks of one launch share a step where they need the same container.
pub fn paired_steps(compare: &Compare, plan: &Plan) -> Result<Vec<PodStep>, String> {
    let repeats = compare.repeats(&plan.sampling);
    let [reference, candidate] = [Side::Reference, Side::Candidate].map(|side| launch(compare.overrides(side), plan));
    let (reference, candidate) = (reference?, candidate?);
    let each = reference.len() + candidate.len();
    if repeats < 3 || each * usize::from(repeats) > MAX_STEPS {
        return Err(format!(
            "compare: {repeats} repeats of {each} steps cannot run: a comparison needs 3 repeats, and a pod holds {MAX_STEPS} steps. Set compare.repeats, or use fewer images."
        ));
    }
    let launches = (1..=repeats).flat_map(|repeat| {
        let mut sides = [(Side::Reference, &reference), (Side::Candidate, &candidate)];
        sides.rotate_left(usize::from(repeat % 2 == 0));
        sides.into_iter().flat_map(move |(side, steps)| {
            steps
                .iter()
                .cloned()
                .map(move |step| PodStep { plan: Plan { launch: Some(Launch { side, repeat }), ..step.plan }, ..step })
        })
    });
    Ok(launches.collect())
}

fn launch(overrides: &Overrides, plan: &Plan) -> Result<Vec<PodStep>, String> {
    let mut steps: Vec<PodStep> = Vec::new();
    for benchmark in &plan.benchmarks {
        let mut benchmark: Benchmark = benchmark.clone();
        let (image, env, mounts) = match &mut benchmark.kind {
            Kind::Command(command) => {
                command.image = overrides.image.clone().unwrap_or_else(|| command.image.clone());
                command.env.retain(|own| overrides.env.iter().all(|new| new.name != own.name));
                command.env.extend(overrides.env.iter().cloned());
                if command.env.len() > MAX_VARIABLES {
                    return Err(format!("compare: {} would have more than {MAX_VARIABLES} variables", benchmark.name));
                }
                let secrets =
                    command.env.iter().filter(|variable| !matches!(variable.source, VariableSource::Value(_)));
                (Some(command.image.clone()), secrets.cloned().collect(), command.mounts.clone())
            }
            _ => (overrides.image.clone(), overrides.env.clone(), Vec::new()),
        };
        match steps.iter_mut().find(|step| (&step.image, &step.env, &step.mounts) == (&image, &env, &mounts)) {
            Some(step) => step.plan.benchmarks.push(benchmark),
            None => {
                steps.push(PodStep { image, env, mounts, plan: Plan { benchmarks: vec![benchmark], ..plan.clone() } })
            }
        }
    }
    Ok(steps)
}

/// Reduces a judged comparison's steps to what is worth storing: the first pair and the first that went wrong, without
/// their numbers, which the changes hold.
pub fn fold_steps(steps: &mut Vec<Step>) {
    let mut troubled = 0..KEPT_TROUBLED;
    let went_wrong =
        |report: &Report| !correctness::failures(report).is_empty() || validate_all([report]).any(|one| one.is_err());
    steps.retain(|Step { report, .. }| {
        report.plan.launch.is_none_or(|launch| launch.repeat == 1) || (went_wrong(report) && troubled.next().is_some())
    });
    for result in steps.iter_mut().flat_map(|step| &mut step.report.results) {
        result.measured.series.clear();
        result.measured.answers.retain(|answer| !answer.is_right());
    }
}
