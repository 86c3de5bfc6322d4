//! The real cluster, as one run's reconcile sees it.

mod inquiry;
mod logs;
mod prerequisites;
mod reports;

use std::{collections::BTreeMap, sync::Arc};

use assay_crds::{
    BenchmarkRun,
    benchmark_report::NodeRecord,
    benchmark_run::{Phase, RunStatus},
    names,
    outcome::{Calibration, Verdict},
};
use assay_pods::{NodeView, claim, launch::Launch, network_policy, pod};
use assay_report::roster::Roster;
use jiff::Timestamp;
use k8s_openapi::{NamespaceResourceScope, api::core::v1::Pod};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, Preconditions},
    runtime::reflector::ObjectRef,
};

use serde_json::json;

use super::{
    cluster::{Cluster, Deletion},
    context::{Context, Namespace},
    phase, report,
};
use crate::{
    attempt::{collect::Log, hindrance::Hindrances},
    cache::{AgentPod, Awaited, Owner, ReportView, RunView, VerdictView},
    node_verdict::record::{self, NodeResult},
    placement::{
        arbiter::{Arbiter, Claims, Rank},
        candidates::{self, Candidates},
    },
    runtime::{
        Error,
        cache::View,
        read::{self, Keep},
        write,
    },
};

pub struct Kubernetes<'a> {
    pub context: &'a Context,
    pub run: &'a BenchmarkRun,
    pub rank: &'a Rank,
    pub namespace: &'a Namespace,
}

impl Kubernetes<'_> {
    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        write::api_beside(&self.context.operator.client, self.run)
    }

    async fn announce(&self, status: &RunStatus) {
        let events = &self.context.operator.events;
        let message = &*status.message;
        tracing::info!(phase = ?status.phase, verdict = status.verdict.map(|verdict| verdict.to_string()), "{message}");
        match status.verdict {
            None => {
                events
                    .normal(
                        self.run,
                        "Started",
                        &format!("Target {}: {}", self.run.spec.targets_are(), status.counts.total),
                    )
                    .await
            }
            Some(Verdict::Pass) => events.normal(self.run, "Passed", message).await,
            Some(Verdict::Fail) => events.warning(self.run, "Failed", message).await,
            Some(Verdict::NoVerdict) => events.warning(self.run, "NoVerdict", message).await,
        }
    }
}

