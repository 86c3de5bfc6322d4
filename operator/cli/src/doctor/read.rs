//! All that `doctor` asks of the cluster. No answer is needed for another, and none is awaited past one deadline.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use assay_pods::{
    NodeView,
    devices::dra::{self, Slice},
    kueue,
};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::Pod,
};
use kube::{
    Client,
    api::{ListParams, PostParams},
    core::Request,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::cluster::{nodes, request};

/// The lists get most of the time, and the dry runs that depend on them the rest.
const FOR_LISTS: Duration = Duration::from_secs(6);
const FOR_ALL: Duration = Duration::from_secs(9);
const OF_THE_OPERATOR: &str = "app.kubernetes.io/name=gpu-assay,app.kubernetes.io/component=operator";
const MONITORING: &str = "/apis/monitoring.coreos.com/v1";

/// What was read, or why it could not be.
pub type Read<T> = std::result::Result<T, String>;

pub struct Cluster {
    /// Its major and minor version.
    pub version: (u32, u32),
    /// Each `group/version` that it serves.
    pub groups: Vec<String>,
    pub nodes: Read<Vec<NodeView>>,
    pub slices: Read<Vec<Arc<Slice>>>,
    pub device_classes: Read<Vec<Value>>,
    pub deployments: Read<Vec<Deployment>>,
    pub operator_pods: Read<Vec<Pod>>,
    pub daemon_sets: Read<Vec<DaemonSet>>,
    pub flavors: Read<Vec<Value>>,
    pub local_queues: Read<Vec<Value>>,
    /// The plural names of the Prometheus Operator's kinds, and of DRA's that taint.
    pub optional_kinds: Read<Vec<String>>,
    pub prometheuses: Read<Vec<Value>>,
    pub service_monitors: Read<Vec<Value>>,
    pub namespaces: Read<Vec<Value>>,
    pub may_create_runs: Read<bool>,
    pub user: Option<String>,
}

pub struct Reader {
    client: Client,
    start: Instant,
}

pub enum Tried {
    /// With the object as admission left it.
    Accepted(Value),
    Refused(String),
    Unknown(String),
}

impl Reader {
    pub fn new(client: Client) -> Self {
        Self { client, start: Instant::now() }
    }

    pub async fn cluster(&self, namespace: &str, operator_namespace: &str) -> Result<Cluster> {
        let client = &self.client;
        let basics = async { tokio::try_join!(request(client.apiserver_version()), request(client.list_api_groups())) };
        let late = |_| anyhow::anyhow!("the API server did not answer in {} seconds", FOR_LISTS.as_secs());
        let (version, groups) = timeout_at(self.start + FOR_LISTS, basics).await.map_err(late)??;
        let number = |text: &str| text.trim_end_matches('+').parse().unwrap_or_default();
        let groups: Vec<String> =
            groups.groups.into_iter().flat_map(|it| it.versions).map(|it| it.group_version).collect();
        let served = |version: &&&str| groups.contains(&format!("{}/{version}", kueue::GROUP));
        let kueue =
            format!("/apis/{}/{}", kueue::GROUP, kueue::VERSIONS.iter().find(served).unwrap_or(&kueue::VERSIONS[0]));
        let attributes =
            json!({"namespace": namespace, "verb": "create", "group": "gpuassay.dev", "resource": "benchmarkruns"});
        let (
            (nodes, slices, device_classes, daemon_sets),
            (deployments, operator_pods, access, user),
            (flavors, local_queues, optional_kinds),
            (prometheuses, service_monitors, namespaces),
        ) = tokio::join!(
            futures::future::join4(
                self.in_time(nodes::nodes(client, None)),
                self.in_time(nodes::slices(client)),
                self.list(format!("/apis/{}/{}/deviceclasses", dra::GROUP, dra::VERSION), ""),
                self.list("/apis/apps/v1/daemonsets".to_owned(), ""),
            ),
            futures::future::join4(
                self.of_the_operator("/apis/apps/v1", "deployments", operator_namespace),
                self.of_the_operator("/api/v1", "pods", operator_namespace),
                self.review(
                    "authorization",
                    "SelfSubjectAccessReview",
                    json!({"spec": {"resourceAttributes": attributes}})
                ),
                self.review("authentication", "SelfSubjectReview", json!({})),
            ),
            futures::future::join3(
                self.list(format!("{kueue}/resourceflavors"), ""),
                self.list(format!("{kueue}/namespaces/{namespace}/localqueues"), ""),
                self.optional_kinds(&groups),
            ),
            futures::future::join3(
                self.list(format!("{MONITORING}/prometheuses"), ""),
                self.of_the_operator(MONITORING, "servicemonitors", operator_namespace),
                self.list("/api/v1/namespaces".to_owned(), ""),
            ),
        );
        Ok(Cluster {
            version: (number(&version.major), number(&version.minor)),
            may_create_runs: access.map(|review| review["status"]["allowed"] == true),
            user: user.ok().and_then(|review| Some(review["status"]["userInfo"]["username"].as_str()?.to_owned())),
            groups,
            nodes,
            slices,
            device_classes,
            deployments,
            operator_pods,
            daemon_sets,
            flavors,
            local_queues,
            optional_kinds,
            prometheuses,
            service_monitors,
            namespaces,
        })
    }

    /// Has the API server admit an object, and store nothing.
    pub async fn dry_run(&self, url: &str, object: &Value) -> Tried {
        match timeout_at(self.start + FOR_ALL, self.post(url, object, true)).await {
            Ok(Ok(admitted)) => Tried::Accepted(admitted),
            Ok(Err(kube::Error::Api(status))) if status.message.contains("cannot create resource") => {
                Tried::Unknown(status.message)
            }
            Ok(Err(kube::Error::Api(status))) => Tried::Refused(status.message),
            Ok(Err(error)) => Tried::Unknown(error.to_string()),
            Err(_) => Tried::Unknown(LATE.to_owned()),
        }
    }

    async fn post(&self, url: &str, object: &Value, dry_run: bool) -> kube::Result<Value> {
        let request = Request::new(url).create(&PostParams { dry_run, field_manager: None }, object.to_string().into());
        self.client.request(request.map_err(kube::Error::BuildRequest)?).await
    }

    /// A review is a question that is put with a POST, and is not stored.
    async fn review(&self, group: &str, kind: &str, mut review: Value) -> Read<Value> {
        review["apiVersion"] = json!(format!("{group}.k8s.io/v1"));
        review["kind"] = json!(kind);
        self.in_time(self.post(&format!("/apis/{group}.k8s.io/v1/{}s", kind.to_lowercase()), &review, false)).await
    }

    async fn optional_kinds(&self, groups: &[String]) -> Read<Vec<String>> {
        let wanted = groups.iter().filter(|it| it.starts_with("monitoring.coreos.com/") || it.starts_with(dra::GROUP));
        let lists =
            futures::future::try_join_all(wanted.map(|it| self.in_time(self.client.list_api_group_resources(it))))
                .await?;
        Ok(lists.into_iter().flat_map(|list| list.resources).map(|resource| resource.name).collect())
    }

    /// In any namespace. For one who may not list them all, only what is found in the usual one is an answer.
    async fn of_the_operator<T: DeserializeOwned>(&self, api: &str, plural: &str, namespace: &str) -> Read<Vec<T>> {
        let cause = match self.list(format!("{api}/{plural}"), OF_THE_OPERATOR).await {
            Err(cause) => cause,
            found => return found,
        };
        let found = self.list(format!("{api}/namespaces/{namespace}/{plural}"), OF_THE_OPERATOR).await?;
        if found.is_empty() { Err(format!("there is none in {namespace}, and {cause}")) } else { Ok(found) }
    }

    /// A kind that the cluster lacks has no objects.
    async fn list<T: DeserializeOwned>(&self, url: String, labels: &str) -> Read<Vec<T>> {
        let listed = async {
            match nodes::list(&self.client, &url, ListParams::default().labels(labels)).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
                listed => listed,
            }
        };
        self.in_time(listed).await
    }

    async fn in_time<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Read<T> {
        let answer = timeout_at(self.start + FOR_LISTS, request(call)).await.map_err(|_| LATE.to_owned())?;
        answer.map_err(|error| format!("{error:#}"))
    }
}

const LATE: &str = "the API server did not answer in time";

#[cfg(test)]
impl Default for Cluster {
    /// One that has nothing, of which all could be read.
    fn default() -> Self {
        Self {
            version: (1, 34),
            groups: Vec::new(),
            nodes: Ok(Vec::new()),
            slices: Ok(Vec::new()),
            device_classes: Ok(Vec::new()),
            deployments: Ok(Vec::new()),
            operator_pods: Ok(Vec::new()),
            daemon_sets: Ok(Vec::new()),
            flavors: Ok(Vec::new()),
            local_queues: Ok(Vec::new()),
            optional_kinds: Ok(Vec::new()),
            prometheuses: Ok(Vec::new()),
            service_monitors: Ok(Vec::new()),
            namespaces: Ok(Vec::new()),
            may_create_runs: Ok(true),
            user: None,
        }
    }
}
