//! Which raw series an objective may read: those of its namespace, or its own part of a shared source.

use std::str::FromStr;

use assay_crds::tenant_slo::Objective;

use crate::{
    Identity, Refusal, Settings,
    promql::{Selector, one_of},
    series::NAMESPACE,
    settings::{label_name, matcher},
};

type Labels = Vec<(String, String)>;

/// An exporter whose series are of many tenants.
#[derive(Clone, Debug)]
pub(crate) struct SharedSource {
    pub(crate) name: String,
    tenant_label: String,
    exporter: Labels,
}

impl FromStr for SharedSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let [name, tenant_label, exporter] = text.splitn(3, ':').collect::<Vec<&str>>()[..] else {
            return Err("write it as NAME:TENANT_LABEL:LABEL=VALUE".into());
        };
        let exporter = exporter.split(',').map(matcher).collect::<Result<Labels, String>>()?;
        if exporter.iter().any(|(label, _)| label == tenant_label) {
            return Err(format!("the label {tenant_label} cannot both name the tenant and identify the exporter"));
        }
        if tenant_label != NAMESPACE && exporter.iter().all(|(label, _)| label != NAMESPACE) {
            return Err(format!("add the exporter's {NAMESPACE}, or any tenant's pod could write another's series"));
        }
        Ok(Self { name: name.to_owned(), tenant_label: label_name(tenant_label)?, exporter })
    }
}

pub(crate) struct Scope {
    /// What every series that is read must have.
    pinned: Labels,
    /// What the `up` series of their targets have.
    targets: Labels,
    /// A label, and a regex for the values of it that are left out.
    except: Option<(String, String)>,
}

impl Scope {
    pub(crate) fn new(identity: &Identity, objective: &Objective, settings: &Settings) -> Result<Self, Refusal> {
        let tenant = |label: &str| (label.to_owned(), identity.namespace().to_owned());
        let grouping = objective.group_by.as_ref().filter(|grouping| !grouping.except.is_empty());
        let except = grouping.map(|grouping| (grouping.label.clone(), one_of(&grouping.except)));
        let Some(name) = &objective.source else {
            return Ok(Self { pinned: vec![tenant(NAMESPACE)], targets: vec![tenant(NAMESPACE)], except });
        };
        let Some(shared) = settings.shared_sources.iter().find(|shared| shared.name == *name) else {
            let names: Vec<&str> = settings.shared_sources.iter().map(|shared| shared.name.as_str()).collect();
            let cause = format!("{name:?} is not among the platform's shared sources [{}]", names.join(", "));
            return Err(Refusal::spec("source", cause));
        };
        let pinned = [&shared.exporter[..], &[tenant(&shared.tenant_label)]].concat();
        Ok(Self { pinned, targets: shared.exporter.clone(), except })
    }

    pub(crate) fn metric(&self, name: &str) -> Selector {
        self.without_excepted(Selector::metric(name).all_equal(&self.pinned))
    }

    /// The user's selector in `field`.
    pub(crate) fn parse(&self, field: &str, text: &str) -> Result<Selector, Refusal> {
        let parsed = Selector::parse(text, &self.pinned).map_err(|cause| Refusal::selector(field, cause))?;
        Ok(self.without_excepted(parsed))
    }

    /// Whether Prometheus's scrapes of the source's targets succeed.
    pub(crate) fn up(&self) -> Selector {
        Selector::metric("up").all_equal(&self.targets)
    }

    /// How many samples each of those targets gave.
    pub(crate) fn samples(&self) -> Selector {
        Selector::metric("scrape_samples_scraped").all_equal(&self.targets)
    }

    fn without_excepted(&self, series: Selector) -> Selector {
        self.except.iter().fold(series, |series, (label, values)| series.not_matching(label, values))
    }
}
