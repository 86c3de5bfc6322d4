//! Device-memory bandwidth: bytes read plus bytes written by a copy.

use super::{
    gpu_job::GpuJob,
    patterns::{Checker, buffer_words},
    sampler::fastest_way,
};
use crate::{
    Result,
    backend::{COPY_WAYS, Device, Kernel, Pattern},
};

/// Far beyond any L2 cache, and long enough that the gap between two launches does not show.
const BUFFER_BYTES: usize = 2 << 30;

pub fn run<D: Device>(gpu_job: &GpuJob<'_>, device: &D) -> Result<()> {
    let capacity = device.capacity()?;
    let words = buffer_words(&capacity, BUFFER_BYTES);
    let pattern = Pattern::random(gpu_job.seed(), 0);
    let from = &device.allocate(words)?;
    let to = &device.allocate(words)?;
    let checker = Checker::new(device)?;
    gpu_job.job.describe(format!("{} MiB", words >> 18));
    device.launch(Kernel::Fill { buffer: from, pattern })?;
    let copy = |way: usize| device.launch(Kernel::Copy { from, to, way });
    let way = fastest_way(device, COPY_WAYS, copy)?;

    let point = gpu_job.sampler(1).rate(8.0 * words as f64 / 1e9, capacity.sample_time / 2, |count| {
        device.clear(to)?;
        let took = device.time(count, |_| copy(way))?;
        gpu_job.count_wrong("copied words", checker.wrong_words(to, words, pattern)?);
        Ok(took)
    })?;
    gpu_job.report(None, point);
    Ok(())
}
