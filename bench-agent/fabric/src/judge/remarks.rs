//! What deserves attention, and decides nothing.

use std::collections::{BTreeMap, BTreeSet};

use assay_report::{Finite, Text, fabric::Port};

use super::{Draft, Standing, names};
use crate::{
    Evidence, listed,
    picture::{Picture, WITNESSES},
    scale::{CLASS_SHARE, Grade},
};

pub fn of_fabric(picture: &Picture<'_>, drafts: &[Draft]) -> Vec<Text> {
    [slower_class(picture), passing_trouble(picture, drafts), slow_in_all_to_all(picture)]
        .into_iter()
        .flatten()
        .map(Into::into)
        .collect()
}

fn slower_class(picture: &Picture<'_>) -> Option<String> {
    let best = picture.scale.best?.get();
    let tests = &picture.evidence.tests;
    let loss = |test: usize| {
        let figure = picture.scale.figure(&tests[test]).filter(|_| picture.grades[test] == Grade::Good)?.get();
        (figure < best * CLASS_SHARE).then_some(100.0 * (1.0 - figure / best))
    };
    let losses: Vec<f64> = (0..tests.len()).filter_map(loss).collect();
    let worst = losses.iter().copied().reduce(f64::max)?;
    let is_always_slower = |node: &usize| {
        picture.partners[*node].len() > WITNESSES && picture.tests_of[*node].iter().all(|test| loss(*test).is_some())
    };
    let always: Vec<usize> = (0..picture.partners.len()).filter(is_always_slower).collect();
    let lonely = match always.len() {
        1..=WITNESSES => format!(" So are all of {}, like a node alone on its switch.", names(picture, &always)),
        _ => String::new(),
    };
    let share = format!("{} of {} tests", losses.len(), tests.len());
    Some(format!("{share} are up to {worst:.0}% under the best, as healthy paths across switches are.{lonely}"))
}

fn passing_trouble(picture: &Picture<'_>, drafts: &[Draft]) -> Option<String> {
    let named: BTreeSet<usize> = drafts.iter().flat_map(|draft| draft.nodes.iter().copied()).collect();
    let mixed = |node: usize| {
        picture.bad_within(node).filter(|(_, tally)| tally.is_mixed()).map(move |(other, _)| [node, other])
    };
    let pairs = (0..picture.partners.len()).flat_map(mixed);
    let pairs: Vec<[usize; 2]> = pairs.filter(|[a, b]| a < b && !named.contains(a) && !named.contains(b)).collect();
    (!pairs.is_empty())
        .then(|| format!("these were bad in one test and good in another: {}.", in_words(picture, pairs)))
}

fn slow_in_all_to_all(picture: &Picture<'_>) -> Option<String> {
    let suspects = picture.evidence.all_to_all.iter().flat_map(|set| &set.suspects);
    let pairs: BTreeSet<[usize; 2]> = suspects.map(|[a, b]| [*a.min(b), *a.max(b)]).collect();
    let pairs: Vec<[usize; 2]> = pairs.into_iter().filter(|pair| picture.tally(*pair).bad == 0).collect();
    (!pairs.is_empty())
        .then(|| format!("these were slow in all-to-all, and not shown to be so alone: {}.", in_words(picture, pairs)))
}

fn in_words(picture: &Picture<'_>, pairs: Vec<[usize; 2]>) -> String {
    listed(pairs.into_iter().map(|pair| pair.map(|end| names(picture, &[end])).join(" with ")))
}

/// Holds each port against that of the same name on most nodes. No recording has ports, so this only warns.
pub fn of_ports(evidence: &Evidence, standings: &mut [Standing]) {
    let mut rates: BTreeMap<&str, Vec<Finite>> = BTreeMap::new();
    let all = || evidence.nodes.iter().flat_map(|node| &node.ports);
    for port in all().filter(|port| port.active) {
        rates.entry(&port.name).or_default().push(port.gigabits_per_second.unwrap_or_default());
    }
    let with_ports = evidence.nodes.iter().filter(|node| !node.ports.is_empty()).count();
    rates.retain(|_, rates| 2 * rates.len() > with_ports);
    rates.values_mut().for_each(|rates| rates.sort_unstable());
    let do_most_have_errors = 2 * all().filter(|port| port.new_errors > 0).count() > all().count();
    for (node, standing) in evidence.nodes.iter().zip(standings).filter(|(node, _)| !node.ports.is_empty()) {
        for (name, rates) in &rates {
            let usual = rates[rates.len() / 2];
            let trouble = match node.ports.iter().find(|port| port.name == *name) {
                None => "is missing, and most nodes have it".to_owned(),
                Some(Port { active: false, .. }) => "is down, and on most nodes it is active".to_owned(),
                Some(Port { gigabits_per_second: Some(own), .. }) if *own < usual => {
                    format!("runs at {own} Gbit/s, and on most nodes at {usual}")
                }
                Some(Port { new_errors: errors @ 1.., .. }) if !do_most_have_errors => {
                    format!("counted {errors} errors during the check, and most ports none")
                }
                Some(_) => continue,
            };
            standing.warnings.push(format!("its port {name} {trouble}.").into());
        }
    }
}
