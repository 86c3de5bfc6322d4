//! Inputs as pure functions of a seed and an index, so that the host knows what a device holds without asking it.
//! The CUDA kernels compute the same functions, bit for bit.

use std::ops::Range;

use assay_report::plan::{CollectiveType, GemmType};
use half::{bf16, f16};

/// A bijection in which every input bit changes about half the output bits.
pub fn mix(mut word: u32) -> u32 {
    word = (word ^ (word >> 16)).wrapping_mul(0x85eb_ca6b);
    word = (word ^ (word >> 13)).wrapping_mul(0xc2b2_ae35);
    word ^ (word >> 16)
}

pub fn noise(seed: u32, index: u64) -> u32 {
    mix(mix(index as u32 ^ 0x9e37_79b9).wrapping_add(mix(seed ^ (index >> 32) as u32)))
}

/// The next word of a chain that a lost or repeated step throws off.
pub fn advance(word: u32) -> u32 {
    word.wrapping_mul(1_664_525).wrapping_add(1_013_904_223)
}

/// A chain of dependent steps, which keeps one thread busy for some microseconds.
pub fn task(input: u32) -> u32 {
    (0..1024).fold(input, |word, round| mix(word.wrapping_add(round)))
}

/// Evenly spread from -1 up to 1.
pub fn uniform(seed: u32, index: u64) -> f32 {
    (noise(seed, index) as i32 >> 8) as f32 / (1 << 23) as f32
}

/// An input of a multiplication, which its type holds exactly. The second matrix follows the first by index, and the
/// output at `column * size + row` is the dot product of line `row` of the first and line `column` of the second.
pub fn element(dtype: GemmType, seed: u32, index: u64) -> f32 {
    let (fraction_bits, least_normal) = match dtype {
        GemmType::Fp32 => (23, 0.0),
        GemmType::Tf32 => (10, 0.0),
        GemmType::Fp16 => (10, 1.0 / 16384.0),
        GemmType::Bf16 => (7, 0.0),
        GemmType::Fp8 => (3, 1.0 / 64.0),
    };
    let value = uniform(seed, index);
    if value.abs() < least_normal { 0.0 } else { f32::from_bits(value.to_bits() & (u32::MAX << (23 - fraction_bits))) }
}

/// The sum of some ranks' inputs to a collective, as one word. Each gives 0 to 3, so that the order does not matter.
pub fn share(format: Output, seed: u32, ranks: Range<usize>, index: u64) -> u32 {
    let drawn = ranks.map(|rank| noise(seed.wrapping_add(rank as u32), index));
    let (low, high) = drawn.fold((0, 0), |(low, high), word| (low + (word & 3), high + (word >> 30)));
    format.pack(&[low as f32, high as f32])
}

/// How many ranks' inputs a type can add up exactly.
pub fn most_summed(dtype: CollectiveType) -> usize {
    let exact_up_to = match dtype {
        CollectiveType::Float => 1 << 24,
        CollectiveType::Half => 1 << 11,
        CollectiveType::Bfloat16 => 1 << 8,
    };
    exact_up_to / 3
}

/// The type in which a multiplication or a collective writes its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Fp32,
    Fp16,
    Bf16,
}

impl Output {
    pub fn of(dtype: GemmType) -> Self {
        match dtype {
            GemmType::Fp32 | GemmType::Tf32 => Self::Fp32,
            GemmType::Fp16 => Self::Fp16,
            GemmType::Bf16 | GemmType::Fp8 => Self::Bf16,
        }
    }

    pub fn of_collective(dtype: CollectiveType) -> Self {
        match dtype {
            CollectiveType::Float => Self::Fp32,
            CollectiveType::Half => Self::Fp16,
            CollectiveType::Bfloat16 => Self::Bf16,
        }
    }

    pub fn per_word(self) -> usize {
        if self == Self::Fp32 { 1 } else { 2 }
    }

    /// Packs [`Self::per_word`] values.
    pub fn pack(self, values: &[f32]) -> u32 {
        let pair = |bits: fn(f32) -> u16| u32::from(bits(values[0])) | u32::from(bits(values[1])) << 16;
        match self {
            Self::Fp32 => values[0].to_bits(),
            Self::Fp16 => pair(|value| f16::from_f32(value).to_bits()),
            Self::Bf16 => pair(|value| bf16::from_f32(value).to_bits()),
        }
    }

    /// The value at `index` of the output, given the word that holds it.
    pub fn unpack(self, word: u32, index: usize) -> f32 {
        let bits = (word >> (index % 2 * 16)) as u16;
        match self {
            Self::Fp32 => f32::from_bits(word),
            Self::Fp16 => f16::from_bits(bits).to_f32(),
            Self::Bf16 => bf16::from_bits(bits).to_f32(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_are_centred_and_exact_in_their_type() {
        let mean = (0..100_000).map(|index| f64::from(uniform(1, index))).sum::<f64>() / 1e5;
        assert!(mean.abs() < 0.01, "{mean}");
        for index in 0..100_000 {
            let half = element(GemmType::Fp16, 1, index);
            let brain = element(GemmType::Bf16, 1, index);
            assert_eq!((f16::from_f32(half).to_f32(), bf16::from_f32(brain).to_f32()), (half, brain));
        }
    }
}
