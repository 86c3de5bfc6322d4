//! The text that nccl-tests prints: banner, ranks, header, rows and footer, once for each table.

use std::collections::BTreeSet;

use super::{
    super::{
        Findings,
        findings::{failed, unreadable},
        prefix::Prefix,
    },
    log,
    open::Open,
    programs,
    row::Header,
    sweeps::Sweeps,
    table::Table,
};
use crate::{Problem, Text};

const FAILURES: [&str; 6] = [
    "Test NCCL failure",
    "Test CUDA failure",
    "Test HIP failure",
    "Test failure",
    "Test timeout",
    "Invalid number of GPUs",
];
const BANNERS: [&str; 3] = ["Collective test starting", "tests version", "nThread "];

struct Reader<'a> {
    sweeps: Sweeps,
    launch: Launch<'a>,
}

/// What is known of the test that is being read.
#[derive(Default)]
struct Launch<'a> {
    /// The line on which it began.
    began: Option<usize>,
    name: Option<&'static str>,
    ranks: BTreeSet<u32>,
    hosts: BTreeSet<&'a str>,
    /// NCCL's latest warning, which says more than the failure that follows it.
    warning: Option<Text<256>>,
    open: Option<Open>,
}

/// Reads on past a fault, since a later table can hold wrong values, and returns the first.
pub fn read(text: &str, program: Option<&'static str>, findings: &mut Findings) -> Result<(), Problem> {
    let mut reader = Reader { sweeps: Sweeps::of(program), launch: Launch::default() };
    let mut end = Ok(());
    for (content, line) in text.lines().zip(1..) {
        end = end.and(reader.line(line, content, findings));
    }
    end.and(reader.abandon(text.lines().count(), findings))
}

impl<'a> Reader<'a> {
    fn line(&mut self, line: usize, content: &'a str, findings: &mut Findings) -> Result<(), Problem> {
        let launch = &mut self.launch;
        if let Some(at) = FAILURES.iter().find_map(|failure| content.find(failure)) {
            let warning = launch.warning.as_ref().map(|warning| format!(", after NCCL warned: {warning}"));
            return Err(failed(line, format!("{}{}", content[at..].trim(), warning.unwrap_or_default())));
        }
        if let Some((before, log)) = [" NCCL INFO", " NCCL WARN"].iter().find_map(|mark| content.split_once(mark)) {
            log::note_transport(log, findings);
            if content.contains(" NCCL WARN") {
                launch.warning = Some(log.trim().into());
            }
            let cells = log::text_before(before, &launch.hosts);
            return launch.open.as_mut().map_or(Ok(()), |open| open.cells(line, cells));
        }
        if BANNERS.iter().any(|banner| content.contains(banner)) {
            let is_another = launch.open.is_some() || !launch.ranks.is_empty();
            let end = if is_another { self.abandon(line, findings) } else { Ok(()) };
            self.launch.began.get_or_insert(line);
            self.launch.name = programs(content).next().or(self.launch.name);
            return end;
        }
        if let Some((header, prefix)) = content.contains("busbw").then(|| Header::find(content)).flatten() {
            let end = if launch.open.is_some() { self.abandon(line, findings) } else { Ok(()) };
            self.launch.open = Some(Open::new(header, Prefix::like(prefix)));
            self.launch.began.get_or_insert(line);
            return end;
        }
        match (&mut launch.open, content.split_once("Out of bounds values")) {
            (Some(open), Some((_, count))) => open.count(line, count),
            (None, Some(_)) => Err(unreadable(line, "a table ends here whose header is missing")),
            (Some(open), None) if open.failed_checks.is_some() && content.contains("Avg bus bandwidth") => {
                self.close(line, content, findings)
            }
            (Some(open), None) => other_check(line, content).and_then(|()| open.cells(line, content)),
            (None, None) => {
                launch.preamble(content, findings);
                other_check(line, content)
            }
        }
    }

    fn close(&mut self, line: usize, average: &str, findings: &mut Findings) -> Result<(), Problem> {
        let table = self.record(findings)?;
        if table.rows.iter().all(|row| row.size == 0) {
            return Err(unreadable(line, format!("{} has no rows", table.name)));
        }
        if average.contains("FAILED") {
            return Err(failed(line, format!("{} missed the tool's own least bandwidth", table.name)));
        }
        Ok(())
    }

    /// Ends a test that reached no footer, keeping its rows.
    fn abandon(&mut self, line: usize, findings: &mut Findings) -> Result<(), Problem> {
        let Some(began) = self.launch.began else { return Ok(()) };
        self.record(findings)?;
        Err(unreadable(line, format!("the test that began on line {began} has no footer: it hung, crashed or was cut")))
    }

    fn record(&mut self, findings: &mut Findings) -> Result<Table, Problem> {
        let launch = std::mem::take(&mut self.launch);
        let Some(open) = launch.open else { return Ok(Table::default()) };
        let count = |count: usize| u32::try_from(count).ok().filter(|count| *count > 0);
        findings.execution.hosts = count(launch.hosts.len()).max(findings.execution.hosts);
        let mut table = Table { name: String::new(), ranks: count(launch.ranks.len()), rows: open.rows };
        table.name = self.sweeps.name(launch.name, &table);
        if let Some((line, count)) = open.failed_checks.filter(|(_, count)| *count > 0.0) {
            table.record_failed_checks(line, count, findings);
        }
        table.record(findings).map(|()| table)
    }
}

impl<'a> Launch<'a> {
    fn preamble(&mut self, content: &'a str, findings: &mut Findings) {
        if let Some(rank) = rank_line(content) {
            self.ranks.extend(rank.split_whitespace().next().and_then(|rank| rank.parse::<u32>().ok()));
            self.hosts.extend(host(rank));
            let model = rank.split_once("] ").map(|(_, model)| model.trim().into());
            findings.execution.gpu_model = findings.execution.gpu_model.take().or(model);
        } else if self.began.is_none() && !content.contains("Collective test concluded") {
            self.name = programs(content).next().or(self.name);
        }
    }
}

/// What follows `Rank` in a line of the list of devices.
pub fn rank_line(content: &str) -> Option<&str> {
    content.split_once(" Rank ").map(|(_, rank)| rank).filter(|rank| rank.contains(" Pid "))
}

pub fn host(rank_line: &str) -> Option<&str> {
    rank_line.split_whitespace().skip_while(|word| *word != "on").nth(1)
}

/// Versions and forks add checks to the footer, each as `# name : result`. What one means is not known, only that it failed.
fn other_check(line: usize, content: &str) -> Result<(), Problem> {
    let check = content.rsplit_once("# ").map(|(_, check)| check.split_whitespace().collect::<Vec<&str>>());
    match check.filter(|words| words.contains(&"FAILED")) {
        Some(words) => Err(failed(line, format!("the tool failed a check of its own: \"{}\"", words.join(" ")))),
        None => Ok(()),
    }
}
