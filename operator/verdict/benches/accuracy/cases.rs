//! What is simulated, and what each case must reach.

use std::fmt;

use assay_crds::outcome::Verdict::{self, Fail, Pass};

use super::{
    fleet::{SHAPES, Shape},
    pairs::{self, Comparison, Fault},
    random::Random,
};

pub struct Case {
    pub name: String,
    pub runs: usize,
    pub aim: Aim,
    model: Model,
}

enum Model {
    Pairs(Comparison),
    PeerGroups { shape: Shape, nodes: usize, slow: usize },
}

/// In percent of the runs.
#[derive(Clone, Copy)]
pub enum Aim {
    AtLeast(Verdict, f64),
    FailAtMost(f64),
    Shown,
}

pub fn all() -> Vec<Case> {
    let comparisons = [
        (1, 0.0, false, Fault::None, 2000, Aim::AtLeast(Pass, 99.0)),
        (1, 0.0, true, Fault::None, 2000, Aim::AtLeast(Pass, 99.0)),
        (1, 0.03, false, Fault::None, 2000, Aim::FailAtMost(1.0)),
        (1, 0.03, true, Fault::None, 2000, Aim::FailAtMost(1.0)),
        (1, 0.0, false, Fault::LargeSizes(0.1), 2000, Aim::AtLeast(Fail, 99.0)),
        (1, 0.0, true, Fault::LargeSizes(0.05), 2000, Aim::AtLeast(Fail, 99.0)),
        (1, 0.0, false, Fault::Cliff(0.3), 2000, Aim::AtLeast(Fail, 95.0)),
        (1, 0.03, false, Fault::LargeSizes(0.1), 2000, Aim::Shown),
        (1, 0.03, false, Fault::Cliff(0.3), 2000, Aim::Shown),
        (100, 0.0, false, Fault::None, 200, Aim::AtLeast(Pass, 99.0)),
        (100, 0.03, false, Fault::None, 200, Aim::FailAtMost(1.0)),
        (100, 0.0, true, Fault::LargeSizes(0.05), 20, Aim::AtLeast(Fail, 99.0)),
        (1000, 0.0, false, Fault::None, 30, Aim::AtLeast(Pass, 99.0)),
        (1000, 0.03, false, Fault::None, 30, Aim::FailAtMost(1.0)),
    ];
    let comparisons = comparisons.map(|(nodes, luck, calibrated, fault, runs, aim)| {
        let what = match fault {
            Fault::None => "identical builds".to_owned(),
            Fault::LargeSizes(loss) => format!("{}% drop at large sizes", loss * 100.0),
            Fault::Cliff(loss) => format!("{}% cliff at one key", loss * 100.0),
        };
        let (lucky, tuned) = (if luck > 0.0 { ", 3% luck" } else { "" }, if calibrated { ", calibrated" } else { "" });
        let name = format!("compare on {nodes}: {what}{lucky}{tuned}");
        Case { name, runs, aim, model: Model::Pairs(Comparison { nodes, luck, calibrated, fault }) }
    });
    let fleets = SHAPES.into_iter().flat_map(|shape| [4, 5, 6, 8, 12, 20, 50, 200, 1000].map(|nodes| (shape, nodes)));
    let fleets = fleets.flat_map(|(shape, nodes)| {
        let found = Aim::AtLeast(Fail, 95.0);
        [("healthy", 0, Aim::FailAtMost(1.5)), ("one slow", 1, found), ("a third slow", (nodes + 1) / 3, found)].map(
            |(what, slow, aim)| {
                let runs =
                    if slow == 0 { (100_000 / nodes).clamp(500, 4000) } else { (20_000 / nodes).clamp(200, 2000) };
                Case {
                    name: format!("fleet of {nodes} x {}: {what}", shape.name),
                    runs,
                    aim,
                    model: Model::PeerGroups { shape, nodes, slow },
                }
            },
        )
    });
    comparisons.into_iter().chain(fleets).collect()
}

impl Case {
    /// The shares of Fail, NoVerdict and Pass.
    pub fn run(&self, runs: usize) -> [f64; 3] {
        let mut random = Random::named(&self.name);
        let verdicts: Vec<Verdict> = match self.model {
            Model::Pairs(comparison) => {
                let mut steps = pairs::steps();
                (0..runs).map(|_| comparison.run(&mut steps, &mut random)).collect()
            }
            Model::PeerGroups { shape, nodes, slow } => {
                let mut report = shape.report();
                (0..runs).map(|_| shape.run(nodes, slow, &mut report, &mut random)).collect()
            }
        };
        [0, 1, 2]
            .map(|wanted| verdicts.iter().filter(|verdict| **verdict as usize == wanted).count() as f64 / runs as f64)
    }
}

impl Aim {
    /// `slack` is the share by which a few runs may miss it.
    pub fn is_met(self, shares: [f64; 3], slack: f64) -> bool {
        match self {
            Self::AtLeast(verdict, percent) => shares[verdict as usize] + slack >= percent / 100.0,
            Self::FailAtMost(percent) => shares[Fail as usize] - slack <= percent / 100.0,
            Self::Shown => true,
        }
    }
}

impl fmt::Display for Aim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(verdict, percent) => write!(f, "{verdict} ≥ {percent}%"),
            Self::FailAtMost(percent) => write!(f, "Fail ≤ {percent}%"),
            Self::Shown => Ok(()),
        }
    }
}
