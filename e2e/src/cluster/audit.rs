//! The API server's own record of what the operator writes.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::Cluster;
use crate::{OPERATOR_NAMESPACE, RELEASE};

pub(crate) const LOG_FILE: &str = "operator-writes.log";

pub(crate) fn policy() -> Value {
    let operator = format!("system:serviceaccount:{OPERATOR_NAMESPACE}:{RELEASE}");
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
            // Reviews are questions, and store nothing.
            {"level": "None", "resources": [{"group": "authentication.k8s.io"}, {"group": "authorization.k8s.io"}]},
            {"level": "Metadata", "users": [operator], "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
        ],
    })
}

/// One request to write, whether or not it succeeded.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    /// The name of the replica's pod.
    pub replica: String,
    pub verb: String,
    /// With its subresource, as in `benchmarkruns/status`.
    pub resource: String,
    pub code: u64,
}

impl Cluster {
    /// Every write of the operator since the cluster started, oldest first, but for those to its Lease.
    pub fn operator_writes(&self) -> Result<Vec<Write>> {
        let log = fs::read_to_string(self.folder.join(LOG_FILE))?;
        // The last line may be half written.
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(events.map(|event| Write::from_event(&event)).collect())
    }

    /// Returns within a millisecond of the operator's `count`th write from now, or at `limit`.
    pub fn await_writes(&self, count: usize, limit: Duration) -> Result<()> {
        let mut log = File::open(self.folder.join(LOG_FILE))?;
        log.seek(SeekFrom::End(0))?;
        let (deadline, mut added) = (Instant::now() + limit, Vec::new());
        while added.iter().filter(|byte| **byte == b'\n').count() < count && Instant::now() < deadline {
            while log.read_to_end(&mut added)? == 0 && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        Ok(())
    }
}

impl Write {
    fn from_event(event: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let object = &event["objectRef"];
        let resource: Vec<_> = ["resource", "subresource"].iter().filter_map(|part| object[part].as_str()).collect();
        Self {
            replica: text(&event["user"]["extra"]["authentication.kubernetes.io/pod-name"][0]),
            verb: text(&event["verb"]),
            resource: resource.join("/"),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
        }
    }
}
