//! A relative limit.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Finite, schema};

const HINT: &str = "must be a percentage above 0% and below 100%, such as 5% or 2.5%";

/// A percentage above 0 and below 100, such as `2.5%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Percent(Finite);

impl Percent {
    pub fn whole(percent: u32) -> Self {
        Self(percent.into())
    }

    /// 5 for 5%.
    pub fn get(self) -> f64 {
        self.0.get()
    }

    /// 0.05 for 5%.
    pub fn share(self) -> f64 {
        self.0.get() / 100.0
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.strip_suffix('%').and_then(|number| number.parse().ok());
        let number = number.filter(|number| *number > 0.0 && *number < 100.0).and_then(Finite::new);
        number.map(Self).ok_or_else(|| format!("{text:?} {HINT}"))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0.get())
    }
}

schema::as_string!(Percent, schema::string_matching("^([1-9][0-9]?([.][0-9]+)?|0[.]0*[1-9][0-9]*)%$", 8, HINT));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn needs_its_sign_and_its_range() {
        let share = |text: &str| Percent::try_from(text.to_owned()).map(Percent::share).ok();
        assert_eq!(["2.5%", "5", "0%", "100%", "NaN%"].map(share), [Some(0.025), None, None, None, None]);
    }
}
