//! Watches each kind while the cluster serves it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use assay_crds::names::RUN_UID_LABEL;
use jiff::Timestamp;
use kube::{Client, api::DynamicObject, runtime::watcher::Config};
use tokio::sync::{Notify, watch};

use super::{
    Shared,
    kinds::{Gpus, KINDS, Kind},
};
use crate::runtime::{
    Operator,
    watch::{Change, Quota, Watch},
};

const DISCOVERY: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(20);

/// Each `group/version` that the cluster serves. It is sent again at each poll.
type Served = watch::Receiver<HashSet<String>>;

pub fn start(operator: &Operator, tracker: &Shared, gpus: Gpus) {
    let gpus = Arc::new(gpus);
    let (sender, served) = watch::channel(HashSet::new());
    for index in 0..KINDS.len() {
        let source = Source { operator: operator.clone(), tracker: tracker.clone(), gpus: Arc::clone(&gpus), index };
        tokio::spawn(source.follow_while_served(served.clone()));
    }
    tokio::spawn(discover(operator.clone(), sender));
}

/// Discovery needs no right, where a watch of CRDs would need one and would miss DRA's kinds.
async fn discover(operator: Operator, served: watch::Sender<HashSet<String>>) {
    loop {
        match tokio::time::timeout(PATIENCE, operator.client.list_api_groups()).await {
            Ok(Ok(list)) => {
                let versions = list.groups.into_iter().flat_map(|group| group.versions);
                served.send_replace(versions.map(|version| version.group_version).collect());
            }
            failed => tracing::warn!(error = ?failed.map(Result::err), "cannot list the cluster's API groups"),
        }
        tokio::time::sleep(DISCOVERY).await;
    }
}

struct Source {
    operator: Operator,
    tracker: Shared,
    gpus: Arc<Gpus>,
    index: usize,
}

impl Source {
    async fn follow_while_served(self, mut served: Served) {
        let kind = KINDS[self.index];
        let mut is_absent = false;
        while kind.is_built_in() || served.changed().await.is_ok() {
            let groups = served.borrow_and_update().clone();
            match version(&self.operator.client, kind, &groups).await {
                Some(version) => {
                    is_absent = false;
                    self.follow(kind, version).await;
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                None if !std::mem::replace(&mut is_absent, true) => {
                    self.tracker.lock().absent(self.index, Timestamp::now())
                }
                None => {}
            }
        }
    }

    /// Returns when the kind is no longer served in that version.
    async fn follow(&self, kind: &'static Kind, version: &str) {
        // Agent pods would be left out anyway, and the API server need not send them twice.
        let labels = if kind.kind == "Pod" { format!("!{RUN_UID_LABEL}") } else { String::new() };
        let config = Config::default().labels(&labels);
        let quota = Quota::Objects(kind.most);
        let gpus = Arc::clone(&self.gpus);
        let watch = Watch::of(&self.operator, kind.resource(version), kind.name(), config, kind.fields, quota)
            .weighing(move |object: &DynamicObject| kind.facts(object, &gpus).is_some().into());
        let gone = Notify::new();
        let following = watch.listing_after_gaps().follow(|change| {
            if matches!(change, Change::Gap { code: Some(404) }) {
                gone.notify_one();
            }
            self.tracker.lock().on(self.index, change, &self.gpus, Timestamp::now());
        });
        tokio::select! {
            () = following => {}
            () = gone.notified() => {}
        }
    }
}

/// A group can be there for other kinds, as `kubeflow.org` is for notebooks. In doubt, the watch will tell.
async fn version(client: &Client, kind: &Kind, groups: &HashSet<String>) -> Option<&'static str> {
    if kind.is_built_in() {
        return kind.versions.first().copied();
    }
    for version in kind.versions {
        let group = format!("{}/{version}", kind.group);
        if !groups.contains(&group) {
            continue;
        }
        match tokio::time::timeout(PATIENCE, client.list_api_group_resources(&group)).await {
            Ok(Ok(list)) if list.resources.iter().all(|resource| resource.name != kind.plural) => {}
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => {}
            _ => return Some(version),
        }
    }
    None
}
