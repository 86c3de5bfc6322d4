//! Dense matrix multiplication.
//!
//! Sampled outputs of one product are held against `f64`. All other products must equal that one, by checksum, which
//! notices a single wrong bit anywhere.

use std::iter::repeat_with;

use assay_report::plan::{Gemm, GemmType};

use super::{
    gpu_job::{GpuJob, worst},
    sampler::fastest_way,
};
use crate::{
    Result,
    backend::{
        Device, Kernel, Planned,
        seeded::{self, Output},
    },
};

const SAMPLED_OUTPUTS: u64 = 1024;
/// Each product of a batch gets its own output while there are enough, so that checking can wait until after the timing.
const MOST_OUTPUTS: usize = 128;

pub fn run<D: Device>(gpu_job: &GpuJob<'_>, device: &D, gemm: &Gemm) -> Result<()> {
    let capacity = device.capacity()?;
    // The default shrinks to fit a small device, whether or not the plan writes it out.
    let chosen = gemm.size.filter(|size| *size != Gemm::DEFAULT_SIZE);
    let size = chosen.map_or(capacity.gemm_size, |size| size as usize).min(capacity.largest_gemm_size);
    let mut dtype = gemm.dtype;
    let mut planned = device.plan_product(dtype, size, gpu_job.seed())?;
    // The suites' type. A card from before Ampere does the same work on the same tensor cores in fp16.
    if planned.is_none() && dtype == GemmType::Bf16 {
        dtype = GemmType::Fp16;
        planned = device.plan_product(dtype, size, gpu_job.seed())?;
    }
    let Some(Planned { product, ways, library }) = planned else {
        gpu_job.job.not_applicable(&format!("the GPU has no {dtype} arithmetic"));
        return Ok(());
    };
    gpu_job.job.describe(format!("{dtype}, size {size}"));
    if let Some(library) = library {
        gpu_job.job.name_library(library);
    }
    let words = size * size / Output::of(dtype).per_word();
    let count = (capacity.free_bytes / 8 / (4 * words)).clamp(1, MOST_OUTPUTS);
    let outputs = repeat_with(|| device.allocate(words)).take(count).collect::<Result<Vec<D::Buffer>>>()?;
    let sums = device.allocate(2 * outputs.len())?;
    let way = fastest_way(device, ways, |way| device.multiply(&product, way, &outputs[0]))?;

    let reference = Reference::new(dtype, size, gpu_job.seed());
    device.clear(&outputs[0])?;
    device.multiply(&product, way, &outputs[0])?;
    gpu_job.answer("sampled outputs", reference.error(device, &outputs[0])?, gate(dtype));
    let checked = drain(device, &outputs[..1], &sums)?[0];

    let point = gpu_job.sampler(1).rate(2.0 * (size as f64).powi(3) / 1e12, capacity.sample_time, |count| {
        let took = device.time(count, |call| device.multiply(&product, way, &outputs[call % outputs.len()]))?;
        let checksums = drain(device, &outputs[..(count + 1).min(outputs.len())], &sums)?;
        // A checksum of 0 was not computed, and must not pass for being equal to another such.
        let differing = checksums.iter().filter(|sum| **sum != checked || **sum == 0);
        gpu_job.count_wrong("products that differ", differing.count() as u64);
        Ok(took)
    })?;
    gpu_job.report(None, point);
    Ok(())
}

/// The checksum of each output. They are left zeroed, so that a product that was not computed cannot pass.
fn drain<D: Device>(device: &D, outputs: &[D::Buffer], sums: &D::Buffer) -> Result<Vec<u64>> {
    device.clear(sums)?;
    for (slot, buffer) in outputs.iter().enumerate() {
        device.launch(Kernel::Drain { buffer, sums, slot })?;
    }
    let mut checksums = vec![0_u64; outputs.len()];
    device.read(sums, 0, bytemuck::cast_slice_mut(&mut checksums))?;
    Ok(checksums)
}

/// Some outputs, computed on the host in `f64`.
struct Reference {
    format: Output,
    outputs: Vec<Expected>,
}

struct Expected {
    index: usize,
    value: f64,
    /// What rounding errors grow with: the value, and the usual size of the partial sums on the way to it.
    scale: f64,
}

