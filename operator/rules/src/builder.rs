//! Collects one objective's rules into its three groups.
//!
//! Expressions aggregate every label but the group's away, and each rule sets the identity again, so labels that a
//! ruler adds, or that change in mid-window, never split a series.

use std::{collections::BTreeMap, time::Duration};

use assay_crds::tenant_slo::Objective;
use sha2::{Digest, Sha256};

use crate::{
    Group, Identity, Rule, Settings,
    promql::{Expr, Selector, duration, number, vector},
    routing::{Alert, Routing},
    scope::Scope,
    series::{self, GROUP, MAINTENANCE, MEMBER, NAMESPACE, OBJECTIVE, TENANT_SLO},
};

/// The range over which raw series are read.
pub(crate) const BASE: Duration = Duration::from_mins(5);

/// Which group a rule is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pace {
    Fast,
    Slow,
    /// For what ranges over days, which is most of the cost.
    Long,
}

impl Pace {
    const ALL: [Self; 3] = [Self::Fast, Self::Slow, Self::Long];

    /// The pace of a rule that ranges over `window`.
    pub(crate) fn of(window: Duration) -> Self {
        match window {
            _ if window <= Duration::from_hours(1) => Self::Fast,
            _ if window <= Duration::from_hours(6) => Self::Slow,
            _ => Self::Long,
        }
    }

    /// The two that sample events divide [`BASE`], so every event weighs the same. All are inside Prometheus's lookback.
    pub(crate) fn interval(self) -> Duration {
        Duration::from_secs([30, 150, 240][self as usize])
    }
}

pub(crate) struct Builder<'a> {
    pub(crate) identity: &'a Identity,
    pub(crate) objective: &'a Objective,
    pub(crate) settings: &'a Settings,
    pub(crate) routing: Routing,
    pub(crate) scope: Scope,
    has_maintenance: bool,
    rules: Vec<(Pace, Rule)>,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(
        identity: &'a Identity,
        objective: &'a Objective,
        settings: &'a Settings,
        routing: Routing,
        scope: Scope,
    ) -> Self {
        Self { identity, objective, settings, routing, scope, has_maintenance: false, rules: Vec::new() }
    }

    pub(crate) fn window(&self) -> Duration {
        self.objective.window.get()
    }

    /// The share of events that may be bad.
    pub(crate) fn budget(&self) -> f64 {
        tidy(self.objective.budget())
    }

    /// How the objective is named to a person, as a template.
    pub(crate) fn title(&self) -> String {
        let group = self
            .objective
            .group_by
            .as_ref()
            .map(|_| format!("{{{{ with $labels.{GROUP} }}}} ({{{{ . }}}}){{{{ end }}}}"));
        format!(
            "{}/{} {}{}",
            self.identity.namespace(),
            self.identity.name(),
            self.objective.name,
            group.unwrap_or_default()
        )
    }

    /// A metric that the operator exports about the tenant.
    pub(crate) fn operators(&self, metric: &'static str) -> Selector {
        let exported = Selector::metric(metric).equal(NAMESPACE, &self.settings.operator_namespace);
        exported.equal(series::workloads::TENANT, self.identity.namespace())
    }

    /// A series that this objective records.
    pub(crate) fn recorded(&self, name: &'static str) -> Selector {
        let identity = Selector::metric(name).equal(NAMESPACE, self.identity.namespace());
        identity.equal(TENANT_SLO, self.identity.name()).equal(OBJECTIVE, &self.objective.name)
    }

    /// The labels that tell the objective's groups apart: one, or none.
    pub(crate) fn groups(&self) -> &'static [&'static str] {
        if self.objective.group_by.is_some() { &[GROUP] } else { &[] }
    }

    /// The latest value of a series that this objective records, for each group.
    pub(crate) fn latest(&self, name: &'static str) -> Expr {
        self.recorded(name).now().max().by(self.groups())
    }

    /// Raw series, each labelled with its group.
    pub(crate) fn labelled(&self, raw: Expr) -> Expr {
        self.objective.group_by.iter().fold(raw, |raw, grouping| raw.copy_label(&grouping.label, GROUP))
    }

    /// The sum of raw series, for each group.
    pub(crate) fn total(&self, raw: Expr) -> Expr {
        self.labelled(raw).sum().by(self.groups())
    }

    /// 1 for each group that has any of the raw series.
    pub(crate) fn exists(&self, raw: Expr) -> Expr {
        self.labelled(raw).group().by(self.groups())
    }

    /// 0 for each group that is measured.
    pub(crate) fn zero(&self) -> Expr {
        if self.objective.group_by.is_some() { self.latest(MEMBER) * 0.0 } else { vector(0.0) }
    }

    /// Leaves out the groups that are not measured.
    pub(crate) fn admitted(&self, each: Expr) -> Expr {
        if self.objective.group_by.is_some() { each.and(self.latest(MEMBER)) } else { each }
    }

    /// Must come before any rule that [`Self::outside_maintenance`] or an alert is in.
    pub(crate) fn declare_maintenance(&mut self, is_open: Expr) {
        self.record(Pace::Fast, MAINTENANCE, is_open);
        self.has_maintenance = true;
    }

    /// 0 during maintenance: observed, but with no weight in any window.
    pub(crate) fn outside_maintenance(&self, each: Expr) -> Expr {
        if !self.has_maintenance {
            return each;
        }
        (each * (number(1.0) - self.recorded(MAINTENANCE).now().max())).group_left(&[], &[])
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

    pub(crate) fn alert(&mut self, pace: Pace, mut alert: Alert) {
        // Alerts on windows of days still fire during it.
        if self.has_maintenance && pace != Pace::Long {
            alert.expr = alert.expr.unless(self.recorded(MAINTENANCE).now().equals(1.0)).on(&[]);
        }
        if let Some(mut rule) = self.routing.apply(alert, self.settings) {
            rule.labels.extend(self.labels());
            self.rules.push((pace, rule));
        }
    }

    /// The groups and their revision. `observed` has a sample while the source is being measured.
    pub(crate) fn finish(mut self, observed: Expr) -> ([Group; 3], String) {
        let revision =
            digest(&serde_json::json!([Pace::ALL.map(|pace| self.group(pace)), observed.to_string()]).to_string());
        let observed = observed.group().or(vector(0.0));
        self.record_with(Pace::Fast, series::OBSERVED, &[(series::REVISION, &revision)], observed);
        (Pace::ALL.map(|pace| self.group(pace)), revision)
    }

    fn group(&self, pace: Pace) -> Group {
        let mut rules: Vec<Rule> =
            self.rules.iter().filter(|(of, _)| *of == pace).map(|(_, rule)| rule.clone()).collect();
        rules.sort_by_key(|rule| rule.alert.is_some());
        let suffix = ["fast", "slow", "long"][pace as usize];
        let name = [self.identity.namespace(), self.identity.name(), &self.objective.name, suffix].join("/");
        Group { name, interval: duration(pace.interval()), rules }
    }

    fn labels(&self) -> BTreeMap<String, String> {
        [(NAMESPACE, self.identity.namespace()), (TENANT_SLO, self.identity.name()), (OBJECTIVE, &self.objective.name)]
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into()
    }
}

pub(crate) fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}

/// Rounds away binary noise, so that 99.9% is printed as 0.999.
pub(crate) fn tidy(value: f64) -> f64 {
    (value * 1e12).round() / 1e12
}
