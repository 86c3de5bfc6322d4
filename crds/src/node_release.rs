//! `NodeRelease`: a person's request to clear a node's failures. The operator carries it out, and so stays the only
//! writer of verdicts.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conditions;

/// Which node to release, and why. It cannot be changed.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gpuassay.dev",
    version = "v1alpha1",
    kind = "NodeRelease",
    namespaced,
    category = "assay",
    status = "ReleaseStatus",
    doc = "Clears the failures that a node had when this was created, once, and starts its baseline again. It counts only in the operator's namespace.",
    printcolumn(name = "Node", type_ = "string", json_path = ".spec.node"),
    printcolumn(name = "By", type_ = "string", json_path = ".spec.requestedBy"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "a release is immutable: create a new one"}
]))]
pub struct NodeReleaseSpec {
    /// The node's name.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub node: String,
    /// Why, for the node's history.
    #[schemars(length(max = 256), pattern(r"\S"))]
    pub reason: String,
    /// The user name of whoever creates this, as kubectl auth whoami shows it. The chart's admission policy refuses any other.
    #[schemars(length(min = 1, max = 253))]
    pub requested_by: String,
}

/// What came of the request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ReleaseStatus {
    /// The generation that this status describes; -1 until the operator has seen the request.
    pub observed_generation: i64,
    /// Ready once it has been carried out; Stalled if it never will be.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions::schema")]
    pub conditions: Vec<Condition>,
}
