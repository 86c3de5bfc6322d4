//! The plain JSON format: `{"metrics": {name: number}}`. Each such document is one sample, of the node or of
//! the `gpu` that it names.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor},
};
use serde_json::Value;

use super::{Findings, Invocation, Tool, Traits, documents, unreadable};
use crate::{Dimensions, Problem};

pub const TOOL: Tool = Tool {
    name: "JSON",
    detect: |text| text.contains("\"metrics\""),
    metrics: |invocation| invocation.metrics.to_vec(),
    read,
    traits: Traits::NONE,
};

#[derive(Deserialize)]
struct Printed {
    metrics: Option<Values>,
    /// Anything but an index is the program's own note, such as a model.
    #[serde(default)]
    gpu: Value,
}

/// A map that refuses a repeated name, where serde would keep the last.
#[derive(Default)]
struct Values(BTreeMap<String, Value>);

fn read(text: &str, invocation: &Invocation, findings: &mut Findings) -> Result<(), Problem> {
    documents::each_with("metrics", text, |document| {
        let Printed { metrics: Some(Values(values)), gpu } = document.parse()? else { return Ok(()) };
        let gpu = gpu.as_u64().and_then(|index| index.try_into().ok());
        invocation.metrics.iter().try_for_each(|metric| {
            let refuse = |cause: String| unreadable(document.line, format!("the metric {} {cause}", metric.name));
            let value = values.get(&*metric.name).ok_or_else(|| refuse("is missing".to_owned()))?;
            let number = value.as_f64().ok_or_else(|| refuse(format!("is {value}, and must be a number")))?;
            findings.add(document.line, metric, Dimensions { gpu, ..Dimensions::default() }, None, number)
        })
    })
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Values {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of names and numbers")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, Value>()? {
            if self.0.insert(name.clone(), value).is_some() {
                return Err(A::Error::custom(format!("the metric {name} is given twice")));
            }
        }
        Ok(self)
    }
}
