//! What one node saw of a fabric check.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Name;
use crate::{Finite, Label, Problem, Text};

/// What one node saw of a fabric check, or of a part of one. Entries of the same node add up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The node's name.
    pub node: Name,
    /// The nearest switch that its labels name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switch: Option<Text<512>>,
    /// Its GPUs' count and model, or that it has none. Only nodes that are alike are tested with each other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Label>,
    /// Why it takes no further part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    /// Its tests with one other node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub pairs: Vec<PairTest>,
    /// Its part in all-to-all tests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub all_to_all: Vec<AllToAllTest>,
    /// Its InfiniBand ports, at the end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub ports: Vec<Port>,
    /// Whether the coordinator said that no round is left.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub finished: bool,
}

/// One end's account of a test between two nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PairTest {
    /// The first round is 1.
    pub round: u16,
    /// The other node.
    pub peer: Name,
    /// GB/s each way between the first GPUs of both nodes, the second, and so on; null for a rail that failed.
    #[serde(rename = "railsGBps")]
    #[schemars(length(max = 64))]
    pub rails: Vec<Option<Finite>>,
    /// For how much of the timed work an end had no processor.
    #[serde(default)]
    pub waited_percent: u8,
    /// Why some rail failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Text<400>>,
}

/// One node's account of an all-to-all test, in which it timed each peer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AllToAllTest {
    /// The first round is 1.
    pub round: u16,
    /// The first of the nodes that took part, which tells this test from others of its round.
    pub first: Name,
    /// How many took part.
    pub size: u16,
    /// Its fastest peer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fastest: Option<Name>,
    /// The slowest of the peers that were far under its best ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4))]
    pub slow: Vec<Name>,
    /// The peer that it was working with when it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stuck_on: Option<Name>,
    /// Why it did not reach the end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Text<400>>,
}

/// A port of an InfiniBand or RoCE adapter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Port {
    /// The adapter and the port's number, as in mlx5_0:1.
    pub name: Label,
    /// Whether its state is ACTIVE.
    pub active: bool,
    /// Its rate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gigabits_per_second: Option<Finite>,
    /// By how much its error counters rose during the check.
    #[serde(default)]
    pub new_errors: u64,
}

impl Entry {
    pub fn of(node: &str) -> Self {
        Self { node: node.into(), ..Self::default() }
    }

    /// Takes in a later entry of the same node.
    pub fn add(&mut self, later: Self) {
        self.switch = self.switch.take().or(later.switch);
        self.hardware = self.hardware.take().or(later.hardware);
        self.problem = self.problem.take().or(later.problem);
        self.pairs.extend(later.pairs);
        self.all_to_all.extend(later.all_to_all);
        if !later.ports.is_empty() {
            self.ports = later.ports;
        }
        self.finished |= later.finished;
    }
}
