//! Reads reports from a pod's logs, stores them, and only then deletes the pod.

use std::{collections::HashMap, time::Duration};

use assay_crds::{
    BenchmarkRun,
    benchmark_report::{Evidence, NodeRecord},
    outcome::{Outcome, Reason},
};
use assay_report::{Text, transport::MAX_LOG_BYTES};
use futures::AsyncReadExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;

use super::{delete_pod, referents, store};
use crate::{
    cache::AgentPod,
    run::{
        Context,
        decide::{
            Memory, Target, after,
            conclude::{self, Harvest},
            judge,
        },
    },
    runtime::{Error, write},
};

const LOG_DEADLINE: Duration = Duration::from_secs(10);
/// How long the log of a pod that succeeded is tried before its report counts as lost.
const LOG_PATIENCE: Duration = Duration::from_secs(120);

/// What later passes should know.
pub enum Note {
    /// So many steps of the pod with this UID were looked at.
    Inspected(String, usize),
    /// The log of the pod with this UID could not be read.
    Unreadable(String),
    /// The next pod of this report asks for at most these cores.
    Withdrawn(String, u16),
    /// This record was stored, with its evidence.
    Stored(Box<NodeRecord>),
}

pub fn remember(run: &BenchmarkRun, note: Option<Note>, memory: &mut Memory, now: Timestamp) {
    match note {
        Some(Note::Stored(record)) => memory.pool.add(&run.spec, &record),
        Some(Note::Inspected(uid, steps)) => {
            memory.unreadable.remove(&uid);
            memory.inspected.insert(uid, steps);
        }
        Some(Note::Unreadable(uid)) => memory.unreadable.entry(uid).or_insert((now, now)).1 = now,
        Some(Note::Withdrawn(report, cores)) => _ = memory.most_cores.insert(report, cores),
        None => {}
    }
}

pub async fn inspect(context: &Context, run: &BenchmarkRun, target: &Target) -> Result<Option<Note>, Error> {
    let Some(pod) = &target.pod else { return Ok(None) };
    let (harvest, all_read) = read_steps(context, run, pod).await;
    let referents = referents::fetch(context, run, target).await?;
    if judge::settled(&run.spec, &referents, &harvest.evidence).is_some() {
        store::save(context, run, target, conclude::hold_evidence(&run.spec, &target.stored.record, harvest.evidence))
            .await?;
    }
    let uid = pod.uid.clone();
    Ok(Some(if all_read { Note::Inspected(uid, pod.finished_steps.len()) } else { Note::Unreadable(uid) }))
}

pub async fn collect(
    context: &Context,
    run: &BenchmarkRun,
    target: &Target,
    fault: Option<Outcome>,
    unreadable: &HashMap<String, (Timestamp, Timestamp)>,
    now: Timestamp,
) -> Result<Option<Note>, Error> {
    let mut harvest = Harvest::default();
    if let Some(pod) = &target.pod {
        let all_read;
        (harvest, all_read) = read_steps(context, run, pod).await;
        let patient = unreadable.get(&pod.uid).is_none_or(|(first, _)| now < after(*first, LOG_PATIENCE));
        if !all_read && fault.is_none() && patient && !pod.terminating {
            return Ok(Some(Note::Unreadable(pod.uid.clone())));
        }
        if let Some(container) = pod.current_container.as_ref().filter(|_| fault.is_some()) {
            let tail = read_log(context, run, pod, container, Some(40)).await.ok().filter(|log| !log.is_empty());
            (harvest.exit_code, harvest.output_tail) =
                (pod.exit_code, tail.map(|log| Text::tail(&String::from_utf8_lossy(&log))));
        }
    }
    harvest.fault = fault.or(harvest.fault);

    let referents = referents::fetch(context, run, target).await?;
    // What an inspection stored settles the node's outcome, even if the pod and its logs are gone by now.
    let inspected = target.open_attempt().is_some_and(|attempt| attempt.pod_uid == target.stored.evidence_from);
    if inspected && harvest.fault.is_some() && judge::settled(&run.spec, &referents, &harvest.evidence).is_none() {
        harvest.evidence = referents::evidence(context, run, &target.stored).await?.unwrap_or_default();
    }

    let record = conclude::end_attempt(&run.spec, &target.stored.record, harvest, &referents, now);
    let record = store::save(context, run, target, record).await?;
    if let Some(pod) = &target.pod {
        delete_pod(context, run, &pod.name, &pod.uid).await?;
    }
    // With none of its own, the report may still hold an earlier attempt's.
    Ok(record.evidence.is_some().then(|| Note::Stored(Box::new(record))))
}

/// The reports of the steps that have finished, and whether every log could be read.
async fn read_steps(context: &Context, run: &BenchmarkRun, pod: &AgentPod) -> (Harvest, bool) {
    let evidence =
        Evidence { pod_uid: pod.uid.as_str().into(), resources: pod.resources.clone(), ..Evidence::default() };
    let mut harvest = Harvest { evidence, ..Harvest::default() };
    for step in &pod.finished_steps {
        match read_log(context, run, pod, &step.container, None).await {
            Ok(log) => match conclude::open_step(step, &log) {
                Ok(step) => harvest.evidence.steps.push(step),
                Err(damage) => {
                    harvest.fault.get_or_insert(damage);
                    harvest.output_tail.get_or_insert_with(|| Text::tail(&String::from_utf8_lossy(&log)));
                }
            },
            Err(cause) => {
                let message = format!("the log of {} cannot be read: {cause}", step.container);
                tracing::warn!(pod = pod.name, "{message}");
                harvest.fault.get_or_insert(Outcome::no_verdict(Reason::ReportDamaged, message));
                return (harvest, false);
            }
        }
    }
    (harvest, true)
}

async fn read_log(
    context: &Context,
    run: &BenchmarkRun,
    pod: &AgentPod,
    container: &str,
    tail_lines: Option<i64>,
) -> Result<Vec<u8>, String> {
    let params = LogParams {
        container: Some(container.to_owned()),
        limit_bytes: Some(MAX_LOG_BYTES as i64),
        tail_lines,
        ..LogParams::default()
    };
    let read = async {
        let api = write::api_beside::<Pod>(&context.operator.client, run);
        let stream = api.log_stream(&pod.name, &params).await.map_err(|error| Error::from(error).to_string())?;
        let mut log = Vec::new();
        Box::pin(stream).take(MAX_LOG_BYTES as u64).read_to_end(&mut log).await.map_err(|error| error.to_string())?;
        Ok(log)
    };
    tokio::time::timeout(LOG_DEADLINE, read).await.map_err(|_| format!("no answer in {LOG_DEADLINE:?}"))?
}
