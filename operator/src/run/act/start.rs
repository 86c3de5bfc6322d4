//! Fixes a new run's targets.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use assay_crds::{
    BenchmarkRun,
    benchmark_run::{Phase, RunStatus},
    outcome::Verdict,
};
use assay_report::{Backend, plan::BackendPolicy};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{BATCH, concurrently, launch, usage::usage, write_status};
use crate::{
    cache::{Owner, ReportView},
    run::{
        Context,
        decide::{
            self, Memory, Observed, Target, judge, status,
            targets::{self, Candidates, Chosen},
        },
        phase,
    },
    runtime::{Error, after, cache::View, write},
};

/// How often a run looks again at the earlier run that it waits for.
const SOURCE_POLL: Duration = Duration::from_secs(2);

/// Returns when to try again, if the run must wait.
pub async fn start(context: &Context, cached: &BenchmarkRun, now: Timestamp) -> Result<Option<Timestamp>, Error> {
    // The cache may not show yet that the targets are fixed, and they must be chosen only once.
    let run = write::api_beside::<BenchmarkRun>(&context.operator.client, cached).get(&cached.name_any()).await?;
    if phase(&run) != Phase::Pending || run.uid() != cached.uid() {
        return Ok(None);
    }
    match first_status(context, &run, now).await {
        Ok(status) => {
            write_status(context, &run, &status).await?;
            Ok((status.phase == Phase::Pending).then(|| after(now, SOURCE_POLL)))
        }
        Err(error) => {
            // Only the first error is shown. Its words change from try to try, and each write would cause a try.
            if run.status.as_ref().is_none_or(|status| status.reason.is_none()) {
                write_status(context, &run, &status::pending(&run, &error.to_string(), now)).await?;
            }
            Err(error)
        }
    }
}

async fn first_status(context: &Context, run: &BenchmarkRun, now: Timestamp) -> Result<RunStatus, Error> {
    let (caches, namespace) = (&context.caches, run.namespace().unwrap_or_default());
    let mut candidates =
        Candidates { nodes: caches.nodes.all(), already: reported(context, run), ..Candidates::default() };
    let stop = decide::stop(run, &context.settings, now);
    if candidates.already.is_empty() {
        if let Some(refusal) = stop.or_else(|| decide::refusal(&run.spec, &namespace, &context.settings)) {
            return Ok(status::refused(run, refusal, now));
        }
        match judge::unready_source(run, &Vec::from_iter(caches.runs.group(&namespace).into_values()), now) {
            Some((cause, true)) => return Ok(status::pending(run, &cause.message, now)),
            Some((cause, false)) => return Ok(status::refused(run, cause, now)),
            None => {}
        }
    } else if stop.is_some() {
        // The next pass gives the reports that exist their outcome.
        return Ok(status::started(run, &Chosen { names: candidates.already, ..Chosen::default() }, now));
    }

    if targets::ranks_nodes(&run.spec) {
        candidates.usage = usage(&context.operator, caches, &run.spec.gpus.resource, &[]).await?;
        candidates.last_tested = last_tested(context, run);
    }
    let chosen = targets::choose(&run.spec, &candidates);
    if candidates.already.is_empty() && run.status.as_ref().is_none_or(|status| status.reason.is_none()) {
        launch_first(context, run, &chosen.names, now).await;
    }
    make_reports(context, run, &chosen.names).await?;
    Ok(status::started(run, &chosen, now))
}

/// Makes the reports that the targets lack.
async fn make_reports(context: &Context, run: &BenchmarkRun, nodes: &BTreeSet<String>) -> Result<(), Error> {
    let (api, made) = (write::api_beside(&context.operator.client, run), reported(context, run));
    let create = async |node: &String| {
        write::create_once(&api, &decide::pod::report(run, node)).await.map(|new| context.caches.reports.insert(new))
    };
    concurrently(nodes.difference(&made).map(create)).await.into_iter().collect()
}

/// Launches the targets that can have a pod at once. Each one's report is then made with its attempt in it, which
/// spares a write. Whatever goes wrong here is met again, and dealt with, once the run is under way.
async fn launch_first(context: &Context, run: &BenchmarkRun, nodes: &BTreeSet<String>, now: Timestamp) {
    let unstored = |node: &String| Target {
        stored: Arc::new(ReportView::of(decide::pod::report(run, node))),
        node: context.caches.node(node),
        pod: None,
    };
    let observed = Observed { targets: nodes.iter().map(unstored).collect(), strays: Vec::new() };
    let mut memory = Memory::default();
    let decisions = decide::pass(run, &context.settings, &observed, &mut memory, now);
    let launches: Vec<_> = decisions.launches(&observed).collect();
    for (index, batch) in launches.chunks(BATCH).enumerate() {
        let launched = launch::launch_all(context, run, batch, index > 0, &mut memory, now).await;
        if launched.is_err() || memory.hold.is_some() {
            return;
        }
    }
}

/// The nodes that have their report.
fn reported(context: &Context, run: &BenchmarkRun) -> BTreeSet<String> {
    context.caches.reports.group(&Owner::group_of(run)).values().map(|stored| stored.record.node.to_string()).collect()
}

/// When each node last had its turn in the run's namespace. One that never gives a verdict must not take every turn.
fn last_tested(context: &Context, run: &BenchmarkRun) -> HashMap<String, Timestamp> {
    let counts_fallback = run.spec.backend_policy == BackendPolicy::AllowFallback;
    let mut latest: HashMap<String, Timestamp> = HashMap::new();
    for stored in context.caches.reports.all() {
        let record = &stored.record;
        let decided = !record.attempts.is_empty()
            || record.outcome.as_ref().is_some_and(|outcome| outcome.verdict == Verdict::Fail);
        let counts = Some(&stored.owner.namespace) == run.metadata.namespace.as_ref()
            && (counts_fallback || record.backend != Some(Backend::Fallback));
        if let Some(finished_at) = record.finished_at.as_ref().filter(|_| decided && counts) {
            let known = latest.entry(record.node.to_string()).or_default();
            *known = finished_at.0.max(*known);
        }
    }
    // Recorded verdicts remember what the history limits have pruned.
    for node in context.caches.nodes.all() {
        if let Some(verdict) = context.caches.verdict(&node).filter(|_| run.spec.record_node_verdict) {
            let known = latest.entry(node.name.clone()).or_default();
            *known = verdict.measured_at.max(*known);
        }
    }
    latest
}
