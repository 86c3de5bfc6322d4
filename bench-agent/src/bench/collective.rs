//! Bus bandwidth of collectives among the GPUs of a node or a group, defined and timed as in nccl-tests: on the host's
//! clock, until the slowest rank is done.

use std::{
    cell::Cell,
    ops::Range,
    time::{Duration, Instant},
};

use assay_report::{
    Dimensions, Point,
    plan::{Collective, CollectiveType, Operation, Sweep},
};

use super::{gpu_job::GpuJob, sampler::Sampler};
use crate::{
    Result,
    backend::{BufferOf, Capacity, Collectives, Device, Membership, Rank, Share, seeded},
};

/// The least work that no rank finishes before all have begun.
const BARRIER: Sweep = Sweep { operation: Operation::AllReduce, dtype: CollectiveType::Float, in_place: false };

struct LocalRanks<'a, F: Collectives> {
    fabric: &'a F,
    gpu_job: &'a GpuJob<'a>,
    membership: Option<&'a Membership<'a>>,
    group: F::Group,
    devices: Vec<F::Device>,
    buffers: Vec<BufferOf<F>>,
    capacity: Capacity,
    /// The rank of the first device, and how many there are on all nodes.
    first_rank: usize,
    ranks: usize,
    /// The time at the end of the last batch, by the clock that all members go by.
    clock: Cell<Duration>,
}

pub fn run<'a, F: Collectives>(
    fabric: &'a F,
    gpu_job: &'a GpuJob<'a>,
    collective: &Collective,
    membership: Option<&'a Membership<'a>>,
) -> Result<()> {
    let devices = each_rank(fabric, gpu_job, |_, gpu| GpuJob::alone(gpu_job.job, gpu, 1).open(fabric))?;
    let mut capacities = each_rank(fabric, gpu_job, |rank, _| devices[rank].capacity())?;
    capacities.sort_by_key(|capacity| capacity.free_bytes);
    let capacity = capacities[0];
    let mut room = (capacity.total_bytes / 8).min(capacity.free_bytes / 4);
    if let Some(membership) = membership {
        room = membership.gather(room)?.into_iter().fold(room, usize::min);
    }
    let mut sizes = collective.sizes();
    if sizes == Collective::default().sizes() {
        sizes.retain(|size| *size as usize <= room);
    }
    let (group, library) = fabric.join(&devices, membership)?;
    let first_rank = devices.len() * membership.map_or(0, |membership| membership.place);
    let ranks = devices.len() * membership.map_or(1, |membership| membership.members.len());
    gpu_job.job.describe(format!("{ranks} ranks"));
    gpu_job.job.name_library(library);
    let words = 2 * ranks * chunk_words(sizes.last().copied().unwrap_or(0), ranks);
    let buffers = each_rank(fabric, gpu_job, |rank, _| devices[rank].allocate(words))?;
    let clock = Cell::default();
    let local = LocalRanks { fabric, gpu_job, membership, group, devices, buffers, capacity, first_rank, ranks, clock };
    let sweeps = collective.sweeps();

    let sampler = gpu_job.sampler(sweeps.len() * sizes.len());
    for sweep in sweeps {
        let points = sizes.iter().map(|size| local.measure(&sampler, sweep, *size)).collect::<Result<Vec<Point>>>()?;
        let dimensions = Dimensions {
            variant: Some(sweep.operation.name().into()),
            dtype: Some(sweep.dtype.name().into()),
            in_place: Some(sweep.in_place),
            ..Dimensions::default()
        };
        // Every member has the same figures.
        if first_rank == 0 {
            gpu_job.report_series(0, dimensions, points);
        }
    }
    Ok(())
}

/// Does something for each rank and its GPU, which an error then names.
fn each_rank<T>(
    fabric: &impl Collectives,
    gpu_job: &GpuJob<'_>,
    work: impl Fn(usize, Option<u16>) -> Result<T>,
) -> Result<Vec<T>> {
    let ranks = fabric.gpus().into_iter().enumerate();
    ranks
        .map(|(rank, gpu)| work(rank, gpu).map_err(|problem| GpuJob::alone(gpu_job.job, gpu, 1).blame(None, problem)))
        .collect()
}

