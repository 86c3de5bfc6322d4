//! Patterns over most of the free memory.

use assay_report::{Cause, Problem, plan::MemoryTest};

use super::{gpu_job::GpuJob, patterns::Checker};
use crate::{
    Result,
    backend::{Device, Kernel, Pattern},
};

const LARGEST_PIECE_WORDS: usize = 1 << 28;
const SMALLEST_PIECE_WORDS: usize = 1 << 14;

/// Each bit at both values, beside equal and opposite neighbours: a word, and whether it walks.
const FIXED: [(u32, bool); 6] =
    [(0, false), (!0, false), (0x5555_5555, false), (0xaaaa_aaaa, false), (1, true), (!1, true)];

pub fn run<D: Device>(gpu_job: &GpuJob<'_>, device: &D, test: &MemoryTest) -> Result<()> {
    let checker = Checker::new(device)?;
    let pieces = claim(device, test.percent)?;
    let mebibytes = pieces.iter().map(|(_, words)| words).sum::<usize>() >> 18;
    gpu_job.job.describe(format!("{mebibytes} MiB"));

    let sampler = gpu_job.sampler(1);
    let mut recorder = sampler.recorder();
    let mut streams = 0..;
    let mut all_wrong = 0;
    sampler.repeat(|| {
        let fixed = FIXED.map(|(base, walking)| vec![Pattern { base, walking, seed: 0 }; pieces.len()]);
        // Noise differs from piece to piece, so that two addresses that reach one cell are noticed.
        let noise: Vec<Pattern> =
            streams.by_ref().take(pieces.len()).map(|each| Pattern::random(gpu_job.seed(), each)).collect();
        let inverted = noise.iter().map(|pattern| Pattern { base: !0, ..*pattern }).collect();
        let wrong_before = all_wrong;
        for patterns in fixed.into_iter().chain([noise, inverted]) {
            // All is written before any is read, so that reads come from memory and not from the cache.
            for ((buffer, _), pattern) in pieces.iter().zip(&patterns) {
                device.launch(Kernel::Fill { buffer, pattern: *pattern })?;
            }
            for ((buffer, words), pattern) in pieces.iter().zip(patterns) {
                all_wrong += checker.wrong_words(buffer, *words, pattern)?;
            }
            gpu_job.count_wrong("stored words", all_wrong);
        }
        recorder.push((all_wrong - wrong_before) as f64)
    })?;
    gpu_job.report(None, recorder.finish());
    Ok(())
}

/// Buffers and their words. Free memory may be fragmented, so a piece that is refused is tried at half its size.
fn claim<D: Device>(device: &D, percent: u8) -> Result<Vec<(D::Buffer, usize)>> {
    let wanted = device.capacity()?.free_bytes / 4 * usize::from(percent) / 100;
    let mut pieces = Vec::new();
    let mut left = wanted;
    let mut words = LARGEST_PIECE_WORDS;
    while words >= SMALLEST_PIECE_WORDS {
        match if words <= left { device.try_allocate(words)? } else { None } {
            Some(buffer) => {
                pieces.push((buffer, words));
                left -= words;
            }
            None => words /= 2,
        }
    }
    if pieces.is_empty() || left > wanted / 10 + SMALLEST_PIECE_WORDS {
        let got = (wanted - left) >> 18;
        let wanted = wanted >> 18;
        let message = format!("only {got} of {wanted} MiB could be allocated; check what else holds its memory");
        return Err(Problem::new(Cause::SetupError, message));
    }
    Ok(pieces)
}
