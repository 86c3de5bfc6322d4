//! Kernels with known answers, against silent corruption. Every repeat must also equal the first, bit for bit.

use std::f64::consts::TAU;

use bytemuck::{cast_slice, pod_read_unaligned};

use super::{
    gpu_job::{GpuJob, worst},
    recorder::Recorder,
};
use crate::{
    Result,
    backend::{Device, FRAME, Kernel, PATH_INPUTS, PATH_OUTPUTS, RING_CELLS, RING_TIME, seeded::uniform},
};

/// Each residual's name and gate. The gates are above the sum of every rounding error, all falling one way.
const RESIDUALS: [(&str, f64); 4] =
    [("pathForms", 1e-11), ("pathSplit", 1e-11), ("advection", 5e-5), ("fourier", 5e-4)];

/// Words for, or from, each of the three kernels.
type Data = [Vec<u32>; 3];

pub fn run<D: Device>(gpu_job: &GpuJob<'_>, device: &D) -> Result<()> {
    let count = device.capacity()?.threads.next_multiple_of(FRAME);
    let inputs = inputs(gpu_job.seed(), count);
    let load = |words: &[u32]| device.allocate(words.len()).and_then(|to| device.write(&to, words).map(|()| to));
    let paths = &load(&inputs[0])?;
    let rings = &load(&inputs[1])?;
    let frames = &load(&inputs[2])?;
    let sizes = [2 * PATH_OUTPUTS * count, (RING_CELLS + 1) * count, count];
    let buffers = [device.allocate(sizes[0])?, device.allocate(sizes[1])?, device.allocate(sizes[2])?];
    let compute = || -> Result<Data> {
        buffers.iter().try_for_each(|buffer| device.clear(buffer))?;
        device.launch(Kernel::PathIntegral { paths, integrals: &buffers[0], count })?;
        device.launch(Kernel::Advect { rings, advanced: &buffers[1], count })?;
        device.launch(Kernel::Fourier { frames, power: &buffers[2], count })?;
        let read = |kernel: usize| device.read_vec(&buffers[kernel], sizes[kernel]);
        Ok([read(0)?, read(1)?, read(2)?])
    };

    let first = compute()?;
    let usual = check(gpu_job, &inputs, &first);
    let sampler = gpu_job.sampler(1);
    let mut recorders: [Recorder; 4] = std::array::from_fn(|_| sampler.recorder());
    sampler.repeat(|| {
        let outputs = compute()?;
        let pairs = outputs.iter().flatten().zip(first.iter().flatten());
        let differing = if outputs == first { 0 } else { pairs.filter(|(now, before)| now != before).count() };
        gpu_job.count_wrong("words that differ between repeats", differing as u64);
        let residuals = if differing == 0 { usual } else { check(gpu_job, &inputs, &outputs) };
        // A residual that is no number is already a wrong answer, and cannot be a sample.
        let mut finite = recorders.iter_mut().zip(residuals).filter(|(_, residual)| residual.is_finite());
        finite.try_for_each(|(recorder, residual)| recorder.push(residual))
    })?;
    for ((name, _), point) in RESIDUALS.into_iter().zip(recorders.map(Recorder::finish)) {
        if !point.samples.is_empty() {
            gpu_job.report(Some(name), point);
        }
    }
    Ok(())
}

fn inputs(seed: u32, count: usize) -> Data {
    let draws = |kernel: u64, each: usize| (0..(each * count) as u64).map(move |at| uniform(seed, kernel << 32 | at));
    [
        cast_slice(&draws(0, PATH_INPUTS).map(f64::from).collect::<Vec<f64>>()).to_vec(),
        draws(1, RING_CELLS).map(|draw| (1.0 + 0.5 * draw).to_bits()).collect(),
        draws(2, 1).map(f32::to_bits).collect(),
    ]
}

fn check(gpu_job: &GpuJob<'_>, inputs: &Data, outputs: &Data) -> [f64; 4] {
    let paths = || inputs[0].chunks(2 * PATH_INPUTS).zip(outputs[0].chunks(2 * PATH_OUTPUTS)).map(path_errors);
    let residuals = [
        worst(paths().flat_map(|[expanded, factored, _]| [expanded, factored])),
        worst(paths().map(|[.., split]| split)),
        worst(inputs[1].chunks(RING_CELLS).zip(outputs[1].chunks(RING_CELLS + 1)).map(mass_error)),
        worst(inputs[2].chunks(FRAME).zip(outputs[2].chunks(FRAME)).map(energy_error)),
    ];
    RESIDUALS.into_iter().zip(residuals).for_each(|((name, gate), residual)| gpu_job.answer(name, residual, gate));
    residuals
}

/// The field is a cubic gradient, so Simpson's rule gives the change of its potential exactly, along any path.
fn path_errors((path, integrals): (&[u32], &[u32])) -> [f64; PATH_OUTPUTS] {
    let potential = |[x, y]: [f64; 2]| x * y * (x * x - y * y + x * y);
    let [start, _, end]: [[f64; 2]; 3] = pod_read_unaligned(cast_slice(path));
    let integrals: [f64; PATH_OUTPUTS] = pod_read_unaligned(cast_slice(integrals));
    integrals.map(|integral| (integral - (potential(end) - potential(start))).abs())
}

fn mass_error((ring, advanced): (&[u32], &[u32])) -> f64 {
    let drift = values(&advanced[..RING_CELLS]).sum::<f64>() / values(ring).sum::<f64>() - 1.0;
    let shortfall = f32::from_bits(advanced[RING_CELLS]) / RING_TIME - 1.0;
    worst([drift.abs(), shortfall.abs().into()])
}

/// Parseval's theorem: the bins hold the energy of the windowed frame.
fn energy_error((frame, power): (&[u32], &[u32])) -> f64 {
    let hann = |at: usize| 0.5 - 0.5 * (TAU * at as f64 / FRAME as f64).cos();
    let energy: f64 = values(frame).enumerate().map(|(at, sample)| (sample * hann(at)).powi(2)).sum();
    (values(power).sum::<f64>() / FRAME as f64 / energy - 1.0).abs()
}

fn values(words: &[u32]) -> impl Iterator<Item = f64> {
    words.iter().map(|word| f32::from_bits(*word).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_is_wrong_if_it_lost_mass_or_stopped_early() {
        let ring = [1_f32.to_bits(); RING_CELLS];
        let is_wrong = |first_cell: f32, time: f32| {
            let advanced = [&[first_cell.to_bits()], &ring[1..], &[time.to_bits()]].concat();
            mass_error((&ring, &advanced)) > RESIDUALS[2].1
        };
        assert!(!is_wrong(1.0, RING_TIME) && is_wrong(0.99, RING_TIME) && is_wrong(1.0, 0.99 * RING_TIME));
    }
}
