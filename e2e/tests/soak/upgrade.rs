//! The upgrade from 0.1.0, as `e2e/install-released.sh` builds it, in the middle of its work.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use assay_crds::{
    node_verdict::VERDICT_KEY,
    outcome::{Reason, Verdict},
};
use assay_e2e::{
    Image, Monitoring, Needs, Node, OPERATOR_NAMESPACE, RELEASE, Run, Test, binary, installed,
    objects::{lost, merge, object},
    rate::*,
    repository,
    runs::*,
    stand_in,
};
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node as NodeObject;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

const RELEASED: &str = "released/0.1.0";
const BUDGET: &str = "tenant_slo:error_budget_remaining:ratio";
const COVERAGE: &str = "tenant_slo:window_coverage:ratio";

fn helm(test: &Test, arguments: &[&str], values: &Value) -> Result<String> {
    let mut helm = test.cluster.command("helm");
    helm.args(arguments).args(["--namespace", OPERATOR_NAMESPACE, "--wait", "--timeout=3m", "--values=-"]);
    helm.run_with(&values.to_string())
}

fn install_the_release(test: &Test) -> Result<()> {
    test.cluster.uninstall_chart()?;
    test.cluster.kubectl(&["delete", "-f", &repository().join("crds").to_string_lossy()])?;
    for (image, program) in [("operator", "assay-operator"), ("bench-agent", "bench-agent")] {
        let built = installed(RELEASED).join(program);
        ensure!(built.exists(), "0.1.0 is not built; `make soak` builds it");
        let path = format!("/usr/local/bin/{program}");
        let image = Image::new(&format!("localhost/gpu-assay/{image}:0.1.0"))?.program(&built, &path)?;
        test.cluster.import(&image.entrypoint(&[&path]).env("LD_LIBRARY_PATH", "/usr/local/nvidia/lib64"))?;
    }
    let source = installed(RELEASED).join("source");
    let chart = source.join("charts/gpu-assay");
    let local_values = format!("--values={}", source.join("e2e/manifests/values.yaml").display());
    let values = json!({"nodeActions": {"enabled": true, "taint": true}, "alerts": {"enabled": true}});
    helm(test, &["install", RELEASE, &chart.to_string_lossy(), &local_values], &values).map(drop)
}

/// By those steps of the changelog that apply here, and no others.
fn upgrade(test: &Test) -> Result<()> {
    let changelog = std::fs::read_to_string(repository().join("CHANGELOG.md"))?;
    ensure!(changelog.contains("use `--reset-then-reuse-values`") && changelog.contains("in `slo.allowedAlertLabels`"));
    let chart = repository().join("charts/gpu-assay");
    let arguments = ["upgrade", RELEASE, &chart.to_string_lossy(), "--reset-then-reuse-values"];
    helm(test, &arguments, &json!({"slo": {"allowedAlertLabels": ["team"]}})).map(drop)
}

fn check(test: &Test, node: &Node, changes: Value) -> Value {
    let budgets = json!([{"benchmark": "gemm", "metric": "throughput", "min": "600 TFLOP/s"}]);
    let mut spec = short(
        test,
        on(
            node.name,
            json!({"backendPolicy": null, "benchmarks": [rate_benchmark("gemm", RATE_IMAGE)], "budgets": budgets, "recordNodeVerdict": true}),
        ),
    );
    merge(&mut spec, changes);
    spec
}

/// Tells the schedule that it has missed a time so many minutes ago, and gives the name of the run that makes up for it.
fn make_up_a_night(test: &Test, minutes: i64) -> Result<String> {
    let due = Timestamp::now() - SignedDuration::from_mins(minutes);
    let patch = |more: &[&str], patch: Value| {
        test.kubectl(
            &[&["patch", "benchmarkschedule/nightly", "--type=merge", "-p", &patch.to_string()], more].concat(),
        )
    };
    patch(&[], json!({"spec": {"schedule": due.strftime("%M %H * * *").to_string()}}))?;
    patch(&["--subresource=status"], json!({"status": {"lastScheduleTime": due - SignedDuration::from_mins(5)}}))?;
    Ok(format!("nightly-{}", due.as_second() / 60))
}

