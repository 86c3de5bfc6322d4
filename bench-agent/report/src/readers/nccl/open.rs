//! A text table between its header and the end of its footer.

use super::{
    super::{
        prefix::{Prefix, words},
        unreadable,
    },
    row::{self, Header},
    table::Row,
};
use crate::Problem;

pub struct Open {
    header: Header,
    prefix: Prefix,
    pub rows: Vec<Row>,
    /// A row that a log line interrupted: its line and its cells so far.
    partial: Option<(usize, Vec<String>)>,
    /// The footer's first line, once it was seen, and how many checks it says failed.
    pub failed_checks: Option<(usize, f64)>,
}

impl Open {
    pub fn new(header: Header, prefix: Prefix) -> Self {
        Self { header, prefix, rows: Vec::new(), partial: None, failed_checks: None }
    }

    pub fn cells(&mut self, line: usize, content: &str) -> Result<(), Problem> {
        let own = words(self.prefix.strip(content));
        let numbers = own.iter().filter(|word| row::number(word).is_ok()).count();
        let continues = own.first().is_some_and(|word| row::number(word).is_ok());
        let (start, mut cells, more) = match (row::cells(content), self.partial.take()) {
            (Some(_), Some((start, _))) => return Err(unreadable(start, "the row lacks cells")),
            (Some(cells), None) => (line, Vec::new(), cells),
            (None, Some((start, cells))) if continues => (start, cells, own),
            (None, None) if numbers >= 6 => return Err(unreadable(line, "the row has no size, count and type")),
            (None, partial) => {
                self.partial = partial;
                return Ok(());
            }
        };
        cells.extend(more.into_iter().map(str::to_owned));
        match self.header.read(start, &cells).map_err(|cause| unreadable(start, cause))? {
            Some(halves) => self.rows.extend(halves),
            None => self.partial = Some((start, cells)),
        }
        Ok(())
    }

    /// Reads the footer's `: 0 OK` or `: 4 FAILED`.
    pub fn count(&mut self, line: usize, count: &str) -> Result<(), Problem> {
        self.failed_checks = Some((line, 0.0));
        match words(count.trim_start_matches([' ', '\t', ':']))[..] {
            // With validation off the footer says OK too, so only a row can show that values were checked.
            ["0", "OK", ..] => {}
            [count, "FAILED", ..] => self.failed_checks = Some((line, count.parse().unwrap_or(1_f64).max(1.0))),
            _ => return Err(unreadable(line, "the footer says neither 0 OK nor FAILED")),
        }
        self.partial.take().map_or(Ok(()), |(start, _)| Err(unreadable(start, "the row lacks cells")))
    }
}
