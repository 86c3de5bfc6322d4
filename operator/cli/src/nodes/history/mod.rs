//! `history`: when a node got slow, and what changed then.

mod plots;

use anyhow::Result;
use assay_crds::{
    node_verdict::{Card, Event, EventKind, History, Machine, Measurement, NodeHealth},
    outcome::{Outcome, Verdict},
};
use assay_report::Text;
use assay_verdict::node_history::{
    trend::{self, Slowdown},
    what_clears,
};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Serialize;

use super::{Format, minute, read};
use crate::{
    Answer, exit,
    output::{
        self,
        html::{class, page, section},
        sections::{BRIEF, Row, Section},
        table,
        words::{list, or_dash, quantity},
    },
};

/// Show when a node got slow or failed, and what changed then
#[derive(clap::Args, Debug)]
#[command(after_help = "\
Examples:
  kubectl assay history gpu-17
  kubectl assay history gpu-17 -o html > gpu-17.html

Exit status: that of the node's recorded verdict; 0 Pass, 1 Fail, 2 NoVerdict.")]
pub struct Args {
    /// The node's name
    #[arg(value_name = "NODE", value_parser = super::node_name)]
    node: String,
    /// In a table, list every measurement and event, and not only the latest
    #[arg(long)]
    full: bool,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Table, value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    cluster: super::Options,
}

/// What `history -o json` prints.
#[derive(Debug, Serialize)]
pub struct NodeHistory {
    pub node: String,
    #[serde(flatten)]
    pub outcome: Outcome,
    pub failures: Vec<Standing>,
    pub slowdowns: Vec<Slowdown>,
    pub machine: Option<Machine>,
    #[serde(flatten)]
    pub history: History,
}

/// A failure that nothing has cleared.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    #[serde(flatten)]
    pub outcome: Outcome,
    pub since: Timestamp,
    pub last_seen: Timestamp,
    pub times: u32,
    pub cards: Vec<Card>,
    pub stands_until: String,
}

pub async fn run(args: &Args) -> Result<Answer> {
    let node_history = NodeHistory::of(&args.node, &read::record(&args.cluster.connect().await?, &args.node).await?);
    let text = match args.output {
        Format::Table => node_history.text(if args.full { usize::MAX } else { BRIEF }),
        Format::Json => output::json(&node_history)?,
        Format::Html => {
            let body = html! { (node_history.header()) (section(&node_history.failures())) (node_history.past()) };
            page(&format!("History of {}", node_history.node), body)
        }
    };
    Ok(Answer { text, exit_code: exit::code(node_history.outcome.verdict) })
}

impl NodeHistory {
    pub fn of(node: &str, health: &NodeHealth) -> Self {
        let failures = health.failures.iter().map(|failure| Standing {
            outcome: failure.outcome.clone(),
            since: failure.first_seen().0,
            last_seen: failure.origin.at.0,
            times: failure.recurrences + 1,
            cards: failure.cards.clone(),
            stands_until: what_clears(failure, node),
        });
        Self {
            node: node.to_owned(),
            outcome: health.outcome.clone(),
            failures: failures.collect(),
            slowdowns: trend::slowdowns(&health.history),
            machine: health.machine.clone(),
            history: health.history.clone(),
        }
    }

    fn text(&self, limit: usize) -> String {
        let Outcome { verdict, reason, message } = &self.outcome;
        let findings: String =
            self.findings().into_iter().map(|finding| format!("\n{}\n", Text::<2048>::from(finding))).collect();
        let sections = [self.failures(), latest(self.events(), limit), latest(self.measurements(), limit)];
        let sections = sections.into_iter().filter(|section| !section.rows.is_empty());
        let sections: String = sections.map(|section| format!("\n{}", table::section(section))).collect();
        format!("{verdict} ({reason}): {}\n{message}\n{findings}{sections}", self.node)
    }