/// Every label and taint that any node has from now on.
fn follow_marks(test: &Test) -> Arc<Mutex<BTreeSet<String>>> {
    let seen = Arc::<Mutex<BTreeSet<String>>>::default();
    let own = Arc::clone(&seen);
    let note = move |node: Result<NodeObject, watcher::Error>| {
        let marks = node.map_or_else(
            |error| error.to_string(),
            |node| {
                let taints = node.spec.as_ref().and_then(|spec| spec.taints.as_ref()).map_or(0, Vec::len);
                format!("{} {} {taints}", node.name_any(), node.labels().get(VERDICT_KEY).map_or("", String::as_str))
            },
        );
        own.lock().unwrap().insert(marks);
        std::future::ready(())
    };
    tokio::spawn(watcher(Api::all(test.client.clone()), Default::default()).applied_objects().for_each(note));
    seen
}

/// What no later version may change: the kinds that are results whole, and of the others their spec.
fn stored(test: &Test) -> Result<Value> {
    let kinds = "benchmarkruns,benchmarkreports,nodeverdicts,benchmarkschedules,tenantslos";
    let mut list: Value = serde_json::from_str(&test.cluster.kubectl(&["get", kinds, "-A", "-o=json"])?)?;
    let keep = |mut object: Value| {
        if object["kind"] == "BenchmarkSchedule" || object["kind"] == "TenantSLO" {
            merge(&mut object, json!({"status": null}));
        }
        let metadata = object["metadata"].take();
        object["metadata"] = json!({"uid": metadata["uid"]});
        (format!("{} {}", object["kind"], metadata["name"]), object)
    };
    Ok(serde_json::from_value::<Vec<Value>>(list["items"].take())?.into_iter().map(keep).collect())
}

