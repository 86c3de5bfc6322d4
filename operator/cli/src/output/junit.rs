//! For CI: a test case for each node and one for the verdict. NoVerdict is an error, since a skipped test shows green.

use assay_crds::outcome::{Outcome, Verdict};
use maud::{PreEscaped, html};

use super::sections::Sections;
use crate::results::Results;

const DETAIL_ROWS: usize = 50;

pub fn render(results: &Results) -> String {
    let whole = Outcome { verdict: results.verdict, reason: results.reasons[0], message: results.message.clone() };
    let nodes = results.nodes.iter().map(|node| {
        let of = Sections { results, nodes: std::slice::from_ref(node), limit: DETAIL_ROWS };
        let rows = [of.limits_missed(), of.changes(false), of.evidence(node), of.warnings()]
            .into_iter()
            .flat_map(|section| section.rows);
        ("gpu-assay.node", &*node.name, &node.outcome, rows.map(|row| row.cells.join("  ") + "\n").collect())
    });
    let all = Sections { results, nodes: &results.nodes, limit: DETAIL_ROWS };
    let found = [all.findings(), all.next_pairs()].into_iter().flat_map(|section| section.rows);
    let found: String = found.map(|row| row.cells.join("  ") + "\n").collect();
    let cases: Vec<(&str, &str, &Outcome, String)> =
        [("gpu-assay", "verdict", &whole, found)].into_iter().chain(nodes).collect();
    let count = |verdict: Verdict| cases.iter().filter(|(_, _, outcome, _)| outcome.verdict == verdict).count();
    let tests = cases.len();
    let failures = count(Verdict::Fail);
    let errors = count(Verdict::NoVerdict);
    let xml = html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
        testsuites name="gpu-assay" tests=(tests) failures=(failures) errors=(errors) {
            testsuite name=(&*results.subject) tests=(tests) failures=(failures) errors=(errors) skipped="0" {
                @for (class, name, Outcome { verdict, reason, message }, details) in &cases {
                    "\n"
                    testcase classname=(class) name=(name) {
                        @match verdict {
                            Verdict::Fail => failure type=(reason.to_string()) message=(&**message) { (&**message) "\n" (details) },
                            Verdict::NoVerdict => error type=(reason.to_string()) message=(&**message) { (&**message) "\n" (details) },
                            Verdict::Pass => system-out { (&**message) "\n" (details) },
                        }
                    }
                }
            }
        }
        "\n"
    };
    // The only characters that XML forbids and a `Text` can hold.
    xml.into_string().replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
