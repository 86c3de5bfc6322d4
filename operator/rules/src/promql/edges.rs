//! Regexes that compare a bucket's `le` label with a number, which PromQL cannot do itself.
//!
//! They find the edges around a threshold in every series, whatever buckets its server was started with. Clients write
//! an exponent only below 0.001 and from a million up, so between those limits its sign alone decides.

use std::ops::Range;

/// The thresholds, in a histogram's own unit, for which the regexes hold.
pub(crate) const COMPARABLE: Range<f64> = 0.001..1e6;

/// Matches `threshold` with any trailing zeros: Prometheus 3 stores `1` as `1.0`.
pub(crate) fn exactly(threshold: f64) -> String {
    match digits(threshold) {
        (whole, fraction) if fraction.is_empty() => format!("{whole}([.]0*)?"),
        (whole, fraction) => format!("{whole}[.]{fraction}0*"),
    }
}

/// Matches every edge greater than `threshold`, `+Inf` included.
pub(crate) fn above(threshold: f64) -> String {
    let (whole, fraction) = digits(threshold);
    let mut wholes = vec![format!("[1-9][0-9]{{{},}}", whole.len())];
    wholes.extend(raised(&whole).map(|prefix| prefix.text + &"[0-9]".repeat(prefix.digits_left)));
    let mut fractions: Vec<String> = raised(&fraction).map(|prefix| prefix.text).collect();
    fractions.push(format!("{fraction}0*[1-9]"));
    format!("({})([.][0-9]*)?|{whole}[.]({})[0-9]*|.*[eE][+]?[0-9]+|[+]Inf", wholes.join("|"), fractions.join("|"))
}

fn digits(value: f64) -> (String, String) {
    let text = value.to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    (whole.to_owned(), fraction.to_owned())
}

struct Prefix {
    text: String,
    digits_left: usize,
}

/// For each position: the digits before it, then any greater digit.
fn raised(digits: &str) -> impl Iterator<Item = Prefix> {
    digits.bytes().enumerate().filter(|(_, digit)| *digit < b'9').map(|(at, digit)| Prefix {
        text: format!("{}[{}-9]", &digits[..at], char::from(digit + 1)),
        digits_left: digits.len() - at - 1,
    })
}

#[cfg(test)]
mod tests {
    use promql_parser::{label::Matcher, parser::token::T_EQL_REGEX};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn regex(pattern: String) -> Matcher {
        Matcher::new_matcher(T_EQL_REGEX, "le".into(), pattern).unwrap()
    }

    #[test]
    fn exponents_and_infinity_fall_on_the_right_side() {
        let above = regex(above(0.25));
        assert!(["+Inf", "1e+06", "2.5E7"].iter().all(|edge| above.is_match(edge)));
        assert!(!["1e-05", "5.0E-4", "0", "0.0", "-1"].iter().any(|edge| above.is_match(edge)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_regexes_agree_with_arithmetic(
            units in 1..3000u32,
            scale in 0..4i32,
            others in prop::collection::vec((0..30_000u32, 0..6i32), 50),
        ) {
            let value = |units: u32, scale: i32| f64::from(units) / 10f64.powi(scale);
            let threshold = value(units, scale);
            let above = regex(above(threshold));
            let exactly = regex(exactly(threshold));
            let near = [(units, scale), (units * 10 + 1, scale + 1), (units * 10 - 1, scale + 1), (units + 1, scale)];
            for edge in others.into_iter().chain(near).map(|(units, scale)| value(units, scale)) {
                for text in [format!("{edge}"), format!("{edge:.6}")] {
                    prop_assert_eq!(above.is_match(&text), edge > threshold, "{} > {}", text, threshold);
                    prop_assert_eq!(exactly.is_match(&text), edge == threshold, "{} = {}", text, threshold);
                }
            }
        }
    }
}
