//! nvbandwidth, as text or JSON: a matrix for each test case.

use serde::Deserialize;

use super::{
    Findings, documents,
    findings::{failed, unreadable},
    prefix::Prefix,
};
use crate::{Dimensions, Metric, Problem};

/// Rows of cells; `None` is N/A.
type Matrix = Vec<Vec<Option<f64>>>;

pub fn read(text: &str, findings: &mut Findings) -> Result<(), Problem> {
    if text.contains("\"nvbandwidth\"") { read_json(text, findings) } else { read_text(text, findings) }
}

fn cell(line: usize, cell: &str) -> Result<Option<f64>, Problem> {
    let number = || cell.parse().ok().filter(|value| (0.0..f64::INFINITY).contains(value));
    (cell != "N/A")
        .then(|| number().ok_or_else(|| unreadable(line, format!("{cell:?} is not a measurement"))))
        .transpose()
}

fn metric(case: &str, summed: bool) -> Metric {
    let [bandwidth, latency] = Metric::of_nvbandwidth(summed);
    if case.contains("latency") { latency } else { bandwidth }
}

/// A matrix of one row has a figure for each GPU, and any other a figure for each pair.
fn record(line: usize, name: &str, matrix: &Matrix, findings: &mut Findings) -> Result<(), Problem> {
    if matrix.iter().flatten().all(Option::is_none) {
        return Err(unreadable(line, format!("{name} has no measurement")));
    }
    if matrix.iter().any(|row| row.len() != matrix[0].len()) {
        return Err(unreadable(line, format!("the rows of {name} differ in length")));
    }
    let metric = &metric(name, false);
    for (cells, row) in matrix.iter().zip(0..=u16::MAX) {
        for (value, column) in cells.iter().zip(0..=u16::MAX).filter_map(|(cell, column)| Some(((*cell)?, column))) {
            let (gpu, peer) = if matrix.len() == 1 { (column, None) } else { (row, Some(column)) };
            let dimensions = Dimensions { gpu: Some(gpu), peer, variant: Some(name.into()), ..Dimensions::default() };
            findings.add(line, metric, dimensions, None, value)?;
        }
    }
    Ok(())
}

fn read_json(text: &str, findings: &mut Findings) -> Result<(), Problem> {
    #[derive(Deserialize)]
    struct Output {
        nvbandwidth: Run,
    }
    #[derive(Deserialize)]
    struct Run {
        error: Option<serde_json::Value>,
        #[serde(default)]
        testcases: Vec<Case>,
    }
    #[derive(Deserialize)]
    struct Case {
        name: String,
        status: String,
        #[serde(default)]
        bandwidth_matrix: Vec<Vec<String>>,
    }
    documents::each_with("nvbandwidth", text, |document| {
        let (line, run) = (document.line, document.parse::<Output>()?.nvbandwidth);
        for Case { name, status, bandwidth_matrix } in run.testcases.iter().filter(|case| case.status != "Waived") {
            if status != "Passed" {
                return Err(failed(line, format!("{name} has the status {status}")));
            }
            let rows = bandwidth_matrix.iter().map(|row| row.iter().map(|text| cell(line, text.trim())).collect());
            record(line, name, &rows.collect::<Result<Matrix, Problem>>()?, findings)?;
        }
        run.error.map_or(Ok(()), |error| Err(failed(line, error)))
    })
}

#[derive(Default)]
struct Reader {
    /// The line of a `Running` that has had no result.
    running: Option<usize>,
    /// Whether any test case was announced; if none was, the output is its SUM lines alone.
    announced: bool,
    /// After a matrix's description: its line, its number of columns once known, and its rows.
    matrix: Option<(usize, Option<usize>, Matrix)>,
}

fn read_text(text: &str, findings: &mut Findings) -> Result<(), Problem> {
    let before = |line, word: &str| str::split_once(line, word).filter(|(_, name)| is_case(name)).map(|(head, _)| head);
    let prefix = text.lines().find_map(|line| before(line, "Running ").or_else(|| before(line, "SUM ")));
    let prefix = Prefix::like(prefix.unwrap_or_default());
    let mut reader = Reader::default();
    text.lines()
        .zip(1..)
        .try_for_each(|(content, line)| reader.line(line, content, prefix.strip(content), findings))?;
    reader.ended(text.lines().count())
}

/// Whether `text` starts with a name such as `host_to_device_memcpy_ce`.
fn is_case(text: &str) -> bool {
    let name = text.split_whitespace().next().unwrap_or_default().trim_end_matches('.');
    name.contains('_') && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
}

impl Reader {
    fn line(&mut self, line: usize, whole: &str, content: &str, findings: &mut Findings) -> Result<(), Problem> {
        // An error goes to the other stream, which a launcher may prefix differently.
        if whole.contains("CUDA_ERROR")
            || whole.contains("ASSERT in")
            || content.starts_with("Error")
            || content.starts_with("ERROR")
        {
            return Err(failed(line, whole.trim()));
        }
        let words: Vec<&str> = content.split_whitespace().collect();
        match (&words[..], &mut self.matrix) {
            (["Running", name], _) if is_case(name) => {
                self.ended(line)?;
                (self.running, self.announced) = (Some(line), true);
            }
            ([first, ..], None) if first.starts_with("Waiv") => self.running = None,
            (["SUM", name, sum], _) => self.sum(line, name, sum, findings)?,
            (["SUM", ..], _) => return Err(unreadable(line, "the SUM line is not a name and a number")),
            (_, None) if content.ends_with("(GB/s)") || content.ends_with("(ns)") => {
                self.matrix = Some((line, None, Matrix::new()));
            }
            ([first, cells @ ..], Some((_, columns, rows))) if first.parse::<u16>().is_ok() => match *columns {
                None => *columns = Some(words.len()),
                Some(columns) if columns == cells.len() => {
                    rows.push(cells.iter().map(|text| cell(line, text)).collect::<Result<_, Problem>>()?);
                }
                Some(columns) => {
                    return Err(unreadable(line, format!("the row has {} cells under {columns} columns", cells.len())));
                }
            },
            _ => {}
        }
        Ok(())
    }

    /// The SUM line ends a matrix, names it, and shows whether it is whole.
    fn sum(&mut self, line: usize, name: &str, sum: &str, findings: &mut Findings) -> Result<(), Problem> {
        let has_decimals = sum.split_once('.').is_some_and(|(_, decimals)| decimals.len() >= 2);
        let sum = cell(line, sum)?.filter(|_| has_decimals).ok_or_else(|| unreadable(line, "the sum is cut short"))?;
        self.running = None;
        let Some((_, _, matrix)) = self.matrix.take() else {
            if self.announced {
                return Err(unreadable(line, format!("{name} has no matrix")));
            }
            let dimensions = Dimensions { variant: Some(name.into()), ..Dimensions::default() };
            return findings.add(line, &metric(name, true), dimensions, None, sum);
        };
        let cells = || matrix.iter().flatten().flatten();
        let total: f64 = cells().sum();
        if (total - sum).abs() > 0.01 * (cells().count() + 1) as f64 {
            return Err(unreadable(line, format!("the cells of {name} add up to {total:.2}, not to its SUM of {sum}")));
        }
        record(line, name, &matrix, findings)
    }

    fn ended(&self, line: usize) -> Result<(), Problem> {
        let began = self.running.or(self.matrix.as_ref().map(|(began, ..)| *began));
        let cause = |began| format!("the test that began on line {began} has no SUM: it hung, crashed or was cut");
        began.map_or(Ok(()), |began| Err(unreadable(line, cause(began))))
    }
}
