//! Which machine a record is of. A failure belongs to the hardware, whatever becomes of the Node.

use assay_crds::{
    node_verdict::{Card, Event, EventKind, History, Machine, NodeHealth},
    outcome::{CheckKind, Outcome, Reason},
};
use assay_report::{Finite, Label};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    Observation,
    cards::{cards_of, has},
    failure, incidents, outcome, timeline,
};
use crate::links;

/// What a Node says of itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Node<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    pub system_uuid: Option<&'a str>,
    pub boot_id: Option<&'a str>,
}

pub fn new_record(node: Node<'_>) -> NodeHealth {
    NodeHealth {
        node_uid: node.uid.into(),
        system_uuid: node.system_uuid.map(Label::from),
        node_deleted_at: None,
        outcome: outcome::unmeasured(),
        latest: None,
        figures: Vec::new(),
        overruled_pass: None,
        failures: Vec::new(),
        lost_pass: None,
        breakdowns: Vec::new(),
        incidents: Vec::new(),
        completed_plans: Vec::new(),
        recorded_since: None,
        released_at: None,
        machine: None,
        history: History::default(),
    }
}

pub fn mark_deleted(mut health: NodeHealth, at: &Time) -> NodeHealth {
    if health.node_deleted_at.is_none() {
        health.node_deleted_at = Some(at.clone());
        timeline::add_event(&mut health.history, Event::new(at, EventKind::NodeDeleted, "the Node was deleted"));
    }
    health
}

/// The record of an earlier Node on the same machine, for the new one. Its failures come along, and its Pass does not.
pub fn rejoin(mut health: NodeHealth, node: Node<'_>, at: &Time) -> NodeHealth {
    health.node_uid = node.uid.into();
    health.system_uuid = node.system_uuid.map(Label::from);
    health.node_deleted_at = None;
    outcome::take_pass(&mut health);
    health.latest = None;
    health.figures.clear();
    let event = Event::new(at, EventKind::NodeRecreated, "the machine joined as a new Node");
    timeline::add_event(&mut health.history, event);
    let message = "the Node was made again, and has not been measured since.";
    outcome::conclude(health, node.name, Some(Outcome::no_verdict(Reason::NodeRecreated, message)))
}

/// The record that an observation belongs in, with what other records know of the cards that are new to it.
pub fn own_record(previous: Option<NodeHealth>, new: &Observation<'_>) -> NodeHealth {
    let cards = new.cards();
    let (own, of_an_earlier_node) = match previous {
        Some(previous) if previous.node_uid == new.node.uid => (Some(previous), None),
        other => (None, other),
    };
    let is_same_machine = |earlier: &&NodeHealth| {
        cards.iter().any(|card| has(cards_of(earlier), card))
            || (new.node.system_uuid.is_some() && earlier.system_uuid.as_deref() == new.node.system_uuid)
    };
    let renamed = new.relatives.iter().filter(|relative| relative.node_deleted_at.is_some());
    let earlier = || of_an_earlier_node.iter().chain(renamed).find(is_same_machine).cloned();
    let rejoined = || earlier().map(|earlier| rejoin(earlier, new.node, &new.origin.at));
    let first = || NodeHealth { recorded_since: Some(new.origin.at.clone()), ..new_record(new.node) };
    let mut health = own.or_else(rejoined).unwrap_or_else(first);
    health.system_uuid = new.node.system_uuid.map(Label::from).or(health.system_uuid);
    let arrived: Vec<Card> = cards.into_iter().filter(|card| !has(cards_of(&health), card)).collect();
    for relative in new.relatives {
        adopt(&mut health, relative, &arrived, &new.origin.at);
    }
    health
}

fn adopt(health: &mut NodeHealth, relative: &NodeHealth, arrived: &[Card], at: &Time) {
    incidents::adopt(health, relative, arrived);
    for failure in &relative.failures {
        let cards: Vec<Card> = arrived.iter().filter(|card| has(&failure.cards, card)).cloned().collect();
        let Some(card) = cards.first() else { continue };
        let message =
            format!("{card} came from another node with {}: {}", failure.outcome.reason, failure.outcome.message);
        let failure = failure::moved(failure, cards);
        let event = Event { gpus: failure::indexes(&failure), ..Event::new(at, EventKind::Failed, message) };
        timeline::add_event(&mut health.history, event);
        failure::add(&mut health.failures, failure);
    }
}

