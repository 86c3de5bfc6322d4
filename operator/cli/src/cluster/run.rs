//! `run`: creates a BenchmarkRun from flags or a manifest, and waits for its verdict.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use assay_crds::{BenchmarkRun, benchmark_run::Toleration, names::has_only_label_characters, validate, yaml};
use kube::{ResourceExt, api::PostParams};
use serde_json::{Value, json};

use super::{
    follow::{Interrupts, follow},
    report, request,
};
use crate::{Answer, manifest, output};

const SUITES: [&str; 3] = ["Quick", "Standard", "BurnIn"];

/// Create a run, show its progress, and exit with its verdict
#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("targets").args(["nodes", "selector", "all_nodes"]))]
#[command(group = clap::ArgGroup::new("source").args(["nodes", "selector", "all_nodes", "filename"]).required(true).multiple(true))]
pub struct Args {
    /// The run's name; by default the manifest's, or a generated one
    name: Option<String>,
    /// A BenchmarkRun to start from, which the other flags override; - is standard input
    #[arg(short = 'f', long, value_name = "RUN.yaml")]
    filename: Option<PathBuf>,
    /// Measure these nodes
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    nodes: Vec<String>,
    /// Measure the nodes with these labels, such as 'pool=h100,zone in (a,b)'
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Measure every GPU node
    #[arg(long)]
    all_nodes: bool,
    /// The suite of benchmarks
    #[arg(long, ignore_case = true, value_parser = SUITES)]
    suite: Option<String>,
    /// Add a budget, such as 'gemm.throughput>=600 TFLOP/s' or 'submit.latency.P99<=50us'
    #[arg(long, value_name = "LIMIT", value_parser = budget)]
    budget: Vec<Value>,
    /// How many nodes are measured at a time: a count or a percentage
    #[arg(long, value_name = "SHARE")]
    max_concurrent: Option<String>,
    /// Leave out nodes whose GPUs are in use, rather than wait for them
    #[arg(long)]
    skip_busy: bool,
    /// Measure cordoned nodes too
    #[arg(long)]
    include_cordoned: bool,
    /// Tolerate a taint, such as sku=gpu:NoSchedule; may be repeated
    #[arg(long, value_name = "KEY[=VALUE][:EFFECT]")]
    toleration: Vec<Toleration>,
    /// The extended resource that stands for a GPU, such as amd.com/gpu
    #[arg(long, value_name = "NAME")]
    gpu_resource: Option<String>,
    /// Claim the GPUs from this DRA class
    #[arg(long, value_name = "NAME", conflicts_with = "gpu_resource")]
    device_class: Option<String>,
    /// Let the CPU stand in where there is no GPU
    #[arg(long)]
    allow_fallback: bool,
    /// Cancel the run on Ctrl-C or SIGTERM, rather than leave it going
    #[arg(long)]
    cancel_on_interrupt: bool,
    /// Print the manifest and create nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: output::Options,
    #[command(flatten)]
    cluster: super::Options,
}

pub async fn run(args: &Args) -> Result<Answer> {
    let object = args.object()?;
    let run: BenchmarkRun = validate::admit(object.clone()).context("the run is not valid")?;
    if let Some((own, flag)) = run.namespace().zip(args.cluster.namespace.as_ref()) {
        ensure!(own == *flag, "the manifest's namespace is {own}, and --namespace is {flag}");
    }
    if args.dry_run {
        return Ok(yaml::write(&object)?.into());
    }
    let connection = args.cluster.connect(run.namespace().as_deref()).await?;
    let mut interrupts = Interrupts::catch()?;
    let run = request(connection.runs().create(&PostParams::default(), &run)).await?;
    eprintln!("benchmarkrun/{} created in {}", run.name_any(), connection.namespace);
    let run = follow(&connection, run, &mut interrupts, args.cancel_on_interrupt).await?;
    Answer::of(&interrupts.may_stop(report::results(&connection, &run, None)).await?, &args.output)
}

