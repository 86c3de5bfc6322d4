//! The JSON of nvbandwidth. It lacks the labels and the names of the text's matrices, which follow from the test case.

use serde::Deserialize;
use serde_json::Value;

use super::{
    super::{
        Findings, documents,
        findings::{failed, unreadable},
    },
    Cell, Waived, measurement, record, record_wrong_data, tells_of_wrong_data,
};
use crate::Problem;

#[derive(Deserialize)]
struct Output {
    nvbandwidth: Run,
}

#[derive(Deserialize)]
struct Run {
    error: Option<Value>,
    #[serde(default)]
    testcases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    status: String,
    error: Option<Value>,
    #[serde(default)]
    waiver_reason: String,
    #[serde(default)]
    bandwidth_matrix: Vec<Vec<String>>,
}

pub fn read(text: &str, waived: &mut Waived, findings: &mut Findings) -> Result<(), Problem> {
    let mut unfinished = None;
    let end = documents::each_with("nvbandwidth", text, |document| {
        let run = document.parse::<Output>()?.nvbandwidth;
        // The run's error says why a case is still Running, so it comes first.
        let mut end = run.error.map_or(Ok(()), |error| Err(failed(document.line, words(&error))));
        for case in run.testcases {
            end = end.and(case.read(document.line, waived, findings));
            if case.status == "Running" || case.error.is_some() {
                unfinished.get_or_insert(case.name);
            }
        }
        end
    });
    // A GPU prints its complaint itself, outside the JSON.
    if let Some(at) = text.lines().position(tells_of_wrong_data) {
        record_wrong_data(at + 1, unfinished.as_deref(), findings);
    }
    end
}

fn words(error: &Value) -> String {
    error.as_str().map_or_else(|| error.to_string(), |text| text.trim().to_owned())
}

impl Case {
    fn read(&self, line: usize, waived: &mut Waived, findings: &mut Findings) -> Result<(), Problem> {
        let Self { name, status, bandwidth_matrix: matrix, .. } = self;
        match (status.as_str(), &self.error) {
            (_, Some(error)) => return Err(failed(line, format!("{name} failed: {}", words(error)))),
            ("Waived", None) => {
                waived.add(&self.waiver_reason);
                return Ok(());
            }
            ("Passed", None) => {}
            _ => return Err(failed(line, format!("{name} has the status {status}"))),
        }
        let columns = matrix.first().map_or(0, Vec::len);
        if matrix.iter().any(|row| row.len() != columns) {
            return Err(unreadable(line, format!("the rows of {name} differ in length")));
        }
        if matrix.len() <= 1 || columns <= 1 || matrix.len() == columns {
            return record(line, name, &cells(line, name, matrix)?, findings);
        }
        if matrix.len() != 3 * columns || !name.contains("bidirectional") {
            return Err(unreadable(line, format!("{name} has {} rows for {columns} GPUs", matrix.len())));
        }
        // The rows of each direction, and then of their total, stand under one name. The text names them so.
        let parts = if name.contains("_read") { ["read1", "read2", "total"] } else { ["write1", "write2", "total"] };
        matrix.chunks(columns).zip(parts).try_for_each(|(matrix, part)| {
            record(line, &format!("{name}_{part}"), &cells(line, name, matrix)?, findings)
        })
    }
}

fn cells(line: usize, name: &str, matrix: &[Vec<String>]) -> Result<Vec<Cell>, Problem> {
    let rows = matrix.len();
    let mut cells = Vec::new();
    for (texts, row) in matrix.iter().zip(0..=u16::MAX) {
        for (text, column) in texts.iter().zip(0..=u16::MAX) {
            let Some(value) = measurement(line, text.trim())? else { continue };
            let mut cell = Cell::at(row, column, [rows, texts.len()], value);
            // In a bisection, each GPU copies to the one that is half of the job further on.
            if name.contains("bisect") && texts.len() == 1 {
                cell.peer = u16::try_from((usize::from(row) + rows / 2) % rows).ok();
            }
            cells.push(cell);
        }
    }
    Ok(cells)
}
