//! Findings among the sets: a node that is never good, and a set that is good only inside.

use std::collections::BTreeMap;

use assay_report::fabric::FindingKind::{Ambiguous, Cut, Node, Uplink};

use super::{Draft, names};
use crate::{
    Source,
    graph::disjoint,
    picture::{Picture, WITNESSES},
    scale::Grade,
};

pub const LOOK_AT_NODE: &str = "Look at its NICs, their cables and their ports on the switch.";
const OVERSUBSCRIBED: &str = "If the fabric is oversubscribed, allow a larger loss. If not, look at the spines.";
const TOO_FEW: &str = "Too few tests or healthy nodes tell a node from its path: test each with three healthy nodes.";

pub fn findings(picture: &Picture<'_>) -> Vec<Draft> {
    let mut drafts = of_singles(picture);
    let apart: Vec<usize> =
        (1..picture.sets.len()).filter(|set| !picture.is_single(*set) && !picture.outward(*set).is_empty()).collect();
    let evidence = picture.evidence;
    let mut good = (0..evidence.tests.len()).filter(|test| picture.grades[*test] == Grade::Good);
    if !apart.is_empty() && evidence.has_labels() && good.all(|test| evidence.share_a_switch(picture.ends(test))) {
        let pairs: Vec<[usize; 2]> = apart.iter().flat_map(|set| picture.outward(*set)).collect();
        let nodes = apart.iter().flat_map(|set| &picture.sets[*set]).copied().collect();
        let claim = "every path between switches is bad, so no one uplink stands out".to_owned();
        drafts.push(Draft::new(Ambiguous, nodes, picture.bad_tests(&pairs), claim, OVERSUBSCRIBED));
    } else {
        drafts.extend(apart.into_iter().map(|set| of_path(picture, picture.sets[set].clone(), &picture.outward(set))));
    }
    drafts
}

/// `nodes` are good among themselves, and each of these pairs leads out of them.
pub fn of_path(picture: &Picture<'_>, nodes: Vec<usize>, outward: &[[usize; 2]]) -> Draft {
    let evidence = picture.evidence;
    let tests = picture.bad_tests(outward);
    let names = names(picture, &nodes);
    let seen = format!("{names} are good with each other, and bad with the other nodes in {} tests", tests.len());
    if disjoint(outward.iter().copied()).len() < WITNESSES {
        let advice = "Too few of those are independent to be sure of a cut. Look at the switch that they share.";
        return Draft::new(Ambiguous, nodes, tests, seen, advice);
    }
    let is_its_switch = (0..evidence.nodes.len())
        .filter(|node| picture.is_cleared(*node))
        .all(|node| evidence.share_a_switch([nodes[0], node]) == nodes.binary_search(&node).is_ok());
    match evidence.nodes[nodes[0]].switch.as_ref().filter(|_| is_its_switch) {
        Some(switch) => {
            let claim = format!("the uplink of the switch {switch} is bad: {seen}");
            Draft::new(Uplink, nodes, tests, claim, "Look at that switch's links to the spines. No node is at fault.")
        }
        None => Draft::new(Cut, nodes, tests, seen, "Look at the links between their switches. No node is at fault."),
    }
}

fn of_singles(picture: &Picture<'_>) -> Vec<Draft> {
    let is_troubled = |set: &usize| picture.is_single(*set) && !picture.met[*set].is_empty();
    let troubled: Vec<usize> = (0..picture.sets.len()).filter(is_troubled).collect();
    let is_side = |set: &usize| !picture.is_single(*set) && picture.met[*set].iter().any(|it| !picture.is_single(*it));
    let sides: Vec<usize> = (0..picture.sets.len()).filter(is_side).collect();
    // A node that was lost cannot be tested again. When a check breaks off, all are.
    let counts = |set: &&usize| {
        picture.evidence.is_present(picture.sets[**set][0]) || picture.evidence.source == Source::Unfinished
    };
    let present = troubled.iter().filter(counts).count();
    let doubts: BTreeMap<usize, Option<&str>> =
        troubled.iter().map(|set| (*set, why_unsure(picture, *set, present, &sides))).collect();

    let mut drafts = Vec::new();
    let mut unsure: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (set, doubt) in &doubts {
        let node = picture.sets[*set][0];
        let is_explained = picture.met[*set].iter().all(|other| doubts.get(other) == Some(&None));
        match doubt {
            None => {
                let outward = picture.outward(*set);
                let claim = format!("{} is bad with each of {} healthy nodes", names(picture, &[node]), outward.len());
                drafts.push(Draft::new(Node, vec![node], picture.bad_tests(&outward), claim, LOOK_AT_NODE));
            }
            Some(why) if picture.evidence.is_present(node) && !is_explained => {
                unsure.entry(why).or_default().push(node)
            }
            Some(_) => {}
        }
    }
    for (why, nodes) in unsure {
        let mut tests: Vec<usize> = nodes.iter().flat_map(|node| &picture.tests_of[*node]).copied().collect();
        tests.sort_unstable();
        tests.dedup();
        let claim = format!("{} had no good test", names(picture, &nodes));
        drafts.push(Draft::new(Ambiguous, nodes, tests, claim, why));
    }
    drafts
}

/// Why a node that is never good may be healthy all the same. `troubled` counts such nodes, and `sides` are the sets
/// that are bad with each other.
fn why_unsure(picture: &Picture<'_>, set: usize, troubled: usize, sides: &[usize]) -> Option<&'static str> {
    let evidence = picture.evidence;
    let outward = picture.outward(set);
    let met = &picture.met[set];
    let singles_met = met.iter().filter(|other| picture.is_single(**other)).count();
    if troubled > WITNESSES.max(evidence.nodes.len() / 4) {
        Some("So many nodes seldom break together: look at the least bandwidth, and at the switches that they share.")
    } else if outward.len() < WITNESSES {
        Some(TOO_FEW)
    } else if evidence.has_labels() && !is_told_from_its_switch(picture, picture.sets[set][0]) {
        Some("No healthy node shares the switch, so the cause may be the node, the switch or its uplink.")
    } else if singles_met < WITNESSES.min(troubled.saturating_sub(1)) || !sides.iter().all(|side| met.contains(side)) {
        Some("They may be on the far side of a cut: test them with each other, and with each side.")
    } else if sides.len() > 2 && !evidence.has_labels() {
        Some("The fabric falls into several parts, and a node that is alone on its switch would look the same.")
    } else {
        None
    }
}

/// It is bad inside its switch too, which no uplink explains, and is not one of many there that all are.
fn is_told_from_its_switch(picture: &Picture<'_>, node: usize) -> bool {
    let is_neighbour = |other: &usize| picture.evidence.share_a_switch([node, *other]);
    let is_small = || (0..picture.partners.len()).filter(is_neighbour).count() <= WITNESSES;
    picture.partners[node].keys().copied().filter(is_neighbour).any(|other| picture.is_cleared(other) || is_small())
}
