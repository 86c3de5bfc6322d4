//! A number with its unit.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Finite, Label, schema};

/// Units that convert into each other, each with its size in the family's first.
const FAMILIES: [&[(&str, f64)]; 3] = [
    &[("MFLOP/s", 1.0), ("GFLOP/s", 1e3), ("TFLOP/s", 1e6), ("PFLOP/s", 1e9)],
    &[("MB/s", 1.0), ("GB/s", 1e3), ("TB/s", 1e6), ("MiB/s", 1.048_576), ("GiB/s", 1_073.741_824)],
    &[("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9)],
];
const PATTERN: &str = "^-?[0-9]{1,15}([.][0-9]{1,15})?([eE][-+]?[0-9]{1,2})? ?([A-Za-zµ%/][A-Za-z/%_ -]{0,23})?$";
const HINT: &str = "must be a number with its unit, such as 600 TFLOP/s, 2500 GB/s or 50us";

/// A number with its unit, such as `600 TFLOP/s` or `50us`. A plain count has no unit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Quantity {
    pub value: Finite,
    pub unit: Label,
}

impl Quantity {
    /// The value in another unit, if the two measure the same thing.
    pub fn value_in(&self, unit: &str) -> Option<Finite> {
        if self.unit == unit {
            return Some(self.value);
        }
        FAMILIES.iter().find_map(|family| {
            let size = |wanted: &str| family.iter().find(|(name, _)| *name == wanted).map(|(_, size)| size);
            // Rounding removes the conversion's own error, so that a value exactly at its limit stays there.
            Some(Finite::new(self.value.get() * size(&self.unit)? / size(unit)?)?.rounded(14))
        })
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numeric = text.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)).unwrap_or(text.len());
        // A unit may start with an `e`, so the number ends at its last digit.
        let number = text[..numeric].trim_end_matches(|c: char| !c.is_ascii_digit());
        let value = number.parse().ok().and_then(Finite::new).ok_or_else(|| format!("{text:?} {HINT}"))?;
        Ok(Self { value, unit: text[number.len()..].trim().into() })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if self.unit.is_empty() || self.unit == "%" { "" } else { " " };
        write!(f, "{:.*}{space}{}", f.precision().unwrap_or(17), self.value, self.unit)
    }
}

schema::as_string!(Quantity, schema::string_matching(PATTERN, 160, HINT));

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn converted(text: &str, unit: &str) -> Option<f64> {
        text.parse::<Quantity>().unwrap().value_in(unit).map(Finite::get)
    }

    #[test]
    fn converts_within_a_family_only() {
        assert_eq!(converted("2.5 TB/s", "GB/s"), Some(2500.0));
        assert_eq!(converted("0.07ms", "us"), Some(70.0));
        assert_eq!(converted("1e3events/s", "events/s"), Some(1000.0));
        assert_eq!(converted("600 GB/s", "TFLOP/s"), None);
        assert_eq!(converted("600", "TFLOP/s"), None);
    }

    #[test]
    fn refuses_what_is_no_number() {
        for text in ["", "fast", "NaN GB/s", "inf", "1e999 s", "1.2.3 s"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_the_schema_admits_is_read_and_written_back(text in &PATTERN[1..PATTERN.len() - 1]) {
            let quantity: Quantity = text.parse().unwrap();
            prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }
    }
}
