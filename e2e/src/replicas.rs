//! The operator's pods.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::ObjectList;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::wait::poll;
use crate::{Cluster, OPERATOR_NAMESPACE, RELEASE};

const SELECTOR: &str = "--selector=app.kubernetes.io/component=operator";

/// A running container of the operator.
#[derive(Clone, Debug)]
pub struct Replica {
    /// Its pod's name.
    pub name: String,
    pub node: String,
    /// Where it serves, in the cluster's network.
    pub address: SocketAddr,
    pub restarts: i32,
    container: String,
    cluster: Cluster,
}

impl Cluster {
    /// The replicas that run now.
    pub fn replicas(&self) -> Result<Vec<Replica>> {
        Ok(self.operator_pods()?.iter().filter_map(|pod| Replica::of(self, pod)).collect())
    }

    /// Waits for a replica that holds the Lease, and says so itself. Only it exports the cluster's series.
    pub fn leader(&self) -> Result<Replica> {
        poll("a leader", || {
            let holder = ["get", "lease", RELEASE, "-n", OPERATOR_NAMESPACE, "-o", "jsonpath={.spec.holderIdentity}"];
            let holder = self.kubectl(&holder)?;
            let leader = self.replicas()?.into_iter().find(|replica| replica.name == holder);
            let leader = leader.with_context(|| format!("the holder {holder:?} is not running"))?;
            ensure!(leader.leads()?, "{holder} does not lead yet");
            Ok(leader)
        })
    }

    /// The last lines of each replica's log, or why they could not be read.
    pub fn operator_log(&self, lines: usize) -> String {
        let tail = format!("--tail={lines}");
        let log = self.kubectl(&["logs", "-n", OPERATOR_NAMESPACE, SELECTOR, &tail, "--prefix", "--ignore-errors"]);
        log.unwrap_or_else(|error| format!("{error:#}"))
    }

    pub(crate) fn operator_pods(&self) -> Result<Vec<Pod>> {
        let list = self.kubectl(&["get", "pods", "-n", OPERATOR_NAMESPACE, SELECTOR, "-o", "json"])?;
        Ok(serde_json::from_str::<ObjectList<Pod>>(&list)?.items)
    }
}

impl Replica {
    fn of(cluster: &Cluster, pod: &Pod) -> Option<Self> {
        let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
        let container = status.container_statuses.as_ref()?.first()?;
        container.state.as_ref()?.running.as_ref()?;
        Some(Self {
            name: pod.name_any(),
            node: pod.spec.as_ref()?.node_name.clone()?,
            address: SocketAddr::new(status.pod_ip.as_ref()?.parse().ok()?, 8080),
            restarts: container.restart_count,
            container: container.container_id.as_ref()?.strip_prefix("containerd://")?.to_owned(),
            cluster: cluster.clone(),
        })
    }

    /// Sends a signal to this container, and no later one.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(self.process()?, signal)?)
    }

    /// One of its pages, such as `/metrics`.
    pub fn get(&self, path: &str) -> Result<String> {
        page(self.cluster.connect(self.address)?, path, &std::fs::read_to_string(self.cluster.scraper_token_file())?)
    }

    pub fn leads(&self) -> Result<bool> {
        Ok(self.get("/metrics")?.contains("\ngpuassay_leader 1\n"))
    }

    /// The processor time that it has used, and the most memory in bytes that it has held.
    pub fn usage(&self) -> Result<(Duration, u64)> {
        let process = format!("/proc/{}", self.process()?);
        let status = std::fs::read_to_string(format!("{process}/status"))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        let mut nanoseconds = 0;
        for thread in std::fs::read_dir(format!("{process}/task"))? {
            let schedule = std::fs::read_to_string(thread?.path().join("schedstat")).unwrap_or_default();
            nanoseconds += schedule.split(' ').next().and_then(|time| time.parse::<u64>().ok()).unwrap_or_default();
        }
        Ok((Duration::from_nanos(nanoseconds), peak.context("no VmHWM")?.parse::<u64>()? << 10))
    }

    /// The host's id for the container's one process, whose control group is named after the container.
    pub fn process(&self) -> Result<Pid> {
        let ids = std::fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let is_it = |id: &Pid| {
            std::fs::read_to_string(format!("/proc/{id}/cgroup")).is_ok_and(|groups| groups.contains(&self.container))
        };
        ids.map(Pid::from_raw).find(is_it).with_context(|| format!("this container of {} has ended", self.name))
    }
}

/// The body of an HTTP page that answers with 200.
pub fn page(mut stream: TcpStream, path: &str, token: &str) -> Result<String> {
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    ensure!(response.split(' ').nth(1) == Some("200"), "{response}");
    Ok(response.split_once("\r\n\r\n").context("no body")?.1.to_owned())
}
