//! The JSON file of nccl-tests. Only the fields named here are kept: `env` can hold secrets.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::{
    super::{
        Findings, documents,
        findings::{failed, unreadable},
    },
    fields::{self, number},
    programs,
    sweeps::Sweeps,
    table::{Row, Table},
};
use crate::Problem;

#[derive(Deserialize)]
struct Run {
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    config: Value,
    results: Vec<Value>,
    out_of_bounds: Option<Value>,
    #[serde(default, alias = "average_bus_bandwidith")]
    average_bus_bandwidth: Value,
    #[serde(default)]
    errors: Vec<String>,
    /// Of these, only whether one is a check that failed is read.
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

pub fn read(text: &str, program: Option<&'static str>, findings: &mut Findings) -> Result<(), Problem> {
    let mut sweeps = Sweeps::of(program);
    let key = if text.contains("\"nccl_version\"") { "nccl_version" } else { "results" };
    documents::each_with(key, text, |document| {
        let line = document.line;
        let run: Run = document.parse()?;
        let mut table = Table { ranks: ranks(&run.config, findings), ..Table::default() };
        let whole = run.results.iter().try_for_each(|result| sides(line, result).map(|rows| table.rows.extend(rows)));
        table.name = sweeps.name(run.args.first().and_then(|program| programs(program).next()), &table);
        let footer = footer(line, &run, &table, findings);
        table.record(findings).and(whole).and(footer)
    })
}

fn sides(line: usize, result: &Value) -> Result<Vec<Row>, Problem> {
    let sides = [("out_of_place", false), ("in_place", true)].into_iter().filter(|(side, _)| !result[side].is_null());
    let row = |(side, in_place)| fields::row(line, result, &result[side], ["alg_bw", "bus_bw", "nwrong"], in_place);
    let rows = sides.map(row).collect::<Result<Vec<Row>, Problem>>()?;
    if rows.is_empty() { Err(unreadable(line, format!("size {} has no result", result["size"]))) } else { Ok(rows) }
}

/// A run that failed still closes its JSON, and only the missing summary tells.
fn footer(line: usize, run: &Run, table: &Table, findings: &mut Findings) -> Result<(), Problem> {
    let has_failed = |check: &Value| check["okay"] == false || check["okay"] == "false";
    let summary = run.out_of_bounds.as_ref();
    let wrong = summary.and_then(|summary| number(&summary["count"])).unwrap_or(0.0);
    if wrong != 0.0 || summary.is_some_and(has_failed) {
        table.record_failed_checks(line, wrong.max(1.0), findings);
    }
    if let Some(error) = run.errors.iter().find(|error| !error.trim().is_empty()) {
        return Err(failed(line, error));
    }
    if summary.is_none() {
        return Err(unreadable(line, "out_of_bounds is missing: the test did not reach its end"));
    }
    if run.results.is_empty() {
        return Err(unreadable(line, format!("{} has no rows", table.name)));
    }
    if has_failed(&run.average_bus_bandwidth) {
        return Err(failed(line, format!("{} missed the tool's own least bandwidth", table.name)));
    }
    match run.others.iter().find(|(_, check)| has_failed(check)) {
        Some((name, check)) => Err(failed(line, format!("the tool failed a check of its own: {name} is {check}"))),
        None => Ok(()),
    }
}

/// The device list has one entry for each process, and a process has `nthreads` times `ngpus` ranks.
fn ranks(config: &Value, findings: &mut Findings) -> Option<u32> {
    let devices = config["devices"].as_array().filter(|devices| !devices.is_empty())?;
    let hosts: BTreeSet<&str> = devices.iter().filter_map(|device| device["hostname"].as_str()).collect();
    findings.execution.hosts = hosts.len().try_into().ok().filter(|hosts| *hosts > 0);
    findings.execution.gpu_model = devices[0]["device_info"].as_str().map(Into::into);
    let each = config["nthreads"].as_u64().unwrap_or(1).checked_mul(config["ngpus"].as_u64().unwrap_or(1))?;
    let last = devices.iter().filter_map(|device| device["rank"].as_u64()).max()?;
    (last / each.max(1)).checked_add(1)?.checked_mul(each)?.try_into().ok()
}
