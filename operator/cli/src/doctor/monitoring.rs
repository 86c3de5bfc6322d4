//! Whether a Prometheus would load a TenantSLO's rules, and scrapes the operator.

use std::collections::BTreeMap;

use assay_crds::{
    benchmark_run::{LabelOperator, LabelSelector},
    names,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    finding::{Finding, Level},
    operator::Operator,
    read::Cluster,
};

type Labels = BTreeMap<String, String>;

/// An object that a Prometheus must select.
struct Selected<'a> {
    check: &'static str,
    what: String,
    /// How its two selectors' names start.
    field: &'static str,
    namespace: &'a str,
    labels: Labels,
    /// The chart's value that holds its labels.
    value: &'static str,
}

pub fn check(cluster: &Cluster, operator: &Operator<'_>, namespace: &str) -> Vec<Finding> {
    let kinds = match &cluster.optional_kinds {
        Ok(kinds) => kinds,
        Err(cause) => return vec![Finding::unchecked("rules", "whether the cluster has PrometheusRules", cause)],
    };
    if !kinds.iter().any(|kind| kind == "prometheusrules") {
        let message = "the cluster has no PrometheusRules, so a TenantSLO cannot alert. Runs work without them.";
        return vec![Level::Warning.of("rules", message).fix("Install the Prometheus Operator.")];
    }
    let prometheuses = match &cluster.prometheuses {
        Ok(all) if all.is_empty() => {
            let message =
                "there is no Prometheus object. Something else must load PrometheusRules, and scrape the operator.";
            return vec![Level::Warning.of("rules", message)];
        }
        Ok(all) => all,
        Err(cause) => return vec![Finding::unchecked("rules", "what Prometheus selects and scrapes", cause)],
    };
    if operator.deployment.is_none() && cluster.deployments.is_err() {
        return vec![Finding::unchecked(
            "rules",
            "what Prometheus selects and scrapes",
            "the operator's settings are not known",
        )];
    }
    let chosen = operator.flag("rule-label").filter_map(|label| label.split_once('='));
    let labels = chosen.chain([names::MANAGED_BY, (assay_rules::TENANT_LABEL, namespace)]);
    let rules = Selected {
        check: "rules",
        what: format!("the rules of TenantSLOs in {namespace}"),
        field: "rule",
        namespace: operator.flag("rule-namespace").next().unwrap_or(namespace),
        labels: labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        value: "prometheusRules",
    };
    vec![rules.by(prometheuses, cluster), scraping(cluster, operator, prometheuses)]
}

fn scraping(cluster: &Cluster, operator: &Operator<'_>, prometheuses: &[Value]) -> Finding {
    let monitor = match &cluster.service_monitors {
        Ok(all) => all.first(),
        Err(cause) => return Finding::unchecked("scraping", "the operator's ServiceMonitor", cause),
    };
    let Some(monitor) = monitor else {
        let message = "the operator has no ServiceMonitor. Unless it is scraped another way, objectives on workloads and nodes have no data.";
        return Level::Warning.of("scraping", message).values(json!({"serviceMonitor": {"enabled": true}}));
    };
    let own = operator.deployment.and_then(ResourceExt::namespace).unwrap_or_default();
    let monitor = Selected {
        check: "scraping",
        what: "the operator's ServiceMonitor".to_owned(),
        field: "serviceMonitor",
        namespace: monitor["metadata"]["namespace"].as_str().unwrap_or(&own),
        labels: labels_of(monitor),
        value: "serviceMonitor",
    };
    monitor.by(prometheuses, cluster)
}