impl Reference {
    fn new(dtype: GemmType, size: usize, seed: u32) -> Self {
        let random = (2..SAMPLED_OUTPUTS).map(|draw| seeded::noise(!seed, draw) as usize % (size * size));
        let outputs =
            [0, size * size - 1].into_iter().chain(random).map(|index| Expected::new(dtype, size, seed, index));
        Self { format: Output::of(dtype), outputs: outputs.collect() }
    }

    fn error<D: Device>(&self, device: &D, output: &D::Buffer) -> Result<f64> {
        let errors = self.outputs.iter().map(|expected| {
            let mut word = [0];
            device.read(output, expected.index / self.format.per_word(), &mut word)?;
            Ok(expected.error(self.format.unpack(word[0], expected.index)))
        });
        Ok(worst(errors.collect::<Result<Vec<f64>>>()?))
    }
}

impl Expected {
    fn new(dtype: GemmType, size: usize, seed: u32, index: usize) -> Self {
        let add = |(sum, squares): (f64, f64), term: f64| (sum + term, squares + term * term);
        let (value, squares) = terms(dtype, size, seed, index).fold((0.0, 0.0), add);
        Self { index, value, scale: value.abs() + squares.sqrt() }
    }

    fn error(&self, found: f32) -> f64 {
        (f64::from(found) - self.value).abs() / self.scale
    }
}

/// The products that add up to one output.
fn terms(dtype: GemmType, size: usize, seed: u32, index: usize) -> impl Iterator<Item = f64> {
    let line = move |number: usize| {
        (number * size..(number + 1) * size).map(move |at| f64::from(seeded::element(dtype, seed, at as u64)))
    };
    line(index % size).zip(line(size + index / size)).map(|(left, right)| left * right)
}

/// The inputs are exact, so error comes from the sum and from rounding the output (2⁻⁸ for bf16, 2⁻¹¹ for fp16). Tensor
/// cores cut partial sums short rather than round them, and for fp8 keep only about 14 bits of them. A wrong product
/// is off by about 1.
fn gate(dtype: GemmType) -> f64 {
    match dtype {
        GemmType::Fp32 => 5e-4,
        GemmType::Tf32 => 5e-3,
        GemmType::Fp16 => 1e-2,
        GemmType::Bf16 => 4e-2,
        GemmType::Fp8 => 1e-1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A tensor core at its worst: each step of eight products is cut short to `bits` of fraction, always towards
    /// zero, and only every `run` products is the sum moved into an `f32`.
    fn truncated_sum(terms: &[f32], bits: u32, run: usize) -> f32 {
        let cut = |sum: f64| f64::from_bits(sum.to_bits() & u64::MAX << (52 - bits));
        let step = |sum: f64, terms: &[f32]| cut(sum + terms.iter().copied().map(f64::from).sum::<f64>());
        terms.chunks(run).map(|terms| terms.chunks(8).fold(0.0, step) as f32).sum()
    }

    #[test]
    fn the_gates_leave_room_for_tensor_cores_at_the_largest_size_and_none_for_a_lost_tile() {
        const SIZE: usize = 32768;
        for (dtype, bits, run) in [
            (GemmType::Tf32, 22, SIZE),
            (GemmType::Fp16, 22, SIZE),
            (GemmType::Bf16, 22, SIZE),
            (GemmType::Fp8, 13, 1024),
        ] {
            let format = Output::of(dtype);
            let mut healthy = Vec::new();
            let mut lossy = Vec::new();
            for index in (0..64).map(|diagonal| diagonal * (SIZE + 1)) {
                let (terms, expected): (Vec<f32>, _) = (
                    terms(dtype, SIZE, 1, index).map(|term| term as f32).collect(),
                    Expected::new(dtype, SIZE, 1, index),
                );
                let error = |sum: f32| expected.error(format.unpack(format.pack(&[sum; 2]), 0));
                healthy.push(error(truncated_sum(&terms, bits, run)));
                lossy.push(error(truncated_sum(&terms[SIZE / 32..], bits, run)));
            }
            let healthy = worst(healthy);
            let lossy = worst(lossy);
            assert!(healthy < gate(dtype) / 4.0 && lossy > gate(dtype), "{dtype}: {healthy} and {lossy}");
        }
    }
}
