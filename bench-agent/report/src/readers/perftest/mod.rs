//! perftest, such as ib_write_bw and ib_read_lat: its table, or the file of `--out_json`.

mod json;
mod text;

use std::collections::BTreeSet;

use super::{Findings, Invocation, Tool, Traits, has_any, unreadable};
use crate::{Better, Cause, Dimensions, Metric, Problem};

pub const TOOL: Tool = Tool {
    name: "perftest",
    detect: |text| has_any(text, &["#iterations", "Dual-port ", "test_info", "Waiting for client to connect"]),
    metrics: |_| metrics().into(),
    read,
    traits: Traits { is_client_and_server: true, may_hide_hardware: true, ..Traits::NONE },
};

/// The units of its bandwidths, in bytes a second. What it calls MB/sec is 2^20 of them.
const MEBIBYTES: f64 = 1_048_576.0;
const GIGABITS: f64 = 1e9 / 8.0;

fn metrics() -> [Metric; 5] {
    [
        Metric::new("bandwidth", "GB/s", Better::Higher),
        Metric::new("medianLatency", "us", Better::Lower),
        Metric::new("meanLatency", "us", Better::Lower),
        Metric::new("p99Latency", "us", Better::Lower),
        Metric::new("p999Latency", "us", Better::Lower),
    ]
}

/// The result of one size.
struct Row {
    line: usize,
    /// Such as `write` or `send bidirectional`.
    operation: Option<&'static str>,
    device: Option<String>,
    size: u64,
    /// For each of [`metrics`].
    values: [Option<f64>; 5],
}

fn read(text: &str, _: &Invocation, findings: &mut Findings) -> Result<(), Problem> {
    let mut rows = Vec::new();
    let is_json = text.contains("test_info") && !text.contains("#iterations");
    let end = if is_json { json::read(text, &mut rows) } else { text::read(text, &mut rows) };
    // A median over several adapters would hide a slow one.
    let has_several = rows.iter().map(|row| &row.device).collect::<BTreeSet<_>>().len() > 1;
    let metrics = metrics();
    for Row { line, operation, device, size, values } in rows {
        let variant = operation.into_iter().chain(device.as_deref().filter(|_| has_several)).collect::<Vec<&str>>();
        let variant = (!variant.is_empty()).then(|| variant.join(" on ").into());
        for (metric, value) in metrics.iter().zip(values).filter_map(|(metric, value)| Some((metric, value?))) {
            if value <= 0.0 {
                let message =
                    format!("line {line}: {} is {value}, so nothing was measured. Use more iterations.", metric.name);
                return end.and(Err(Problem::new(Cause::NotMeasured, message)));
            }
            let dimensions = Dimensions { variant: variant.clone(), ..Dimensions::default() };
            findings.add(line, metric, dimensions, Some(size), value)?;
        }
    }
    end
}

/// From a title such as `RDMA_Write Bidirectional BW Test`.
fn operation(title: &str) -> Option<&'static str> {
    let verbs = [
        ("Write_imm", ["write_imm", "write_imm bidirectional"]),
        ("Write", ["write", "write bidirectional"]),
        ("Read", ["read", "read bidirectional"]),
        ("Send", ["send", "send bidirectional"]),
        ("Atomic", ["atomic", "atomic bidirectional"]),
    ];
    let (_, names) = verbs.into_iter().find(|(verb, _)| title.contains(verb))?;
    Some(names[usize::from(title.contains("Bidirectional"))])
}

/// In GB/s. The average is in one of `units`, and must be what the rate of messages, in millions a second, comes to.
fn bandwidth(line: usize, size: u64, average: f64, rate: Option<f64>, units: &[f64]) -> Result<f64, Problem> {
    let of_rate = rate.map(|rate| rate * 1e6 * size as f64);
    let fits = |unit: &&f64| {
        let rounding = 0.005 * *unit + 0.5 * size as f64;
        of_rate.is_none_or(|bytes| (average * *unit - bytes).abs() <= rounding + 0.02 * bytes)
    };
    let cause = || format!("the average of {average} is not what its MsgRate comes to, so its unit is not known");
    let unit = units.iter().find(fits).ok_or_else(|| unreadable(line, cause()))?;
    // Two decimals of a gigabit are nothing at all for the smallest messages.
    Ok(if average < 1.0 { of_rate.unwrap_or(average * unit) } else { average * unit } / 1e9)
}
