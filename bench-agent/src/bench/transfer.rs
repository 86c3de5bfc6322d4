//! Bandwidth between pinned host memory and the device, one direction at a time.

use assay_report::{
    Cause, Problem,
    plan::{Numa, Transfer},
};

use super::{
    lane::Lane,
    numa::{self, Unplaced},
    patterns::{Checker, buffer_words},
    sampler::time_batch,
};
use crate::{
    Result,
    backend::{Device, Pattern},
};

const BUFFER_BYTES: usize = 128 << 20;

pub fn run<D: Device>(lane: &Lane<'_>, device: &D, transfer: &Transfer) -> Result<()> {
    let Some(suffix) = place(lane, transfer.numa)? else { return Ok(()) };
    let capacity = device.capacity()?;
    let (words, pattern) = (buffer_words(&capacity, BUFFER_BYTES), Pattern::random(lane.seed(), 0));
    let (mut host, buffer, checker) = (device.pin(words)?, device.allocate(words)?, Checker::new(device)?);
    let (sampler, gigabytes, target) = (lane.sampler(2), 4.0 * words as f64 / 1e9, capacity.sample_time / 5);

    device.with_pinned(&mut host, |host| host.iter_mut().zip(0..).for_each(|(word, at)| *word = pattern.word(at)))?;
    let point = sampler.rate(gigabytes, target, |count| {
        device.clear(&buffer)?;
        let took = time_batch(device, count, |_| device.upload(&host, &buffer))?;
        lane.count_wrong("uploaded words", checker.wrong_words(&buffer, words, pattern)?);
        Ok(took)
    })?;
    lane.report(Some(&format!("hostToDevice{suffix}")), point);
    lane.while_link_is_read(|| time_batch(device, 4, |_| device.upload(&host, &buffer)).map(drop))?;

    // Checked once: reading the buffer on the host takes longer than a sample, and would pull it into the CPU's cache.
    device.with_pinned(&mut host, |host| host.fill(0))?;
    let download = |count: usize| time_batch(device, count, |_| device.download(&buffer, &host));
    lane.report(Some(&format!("deviceToHost{suffix}")), sampler.rate(gigabytes, target, download)?);
    let wrong = |host: &mut [u32]| host.iter().zip(0..).filter(|(word, at)| **word != pattern.word(*at)).count();
    lane.count_wrong("downloaded words", device.with_pinned(&mut host, wrong)? as u64);
    Ok(())
}

/// Moves the thread to where its memory should be, and gives the end of its variants; `None` if there is no such place.
fn place(lane: &Lane<'_>, numa: Numa) -> Result<Option<&'static str>> {
    let target = lane.job.targets.iter().find(|target| Some(target.index) == lane.gpu);
    match (numa::place(numa, target.and_then(|target| target.numa_node)), numa) {
        (Ok(()), _) | (Err(Unplaced::NoChoice), Numa::Local) => {}
        (Err(Unplaced::NotAllowed), Numa::Local) => {
            lane.warn(
                "no processor of its NUMA node may be used, so transfers went through remote memory. They have no \
                 floor, and their variants end in Misplaced",
            );
            return Ok(Some(Transfer::MISPLACED_SUFFIX));
        }
        (Err(Unplaced::NoChoice), Numa::Remote) => {
            lane.job.not_applicable("no NUMA node is known to be remote from the GPU");
            return Ok(None);
        }
        (Err(Unplaced::NotAllowed), Numa::Remote) => {
            let message = "no processor of another NUMA node may be used; do not pin the agent to one node";
            return Err(Problem::new(Cause::DeviceError, message));
        }
    }
    Ok(Some(""))
}
