//! Latencies as the host sees them, on the host's clock.

use std::time::Instant;

use super::gpu_job::GpuJob;
use crate::{
    Result,
    backend::{Device, Kernel, seeded},
};

/// Each trip is a sample. Eight repeats give a 99th percentile that rests on twenty of them.
const TRIPS_PER_REPEAT: usize = 250;
const BRIDGE_WORDS: usize = 1024;

/// From the launch of a kernel that does next to nothing until the host knows that it is done.
pub fn submit<D: Device>(gpu_job: &GpuJob<'_>, device: &D) -> Result<()> {
    let buffer = &device.allocate(1)?;
    device.write(buffer, &[gpu_job.seed()])?;
    let expected = sample_trips(gpu_job, device, || device.launch(Kernel::Advance { buffer, words: 1 }))?;
    gpu_job.count_wrong("launch count", u64::from(device.read_vec(buffer, 1)? != [expected]));
    Ok(())
}

/// A small upload, a kernel and a download, each trip working on the last one's result.
pub fn bridge<D: Device>(gpu_job: &GpuJob<'_>, device: &D) -> Result<()> {
    let mut host = device.pin(BRIDGE_WORDS)?;
    let buffer = &device.allocate(BRIDGE_WORDS)?;
    device.with_pinned(&mut host, |words| words.fill(gpu_job.seed()))?;
    let expected = sample_trips(gpu_job, device, || {
        device.upload(&host, buffer)?;
        device.launch(Kernel::Advance { buffer, words: BRIDGE_WORDS })?;
        device.download(buffer, &host)
    })?;
    let wrong = device.with_pinned(&mut host, |words| words.iter().filter(|word| **word != expected).count())?;
    gpu_job.count_wrong("returned words", wrong as u64);
    Ok(())
}

/// Reports the latency of `trip`, and returns what the seed becomes if it is advanced once by every trip.
fn sample_trips(gpu_job: &GpuJob<'_>, device: &impl Device, trip: impl Fn() -> Result<()>) -> Result<u32> {
    let mut expected = gpu_job.seed();
    let mut timed = || {
        expected = seeded::advance(expected);
        let start = Instant::now();
        trip()?;
        device.wait()?;
        Ok(start.elapsed().as_secs_f64() * 1e6)
    };
    let sampler = gpu_job.sampler(1);
    sampler.warm_up(|| timed().map(drop))?;
    let mut recorder = sampler.recorder();
    sampler.repeat(|| (0..TRIPS_PER_REPEAT).try_for_each(|_| recorder.push(timed()?)))?;
    gpu_job.report(None, recorder.finish());
    Ok(expected)
}
