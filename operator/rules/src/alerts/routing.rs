//! Tenants' alerting settings: checked, merged, and put on alerts as text.

use std::collections::BTreeMap;

use assay_crds::tenant_slo::{AlertName, Alerting, BurnRate, Severity};

use super::Alert;
use crate::{
    Refusal, Rule, Settings,
    promql::{duration, is_label_name},
    series::{EDGE_ABOVE, EDGE_BELOW, GROUP, NAMESPACE, OBJECTIVE, TENANT_SLO},
};

/// `instance` and `pod` tell stalled replicas apart. Two alerts with the same labels would fail the rule, silently.
const RESERVED: [&str; 10] =
    [NAMESPACE, TENANT_SLO, OBJECTIVE, GROUP, "alertname", "alertstate", "instance", "pod", EDGE_BELOW, EDGE_ABOVE];
const DEFAULT_MIN_BAD_EVENTS: u32 = 3;

/// Refuses labels that would change an alert's identity, break the rule file, or that the platform does not allow.
pub(crate) fn check(alerting: &Alerting, settings: &Settings) -> Result<(), Refusal> {
    let form = "use letters, digits and underscores, and start with neither a digit nor two underscores";
    let valid = |name: &str| is_label_name(name) && !name.starts_with("__");
    for name in alerting.labels.keys() {
        let cause = match &settings.allowed_alert_labels {
            _ if !valid(name) => format!("is not a Prometheus label name: {form}"),
            _ if name == "severity" || name == "page" => "is reserved; set an alert's severity under alerts".into(),
            _ if RESERVED.contains(&name.as_str()) => "is reserved: the rules set it themselves".into(),
            Some(allowed) if !allowed.iter().any(|label| label == name || label == "*") => {
                format!(
                    "is not among the allowed labels [{}]; the platform lists them in slo.allowedAlertLabels",
                    allowed.join(", ")
                )
            }
            _ => continue,
        };
        return Err(Refusal::label("alerting.labels", format!("{name:?} {cause}")));
    }
    if let Some(name) = alerting.annotations.keys().find(|name| !valid(name)) {
        return Err(Refusal::label("alerting.annotations", format!("{name:?} is not an annotation name: {form}")));
    }
    alerting.burn_rates.iter().flatten().try_for_each(super::burn::check)
}

/// The TenantSLO's alerting and then an objective's, where the later wins key by key.
pub(crate) struct Routing {
    levels: Vec<Alerting>,
    may_page: bool,
}

impl Routing {
    pub(crate) fn new(shared: Option<&Alerting>, own: Option<&Alerting>) -> Self {
        Self { levels: shared.into_iter().chain(own).cloned().collect(), may_page: true }
    }

    /// Makes every critical alert a warning, whatever the overrides say.
    pub(crate) fn never_page(&mut self) {
        self.may_page = false;
    }

    pub(crate) fn min_bad_events(&self) -> f64 {
        // Half an event of slack, since rates are extrapolated: one event may read as 0.9 or as 1.2.
        f64::from(self.last(|level| level.min_bad_events).unwrap_or(DEFAULT_MIN_BAD_EVENTS)) - 0.5
    }

    pub(crate) fn burn_rates(&self) -> Option<Vec<BurnRate>> {
        self.last(|level| level.burn_rates.clone())
    }

    /// The alert's rule, unless the tenant turned it off.
    pub(crate) fn apply(&self, alert: Alert, settings: &Settings) -> Option<Rule> {
        let name = alert.name;
        let overridden = |level: &Alerting| level.alerts.iter().find(|entry| entry.name == name).cloned();
        if self.last(|level| overridden(level)?.disabled) == Some(true) {
            return None;
        }
        let severity = match self.last(|level| overridden(level)?.severity).unwrap_or(alert.severity) {
            Severity::Critical if !self.may_page => Severity::Warning,
            severity => severity,
        };
        let mut labels = self.merged(|level| &level.labels);
        labels.insert("severity".into(), severity.to_string());
        if severity == Severity::Critical {
            labels.insert("page".into(), "true".into());
        }
        let mut annotations = BTreeMap::from([
            ("summary".into(), alert.summary),
            ("description".into(), literal(&alert.description)),
            runbook(name, settings),
        ]);
        annotations.extend(self.merged(|level| &level.annotations));
        let (expr, hold) = (alert.expr.to_string(), alert.hold.map(duration));
        Some(Rule { record: None, alert: Some(name.to_string()), expr, hold, labels, annotations })
    }

    fn last<T>(&self, read: impl Fn(&Alerting) -> Option<T>) -> Option<T> {
        self.levels.iter().rev().find_map(read)
    }

    fn merged(&self, map: impl Fn(&Alerting) -> &BTreeMap<String, String>) -> BTreeMap<String, String> {
        self.levels.iter().flat_map(map).map(|(name, value)| (name.clone(), literal(value))).collect()
    }
}

fn runbook(alert: AlertName, settings: &Settings) -> (String, String) {
    let section = alert.to_string().to_lowercase();
    match &settings.runbook_url {
        Some(url) => ("runbook_url".into(), literal(&format!("{url}#{section}"))),
        None => ("runbook".into(), format!("gpu-assay docs/runbooks.md#{section}")),
    }
}

/// A Go template that prints `text`. Labels and annotations are templates, and `query` in one reads any series.
fn literal(text: &str) -> String {
    text.replace("{{", r#"{{ "{{" }}"#)
}
