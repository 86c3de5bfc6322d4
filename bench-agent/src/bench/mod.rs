//! The built-in benchmarks. Each times its work with the checks left outside.

mod collective;
mod gemm;
mod gpu_job;
mod job;
mod latency;
mod memory;
mod memory_test;
mod numa;
mod numerics;
mod patterns;
mod peer;
mod pipeline;
pub mod rail;
mod recorder;
mod sampler;
mod spread;
mod transfer;

use assay_report::{Cause, Problem, plan::Kind};
use gpu_job::GpuJob;
pub use job::{Job, Reporter};

use crate::backend::{Backend, Collectives, Fabric, Membership};

/// Runs one benchmark. Its findings and problems go to the job's reporter as they arise.
pub fn run(backend: &impl Backend, job: &Job<'_>) {
    match job.kind {
        Kind::Gemm(gemm) => spread::together(job, backend, |gpu_job, device| gemm::run(gpu_job, device, gemm)),
        Kind::Memory {} => spread::together(job, backend, memory::run),
        Kind::Transfer(transfer) => {
            spread::in_turn(job, backend, |gpu_job, device| transfer::run(gpu_job, device, transfer))
        }
        Kind::Peer {} | Kind::Collective(_) => job.not_applicable("it needs two or more whole GPUs"),
        Kind::Submit {} => spread::together(job, backend, latency::submit),
        Kind::Bridge {} => spread::together(job, backend, latency::bridge),
        Kind::Pipeline(pipeline) => {
            spread::together(job, backend, |gpu_job, device| pipeline::run(gpu_job, device, pipeline))
        }
        Kind::MemoryTest(test) => {
            spread::together(job, backend, |gpu_job, device| memory_test::run(gpu_job, device, test))
        }
        Kind::Numerics {} => spread::together(job, backend, numerics::run),
        Kind::Command(_) => job.fail(Problem::new(Cause::CommandFailed, "a command is not a built-in benchmark")),
    }
}

/// Runs this node's part of a benchmark that spans a group.
pub fn run_in_company(backend: &impl Collectives, job: &Job<'_>, membership: &Membership<'_>) {
    let Kind::Collective(collective) = job.kind else {
        return job.fail(Problem::new(Cause::NotMeasured, "it is a benchmark of one node, and not of a group"));
    };
    let gpu_job = GpuJob::alone(job, None, 1);
    gpu_job.attempt(|| collective::run(backend, &gpu_job, collective, Some(membership)));
}

/// As [`run`], on a backend whose devices can work with each other.
pub fn run_on_fabric(fabric: &impl Fabric, job: &Job<'_>) {
    match (job.kind, fabric.gpus().len()) {
        (Kind::Peer {}, 2..) => peer::run(fabric, job),
        (Kind::Collective(collective), 2..) => {
            let gpu_job = GpuJob::alone(job, None, 1);
            gpu_job.attempt(|| collective::run(fabric, &gpu_job, collective, None));
        }
        _ => run(fabric, job),
    }
}
