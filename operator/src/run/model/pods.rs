//! The model's pods: what the operator can see of each, and what is true of it.

use std::sync::{Arc, LazyLock};

use assay_crds::outcome::{Outcome, Reason};
use assay_report::transport::{self, Sealed};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    attempt::plan,
    cache::{AgentPod, FinishedStep, PodState},
    testing::{run, step},
};

pub const STEPS: usize = 2;

#[derive(Clone, Debug)]
pub struct Pod {
    pub view: Arc<AgentPod>,
    pub target: String,
    /// The name and UID of the node that it was bound to.
    pub ran_on: Option<(String, String)>,
    /// Whether its last step meets the budget.
    pub is_fast: bool,
    pub is_genuine: bool,
}

/// The benchmarks and budgets of every run: two steps, of which the second can be dropped.
pub fn work() -> Value {
    let metrics = json!([{"name": "throughput", "unit": "TFLOP/s", "better": "Higher"}]);
    let command = json!({"image": "i", "args": ["a"], "format": "Json", "metrics": metrics});
    let budget = |benchmark| json!({"benchmark": benchmark, "metric": "throughput", "min": "5 TFLOP/s"});
    json!({
        "backendPolicy": "AllowFallback",
        "benchmarks": [{"name": "gemm", "gemm": {}}, {"name": "own", "command": command}],
        "budgets": [budget("gemm"), budget("own")],
    })
}

/// What a step prints.
pub fn sealed(index: usize, is_fast: bool) -> &'static Sealed {
    static REPORTS: LazyLock<[Sealed; 3]> = LazyLock::new(|| {
        let planned = plan::resolve(&run(work()).spec, Default::default()).unwrap();
        [(0, 9), (1, 9), (1, 1)].map(|(index, throughput)| {
            let mut report = step(1, &[throughput]).report;
            report.plan = planned.steps[index].plan.clone();
            report.results[0].name = report.plan.benchmarks[0].name.as_str().into();
            transport::seal(&report).unwrap()
        })
    });
    &REPORTS[index + usize::from(index == 1 && !is_fast)]
}

impl Pod {
    pub fn new(name: &str, uid: String, target: &str) -> Self {
        let view = Arc::new(AgentPod { name: name.into(), uid, step_count: STEPS, ..AgentPod::default() });
        Self { view, target: target.into(), ran_on: None, is_fast: false, is_genuine: true }
    }

    /// One that has finished every step with a passing report, and that the operator did not make.
    pub fn copy(&self, name: &str, uid: String) -> Self {
        let mut copy = Self { is_genuine: false, ..Self::new(name, uid, &self.target) };
        copy.bind(&self.target, "", true, Timestamp::UNIX_EPOCH);
        (0..STEPS).for_each(|_| copy.finish_step());
        copy
    }

    pub fn change(&mut self) -> &mut AgentPod {
        Arc::make_mut(&mut self.view)
    }

    pub fn bind(&mut self, node: &str, node_uid: &str, is_fast: bool, now: Timestamp) {
        self.ran_on = Some((node.into(), node_uid.into()));
        self.is_fast = is_fast;
        self.change().node = Some(node.into());
        self.change().state = PodState::Placed { since: now };
    }

    pub fn finish_step(&mut self) {
        let termination_message =
            sealed(self.view.finished_steps.len(), self.is_fast).termination_message.as_str().into();
        let view = self.change();
        let step = FinishedStep { termination_message, ..FinishedStep::default() };
        view.finished_steps = view.finished_steps.iter().cloned().chain([step]).collect();
        if view.finished_steps.len() == view.step_count {
            view.state = PodState::Succeeded;
            view.has_stopped = true;
        }
    }

    pub fn lose(&mut self) {
        self.change().state = PodState::Broken(Outcome::no_verdict(Reason::PodLost, "the pod was stopped."));
    }
}
