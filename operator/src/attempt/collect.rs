//! Turns the logs of a pod's steps into evidence.

use assay_crds::{
    benchmark_report::{Evidence, Step},
    outcome::{Outcome, Reason},
};
use assay_pods::{plan::PodPlan, steps::step_name};
use assay_report::{Text, plan::Plan, transport};
use assay_verdict::group;

use crate::cache::{AgentPod, FinishedStep};

/// A container's log, or why it could not be read.
pub type Log = Result<Vec<u8>, String>;

/// All that came out of an attempt.
#[derive(Clone, Debug, Default)]
pub struct Collected {
    /// With no checks yet.
    pub evidence: Evidence,
    /// What cut the attempt short, or spoilt a report.
    pub fault: Option<Outcome>,
    pub exit_code: Option<i32>,
    pub output_tail: Option<Text<2048>>,
}

/// `logs` are those of the pod's finished steps, in order.
pub fn open(pod: &AgentPod, plan: &PodPlan, logs: Vec<Log>) -> Collected {
    let evidence =
        Evidence { pod_uid: pod.uid.as_str().into(), resources: pod.resources.clone(), ..Evidence::default() };
    let mut collected = Collected { evidence, ..Collected::default() };
    for (index, ((log, step), planned)) in logs.into_iter().zip(&pod.finished_steps).zip(&plan.steps).enumerate() {
        let damage = match log {
            Err(cause) => format!("the log of {} cannot be read: {cause}", step_name(index)),
            Ok(log) => match open_step(step, &planned.plan, &log) {
                Ok(step) => {
                    collected.evidence.steps.push(step);
                    continue;
                }
                Err(cause) => {
                    collected.output_tail.get_or_insert_with(|| tail(&log));
                    format!("{}: {cause}.", step_name(index))
                }
            },
        };
        collected.fault.get_or_insert(Outcome::no_verdict(Reason::ReportDamaged, damage));
    }
    collected
}

impl Collected {
    /// Takes in one member of a group, and keeps little of any but the first. `first` is that one's node.
    pub fn add_member(&mut self, first: &str, node: &str, own: Self) {
        self.fault = self.fault.take().or(own.fault.map(|fault| fault.about(node)));
        self.output_tail = self.output_tail.take().or(own.output_tail);
        let mut steps = own.evidence.steps;
        if node == first {
            self.evidence =
                Evidence { steps: steps.into_iter().map(|it| group::begin(node, it)).collect(), ..own.evidence };
            return;
        }
        for step in &mut self.evidence.steps {
            match steps.iter().position(|theirs| theirs.report.plan == step.report.plan) {
                Some(at) => group::add(step, node, steps.remove(at)),
                None => group::lacks(step, node),
            }
        }
        // What it found wrong stands, though the first member's report of that step is lost.
        for mut step in steps.into_iter().map(|step| group::begin(node, step)) {
            group::lacks(&mut step, first);
            self.evidence.steps.push(step);
        }
    }
}

pub fn tail(log: &[u8]) -> Text<2048> {
    Text::tail(&String::from_utf8_lossy(log))
}

/// A report is believed only if it matches the digest and answers the operator's own plan, whatever the pod's spec says.
fn open_step(step: &FinishedStep, plan: &Plan, log: &[u8]) -> Result<Step, String> {
    let report = transport::open(log, &step.termination_message).map_err(|damage| damage.to_string())?;
    if report.plan != *plan {
        let agent = &report.agent_version;
        return Err(format!(
            "agent {agent} reports on another plan than it was given; its version must match the operator's"
        ));
    }
    Ok(Step { image: step.image.clone(), image_id: step.image_id.clone(), report })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{run, step};
    use assay_pods::plan;

    #[test]
    fn a_report_on_another_plan_is_not_believed() {
        let planned = plan::resolve(&run(json!({})).spec, None, Default::default()).unwrap();
        let fault = |plan: Plan| {
            let sealed = transport::seal(&assay_report::Report { plan, ..step(1, &[9]).report }).unwrap();
            let finished =
                FinishedStep { termination_message: sealed.termination_message.into(), ..Default::default() };
            let pod = AgentPod { finished_steps: [finished].into(), ..AgentPod::default() };
            open(&pod, &planned, vec![Ok(sealed.log_line.into_bytes())]).fault.map(|fault| fault.reason)
        };
        let mut plan = planned.steps[0].plan.clone();
        assert_eq!(fault(plan.clone()), None);
        plan.benchmarks.pop();
        assert_eq!(fault(plan), Some(Reason::ReportDamaged));
    }
}
