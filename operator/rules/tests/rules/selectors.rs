//! Which selectors and regexes are accepted, held against Prometheus's own parser.

use std::{collections::BTreeSet, fs, process::Command};

use assay_crds::tenant_slo::{Indicator, RatioPart, Reason};
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::json;

use crate::*;

const CASES: usize = 6000;

#[rustfmt::skip]
const REGEX_PARTS: &[&str] = &[
    "a", "z", "A", "0", "1", "7", "9", "é", " ", ".", "^", "$", "-", "--", "+", "*", "?", "|", "&&", "~~", ":", ",", "<", ">",
    "(", "(", ")", ")", "(?", "(?:", "(?i)", "(?s-m:", "(?i-)", "(?U", "(?x)", "(?P<n>", "(?P<", "(a)", "(a{30})", "(a{0})",
    "[", "[", "[^", "]", "]", "[a-z]", "[:", ":]", "[:alpha:]", "[:^word:]", "[:no:]",
    "{", "}", "{2}", "{0}", "{01}", "{0,}", "{2,}", "{,2}", "{2,1}", "{33}", "{1,34}", "{1000}", "{1001}", "{ 2}", "{9999999999}",
    r"\", r"\\", r"\w", r"\D", r"\b", r"\A", r"\z", r"\Z", r"\C", r"\n", r"\e", r"\-", r"\_", r"\]", r"\Q", r"\E",
    r"\x", r"\x41", r"\x{", r"\x{d800}", r"\x{110000}", r"\u0041", r"\0", r"\1", r"\12", r"\8",
];

#[rustfmt::skip]
const SELECTOR_PARTS: &[&str] = &[
    "a='b'", "a!=\"b\"", r"a=~`\d`", "on!~'b'", r"a=`\`", r#"a="\"""#, r"a='\d'", r"a='\x41\101\u00e9'", "a=`\n`", "a='\n'",
    ",", ",", ",", " ", "\n", "#}\n", "a", "1a", "a:b", "=", "==", "'", "`", "\\", "}", "{", " or ",
];

const METRICS: [&str; 16] =
    ["m", "m", "m", "m:n", ":m", "1m", "5", "sum", "and", "without", "start", "bool", "Inf", "on", "atan2", "m[5m]"];

/// The rules of an objective whose bad events are `selector`.
fn render_selector(slo: &mut TenantSLO, selector: &str) -> Result<Rendered, Refusal> {
    let Indicator::Ratio(ratio) = &mut slo.spec.objectives[0].indicator else { unreachable!() };
    ratio.part = RatioPart::Bad(selector.to_owned());
    assay_rules::render(slo, &Settings::default(), jiff::Timestamp::UNIX_EPOCH)
}

fn slo() -> TenantSLO {
    admit("a", &one(&format!("target: 99, {RATIO}"))).unwrap()
}

fn seeded(strategy: impl Strategy<Value = String>) -> Vec<String> {
    let mut runner = TestRunner::deterministic();
    let count = CASES / if std::env::var_os("ASSAY_QUICK").is_some() { 5 } else { 1 };
    let cases: BTreeSet<String> = (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect();
    cases.into_iter().collect()
}

fn joined(parts: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(parts), 0..=most).prop_map(|parts| parts.concat())
}

/// The positions of the expressions that promtool refuses.
fn refused_by_promtool(expressions: &[String]) -> BTreeSet<usize> {
    let rule = |(index, expr)| json!({"record": format!("case_{index}_"), "expr": expr});
    let rules: Vec<_> = expressions.iter().enumerate().map(rule).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({"groups": [{"name": "g", "rules": rules}]}).to_string()).unwrap();
    let output = Command::new("promtool").args(["check", "rules"]).arg(file.path()).output();
    let output = output.expect("promtool must be installed: run `make tools`");
    let said = String::from_utf8_lossy(&output.stderr);
    let refused: BTreeSet<usize> =
        said.split("\"case_").skip(1).map(|rest| rest.split('_').next().unwrap().parse().unwrap()).collect();
    assert_eq!(output.status.success(), refused.is_empty(), "{said}");
    refused
}

