//! The gpu-assay operator.
//!
//! Each controller has a folder, and each reconcile of one reads: observe, decide, apply. Deciding has no client and
//! takes the clock as a value. `runtime` and `cache` hold what the controllers share.

mod attempt;
mod cache;
mod node_verdict;
mod placement;
mod run;
mod runtime;
mod schedule;
mod settings;
mod slo;
#[cfg(test)]
mod testing;

use anyhow::Context;
use clap::Parser;
use runtime::{Operator, leader::Election};
use settings::Settings;

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    let mut settings = Settings::parse();
    settings.node_actions = settings.node_actions.with_taint_key(settings.runs.node_actions_taint_key.clone())?;
    settings.logging.install();
    let (operator, election) =
        Operator::connect(settings.leadership.clone(), &settings.runs.trusted_namespaces).await?;
    settings.runs.trusted_namespaces = operator.trusted_namespaces.to_vec();
    let listener = tokio::net::TcpListener::bind(settings.listen)
        .await
        .with_context(|| format!("cannot listen on {}; choose another address with --listen", settings.listen))?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), listen = %listener.local_addr()?, "starting");

    tokio::select! {
        ended = runtime::http::serve(listener, operator.clone(), settings.metrics_secure) => ended.context("the HTTP server failed")?,
        ended = work_when_elected(&operator, election, settings) => ended?,
    }
    tracing::info!("stopped");
    Ok(())
}

async fn work_when_elected(operator: &Operator, election: Option<Election>, settings: Settings) -> anyhow::Result<()> {
    let Some(mut election) = election else { return work(operator, settings).await };
    let term = async {
        tokio::select! { () = election.win(&operator.readiness) => {}, () = operator.shutdown.requested() => return Ok(()) }
        tokio::select! { ended = work(operator, settings) => ended, lost = election.hold() => Err(lost) }
    };
    let ended = term.await;
    election.resign().await;
    ended
}

/// Runs the controllers until shutdown.
async fn work(operator: &Operator, settings: Settings) -> anyhow::Result<()> {
    let caches = cache::Caches::watching(operator, &settings.runs);
    let runs = run::run(operator.clone(), caches.clone(), settings.runs.clone());
    let schedules = schedule::run(operator.clone(), caches.clone(), settings.runs);
    let node_verdicts = node_verdict::run(operator.clone(), caches.clone(), settings.node_actions);
    let slos = slo::run(operator.clone(), caches, settings.slo);
    let controllers = async { tokio::try_join!(runs, schedules, node_verdicts, slos) };
    tokio::select! {
        ended = controllers => drop(ended?),
        () = operator.shutdown.overdue() => tracing::warn!("passes were still under way at the end of the grace period"),
    }
    Ok(())
}
