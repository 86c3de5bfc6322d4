//! A GPU that is slow to every other. Pairs differ by design, but in a healthy node each GPU's best pair is alike.

use std::collections::BTreeMap;

use assay_crds::{
    criteria::{OutlierAction, Outliers},
    outcome::{Check, CheckKind, Outcome, Reason},
};
use assay_report::{Better, Dimensions, Finite, Label, Series, Statistic};

use super::{Node, Standing};
use crate::{
    key::{self, check_name},
    limits::{hold, largest},
    statistics::{median_without, sorted},
    validity::ValidResult,
};

const SHARE_OF_SIBLINGS: f64 = 0.5;
/// Two GPUs have only each other, and so the same best pair.
const LEAST_GPUS: usize = 3;

/// What the best pairs of one node's GPUs showed.
#[derive(Default)]
pub struct BestPairs {
    /// Benchmarks and their metrics.
    compared: Vec<(Label, Label)>,
    slow: Vec<Slow>,
}

struct Slow {
    gpu: u16,
    /// Of its best pair.
    check: Check,
    siblings: Finite,
}

/// GPUs are siblings in one test and one direction, if both have an NVLink bridge or neither has.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Test<'a> {
    metric: &'a Label,
    dimensions: Dimensions,
    is_sending: bool,
    lacks_bridge: bool,
}

impl BestPairs {
    pub fn of(speeds: &[ValidResult<'_>]) -> Self {
        let mut found = Self::default();
        for result in speeds {
            for (test, best) in best_pairs(result).into_iter().filter(|(_, best)| best.len() >= LEAST_GPUS) {
                let compared = (result.benchmark.name.as_str().into(), test.metric.clone());
                found.compared.extend(Some(compared).filter(|it| !found.compared.contains(it)));
                let ordered = sorted(best.values().map(|(_, speed)| *speed));
                found.slow.extend(best.into_iter().filter_map(|(gpu, (series, speed))| {
                    let siblings = median_without(&ordered, speed)?;
                    let bounds = [Finite::new(SHARE_OF_SIBLINGS * siblings), None];
                    let name = &result.benchmark.name;
                    let check = hold(CheckKind::Peers, name, series, largest(series)?, Statistic::Median, bounds)?;
                    (!check.passed).then_some(Slow { gpu, check, siblings: Finite::new(siblings)? })
                }));
            }
        }
        found
    }

    pub fn judge(&self, node: &Node, settings: &Outliers, standing: &mut Standing) {
        let fails = settings.action == OutlierAction::Fail;
        self.compared.iter().for_each(|(benchmark, metric)| standing.compared(benchmark, metric, fails));
        for Slow { gpu, check, siblings } in &self.slow {
            let message = format!(
                "{} is slow with every peer. Its best pair is {}: {} {unit}, under half of its siblings' best, {} {unit}. Examine its links.",
                node.gpu_name(*gpu),
                check_name(check),
                check.observed.rounded(4),
                siblings.rounded(4),
                unit = check.unit,
            );
            // It explains each of its pairs, so it outranks them.
            let gravity = 2.0 - check.observed.get() / siblings.get();
            standing.miss(fails, check.clone(), Outcome::fail(Reason::Outlier, message), gravity);
        }
    }
}

/// For each test, each GPU's fastest series and its speed.
fn best_pairs<'a>(result: &ValidResult<'a>) -> BTreeMap<Test<'a>, BTreeMap<u16, (&'a Series, f64)>> {
    let report = result.report;
    let lacks_bridge = |index: u16| {
        let gpu = report.environment.gpu(index).filter(|gpu| gpu.takes_nvlink_bridge());
        gpu.zip(report.hardware.as_ref()).and_then(|(gpu, record)| record.nvlinks(gpu)).is_some_and(|it| it.active == 0)
    };
    let mut tests: BTreeMap<Test<'a>, BTreeMap<u16, (&'a Series, f64)>> = BTreeMap::new();
    for series in result.series.iter().filter(|series| series.metric.better == Better::Higher) {
        let Some((sender, receiver)) = series.dimensions.gpu.zip(series.dimensions.peer) else { continue };
        let Some(speed) = largest(series).and_then(|point| Some(point.summarize()?.median.get())) else { continue };
        for (gpu, is_sending) in [(sender, true), (receiver, false)] {
            let dimensions =
                Dimensions { gpu: None, peer: None, ..key::without_route(result.benchmark, &series.dimensions) };
            let test = Test { metric: &series.metric.name, dimensions, is_sending, lacks_bridge: lacks_bridge(gpu) };
            let best = tests.entry(test).or_default().entry(gpu).or_insert((series, speed));
            if speed > best.1 {
                *best = (series, speed);
            }
        }
    }
    tests
}
