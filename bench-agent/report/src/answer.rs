//! Whether what a GPU computed was right.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Finite, Label, Text};

/// A computed result held against a known one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// What was checked.
    pub name: Label,
    /// The index of the GPU that computed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<u16>,
    /// The distance from the known result, or the count of wrong values; absent if the result was not finite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Finite>,
    /// The largest error of a right answer.
    pub gate: Finite,
    /// What a tool found wrong, as a clause, where the error and the gate alone would not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<Text<256>>,
}

impl Answer {
    pub fn is_right(&self) -> bool {
        self.error.is_some_and(|error| error.get().abs() <= self.gate.get())
    }

    /// What is wrong with it, as a clause.
    pub fn finding(&self) -> String {
        match (&self.detail, self.error) {
            (Some(detail), _) => detail.to_string(),
            (None, Some(error)) => format!("its error is {error} and the limit is {}", self.gate),
            (None, None) => "it is not a finite number".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_right_up_to_its_gate_on_either_side() {
        let is_right =
            |error: f64| Answer { error: Finite::new(error), gate: 2.into(), ..Answer::default() }.is_right();
        assert_eq!([0.0, 2.0, -2.0].map(is_right), [true; 3]);
        assert_eq!([2.001, -2.001, f64::NAN, f64::INFINITY].map(is_right), [false; 4]);
    }
}
