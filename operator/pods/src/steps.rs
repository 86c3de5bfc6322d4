//! Divides a plan among a pod's containers.

use assay_crds::criteria::{Compare, Overrides};
use assay_report::plan::{Benchmark, Command, Kind, Launch, Mount, Plan, Side, Variable, VariableSource};

pub const MAX_STEPS: usize = 32;
const MAX_VARIABLES: usize = 32;
/// The container that makes the key of a group's member.
pub const ENROL: &str = "enrol";
pub const STEP_PREFIX: &str = "step-";

/// The name of a container that gives a report. The first has the index 0.
pub fn step_name(index: usize) -> String {
    format!("{STEP_PREFIX}{}", index + 1)
}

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

/// Each command is a step, and built-in benchmarks that follow each other share one.
pub fn split(whole: &Plan) -> Vec<PodStep> {
    let built_in = |benchmark: &Benchmark| !matches!(benchmark.kind, Kind::Command(_));
    let step = |benchmarks: &[Benchmark]| {
        let plan = Plan { benchmarks: benchmarks.to_vec(), ..whole.clone() };
        let [Benchmark { kind: Kind::Command(command), .. }] = benchmarks else {
            return PodStep { image: None, env: Vec::new(), mounts: Vec::new(), plan };
        };
        PodStep {
            image: Some(command.image.clone()),
            env: secret_variables(command),
            mounts: command.mounts.clone(),
            plan,
        }
    };
    whole.benchmarks.chunk_by(|a, b| built_in(a) && built_in(b)).map(step).collect()
}

/// Literal values travel in the plan, and the agent gives them to the program alone.
fn secret_variables(command: &Command) -> Vec<Variable> {
    command.env.iter().filter(|variable| !matches!(variable.source, VariableSource::Value(_))).cloned().collect()
}

/// A comparison's steps in the order A B B A A B ..., in which a steady drift falls on both sides alike.
/// The benchmarks of one launch share a step where they need the same container.
pub fn paired(compare: &Compare, plan: &Plan) -> Result<Vec<PodStep>, String> {
    let repeats = compare.repeats(&plan.sampling);
    let reference = launch(compare.overrides(Side::Reference), plan)?;
    let candidate = launch(compare.overrides(Side::Candidate), plan)?;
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
                (Some(command.image.clone()), secret_variables(command), command.mounts.clone())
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn compare(json: Value) -> Compare {
        serde_json::from_value(json).unwrap()
    }

    fn plan(benchmarks: Value) -> Plan {
        serde_json::from_value(json!({"benchmarks": benchmarks})).unwrap()
    }

    fn command(name: &str, image: &str) -> Value {
        let env = json!([{"name": "A", "value": "own"}, {"name": "T", "secretKeyRef": {"name": "s", "key": "k"}}]);
        json!({"name": name, "command": {"image": image, "args": ["run"], "format": "NcclTests", "env": env}})
    }

    #[test]
    fn sides_take_turns_and_commands_of_one_image_share_a_step() {
        let plan = plan(json!([command("a", "one"), command("b", "two")]));
        let order = |mode: &str| {
            let spec = json!({"mode": mode, "repeats": 4, "reference": {"image": "A"}, "candidate": {"image": "B"}});
            let steps = paired(&compare(spec), &plan).unwrap().into_iter();
            steps
                .map(|step| format!("{}{}", step.image.unwrap(), step.plan.launch.unwrap().repeat))
                .collect::<Vec<String>>()
                .join(" ")
        };
        assert_eq!([order("Gate"), order("Control")], ["A1 B1 B2 A2 A3 B3 B4 A4", "A1 A1 A2 A2 A3 A3 A4 A4"]);
    }

    #[test]
    fn variables_reach_a_command_through_its_plan_and_a_built_in_through_its_container() {
        let spec = compare(json!({"candidate": {"env": [{"name": "A", "value": "new"}]}}));
        let steps = paired(&spec, &plan(json!([{"name": "gemm", "gemm": {}}, command("a", "one")]))).unwrap();
        let [built_in, own] = &steps[2..4] else { panic!() };
        let Kind::Command(command) = &own.plan.benchmarks[0].kind else { panic!() };
        assert_eq!((steps.len(), &built_in.image, own.image.as_deref()), (32, &None, Some("one")));
        assert_eq!(
            (json!(built_in.env), &*own.env[0].name, own.env.len()),
            (json!([{"name": "A", "value": "new"}]), "T", 1)
        );
        assert_eq!(command.env, [own.env.clone(), built_in.env.clone()].concat());
    }

    #[test]
    fn a_comparison_that_cannot_fit_a_pod_is_refused() {
        let two_images = plan(json!([command("a", "one"), command("b", "two")]));
        for repeats in [2, 9] {
            assert!(
                paired(&compare(json!({"repeats": repeats})), &two_images).unwrap_err().contains("Set compare.repeats")
            );
        }
    }
}