impl<F: Collectives> LocalRanks<'_, F> {
    fn wait(&self) -> Result<()> {
        each_rank(self.fabric, self.gpu_job, |rank, _| self.devices[rank].wait()).map(drop)
    }

    /// Those of this node.
    fn own_ranks(&self, sweep: Sweep, chunk: usize) -> Vec<Rank<'_, F>> {
        let each = self.devices.iter().zip(&self.buffers).zip(self.first_rank..).map(|((device, buffer), rank)| {
            let (send, receive) = places(sweep, rank, self.ranks, chunk);
            Rank { device, buffer, send, receive }
        });
        each.collect()
    }

    fn measure(&self, sampler: &Sampler, sweep: Sweep, size: u64) -> Result<Point> {
        let chunk = chunk_words(size, self.ranks);
        let ranks = self.own_ranks(sweep, chunk);
        let sums = matches!(sweep.operation, Operation::AllReduce | Operation::ReduceScatter);
        // Where a sum of all ranks would be rounded, they take turns to give their inputs.
        let at_once = if sums { seeded::most_summed(sweep.dtype) } else { self.ranks };
        for first in (0..self.ranks).step_by(at_once) {
            self.check(sweep, &ranks, chunk, first..self.ranks.min(first + at_once))?;
        }
        let gigabytes = (4 * chunk * self.ranks) as f64 / 1e9 * sweep.operation.bus_factor(self.ranks);
        let batch = |repeats: usize| self.time(sweep, &ranks, repeats);
        let point = sampler.rate_by(&|| self.clock.get(), gigabytes, self.capacity.sample_time / 10, batch)?;
        Ok(Point { size: Some(size), ..point })
    }

    fn time(&self, sweep: Sweep, ranks: &[Rank<'_, F>], repeats: usize) -> Result<Duration> {
        if self.membership.is_some() {
            self.fabric.exchange(&self.group, BARRIER, &self.own_ranks(BARRIER, chunk_words(0, self.ranks)))?;
            self.wait()?;
        }
        let start = Instant::now();
        (0..repeats).try_for_each(|_| self.fabric.exchange(&self.group, sweep, ranks))?;
        self.wait()?;
        let own = (start.elapsed(), self.gpu_job.job.epoch.elapsed());
        let all = self.membership.map_or(Ok(vec![own]), |membership| membership.gather(own))?;
        self.clock.set(all[0].1);
        Ok(all.into_iter().map(|(took, _)| took).max().unwrap_or(own.0))
    }

    /// A run of its own, since repeats in place feed on each other's results. Ranks outside `givers` give zeros.
    fn check(&self, sweep: Sweep, ranks: &[Rank<'_, F>], chunk: usize, givers: Range<usize>) -> Result<()> {
        let share = |(words, ranks, first): Piece| Share {
            words,
            ranks: ranks.start.max(givers.start)..ranks.end.min(givers.end),
            first,
            dtype: sweep.dtype,
            seed: self.gpu_job.seed(),
        };
        each_rank(self.fabric, self.gpu_job, |device, _| {
            let rank = &ranks[device];
            let number = self.first_rank + device;
            rank.device.clear(rank.buffer)?;
            self.fabric.fill_share(rank, &share((rank.send.clone(), number..number + 1, 0)))
        })?;
        self.fabric.exchange(&self.group, sweep, ranks)?;
        self.wait()?;
        each_rank(self.fabric, self.gpu_job, |device, gpu| {
            let rank = &ranks[device];
            let pieces = expected(sweep.operation, self.first_rank + device, self.ranks, chunk, rank.receive.clone());
            let right = self.fabric.count_right(rank, &pieces.into_iter().map(share).collect::<Vec<Share>>())?;
            // One bad sender makes every receiver wrong, so the words count against no GPU.
            let receiver = gpu.map(|gpu| format!(" by GPU {gpu}")).unwrap_or_default();
            let name = format!("words received{receiver} in {}", sweep.operation.name());
            GpuJob::alone(self.gpu_job.job, None, 1).count_wrong(&name, right.abs_diff(rank.receive.len() as u64));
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
