//! The figures of every objective at one moment.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use assay_crds::tenant_slo::{AlertName, GroupBy};
use assay_rules::series::*;
use serde::{Deserialize, de::IgnoredAny};

/// Of a revision or a bucket edge.
const MAX_LABEL_BYTES: usize = 64;
/// Of a group's name. The rest is cut off.
const MAX_GROUP_CHARACTERS: usize = 128;
/// A revision's series outlives it by five minutes at most.
const MAX_REVISIONS: usize = 16;

#[derive(Debug, Default, PartialEq)]
pub struct Snapshot {
    /// By namespace and name, then by objective.
    pub slos: HashMap<(String, String), BTreeMap<String, Figures>>,
    /// How long Prometheus keeps samples, if it says.
    pub retention: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    /// For each revision of the rules that is being evaluated, whether it sees its source.
    pub observed: BTreeMap<String, bool>,
    /// Of several groups, the least favourable of each figure.
    pub whole: Attained,
    /// By the group's name, which is empty without `groupBy`.
    pub groups: BTreeMap<String, Attained>,
    /// Some of the groups that are past the cap.
    pub left_out: BTreeSet<String>,
    /// How many are past it.
    pub left_out_count: u32,
    pub is_in_doubt: bool,
    pub is_in_maintenance: bool,
    /// The bucket edges around the threshold in seconds, while there is none at it.
    pub edges: Option<(String, String)>,
    pub alerts: BTreeSet<AlertName>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Attained {
    pub sli: Option<f64>,
    pub coverage: Option<f64>,
    pub undecided: Option<f64>,
}

#[derive(Deserialize)]
pub struct Sample {
    metric: HashMap<String, String>,
    value: (IgnoredAny, String),
}

impl Sample {
    /// Whether the rules of an objective that exists could have written it. A tenant's pods can export any series.
    pub fn is_of(&self, exists: &impl Fn(&str, &str, &str) -> bool) -> bool {
        let label = |name: &str| self.metric.get(name).map_or("", String::as_str);
        [REVISION, EDGE_BELOW, EDGE_ABOVE].iter().all(|name| label(name).len() <= MAX_LABEL_BYTES)
            && exists(label(NAMESPACE), label(TENANT_SLO), label(OBJECTIVE))
    }
}

pub fn queries() -> [String; 2] {
    let figures = [SLI, COVERAGE, UNDECIDED, EDGES, OBSERVED, DOUBT, LEFT_OUT, MAINTENANCE].join("|");
    // Without the labels that tenants put on their alerts, which can be kilobytes.
    let firing = format!(r#"ALERTS{{alertstate="firing", {TENANT_SLO}!=""}}"#);
    [
        format!(r#"{{__name__=~"{figures}"}}"#),
        format!("max by ({NAMESPACE}, {TENANT_SLO}, {OBJECTIVE}, alertname) ({firing})"),
    ]
}

/// Reads `15d`, `10d or 50GiB` or `50GiB`.
pub fn retention(text: &str) -> Option<Duration> {
    promql_parser::util::parse_duration(text.split(" or ").next()?).ok()
}

impl Snapshot {
    pub fn new(samples: impl Iterator<Item = Sample>, retention: Option<Duration>) -> Self {
        let mut snapshot = Self { slos: HashMap::new(), retention };
        for Sample { metric: mut labels, value } in samples {
            let mut take = |name: &str| labels.remove(name).unwrap_or_default();
            let objectives = snapshot.slos.entry((take(NAMESPACE), take(TENANT_SLO))).or_default();
            // One odd sample must not hide the others.
            if let Some(value) = value.1.parse::<f64>().ok().filter(|value| value.is_finite()) {
                objectives.entry(take(OBJECTIVE)).or_default().add(value, take);
            }
        }
        snapshot
    }
}

impl Attained {
    /// Where two rulers disagree, the less favourable figure stands.
    fn add(&mut self, name: &str, value: f64) {
        let (figure, worse): (_, fn(f64, f64) -> f64) = match name {
            SLI => (&mut self.sli, f64::min),
            COVERAGE => (&mut self.coverage, f64::min),
            _ => (&mut self.undecided, f64::max),
        };
        *figure = Some(figure.map_or(value, |other| worse(other, value)));
    }
}

impl Figures {
    fn add(&mut self, value: f64, mut label: impl FnMut(&str) -> String) {
        let group: String = label(GROUP).chars().take(MAX_GROUP_CHARACTERS).collect();
        match label("__name__").as_str() {
            name @ (SLI | COVERAGE | UNDECIDED) => {
                self.whole.add(name, value);
                if self.groups.len() < GroupBy::MAX_GROUPS || self.groups.contains_key(&group) {
                    self.groups.entry(group).or_default().add(name, value);
                }
            }
            LEFT_OUT if self.left_out.len() >= GroupBy::MAX_GROUPS => {}
            LEFT_OUT => {
                self.left_out.insert(group);
                self.left_out_count = value as u32;
            }
            DOUBT => self.is_in_doubt = true,
            MAINTENANCE => self.is_in_maintenance |= value > 0.0,
            EDGES => self.edges = Some((label(EDGE_BELOW), label(EDGE_ABOVE))),
            OBSERVED if self.observed.len() >= MAX_REVISIONS => {}
            OBSERVED => *self.observed.entry(label(REVISION)).or_insert(true) &= value > 0.0,
            _ => self.alerts.extend(serde_json::from_value::<AlertName>(label("alertname").into()).ok()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn retention_is_its_time_limit() {
        let days = ["15d", "10d or 50GiB", "1y", "2w1d", "15d or 80%", "50GiB", ""]
            .map(|text| Some(retention(text)?.as_secs() / 86_400));
        assert_eq!(days, [Some(15), Some(10), Some(365), Some(15), Some(15), None, None]);
    }

    #[test]
    fn odd_samples_are_left_out_and_the_worse_of_two_stands() {
        let sample = |(name, alert, value): (&str, &str, &str)| {
            let labels =
                json!({"__name__": name, "namespace": "a", "tenant_slo": "s", "objective": "o", "alertname": alert});
            serde_json::from_value(json!({"metric": labels, "value": [1.5, value]})).unwrap()
        };
        let samples = [
            (SLI, "", "0.9"),
            (SLI, "", "0.95"),
            (COVERAGE, "", "NaN"),
            ("ALERTS", "TenantSLONoData", "1"),
            ("ALERTS", "SomebodyElses", "1"),
        ];
        let snapshot = Snapshot::new(samples.into_iter().map(sample), None);
        let whole = Attained { sli: Some(0.9), ..Attained::default() };
        let groups = [(String::new(), whole)].into();
        let expected = Figures { whole, groups, alerts: [AlertName::NoData].into(), ..Figures::default() };
        assert_eq!(snapshot.slos[&("a".into(), "s".into())]["o"], expected);
    }
}
