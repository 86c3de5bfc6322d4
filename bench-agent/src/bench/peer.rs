//! Bandwidth from each GPU to each other, one pair at a time, since pairs share links and switches.

use assay_report::Dimensions;

use super::{
    gpu_job::GpuJob,
    job::Job,
    patterns::{Checker, buffer_words},
};
use crate::{
    Result,
    backend::{Device, Fabric, Kernel, Pattern},
};

const BUFFER_BYTES: usize = 512 << 20;

pub fn run(fabric: &impl Fabric, job: &Job<'_>) {
    let gpus = fabric.gpus();
    for gpu in &gpus {
        let gpu_job = GpuJob::alone(job, *gpu, gpus.len() * (gpus.len() - 1));
        for peer in gpus.iter().flatten().filter(|peer| Some(**peer) != *gpu) {
            gpu_job.attempt_with(*peer, || measure(fabric, &gpu_job, *peer));
        }
    }
}

fn measure(fabric: &impl Fabric, gpu_job: &GpuJob<'_>, peer: u16) -> Result<()> {
    let source = gpu_job.open(fabric)?;
    let target = fabric.open(Some(peer))?;
    let access = fabric.connect(&source, &target)?;
    let capacity = source.capacity()?;
    let words = buffer_words(&capacity, BUFFER_BYTES).min(buffer_words(&target.capacity()?, BUFFER_BYTES));
    let from = source.allocate(words)?;
    let to = target.allocate(words)?;
    let checker = Checker::new(&target)?;
    let pattern = Pattern::random(gpu_job.seed(), peer.into());
    source.launch(Kernel::Fill { buffer: &from, pattern })?;
    // Wrong words do not show which end is at fault, so they count against neither.
    let of_the_node = GpuJob::alone(gpu_job.job, None, 1);
    let answer = format!("words sent from GPU {} to GPU {peer}", gpu_job.gpu.unwrap_or_default());

    let point = gpu_job.sampler(1).rate(4.0 * words as f64 / 1e9, capacity.sample_time / 5, |count| {
        target.clear(&to)?;
        target.wait()?;
        let took = source.time(count, |_| fabric.push(&source, &from, &to))?;
        of_the_node.count_wrong(&answer, checker.wrong_words(&to, words, pattern)?);
        Ok(took)
    })?;
    let variant = Some(if access.is_some() { "direct" } else { "throughHost" }.into());
    gpu_job.report_series(0, Dimensions { peer: Some(peer), variant, ..Dimensions::default() }, vec![point]);
    Ok(())
}