/// The value of each objective that has one, by the order of their names.
async fn figures(test: &Test, monitoring: &Monitoring, series: &str, over: &str) -> Result<Vec<f64>> {
    let mut figures = Vec::new();
    for objective in ["errors", "ttft"] {
        let selector = format!("{series}{{namespace='{}',objective='{objective}'}}", test.namespace);
        let query = over.replace("SERIES", &selector);
        figures.push(*monitoring.prometheus.query(&query).await?.first().with_context(|| format!("no {query}"))?);
    }
    Ok(figures)
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_no_mark_changes_no_alert_fires_and_no_budget_starts_again() -> Result<()> {
    let test = Test::start_trusted(Needs::WholeCluster).await?;
    install_the_release(&test)?;
    let monitoring = Monitoring::start(test.cluster).await?;
    monitoring.simulate(&test.namespace, 4, 4)?;
    let objectives = json!([
        {"name": "errors", "target": 99.9, "inferenceAvailability": {"server": "vLLM"}},
        {"name": "ttft", "target": 99.9, "inferenceLatency": {"server": "vLLM", "threshold": "250ms"}},
        {"name": "queue", "target": 99.5, "queueTime": {"threshold": "5m"}},
    ]);
    test.apply(
        &object("TenantSLO", "chat", json!({"objectives": objectives, "alerting": {"labels": {"team": "chat"}}}))
            .to_string(),
    )?;

    test.cluster.import(&rate_image(RATE_IMAGE, None)?)?;
    let [good, bad] = &test.nodes[..] else { anyhow::bail!("two nodes are needed") };
    for (node, teraflops) in [(good, 700), (bad, 500)] {
        set_rate(node, teraflops)?;
        let machine = node.name.trim_start_matches("node-");
        stand_in::install(&node.driver_folder.join("lib64"), &format!("machine={machine},may_time_idle_streams=1"))?;
        node.set_gpus(2).await?;
    }
    let template = check(&test, good, json!({"baseline": {"schedule": "nightly"}}));
    test.apply(
        &object("BenchmarkSchedule", "nightly", json!({"schedule": "0 0 1 1 *", "template": {"spec": template}}))
            .to_string(),
    )?;
    assert_ends(&finished(&test, &make_up_a_night(&test, 20)?).await?, Verdict::Pass, Reason::Passed, "");
    assert_ends(
        &run_to_end(&test, "slow", check(&test, bad, json!({}))).await?,
        Verdict::Fail,
        Reason::BudgetMissed,
        "",
    );
    test.kubectl(&["wait", "node", bad.name, "--for=jsonpath={.spec.taints[0].key}", "--timeout=2m"])?;
    let has_history = async || {
        let scrapes = figures(&test, &monitoring, BUDGET, "count_over_time(SERIES[1h])").await?;
        ensure!(scrapes.iter().all(|count| *count >= 30.0), "{scrapes:?}");
        Ok(())
    };
    test.eventually("a minute of history", has_history).await?;

    let before = stored(&test)?;
    let marks = follow_marks(&test);
    let built_in = json!({"backendPolicy": null, "sampling": {"repeats": 1, "cooldown": "70s"}});
    create(&test, "under-way", short(&test, on(good.name, built_in)))?;
    running_pod(&test).await?;
    let began = Timestamp::now();
    let budgets = figures(&test, &monitoring, BUDGET, "SERIES").await?;
    let coverages = figures(&test, &monitoring, COVERAGE, "SERIES").await?;

    upgrade(&test)?;
    let version = format!("gpuassay_build_info{{version=\"{}\"}}", env!("CARGO_PKG_VERSION"));
    let leads =
        async || test.cluster.leader()?.get("/metrics")?.contains(&version).then_some(()).context("0.1.0 leads");
    test.eventually("the new operator to lead", leads).await?;
    assert_eq!(agent_pods(&test).await?.len(), 1);
    let status = finished(&test, "under-way").await?;
    assert_ends(&status, Verdict::Pass, Reason::Passed, "");
    assert_eq!(record(&test, &status, good.name).await?.attempts.len(), 1);

    assert_eq!(lost(&before, &stored(&test)?), [""; 0]);
    assert_eq!(Vec::from_iter(marks.lock().unwrap().iter()), ["node-1 Pass 0", "node-2 Fail 1"]);
    test.kubectl(&["wait", "tenantslo/chat", "--for=condition=RulesLoaded", "--timeout=2m"])?;
    assert!(test.kubectl(&["get", "prometheusrules", "-o=json"])?.contains("TenantSLODown"));
    let since = format!("{}s", Timestamp::now().duration_since(began).as_secs());
    let alerts = format!("count_over_time(ALERTS{{alertstate='firing',alertname!='GPUAssayNodeFailed'}}[{since}])");
    assert_eq!(monitoring.prometheus.get("/api/v1/query", &[("query", &alerts)]).await?["data"]["result"], json!([]));
    for extreme in ["min", "max"] {
        let seen =
            figures(&test, &monitoring, BUDGET, &format!("{extreme}({extreme}_over_time(SERIES[{since}]))")).await?;
        assert!(seen.iter().zip(&budgets).all(|(seen, was)| (seen - was).abs() < 0.05), "{seen:?} after {budgets:?}");
    }
    let least = figures(&test, &monitoring, COVERAGE, &format!("min(min_over_time(SERIES[{since}]))")).await?;
    assert!(least.iter().zip(&coverages).all(|(least, was)| *least >= 0.9 * was), "{least:?} after {coverages:?}");

    // What 0.1.0 recorded still decides: the failure's limit, and the schedule's baseline.
    let recheck = || test.cluster.command(binary("kubectl-assay")?).args(["recheck", bad.name]).run();
    assert!(recheck().is_err_and(|error| error.to_string().contains("Still stands: BudgetMissed")));
    set_rate(bad, 700)?;
    recheck()?;
    set_rate(good, 610)?;
    assert_ends(&finished(&test, &make_up_a_night(&test, 10)?).await?, Verdict::Fail, Reason::Regression, "");
    Ok(())
}
