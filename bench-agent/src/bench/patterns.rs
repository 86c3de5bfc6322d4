//! Checks a buffer against a pattern, on the device.

use crate::{
    Result,
    backend::{Capacity, Device, Kernel, Pattern},
};

pub struct Checker<'a, D: Device> {
    device: &'a D,
    tally: D::Buffer,
}

impl<'a, D: Device> Checker<'a, D> {
    pub fn new(device: &'a D) -> Result<Self> {
        Ok(Self { device, tally: device.allocate(4)? })
    }

    /// Counts the wrong words. A word that the kernel never reached is wrong too.
    pub fn wrong_words(&self, buffer: &D::Buffer, words: usize, pattern: Pattern) -> Result<u64> {
        self.device.clear(&self.tally)?;
        self.device.launch(Kernel::Compare { buffer, pattern, tally: &self.tally })?;
        let mut tally = [0; 4];
        self.device.read(&self.tally, 0, &mut tally)?;
        let [right, wrong]: [u64; 2] = bytemuck::cast(tally);
        Ok(wrong.max(right.abs_diff(words as u64)))
    }
}

/// The words of a buffer of `wanted_bytes`, or of the power of two that fits a quarter of a small device and a third of
/// what its other users leave.
pub fn buffer_words(capacity: &Capacity, wanted_bytes: usize) -> usize {
    wanted_bytes.min(1 << (capacity.total_bytes / 4).min(capacity.free_bytes / 3).max(16).ilog2()) / 4
}
