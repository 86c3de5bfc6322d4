//! What the operator knows of nodes, runs, agent pods, reports and recorded verdicts. One set of watches serves every controller.

mod labels;
mod node;
mod pod;
mod report;
mod run;
mod verdict;

use std::sync::Arc;

use assay_crds::{BenchmarkRun, names};
use kube::{
    Resource, ResourceExt,
    runtime::{reflector::ObjectRef, watcher::Config},
};
pub use node::NodeView;
pub use pod::{AgentPod, FinishedStep, PodState, STEP_PREFIX};
pub use report::ReportView;
pub use run::RunView;
pub use verdict::VerdictView;

use crate::runtime::{Operator, cache::Cache};

#[derive(Clone)]
pub struct Caches {
    pub nodes: Arc<Cache<NodeView>>,
    pub pods: Arc<Cache<AgentPod>>,
    pub reports: Arc<Cache<ReportView>>,
    pub runs: Arc<Cache<RunView>>,
    pub verdicts: Arc<Cache<VerdictView>>,
    /// The operator's own, which holds the verdicts that count.
    namespace: Arc<str>,
}

impl Caches {
    pub fn watching(operator: &Operator) -> Self {
        // A page is decoded whole before it is cut down to views, so its size sets the peak of memory.
        Self {
            nodes: Cache::watching(operator, Config::default().page_size(100)),
            pods: Cache::watching(operator, Config::default().labels(names::RUN_UID_LABEL).page_size(100)),
            reports: Cache::watching(operator, Config::default().page_size(20)),
            runs: Cache::watching(operator, Config::default().page_size(50)),
            verdicts: Cache::watching(operator, Config::default().page_size(100)),
            namespace: operator.namespace.as_str().into(),
        }
    }

    pub async fn listed(&self) {
        tokio::join!(
            self.nodes.listed(),
            self.pods.listed(),
            self.reports.listed(),
            self.runs.listed(),
            self.verdicts.listed()
        );
    }

    /// The node's recorded verdict, unless that is of an earlier node of the same name.
    pub fn verdict(&self, node: &NodeView) -> Option<Arc<VerdictView>> {
        self.verdicts.get(&self.namespace, &node.name).filter(|verdict| verdict.node_uid == node.uid)
    }

    pub fn node(&self, name: &str) -> Option<Arc<NodeView>> {
        self.nodes.get(node::GROUP, name)
    }
}

/// The run that a pod or a report says it belongs to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    pub namespace: String,
    pub run: String,
    /// Equal to [`Owner::group_of`] that run.
    group: String,
}

impl Owner {
    fn of(object: &impl Resource) -> Self {
        let namespace = object.namespace().unwrap_or_default();
        let uid = object.labels().get(names::RUN_UID_LABEL).map_or("", String::as_str);
        let run = object.owner_references().iter().find(|owner| owner.uid == uid).map(|owner| owner.name.clone());
        Self { group: format!("{namespace}/{uid}"), run: run.unwrap_or_default(), namespace }
    }

    /// The group that holds a run's pods and reports in the caches.
    pub fn group_of(run: &BenchmarkRun) -> String {
        format!("{}/{}", run.namespace().unwrap_or_default(), run.uid().unwrap_or_default())
    }

    pub fn reference(&self) -> ObjectRef<BenchmarkRun> {
        ObjectRef::new(&self.run).within(&self.namespace)
    }
}
