//! Creates pods, and records each under its UID.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use assay_crds::{
    BenchmarkRun,
    benchmark_report::{Attempt, NodeRecord},
    conditions::time,
    outcome::{Outcome, Reason},
};
use assay_report::{Sharing, plan::Allocation};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{collect::Note, concurrently, delete_pod, store};
use crate::{
    attempt::resources,
    run::{
        Context,
        decide::{
            Memory, Target, after,
            conclude::{self, Harvest},
            judge::Referents,
            plan, pod,
        },
    },
    runtime::{Error, write},
};

/// How long launches rest once a quota is full.
const QUOTA_PAUSE: Duration = Duration::from_secs(3);

enum Launched {
    Yes,
    No,
    OverQuota(Outcome, Option<u16>),
    FewerCores(u16),
}

/// A quota that the run's own pods fill only slows the run. One that has room for none of them is a fault.
pub async fn launch_all(
    context: &Context,
    run: &BenchmarkRun,
    launches: &[(&Target, Allocation)],
    has_pods: bool,
    memory: &mut Memory,
    now: Timestamp,
) -> Result<(), Error> {
    let quota_full = AtomicBool::new(false);
    let results = concurrently(launches.iter().map(async |&(target, allocation)| {
        let launched = if quota_full.load(Relaxed) {
            Ok(Launched::No)
        } else {
            launch(context, run, target, allocation, memory.most_cores.get(&target.stored.name).copied(), now).await
        };
        quota_full.fetch_or(matches!(launched, Ok(Launched::OverQuota(..))), Relaxed);
        (target, launched)
    }))
    .await;
    let has_pods = has_pods || results.iter().any(|(_, launched)| matches!(launched, Ok(Launched::Yes)));
    for (target, launched) in results {
        match launched? {
            Launched::OverQuota(refusal, _) if has_pods => memory.hold = Some((after(now, QUOTA_PAUSE), refusal)),
            Launched::FewerCores(cores) | Launched::OverQuota(_, Some(cores)) => {
                _ = memory.most_cores.insert(target.stored.name.clone(), cores)
            }
            Launched::OverQuota(refusal, None) => record_refusal(context, run, target, refusal, now).await?,
            Launched::Yes | Launched::No => {}
        }
    }
    Ok(())
}

async fn launch(
    context: &Context,
    run: &BenchmarkRun,
    target: &Target,
    allocation: Allocation,
    most_cores: Option<u16>,
    now: Timestamp,
) -> Result<Launched, Error> {
    let record = &target.stored.record;
    let plan = match plan::resolve(&run.spec, allocation) {
        Ok(plan) => plan,
        Err(cause) => {
            let outcome = Outcome::no_verdict(Reason::InvalidSpec, format!("{cause}."));
            return store::save(context, run, target, conclude::close(record, outcome, now))
                .await
                .map(|_| Launched::No);
        }
    };
    let cores = resources::cores(&run.spec, &plan, target.node.as_ref().map_or(0, |node| node.cores));
    let cores = cores.min(most_cores.unwrap_or(cores));
    let pod = pod::pod(run, &context.settings, &record.node, next_pod_name(target), &plan, cores)?;
    let api = write::api_beside::<Pod>(&context.operator.client, run);
    let status = match api.create(&write::create_params(), &pod).await {
        Ok(created) => {
            let uid = created.uid().unwrap_or_default();
            let mut record = with_attempt(target, &run.spec.gpus.resource, Some((uid.clone(), allocation)), now);
            record.attempts.iter_mut().last().into_iter().for_each(|attempt| attempt.cores = cores);
            let saved = store::save(context, run, target, record).await;
            // Nothing would ever read this pod's report.
            if saved.as_ref().is_err_and(Error::is_refusal) {
                delete_pod(context, run, &pod.name_any(), &uid).await?;
            }
            return saved.map(|_| Launched::Yes);
        }
        Err(kube::Error::Api(status)) => status,
        Err(error) => return Err(error.into()),
    };
    let refusal =
        Outcome::no_verdict(Reason::PodRejected, format!("the API server refused the pod: {}", status.message));
    let fewer = resources::fewer_cores(&run.spec, cores, &status.message);
    match status.code {
        403 if status.message.contains("exceeded quota") => return Ok(Launched::OverQuota(refusal, fewer)),
        400 | 403 | 422 if let Some(cores) = fewer => return Ok(Launched::FewerCores(cores)),
        400 | 403 | 422 => record_refusal(context, run, target, refusal, now).await?,
        // An admission webhook that is down refuses with the status of a server's own fault.
        500 if status.message.contains("webhook") => record_refusal(context, run, target, refusal, now).await?,
        // Made by a pass that was cut off before it recorded the UID, or by somebody else. Neither can be believed.
        409 if status.is_already_exists() => {
            let other = api.get_metadata(&pod.name_any()).await?;
            delete_pod(context, run, &pod.name_any(), &other.uid().unwrap_or_default()).await?;
            // One that does not go would hold the name for ever, so it costs an attempt, and the next has another.
            if other.metadata.deletion_timestamp.is_some_and(|due| due.0 < now) {
                record_refusal(context, run, target, refusal, now).await?;
            } else {
                return Err(kube::Error::Api(status).into());
            }
        }
        _ => return Err(kube::Error::Api(status).into()),
    }
    Ok(Launched::No)
}

