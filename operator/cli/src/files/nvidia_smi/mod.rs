//! Reads `nvidia-smi -q -x` into the record that the agent would have taken at that moment.

mod card;
mod element;

use anyhow::{Context, Result, bail, ensure};
use assay_report::{
    Environment, Report, Text,
    hardware::{self, Capture, Fault, FaultKind},
};
use element::Element;
use roxmltree::Document;

const START: &str = "<nvidia_smi_log>";
const END: &str = "</nvidia_smi_log>";
/// What nvidia-smi prints for a card that has fallen off the bus, with or without the XML of the others.
const LOST: &str = "Unable to determine the device handle for";
/// What it prints with no `-x`, and with no driver.
const PLAIN_TEXT: &str = "NVSMI LOG";
const NO_DRIVER: [&str; 3] = ["NVIDIA-SMI has failed", "Failed to initialize NVML", "No devices were found"];
/// As many as a report holds.
const MOST_GPUS: usize = 64;

pub fn is_its_output(text: &str) -> bool {
    let is_only_an_error =
        text.lines().count() < 8 && NO_DRIVER.iter().chain([&LOST]).any(|words| text.contains(words));
    text.contains("nvidia_smi_log") || is_only_an_error || text.lines().take(8).any(|line| line.contains(PLAIN_TEXT))
}

pub fn read(text: &str) -> Result<Report> {
    let lost = text.lines().filter_map(|line| Some(line[line.find(LOST)?..].trim())).take(MOST_GPUS).map(|line| {
        let message = format!("nvidia-smi says: {line}. Look for Xid errors in the kernel log, and reboot the node.");
        Fault { kind: FaultKind::MissingGpus, gpu: None, message: message.into() }
    });
    let faults: Vec<Fault> = lost.collect();
    match read_xml(text) {
        Ok(report) => Ok(Report { faults, ..report }),
        Err(error) if faults.is_empty() => Err(error),
        Err(_) => Ok(Report { faults, ..assay_verdict::snapshot(Environment::default(), Capture::default()) }),
    }
}

fn read_xml(text: &str) -> Result<Report> {
    let xml = document(text)?;
    let document = Document::parse(&xml).context("nvidia-smi's XML is damaged")?;
    let log = Element::new(document.root_element());
    let cards: Vec<Element<'_>> = log.children("gpu").collect();
    ensure!(!cards.is_empty(), "nvidia-smi lists no GPU");
    ensure!(cards.len() <= MOST_GPUS, "nvidia-smi lists {} GPUs, and at most {MOST_GPUS} are read", cards.len());
    let read = cards.iter().zip(0..).map(|(element, index)| card::read(*element, index));
    let (gpus, states) = read.collect::<Result<(Vec<_>, Vec<_>)>>()?;
    let left_out = log.number("attached_gpus")?.and_then(|all: u16| all.checked_sub(cards.len() as u16));
    let environment = Environment {
        driver_version: log.text("driver_version").map(Into::into),
        gpus,
        gpus_left_out: left_out.filter(|count| *count > 0),
        ..Environment::default()
    };
    let mut report = assay_verdict::snapshot(environment, Capture { gpus: states, ..Capture::default() });
    report.warnings = warnings(&report, text);
    Ok(report)
}

/// The one log, without the prompt, the warnings and the document type around it. Its lines keep their numbers.
fn document(text: &str) -> Result<String> {
    let Some(start) = text.find(START) else {
        ensure!(!text.contains(PLAIN_TEXT), "this is nvidia-smi's text for people: save nvidia-smi -q -x instead");
        match text.lines().find(|line| NO_DRIVER.iter().any(|words| line.contains(words))) {
            Some(line) => bail!("nvidia-smi could not reach its driver: {}", line.trim()),
            None => bail!("nvidia-smi's XML has no {START}: it was cut short"),
        }
    };
    let Some(length) = text[start..].find(END) else {
        bail!("line {}: nvidia-smi's XML ends before {END}: it was cut short", text.lines().count());
    };
    let end = start + length + END.len();
    ensure!(
        !text[end..].contains(START),
        "it holds more than one output of nvidia-smi: save each to a file of its own"
    );
    Ok("\n".repeat(text[..start].matches('\n').count()) + &text[start..end])
}

/// Other processes are no concern: a snapshot is taken of nodes at work.
fn warnings(report: &Report, text: &str) -> Vec<Text> {
    let environment = &report.environment;
    let Some(record) = &report.hardware else { return Vec::new() };
    let mut warnings = hardware::remarks(&report.plan.hardware, &environment.gpus, record);
    warnings.extend(hardware::distress(&report.plan.hardware, environment, &record.after));
    warnings.extend(text.lines().filter(|line| line.starts_with("WARNING:")).take(MOST_GPUS).map(Into::into));
    if environment.gpus_left_out.is_some() || text.contains(LOST) {
        let advice =
            "GPUs are numbered by their place in this output, which lacks some. Find a card by its PCI address";
        warnings.push(advice.into());
    }
    warnings.push("nvidia-smi -q shows neither the state of NVLinks nor Xid errors; bench-agent checks both".into());
    warnings
}
