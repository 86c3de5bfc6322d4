//! The rules, run by promtool on simulated series.

mod burn;
mod counters;
mod downtime;
mod faults;
mod groups;
mod isolation;
mod latency;
mod maintenance;
mod native;
mod probes;
mod promtool;
mod refusals;
mod selectors;
mod servers;
mod shared;
mod utilization;
mod workloads;

use assay_crds::{tenant_slo::TenantSLO, validate, yaml};
use assay_rules::{Refusal, Rendered, Settings};
use clap::Parser;

const RATIO: &str = r#"ratio: {bad: 'requests_total{code="500"}', total: requests_total}"#;
const OK: &str = r#"requests_total{namespace="a", code="200"}"#;
const FAILED: &str = r#"requests_total{namespace="a", code="500"}"#;

const PAGED: &str = "max_over_time(ALERTS{alertstate='firing', page='true'}[2d])";
const SLI: &str = "tenant_slo:sli:ratio";
const BUDGET: &str = "tenant_slo:error_budget_remaining:ratio";
const COVERAGE: &str = "tenant_slo:window_coverage:ratio";

/// The TenantSLO `chat` in `namespace`, as the API server would admit it.
fn admit(namespace: &str, spec: &str) -> Result<TenantSLO, validate::Invalid> {
    let head = "apiVersion: gpuassay.dev/v1alpha1, kind: TenantSLO";
    let text = format!("{{{head}, metadata: {{name: chat, namespace: {namespace}, uid: u}}, spec: {spec}}}");
    validate::admit(yaml::read(text.as_bytes()).unwrap().remove(0))
}

/// A spec with the one objective `o`.
fn one(fields: &str) -> String {
    format!("{{objectives: [{{name: o, {fields}}}]}}")
}

fn render_in(namespace: &str, spec: &str, flags: &[&str]) -> Result<Rendered, Refusal> {
    let settings = Settings::parse_from([&["test"], flags].concat());
    assay_rules::render(&admit(namespace, spec).unwrap(), &settings, "2027-01-15T00:00:00Z".parse().unwrap())
}

fn render(spec: &str) -> Rendered {
    render_in("a", spec, &[]).unwrap()
}
