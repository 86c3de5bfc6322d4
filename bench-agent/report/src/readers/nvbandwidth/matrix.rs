//! A matrix in nvbandwidth's text: a line of column numbers, then rows that start with a GPU or with a pair, as `0->2`.

use super::{super::unreadable, Cell, measurement};
use crate::Problem;

pub struct Matrix {
    pub line: usize,
    columns: Vec<u16>,
    rows: Vec<Row>,
}

struct Row {
    gpu: u16,
    peer: Option<u16>,
    values: Vec<Option<f64>>,
}

impl Matrix {
    /// Only the line of column numbers has nothing but whole numbers. The description above it has no fixed form.
    pub fn start(line: usize, words: &[&str]) -> Option<Self> {
        let columns: Vec<u16> = words.iter().map(|word| word.parse().ok()).collect::<Option<_>>()?;
        (!columns.is_empty()).then_some(Self { line, columns, rows: Vec::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Takes the line if it is a row.
    pub fn add(&mut self, line: usize, words: &[&str]) -> Result<(), Problem> {
        let (label, cells) = match words {
            // From ten processes on, the numbers are padded with spaces.
            [gpu, peer, cells @ ..] if gpu.ends_with("->") => (format!("{gpu}{peer}"), cells),
            [label, cells @ ..] => ((*label).to_owned(), cells),
            [] => return Ok(()),
        };
        let mut ends = label.splitn(2, "->").map(str::parse::<u16>);
        let (Some(Ok(gpu)), Ok(peer)) = (ends.next(), ends.next().transpose()) else { return Ok(()) };
        if cells.len() != self.columns.len() {
            let cause = format!("the row has {} cells under {} columns", cells.len(), self.columns.len());
            return Err(unreadable(line, cause));
        }
        let values = cells.iter().map(|cell| measurement(line, cell)).collect::<Result<_, Problem>>()?;
        self.rows.push(Row { gpu, peer, values });
        Ok(())
    }

    pub fn cells(&self) -> Vec<Cell> {
        let shape = [self.rows.len(), self.columns.len()];
        let mut cells = Vec::new();
        for Row { gpu, peer, values } in &self.rows {
            let measured = values.iter().zip(&self.columns).filter_map(|(value, column)| Some(((*value)?, *column)));
            cells.extend(measured.map(|(value, column)| match peer {
                Some(_) => Cell { gpu: *gpu, peer: *peer, value },
                None => Cell::at(*gpu, column, shape, value),
            }));
        }
        cells
    }
}
