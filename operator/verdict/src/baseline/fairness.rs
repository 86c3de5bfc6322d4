//! Whether two runs on a node differ in the declared factor, and in nothing else.

use assay_crds::{
    benchmark_report::{Evidence, Step},
    criteria::{Baseline, Factor, Source},
    outcome::{Outcome, Reason},
};
use assay_report::{
    Gpu, GroupMember, Text,
    plan::{Benchmark, Kind},
};
use serde_json::json;

use crate::key;

const UNKNOWN: &str = "unknown";
const AGENT: &str = "the agent's image";

/// Something that must agree: the factor that may change it, its name, and its values in the order of the steps.
type Fact = (Option<Factor>, &'static str, Vec<String>);

/// What a schedule's baseline carries across.
#[derive(Default)]
pub struct Carried {
    /// Each as a clause.
    pub changes: Vec<String>,
    pub has_new_agent: bool,
}

pub fn check(baseline: &Baseline, before: &Evidence, now: &Evidence) -> Result<Carried, Outcome> {
    let factor = baseline.factor;
    let unfair = |cause: String, excuse| {
        Outcome::no_verdict(
            Reason::UnfairBaseline,
            format!("the baseline differs in {cause}. {}", advice(factor, excuse)),
        )
    };
    let mut carried = Carried::default();
    let mut unchanged = Vec::new();
    let mut has_changed = false;
    for ((excuse, name, then), (_, _, since)) in facts(before).into_iter().zip(facts(now)) {
        let differing = (0..then.len().max(since.len())).find(|at| then.get(*at) != since.get(*at));
        let [was, is] = [&then, &since]
            .map(|values| Text::<300>::from(values.get(differing.unwrap_or(0)).map_or("none", String::as_str)));
        let is_of_the_node = matches!(excuse, Some(Factor::DriverVersion | Factor::KernelVersion | Factor::PowerLimit));
        if factor.zip(excuse).is_some_and(|(factor, excuse)| includes(factor, excuse)) {
            // A value that was not read is no evidence of a change.
            has_changed |= differing.is_some() && !then.iter().chain(&since).any(|value| value == UNKNOWN);
            unchanged.extend((!then.is_empty()).then(|| format!("{name} was {was} and is {is}")));
        } else if differing.is_some() && is_series(baseline) && name == AGENT {
            carried.has_new_agent = true;
            carried.changes.push("the agent is another".to_owned());
        } else if differing.is_some() && is_series(baseline) && is_of_the_node {
            carried.changes.push(format!("{name} was {was} and is {is}"));
        } else if differing.is_some() {
            return Err(unfair(format!("{name}: it was {was} and is {is}"), excuse));
        }
    }
    if let Some(replacement) = super::hardware::replaced_card(before, now) {
        return Err(unfair(format!("the cards: {replacement}"), None));
    }
    if factor.is_none() || has_changed {
        return Ok(carried);
    }
    let message = format!("no change of the baseline's factor shows: {}. Make the change first.", unchanged.join("; "));
    Err(Outcome::no_verdict(Reason::FactorUnchanged, message))
}

/// Whether the baseline follows the node through its life, rather than test one change.
pub fn is_series(baseline: &Baseline) -> bool {
    matches!(baseline.source, Source::Schedule(_)) && baseline.factor.is_none()
}

fn includes(factor: Factor, part: Factor) -> bool {
    factor == part || (factor == Factor::NodeImage && matches!(part, Factor::DriverVersion | Factor::KernelVersion))
}

/// `excuse` is the factor that would allow the difference, beside the one that was `declared`.
fn advice(declared: Option<Factor>, excuse: Option<Factor>) -> String {
    let Some(excuse) = excuse else { return "Take a new baseline.".to_owned() };
    let is_node_image = [declared, Some(excuse)].iter().all(|it| it.is_some_and(|it| includes(Factor::NodeImage, it)));
    let factor = if is_node_image { Factor::NodeImage } else { excuse };
    format!("Take a new baseline, or set factor: {factor:?} if nothing else changed.")
}

fn facts(evidence: &Evidence) -> [Fact; 17] {
    let known = |value: Option<String>| value.unwrap_or_else(|| UNKNOWN.to_owned());
    let steps = |get: &dyn Fn(&Step) -> Option<String>| evidence.steps.iter().map(|step| known(get(step))).collect();
    let gpus = |get: &dyn Fn(&Gpu) -> Option<String>| {
        evidence
            .steps
            .iter()
            .take(1)
            .flat_map(|step| &step.report.environment.gpus)
            .map(|gpu| known(get(gpu)))
            .collect()
    };
    let benchmarks = |get: &dyn Fn(&Benchmark) -> String| {
        evidence.reports().flat_map(|report| &report.plan.benchmarks).map(get).collect()
    };
    let images = |of_commands: bool| {
        let is_command = |one: &Benchmark| matches!(one.kind, Kind::Command(_));
        let own =
            evidence.steps.iter().filter(|step| step.report.plan.benchmarks.iter().any(is_command) == of_commands);
        own.map(|step| known(Some(step.digest().to_owned()).filter(|digest| !digest.is_empty()))).collect()
    };
    let results = evidence.reports().flat_map(|report| &report.results);
    let launches =
        results.map(|result| json!(result.measured.execution.as_ref().map(|run| (run.ranks, run.hosts))).to_string());
    let members = evidence.reports().next().map_or(&[][..], |report| &report.members);
    let or_of_members = |own: Vec<String>, get: &dyn Fn(&GroupMember) -> Option<String>| match members {
        [] => own,
        members => members.iter().map(|member| known(get(member))).collect(),
    };
    let watts = |limit: Option<assay_report::Finite>| limit.map(|watts| format!("{watts} W"));
    let text = |value: &Option<Text<128>>| value.as_ref().map(ToString::to_string);
    [
        (
            None,
            "being a paired comparison",
            vec![evidence.steps.iter().any(|step| step.report.plan.launch.is_some()).to_string()],
        ),
        (None, "the group's members", members.iter().map(|member| member.node.to_string()).collect()),
        (None, "the network", steps(&|step| Some(json!(step.report.plan.group.as_ref()?.network).to_string()))),
        (None, "the backend", steps(&|step| step.report.backend.map(|backend| format!("{backend:?}")))),
        (None, "the benchmarks", benchmarks(&|benchmark| key::work(benchmark).to_string())),
        (None, "the sampling", steps(&|step| Some(json!(step.report.plan.sampling.canonical()).to_string()))),
        (None, "the GPUs taken", steps(&|step| Some(json!(step.report.plan.allocation).to_string()))),
        (
            None,
            "the GPU model",
            gpus(&|gpu| Some(format!("{} {}", gpu.model, text(&gpu.mig_profile).unwrap_or_default()))),
        ),
        (None, "the processor", steps(&|step| text(&step.report.environment.cpu_model))),
        (None, "ranks and hosts", launches.collect()),
        (
            Some(Factor::DriverVersion),
            "the driver version",
            or_of_members(steps(&|step| text(&step.report.environment.driver_version)), &|it| text(&it.driver_version)),
        ),
        (
            Some(Factor::KernelVersion),
            "the kernel version",
            or_of_members(steps(&|step| text(&step.report.environment.kernel_version)), &|it| text(&it.kernel_version)),
        ),
        (Some(Factor::Image), AGENT, images(false)),
        (Some(Factor::Image), "the image", images(true)),
        (Some(Factor::Env), "the variables", benchmarks(&variables)),
        (Some(Factor::Resources), "the resources", vec![json!(evidence.resources).to_string()]),
        (
            Some(Factor::PowerLimit),
            "the power limit",
            or_of_members(gpus(&|gpu| watts(gpu.power_limit_watts)), &|it| watts(it.power_limit_watts)),
        ),
    ]
}

fn variables(benchmark: &Benchmark) -> String {
    let Kind::Command(command) = &benchmark.kind else { return String::new() };
    let mut env: Vec<String> = command.env.iter().map(|variable| json!(variable).to_string()).collect();
    env.sort();
    format!("[{}]", env.join(", "))
}
