//! `vllm bench serve`: the table that it prints, or the JSON of `--save-result`.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{Findings, Invocation, Tool, Traits, documents, failed, has_any, pattern, unreadable};
use crate::{Better, Cause, Dimensions, Metric, Problem};

pub const TOOL: Tool = Tool {
    name: "vllm",
    detect: |text| has_any(text, &[TITLE, "\"request_throughput\"", "\"num_prompts\"", "Successful requests:"]),
    metrics: |_| figures().into_iter().map(|figure| figure.metric).collect(),
    read,
    traits: Traits { may_hide_hardware: true, ..Traits::NONE },
};

const TITLE: &str = " Benchmark Result =";
const KEYS: [&str; 3] = ["request_throughput", "num_prompts", "total_input_tokens"];

/// What is read beside the figures: each key of the JSON, with its label in the table.
const SETTINGS: [(&str, &str); 4] = [
    ("completed", "successful requests:"),
    ("failed", "failed requests:"),
    ("max_concurrency", "maximum request concurrency:"),
    ("request_rate", "request rate configured (rps):"),
];

/// As a command line has it, and as the tool prints its arguments.
static PROMPTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"num[-_]prompts[= ](\d+)"));
/// Among the arguments that the tool prints.
static MODEL: LazyLock<Regex> = LazyLock::new(|| pattern(r"[ (]model='([ -&(-~]+)'"));

struct Figure {
    metric: Metric,
    key: String,
    label: String,
}

fn figures() -> Vec<Figure> {
    let rates = [
        ("outputThroughput", "tokens/s", "output_throughput", "output token throughput (tok/s):"),
        ("totalThroughput", "tokens/s", "total_token_throughput", "total token throughput (tok/s):"),
        ("requestThroughput", "requests/s", "request_throughput", "request throughput (req/s):"),
        ("goodput", "requests/s", "request_goodput", "request goodput (req/s):"),
    ];
    let rates = rates.map(|(name, unit, key, label)| Figure {
        metric: Metric::new(name, unit, Better::Higher),
        key: key.to_owned(),
        label: label.to_owned(),
    });
    let times = [("FirstToken", "ttft"), ("PerToken", "tpot"), ("InterToken", "itl"), ("Request", "e2el")];
    let times = times.into_iter().flat_map(|(name, short)| {
        ["median", "p99"].map(|statistic| Figure {
            metric: Metric::new(&format!("{statistic}{name}Latency"), "ms", Better::Lower),
            key: format!("{statistic}_{short}_ms"),
            label: format!("{statistic} {short} (ms):"),
        })
    });
    rates.into_iter().chain(times).collect()
}

/// One benchmark's result, under the keys of the JSON.
struct Run {
    line: usize,
    values: BTreeMap<String, Value>,
}

fn read(text: &str, invocation: &Invocation, findings: &mut Findings) -> Result<(), Problem> {
    let figures = figures();
    let mut saved = Vec::new();
    let of_json = documents::each_with_any(&KEYS, text, |document| {
        saved.push(Run { line: document.line, values: document.parse()? });
        Ok(())
    });
    let mut printed = Vec::new();
    let of_tables = tables(text, invocation, &figures, &mut printed);
    // A script may print the saved result after the table of the same run.
    let [runs, others] = if saved.len() >= printed.len() { [saved, printed] } else { [printed, saved] };
    let end = runs.iter().fold(of_json.and(of_tables), |end, run| end.and(run.record(&figures, findings)));
    // It may be of another run after all.
    let mut losses = others.iter().filter_map(|run| run.check_none_is_lost(run.number("completed")?).err());
    end.and(losses.find(|problem| problem.cause == Cause::CommandFailed).map_or(Ok(()), Err))
}

