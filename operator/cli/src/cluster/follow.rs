//! Waits for a run to finish, with its progress on standard error.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use assay_crds::{BenchmarkRun, benchmark_run::Phase};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Connection, request};

const POLL: Duration = Duration::from_secs(1);
/// How long the API server may be away before the wait is given up.
const PATIENCE: Duration = Duration::from_mins(2);

/// Ctrl-C, and the SIGTERM with which CI ends a job. Made before a run is created, so that none is missed.
pub struct Interrupts([Signal; 2]);

impl Interrupts {
    pub fn catch() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    /// Once they are caught, they no longer end the program by themselves.
    pub async fn may_stop<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! { biased; () = self.next() => Err(anyhow!("interrupted")), done = work => done }
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
    }
}

/// The finished run. On an interrupt, an error that says what became of it.
pub async fn follow(
    connection: &Connection,
    run: BenchmarkRun,
    interrupts: &mut Interrupts,
    cancel: bool,
) -> Result<BenchmarkRun> {
    let name = run.name_any();
    let uid = run.uid();
    let flags = &connection.flags;
    let goes_on = format!(
        "benchmarkrun/{name} goes on.\n  Follow it: kubectl assay report {name} {flags} --wait\n  Cancel it: kubectl patch benchmarkrun {name} {flags} --type merge -p '{{\"spec\":{{\"cancel\":true}}}}'"
    );
    tokio::select! {
        end = poll(connection, run) => {
            let end = end.map_err(|error| anyhow!("{error:#}. If it still exists, {goes_on}"))?;
            return end.with_context(|| format!("benchmarkrun/{name} was deleted before its verdict was read"));
        }
        () = interrupts.next() => {}
    }
    if !cancel {
        return Err(anyhow!("interrupted; {goes_on}"));
    }
    let patch = Patch::Merge(json!({"metadata": {"uid": uid}, "spec": {"cancel": true}}));
    Err(match request(connection.runs().patch(&name, &PatchParams::default(), &patch)).await {
        Ok(_) => anyhow!(
            "interrupted; benchmarkrun/{name} is cancelled. Its results so far: kubectl assay report {name} {flags}"
        ),
        Err(error) => anyhow!("interrupted, and cancelling failed: {error:#}; {goes_on}"),
    })
}

/// `None` if the run was deleted.
async fn poll(connection: &Connection, mut run: BenchmarkRun) -> Result<Option<BenchmarkRun>> {
    // The message wraps on lines of its own, since its end says what a waiting node waits for.
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} [{bar:30}]\n{msg}")?.progress_chars("=> ");
    let bar = ProgressBar::new(1).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    let mut answered = Instant::now();
    while run.status.as_ref().is_none_or(|status| status.phase != Phase::Finished) {
        show(&bar, &run);
        tokio::time::sleep(POLL).await;
        match request(connection.runs().get_opt(&run.name_any())).await {
            Ok(Some(latest)) if latest.uid() == run.uid() => {
                run = latest;
                answered = Instant::now();
            }
            Ok(_) => return Ok(None),
            Err(error) if answered.elapsed() > PATIENCE => return Err(error),
            Err(_) => {}
        }
    }
    Ok(Some(run))
}

/// A bar on a terminal; elsewhere a line for each change.
fn show(bar: &ProgressBar, run: &BenchmarkRun) {
    let status = run.status.clone().unwrap_or_default();
    let counts = status.counts;
    let mut message = if status.message.is_empty() {
        "waiting for the operator to see the run".to_owned()
    } else {
        status.message.to_string()
    };
    if counts.failed > 0 {
        message = format!("{} failed so far. {message}", counts.failed);
    }
    if bar.is_hidden() && bar.message() != message {
        eprintln!("{message}");
    }
    bar.set_length(counts.total.max(1).into());
    bar.set_position((counts.passed + counts.failed + counts.no_verdict).into());
    bar.set_message(message);
}
