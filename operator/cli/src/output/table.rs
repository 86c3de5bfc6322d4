//! For a terminal. Colour and wrapping are used only there, so that piped output has one line for each row.

use std::io::IsTerminal;

use assay_crds::outcome::Verdict;
use comfy_table::{Attribute, Cell, Color, ContentArrangement, Table, presets};

use super::sections::{self, Section};
use crate::results::Results;

/// The columns that a terminal needs for all of a table of changes.
const WIDE: u16 = 120;

pub fn render(results: &Results, full: bool) -> String {
    let mut headline = table();
    let reasons: Vec<String> = results.reasons.iter().map(ToString::to_string).collect();
    let verdict = format!("{} ({}): {}", results.verdict, reasons.join(", "), results.subject);
    headline
        .add_row([paint(&verdict, Some(results.verdict)).add_attribute(Attribute::Bold)])
        .add_row([&results.message]);
    let sections = sections::all(results, full).into_iter().map(section);
    [finish(headline)].into_iter().chain(sections).collect::<Vec<String>>().join("\n")
}

pub fn section(Section { title, header, rows, omitted }: Section) -> String {
    let mut table = table();
    // A key that is wrapped word by word cannot be read, and the change says what the two values would.
    let is_tight = header.contains(&"finding") && table.width().is_some_and(|width| width < WIDE);
    let fits = |at: &usize| !(is_tight && matches!(header[*at], "before" | "after"));
    if !header.is_empty() {
        table.set_header((0..header.len()).filter(fits).map(|at| header[at].to_uppercase()));
    }
    table.add_rows(rows.iter().map(|row| (0..row.cells.len()).filter(fits).map(|at| paint(&row.cells[at], row.tone))));
    let more = if omitted > 0 { format!("and {omitted} more; --full lists them\n") } else { String::new() };
    format!("{title}:\n{}{more}", finish(table))
}

fn table() -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if std::io::stdout().is_terminal() {
        table.set_content_arrangement(ContentArrangement::Dynamic);
    }
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    if let Some(width) = table.width().filter(|_| is_plain) {
        table.set_width(width);
    }
    if is_plain {
        table.force_no_tty();
    }
    table.style_text_only();
    table
}

fn paint(text: &str, tone: Option<Verdict>) -> Cell {
    let cell = Cell::new(text.replace('\t', " "));
    match tone {
        Some(Verdict::Fail) => cell.fg(Color::Red),
        Some(Verdict::NoVerdict) => cell.fg(Color::Yellow),
        Some(Verdict::Pass) => cell.fg(Color::Green),
        None => cell,
    }
}

fn finish(mut table: Table) -> String {
    let last = table.column_count().saturating_sub(1);
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, if at == last { 0 } else { 2 }));
    }
    table.trim_fmt() + "\n"
}
