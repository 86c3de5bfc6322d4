//! Series selectors: the project's own, and users' after parsing.

use std::{fmt, time::Duration};

use promql_parser::util::escape_string;

use super::{
    Expr, re2,
    syntax::{self, Matcher},
};
use crate::series::NAMESPACE;

/// The size of one selector's regexes together, with their repetitions written out. Prometheus compiles them for each rule.
const MAX_REGEX_SIZE: u32 = 5000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Selector {
    metric: String,
    matchers: Vec<Matcher>,
}

pub(crate) fn is_label_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Selector {
    pub(crate) fn metric(name: &'static str) -> Self {
        Self { metric: name.to_owned(), matchers: Vec::new() }
    }

    /// Parses a user's selector and confines it to `namespace`. The error says what is wrong with it.
    pub(crate) fn parse(text: &str, namespace: &str) -> Result<Self, String> {
        let (metric, matchers) = syntax::parse(text)?;
        check(&matchers)?;
        let mut selector = Self { metric, matchers: Vec::new() }.equal(NAMESPACE, namespace);
        for matcher in matchers {
            if matcher.label != NAMESPACE {
                selector.matchers.push(matcher);
            } else if !matcher.matches(namespace)? {
                return Err(format!("asks for {matcher}, but a TenantSLO reads only its own namespace, {namespace}"));
            }
        }
        Ok(selector)
    }

    pub(crate) fn name(&self) -> &str {
        &self.metric
    }

    pub(crate) fn has_matcher_on(&self, label: &str) -> bool {
        self.matchers.iter().any(|matcher| matcher.label == label)
    }

    /// The bucket series of the histogram that this names.
    pub(crate) fn buckets(mut self) -> Self {
        if !self.metric.ends_with("_bucket") {
            self.metric.push_str("_bucket");
        }
        self
    }

    pub(crate) fn equal(self, label: &str, value: &str) -> Self {
        self.with(label, "=", value)
    }

    pub(crate) fn not_equal(self, label: &str, value: &str) -> Self {
        self.with(label, "!=", value)
    }

    pub(crate) fn matching(self, label: &str, regex: &str) -> Self {
        self.with(label, "=~", regex)
    }

    pub(crate) fn not_matching(self, label: &str, regex: &str) -> Self {
        self.with(label, "!~", regex)
    }

    /// Keeps the series whose `label` is `value`, and those that have no such label.
    pub(crate) fn equal_or_absent(self, label: &str, value: &str) -> Self {
        self.matching(label, &format!("{}|", regex_lite::escape(value)))
    }

    fn with(mut self, label: &str, op: &'static str, value: &str) -> Self {
        assert!(is_label_name(label), "the label name {label:?} was not checked");
        self.matchers.push(Matcher { label: label.to_owned(), op, value: value.to_owned() });
        self
    }

    pub(crate) fn now(&self) -> Expr {
        Expr::Instant(self.clone())
    }

    pub(crate) fn ago(&self, offset: Duration) -> Expr {
        Expr::Offset(self.clone(), offset)
    }

    pub(crate) fn over(&self, function: &'static str, range: Duration) -> Expr {
        Expr::Range(self.clone(), range).call(function)
    }

    /// Like [`Self::over`], on one value per `step` however often the series was recorded.
    pub(crate) fn over_steps(&self, function: &'static str, range: Duration, step: Duration) -> Expr {
        Expr::Subquery { series: self.clone(), range, step }.call(function)
    }
}

fn check(matchers: &[Matcher]) -> Result<(), String> {
    let mut size: u32 = 0;
    for matcher @ Matcher { label, value, .. } in matchers {
        if !is_label_name(label) || label.starts_with("__") {
            return Err(format!("matches on {label:?}, which is not an ordinary label name"));
        }
        if matcher.is_regex() {
            size = size
                .saturating_add(re2::check(value).map_err(|cause| format!("has a regex for {label} that {cause}"))?);
        }
    }
    if size > MAX_REGEX_SIZE {
        return Err(format!(
            "has regexes that come to {size} characters with their repetitions written out, and the limit is \
             {MAX_REGEX_SIZE}; use + or * in place of a large count"
        ));
    }
    Ok(())
}

impl Matcher {
    fn is_regex(&self) -> bool {
        self.op.ends_with('~')
    }

    /// Only for a checked matcher and a namespace's name. That is ASCII, so an engine with no Unicode tables will do.
    fn matches(&self, namespace: &str) -> Result<bool, String> {
        let is_same = if self.is_regex() {
            let regex = regex_lite::Regex::new(&format!("^(?:{})$", self.value));
            regex
                .map_err(|_| {
                    format!("has a regex for {NAMESPACE} that cannot be checked; leave it out, since it is set anyway")
                })?
                .is_match(namespace)
        } else {
            self.value == namespace
        };
        Ok(is_same != self.op.starts_with('!'))
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}\"{}\"", self.label, self.op, quote(&self.value))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let matchers: Vec<String> = self.matchers.iter().map(Matcher::to_string).collect();
        if matchers.is_empty() {
            f.write_str(&self.metric)
        } else {
            write!(f, "{}{{{}}}", self.metric, matchers.join(", "))
        }
    }
}

/// Prometheus takes a bare U+FFFD for broken UTF-8, and control characters do not survive every YAML reader.
fn quote(value: &str) -> String {
    let escape = |c: char| match c {
        c if c.is_control() || c == char::REPLACEMENT_CHARACTER => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    };
    escape_string(value).chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_tenants_matcher_is_forced_in() {
        for text in ["m{code='500'}", "m{code='500', namespace=~'.*'}", "m{namespace='a',code=`500`} # why"] {
            assert_eq!(Selector::parse(text, "a").unwrap().to_string(), r#"m{namespace="a", code="500"}"#);
        }
    }

    #[test]
    fn anything_but_one_plain_selector_is_refused() {
        for (text, cause) in [
            ("m{", "not a PromQL selector"),
            ("m or other", "one selector"),
            ("rate(m[5m])", "one selector"),
            ("m[5m]", "one selector"),
            ("m offset 1h", "one selector"),
            ("m @ 100", "one selector"),
            ("{__name__=~'.+'}", "plain metric name"),
            ("{job='x'}", "plain metric name"),
            ("m{a='1' or b='2'}", "`or`"),
            ("m{namespace='b'}", "only its own namespace"),
            ("m{namespace=~'a.+'}", "only its own namespace"),
            ("m{namespace!~'(?i)A|b'}", "only its own namespace"),
            (r"m{a=~'\d'}", "use backticks"),
            ("m{namespace!='a'}", "only its own namespace"),
            ("m{\"a.b\"='1'}", "ordinary label name"),
            ("m{__tenant_id__='b'}", "ordinary label name"),
            ("m{a=~'x{1001}'}", "regex for a"),
        ] {
            let error = Selector::parse(text, "a").unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_value_stays_one_value(value in r#"["\\{}`'\n\x00 a-c,=é\u{fffd}]{0,12}"#) {
            let selector = Selector::metric("m").equal(NAMESPACE, "a").equal("x", &value);
            prop_assert_eq!(Selector::parse(&selector.to_string(), "a"), Ok(selector));
        }

        #[test]
        fn whatever_is_accepted_is_confined(text in r#"m?\{?((namespace|x)(=|!=|=~|!~)"[ab.*|\\]{0,3}"(,| or )?){0,3}\}?"#) {
            if let Ok(selector) = Selector::parse(&text, "a") {
                let confined = selector.to_string().starts_with(r#"m{namespace="a""#);
                prop_assert!(confined, "{}", selector);
            }
        }
    }
}