impl Selected<'_> {
    /// The best that any of them says, and of those that say no, one that a value of the chart would persuade.
    fn by(&self, prometheuses: &[Value], cluster: &Cluster) -> Finding {
        let each = prometheuses.iter().map(|prometheus| self.by_one(prometheus, cluster));
        let best = each.max_by_key(|finding| (finding.level, finding.values.is_some()));
        best.unwrap_or_else(|| Level::Problem.of(self.check, "there is no Prometheus."))
    }

    /// An absent selector of objects selects none, and one of namespaces the Prometheus's own.
    fn by_one(&self, prometheus: &Value, cluster: &Cluster) -> Finding {
        let Self { check, what, field, namespace, .. } = self;
        let own = prometheus["metadata"]["namespace"].as_str().unwrap_or_default();
        let name = format!("the Prometheus {own}/{}", prometheus["metadata"]["name"].as_str().unwrap_or_default());
        let selector = |name: &str| {
            serde_json::from_value::<LabelSelector>(prometheus["spec"][format!("{field}{name}")].clone()).ok()
        };
        let problem = |cause: String| Level::Problem.of(check, format!("{name} does not select {what}: {cause}."));
        match selector("NamespaceSelector") {
            None if own != *namespace => {
                return problem(format!("it looks only in {own}")).fix(format!("Set its {field}NamespaceSelector."));
            }
            Some(wanted) if wanted != LabelSelector::default() => {
                let all = match &cluster.namespaces {
                    Ok(all) => all,
                    Err(cause) => return Finding::unchecked(check, "the labels of namespaces", cause),
                };
                let labels =
                    all.iter().find(|it| it["metadata"]["name"] == *namespace).map(labels_of).unwrap_or_default();
                if !matches(&wanted, &labels) {
                    let finding = problem(format!("its {field}NamespaceSelector leaves out {namespace}"));
                    let Some(needed) = lacking(&wanted, &labels) else { return finding.fix("Change that selector.") };
                    let needed: Vec<String> = needed.iter().map(|(key, value)| format!("{key}={value}")).collect();
                    return finding
                        .command(format!("kubectl label namespace {namespace} --overwrite {}", needed.join(" ")));
                }
            }
            _ => {}
        }
        match selector("Selector") {
            Some(wanted) if matches(&wanted, &self.labels) => Level::Ok.of(check, format!("{name} selects {what}.")),
            wanted => {
                let finding = problem(format!("its {field}Selector does not match"));
                match wanted.and_then(|wanted| lacking(&wanted, &self.labels)) {
                    Some(needed) => finding.values(json!({self.value: {"labels": needed}})),
                    None => finding.fix("Change that selector."),
                }
            }
        }
    }
}

fn labels_of(object: &Value) -> Labels {
    serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default()
}

fn matches(selector: &LabelSelector, labels: &Labels) -> bool {
    selector.matches(|key| labels.get(key).map(String::as_str))
}

/// The labels to add so that the selector matches, if any would do it. Kubernetes sets a namespace's name itself.
fn lacking(selector: &LabelSelector, labels: &Labels) -> Option<Labels> {
    let asked = selector.match_expressions.iter().filter_map(|it| match it.operator {
        LabelOperator::In if !labels.get(&it.key).is_some_and(|own| it.values.contains(own)) => {
            Some((it.key.clone(), it.values.first()?.clone()))
        }
        LabelOperator::Exists if !labels.contains_key(&it.key) => Some((it.key.clone(), "true".to_owned())),
        _ => None,
    });
    let is_new =
        |(key, value): &(String, String)| labels.get(key) != Some(value) && key != "kubernetes.io/metadata.name";
    let needed: Labels = selector.match_labels.clone().into_iter().chain(asked).filter(is_new).collect();
    matches(selector, &labels.clone().into_iter().chain(needed.clone()).collect()).then_some(needed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discovery_that_failed_is_not_taken_for_a_cluster_with_no_rules() {
        let levels = |optional_kinds| {
            let cluster = Cluster { optional_kinds, ..Cluster::default() };
            Vec::from_iter(check(&cluster, &Operator::of(&cluster, "a"), "a").iter().map(|finding| finding.level))
        };
        assert_eq!(levels(Ok(Vec::new())), [Level::Warning]);
        assert_eq!(levels(Err("timed out".into())), [Level::Unchecked]);
    }
}
