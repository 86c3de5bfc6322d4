//! For a pull request.

use assay_crds::outcome::Verdict;

use super::sections::{self, Section};
use crate::results::Results;

pub fn render(results: &Results, full: bool) -> String {
    let mark = match results.verdict {
        Verdict::Pass => "✅",
        Verdict::Fail => "❌",
        Verdict::NoVerdict => "⚠️",
    };
    let reasons: Vec<String> = results.reasons.iter().map(|reason| format!("`{reason}`")).collect();
    let verdict = results.verdict;
    let subject = escape(&results.subject);
    let message = escape(&results.message);
    let head = format!("## {mark} {verdict}: {subject}\n\n{}: {message}\n", reasons.join(", "));
    [head].into_iter().chain(sections::all(results, full).into_iter().map(section)).collect::<Vec<String>>().join("\n")
}

fn section(Section { title, header, rows, omitted }: Section) -> String {
    let line = |cells: Vec<String>| match header.is_empty() {
        true => format!("- {}\n", cells.join(": ")),
        false => format!("| {} |\n", cells.join(" | ")),
    };
    let head = [header.iter().map(ToString::to_string).collect(), vec!["---".to_owned(); header.len()]];
    let body = rows.iter().map(|row| row.cells.iter().map(|cell| escape(cell)).collect());
    let lines: String = head.into_iter().filter(|_| !header.is_empty()).chain(body).map(line).collect();
    let more = if omitted > 0 { format!("\nAnd {omitted} more.\n") } else { String::new() };
    format!("### {title}\n\n{lines}{more}")
}

/// Keeps text from becoming markup, a link or a mention.
fn escape(text: &str) -> String {
    let each = text.chars().map(|c| match c {
        '\n' => "<br>".to_owned(),
        '@' => "@\u{200b}".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '#' | '$' => format!("\\{c}"),
        _ => c.to_string(),
    });
    each.collect()
}
