//! The parameters of the collective benchmark. Names are those of nccl-tests, so that the two can be compared.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Parameters of NCCL collectives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Collective {
    /// Which collectives; all five by default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5))]
    pub operations: Vec<Operation>,
    /// Which data types; float by default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 3))]
    pub dtypes: Vec<CollectiveType>,
    /// Only in place, or only out of place; both by default. alltoall is always out of place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_place: Option<bool>,
    /// The message sizes in bytes. By default from 1 KiB to 1 GiB, each four times the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(range(min = 1024, max = 68_719_476_736_u64)))]
    pub sizes: Vec<u64>,
}

/// A collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    AllReduce,
    AllGather,
    ReduceScatter,
    Broadcast,
    #[serde(rename = "alltoall")]
    AllToAll,
}

/// The data types of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CollectiveType {
    Float,
    Half,
    Bfloat16,
}

/// One sweep over the sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sweep {
    pub operation: Operation,
    pub dtype: CollectiveType,
    pub in_place: bool,
}

impl Collective {
    pub fn sweeps(&self) -> Vec<Sweep> {
        let mut sweeps = Vec::new();
        for operation in self.operations() {
            let wanted = if operation == Operation::AllToAll { Some(false) } else { self.in_place };
            for dtype in self.dtypes() {
                let places = [false, true].into_iter().filter(|each| wanted.is_none_or(|wanted| wanted == *each));
                sweeps.extend(places.map(|in_place| Sweep { operation, dtype, in_place }));
            }
        }
        sweeps
    }

    pub(super) fn operations(&self) -> Vec<Operation> {
        use Operation::*;
        each_once(&self.operations, [AllReduce, AllGather, ReduceScatter, Broadcast, AllToAll])
    }

    pub(super) fn dtypes(&self) -> Vec<CollectiveType> {
        each_once(&self.dtypes, [CollectiveType::Float])
    }

    /// Smallest first, each once.
    pub fn sizes(&self) -> Vec<u64> {
        each_once(&self.sizes, (10..=30).step_by(2).map(|power| 1 << power))
    }
}

fn each_once<T: Copy + Ord>(listed: &[T], default: impl IntoIterator<Item = T>) -> Vec<T> {
    if listed.is_empty() {
        Vec::from_iter(default)
    } else {
        Vec::from_iter(BTreeSet::from_iter(listed.iter().copied()))
    }
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::AllReduce => "all_reduce",
            Self::AllGather => "all_gather",
            Self::ReduceScatter => "reduce_scatter",
            Self::Broadcast => "broadcast",
            Self::AllToAll => "alltoall",
        }
    }

    /// The bytes that cross each GPU's link, for one byte of the message.
    pub fn bus_factor(self, ranks: usize) -> f64 {
        let others = (ranks as f64 - 1.0) / ranks as f64;
        match self {
            Self::AllReduce => 2.0 * others,
            Self::AllGather | Self::ReduceScatter | Self::AllToAll => others,
            Self::Broadcast => 1.0,
        }
    }
}

impl CollectiveType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Float => "float",
            Self::Half => "half",
            Self::Bfloat16 => "bfloat16",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_listed_twice_is_measured_once() {
        let listed =
            r#"{"operations": ["alltoall", "broadcast", "alltoall"], "inPlace": true, "sizes": [4096, 1024, 4096]}"#;
        let collective: Collective = serde_json::from_str(listed).unwrap();
        let sweeps: Vec<_> = collective.sweeps().iter().map(|sweep| (sweep.operation.name(), sweep.in_place)).collect();
        assert_eq!((sweeps, collective.sizes()), (vec![("broadcast", true), ("alltoall", false)], vec![1024, 4096]));
    }

    #[test]
    fn bus_factors_are_those_of_nccl_tests() {
        let factors = [Operation::AllReduce, Operation::AllGather, Operation::Broadcast].map(|each| each.bus_factor(8));
        assert_eq!(factors, [1.75, 0.875, 1.0]);
    }
}
