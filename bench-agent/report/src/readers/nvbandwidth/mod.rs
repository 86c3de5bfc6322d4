//! nvbandwidth, as text or JSON: a matrix for each test case.

mod devices;
mod json;
mod matrix;
mod text;

use super::{Findings, Invocation, Tool, Traits, has_any, unreadable};
use crate::{Better, Cause, Dimensions, Metric, Problem};

pub const TOOL: Tool = Tool {
    name: "nvbandwidth",
    detect: |text| has_any(text, &SIGNS) || text.lines().any(text::is_sum),
    metrics: |_| [false, true].into_iter().flat_map(metrics).collect(),
    read,
    traits: Traits { never_repeats: true, ..Traits::NONE },
};

const SIGNS: [&str; 5] = ["\"nvbandwidth\"", "nvbandwidth Version", "_memcpy_", "(column)", WRONG_PATTERN];

/// What the tool prints when a copy differs from its source. It then asserts on `WRONG_FLAG`, which ends it.
const WRONG_PATTERN: &str = "Invalid value when checking the pattern";
const WRONG_FLAG: &str = "h_errorFlag == 0";

/// One figure of a matrix: of a GPU, or of a pair.
struct Cell {
    gpu: u16,
    peer: Option<u16>,
    value: f64,
}

/// The test cases that the tool found it could not run.
#[derive(Default)]
struct Waived {
    any: bool,
    /// The first that was given.
    reason: Option<String>,
}

fn read(text: &str, _: &Invocation, findings: &mut Findings) -> Result<(), Problem> {
    devices::record(text, findings);
    let mut waived = Waived::default();
    let read = if text.contains("\"nvbandwidth\"") { json::read } else { text::read };
    read(text, &mut waived, findings)?;
    if waived.any && !findings.has_numbers() {
        let reason = waived.reason.unwrap_or("those between GPUs need two or more with peer access".to_owned());
        let message = format!("every test case was waived, so nothing was measured: {reason}. Choose others with -t.");
        return Err(Problem::new(Cause::NotMeasured, message));
    }
    Ok(())
}

impl Waived {
    fn add(&mut self, reason: &str) {
        self.any = true;
        let reason = reason.trim().trim_end_matches('.');
        if self.reason.is_none() && !reason.is_empty() {
            self.reason = Some(reason.to_owned());
        }
    }
}

fn tells_of_wrong_data(text: &str) -> bool {
    text.contains(WRONG_PATTERN) || text.contains(WRONG_FLAG)
}

fn record_wrong_data(line: usize, case: Option<&str>, findings: &mut Findings) {
    let detail = "the data that arrived differs from the data that was sent".to_owned();
    findings.wrong(line, case.unwrap_or("a copy"), 1.0, detail);
}

/// `None` where no copy was made: N/A, which early versions print as 0.
fn measurement(line: usize, cell: &str) -> Result<Option<f64>, Problem> {
    match cell.parse::<f64>() {
        Ok(value) if (0.0..f64::INFINITY).contains(&value) => Ok((value > 0.0).then_some(value)),
        _ if cell == "N/A" => Ok(None),
        _ => Err(unreadable(line, format!("{cell:?} is not a measurement"))),
    }
}

/// Bandwidth and latency: of one cell of a matrix, or `summed` over a matrix that the output lacks.
fn metrics(summed: bool) -> [Metric; 2] {
    let [bandwidth, latency] = if summed { ["bandwidthSum", "latencySum"] } else { ["bandwidth", "latency"] };
    [Metric::new(bandwidth, "GB/s", Better::Higher), Metric::new(latency, "ns", Better::Lower)]
}

fn metric(case: &str, summed: bool) -> Metric {
    let [bandwidth, latency] = metrics(summed);
    if case.contains("latency") { latency } else { bandwidth }
}

impl Cell {
    /// A matrix of one row or one column has a figure for each GPU, and any other a figure for each pair.
    fn at(row: u16, column: u16, [rows, columns]: [usize; 2], value: f64) -> Self {
        match (rows, columns) {
            (1, _) => Self { gpu: column, peer: None, value },
            (_, 1) => Self { gpu: row, peer: None, value },
            _ => Self { gpu: row, peer: Some(column), value },
        }
    }
}

fn record(line: usize, case: &str, cells: &[Cell], findings: &mut Findings) -> Result<(), Problem> {
    if cells.is_empty() {
        return Err(unreadable(line, format!("{case} has no measurement")));
    }
    let metric = metric(case, false);
    cells.iter().try_for_each(|Cell { gpu, peer, value }| {
        devices::count(*gpu, findings);
        let dimensions =
            Dimensions { gpu: Some(*gpu), peer: *peer, variant: Some(case.into()), ..Dimensions::default() };
        findings.add(line, &metric, dimensions, None, *value)
    })
}
