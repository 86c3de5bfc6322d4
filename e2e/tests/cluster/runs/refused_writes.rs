//! A quota or a policy refuses a run's reports.

use anyhow::Result;
use assay_crds::outcome::{Reason, Verdict};
use assay_e2e::runs::*;
use assay_e2e::{Needs, Test, admission};
use serde_json::json;

#[tokio::test]
async fn a_run_whose_reports_are_refused_holds_no_gpu_while_it_waits() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    test.limit("count/benchmarkreports.gpuassay.dev", 0)?;
    create(&test, "unrecorded", short(&test, resting("10m")))?;
    let status =
        status_where(&test, "unrecorded", "to say why it waits", |status| status.message.contains("exceeded quota"))
            .await?;
    assert_eq!(status.verdict, None);
    no_pod_is_left(&test).await?;
    test.kubectl(&["delete", "resourcequota", "--all"])?;
    running_pod(&test).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_whose_report_is_refused_is_still_a_target_when_the_run_is_stopped() -> Result<()> {
    let test = Test::start(Needs::BothNodes).await?;
    let refused = test.nodes[1].name;
    let policy =
        move |report: &serde_json::Value| if report["node"] == refused { Err("by policy") } else { Ok(json!([])) };
    admission::intercept(&test, "CREATE", "benchmarkreports", policy).await?;
    create(&test, "cancelled", short(&test, json!({"nodes": {"minCoverage": 1}})))?;
    status_where(&test, "cancelled", "to measure one node", |status| status.counts.passed == 1).await?;
    cancel(&test, "cancelled")?;
    create(&test, "late", short(&test, json!({"nodes": {"minCoverage": 1}, "timeouts": {"total": "5s"}})))?;

    for (name, reason) in [("cancelled", Reason::Cancelled), ("late", Reason::RunTimedOut)] {
        let status = finished(&test, name).await?;
        assert_ends(&status, Verdict::NoVerdict, reason, "1 of 2 nodes have no stored result");
        assert!(row(&status, refused).message.contains("by policy"), "{status:#?}");
    }
    no_pod_is_left(&test).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_frees_the_node_though_no_report_can_be_written() -> Result<()> {
    let test = Test::start(Needs::OneNode).await?;
    create(&test, "long", short(&test, resting("10m")))?;
    running_pod(&test).await?;
    admission::intercept(&test, "UPDATE", "benchmarkreports", |_| Err("frozen")).await?;
    cancel(&test, "long")?;
    no_pod_is_left(&test).await?;
    assert_ends(&finished(&test, "long").await?, Verdict::NoVerdict, Reason::Cancelled, "frozen");
    Ok(())
}
