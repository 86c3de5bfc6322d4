//! The list of a run's targets, as its status holds it. Thousands of names would be most of the object as a plain list.

use std::{collections::BTreeMap, io};

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::gzip;

/// Some 15,000 names that are mostly random.
const MAX_BYTES: usize = 256 << 10;
const MAX_UNCOMPRESSED_BYTES: usize = 4 << 20;

/// The targets, as they were fixed before any pod was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Targets {
    /// Their names in order, a node or a group to a line, after gzip and base64. It never changes.
    #[schemars(length(max = MAX_BYTES))]
    names: String,
    /// A bit for each, lowest first, in base64: whether its BenchmarkReport has been made.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = MAX_BYTES))]
    reported: String,
}

/// One node or one group, beside its name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    /// A group's members after the first.
    pub others: Vec<String>,
    /// Whether its report has been made.
    pub is_reported: bool,
}

impl Targets {
    /// Takes each target's name, with the other members if it is a group.
    pub fn new(names: &BTreeMap<String, Vec<String>>) -> Result<Self, String> {
        let line =
            |(name, others): (&String, &Vec<String>)| [std::slice::from_ref(name), others].concat().join(" ") + "\n";
        let lines: String = names.iter().map(line).collect();
        let encoded = gzip::encode(lines.as_bytes()).map_err(|error| error.to_string())?;
        if encoded.len() > MAX_BYTES || lines.len() > MAX_UNCOMPRESSED_BYTES {
            return Err(format!(
                "the names of {} targets take more than {} KiB compressed",
                names.len(),
                MAX_BYTES >> 10
            ));
        }
        Ok(Self { names: encoded, reported: String::new() })
    }

    pub fn open(&self) -> io::Result<BTreeMap<String, Target>> {
        let lines = String::from_utf8(gzip::decode(&self.names, MAX_UNCOMPRESSED_BYTES)?).map_err(io::Error::other)?;
        let bits = BASE64_STANDARD.decode(&self.reported).map_err(io::Error::other)?;
        let is_reported = |index: usize| bits.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1);
        let target = |(index, line): (usize, &str)| {
            let mut names = line.split(' ').map(str::to_owned);
            Some((names.next()?, Target { others: names.collect(), is_reported: is_reported(index) }))
        };
        Ok(lines.lines().enumerate().filter_map(target).collect())
    }

    /// The same list, with these bits in the order of the names.
    pub fn with_reported(&self, reported: impl IntoIterator<Item = bool>) -> Self {
        let bits: Vec<bool> = reported.into_iter().collect();
        let byte = |bits: &[bool]| bits.iter().rev().fold(0_u8, |byte, bit| byte << 1 | u8::from(*bit));
        Self {
            names: self.names.clone(),
            reported: BASE64_STANDARD.encode(bits.chunks(8).map(byte).collect::<Vec<u8>>()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::hash;

    #[test]
    fn each_name_comes_back_with_its_own_bit() {
        let target =
            |index: usize| Target { others: vec!["other".into(); index % 4], is_reported: index.is_multiple_of(3) };
        let list: BTreeMap<String, Target> = (0..21).map(|index| (format!("node-{index}"), target(index))).collect();
        let targets = Targets::new(&list.iter().map(|(name, it)| (name.clone(), it.others.clone())).collect()).unwrap();
        assert!(targets.open().unwrap().values().all(|target| !target.is_reported));
        assert_eq!(targets.with_reported(list.values().map(|target| target.is_reported)).open().unwrap(), list);
    }

    #[test]
    fn five_thousand_cloud_names_fit_and_names_made_to_be_large_are_refused() {
        let names = |count: u32, digits| {
            (0..count)
                .map(|index| (format!("i-{}.ec2.internal", hash(&[&index.to_string()], digits)), Vec::new()))
                .collect()
        };
        assert!(Targets::new(&names(5000, 17)).is_ok_and(|targets| targets.names.len() < MAX_BYTES / 2));
        assert!(Targets::new(&names(10_000, 64)).unwrap_err().contains("more than 256 KiB"));
    }
}
