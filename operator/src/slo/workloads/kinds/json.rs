//! Reads JSON that may lack any field, or have it in another type.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    runtime::read::Keep::{self, All, Only},
    slo::workloads::facts::Why,
};

pub const CONDITIONS: Keep =
    Only(&[("type", All), ("status", All), ("reason", All), ("message", All), ("lastTransitionTime", All)]);

pub trait Json {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn count(&self) -> Option<u32>;
    fn time(&self) -> Option<Timestamp>;
    /// Of a status: its last condition of this type.
    fn condition(&self, type_: &str) -> Option<&Value>;

    /// That, if it is true.
    fn holding(&self, type_: &str) -> Option<&Value> {
        self.condition(type_).filter(|condition| condition["status"] == "True")
    }

    /// That, if it is not.
    fn lacking(&self, type_: &str) -> Option<&Value> {
        self.condition(type_).filter(|condition| condition["status"] != "True")
    }

    /// Of a condition.
    fn since(&self) -> Option<Timestamp>;
    /// Of anything with a reason and a message.
    fn why(&self) -> Why;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn count(&self) -> Option<u32> {
        self.as_u64().map(|count| count.try_into().unwrap_or(u32::MAX))
    }

    /// A tenant can write any time, and counting adds to it.
    fn time(&self) -> Option<Timestamp> {
        self.as_str()?.parse().ok().filter(|time: &Timestamp| (0..1 << 35).contains(&time.as_second()))
    }

    fn condition(&self, type_: &str) -> Option<&Value> {
        self["conditions"].items().iter().rfind(|condition| condition["type"] == type_)
    }

    fn since(&self) -> Option<Timestamp> {
        self["lastTransitionTime"].time()
    }

    fn why(&self) -> Why {
        Why::new(self["reason"].text(), self["message"].text())
    }
}
