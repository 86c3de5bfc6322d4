//! Tasks through a bounded queue to several streams, as a server feeds a GPU.

use std::{
    collections::VecDeque,
    iter::repeat_with,
    time::{Duration, Instant},
};

use assay_report::{Dimensions, plan::Pipeline};

use super::{gpu_job::GpuJob, recorder::Recorder};
use crate::{
    Result,
    backend::{Device, Kernel, seeded},
};

/// More than one, so that a stream never idles and has an order to keep.
const TASKS_IN_FLIGHT: usize = 2;

pub fn run<D: Device>(gpu_job: &GpuJob<'_>, device: &D, pipeline: &Pipeline) -> Result<()> {
    let stages = pipeline.stages();
    let results = device.allocate(2 * pipeline.tasks as usize)?;
    for count in &stages {
        let mut streams = repeat_with(|| Stream::new(device)).take(*count).collect::<Result<Vec<Stream<D>>>>()?;
        let mut round = || {
            device.clear(&results)?;
            device.wait()?;
            let round = Round::play(pipeline, gpu_job.seed(), &mut streams, &results)?;
            let (wrong, misplaced) =
                round.check(gpu_job.seed(), &device.read_vec(&results, 2 * pipeline.tasks as usize)?);
            gpu_job.count_wrong("task results", wrong);
            gpu_job.count_wrong("tasks out of order", misplaced);
            Ok((round, wrong, misplaced))
        };
        let sampler = gpu_job.sampler(stages.len());
        sampler.warm_up(|| round().map(drop))?;
        let mut recorders: [Recorder; 5] = std::array::from_fn(|_| sampler.recorder());
        sampler.repeat(|| {
            let (Round { done, peak_backlog, took }, wrong, misplaced) = round()?;
            let [throughput, latency, backlog, success_rate, order_violations] = &mut recorders;
            throughput.push(done.len() as f64 / took.as_secs_f64())?;
            done.iter().try_for_each(|(_, waited)| latency.push(waited.as_secs_f64() * 1e6))?;
            backlog.push(peak_backlog as f64)?;
            success_rate.push(100.0 * (done.len() as u64 - wrong) as f64 / f64::from(pipeline.tasks))?;
            order_violations.push(misplaced as f64)
        })?;
        let variant = pipeline.ramp.then(|| format!("streams{count}").into());
        for (metric, recorder) in recorders.into_iter().enumerate() {
            let dimensions = Dimensions { variant: variant.clone(), ..Dimensions::default() };
            gpu_job.report_series(metric, dimensions, vec![recorder.finish()]);
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Task {
    number: u32,
    arrived: Instant,
    /// How many tasks its stream was given before it.
    place: u32,
}

struct Stream<D: Device> {
    in_flight: VecDeque<(Task, D::Mark)>,
    counter: D::Buffer,
    given: u32,
    device: D,
}

impl<D: Device> Stream<D> {
    fn new(sibling: &D) -> Result<Self> {
        let device = sibling.another_stream()?;
        Ok(Self { in_flight: VecDeque::new(), counter: device.allocate(1)?, given: 0, device })
    }

    fn give(&mut self, task: Task, seed: u32, results: &D::Buffer) -> Result<()> {
        let slot = task.number as usize;
        let input = seeded::noise(seed, task.number.into());
        self.device.launch(Kernel::Task { counter: &self.counter, results, slot, input })?;
        self.in_flight.push_back((Task { place: self.given, ..task }, self.device.mark()?));
        self.given = self.given.wrapping_add(1);
        Ok(())
    }

    fn take_finished(&mut self) -> Result<Option<Task>> {
        match self.in_flight.front() {
            Some((_, mark)) if self.device.has_reached(mark)? => Ok(self.in_flight.pop_front().map(|(task, _)| task)),
            _ => Ok(None),
        }
    }
}

/// One sample's tasks, from the first arrival to the last completion.
#[derive(Default)]
struct Round {
    done: Vec<(Task, Duration)>,
    peak_backlog: usize,
    took: Duration,
}

impl Round {
    fn play<D: Device>(pipeline: &Pipeline, seed: u32, streams: &mut [Stream<D>], results: &D::Buffer) -> Result<Self> {
        let mut round = Self::default();
        let mut queue = VecDeque::new();
        let mut next = 0;
        let start = Instant::now();
        while next < pipeline.tasks || !queue.is_empty() || streams.iter().any(|stream| !stream.in_flight.is_empty()) {
            next = admit(pipeline, &mut queue, next, start, Instant::now());
            round.peak_backlog = round.peak_backlog.max(queue.len());
            for stream in streams.iter_mut() {
                round.done.extend(stream.take_finished()?.map(|task| (task, task.arrived.elapsed())));
                if let Some(task) = queue.pop_front_if(|_| stream.in_flight.len() < TASKS_IN_FLIGHT) {
                    stream.give(task, seed, results)?;
                }
            }
        }
        Ok(Self { took: start.elapsed(), ..round })
    }

    /// How many tasks have a wrong result, and how many ran out of their stream's order.
    fn check(&self, seed: u32, results: &[u32]) -> (u64, u64) {
        self.done.iter().fold((0, 0), |(wrong, misplaced), (task, _)| {
            let [seen, result] = results.as_chunks().0[task.number as usize];
            let expected = seeded::task(seeded::noise(seed, task.number.into()) ^ seen);
            (wrong + u64::from(result != expected), misplaced + u64::from(seen != task.place))
        })
    }
}

/// Queues the tasks that have arrived by `now`, and returns the number of the next. At a fixed rate, a task's wait
/// counts from when it was due, so that a stall shows in the latency of all the tasks that it held up.
fn admit(pipeline: &Pipeline, queue: &mut VecDeque<Task>, next: u32, start: Instant, now: Instant) -> u32 {
    for number in next..pipeline.tasks {
        let has_room = queue.len() < usize::from(pipeline.queue_depth);
        let due = pipeline.tasks_per_second.map(|rate| start + Duration::from_secs(number.into()) / rate);
        if due.map_or(!has_room, |due| due > now) {
            return number;
        }
        queue.extend(has_room.then_some(Task { number, arrived: due.unwrap_or(now), place: 0 }));
    }
    pipeline.tasks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_holds_up_a_willing_producer_and_loses_timed_arrivals() {
        let after_a_second = |tasks_per_second: Option<u32>| {
            let mut queue = VecDeque::new();
            let start = Instant::now();
            let pipeline = Pipeline { queue_depth: 3, tasks_per_second, ..Pipeline::default() };
            (admit(&pipeline, &mut queue, 0, start, start + Duration::from_secs(1)), queue.len())
        };
        assert_eq!([None, Some(1), Some(10)].map(after_a_second), [(3, 3), (2, 2), (11, 3)]);
    }
}
