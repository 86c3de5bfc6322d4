//! A cliff in the middle of a sweep, which its largest sizes do not show.

use std::collections::BTreeMap;

use assay_report::{Better, Series};

use super::cutoff::{self, Behind, LEAST_PEERS, Value};

/// Smaller messages measure latency, which the host's noise can double.
const SMALLEST_SIZE: u64 = 1 << 20;

/// One sweep on every node: at each size, the nodes and their values. Single precision halves what a fleet takes.
#[derive(Default)]
pub struct Sweeps(BTreeMap<u64, Vec<(u32, f32)>>);

impl Sweeps {
    pub fn add(&mut self, node: u32, series: &Series) {
        for point in series.points.iter().filter(|_| series.dimensions.gpu.is_none()) {
            let size = point.size.filter(|size| *size >= SMALLEST_SIZE);
            if let Some((size, summary)) = size.zip(point.summarize()) {
                self.0.entry(size).or_default().push((node, summary.median.get() as f32));
            }
        }
    }

    /// The first size of each node's deepest cliff: two adjacent sizes at half of its peers' speed, or less.
    pub fn cliffs(&self, better: Better) -> Vec<(u64, Behind)> {
        let allowed = if better == Better::Higher { 0.5 } else { 1.0 };
        let mut deepest: BTreeMap<u32, (u64, Behind)> = BTreeMap::new();
        let mut at_last_size: BTreeMap<u32, (u64, Behind)> = BTreeMap::new();
        for (size, values) in self.0.iter().filter(|(_, values)| values.len() >= LEAST_PEERS) {
            let values: Vec<Value> =
                values.iter().map(|(node, value)| Value { node: *node, gpu: None, value: (*value).into() }).collect();
            // Exactly half is a cliff too.
            let slow = cutoff::past(&values, better, allowed - 1e-6).into_iter().map(|it| Behind { allowed, ..it });
            let slow: BTreeMap<u32, (u64, Behind)> = slow.map(|behind| (behind.who.node, (*size, behind))).collect();
            for (node, cliff) in at_last_size.into_iter().filter(|(node, _)| slow.contains_key(node)) {
                if deepest.get(&node).is_none_or(|(_, known)| cliff.1.distance() > known.distance()) {
                    deepest.insert(node, cliff);
                }
            }
            at_last_size = slow;
        }
        deepest.into_values().collect()
    }
}
