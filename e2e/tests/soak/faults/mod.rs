//! Long outages, lost nodes, and many kills.

mod api_server;
mod counters;
mod large_runs;
mod limits;
mod nodes;
mod operator;

use anyhow::{Context, Result};
use assay_e2e::{Replica, Test};

async fn api_answers(test: &Test) -> Result<()> {
    test.eventually("the API server", async || test.cluster.kubectl(&["get", "--raw=/readyz"]).map(drop)).await
}

async fn until_leading(test: &Test, replica: &Replica, wanted: bool) -> Result<()> {
    let what = if wanted { "it to lead" } else { "it to stop leading" };
    test.eventually(what, async || (replica.leads()? == wanted).then_some(()).context("not yet")).await
}
