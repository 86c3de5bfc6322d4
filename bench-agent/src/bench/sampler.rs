//! Warms up, sizes batches and takes samples.

use std::time::{Duration, Instant};

use assay_report::{Point, plan::Sampling};

use super::recorder::Recorder;
use crate::{Result, backend::Device};

/// Keeps a batch within the depth of a driver's launch queue.
const LARGEST_BATCH: usize = 1000;

/// The time since any fixed moment.
type Clock<'a> = &'a dyn Fn() -> Duration;

pub struct Sampler {
    sampling: Sampling,
    epoch: Instant,
}

impl Sampler {
    pub fn new(sampling: &Sampling, epoch: Instant) -> Self {
        Self { sampling: sampling.clone(), epoch }
    }

    pub fn recorder(&self) -> Recorder {
        Recorder::new(self.epoch)
    }

    /// Repeats `work` for the time of the warm-up, and at least once: a first call pays for loading its code.
    pub fn warm_up(&self, work: impl FnMut() -> Result<()>) -> Result<()> {
        self.warm_up_by(&|| self.epoch.elapsed(), work)
    }

    fn warm_up_by(&self, clock: Clock<'_>, mut work: impl FnMut() -> Result<()>) -> Result<()> {
        let start = clock();
        work()?;
        while clock() - start < self.sampling.warmup.get() {
            work()?;
        }
        Ok(())
    }

    /// Repeats `work` as often or as long as the sampling says, and at least once.
    pub fn repeat(&self, work: impl FnMut() -> Result<()>) -> Result<()> {
        self.repeat_by(&|| self.epoch.elapsed(), work)
    }

    fn repeat_by(&self, clock: Clock<'_>, mut work: impl FnMut() -> Result<()>) -> Result<()> {
        let start = clock();
        for done in 1.. {
            work()?;
            if self.sampling.duration.map_or(done >= self.sampling.repeats(), |time| clock() - start >= time.get()) {
                break;
            }
        }
        Ok(())
    }

    /// Samples `amount` per second, where `batch` does the work so many times and says how long that took.
    /// Batches are sized to last about `target`.
    pub fn rate(&self, amount: f64, target: Duration, batch: impl FnMut(usize) -> Result<Duration>) -> Result<Point> {
        self.rate_by(&|| self.epoch.elapsed(), amount, target, batch)
    }

    /// As [`Self::rate`]. Nodes that agree on the clock and on each batch's time take the same batches.
    pub fn rate_by(
        &self,
        clock: Clock<'_>,
        amount: f64,
        target: Duration,
        mut batch: impl FnMut(usize) -> Result<Duration>,
    ) -> Result<Point> {
        batch(1)?;
        let mut count = batch_size(target, 1, batch(1)?);
        self.warm_up_by(clock, || {
            count = batch_size(target, count, batch(count)?);
            Ok(())
        })?;
        let mut recorder = self.recorder();
        self.repeat_by(clock, || recorder.push(amount * count as f64 / batch(count)?.as_secs_f64()))?;
        Ok(recorder.finish())
    }
}

fn batch_size(target: Duration, count: usize, took: Duration) -> usize {
    ((target.div_duration_f64(took) * count as f64) as usize).clamp(1, LARGEST_BATCH)
}

/// The fastest of several ways to do one thing. They take turns, so that none gains from coming first on a cool chip.
pub fn fastest_way(device: &impl Device, ways: usize, queue: impl Fn(usize) -> Result<()>) -> Result<usize> {
    const ROUNDS: usize = 3;
    if ways == 1 {
        return Ok(0);
    }
    (0..ways).try_for_each(&queue)?;
    let count = batch_size(device.capacity()?.sample_time / 10, 1, device.time(1, |_| queue(0))?);
    let mut times = vec![Vec::new(); ways];
    for way in (0..ROUNDS * ways).map(|turn| turn % ways) {
        times[way].push(device.time(count, |_| queue(way))?);
    }
    times.iter_mut().for_each(|times| times.sort());
    Ok((0..ways).min_by_key(|way| times[*way][ROUNDS / 2]).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_fill_their_time_and_the_warm_up_is_left_out() {
        let sampling = Sampling { repeats: Some(3), warmup: Default::default(), ..Sampling::default() };
        let mut counts = Vec::new();
        let point = Sampler::new(&sampling, Instant::now()).rate(4.0, Duration::from_secs(10), |count| {
            counts.push(count);
            Ok(Duration::from_secs(if counts.len() == 1 { 500 } else { 2 * count as u64 }))
        });
        assert_eq!(point.unwrap().samples, [2, 2, 2].map(Into::into));
        assert_eq!(counts, [1, 1, 5, 5, 5, 5]);
    }
}
