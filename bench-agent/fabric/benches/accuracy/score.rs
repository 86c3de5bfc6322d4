//! How often a way of checking is right.

use std::collections::BTreeSet;

use assay_fabric::{Evidence, diagnose};
use assay_report::fabric::{Finding, FindingKind};

use crate::fabric::{Fabric, Fault};

/// What a check of one fabric came to.
pub struct Answer {
    pub rounds: usize,
    pub findings: Vec<(FindingKind, BTreeSet<usize>)>,
}

/// Shares of the runs, and rounds.
#[derive(Debug, Default)]
pub struct Score {
    /// The fault was named and nothing else; for a healthy fabric, nothing was.
    pub right: f64,
    pub blames_healthy: f64,
    pub mean_rounds: f64,
    pub most_rounds: usize,
}

impl Answer {
    pub fn of(evidence: &Evidence, rounds: usize) -> Self {
        let read = |it: Finding| (it.kind, it.nodes.iter().filter_map(|name| name.parse().ok()).collect());
        Self { rounds, findings: diagnose(evidence).findings.into_iter().map(read).collect() }
    }

    fn blamed(&self) -> BTreeSet<usize> {
        let blaming = self.findings.iter().filter(|(kind, _)| kind.blames_its_node());
        blaming.flat_map(|(_, nodes)| nodes).copied().collect()
    }

    fn is_right(&self, fabric: &Fabric, fault: Fault) -> bool {
        let culprits = &fabric.culprits;
        match (fault, &self.findings[..]) {
            (Fault::None | Fault::Slow(_) | Fault::Flaky, all) => {
                all.len() == culprits.len() && self.blamed() == *culprits
            }
            (Fault::Cut, [(FindingKind::Cut | FindingKind::Uplink, nodes)]) => {
                nodes == culprits || (nodes.is_disjoint(culprits) && nodes.len() + culprits.len() == fabric.size)
            }
            (Fault::DeadPair, [(FindingKind::Pair, nodes)]) => nodes == culprits,
            _ => false,
        }
    }
}

pub fn ours(fabric: &Fabric) -> Answer {
    let evidence = Evidence::of(&fabric.survey());
    Answer::of(&evidence, evidence.rounds().into())
}

/// Every other fabric has labels.
pub fn score(size: usize, fault: Fault, runs: u64, check: fn(&Fabric) -> Answer) -> Score {
    let mut score = Score::default();
    let share = |is_so: bool| f64::from(u8::from(is_so)) / runs as f64;
    for seed in 0..runs {
        let fabric = Fabric::new(size, fault, seed % 2 == 1, seed);
        let answer = check(&fabric);
        let has_bad_nodes = matches!(fault, Fault::Slow(_) | Fault::Flaky);
        score.right += share(answer.is_right(&fabric, fault));
        score.blames_healthy += share(answer.blamed().iter().any(|it| !has_bad_nodes || !fabric.culprits.contains(it)));
        score.mean_rounds += answer.rounds as f64 / runs as f64;
        score.most_rounds = score.most_rounds.max(answer.rounds);
    }
    score
}

impl Score {
    pub fn meets_its_aims(&self, fault: Fault) -> bool {
        let right = match fault {
            Fault::None => self.right > 0.99 && self.mean_rounds < 3.1,
            Fault::Slow(count) => self.right >= 0.99 && (count > 1 || self.mean_rounds <= 6.0),
            Fault::Cut => self.right >= 0.95,
            Fault::DeadPair | Fault::Flaky => true,
        };
        right && self.blames_healthy < 0.005
    }
}
