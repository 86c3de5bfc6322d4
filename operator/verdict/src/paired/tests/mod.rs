mod calibration;
mod evidence;
mod pool;
mod rules;
mod steps;
mod summaries;

use assay_crds::outcome::Verdict::*;
use assay_report::plan::Side::{self, *};
use serde_json::{Value, json};

use super::*;
use crate::testing::{criteria, expect, report, step, sweep};

/// One size that is only recorded, and two or three in each tier.
const SIZES: [u64; 8] = [512, 1 << 10, 1 << 20, 2 << 20, 64 << 20, 128 << 20, 256 << 20, 512 << 20];

fn compare(json: Value) -> Compare {
    serde_json::from_value(json).unwrap()
}

/// Eight launches of each side at about 100 GB/s, times `scale` of the side, the repeat and the index of the size.
fn launches(scale: impl Fn(Side, u16, usize) -> f64, change: impl Fn(Side, u16, &mut Value)) -> Vec<Step> {
    let each = (1..=8).flat_map(|repeat| [(Reference, repeat), (Candidate, repeat)]).map(|(side, repeat)| {
        let wobble = 0.1 * f64::from((repeat + 3 * side as u16) % 8) - 0.35;
        let report = report(|report| {
            sweep(
                report,
                SIZES.into_iter().enumerate().map(|(at, size)| (size, (100.0 + wobble) * scale(side, repeat, at))),
            );
            report["plan"]["launch"] = json!({"side": side, "repeat": repeat});
            change(side, repeat, report);
        });
        step(["old", "new"][side as usize], report)
    });
    each.collect()
}

/// The candidate is slower by these percentages, size by size.
fn slower(percents: [u8; 8]) -> Vec<Step> {
    launches(|side, _, at| 1.0 - f64::from(side as u8 * percents[at]) / 100.0, |_, _, _| ())
}

fn judge_with(spec: Value, steps: &[Step]) -> Judgement {
    judge_pairs(&Criteria::default(), &compare(spec), None, 1, steps)
}

fn judge(steps: &[Step]) -> Outcome {
    judge_with(json!({}), steps).outcome
}
