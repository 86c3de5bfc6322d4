//! One benchmark at work, and how it is spread over the GPUs.

use std::{thread, time::Instant};

use assay_report::{
    Problem,
    plan::{Kind, Sampling},
};
use crossbeam_utils::sync::WaitGroup;

use super::gpu_job::GpuJob;
use crate::{
    Result,
    backend::{Backend, Target},
    worker::Event,
};

/// The way back to the supervisor.
pub trait Reporter: Sync {
    fn send(&self, event: Event);
    /// Whether the supervisor has answered the last [`Event::LinkBusy`]. True once for each answer.
    fn link_was_read(&self) -> bool;
}

pub struct Job<'a> {
    pub kind: &'a Kind,
    pub sampling: Sampling,
    /// Empty on the fallback.
    pub targets: &'a [Target],
    /// The moment from which the samples' offsets count.
    pub epoch: Instant,
    pub reporter: &'a dyn Reporter,
}

impl Job<'_> {
    /// Works on all GPUs at the same time, so that they load the node's power and cooling as real work would.
    pub fn together<B: Backend>(&self, backend: &B, work: impl Fn(&GpuJob<'_>, &B::Device) -> Result<()> + Sync) {
        thread::scope(|scope| {
            let start_line = WaitGroup::new();
            for gpu in backend.gpus() {
                let gpu_job = GpuJob::new(self, gpu, 1, Some(start_line.clone()));
                let work = &work;
                scope.spawn(move || gpu_job.attempt(|| work(&gpu_job, &gpu_job.open(backend)?)));
            }
        });
    }

    /// Works on one GPU after another, for work that would compete for a link.
    pub fn in_turn<B: Backend>(&self, backend: &B, work: impl Fn(&GpuJob<'_>, &B::Device) -> Result<()> + Sync) {
        let gpus = backend.gpus();
        for gpu in &gpus {
            let gpu_job = self.on_gpu(*gpu, gpus.len());
            let work = &work;
            // A thread of its own, since the work may tie it to a NUMA node.
            thread::scope(|scope| {
                drop(scope.spawn(move || gpu_job.attempt(|| work(&gpu_job, &gpu_job.open(backend)?))))
            });
        }
    }

    /// A part that takes one of `turns` equal shares of the benchmark's time.
    pub fn on_gpu(&self, gpu: Option<u16>, turns: usize) -> GpuJob<'_> {
        GpuJob::new(self, gpu, turns, None)
    }

    pub fn fail(&self, problem: Problem) {
        self.reporter.send(Event::Problem(problem));
    }

    /// Says what work was done, where the plan leaves that to the device.
    pub fn describe(&self, workload: String) {
        self.reporter.send(Event::Workload(workload.into()));
    }

    pub fn name_library(&self, library: String) {
        self.reporter.send(Event::Library(library.into()));
    }

    pub fn not_applicable(&self, why: &str) {
        self.reporter.send(Event::NotApplicable(why.into()));
    }
}
