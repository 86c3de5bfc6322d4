//! Writes a promtool unit test, and runs it on Prometheus 2 and 3, or with `ASSAY_QUICK` on 3 alone and with
//! only the rules that it reads.
//! Times are minutes, and series have a sample each minute.

use std::{env, fs, path::PathBuf, process::Command};

use assay_rules::{Group, Rendered, Rule};
use serde_json::{Value, json};

pub const HOUR: u32 = 60;
pub const DAY: u32 = 24 * HOUR;
/// A stretch in which a series does not exist.
pub const GONE: f64 = f64::NAN;

/// Stretches of time: for how many minutes, and a counter's increase a minute or a gauge's value.
pub type Stretches<'a> = &'a [(u32, f64)];

#[must_use = "nothing is checked until `run`"]
pub struct Simulation {
    groups: Vec<Group>,
    step: u32,
    scrape_seconds: u32,
    is_native: bool,
    series: Vec<Value>,
    queries: Vec<Value>,
    alerts: Vec<Value>,
}

impl Simulation {
    /// The objective with these fields, in the namespace `a`.
    pub fn of(fields: &str) -> Self {
        Self::of_all([crate::render(&crate::one(fields))])
    }

    pub fn of_all(rendered: impl IntoIterator<Item = Rendered>) -> Self {
        let groups = rendered.into_iter().flat_map(|rendered| rendered.rule.spec.groups).collect();
        Self {
            groups,
            step: 1,
            scrape_seconds: 60,
            is_native: false,
            series: Vec::new(),
            queries: Vec::new(),
            alerts: Vec::new(),
        }
    }

    /// promtool evaluates every group at one interval. Five minutes is the longest that loses no event.
    pub fn every(self, step: u32) -> Self {
        Self { step, ..self }
    }

    /// Stretches then count scrapes in place of minutes.
    pub fn scraped_every(self, scrape_seconds: u32) -> Self {
        Self { scrape_seconds, ..self }
    }

    /// promtool's clock starts in 1970, so the rules are told the time with an offset.
    pub fn starting(mut self, moment: &str) -> Self {
        let shifted = format!("(time() + {})", moment.parse::<jiff::Timestamp>().unwrap().as_second());
        for rule in self.groups.iter_mut().flat_map(|group| &mut group.rules) {
            rule.expr = rule.expr.replace("time()", &shifted);
        }
        self
    }

    pub fn counter(self, series: &str, stretches: Stretches) -> Self {
        self.counter_from(0.0, series, stretches)
    }

    pub fn counter_from(self, mut value: f64, series: &str, stretches: Stretches) -> Self {
        let first = if stretches[0].1.is_nan() { GONE } else { value };
        let later = minutes(stretches).map(|increase| {
            value += if increase.is_nan() { 0.0 } else { increase };
            value + increase * 0.0
        });
        self.samples(series, std::iter::once(first).chain(later))
    }

    pub fn gauge(self, series: &str, stretches: Stretches) -> Self {
        self.samples(series, std::iter::once(stretches[0].1).chain(minutes(stretches)))
    }

    /// A series in promtool's own notation.
    pub fn written(mut self, series: &str, values: &str) -> Self {
        self.series.push(json!({"series": series, "values": values}));
        self
    }

    /// A native histogram in promtool's notation, which only version 3 reads. `each_minute` is what it gains.
    pub fn native(mut self, series: &str, each_minute: &str, minutes: u32) -> Self {
        self.series.push(
            json!({"series": series, "values": format!("{{{{{each_minute}}}}}+{{{{{each_minute}}}}}x{minutes}")}),
        );
        Self { is_native: true, ..self }
    }

    /// Series that end with no mark, as when nothing is scraped any more.
    pub fn unmarked(mut self) -> Self {
        for series in &mut self.series {
            series["values"] = series["values"].as_str().unwrap().replace("stale", "_").into();
        }
        self
    }

    /// Prometheus itself is away from one minute to another, and records nothing.
    pub fn away(mut self, from: u32, to: u32) -> Self {
        for rule in self.groups.iter_mut().flat_map(|group| &mut group.rules) {
            rule.expr = format!("({}) unless on() vector(time()) > {} < {}", rule.expr, from * 60, to * 60);
        }
        self
    }

    fn samples(mut self, series: &str, values: impl Iterator<Item = f64>) -> Self {
        let mut present = false;
        let word = |value: f64| match (std::mem::replace(&mut present, !value.is_nan()), value.is_nan()) {
            (_, false) => value.to_string(),
            (true, true) => "stale".into(),
            (false, true) => "_".into(),
        };
        self.series.push(json!({"series": series, "values": values.map(word).collect::<Vec<String>>().join(" ")}));
        self
    }

