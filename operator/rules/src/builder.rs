//! Collects one objective's rules into its two groups.
//!
//! Expressions aggregate every label away and each rule sets the identity again, so labels that a ruler adds, or that
//! change in mid-window, never split a series.

use std::{collections::BTreeMap, time::Duration};

use assay_crds::tenant_slo::Objective;
use sha2::{Digest, Sha256};

use crate::{
    Group, Identity, Rule, Settings,
    alerts::{Alert, Routing},
    promql::{Expr, Selector, duration, vector},
    series::{self, NAMESPACE, OBJECTIVE, TENANT_SLO},
};

/// The range over which raw series are read.
pub(crate) const BASE: Duration = Duration::from_mins(5);

/// Which group a rule is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pace {
    Fast,
    Slow,
}

impl Pace {
    /// The pace of a rule that ranges over `window`.
    pub(crate) fn of(window: Duration) -> Self {
        if window <= Duration::from_hours(6) { Pace::Fast } else { Pace::Slow }
    }

    /// Both divide [`BASE`], so every event weighs the same, and both are well inside Prometheus's 5-minute lookback.
    pub(crate) fn interval(self) -> Duration {
        Duration::from_secs(if self == Pace::Fast { 30 } else { 150 })
    }
}

pub(crate) struct Builder<'a> {
    pub(crate) identity: &'a Identity,
    pub(crate) objective: &'a Objective,
    pub(crate) settings: &'a Settings,
    pub(crate) routing: Routing,
    rules: Vec<(Pace, Rule)>,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(
        identity: &'a Identity,
        objective: &'a Objective,
        settings: &'a Settings,
        routing: Routing,
    ) -> Self {
        Self { identity, objective, settings, routing, rules: Vec::new() }
    }

    pub(crate) fn window(&self) -> Duration {
        self.objective.window.get()
    }

    /// The share of events that may be bad.
    pub(crate) fn budget(&self) -> f64 {
        tidy((100.0 - self.objective.target) / 100.0)
    }

    /// How the objective is named to a person.
    pub(crate) fn title(&self) -> String {
        format!("{}/{} {}", self.identity.namespace(), self.identity.name(), self.objective.name)
    }

    /// A metric that the tenant's own pods export.
    pub(crate) fn tenants(&self, metric: &'static str) -> Selector {
        Selector::metric(metric).equal(NAMESPACE, self.identity.namespace())
    }

    /// A metric that the operator exports about the tenant.
    pub(crate) fn operators(&self, metric: &'static str) -> Selector {
        let exported = Selector::metric(metric).equal(NAMESPACE, &self.settings.operator_namespace);
        exported.equal(series::workloads::TENANT, self.identity.namespace())
    }

    /// A series that this objective records.
    pub(crate) fn recorded(&self, name: &'static str) -> Selector {
        self.tenants(name).equal(TENANT_SLO, self.identity.name()).equal(OBJECTIVE, &self.objective.name)
    }

    /// The latest value of a series that this objective records.
    pub(crate) fn latest(&self, name: &'static str) -> Expr {
        self.recorded(name).now().max()
    }

    pub(crate) fn record(&mut self, pace: Pace, name: &'static str, expr: Expr) {
        self.record_with(pace, name, &[], expr);
    }

    pub(crate) fn record_with(&mut self, pace: Pace, name: &'static str, extra: &[(&str, &str)], expr: Expr) {
        let mut labels = self.labels();
        labels.extend(extra.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        self.rules
            .push((pace, Rule { record: Some(name.to_owned()), expr: expr.to_string(), labels, ..Rule::default() }));
    }

    pub(crate) fn alert(&mut self, pace: Pace, alert: Alert) {
        if let Some(mut rule) = self.routing.apply(alert, self.settings) {
            rule.labels.extend(self.labels());
            self.rules.push((pace, rule));
        }
    }

    /// The groups and their revision. `observed` has a sample while the source is being measured.
    pub(crate) fn finish(mut self, observed: Expr) -> ([Group; 2], String) {
        let digest = Sha256::digest(serde_json::json!([self.group(Pace::Fast), self.group(Pace::Slow)]).to_string());
        let revision = hex::encode(&digest[..6]);
        self.record_with(
            Pace::Fast,
            series::OBSERVED,
            &[(series::REVISION, &revision)],
            observed.group().or(vector(0.0)),
        );
        ([self.group(Pace::Fast), self.group(Pace::Slow)], revision)
    }

    fn group(&self, pace: Pace) -> Group {
        let mut rules: Vec<Rule> =
            self.rules.iter().filter(|(of, _)| *of == pace).map(|(_, rule)| rule.clone()).collect();
        rules.sort_by_key(|rule| rule.alert.is_some());
        let suffix = if pace == Pace::Fast { "fast" } else { "slow" };
        let name = [self.identity.namespace(), self.identity.name(), &self.objective.name, suffix].join("/");
        Group { name, interval: duration(pace.interval()), rules }
    }

    fn labels(&self) -> BTreeMap<String, String> {
        [(NAMESPACE, self.identity.namespace()), (TENANT_SLO, self.identity.name()), (OBJECTIVE, &self.objective.name)]
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into()
    }
}

/// Rounds away binary noise, so that 99.9% is printed as 0.999.
pub(crate) fn tidy(value: f64) -> f64 {
    (value * 1e12).round() / 1e12
}
