//! Bus bandwidth of collectives among the node's GPUs, defined and timed as in nccl-tests: on the host's clock, until
//! the slowest rank is done.

use std::{ops::Range, time::Instant};

use assay_report::{
    Dimensions, Point,
    plan::{Collective, Operation, Sweep},
};

use super::{gpu_job::GpuJob, sampler::Sampler};
use crate::{
    Result,
    backend::{BufferOf, Capacity, Device, Fabric, Rank, Share},
};

struct Team<'a, F: Fabric> {
    fabric: &'a F,
    gpu_job: &'a GpuJob<'a>,
    group: F::Group,
    devices: Vec<F::Device>,
    buffers: Vec<BufferOf<F>>,
    capacity: Capacity,
}

pub fn run<'a, F: Fabric>(fabric: &'a F, gpu_job: &'a GpuJob<'a>, collective: &Collective) -> Result<()> {
    let devices = each_rank(fabric, gpu_job, |_, gpu| gpu_job.job.on_gpu(gpu, 1).open(fabric))?;
    let mut capacities = each_rank(fabric, gpu_job, |rank, _| devices[rank].capacity())?;
    capacities.sort_by_key(|capacity| capacity.free_bytes);
    let capacity = capacities[0];
    let mut sizes = collective.sizes();
    if sizes == Collective::default().sizes() {
        sizes.retain(|size| *size as usize <= (capacity.total_bytes / 8).min(capacity.free_bytes / 4));
    }
    let (group, library) = fabric.join(&devices)?;
    gpu_job.job.describe(format!("{} ranks", devices.len()));
    gpu_job.job.name_library(library);
    let words = 2 * devices.len() * chunk_words(sizes.last().copied().unwrap_or(0), devices.len());
    let buffers = each_rank(fabric, gpu_job, |rank, _| devices[rank].allocate(words))?;
    let team = Team { fabric, gpu_job, group, devices, buffers, capacity };
    let sweeps = collective.sweeps();

    let sampler = gpu_job.sampler(sweeps.len() * sizes.len());
    for sweep in sweeps {
        let points = sizes.iter().map(|size| team.measure(&sampler, sweep, *size)).collect::<Result<Vec<Point>>>()?;
        let dimensions = Dimensions {
            variant: Some(sweep.operation.name().into()),
            dtype: Some(sweep.dtype.name().into()),
            in_place: Some(sweep.in_place),
            ..Dimensions::default()
        };
        gpu_job.report_series(0, dimensions, points);
    }
    Ok(())
}

/// Does something for each rank and its GPU, which an error then names.
fn each_rank<T>(
    fabric: &impl Fabric,
    gpu_job: &GpuJob<'_>,
    work: impl Fn(usize, Option<u16>) -> Result<T>,
) -> Result<Vec<T>> {
    let ranks = fabric.gpus().into_iter().enumerate();
    ranks
        .map(|(rank, gpu)| work(rank, gpu).map_err(|problem| gpu_job.job.on_gpu(gpu, 1).blame(None, problem)))
        .collect()
}

impl<F: Fabric> Team<'_, F> {
    fn wait(&self) -> Result<()> {
        each_rank(self.fabric, self.gpu_job, |rank, _| self.devices[rank].wait()).map(drop)
    }

    fn measure(&self, sampler: &Sampler, sweep: Sweep, size: u64) -> Result<Point> {
        let count = self.devices.len();
        let chunk = chunk_words(size, self.devices.len());
        let ranks: Vec<Rank<'_, F>> = (0..count)
            .map(|rank| {
                let (send, receive) = places(sweep, rank, count, chunk);
                Rank { device: &self.devices[rank], buffer: &self.buffers[rank], send, receive }
            })
            .collect();
        self.check(sweep, &ranks, chunk)?;
        let gigabytes = (4 * chunk * count) as f64 / 1e9 * sweep.operation.bus_factor(count);
        let point = sampler.rate(gigabytes, self.capacity.sample_time / 10, |repeats| {
            let start = Instant::now();
            (0..repeats).try_for_each(|_| self.fabric.exchange(&self.group, sweep, &ranks))?;
            self.wait()?;
            Ok(start.elapsed())
        })?;
        Ok(Point { size: Some(size), ..point })
    }

    /// A run of its own, since repeats in place feed on each other's results.
    fn check(&self, sweep: Sweep, ranks: &[Rank<'_, F>], chunk: usize) -> Result<()> {
        let share =
            |(words, ranks, first): Piece| Share { words, ranks, first, dtype: sweep.dtype, seed: self.gpu_job.seed() };
        each_rank(self.fabric, self.gpu_job, |number, _| {
            let rank = &ranks[number];
            rank.device.clear(rank.buffer)?;
            self.fabric.fill_share(rank, &share((rank.send.clone(), number..number + 1, 0)))
        })?;
        self.fabric.exchange(&self.group, sweep, ranks)?;
        self.wait()?;
        each_rank(self.fabric, self.gpu_job, |number, gpu| {
            let rank = &ranks[number];
            let pieces = expected(sweep.operation, number, ranks.len(), chunk, rank.receive.clone());
            let right = self.fabric.count_right(rank, &pieces.into_iter().map(share).collect::<Vec<Share>>())?;
            let name = format!("words received in {}", sweep.operation.name());
            self.gpu_job.job.on_gpu(gpu, 1).count_wrong(&name, right.abs_diff(rank.receive.len() as u64));
            Ok(())
        })?;
        Ok(())
    }
}

/// Each rank's part of a message, rounded down to sixteen bytes.
fn chunk_words(size: u64, ranks: usize) -> usize {
    (size as usize / ranks / 16).max(1) * 4
}

/// The words of its buffer that a rank sends and receives.
fn places(sweep: Sweep, rank: usize, ranks: usize, chunk: usize) -> (Range<usize>, Range<usize>) {
    let whole = 0..ranks * chunk;
    let own = rank * chunk..(rank + 1) * chunk;
    let (send, receive) = match sweep.operation {
        Operation::AllGather => (own, whole),
        Operation::ReduceScatter => (whole, own),
        Operation::AllReduce | Operation::Broadcast | Operation::AllToAll => (whole.clone(), whole),
    };
    let apart = if sweep.in_place { 0 } else { ranks * chunk };
    (send, receive.start + apart..receive.end + apart)
}

/// Words of a buffer, the ranks whose inputs add up to them, and the first word of those inputs.
type Piece = (Range<usize>, Range<usize>, usize);

fn expected(operation: Operation, rank: usize, ranks: usize, chunk: usize, receive: Range<usize>) -> Vec<Piece> {
    let one_from_each = |first: usize| {
        let starts = receive.clone().step_by(chunk).enumerate();
        starts.map(|(sender, start)| (start..start + chunk, sender..sender + 1, first)).collect()
    };
    match operation {
        Operation::AllReduce => vec![(receive, 0..ranks, 0)],
        Operation::ReduceScatter => vec![(receive, 0..ranks, rank * chunk)],
        Operation::Broadcast => vec![(receive, 0..1, 0)],
        Operation::AllGather => one_from_each(0),
        Operation::AllToAll => one_from_each(rank * chunk),
    }
}
