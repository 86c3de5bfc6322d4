//! Decides a TenantSLO's status from what became of its rule and what Prometheus said.

mod objective;
#[cfg(test)]
mod tests;

use assay_crds::{
    conditions::{Conditions, READY, RECONCILING, STALLED},
    tenant_slo::{
        ObjectiveStatus, RETENTION_SUFFICIENT, RULES_LOADED, Reason, SloStatus, State, TenantSLO, WORKLOADS_WATCHED,
    },
};
use assay_report::Duration;
use assay_rules::{Refusal, RenderedObjective};
use jiff::Timestamp;
use kube::ResourceExt;
use objective::Row;

use super::{live::Answer, rule::Obstacle, workloads::Shown};

/// What became of the rule. Rules are named as `namespace/name`.
pub enum Outcome {
    Applied { rule: String, objectives: Vec<RenderedObjective> },
    Refused { refusal: Refusal, earlier: Option<String> },
    Blocked(Obstacle),
}

/// A condition's status, reason and message.
type Finding = (Option<bool>, Reason, String);

pub fn decide(slo: &TenantSLO, outcome: &Outcome, answer: &Answer, workloads: &Shown, now: Timestamp) -> SloStatus {
    let rows = rows(slo, outcome, answer, workloads);
    let previous = slo.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let conditions = findings(slo, outcome, answer, &rows).into_iter().fold(
        Conditions::new(previous, slo.metadata.generation, now),
        |conditions, (type_, (status, reason, message))| conditions.with(type_, status, reason, &message),
    );
    let conditions = workloads.unwatched.iter().fold(conditions, |conditions, (reason, message)| {
        conditions.with(WORKLOADS_WATCHED, Some(false), reason, message)
    });
    let objectives: Vec<_> = rows.iter().map(Row::status).collect();
    let known = objectives.iter().any(|objective| objective.state != State::Unknown);
    let firing: usize = objectives.iter().map(|objective| objective.alerts.len()).sum();
    let in_brief = |row: &Row| ObjectiveStatus { groups: Vec::new(), misses: Vec::new(), ..row.status() };
    SloStatus {
        observed_generation: slo.metadata.generation.unwrap_or_default(),
        conditions: conditions.build(),
        rule: match outcome {
            Outcome::Applied { rule, .. } => Some(rule.as_str().into()),
            Outcome::Refused { earlier, .. } => earlier.as_deref().map(Into::into),
            Outcome::Blocked(_) => None,
        },
        worst: rows.iter().min_by(|a, b| a.urgency(b)).filter(|_| known).map(in_brief),
        // "No alerts" would be a claim about rules that are not running.
        firing_alerts: (firing > 0 || rows.iter().all(Row::is_loaded)).then_some(firing as u32),
        objectives,
        queue: workloads.queue.clone(),
    }
}

fn rows<'a>(slo: &'a TenantSLO, outcome: &'a Outcome, answer: &'a Answer, workloads: &'a Shown) -> Vec<Row<'a>> {
    let figures = match answer {
        Answer::Figures(snapshot) => snapshot.slos.get(&(slo.namespace().unwrap_or_default(), slo.name_any())),
        _ => None,
    };
    let rendered = if let Outcome::Applied { objectives, .. } = outcome { &objectives[..] } else { &[] };
    let objectives = slo.spec.objectives.iter().enumerate();
    objectives
        .map(|(index, spec)| Row {
            spec,
            rendered: rendered.get(index),
            figures: figures.and_then(|all| all.get(&spec.name)),
            misses: workloads.misses.get(index).map_or(&[], Vec::as_slice),
            unwatched: workloads
                .unwatched
                .as_ref()
                .filter(|_| spec.indicator.needs_workloads())
                .map(|(_, message)| &**message),
        })
        .collect()
}

fn findings(slo: &TenantSLO, outcome: &Outcome, answer: &Answer, rows: &[Row]) -> Vec<(&'static str, Finding)> {
    let not_ready = |why: &'static str, reason: Reason, message: String| {
        vec![(READY, (Some(false), reason, message.clone())), (why, (Some(true), reason, message))]
    };
    let mut findings = match outcome {
        Outcome::Applied { rule, .. } => {
            vec![(READY, (Some(true), Reason::RuleApplied, format!("The PrometheusRule {rule} is applied.")))]
        }
        Outcome::Refused { refusal, earlier } => {
            let meanwhile = if earlier.is_some() { "The earlier rules stay in place" } else { "Nothing is measured" };
            not_ready(STALLED, refusal.reason, format!("{refusal}. {meanwhile} until this is fixed."))
        }
        Outcome::Blocked(Obstacle { reason, message }) => not_ready(RECONCILING, *reason, message.clone()),
    };
    findings.push((RULES_LOADED, loaded(outcome, answer, rows)));
    findings.extend(retention(slo, answer).map(|finding| (RETENTION_SUFFICIENT, finding)));
    findings
}

fn loaded(outcome: &Outcome, answer: &Answer, rows: &[Row]) -> Finding {
    let (status, reason, message) = match (answer, outcome) {
        (Answer::NotConfigured, _) => (
            None,
            Reason::PrometheusNotConfigured,
            "The operator has no Prometheus URL, so it cannot tell whether the rules are evaluated.",
        ),
        (Answer::Unavailable(cause), _) => {
            return (None, Reason::PrometheusUnavailable, format!("No figures: {cause}. The operator's log has more."));
        }
        (_, Outcome::Refused { .. } | Outcome::Blocked(_)) => {
            (Some(false), Reason::NoRule, "This spec has no rule: see Ready.")
        }
        _ if rows.iter().all(Row::is_loaded) => (Some(true), Reason::Loaded, "Prometheus evaluates the current rules."),
        _ if rows.iter().any(Row::was_loaded) => (
            Some(false),
            Reason::Outdated,
            "Prometheus evaluates an earlier version of the rules. A change takes a minute or two; if this lasts, \
             read the logs of prometheus-operator and of Prometheus.",
        ),
        _ => (
            Some(false),
            Reason::NotLoaded,
            "Prometheus does not evaluate the rules, so no alert can fire. Loading takes a minute or two; if this \
             lasts, its ruleSelector or ruleNamespaceSelector does not select them: see the chart's prometheusRules.labels.",
        ),
    };
    (status, reason, message.to_owned())
}

fn retention(slo: &TenantSLO, answer: &Answer) -> Option<Finding> {
    let window = slo.spec.objectives.iter().map(|objective| objective.window).max()?;
    let kept = match answer {
        Answer::NotConfigured => return None,
        Answer::Unavailable(_) => None,
        Answer::Figures(snapshot) => snapshot.retention.map(Duration::from),
    };
    Some(match kept {
        None => (
            None,
            Reason::RetentionUnknown,
            "Prometheus has not said how long it keeps samples; watch the coverage.".into(),
        ),
        Some(kept) if kept < window => (
            Some(false),
            Reason::RetentionTooShort,
            format!(
                "Prometheus keeps samples for {kept}, but the longest window is {window}, so its figures cover only the \
                 last {kept}. Raise the retention or shorten the window."
            ),
        ),
        Some(kept) => (Some(true), Reason::RetentionCoversWindow, format!("Prometheus keeps samples for {kept}.")),
    })
}
