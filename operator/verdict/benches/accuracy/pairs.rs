//! Simulated paired comparisons: 5 collectives x 2 data types x 2 placements x 23 sizes, launched 8 times a side.

use assay_crds::{
    benchmark_report::Step,
    criteria::{Compare, CompareMode, Criteria},
    outcome::{Calibration, Verdict},
};
use assay_report::{Finite, plan::Side};
use assay_verdict::{Judgement, judge_pairs};
use serde_json::{Value, json};

use super::random::Random;

const COLLECTIVES: [&str; 5] = ["all_reduce", "all_gather", "reduce_scatter", "broadcast", "alltoall"];
const SERIES_EACH: usize = 4;
const SIZES: usize = 23;

/// What is wrong with the candidate.
#[derive(Clone, Copy)]
pub enum Fault {
    None,
    /// One collective loses this share at sizes over 64 MiB.
    LargeSizes(f64),
    /// One key, of any size, loses this share.
    Cliff(f64),
}

#[derive(Clone, Copy)]
pub struct Comparison {
    pub nodes: usize,
    /// The deviation of a factor that all keys of one collective share in one launch.
    pub luck: f64,
    pub calibrated: bool,
    pub fault: Fault,
}

/// The steps of one node, whose samples each simulated node overwrites.
pub fn steps() -> Vec<Step> {
    let points: Value = (0..SIZES).map(|doublings| json!({"size": 1024_u64 << doublings, "samples": [1]})).collect();
    let series = (0..COLLECTIVES.len() * SERIES_EACH).map(|at| {
        let metric = json!({"name": "busBandwidth", "unit": "GB/s", "better": "Higher"});
        let (variant, dtype) = (COLLECTIVES[at / SERIES_EACH], ["float", "half"][at / 2 % 2]);
        json!({"metric": metric, "variant": variant, "dtype": dtype, "inPlace": at % 2 == 1, "points": points})
    });
    let results = json!([{"name": "nccl", "validity": "Valid", "series": series.collect::<Value>()}]);
    // A B B A A B ..., as the operator orders them.
    let launches = (1..=8).flat_map(|repeat| {
        let mut sides = [(Side::Reference, "old", repeat), (Side::Candidate, "new", repeat)];
        sides.rotate_left(usize::from(repeat % 2 == 0));
        sides
    });
    let each = launches.map(|(side, image, repeat)| {
        let command = json!({"image": image, "args": ["sweep"], "format": "NcclTests"});
        let plan =
            json!({"benchmarks": [{"name": "nccl", "command": command}], "launch": {"side": side, "repeat": repeat}});
        let report = json!({
            "formatVersion": 1, "agentVersion": "1", "startedAt": "2026-01-01T00:00:00Z",
            "plan": plan, "backend": "Device", "results": results,
        });
        serde_json::from_value(json!({"image": image, "imageId": image, "report": report})).unwrap()
    });
    each.collect()
}

impl Comparison {
    /// The verdict of one run: that of its worst node.
    pub fn run(self, steps: &mut [Step], random: &mut Random) -> Verdict {
        let calibration = self.calibrated.then(|| self.calibrate(steps, random));
        let target = (random.below(COLLECTIVES.len() * SERIES_EACH), random.below(SIZES));
        let each = (0..self.nodes).map(|_| {
            self.measure(steps, target, random);
            self.judge(CompareMode::Gate, calibration.as_ref(), steps).outcome.verdict
        });
        each.min().unwrap()
    }

    /// A control on as many nodes, of which those that pass are pooled.
    fn calibrate(self, steps: &mut [Step], random: &mut Random) -> Calibration {
        let controls = std::iter::repeat_with(|| {
            Self { fault: Fault::None, ..self }.measure(steps, (0, 0), random);
            self.judge(CompareMode::Control, None, steps).changes?.calibration
        });
        let mut passed = controls.flatten().take(self.nodes);
        let mut pooled = passed.next().unwrap();
        passed.for_each(|one| pooled.merge(&one));
        pooled
    }

    fn judge(self, mode: CompareMode, calibration: Option<&Calibration>, steps: &[Step]) -> Judgement {
        judge_pairs(&Criteria::default(), &Compare { mode, ..Compare::default() }, calibration, self.nodes, steps)
    }

    /// `target` is the series and the size that a fault strikes.
    fn measure(self, steps: &mut [Step], target: (usize, usize), random: &mut Random) {
        // Over the 16 launches the whole node drifts: a trend of about 1%, and a random walk of 0.2% a launch.
        let (trend, mut drift) = (random.normal(0.01) / steps.len() as f64, 0.0);
        for report in steps.iter_mut().map(|step| &mut step.report) {
            drift += trend + random.normal(0.002);
            let is_candidate = report.plan.launch.unwrap().side == Side::Candidate;
            let luck = COLLECTIVES.map(|_| random.normal(self.luck));
            for (at, series) in report.results[0].measured.series.iter_mut().enumerate() {
                for (doublings, point) in series.points.iter_mut().enumerate() {
                    let noise = match doublings {
                        ..=10 => 0.04,
                        11..=16 => 0.015,
                        _ => 0.005,
                    };
                    let loss = match self.fault {
                        Fault::LargeSizes(loss) if at / SERIES_EACH == target.0 / SERIES_EACH && doublings > 16 => loss,
                        Fault::Cliff(loss) if (at, doublings) == target => loss,
                        _ => 0.0,
                    };
                    let stall = if random.uniform() < 0.01 { 0.3 + 0.5 * random.uniform() } else { 1.0 };
                    // 20 us of latency, and 200 GB/s.
                    let size = point.size.unwrap() as f64;
                    let healthy =
                        size / (2e4 + size / 200.0) * (drift + luck[at / SERIES_EACH] + random.normal(noise)).exp();
                    point.samples[0] =
                        Finite::new(healthy * stall * if is_candidate { 1.0 - loss } else { 1.0 }).unwrap();
                }
            }
        }
    }
}
