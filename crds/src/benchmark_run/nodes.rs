//! Which nodes and GPUs a run takes.

use std::{collections::BTreeMap, str::FromStr};

use assay_report::schema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Share;

/// Which nodes to measure. The targets are fixed when the run starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::exactly_one)]
pub struct Nodes {
    #[serde(flatten)]
    pub choice: NodeChoice,
    /// How many nodes are measured at a time: a count or a percentage of the targets.
    #[serde(default = "all")]
    pub max_concurrent: Share,
    /// How many targets must reach Pass or Fail for the run to pass: a count or a percentage.
    #[serde(default = "all")]
    pub min_coverage: Share,
    /// Wait for a node whose GPUs are in use, or Skip it, so that only nodes that are idle now become targets.
    #[serde(default)]
    pub when_busy: WhenBusy,
    /// Takes at most this many targets: idle nodes first, then those untested for longest, and failed nodes last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub limit: Option<u16>,
    /// Measures cordoned nodes too.
    #[serde(default)]
    pub include_cordoned: bool,
    /// Taints to tolerate, besides those of GPU nodes and failed nodes, and the operator's agent.tolerations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub tolerations: Vec<Toleration>,
    /// Labels that each node must have before it is measured. They are awaited until timeouts.queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_for: Option<LabelSelector>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum NodeChoice {
    /// The nodes with these labels. An empty selector is every GPU node, or every node under AllowFallback.
    Selector(LabelSelector),
    /// The nodes with these names.
    Names(
        #[schemars(length(min = 1, max = 5000), extend("x-kubernetes-list-type" = "set"))]
        #[schemars(inner(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")))]
        Vec<String>,
    ),
}

/// What to do about a node whose GPUs are in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenBusy {
    #[default]
    Wait,
    Skip,
}

/// Kubernetes' label selector, with bounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must all have these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32, "additionalProperties" = {"type": "string", "maxLength": 63}))]
    pub match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub match_expressions: Vec<LabelRequirement>,
}

/// A requirement on one label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "message": "In and NotIn need values; Exists and DoesNotExist take none"
}]))]
pub struct LabelRequirement {
    /// The label's key.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// How the label relates to the values.
    pub operator: LabelOperator,
    /// The values, for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(max = 63)))]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// Kubernetes' toleration, with bounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.operator == 'Exists' || has(self.key)", "message": "a toleration with no key needs the operator Exists"},
    {"rule": "self.operator == 'Equal' || !has(self.value)", "message": "the operator Exists takes no value"}
]))]
pub struct Toleration {
    /// The taint's key. Left out, with the operator Exists, it tolerates every taint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub key: Option<String>,
    /// Whether the taint must have the value, or merely exist.
    #[serde(default)]
    pub operator: TolerationOperator,
    /// The taint's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub value: Option<String>,
    /// The taint's effect. Any by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
}

/// Which GPUs to take on each node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Gpus {
    /// The extended resource that stands for a GPU. On a node that has the same maker's GPUs through DRA, they are claimed.
    #[schemars(length(max = 317), pattern(r"^[a-z0-9][-.a-z0-9]*/[A-Za-z0-9][-._A-Za-z0-9]*$"))]
    pub resource: String,
    /// Claims the GPUs from this DRA class, and takes none from a device plugin.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub device_class_name: Option<String>,
    /// How many GPUs each node should offer. One that offers fewer fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub expected: Option<u16>,
    /// How many GPUs to take. All by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub count: Option<u16>,
    /// Measures time-sliced and MPS GPUs too, through one share. The neighbours' work is in the numbers.
    pub allow_shared: bool,
}

impl Default for Gpus {
    fn default() -> Self {
        Self {
            resource: "nvidia.com/gpu".to_owned(),
            device_class_name: None,
            expected: None,
            count: None,
            allow_shared: false,
        }
    }
}

fn all() -> Share {
    Share::ALL
}

impl FromStr for Toleration {
    type Err = String;

    /// Reads a taint as kubectl writes it. A part that is left out matches anything, and so does the key `*`.
    fn from_str(text: &str) -> Result<Self, String> {
        let (taint, effect) = text.split_once(':').map_or((text, None), |(taint, effect)| (taint, Some(effect)));
        let (key, value) = taint.split_once('=').map_or((taint, None), |(key, value)| (key, Some(value)));
        let is_plain = crate::names::has_only_label_characters;
        if taint != "*" && (key.is_empty() || !is_plain(key) || !value.is_none_or(is_plain)) {
            return Err("write it as KEY[=VALUE][:EFFECT], such as sku=gpu:NoSchedule".to_owned());
        }
        if effect.is_some_and(|effect| !["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&effect)) {
            return Err("its effect must be NoSchedule, PreferNoSchedule or NoExecute".to_owned());
        }
        Ok(Self {
            key: (key != "*").then(|| key.to_owned()),
            operator: if value.is_some() { TolerationOperator::Equal } else { TolerationOperator::Exists },
            value: value.map(str::to_owned),
            effect: effect.map(str::to_owned),
        })
    }
}

impl LabelSelector {
    /// `label` gives the value of an object's label.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let holds = |requirement: &LabelRequirement| {
            let value = label(&requirement.key);
            let listed = value.is_some_and(|value| requirement.values.iter().any(|one| one == value));
            match requirement.operator {
                LabelOperator::In => listed,
                LabelOperator::NotIn => !listed,
                LabelOperator::Exists => value.is_some(),
                LabelOperator::DoesNotExist => value.is_none(),
            }
        };
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_toleration_is_read_from_the_taint_that_it_is_for() {
        let read = |text: &str| text.parse::<Toleration>().map(|toleration| json!(toleration));
        let aks = json!({"key": "sku", "operator": "Equal", "value": "gpu", "effect": "NoSchedule"});
        assert_eq!(read("sku=gpu:NoSchedule"), Ok(aks));
        assert_eq!(read("example.com/new"), Ok(json!({"key": "example.com/new", "operator": "Exists"})));
        assert_eq!(read("*:NoExecute"), Ok(json!({"operator": "Exists", "effect": "NoExecute"})));
        for text in ["", ":NoSchedule", "=a", "*=a", "a b", "a=b=c", "a:noschedule", "a:"] {
            assert!(read(text).is_err(), "{text}");
        }
    }

    #[test]
    fn selectors_match_as_in_kubernetes() {
        let label = |key: &str| (key == "pool").then_some("a");
        let matches = |selector| serde_json::from_value::<LabelSelector>(selector).unwrap().matches(label);
        let holds =
            |key, operator| matches(json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["a"]}]}));
        let operators = ["In", "NotIn", "Exists", "DoesNotExist"];
        assert_eq!(operators.map(|operator| holds("pool", operator)), [true, false, true, false]);
        assert_eq!(operators.map(|operator| holds("zone", operator)), [false, true, false, true]);
        assert!(matches(json!({})) && matches(json!({"matchLabels": {"pool": "a"}})));
        assert!(!matches(json!({"matchLabels": {"pool": "b"}})));
    }
}
