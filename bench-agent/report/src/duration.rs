//! A length of time, written with its unit.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::schema;

const UNITS: [(&str, u64); 6] =
    [("d", 86_400_000_000), ("h", 3_600_000_000), ("m", 60_000_000), ("s", 1_000_000), ("ms", 1_000), ("us", 1)];
const PATTERN: &str = "^([0-9]{1,6}([.][0-9]{1,6})?(us|ms|s|m|h|d)){1,6}$";
const HINT: &str = "must be a duration with its unit (us, ms, s, m, h or d), such as 250ms, 1h30m or 30d";

/// A length of time with its unit, such as `250ms`, `1h30m` or `30d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(std::time::Duration);

impl Duration {
    pub const fn from_millis(millis: u64) -> Self {
        Self(std::time::Duration::from_millis(millis))
    }

    pub const fn from_secs(seconds: u64) -> Self {
        Self(std::time::Duration::from_secs(seconds))
    }

    pub const fn get(self) -> std::time::Duration {
        self.0
    }
}

impl From<std::time::Duration> for Duration {
    /// Drops what is finer than a microsecond, which the written form cannot hold.
    fn from(duration: std::time::Duration) -> Self {
        Self(std::time::Duration::new(duration.as_secs(), duration.subsec_micros() * 1_000))
    }
}

/// Reads one number and its unit from the front of `text`, as microseconds.
fn leading_term(text: &str) -> Option<(u64, &str)> {
    let (number, rest) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
    let (_, micros) = UNITS.into_iter().find(|(name, _)| *name == unit)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    let digits = |part: &str| part.parse::<u64>().ok().filter(|_| part.len() <= 6 && !part.starts_with('+'));
    Some((digits(whole)? * micros + digits(fraction)? * micros / 10_u64.pow(fraction.len() as u32), rest))
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} {HINT}");
        let (mut total, mut rest) = leading_term(text).ok_or_else(invalid)?;
        while !rest.is_empty() {
            let (micros, after) = leading_term(rest).ok_or_else(invalid)?;
            (total, rest) = (total.checked_add(micros).ok_or_else(invalid)?, after);
        }
        Ok(Self(std::time::Duration::from_micros(total)))
    }
}

impl fmt::Display for Duration {
    /// Whole numbers from the largest unit down: `1h30m`, never `1.5h`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0.as_micros();
        if left == 0 {
            return f.write_str("0s");
        }
        for (unit, micros) in UNITS.map(|(unit, micros)| (unit, u128::from(micros))) {
            if left >= micros {
                write!(f, "{}{unit}", left / micros)?;
                left %= micros;
            }
        }
        Ok(())
    }
}

schema::as_string!(Duration, schema::string_matching(PATTERN, 40, HINT));

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_each_unit_and_sums_terms() {
        for (text, millis) in [("250ms", 250), ("1.5h", 5_400_000), ("1h30m", 5_400_000), ("30d", 2_592_000_000)] {
            assert_eq!(text.parse(), Ok(Duration::from_millis(millis)), "{text}");
        }
        assert_eq!("1.5h".parse::<Duration>().unwrap().to_string(), "1h30m");
    }

    #[test]
    fn refuses_what_has_no_unit_or_no_number() {
        for text in ["", "5", "s", "-5s", "+5s", "5 s", "5w", "1.s", "1h30", "1e3s", "9999999d"] {
            assert!(text.parse::<Duration>().unwrap_err().contains("such as 250ms"), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_written_reads_back(micros in 0..80_000_000_000_000_000_u64) {
            let duration = Duration::from(std::time::Duration::from_micros(micros));
            prop_assert_eq!(duration.to_string().parse(), Ok(duration));
        }

        #[test]
        fn what_the_schema_admits_is_read(text in &PATTERN[1..PATTERN.len() - 1]) {
            prop_assert!(text.parse::<Duration>().is_ok());
        }
    }
}