/// Each selector is accepted exactly if promtool accepts it, but for those that `is_excused`. What is written for an
/// accepted one loads too.
fn assert_agreement(selectors: &[String], is_excused: impl Fn(&str, &Refusal) -> bool) {
    let refused = refused_by_promtool(selectors);
    let mut slo = slo();
    let mut written = Vec::new();
    for (index, selector) in selectors.iter().enumerate() {
        match render_selector(&mut slo, selector) {
            Ok(rendered) => {
                assert!(!refused.contains(&index), "promtool refuses {selector}");
                let mut rules = rendered.rule.spec.groups.into_iter().flat_map(|group| group.rules);
                written.push(
                    rules.find(|rule| rule.record.as_deref().is_some_and(|name| name.contains("bad"))).unwrap().expr,
                );
            }
            Err(refusal) => {
                assert!(refused.contains(&index) || is_excused(selector, &refusal), "{selector}: {refusal}")
            }
        }
    }
    let enough = selectors.len() / 40;
    assert!(
        refused.len() > enough && written.len() > enough,
        "{} refused and {} accepted",
        refused.len(),
        written.len()
    );
    assert_eq!(refused_by_promtool(&written).first().map(|index| &written[*index]), None);
}

#[test]
fn a_regex_is_accepted_if_and_only_if_go_accepts_it() {
    let class = joined(&["-", "-", "+", "a", "z", "]", "[", "^", r"\d", r"\-", "[:alpha:]", "&&", r"\b"], 5);
    let patterns = prop_oneof![4 => joined(REGEX_PARTS, 6), 1 => class.prop_map(|items| format!("[{items}]"))];
    let selectors = seeded(patterns.prop_map(|pattern| format!("m{{a=~`{pattern}`}}")));
    // Prometheus 2 puts the regex in a group as text, where later versions parse it alone.
    assert_agreement(&selectors, |_, refusal| refusal.to_string().contains("closes a group that is not open"));
}

#[test]
fn a_selector_is_accepted_if_and_only_if_prometheus_reads_it_as_one() {
    let parts = (prop::sample::select(&METRICS), joined(SELECTOR_PARTS, 4));
    let selectors = seeded(parts.prop_map(|(metric, matchers)| format!("{metric}{{{matchers}}}")));
    assert_agreement(&selectors, |_, refusal| refusal.to_string().contains("must be one selector"));
}

#[test]
fn a_raw_string_keeps_its_backslashes() {
    let rendered = render_selector(&mut slo(), r"m{path=~`/v\d+/\w*\\`, end=`\`}").unwrap();
    let written = r#"m{namespace="a",path=~"/v\\d+/\\w*\\\\",end="\\"}"#;
    assert!(rendered.rule.spec.groups[0].rules.iter().any(|rule| rule.expr.contains(written)));
}

#[test]
fn regexes_that_would_be_costly_to_compile_are_refused() {
    let repeated = |matcher: &str, times: usize| format!("m{{{}}}", vec![matcher; times].join(","));
    for selector in [
        repeated(r"a=~`\w{200}`", 72),
        repeated(r"namespace=~`(.?){999}`", 10),
        format!("m{{a=~`(?i){}`}}", r"[B-\x{1e900}]".repeat(70)),
    ] {
        let refusal = render_selector(&mut slo(), &selector).unwrap_err();
        assert!(refusal.reason == Reason::InvalidSelector && refusal.to_string().contains("5000"), "{refusal}");
    }
    let uuid = "a=~`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/.{1,255}`";
    for selector in [repeated(uuid, 15), format!("m{{namespace=~`(?i)A|{}`}}", r"[\w\W]".repeat(160))] {
        render_selector(&mut slo(), &selector).unwrap();
    }
}
