//! Bandwidth from each GPU to each other, one pair at a time, since pairs share links and switches.

use assay_report::Dimensions;

use super::{
    job::Job,
    lane::Lane,
    patterns::{Checker, buffer_words},
    sampler::time_batch,
};
use crate::{
    Result,
    backend::{Device, Fabric, Kernel, Pattern},
};

const BUFFER_BYTES: usize = 512 << 20;

pub fn run(fabric: &impl Fabric, job: &Job<'_>) {
    let gpus = fabric.gpus();
    for gpu in &gpus {
        let lane = job.lane(*gpu, gpus.len() * (gpus.len() - 1));
        for peer in gpus.iter().flatten().filter(|peer| Some(**peer) != *gpu) {
            lane.attempt_with(*peer, || measure(fabric, &lane, *peer));
        }
    }
}

fn measure(fabric: &impl Fabric, lane: &Lane<'_>, peer: u16) -> Result<()> {
    let (source, target) = (fabric.open(lane.gpu)?, fabric.open(Some(peer))?);
    let access = fabric.connect(&source, &target)?;
    let capacity = source.capacity()?;
    let words = buffer_words(&capacity, BUFFER_BYTES).min(buffer_words(&target.capacity()?, BUFFER_BYTES));
    let (from, to, checker) = (source.allocate(words)?, target.allocate(words)?, Checker::new(&target)?);
    let pattern = Pattern::random(lane.seed(), peer.into());
    source.launch(Kernel::Fill { buffer: &from, pattern })?;

    let point = lane.sampler(1).rate(4.0 * words as f64 / 1e9, capacity.sample_time / 5, |count| {
        target.clear(&to)?;
        target.wait()?;
        let took = time_batch(&source, count, |_| fabric.push(&source, &from, &to))?;
        lane.count_wrong(&format!("words sent to GPU {peer}"), checker.wrong_words(&to, words, pattern)?);
        Ok(took)
    })?;
    let variant = Some(if access.is_some() { "direct" } else { "throughHost" }.into());
    lane.report_series(0, Dimensions { peer: Some(peer), variant, ..Dimensions::default() }, vec![point]);
    Ok(())
}
