//! What a test is held against.

use assay_report::{Finite, fabric::Settings, quantile};

use crate::{Evidence, Test, graph::disjoint};

/// Paths of one class are at least this share of its fastest. On record, the worst is 4.7% under its class's median.
pub const CLASS_SHARE: f64 = 0.93;
const SLOW_PEERS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grade {
    Good,
    Bad,
    /// It was slow, and a wait for a processor would explain that.
    Void,
}

pub struct Scale {
    /// What the best class of paths carries.
    pub best: Option<Finite>,
    /// The least of a good test.
    pub limit: f64,
    /// Those that are low between all nodes, and so say nothing of any.
    pub low_rails: Vec<usize>,
}

impl Scale {
    pub fn of(evidence: &Evidence) -> Self {
        let settings = &evidence.settings;
        let best = best_class(evidence.tests.iter().filter_map(Test::middle).collect());
        let asked = settings.min_bandwidth.as_ref().and_then(|least| least.value_in("GB/s")).unwrap_or_default();
        let limit = asked.get().max(best.unwrap_or_default().get() * settings.least_share());
        let mut scale = Self { best, limit, low_rails: Vec::new() };
        let rails = evidence.tests.iter().map(|test| test.rails.len()).max().unwrap_or(0);
        scale.low_rails = (0..rails).filter(|rail| scale.is_low_everywhere(evidence, *rail)).collect();
        scale
    }

    /// In nine of ten tests that have some good rail, and not for the sake of a node or two.
    fn is_low_everywhere(&self, evidence: &Evidence, rail: usize) -> bool {
        let works = |test: &&Test| test.rails.iter().flatten().any(|figure| figure.get() >= self.limit);
        let working: Vec<&Test> = evidence.tests.iter().filter(works).collect();
        let low: Vec<[usize; 2]> =
            working.iter().filter(|test| test.is_under(rail, self.limit)).map(|test| test.ends).collect();
        10 * low.len() >= 9 * working.len() && disjoint(low).len() >= 2
    }

    pub fn grade(&self, test: &Test) -> Grade {
        if self.bad_rails(test).next().is_some() {
            Grade::Bad
        } else if self.figure(test).is_some_and(|figure| figure.get() >= self.limit) {
            Grade::Good
        } else {
            Grade::Void
        }
    }

    pub fn bad_rails<'a>(&'a self, test: &'a Test) -> impl Iterator<Item = usize> + 'a {
        self.rails(test).filter(|rail| test.is_under(*rail, self.limit))
    }

    /// That of its slowest rail; `None` if that failed.
    pub fn figure(&self, test: &Test) -> Option<Finite> {
        self.rails(test).map(|rail| test.rails[rail]).min().flatten()
    }

    pub fn rails(&self, test: &Test) -> impl Iterator<Item = usize> {
        (0..test.rails.len()).filter(|rail| !self.low_rails.contains(rail))
    }
}

impl Test {
    /// The upper median of its rails.
    pub(crate) fn middle(&self) -> Option<Finite> {
        let mut figures: Vec<Finite> = self.rails.iter().flatten().copied().collect();
        figures.sort_unstable();
        figures.get(figures.len() / 2).copied()
    }

    /// Whether the rail failed, or would be under the limit even had neither end waited for a processor.
    pub(crate) fn is_under(&self, rail: usize, limit: f64) -> bool {
        let working_share = 1.0 - f64::from(self.waited_percent.min(99)) / 100.0;
        self.rails.get(rail).copied().flatten().is_none_or(|figure| figure.get() < limit * working_share)
    }
}

/// The 75th percentile of the fastest class that has more than a stray figure.
pub fn best_class(mut figures: Vec<Finite>) -> Option<Finite> {
    figures.sort_unstable();
    let needed = (1 + figures.len() / 40).min(2 + figures.len() / 500);
    let class = |end: usize| {
        let least = figures[end].get() * CLASS_SHARE;
        &figures[figures.partition_point(|figure| figure.get() < least)..=end]
    };
    let class = (0..figures.len()).rev().map(class).find(|class| class.len() >= needed);
    quantile(class.unwrap_or(&figures), 0.75)
}

/// Of one node's peers in an all-to-all test: the slowest of those that are far under the best, and the fastest.
pub fn slow_peers<T: Copy>(settings: &Settings, mut peers: Vec<(T, Finite)>) -> (Vec<T>, Option<T>) {
    peers.sort_by_key(|(_, figure)| *figure);
    let best = best_class(peers.iter().map(|(_, figure)| *figure).collect()).unwrap_or_default();
    let slow = peers.iter().take(SLOW_PEERS).filter(|(_, figure)| figure.get() < best.get() * settings.least_share());
    let slow: Vec<T> = slow.map(|(peer, _)| *peer).collect();
    let fastest = peers.last().map(|(peer, _)| *peer);
    (slow, fastest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn among_a_thousand_figures_four_make_a_class() {
        let best =
            |fast: usize| best_class([vec![Finite::from(100); fast], vec![Finite::from(10); 1000 - fast]].concat());
        assert_eq!([3, 4].map(best), [Some(10.into()), Some(100.into())]);
    }
}
