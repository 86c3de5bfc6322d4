//! Follow-ups inside a set: a bad pair, a node that comes and goes, and one that lags inside its switch.

use std::cmp::Reverse;

use super::Schedule;
use crate::{
    picture::{Picture, WITNESSES},
    scale::Grade,
};

/// A node is left in peace after so many good tests in a row for each partner that it was bad with, up to three.
const CALM: usize = 3;

pub fn plan(picture: &Picture<'_>, schedule: &mut Schedule) {
    let bad_tests = |node: usize| picture.bad_within(node).map(|(_, tally)| tally.bad).sum::<usize>();
    let mut troubled: Vec<usize> = (0..picture.partners.len()).filter(|node| bad_tests(*node) > 0).collect();
    troubled.sort_by_cached_key(|node| Reverse(bad_tests(*node)));
    for node in troubled.into_iter().filter(|node| !picture.is_flaky(*node)) {
        let mut suspects = picture.bad_within(node).filter(|(other, _)| !picture.is_flaky(*other));
        let is_repeated =
            suspects.any(|(other, tally)| tally.good == 0 && tally.bad < WITNESSES && schedule.add([node, other]));
        if !is_repeated && is_restless(picture, node) {
            probe(picture, node, schedule);
        }
    }

    let (_, laggards) = picture.laggards();
    let mut is_laggard = vec![false; picture.partners.len()];
    laggards.iter().for_each(|laggard| is_laggard[laggard.node] = true);
    for node in laggards.iter().filter(|laggard| laggard.witnesses.len() < WITNESSES).map(|laggard| laggard.node) {
        schedule.add_any(node, |other| {
            let is_new = !picture.partners[node].contains_key(&other);
            picture.evidence.share_a_switch([node, other]) && picture.is_cleared(other) && !is_laggard[other] && is_new
        });
    }
}

/// It was both good and bad with some partner that is not known to be the cause, and was bad not long ago.
fn is_restless(picture: &Picture<'_>, node: usize) -> bool {
    let unexplained = || picture.bad_within(node).filter(|(other, _)| !picture.is_flaky(*other));
    let latest = picture.tests_of[node].iter().rev();
    let calm = latest.take_while(|test| picture.grades[**test] == Grade::Good).count();
    unexplained().any(|(_, tally)| tally.is_mixed()) && calm <= CALM * unexplained().count().min(WITNESSES)
}

/// With a partner that it has only been good with, one bad test is all the evidence that the pair can give.
fn probe(picture: &Picture<'_>, node: usize, schedule: &mut Schedule) {
    let is_steady = |other: usize| picture.bad_within(other).next().is_none();
    let mut known = picture.partners[node].keys().copied().filter(|other| is_steady(*other));
    let is_alike = |other: usize| picture.set_of[other] == picture.set_of[node];
    if !known.any(|other| is_alike(other) && schedule.add([node, other])) {
        schedule.add_any(node, |other| is_alike(other) && is_steady(other));
    }
}