impl Cluster for Kubernetes<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn node(&self, name: &str) -> Option<Arc<NodeView>> {
        self.context.caches.node(name)
    }

    fn verdict(&self, node: &str) -> Option<Arc<VerdictView>> {
        self.context.caches.verdict_named(node)
    }

    fn verdicts(&self) -> Vec<Arc<VerdictView>> {
        self.context.caches.all_verdicts().into_values().collect()
    }

    fn pods(&self) -> BTreeMap<String, Arc<AgentPod>> {
        self.context.caches.pods.group(&Owner::group_of(self.run))
    }

    fn reports(&self) -> Vec<Arc<ReportView>> {
        self.context.caches.reports.group(&Owner::group_of(self.run)).into_values().collect()
    }

    fn neighbours(&self) -> Vec<Arc<RunView>> {
        self.context.caches.runs.group(&self.rank.namespace).into_values().collect()
    }

    fn report_of(&self, neighbour: &RunView, node: &str) -> Option<Arc<ReportView>> {
        self.context.caches.reports.get(&neighbour.children, &report::name(&neighbour.name, &neighbour.uid, node))
    }

    fn reports_in_namespace(&self) -> usize {
        let is_running =
            |run: &BenchmarkRun| run.metadata.namespace == self.run.metadata.namespace && phase(run) == Phase::Running;
        let total = |run: &Arc<BenchmarkRun>| {
            (Owner::group_of(run), run.status.as_ref().map_or(0, |status| status.counts.total as usize))
        };
        let running: BTreeMap<String, usize> = self.context.runs.state_filter(is_running).iter().map(total).collect();
        let is_of_another = |report: &&Arc<ReportView>| {
            report.owner.namespace == self.rank.namespace && !running.contains_key(report.group())
        };
        self.context.caches.reports.all().iter().filter(is_of_another).count() + running.values().sum::<usize>()
    }

    fn has_newer_spec(&self) -> bool {
        let latest = self.context.runs.get(&ObjectRef::from_obj(self.run));
        latest.is_none_or(|latest| {
            latest.metadata.generation != self.run.metadata.generation || latest.metadata.uid != self.run.metadata.uid
        })
    }

    fn claim<T>(&self, decide: impl FnOnce(&Arbiter) -> (Claims, T)) -> T {
        self.context.arbitrate(|arbiter| {
            let (claims, decision) = decide(arbiter);
            (arbiter.set(self.rank, claims), decision)
        })
    }

    fn settle_launch(&self, node: &str, pod_uid: Option<String>) {
        self.context.arbitrate(|arbiter| (arbiter.settle_launch(self.rank, node, pod_uid), ()));
    }

    fn keep_claims(&self, is_in_the_way: impl Fn(&str) -> bool) {
        self.context.arbitrate(|arbiter| (arbiter.keep_pods(self.rank, is_in_the_way), ()));
    }

    async fn candidates(&self) -> Result<Candidates, Error> {
        candidates::gather(&self.context.operator.client, &self.context.caches, self.run, &[]).await
    }

    async fn create_pod(&self, launch: &Launch, place: usize) -> Result<String, Error> {
        let Context { operator, caches, settings, .. } = self.context;
        let pod::Manifests { pod, claim_templates } =
            pod::build(self.run, settings, &caches.flavor_keys(), launch, place)?;
        for template in claim_templates {
            let api = Api::namespaced_with(operator.client.clone(), &self.rank.namespace, &claim::template_resource());
            prerequisites::ensure::<DynamicObject>(&api, &serde_json::from_value(template)?).await?;
        }
        if let Some(policy) = network_policy::of(self.run, settings, &launch.plan).filter(|_| place == 0) {
            prerequisites::ensure(&self.api(), &policy).await?;
        }
        Ok(self.api::<Pod>().create(&write::create_params(), &pod).await?.uid().unwrap_or_default())
    }

    async fn introduce(&self, name: &str, uid: &str, roster: &Roster) -> Result<(), Error> {
        // A UID cannot change, so another pod of this name refuses the patch.
        let patch = json!({"metadata": {"uid": uid, "annotations": {names::ROSTER_ANNOTATION: serde_json::to_string(roster)?}}});
        match self.api::<Pod>().patch_metadata(name, &write::params(), &Patch::Merge(patch)).await.map_err(Error::from)
        {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    async fn find_pod(&self, name: &str) -> Result<Option<AgentPod>, Error> {
        Ok(read::get_opt(&self.api::<Pod>(), name, AgentPod::FIELDS).await?.map(AgentPod::of))
    }

    async fn delete_pod(&self, name: &str, uid: &str, deletion: Deletion) -> Result<(), Error> {
        let params = DeleteParams {
            grace_period_seconds: (deletion == Deletion::AtOnce).then_some(0),
            preconditions: Some(Preconditions { uid: Some(uid.to_owned()), resource_version: None }),
            ..DeleteParams::default()
        };
        match self.api::<Pod>().delete(name, &params).await.map_err(Error::from) {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    }

    async fn inquire(&self, pods: &[(String, Awaited)]) -> Hindrances {
        let kueue = self.context.caches.kueue_version();
        inquiry::ask(&self.context.operator.client, &self.rank.namespace, kueue.as_deref(), pods).await
    }

    async fn read_steps(&self, pod: &AgentPod) -> Vec<Log> {
        logs::of_steps(&self.api(), pod, &self.namespace.logs).await
    }

    async fn read_tail(&self, pod: &AgentPod, container: &str) -> Log {
        logs::tail(&self.api(), pod, container).await
    }

    async fn read_report(&self, name: &str) -> Result<Option<NodeRecord>, Error> {
        reports::read(&self.api(), name).await
    }

    async fn write_report(&self, stored: Option<&ReportView>, record: &NodeRecord) -> Result<(), Error> {
        let written = match stored {
            Some(stored) => reports::change(&self.api(), stored, record).await?,
            None => reports::create(&self.api(), self.run, record).await?,
        };
        self.context.caches.reports.insert(written);
        Ok(())
    }

    async fn read_calibration(&self, run: &str) -> Result<Option<Calibration>, Error> {
        let control = read::get_opt(&self.api::<BenchmarkRun>(), run, Keep::OBJECT).await?;
        Ok(control.and_then(|control| control.status?.calibration))
    }

    async fn record_verdict(&self, result: &NodeResult) -> Result<(), Error> {
        let stored = if result.report.has_evidence { self.read_report(&result.report.name).await? } else { None };
        let evidence = stored.and_then(|record| record.evidence);
        record::write(&self.context.operator, &self.context.caches, self.run, result, evidence.as_ref()).await
    }

    async fn warn(&self, reason: &str, note: &str) {
        tracing::info!(reason, "{note}");
        self.context.operator.events.warning(self.run, reason, note).await;
    }

    async fn write_status(&self, status: &RunStatus) -> Result<(), Error> {
        if write::status(&self.context.operator.client, self.run, self.run.status.as_ref(), status).await? {
            if phase(self.run) != status.phase {
                self.announce(status).await;
            }
            write::caught_up(&self.context.runs, self.run).await;
        }
        Ok(())
    }

    async fn delete_run(&self) -> Result<(), Error> {
        // By version, in case the TTL has just been lengthened.
        let preconditions = Preconditions { uid: self.run.uid(), resource_version: self.run.resource_version() };
        let params = DeleteParams::background().preconditions(preconditions);
        self.api::<BenchmarkRun>().delete(&self.rank.name, &params).await?;
        Ok(())
    }
}