fn tables(text: &str, invocation: &Invocation, figures: &[Figure], runs: &mut Vec<Run>) -> Result<(), Problem> {
    let prompts_in = |text: &str| PROMPTS.captures(text)?[1].parse::<u64>().ok();
    let mut prompts = prompts_in(&invocation.args.join(" "));
    let mut model: Option<Value> = None;
    let labels = SETTINGS.into_iter().chain(figures.iter().map(|figure| (&*figure.key, &*figure.label)));
    let labels: Vec<(&str, &str)> = labels.collect();
    let cut =
        |line, run: Run| unreadable(line, format!("the table that began on line {} has no closing line", run.line));
    let mut open: Option<Run> = None;
    for (content, line) in text.lines().zip(1..) {
        prompts = prompts_in(content).or(prompts);
        model = MODEL.captures(content).map(|found| crate::Label::from(&found[1]).to_string().into()).or(model);
        if content.contains(TITLE) {
            let known = [("num_prompts", prompts.map(Value::from)), ("model_id", model.clone())];
            let values = known.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
            open.replace(Run { line, values }).map_or(Ok(()), |earlier| Err(cut(line, earlier)))?;
        } else if content.contains("====================") {
            runs.extend(open.take());
        } else if let Some(run) = &mut open {
            // The label of the peak ends in that of the mean.
            let content = content.to_lowercase().replace("peak output", "peak");
            let Some((key, printed)) =
                labels.iter().find_map(|(key, label)| Some((key, content.split_once(label)?.1.trim())))
            else {
                continue;
            };
            let value = printed.parse().map_err(|_| unreadable(line, format!("{printed:?} is not a number")))?;
            run.values.insert((*key).to_owned(), Value::Number(value));
        } else if content.contains("Successful requests:") {
            return Err(unreadable(line, "the table has no title"));
        }
    }
    open.map_or(Ok(()), |run| Err(cut(text.lines().count(), run)))
}

impl Run {
    fn number(&self, key: &str) -> Option<f64> {
        self.values.get(key)?.as_f64()
    }

    fn record(&self, figures: &[Figure], findings: &mut Findings) -> Result<(), Problem> {
        let line = self.line;
        let required =
            |key| self.number(key).ok_or_else(|| unreadable(line, format!("the result has no number {key}")));
        let completed = required("completed")?;
        required("request_throughput")?;
        if let Some(model) = self.values.get("model_id").and_then(Value::as_str).map(Into::into) {
            let first = findings.workload.get_or_insert_with(|| crate::Label::clone(&model));
            if *first != model {
                return Err(unreadable(
                    line,
                    format!("it is of {model}, and an earlier result of {first}. Save each apart."),
                ));
            }
        }
        // Results under different loads are no repeats of each other.
        let load = [("concurrency", "max_concurrency"), ("rate", "request_rate")];
        let load = load.into_iter().filter_map(|(name, key)| Some(format!("{name} {}", self.number(key)?)));
        let variant = load.reduce(|both, next| format!("{both}, {next}")).map(Into::into);
        let dimensions = Dimensions { variant, ..Dimensions::default() };
        for Figure { metric, key, .. } in figures {
            // A time of 0 is of nothing, as between the tokens of answers that have one.
            let value = match self.values.get(key).filter(|value| !value.is_null()) {
                None => None,
                Some(_) => Some(required(key)?).filter(|value| *value != 0.0 || metric.better == Better::Higher),
            };
            value.map_or(Ok(()), |value| findings.add(line, metric, dimensions.clone(), None, value))?;
        }
        self.check_none_is_lost(completed)
    }

    fn check_none_is_lost(&self, completed: f64) -> Result<(), Problem> {
        let unmeasured = |cause| Err(Problem::new(Cause::NotMeasured, format!("line {}: {cause}", self.line)));
        let unanswered = self.number("num_prompts").map(|sent| sent - completed);
        match self.number("failed").or(unanswered) {
            Some(lost) if lost > 0.0 => {
                let sent = completed + lost;
                let cause = format!(
                    "{lost} of {sent} requests failed, and the latencies are only of the others. Look in the server's log."
                );
                Err(failed(self.line, cause))
            }
            _ if completed <= 0.0 => unmeasured("no request was completed."),
            Some(_) => Ok(()),
            None => unmeasured("the result does not say how many requests failed. Use the JSON of --save-result."),
        }
    }
}
