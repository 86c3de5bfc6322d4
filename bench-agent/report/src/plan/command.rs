//! A benchmark that is a program in the user's own image.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Format, Launcher, Sensitivity};
use crate::{
    Measured, Metric,
    readers::{self, Invocation, Traits},
    schema,
};

/// A program in an image of your own, and how to read what it prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.format == 'Json') == (has(self.metrics) && size(self.metrics) > 0)",
    "message": "list metrics when, and only when, the format is Json"
}, {
    "rule": "has(self.launcher) || !has(self.processesPerNode)",
    "message": "processesPerNode needs a launcher"
}]))]
#[serde(rename_all = "camelCase")]
pub struct Command {
    /// The image that holds the program.
    #[schemars(length(min = 1, max = 512))]
    pub image: String,
    /// The program and its arguments. No shell reads them.
    #[schemars(length(min = 1, max = 64), inner(length(max = 4096)))]
    pub args: Vec<String>,
    /// In a run with groups: what starts the program on every node. The image must hold Open MPI or torchrun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launcher: Option<Launcher>,
    /// How many processes the launcher starts on each node; one for each GPU by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 256))]
    pub processes_per_node: Option<u16>,
    /// The form of what the program prints. In a group of two, Perftest runs as a server and its client.
    pub format: Format,
    /// For the Json format: the metrics that the program must print.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub metrics: Vec<Metric>,
    /// Whether it measures speed, which throttling spoils, or correctness.
    #[serde(default)]
    pub sensitivity: Sensitivity,
    /// Environment variables of the program.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub env: Vec<Variable>,
    /// Claims and ConfigMaps to mount read-only; for runs in a trusted namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub mounts: Vec<Mount>,
}

/// An environment variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = schema::exactly_one)]
pub struct Variable {
    /// Its name.
    #[schemars(length(max = 128), pattern(r"^[A-Za-z_][A-Za-z0-9_]*$"))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!self.startsWith('NVIDIA_') && !self.startsWith('ASSAY_')",
        "message": "NVIDIA_* and ASSAY_* variables are refused: they decide which GPUs are seen and what is measured"
    }]))]
    pub name: String,
    #[serde(flatten)]
    pub source: VariableSource,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum VariableSource {
    /// Its value, taken literally.
    Value(#[schemars(length(max = 1024))] String),
    /// A key of a Secret; for runs in a trusted namespace. The value never reaches a report.
    SecretKeyRef {
        /// The Secret's name.
        #[schemars(length(min = 1, max = 253))]
        name: String,
        /// The key within it.
        #[schemars(length(min = 1, max = 253))]
        key: String,
    },
}

/// A volume that the program can read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = schema::exactly_one)]
pub struct Mount {
    /// Where it appears in the container.
    #[schemars(length(max = 256), pattern(r"^/[^:]+$"))]
    pub path: String,
    #[serde(flatten)]
    pub source: MountSource,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum MountSource {
    /// The name of a PersistentVolumeClaim.
    Claim(#[schemars(length(min = 1, max = 253))] String),
    /// The name of a ConfigMap.
    ConfigMap(#[schemars(length(min = 1, max = 253))] String),
}

impl Command {
    /// For saved output, of whose program nothing else is known.
    pub fn of_saved(format: Format) -> Self {
        Self {
            image: String::new(),
            args: Vec::new(),
            launcher: None,
            processes_per_node: None,
            format,
            metrics: Vec::new(),
            sensitivity: Sensitivity::default(),
            env: Vec::new(),
            mounts: Vec::new(),
        }
    }

    /// The metrics that its format can give, the headline one first.
    pub fn metrics(&self) -> Vec<Metric> {
        (self.format.tool().metrics)(&self.invocation())
    }

    /// Reads what it printed, once [`decode_text`](crate::decode_text) has made text of that.
    pub fn read(&self, text: &str) -> Measured {
        readers::read(self.format, &self.invocation(), text)
    }

    fn invocation(&self) -> Invocation<'_> {
        Invocation { args: &self.args, metrics: &self.metrics, sensitivity: self.sensitivity }
    }

    pub fn traits(&self) -> &'static Traits {
        &self.format.tool().traits
    }

    /// Whether a group runs it as a server and its client.
    pub fn is_client_and_server(&self) -> bool {
        self.launcher.is_none() && self.traits().is_client_and_server
    }
}
