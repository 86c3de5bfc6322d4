//! Bandwidth between pinned host memory and the device, one direction at a time.

use assay_report::{
    Cause, Problem,
    plan::{Numa, Transfer},
};

use super::{
    gpu_job::GpuJob,
    numa::{self, Unplaced},
    patterns::{Checker, buffer_words},
};
use crate::{
    Result,
    backend::{Device, Pattern},
};

const BUFFER_BYTES: usize = 128 << 20;

pub fn run<D: Device>(gpu_job: &GpuJob<'_>, device: &D, transfer: &Transfer) -> Result<()> {
    let target = gpu_job.job.targets.iter().find(|target| Some(target.index) == gpu_job.gpu);
    let suffix = match placement(transfer.numa, numa::place(transfer.numa, target.and_then(|gpu| gpu.numa_node)))? {
        Placement::AsAsked => "",
        Placement::Misplaced => {
            gpu_job.warn(
                "no processor of its NUMA node may be used, so transfers went through remote memory. Their \
                 variants end in Misplaced",
            );
            Transfer::MISPLACED_SUFFIX
        }
        Placement::Nowhere => {
            gpu_job.job.not_applicable("no NUMA node is known to be remote from the GPU");
            return Ok(());
        }
    };
    let capacity = device.capacity()?;
    let words = buffer_words(&capacity, BUFFER_BYTES);
    let pattern = Pattern::random(gpu_job.seed(), 0);
    let mut host = device.pin(words)?;
    let buffer = device.allocate(words)?;
    let checker = Checker::new(device)?;
    let sampler = gpu_job.sampler(2);
    let gigabytes = 4.0 * words as f64 / 1e9;
    let target = capacity.sample_time / 5;

    device.with_pinned(&mut host, |host| host.iter_mut().zip(0..).for_each(|(word, at)| *word = pattern.word(at)))?;
    let point = sampler.rate(gigabytes, target, |count| {
        device.clear(&buffer)?;
        let took = device.time(count, |_| device.upload(&host, &buffer))?;
        gpu_job.count_wrong("uploaded words", checker.wrong_words(&buffer, words, pattern)?);
        Ok(took)
    })?;
    gpu_job.report(Some(&format!("hostToDevice{suffix}")), point);
    gpu_job.while_link_is_read(|| device.time(4, |_| device.upload(&host, &buffer)).map(drop))?;

    // Checked once: reading the buffer on the host takes longer than a sample, and would pull it into the CPU's cache.
    device.with_pinned(&mut host, |host| host.fill(0))?;
    let download = |count: usize| device.time(count, |_| device.download(&buffer, &host));
    gpu_job.report(Some(&format!("deviceToHost{suffix}")), sampler.rate(gigabytes, target, download)?);
    let wrong = |host: &mut [u32]| host.iter().zip(0..).filter(|(word, at)| **word != pattern.word(*at)).count();
    gpu_job.count_wrong("downloaded words", device.with_pinned(&mut host, wrong)? as u64);
    Ok(())
}

/// Where the host's buffer will be.
#[derive(Debug, PartialEq)]
enum Placement {
    AsAsked,
    Misplaced,
    Nowhere,
}

fn placement(wanted: Numa, placed: std::result::Result<(), Unplaced>) -> Result<Placement> {
    match (placed, wanted) {
        (Ok(()), _) | (Err(Unplaced::NoChoice), Numa::Local) => Ok(Placement::AsAsked),
        (Err(Unplaced::NotAllowed), Numa::Local) => Ok(Placement::Misplaced),
        (Err(Unplaced::NoChoice), Numa::Remote) => Ok(Placement::Nowhere),
        (Err(Unplaced::NotAllowed), Numa::Remote) => {
            let message = "no processor of another NUMA node may be used; do not pin the agent to one node";
            Err(Problem::new(Cause::SetupError, message))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Placement::*, *};

    #[test]
    fn memory_is_never_passed_off_as_being_where_it_is_not() {
        let each = |wanted: Numa| {
            [Ok(()), Err(Unplaced::NoChoice), Err(Unplaced::NotAllowed)].map(|placed| placement(wanted, placed).ok())
        };
        assert_eq!(each(Numa::Local), [Some(AsAsked), Some(AsAsked), Some(Misplaced)]);
        assert_eq!(each(Numa::Remote), [Some(AsAsked), Some(Nowhere), None]);
    }
}
