//! nccl-tests and rccl-tests. Text, JSON and CSV are read into tables, and a table gives bus bandwidths.

mod csv;
mod fields;
mod json;
mod log;
mod open;
mod rccl;
mod row;
mod sweeps;
mod table;
mod text;

use std::{collections::BTreeSet, sync::LazyLock};

pub use log::transport as nccl_transport;
use regex::Regex;

use super::{Findings, Invocation, Tool, Traits, has_any};
use crate::{Cause, Metric, Problem, sensitivity::Sensitivity};

pub const TOOL: Tool = Tool {
    name: "nccl-tests",
    detect: |text| has_any(text, &SIGNS),
    metrics: |_| vec![Metric::bus_bandwidth()],
    read,
    traits: Traits { never_repeats: true, ..Traits::NONE },
};

const SIGNS: [&str; 6] = ["busbw", "\"bus_bw\"", "\"busBw\"", "nThread", "\"nccl_version\"", "nccl-tests version"];

const COLLECTIVES: [&str; 12] = [
    "all_reduce",
    "all_reduce_bias",
    "all_gather",
    "reduce_scatter",
    "broadcast",
    "reduce",
    "alltoall",
    "alltoallv",
    "sendrecv",
    "scatter",
    "gather",
    "hypercube",
];

const ONE_RANK: &str = "the job had one rank, which has no bus bandwidth, so no link was measured. Launch it on two GPUs \
    or more: with -g, or with mpirun and a program built with MPI=1.";

fn read(text: &str, invocation: &Invocation, findings: &mut Findings) -> Result<(), Problem> {
    let end = if text.lines().any(row::is_header) {
        text::read(text, only_program(invocation.args), findings)
    } else if text.lines().any(csv::is_header) {
        csv::read(text, findings)
    } else if text.contains("\"busBw\"") {
        rccl::read_json(text, findings)
    } else if text.contains("\"nccl_version\"") || text.contains("\"bus_bw\"") {
        json::read(text, only_program(invocation.args), findings)
    } else {
        text::read(text, None, findings)
    };
    match end {
        Err(failure) if failure.cause == Cause::CommandFailed => Err(failure),
        // Under mpirun, a program built without MPI runs once for each process, and their tables mingle. This is the cause.
        _ if findings.execution.ranks == Some(1) && invocation.sensitivity == Sensitivity::Speed => {
            Err(Problem::new(Cause::NotMeasured, ONE_RANK))
        }
        end => end,
    }
}

/// The hosts that the output's lists of ranks name.
pub fn nccl_hosts(text: &str) -> BTreeSet<&str> {
    static IN_JSON: LazyLock<Regex> = LazyLock::new(|| super::pattern(r#""hostname" *: *"([!#-~]+)""#));
    let in_text = text.lines().filter_map(text::rank_line).filter_map(text::host);
    in_text.chain(IN_JSON.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))).collect()
}

/// The command line names the collective where an old version's output does not. A script that runs several programs
/// says nothing of which table is whose.
fn only_program(args: &[String]) -> Option<&'static str> {
    let mut named = args.iter().flat_map(|arg| programs(arg));
    named.next().filter(|first| named.all(|other| other == *first))
}

/// The collectives of the programs that `text` names, as in `./build/all_reduce_perf_mpi -b 8`.
fn programs(text: &str) -> impl Iterator<Item = &'static str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter_map(|word| collective(word.split_once("_perf")?.0))
}

/// One spelling for `AllReduce` and `all_reduce`.
fn collective(name: &str) -> Option<&'static str> {
    let letters = |name: &str| name.replace('_', "").to_ascii_lowercase();
    let wanted = letters(name);
    COLLECTIVES.into_iter().find(|known| letters(known) == wanted)
}
