//! Reports that are forged, huge or malformed, and an upgrade during a run.

use anyhow::{Context, Result};
use assay_crds::BenchmarkRun;
use assay_crds::benchmark_report::MAX_REPORT_BYTES;
use assay_crds::outcome::{Reason, Verdict};
use assay_e2e::faults::*;
use assay_e2e::runs::{assert_ends, create, finished, no_pod_is_left, on, record, resting, running_pod, short};
use assay_e2e::{BUSYBOX_IMAGE, Image, Needs, Test};
use assay_report::{Finite, Report, transport};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::DeleteParams;
use serde_json::json;

async fn report_of(test: &Test, run: &str, node: &str) -> Result<Report> {
    let evidence = record(test, &finished(test, run).await?, node).await?.evidence.context("no evidence")?;
    Ok(evidence.steps.into_iter().next().context("no step")?.report)
}

/// The same pod in all but its UID and its program, which hands in `report`.
fn look_alike(real: &Pod, report: &Report) -> Result<Pod> {
    let sealed = transport::seal(report)?;
    let mut pod = serde_json::to_value(real)?;
    let metadata = &real.metadata;
    pod["metadata"] =
        json!({"name": metadata.name, "labels": metadata.labels, "ownerReferences": metadata.owner_references});
    let script = r#"printf '%s\n' "$0"; printf %s "$1" >/dev/termination-log"#;
    let step = &mut pod["spec"]["containers"][0];
    (step["image"], step["args"]) = (json!(BUSYBOX_IMAGE), json!([]));
    step["command"] = json!(["sh", "-c", script, sealed.log_line, sealed.termination_message]);
    Ok(serde_json::from_value(pod)?)
}

#[tokio::test]
async fn a_look_alike_pod_with_a_passing_report_is_not_believed() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let (mut ledger, node) = (Ledger::open(&test), test.nodes[0].name);
    ledger.start("honest", Expected::Fail, on(node, resting("2s"))).await?;
    let mut forged = report_of(&test, "honest", node).await?;
    for point in
        forged.results.iter_mut().flat_map(|result| &mut result.measured.series).flat_map(|series| &mut series.points)
    {
        point.samples.fill(Finite::new(1000.0).context("finite")?);
    }
    let criteria = test.api::<BenchmarkRun>().get("honest").await?.spec.criteria;
    assert_eq!(assay_verdict::judge_node(&criteria, [&forged]).outcome.verdict, Verdict::Pass);
    no_pod_is_left(&test).await?;

    let (mut tally, leader) = (Tally::open(&test).await?, test.cluster.leader()?);
    ledger.start("target", Expected::Fail, on(node, resting("2s"))).await?;
    ledger.allow_lost_pod("target");
    let real = running_pod(&test).await?;
    // The operator is away during the swap, so that it meets the other pod in the real one's place.
    let frozen = Frozen::new(&leader)?;
    let (pods, name) = (test.api::<Pod>(), real.name_any());
    pods.delete(&name, &DeleteParams::default().grace_period(0)).await?;
    pods.create(&Default::default(), &look_alike(&real, &forged)?).await?;
    test.kubectl(&["wait", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m", "pod", &name])?;
    leader.signal(nix::sys::signal::Signal::SIGKILL)?;
    drop(frozen);
    ledger.settle().await?;
    tally.settle().await
}

/// Stands in for the agent, and chooses by the name of the run's benchmark.
const BAD_AGENT: &str = r#"
hand_in() { printf 'gpu-assay-report: '; cat /tmp/report; echo
            printf 'sha256:%s' "$(sha256sum </tmp/report | cut -d' ' -f1)" >/dev/termination-log; }
real() { /bench-agent step | sed -n 's/^gpu-assay-report: //p' | tr -d '\n'; }
padded() { real | sed 's/}$//'; printf ',"padding":"'; head -c "$1" /dev/zero | tr '\0' x; printf '"}'; }
case $ASSAY_PLAN in
  *malformed*) real | head -c 300 >/tmp/report ;;
  *nested*) { printf '{"formatVersion":1,"results":[{"x":'; head -c 500000 /dev/zero | tr '\0' '['; } >/tmp/report ;;
  *huge*) padded 6000000 >/tmp/report ;;
  *wordy*) { real | sed 's/}$//'; printf ',"warnings":['; yes '"0123456789",' | head -n 100000 | tr -d '\n'; printf '""]}'; } >/tmp/report ;;
esac
hand_in
"#;

#[tokio::test]
async fn an_upgrade_loses_no_run_and_bad_reports_from_its_new_agent_give_no_pass() -> Result<()> {
    let test = Test::start(Needs::WholeCluster).await?;
    let (mut ledger, mut tally) = (Ledger::open(&test), Tally::open(&test).await?);
    let agent = Image::new("localhost/tests/bad-agent:1")?.busybox()?;
    let agent = agent.program(&assay_e2e::binary("bench-agent")?, "/bench-agent")?;
    test.cluster.import(&agent.entrypoint(&["sh", "-c", BAD_AGENT]))?;

    let old = test.cluster.leader()?;
    ledger.start("across", Expected::Fail, resting("8s")).await?;
    running_pod(&test).await?;
    tally.start_brief_job().await?;
    test.cluster
        .install_chart(&json!({"agent": {"image": {"repository": "localhost/tests/bad-agent", "tag": "1"}}}))?;
    let new = test.cluster.leader()?;
    assert_ne!(new.name, old.name);
    ledger.settle().await?;

    let cases = [("malformed", "malformed"), ("nested", "malformed"), ("huge", "digest"), ("wordy", "")];
    for ((name, _), node) in cases.iter().zip(test.nodes.iter().cycle()) {
        let benchmark = json!({"benchmarks": [{"name": name, "numerics": {}}], "budgets": null, "retries": 0});
        create(&test, name, short(&test, on(node.name, benchmark)))?;
    }
    for (name, words) in cases {
        let status = finished(&test, name).await?;
        assert_ends(&status, Verdict::NoVerdict, Reason::ReportDamaged, words);
        let stored = record(&test, &status, &status.nodes[0].name).await?;
        assert!(serde_json::to_vec(&stored)?.len() <= MAX_REPORT_BYTES);
    }
    assert_eq!(test.cluster.leader()?.process()?, new.process()?, "a report ended the operator");
    tally.settle().await?;
    no_pod_is_left(&test).await
}
