//! The runs that a schedule makes. Each name follows from its occasion, so that none can be made twice.

use assay_crds::{
    BenchmarkRun, BenchmarkSchedule, Share,
    benchmark_run::{BenchmarkRunSpec, NodeChoice, WhenBusy},
    benchmark_schedule::Trigger,
    names,
};
use assay_report::Duration;
use jiff::Timestamp;
use kube::{Resource, ResourceExt};

/// As many as a run can name.
const MAX_BATCH: usize = 5000;
/// The nodes have had their time, and the run is only to give each its reason.
const QUEUE_PAST_THE_DEADLINE: Duration = Duration::from_secs(10);

pub fn timed(schedule: &BenchmarkSchedule, due: Timestamp) -> BenchmarkRun {
    run(schedule, Trigger::Time, &(due.as_second() / 60).to_string(), schedule.spec.template.spec.clone())
}

pub fn of_changed_nodes(schedule: &BenchmarkSchedule, batch_start: Timestamp, nodes: Vec<String>) -> BenchmarkRun {
    run(schedule, Trigger::NodeChanged, &format!("nodes-{}", batch_start.as_second()), for_nodes(schedule, nodes))
}

pub fn of_idle_node(schedule: &BenchmarkSchedule, node: &str, occasion: &str) -> BenchmarkRun {
    let suffix = names::hashed(node, &[occasion], 48);
    let mut run = run(schedule, Trigger::NodeIdle, &suffix, for_nodes(schedule, vec![node.to_owned()]));
    run.labels_mut().insert(names::NODE_LABEL.to_owned(), names::label_value(node));
    run
}

pub fn of_blocked_nodes(schedule: &BenchmarkSchedule, since: Timestamp, nodes: Vec<String>) -> BenchmarkRun {
    let mut spec = for_nodes(schedule, nodes);
    spec.timeouts.queue = spec.timeouts.queue.min(QUEUE_PAST_THE_DEADLINE);
    run(schedule, Trigger::Deadline, &format!("blocked-{}", since.as_second()), spec)
}

/// Every node of a batch is a target: one that was skipped would count as seen and never be measured.
fn for_nodes(schedule: &BenchmarkSchedule, mut names: Vec<String>) -> BenchmarkRunSpec {
    names.truncate(MAX_BATCH);
    let mut spec = schedule.spec.template.spec.clone();
    if spec.nodes.min_coverage.of(names.len()) > names.len() {
        spec.nodes.min_coverage = Share::ALL;
    }
    spec.nodes.choice = NodeChoice::Names(names);
    spec.nodes.when_busy = WhenBusy::Wait;
    spec.nodes.limit = None;
    spec
}

fn run(schedule: &BenchmarkSchedule, trigger: Trigger, suffix: &str, spec: BenchmarkRunSpec) -> BenchmarkRun {
    let template = &schedule.spec.template.metadata;
    let name = names::label_value(&schedule.name_any());
    let mut run = BenchmarkRun::new(&format!("{name}-{suffix}"), spec);
    run.metadata.namespace = schedule.namespace();
    run.metadata.owner_references = schedule.controller_owner_ref(&()).map(|owner| vec![owner]);
    run.annotations_mut().extend(template.annotations.clone());
    run.labels_mut().extend(template.labels.clone());
    run.labels_mut().insert(names::SCHEDULE_LABEL.to_owned(), name);
    run.labels_mut().insert(names::TRIGGER_LABEL.to_owned(), trigger.label());
    run
}
