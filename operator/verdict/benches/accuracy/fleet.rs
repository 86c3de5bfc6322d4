//! Simulated fleets, whose nodes have three metrics with 2% of spread.

use assay_crds::{
    criteria::Outliers,
    outcome::{Outcome, Reason, Verdict},
};
use assay_report::{Finite, Report};
use assay_verdict::PeerGroups;
use serde_json::{Value, json};

use super::random::Random;

const BENCHMARKS: [&str; 3] = ["gemm", "memory", "transfer"];

#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    gpus: usize,
    /// The deviations of what a node's GPUs share, and of each GPU on its own.
    spread: [f64; 2],
}

pub const SHAPES: [Shape; 3] = [
    Shape { name: "1 GPU", gpus: 1, spread: [0.02, 0.0] },
    Shape { name: "8 independent GPUs", gpus: 8, spread: [0.0, 0.02] },
    Shape { name: "8 GPUs that move together", gpus: 8, spread: [0.0194, 0.005] },
];

impl Shape {
    pub fn report(self) -> Report {
        let metric = json!({"name": "speed", "unit": "GB/s", "better": "Higher"});
        let series: Value =
            (0..self.gpus).map(|gpu| json!({"metric": metric, "gpu": gpu, "points": [{"samples": [1]}]})).collect();
        let gpus: Value = (0..self.gpus).map(|index| json!({"index": index, "uuid": "u", "model": "X"})).collect();
        let report = json!({
            "formatVersion": 1, "agentVersion": "1", "startedAt": "2026-01-01T00:00:00Z", "backend": "Device",
            "plan": {"benchmarks": BENCHMARKS.map(|name| json!({"name": name, name: {}}))},
            "environment": {"gpus": gpus},
            "results": BENCHMARKS.map(|name| json!({"name": name, "validity": "Valid", "series": series})),
        });
        serde_json::from_value(report).unwrap()
    }

    /// The first `slow` nodes are 20% slow in one metric. With none, the run's verdict; else the first node's.
    pub fn run(self, nodes: usize, slow: usize, report: &mut Report, random: &mut Random) -> Verdict {
        let mut fleet = PeerGroups::default();
        for node in 0..nodes {
            for (benchmark, result) in report.results.iter_mut().enumerate() {
                let (level, shared) =
                    (if node < slow && benchmark == 0 { 80.0 } else { 100.0 }, random.normal(self.spread[0]));
                for series in &mut result.measured.series {
                    series.points[0].samples[0] =
                        Finite::new(level * (shared + random.normal(self.spread[1])).exp()).unwrap();
                }
            }
            fleet.add(&node.to_string(), [&*report]);
        }
        let standings = fleet.standings(&Outliers::default());
        let verdicts = (0..if slow == 0 { nodes } else { 1 }).map(|node| {
            let mut outcome = Outcome::no_verdict(Reason::NothingJudged, "");
            standings[&node.to_string()].apply(&mut outcome, &mut []);
            outcome.verdict
        });
        verdicts.min().unwrap()
    }
}
