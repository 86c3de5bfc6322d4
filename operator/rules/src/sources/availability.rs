//! The share of an inference server's requests that do not fail through its own fault, or go unanswered.

use std::time::Duration;

use assay_crds::tenant_slo::{AlertName, InferenceAvailability, Server, Severity};

use super::{
    Events, Measured,
    counters::rates,
    downtime::Liveness,
    events::Bad,
    inference::{MatchLabels, Servers},
};
use crate::{
    Refusal,
    alerts::{self, burn},
    builder::{BASE, Builder, Pace},
    promql::{Expr, Selector, any},
    routing::Alert,
    series::{DOUBT, GROUP, REPORTS_READINESS},
};

/// With the two minutes that confirm it, a hang pages within five.
const HUNG: Duration = Duration::from_secs(150);
/// One request shows for a scrape less than this, and so never for those two minutes. It holds two scrapes a minute apart.
const ARRIVING: Duration = Duration::from_secs(123);
/// The labels in which servers have a request's path.
const PATHS: &[&str] = &["handler", "endpoint"];
const MODEL: &str = "model";

pub(super) fn add(rules: &mut Builder, spec: &InferenceAvailability) -> Result<Measured, Refusal> {
    let servers = Servers::new(spec.server, spec.metric_prefix.as_deref(), MatchLabels::new(&spec.match_labels)?)?;
    let server = spec.server;
    let counters: Vec<Selector> = servers.profile.requests.iter().map(|&it| servers.counted(rules, it)).collect();
    let requests = &counters[0];
    let failures = servers.counted(rules, servers.profile.failures);
    let liveness = Liveness {
        signs: [requests.clone()].into_iter().chain(servers.gauges(rules)).collect(),
        still_empty: servers.still_empty(rules),
        hung: servers.hung(rules, ARRIVING, HUNG, |each| rules.total(each)),
        without_workers: without_workers(rules, &servers),
        look_at: format!("Look at the {server} pods and their events. If it is meant to be absent, set scalesToZero."),
    };
    let events = Events {
        total: rules.total(union(&counters, |counter| rates(rules, counter, requests, PATHS))),
        bad: Bad::Counted(rules.total(rates(rules, &failures, requests, PATHS))),
        present: union(&counters, Selector::now),
        unused: Some(servers.unused(rules)),
        liveness: Some(liveness),
        source_hint: format!(
            "Check that the {server} pods are up and that Prometheus scrapes {}. Under KServe or Ray, set metricPrefix.{}",
            requests.name(),
            servers.profile.needs
        ),
        bad_are: format!("{server} requests are failing"),
        look_at: format!(
            "Find the pods with failures in {}, read their logs, and look for a recent rollout.",
            failures.name()
        ),
    };
    servers.alert_when_stalled(rules);
    let measured = events.add(rules);

    let is_by_model = rules.objective.group_by.as_ref().is_some_and(|grouping| grouping.label == MODEL);
    if server != Server::Triton || is_by_model || spec.match_labels.contains_key(MODEL) {
        return Ok(measured);
    }
    let doubt = diluted(rules, &counters, &failures);
    Ok(Measured { advice: doubt.clone(), doubt, ..measured })
}

/// The series of several metrics in one vector.
fn union(metrics: &[Selector], read: impl Fn(&Selector) -> Expr) -> Expr {
    any(metrics
        .iter()
        .enumerate()
        .map(|(index, metric)| if index > 0 { read(metric).tagged(index) } else { read(metric) }))
}

/// The gauge of readiness goes with the last worker. Older versions never have it, so that it was seen is remembered.
fn without_workers(rules: &mut Builder, servers: &Servers) -> Option<Expr> {
    let ready = servers.related(rules, servers.profile.ready.filter(|_| !rules.objective.scales_to_zero)?).now();
    let before = rules.recorded(REPORTS_READINESS).over("last_over_time", Duration::from_hours(1));
    rules.record(Pace::Slow, REPORTS_READINESS, ready.clone().or(before).group());
    let is_reported = rules.recorded(REPORTS_READINESS).now().or(ready.clone());
    Some(rules.zero().and(is_reported).on(&[]).unless(rules.exists(ready.equals(1.0))))
}

/// Triton counts each step of an ensemble as a request, and no label marks one. So each model is looked at alone too.
fn diluted(rules: &mut Builder, counters: &[Selector], failures: &Selector) -> Option<String> {
    let by_model = |each: Expr| each.copy_label(MODEL, GROUP).sum().by(&[GROUP]);
    let least = rules.routing.min_bad_events() / BASE.as_secs_f64();
    let failing = by_model(failures.over("rate", BASE)).at_least(least);
    let burning = failing / by_model(union(counters, |counter| counter.over("rate", BASE))) / rules.budget();
    let overall = burn::rate(rules, BASE).max();
    let paging = burn::capped(rules, burn::FASTEST);
    let hidden = |factor: f64| burning.clone().above(factor).and(overall.clone().at_most(factor)).on(&[]);
    let why = "Triton counts each step of an ensemble as a request, which can hide the ensemble's failures. Set \
               matchLabels.model to the model that clients call, or groupBy.label to model.";
    let doubt = alerts::source_unresolved(rules, hidden(1.0).or(hidden(paging)), why.into());
    let alert = Alert {
        name: AlertName::FastBurn,
        severity: Severity::Critical,
        expr: rules.recorded(DOUBT).now().max().by(&[GROUP]).above(paging),
        hold: Some(BASE),
        summary: format!(
            r#"{}: requests to the model {{{{ $labels.{GROUP} }}}} are failing at {{{{ $value | printf "%.1f" }}}} times the rate allowed"#,
            rules.title()
        ),
        description: why.into(),
    };
    rules.alert(Pace::Slow, alert);
    doubt
}
