//! Objectives on what the operator itself counts: waits for GPUs, how Jobs end, and the nodes that they run on.

use std::time::Duration;

use assay_crds::tenant_slo::{AlertName, FailureCause, HealthyNodes, JobCompletion, QueueTime, Severity};

use super::{Events, Measured, events::Bad};
use crate::{
    Refusal,
    alerts::{self, Alert},
    builder::{BASE, Builder, Pace},
    promql::{Selector, duration},
    series::{self, workloads::*},
};

/// A wait this many times the threshold is stuck, not slow.
const FAR_PAST: u32 = 6;
/// Waits are too few for a percentile of five minutes.
const P95_RANGE: Duration = Duration::from_hours(1);

/// The operator's counters are scraped at 0 before they move, so a plain rate sees every event.
fn events(rules: &Builder, all: &Selector, bad: &Selector, bad_are: String, look_at: String) -> Events {
    Events {
        total: all.over("rate", BASE).sum(),
        bad: Bad::Counted(bad.over("rate", BASE).sum()),
        present: all.now(),
        unused: None,
        liveness: None,
        source_hint: format!(
            "The gpu-assay operator exports {all}. Check that it runs in {}, reaches the API server, and is scraped.",
            rules.settings.operator_namespace
        ),
        bad_are,
        look_at,
    }
}

pub(super) fn queue_time(rules: &mut Builder, spec: &QueueTime) -> Result<Measured, Refusal> {
    let limit = spec.threshold.get();
    if limit.is_zero() || limit.subsec_nanos() != 0 {
        return Err(Refusal::spec("threshold", "must be whole seconds, since Kubernetes records no finer times"));
    }
    let namespace = rules.identity.namespace();
    let look_at = format!(
        "Run `kubectl -n {namespace} get jobs,pods`, and describe what is Pending or Suspended: its events name the \
         quota, the queue or the GPUs that it waits for."
    );
    let waits = rules.operators(WAITS).equal(THRESHOLD, &seconds(limit));
    let bad_are = format!("GPU workloads wait over {} to be scheduled", spec.threshold);
    let events = events(rules, &waits, &waits.clone().equal(RESULT, MISSED), bad_are, look_at);
    alerts::budget::percentile_breach(rules, &events);
    let buckets = rules.operators(WAIT_SECONDS).buckets().equal(THRESHOLD, &seconds(limit));
    rules.record(
        Pace::Slow,
        series::P95,
        buckets.over("rate", P95_RANGE).sum().by(&["le"]).quantile(0.95).at_least(0.0),
    );
    let far_past = limit * FAR_PAST;
    let alert = Alert {
        name: AlertName::Stalled,
        severity: Severity::Warning,
        expr: rules.operators(LONGEST_WAIT).now().max().above(far_past.as_secs_f64()),
        hold: None,
        summary: format!(
            "{}: a GPU workload has waited {{{{ $value | humanizeDuration }}}}, against a threshold of {}",
            rules.title(),
            spec.threshold
        ),
        description: format!("After {} it may never start. {}", duration(far_past), events.look_at),
    };
    rules.alert(Pace::Fast, alert);
    Ok(events.add(rules))
}

pub(super) fn job_completion(rules: &mut Builder, spec: &JobCompletion) -> Measured {
    let causes = spec.failure_causes.as_deref().unwrap_or(&FailureCause::ALL);
    let causes = causes.iter().map(FailureCause::to_string).collect::<Vec<_>>().join("|");
    // A failure whose cause does not count is no success either, so it is left out of the total too.
    let all = rules.operators(JOBS).matching(RESULT, &format!("{COMPLETE}|{causes}"));
    let failed = rules.operators(JOBS).matching(RESULT, &causes);
    let look_at = format!(
        "The {RESULT} label of {failed} gives the cause, and `kubectl -n {} describe jobs` the Jobs that still exist.",
        rules.identity.namespace()
    );
    events(rules, &all, &failed, "GPU Jobs are failing".into(), look_at).add(rules)
}

/// An event is a second of one GPU's time.
pub(super) fn node_health(rules: &mut Builder, spec: &HealthyNodes) -> Measured {
    // Nothing is broken for the tenant that could not wait until morning.
    rules.routing.never_page();
    let all = rules.operators(GPU_SECONDS).equal(MAX_AGE, &seconds(spec.max_age.get()));
    let bad = all.clone().not_equal(RESULT, HEALTHY);
    let look_at = format!(
        "The {RESULT} label of {bad} says whether the nodes failed, were never tested, or had no test in the {} before \
         the pod was placed. The platform team can test them with a BenchmarkSchedule.",
        spec.max_age
    );
    events(rules, &all, &bad, "GPU time is spent on nodes not known to be good".into(), look_at).add(rules)
}
