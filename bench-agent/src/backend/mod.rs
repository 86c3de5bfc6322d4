//! What a benchmark needs of the thing that it measures. Each benchmark is written once, against these traits.

mod collectives;
mod fabric;
pub mod fallback;
mod kernel;
pub mod seeded;

use std::time::Duration;

use assay_report::{Chip, Finite, plan::GemmType};
pub use collectives::{Collectives, Membership, Rank, Share};
pub use fabric::Fabric;
pub use kernel::*;
use serde::{Deserialize, Serialize};

use crate::Result;

/// A GPU to measure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub index: u16,
    pub uuid: String,
    /// As messages name it.
    pub name: String,
    pub numa_node: Option<u16>,
}

/// A set of devices.
pub trait Backend: Sync {
    type Device: Device;

    /// The index of each GPU; one `None` where the work is not done by a GPU.
    fn gpus(&self) -> Vec<Option<u16>>;

    /// Opens a new stream of work.
    fn open(&self, gpu: Option<u16>) -> Result<Self::Device>;
}

pub type BufferOf<F> = <<F as Backend>::Device as Device>::Buffer;

/// One in-order stream of work on one device. Work is only queued, except where a method says that it waits.
/// Memory is counted in 32-bit words.
pub trait Device: Sized {
    type Buffer;
    /// Host memory that the device can copy at full speed.
    type Pinned;
    /// A planned multiplication, with its inputs.
    type Product;
    /// A point in the stream.
    type Mark;

    fn capacity(&self) -> Result<Capacity>;
    /// `None` where the work is not done by a GPU.
    fn specification(&self) -> Option<Specification>;
    /// A stream that shares this one's buffers, and runs in no order with it.
    fn another_stream(&self) -> Result<Self>;

    /// Zeroed device memory; `None` if there is not that much.
    fn try_allocate(&self, words: usize) -> Result<Option<Self::Buffer>>;
    /// Waits, then overwrites the start of a buffer.
    fn write(&self, buffer: &Self::Buffer, words: &[u32]) -> Result<()>;
    /// Waits, then reads from word `offset` on.
    fn read(&self, buffer: &Self::Buffer, offset: usize, words: &mut [u32]) -> Result<()>;
    fn clear(&self, buffer: &Self::Buffer) -> Result<()>;

    fn pin(&self, words: usize) -> Result<Self::Pinned>;
    /// Waits, then lends out the memory.
    fn with_pinned<T>(&self, pinned: &mut Self::Pinned, visit: impl FnOnce(&mut [u32]) -> T) -> Result<T>;
    fn upload(&self, from: &Self::Pinned, to: &Self::Buffer) -> Result<()>;
    fn download(&self, from: &Self::Buffer, to: &Self::Pinned) -> Result<()>;

    fn launch(&self, kernel: Kernel<'_, Self::Buffer>) -> Result<()>;

    /// Plans the product of the matrices of [`seeded::element`]. `None` if the device has no arithmetic for the type.
    fn plan_product(&self, dtype: GemmType, size: usize, seed: u32) -> Result<Option<Planned<Self::Product>>>;
    fn multiply(&self, product: &Self::Product, way: usize, output: &Self::Buffer) -> Result<()>;

    fn mark(&self) -> Result<Self::Mark>;
    fn has_reached(&self, mark: &Self::Mark) -> Result<bool>;
    /// Waits for all queued work, as promptly as it can.
    fn wait(&self) -> Result<()>;
    /// Gives `queue` each number from 0 to `calls`, waits, and says how long the work of all but the first took on the device.
    fn time(&self, calls: usize, queue: impl FnMut(usize) -> Result<()>) -> Result<Duration>;

    fn allocate(&self, words: usize) -> Result<Self::Buffer> {
        self.try_allocate(words)?.ok_or_else(|| {
            let mebibytes = words.div_ceil(1 << 18);
            let message = format!("cannot allocate {mebibytes} MiB more; free some memory, or choose a smaller size");
            assay_report::Problem::new(assay_report::Cause::SetupError, message)
        })
    }

    /// Waits, then reads the first `words` of a buffer.
    fn read_vec(&self, buffer: &Self::Buffer, words: usize) -> Result<Vec<u32>> {
        let mut read = vec![0; words];
        self.read(buffer, 0, &mut read)?;
        Ok(read)
    }
}

pub struct Planned<P> {
    pub product: P,
    /// In how many ways it can be computed.
    pub ways: usize,
    /// The library that computes it, if one does.
    pub library: Option<String>,
}

/// What a GPU's floors follow from. A vGPU says this to CUDA, and not to NVML.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Specification {
    pub chip: Chip,
    pub memory_gigabytes_per_second: Option<Finite>,
}

/// The size of a device, from which benchmarks take the size of their work.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub total_bytes: usize,
    pub free_bytes: usize,
    /// How many threads keep every processor busy.
    pub threads: usize,
    /// The side of matrices that show its speed.
    pub gemm_size: usize,
    /// A plan that asks for larger matrices gets these.
    pub largest_gemm_size: usize,
    /// How long a sample should last, to even out the device's own swings.
    pub sample_time: Duration,
}