    /// A sentence or two for each metric that got slow.
    fn findings(&self) -> Vec<String> {
        if self.slowdowns.is_empty()
            && self.history.measurements.iter().filter(|one| !one.values.is_empty()).count() > 1
        {
            return vec!["No speed is lower now than it used to be.".to_owned()];
        }
        let finding = |Slowdown { metric, gpus, of_gpus, since, before, now, changes }: &Slowdown| {
            let place = match gpus.len() {
                0 => String::new(),
                all @ 2.. if all == *of_gpus => format!(" on all {all} GPUs"),
                _ => format!(" on GPU {}", list(gpus)),
            };
            let [before, now] = [before, now].map(|value| quantity(*value, &metric.metric.unit));
            let cause = match &changes[..] {
                [] => "No change of the machine was seen then".to_owned(),
                _ => format!("Just before, {}", list(changes.iter().map(|change| &change.message))),
            };
            format!(
                "{}{place} has been slow since {} UTC: {now}, where it was {before}. {cause}.",
                metric.name,
                minute(since.0)
            )
        };
        self.slowdowns.iter().map(finding).collect()
    }

    pub fn header(&self) -> Markup {
        let Outcome { verdict, reason, message } = &self.outcome;
        html! {
            header class=(class(Some(*verdict))) {
                h1 { b { (verdict.to_string()) } " " (self.node) }
                p { code { (reason.to_string()) } " " (&**message) }
                @for finding in self.findings() { p { (finding) } }
            }
        }
    }

    /// The plots, the events and the measurements.
    pub fn past(&self) -> Markup {
        html! { (plots::all(self)) (section(&self.events())) (section(&self.measurements())) }
    }

    pub fn failures(&self) -> Section {
        let row = |failure: &Standing| Row {
            tone: Some(Verdict::Fail),
            cells: vec![
                failure.outcome.reason.to_string(),
                or_dash(Some(&failure.cards).filter(|it| !it.is_empty()), |cards| {
                    list(cards.iter().map(|card| card.index))
                }),
                minute(failure.since),
                failure.times.to_string(),
                failure.stands_until.clone(),
            ],
        };
        Section::whole(
            "Failures",
            &["reason", "GPU", "since (UTC)", "times", "stands until"],
            self.failures.iter().map(row),
        )
    }

    fn events(&self) -> Section {
        let row = |(index, event): (usize, &Event)| {
            let by = event.by.as_ref().map(|by| format!(" (by {by})")).unwrap_or_default();
            let cells = vec![
                (index + 1).to_string(),
                minute(event.at.0),
                format!("{:?}", event.kind),
                format!("{}{by}", event.message),
            ];
            Row { tone: tone(event.kind), cells }
        };
        Section::whole("Events", &["#", "time (UTC)", "event", "what"], self.history.events.iter().enumerate().map(row))
    }

    fn measurements(&self) -> Section {
        let row = |one: &Measurement| {
            let figures = self.history.metrics.iter().filter_map(|metric| {
                let values = one.values.get(&*metric.name)?;
                let [least, most] = [values.iter().min()?, values.iter().max()?];
                let from = if least == most { String::new() } else { format!("{least} to ") };
                Some(format!("{} {from}{}", metric.name, quantity(*most, &metric.metric.unit)))
            });
            let cells = vec![
                minute(one.at.0),
                one.verdict.to_string(),
                one.reason.to_string(),
                one.run.to_string(),
                list(figures),
            ];
            Row { tone: Some(one.verdict).filter(|verdict| *verdict != Verdict::Pass), cells }
        };
        let header = ["time (UTC)", "verdict", "reason", "run", "figures, over its GPUs"];
        Section::whole("Measurements", &header, self.history.measurements.iter().map(row))
    }
}

fn latest(mut section: Section, limit: usize) -> Section {
    section.omitted = section.rows.len().saturating_sub(limit);
    section.rows.drain(..section.omitted);
    section
}

fn tone(kind: EventKind) -> Option<Verdict> {
    match kind {
        EventKind::Failed => Some(Verdict::Fail),
        EventKind::LostPass => Some(Verdict::NoVerdict),
        EventKind::Cleared | EventKind::Released => Some(Verdict::Pass),
        _ => None,
    }
}