impl Args {
    fn object(&self) -> Result<Value> {
        let blank = || Ok(json!({"apiVersion": "gpuassay.dev/v1alpha1", "kind": "BenchmarkRun"}));
        let mut object = self.filename.as_deref().map_or_else(blank, manifest::read_run)?;
        let old = object["metadata"].take();
        let name = self.name.as_ref().map(|name| json!(name));
        // What `kubectl get` adds would be refused, or would tie the new run to the old one's owner.
        let kept = ["name", "generateName", "namespace", "labels", "annotations"]
            .map(|field| (field, old.get(field).cloned()));
        let share =
            self.max_concurrent.as_ref().map(|share| share.parse::<u64>().map_or_else(|_| json!(share), Value::from));
        let selector = self.selector.as_deref().map(selector).transpose()?.or(self.all_nodes.then(|| json!({})));
        let budgets =
            object["spec"]["budgets"].as_array().into_iter().flatten().chain(&self.budget).cloned().collect::<Value>();
        let own = object["spec"]["nodes"]["tolerations"].as_array().into_iter().flatten().cloned();
        let tolerations: Value = own.chain(self.toleration.iter().map(|toleration| json!(toleration))).collect();
        let suite = SUITES.into_iter().find(|name| self.suite.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(name)));
        let namespace = self.cluster.namespace.clone().filter(|_| old.get("namespace").is_none());
        let unnamed = name.is_none() && old.get("name").or(old.get("generateName")).is_none();
        if let Some(nodes) = object
            .pointer_mut("/spec/nodes")
            .and_then(Value::as_object_mut)
            .filter(|_| selector.is_some() || !self.nodes.is_empty())
        {
            nodes.retain(|field, _| field != "names" && field != "selector");
        }
        // A class would go before the resource.
        if let Some(gpus) = object.pointer_mut("/spec/gpus").and_then(Value::as_object_mut)
            && self.gpu_resource.is_some()
        {
            gpus.remove("deviceClassName");
        }
        let changes = [
            ("metadata.name", name),
            ("metadata.generateName", unnamed.then(|| json!("run-"))),
            ("metadata.namespace", namespace.map(Value::from)),
            ("spec.nodes.names", (!self.nodes.is_empty()).then(|| json!(self.nodes))),
            ("spec.nodes.selector", selector),
            ("spec.nodes.maxConcurrent", share),
            ("spec.nodes.whenBusy", self.skip_busy.then(|| json!("Skip"))),
            ("spec.nodes.includeCordoned", self.include_cordoned.then_some(Value::Bool(true))),
            ("spec.nodes.tolerations", (!self.toleration.is_empty()).then_some(tolerations)),
            ("spec.gpus.resource", self.gpu_resource.clone().map(Value::from)),
            ("spec.gpus.deviceClassName", self.device_class.clone().map(Value::from)),
            ("spec.suite", suite.map(Value::from)),
            ("spec.budgets", (!self.budget.is_empty()).then_some(budgets)),
            ("spec.backendPolicy", self.allow_fallback.then(|| json!("AllowFallback"))),
        ];
        object["metadata"] = kept.into_iter().filter_map(|(field, value)| Some((field, value?))).collect();
        changes
            .into_iter()
            .filter_map(|(path, value)| Some((path, value?)))
            .try_for_each(|(path, value)| set(&mut object, path, value))?;
        Ok(object)
    }
}

fn set(object: &mut Value, path: &str, value: Value) -> Result<()> {
    let mut place = object;
    for field in path.split('.') {
        ensure!(place.is_object() || place.is_null(), "the manifest has no room for {path}: {place} is not an object");
        place = &mut place[field];
    }
    *place = value;
    Ok(())
}

/// `BENCHMARK.METRIC[.STATISTIC]>=LIMIT`, or with `<=`.
fn budget(text: &str) -> Result<Value> {
    let bound =
        [(">=", "min"), ("<=", "max")].into_iter().find_map(|(sign, field)| Some((field, text.split_once(sign)?)));
    let (field, (key, limit)) = bound.context("it needs >= or <=, in quotes so that the shell leaves them alone")?;
    match key.trim().split('.').collect::<Vec<&str>>()[..] {
        [benchmark, metric] => Ok(json!({"benchmark": benchmark, "metric": metric, field: limit.trim()})),
        [benchmark, metric, statistic] => {
            Ok(json!({"benchmark": benchmark, "metric": metric, "statistic": statistic, field: limit.trim()}))
        }
        _ => bail!("it must start with BENCHMARK.METRIC or BENCHMARK.METRIC.STATISTIC"),
    }
}

/// kubectl's syntax of a label selector. An empty one is refused: an unset shell variable must not mean every node.
fn selector(text: &str) -> Result<Value> {
    let mut depth = 0;
    let terms = text.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    let requirement = |term: &str| {
        let term = term.trim();
        let (key, rest) = term.split_at(term.find(['=', '!', ' ']).unwrap_or(term.len()));
        let single = |sign: &str| rest.trim().strip_prefix(sign).map(|value| vec![value.trim()]);
        let set = |word: &str| {
            let list = rest.trim().strip_prefix(word)?.trim().strip_prefix('(')?.strip_suffix(')')?;
            Some(list.split(',').map(str::trim).collect::<Vec<&str>>())
        };
        let (key, operator, values) =
            match (single("!=").or_else(|| set("notin")), single("==").or_else(|| single("=")).or_else(|| set("in"))) {
                (Some(values), _) => (key, "NotIn", values),
                (_, Some(values)) => (key, "In", values),
                _ => term
                    .strip_prefix('!')
                    .map_or((term, "Exists", Vec::new()), |key| (key.trim(), "DoesNotExist", Vec::new())),
            };
        ensure!(
            !key.is_empty() && values.iter().chain([&key]).all(|word| has_only_label_characters(word)),
            "{term:?} in --selector is not of the form k=v, k!=v, k in (v,w), k notin (v,w), k or !k"
        );
        Ok(if values.is_empty() {
            json!({"key": key, "operator": operator})
        } else {
            json!({"key": key, "operator": operator, "values": values})
        })
    };
    Ok(json!({"matchExpressions": terms.map(requirement).collect::<Result<Vec<Value>>>()?}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_of_kubectls_selectors() {
        let found = selector("a=1, b==2,c!=3,x.io/d in (4, 5),e notin (6),f,!g").unwrap();
        let shown = found["matchExpressions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| format!("{} {} {}", one["key"], one["operator"], one["values"]));
        let expected =
            "a In [1]; b In [2]; c NotIn [3]; x.io/d In [4,5]; e NotIn [6]; f Exists null; g DoesNotExist null";
        assert_eq!(shown.collect::<Vec<String>>().join("; ").replace('"', ""), expected);
        for text in ["", "a=1,", "=1", "a in (1", "a>1", "a b", "a=1=2"] {
            assert!(selector(text).is_err(), "{text}");
        }
    }
}