/// The pod never ran, so it costs no attempt.
pub async fn withdraw(
    context: &Context,
    run: &BenchmarkRun,
    target: &Target,
    cores: u16,
) -> Result<Option<Note>, Error> {
    let mut record = target.stored.record.clone();
    record.attempts.pop();
    store::save(context, run, target, record).await?;
    if let Some(pod) = &target.pod {
        delete_pod(context, run, &pod.name, &pod.uid).await?;
    }
    Ok(Some(Note::Withdrawn(target.stored.name.clone(), cores)))
}

async fn record_refusal(
    context: &Context,
    run: &BenchmarkRun,
    target: &Target,
    refusal: Outcome,
    now: Timestamp,
) -> Result<(), Error> {
    let harvest = Harvest { fault: Some(refusal), ..Harvest::default() };
    let attempted = with_attempt(target, &run.spec.gpus.resource, None, now);
    let record = conclude::end_attempt(&run.spec, &attempted, harvest, &Referents::default(), now);
    store::save(context, run, target, record).await.map(drop)
}

fn next_pod_name(target: &Target) -> String {
    pod::pod_name(&target.stored.name, target.stored.record.attempts.len() + 1)
}

/// `created` is the pod's UID and GPUs, unless it was refused.
fn with_attempt(target: &Target, resource: &str, created: Option<(String, Allocation)>, now: Timestamp) -> NodeRecord {
    let (pod_uid, allocation) = created.unzip();
    let Allocation { count: gpus, sharing } = allocation.unwrap_or_default();
    let takes_all = target
        .node
        .as_ref()
        .is_some_and(|node| u32::from(gpus) >= node.gpus_of_any_kind().max(1) && gpus >= node.installed(resource));
    let mut record = target.stored.record.clone();
    record.attempts.push(Attempt {
        pod: next_pod_name(target).into(),
        pod_uid: pod_uid.map(Into::into),
        gpus,
        sharing,
        cores: 0,
        whole_node: takes_all && sharing == Sharing::Exclusive,
        started_at: time(now),
        end: None,
    });
    record
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::run::testing::{at, target};

    #[test]
    fn only_all_of_a_nodes_gpus_unshared_are_the_whole_node() {
        let is_whole = |(count, sharing)| {
            let created = Some(("u".to_owned(), Allocation { count, sharing }));
            with_attempt(&target("n", json!({})), "nvidia.com/gpu", created, at(0)).attempts[0].whole_node
        };
        let cases = [(8, Sharing::Exclusive), (7, Sharing::Exclusive), (8, Sharing::TimeSlicing)];
        assert_eq!(cases.map(is_whole), [true, false, false]);
    }
}