    /// Exactly these alerts fire, named without their `TenantSLO`.
    pub fn firing(self, at: u32, alerts: &[&str]) -> Self {
        let samples =
            alerts.iter().map(|name| json!({"labels": format!(r#"{{alertname="TenantSLO{name}"}}"#), "value": 1}));
        self.query(at, r#"count by (alertname) (ALERTS{alertstate="firing"})"#, samples.collect())
    }

    /// `expr` has one sample, which rounds to `value` at as many decimals as that is written with.
    pub fn reads(self, at: u32, expr: &str, value: &str) -> Self {
        let decimals = value.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let rounded = format!("round(vector(scalar({expr})), 1e-{decimals}) + 0");
        self.query(at, &rounded, vec![json!({"labels": "{}", "value": value.parse::<f64>().unwrap()})])
    }

    /// `expr` has one sample, from `least` to `most`.
    pub fn within(self, at: u32, expr: &str, least: f64, most: f64) -> Self {
        // Outside the range, the failure shows the value.
        let judged = format!("(vector(scalar({expr})) >= {least} <= {most}) * 0 - 1 or vector(scalar({expr}))");
        self.query(at, &judged, vec![json!({"labels": "{}", "value": -1})])
    }

    pub fn nothing(self, at: u32, expr: &str) -> Self {
        self.query(at, expr, Vec::new())
    }

    fn query(mut self, at: u32, expr: &str, samples: Vec<Value>) -> Self {
        self.queries.push(json!({"eval_time": format!("{at}m"), "expr": expr, "exp_samples": samples}));
        self
    }

    /// The alert fires once, with the identity labels and exactly these others. Annotations not given are the rule's own.
    pub fn alert(mut self, at: u32, name: &str, mut labels: Value, annotations: Value) -> Self {
        let name = format!("TenantSLO{name}");
        let rule = self.groups.iter().flat_map(|group| &group.rules).find(|rule| rule.alert.as_ref() == Some(&name));
        let mut expected = json!(rule.unwrap().annotations);
        expected.as_object_mut().unwrap().extend(annotations.as_object().unwrap().clone());
        (labels["namespace"], labels["tenant_slo"], labels["objective"]) = (json!("a"), json!("chat"), json!("o"));
        let alerts = json!([{"exp_labels": labels, "exp_annotations": expected}]);
        self.alerts.push(json!({"eval_time": format!("{at}m"), "alertname": name, "exp_alerts": alerts}));
        self
    }

    #[track_caller]
    pub fn run(mut self) {
        let is_quick = env::var_os("ASSAY_QUICK").is_some();
        if is_quick {
            let queries = self.queries.iter().map(|query| &query["expr"]);
            let asked = queries.chain(self.alerts.iter().map(|alert| &alert["alertname"]));
            keep_what_is_read(&mut self.groups, asked.filter_map(Value::as_str));
        }
        let folder = tempfile::tempdir().unwrap();
        let test = json!({
            "rule_files": ["rules.json"],
            "evaluation_interval": format!("{}m", self.step),
            "group_eval_order": self.groups.iter().map(|group| &group.name).collect::<Vec<_>>(),
            "tests": [{"interval": format!("{}s", self.scrape_seconds), "input_series": self.series, "promql_expr_test": self.queries, "alert_rule_test": self.alerts}],
        });
        fs::write(folder.path().join("rules.json"), json!({"groups": self.groups}).to_string()).unwrap();
        fs::write(folder.path().join("test.json"), test.to_string()).unwrap();
        let runs_second = !self.is_native && !is_quick;
        for program in [Some(third()), runs_second.then(|| "promtool".into())].into_iter().flatten() {
            let mut promtool = Command::new(&program);
            promtool.args(self.is_native.then_some("--enable-feature=native-histograms"));
            // Each step allocates a little, and with the default setting half of the time goes to collecting it.
            promtool.args(["test", "rules", "test.json"]).env("GOGC", "400").current_dir(&folder);
            let output = promtool.output().expect("promtool must be installed: run `make tools`");
            let said = [output.stdout, output.stderr].concat();
            assert!(output.status.success(), "{}: {}", program.display(), String::from_utf8_lossy(&said));
        }
    }
}

/// Drops each rule that none of these expressions can read, even through other rules. In doubt it stays.
fn keep_what_is_read<'a>(groups: &mut [Group], expressions: impl Iterator<Item = &'a str>) {
    let mut unread: Vec<Rule> = groups.iter().flat_map(|group| group.rules.clone()).collect();
    let mut readers: Vec<String> = expressions.map(str::to_owned).collect();
    while let Some(expr) = readers.pop() {
        let reads_any_alert = expr.replace("ALERTS{alertname='", "").contains("ALERTS");
        let is_read = |rule: &mut Rule| {
            let is_named = rule.record.iter().chain(&rule.alert).any(|name| expr.contains(name));
            is_named || expr.contains("__name__") || (reads_any_alert && rule.alert.is_some())
        };
        readers.extend(unread.extract_if(.., is_read).map(|rule| rule.expr));
    }
    groups.iter_mut().for_each(|group| group.rules.retain(|rule| !unread.contains(rule)));
}

/// Where `e2e/install-newer.sh` puts promtool 3.
fn third() -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty()).map(PathBuf::from);
    cache.unwrap_or_else(|| env::home_dir().unwrap().join(".cache")).join("gpu-assay/newer/promtool")
}

fn minutes(stretches: Stretches<'_>) -> impl Iterator<Item = f64> {
    stretches.iter().flat_map(|&(minutes, value)| std::iter::repeat_n(value, minutes as usize))
}
