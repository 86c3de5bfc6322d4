//! Conditions, as kstatus (Flux, Helm) and `kubectl wait` read them.

use assay_report::Text;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::{Schema, SchemaGenerator, json_schema};

pub const READY: &str = "Ready";
/// Present, and True, only while the operator is working on the object.
pub const RECONCILING: &str = "Reconciling";
/// Present, and True, only when waiting will not make the object Ready.
pub const STALLED: &str = "Stalled";

/// Builds an object's conditions anew, keeping the transition time of each whose status did not change.
pub struct Conditions<'a> {
    previous: &'a [Condition],
    generation: Option<i64>,
    now: Time,
    built: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn new(previous: &'a [Condition], generation: Option<i64>, now: Timestamp) -> Self {
        Self { previous, generation, now: time(now), built: Vec::new() }
    }

    /// Adds a condition. A `status` of `None` is Unknown.
    pub fn with(mut self, type_: &str, status: Option<bool>, reason: impl ToString, message: &str) -> Self {
        let status = status.map_or("Unknown", |status| if status { "True" } else { "False" });
        let unchanged = self.previous.iter().find(|old| old.type_ == type_ && old.status == status);
        self.built.push(Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: reason.to_string(),
            message: Text::<2048>::from(message).to_string(),
            observed_generation: self.generation,
            last_transition_time: unchanged.map_or(&self.now, |old| &old.last_transition_time).clone(),
        });
        self
    }

    /// Adds `Ready: False` and `Stalled: True`, with the same reason and message.
    pub fn stalled(self, reason: impl ToString, message: &str) -> Self {
        let reason = reason.to_string();
        self.with(READY, Some(false), &reason, message).with(STALLED, Some(true), &reason, message)
    }

    pub fn build(self) -> Vec<Condition> {
        self.built
    }
}

pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    conditions.iter().any(|condition| condition.type_ == type_ && condition.status == "True")
}

/// A time as the API server stores it, in whole seconds, so that what was written compares equal to what is read.
pub fn time(timestamp: Timestamp) -> Time {
    Time(Timestamp::from_second(timestamp.as_second()).unwrap_or(timestamp))
}

/// The bounded schema of a list of conditions, for `#[schemars(schema_with)]`.
pub fn schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": 16,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status", "reason", "message", "lastTransitionTime"],
            "properties": {
                "type": {"type": "string", "maxLength": 64, "description": "Which condition this is."},
                "status": {"type": "string", "enum": ["True", "False", "Unknown"], "description": "Whether it holds."},
                "reason": {"type": "string", "maxLength": 64, "description": "Why, in one word."},
                "message": {"type": "string", "maxLength": 2048, "description": "Why, for people."},
                "observedGeneration": {"type": "integer", "description": "The generation that it describes."},
                "lastTransitionTime": {"type": "string", "format": "date-time", "description": "When its status last changed."}
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |millis| Timestamp::from_millisecond(millis).unwrap();
        let first =
            Conditions::new(&[], Some(1), at(1500)).with(READY, None, "A", "").with(STALLED, None, "A", "").build();
        let second = Conditions::new(&first, Some(1), at(9000))
            .with(READY, None, "B", "")
            .with(STALLED, Some(true), "B", "")
            .build();
        assert_eq!([0, 1].map(|index| second[index].last_transition_time.0), [at(1000), at(9000)]);
        assert!(is_true(&second, STALLED) && !is_true(&second, READY));
    }
}
