//! The page of an archive, for a person who does not know this product.

use std::collections::BTreeSet;

use assay_crds::outcome::Verdict;
use assay_report::hardware::{GpuState, Record};
use maud::html;
use serde_json::Value;

use super::contents::Contents;
use crate::{
    nodes::minute,
    output::{
        html::{page, section, table},
        sections::{Row, Section},
        words::{list, or_dash, quantity, signed},
    },
};

/// A figure that is this far behind its peers is marked.
const NOTABLE_PERCENT: f64 = 5.0;

pub fn render(contents: &Contents) -> String {
    let node_history = &contents.node_history;
    let machine = node_history.machine.clone().unwrap_or_default();
    let versions = [
        ("GPU driver", machine.driver_version),
        ("Linux kernel", machine.kernel_version),
        ("gpu-assay", machine.agent_version),
    ];
    let latest = contents.steps.last().and_then(|step| step.hardware.as_ref()).filter(|_| contents.findings.is_empty());
    let body = html! {
        (node_history.header())
        p.quiet {
            "Collected " (minute(contents.collected_at)) " UTC. "
            (list(versions.into_iter().filter_map(|(name, version)| Some(format!("{name} {}", version?))))) ". "
            "Every sample is in " code { "evidence.json" } "."
        }
        (section(&cards(contents)))
        @for finding in &contents.findings {
            h2 { (finding.outcome.reason.to_string()) " " span.quiet { (minute(finding.at)) " UTC" } }
            p { (&*finding.outcome.message) }
            @if let Some(record) = &finding.hardware { h3 { "Counters and state" } (table(&counters(record))) }
        }
        @if let Some(record) = latest { (section(&counters(record))) }
        (section(&figures(contents)))
        (node_history.past())
    };
    page(&format!("Evidence of {}", node_history.node), body)
}

fn cards(contents: &Contents) -> Section {
    let blamed: Vec<_> = contents.findings.iter().flat_map(|finding| &finding.cards).collect();
    let present = contents.node_history.machine.iter().flat_map(|machine| &machine.cards);
    let rows = present.map(|card| {
        let optional = [&card.serial, &card.board_part_number, &card.pci_address, &card.vbios];
        let optional = optional.map(|value| or_dash(value.as_ref(), ToString::to_string));
        Row {
            tone: blamed.iter().any(|blamed| blamed.uuid == card.uuid).then_some(Verdict::Fail),
            cells: [card.index.to_string(), card.model.to_string()]
                .into_iter()
                .chain(optional)
                .chain([card.uuid.to_string()])
                .collect(),
        }
    });
    Section::whole("GPUs", &["GPU", "model", "serial", "part number", "PCI address", "VBIOS", "UUID"], rows)
}

/// Every value that was read, under its name in the JSON.
fn counters(record: &Record) -> Section {
    let rows = record.after.gpus.iter().flat_map(|after| {
        let sides = [record.before.gpu(after.gpu), Some(after)].map(|state| state.map(flatten).unwrap_or_default());
        let names: BTreeSet<String> = sides.iter().flatten().map(|(name, _)| name.clone()).collect();
        names.into_iter().filter(|name| name != "gpu").map(move |name| {
            let value =
                |side: &Vec<(String, String)>| or_dash(side.iter().find(|(own, _)| *own == name), |(_, it)| it.clone());
            Row { tone: None, cells: vec![after.gpu.to_string(), name.clone(), value(&sides[0]), value(&sides[1])] }
        })
    });
    Section::whole("Counters and state", &["GPU", "value", "before the run", "after it"], rows)
}

fn flatten(state: &GpuState) -> Vec<(String, String)> {
    fn leaves(path: String, value: &Value) -> Vec<(String, String)> {
        match value {
            Value::Object(fields) => {
                fields.iter().flat_map(|(name, inner)| leaves(format!("{path}.{name}"), inner)).collect()
            }
            Value::Array(items) if items.is_empty() => vec![(path[1..].to_owned(), "none".to_owned())],
            other => vec![(path[1..].to_owned(), other.to_string().replace('"', ""))],
        }
    }
    leaves(String::new(), &serde_json::json!(state))
}

fn figures(contents: &Contents) -> Section {
    let rows = contents.figures.iter().map(|figure| Row {
        tone: figure
            .worse_percent
            .filter(|worse| worse.get() >= NOTABLE_PERCENT && !figure.is_latency)
            .map(|_| Verdict::Fail),
        cells: vec![
            format!("{} {}", figure.benchmark, figure.metric),
            or_dash(figure.gpu, |gpu| gpu.to_string()),
            quantity(figure.value, &figure.unit),
            or_dash(figure.peer_median, |median| quantity(median, &figure.unit)),
            figure.peers.to_string(),
            or_dash(figure.worse_percent, signed),
        ],
    });
    Section::whole(
        "Latest figures beside like GPUs",
        &["metric", "GPU", "value", "their median", "of how many", "worse by"],
        rows,
    )
}
