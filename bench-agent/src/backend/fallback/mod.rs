//! The CPU in place of a GPU: the same seeded work, smaller, really computed and really timed.

mod collectives;
mod kernels;
mod mesh;
mod numerics;

use std::{
    cell::RefCell,
    hint::black_box,
    time::{Duration, Instant},
};

use assay_report::plan::GemmType;

use super::{Backend, Capacity, Device, Kernel, Planned, seeded};
use crate::Result;

/// The memory that the fallback allows itself, so that it fits a small pod.
const MEMORY_BYTES: usize = 64 << 20;

/// One core. Work is done as it is queued.
pub struct Cpu;

type Words = RefCell<Vec<u32>>;

pub struct Product {
    size: usize,
    inputs: Vec<f32>,
    output: seeded::Output,
}

impl Backend for Cpu {
    type Device = Self;

    fn gpus(&self) -> Vec<Option<u16>> {
        vec![None]
    }

    fn open(&self, _: Option<u16>) -> Result<Self> {
        Ok(Self)
    }
}

impl Device for Cpu {
    type Buffer = Words;
    type Pinned = Words;
    type Product = Product;
    type Mark = ();

    fn capacity(&self) -> Result<Capacity> {
        Ok(Capacity {
            total_bytes: MEMORY_BYTES,
            free_bytes: MEMORY_BYTES,
            threads: 1024,
            gemm_size: 256,
            largest_gemm_size: 512,
            sample_time: Duration::from_millis(10),
        })
    }

    fn specification(&self) -> Option<super::Specification> {
        None
    }

    fn another_stream(&self) -> Result<Self> {
        Ok(Self)
    }

    fn try_allocate(&self, words: usize) -> Result<Option<Words>> {
        let mut buffer = Vec::new();
        Ok(buffer.try_reserve_exact(words).ok().map(|()| {
            buffer.resize(words, 0);
            RefCell::new(buffer)
        }))
    }

    fn write(&self, buffer: &Words, words: &[u32]) -> Result<()> {
        buffer.borrow_mut()[..words.len()].copy_from_slice(words);
        Ok(())
    }

    fn read(&self, buffer: &Words, offset: usize, words: &mut [u32]) -> Result<()> {
        words.copy_from_slice(&buffer.borrow()[offset..offset + words.len()]);
        Ok(())
    }

    fn clear(&self, buffer: &Words) -> Result<()> {
        buffer.borrow_mut().fill(0);
        Ok(())
    }

    fn pin(&self, words: usize) -> Result<Words> {
        self.allocate(words)
    }

    fn with_pinned<T>(&self, pinned: &mut Words, visit: impl FnOnce(&mut [u32]) -> T) -> Result<T> {
        Ok(visit(pinned.get_mut()))
    }

    fn upload(&self, from: &Words, to: &Words) -> Result<()> {
        self.launch(Kernel::Copy { from, to, way: 0 })
    }

    fn download(&self, from: &Words, to: &Words) -> Result<()> {
        self.launch(Kernel::Copy { from, to, way: 0 })
    }

    fn launch(&self, kernel: Kernel<'_, Words>) -> Result<()> {
        // Hidden from the optimiser, which could otherwise merge the repeats of one copy.
        kernels::run(black_box(kernel));
        Ok(())
    }

    fn plan_product(&self, dtype: GemmType, size: usize, seed: u32) -> Result<Option<Planned<Product>>> {
        let inputs = (0..2 * size * size).map(|index| seeded::element(dtype, seed, index as u64)).collect();
        let product = Product { size, inputs, output: seeded::Output::of(dtype) };
        Ok(Some(Planned { product, ways: 1, library: None }))
    }

    fn multiply(&self, product: &Product, _: usize, output: &Words) -> Result<()> {
        kernels::multiply(black_box(product), &mut output.borrow_mut());
        Ok(())
    }

    fn mark(&self) -> Result<()> {
        Ok(())
    }

    fn has_reached(&self, (): &()) -> Result<bool> {
        Ok(true)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn time(&self, calls: usize, mut queue: impl FnMut(usize) -> Result<()>) -> Result<Duration> {
        queue(0)?;
        let start = Instant::now();
        (1..=calls).try_for_each(queue)?;
        Ok(start.elapsed())
    }
}