/// Takes note of the hardware and software, with an event for each change. What was not read stays as it was.
pub fn update_machine(health: &mut NodeHealth, new: &Observation<'_>) {
    let old = health.machine.take().unwrap_or_default();
    let read = |get: fn(&assay_report::Report) -> Option<Label>| new.reports().find_map(get);
    let cards = new.cards();
    let now = Machine {
        driver_version: read(|report| report.environment.driver_version.clone()).or(old.driver_version.clone()),
        kernel_version: read(|report| report.environment.kernel_version.clone()).or(old.kernel_version.clone()),
        agent_version: read(|report| Some(report.agent_version.clone())).or(old.agent_version.clone()),
        boot_id: new.node.boot_id.map(Label::from).or(old.boot_id.clone()),
        // A card that has fallen off the bus is still the one to name in a ticket.
        cards: if cards.iter().all(|card| has(&old.cards, card)) && cards.len() < old.cards.len() {
            old.cards.clone()
        } else {
            cards
        },
    };
    for event in changes(&old, &now, &new.origin.at) {
        if event.kind == EventKind::CardReplaced {
            forget_replaced(health, &now.cards, &event.gpus);
        }
        timeline::add_event(&mut health.history, event);
    }
    health.machine = Some(now).filter(|machine| *machine != Machine::default());
}

fn changes(old: &Machine, now: &Machine, at: &Time) -> Vec<Event> {
    let versions = [
        (EventKind::DriverChanged, "the driver", &old.driver_version, &now.driver_version),
        (EventKind::KernelChanged, "the kernel", &old.kernel_version, &now.kernel_version),
        (EventKind::AgentChanged, "the agent", &old.agent_version, &now.agent_version),
    ];
    let changed = versions.into_iter().filter_map(|(kind, name, was, is)| {
        let (was, is) = was.as_ref().zip(is.as_ref()).filter(|(was, is)| was != is)?;
        Some(Event::new(at, kind, format!("{name} changed from {was} to {is}")))
    });
    let has_rebooted = old.boot_id.is_some() && old.boot_id != now.boot_id;
    let of_cards = |kind, name: &str, get: fn(&Card) -> Option<String>| {
        let pairs = now.cards.iter().filter_map(|card| {
            let was = get(old.cards.iter().find(|known| known.uuid == card.uuid)?)?;
            Some((card.index, was, get(card)?))
        });
        let pairs: Vec<_> = pairs.filter(|(_, was, is)| was != is).collect();
        let (_, was, is) = pairs.first()?;
        let event = Event::new(at, kind, format!("{name} changed from {was} to {is}"));
        Some(Event { gpus: pairs.iter().map(|(index, ..)| *index).collect(), ..event })
    };
    let watts = |card: &Card| card.power_limit_watts.map(|watts: Finite| format!("{watts} W"));
    changed
        .chain(has_rebooted.then(|| Event::new(at, EventKind::Rebooted, "the node rebooted")))
        .chain(of_cards(EventKind::VbiosChanged, "the VBIOS", |card| card.vbios.as_ref().map(Label::to_string)))
        .chain(of_cards(EventKind::PowerLimitChanged, "the power limit", watts))
        .chain(replacement(&old.cards, &now.cards, at))
        .collect()
}

fn replacement(old: &[Card], now: &[Card], at: &Time) -> Option<Event> {
    let gone = old.iter().filter(|card| !has(now, card));
    let pairs: Vec<(&Card, &Card)> = now.iter().filter(|card| !has(old, card)).zip(gone).collect();
    let words: Vec<String> = pairs.iter().map(|(new, old)| format!("{new} replaced {old}")).collect();
    let event = (!pairs.is_empty()).then(|| Event::new(at, EventKind::CardReplaced, words.join("; ")))?;
    Some(Event { gpus: pairs.iter().map(|(new, _)| new.index).collect(), ..event })
}

/// A new card is not held to the speed of the old, nor for its wrong results. It must still pass what that one failed.
fn forget_replaced(health: &mut NodeHealth, cards: &[Card], replaced: &[u16]) {
    for failure in &mut health.failures {
        failure.held &= failure.cards.iter().any(|card| has(cards, card));
        failure.checks.retain(|check| {
            let is_of_the_old = check.dimensions.gpu.is_none_or(|gpu| replaced.contains(&gpu));
            !(check.kind == CheckKind::Baseline && is_of_the_old && links::figure_of(check).is_none())
        });
    }
    health.incidents.retain(|incident| incident.uuid.is_some());
    health.breakdowns.clear();
}
