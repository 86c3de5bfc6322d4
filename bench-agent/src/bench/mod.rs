//! The built-in benchmarks. Each times its work with the checks left outside.

mod collective;
mod gemm;
mod job;
mod lane;
mod latency;
mod memory;
mod memory_test;
mod numa;
mod numerics;
mod patterns;
mod peer;
mod pipeline;
mod recorder;
mod sampler;
mod transfer;

use assay_report::{Cause, Problem, plan::Kind};
pub use job::{Job, Reporter};

use crate::backend::{Backend, Fabric};

/// Runs one benchmark. Its findings and problems go to the job's reporter as they arise.
pub fn run(backend: &impl Backend, job: &Job<'_>) {
    match job.kind {
        Kind::Gemm(gemm) => job.together(backend, |lane, device| gemm::run(lane, device, gemm)),
        Kind::Memory {} => job.together(backend, memory::run),
        Kind::Transfer(transfer) => job.in_turn(backend, |lane, device| transfer::run(lane, device, transfer)),
        Kind::Peer {} | Kind::Collective(_) => job.not_applicable("it needs two or more whole GPUs"),
        Kind::Submit {} => job.together(backend, latency::submit),
        Kind::Bridge {} => job.together(backend, latency::bridge),
        Kind::Pipeline(pipeline) => job.together(backend, |lane, device| pipeline::run(lane, device, pipeline)),
        Kind::MemoryTest(test) => job.together(backend, |lane, device| memory_test::run(lane, device, test)),
        Kind::Numerics {} => job.together(backend, numerics::run),
        Kind::Command(_) => job.fail(Problem::new(Cause::CommandFailed, "a command is not a built-in benchmark")),
    }
}

/// As [`run`], on a backend whose devices can work with each other.
pub fn run_on_fabric(fabric: &impl Fabric, job: &Job<'_>) {
    match (job.kind, fabric.gpus().len()) {
        (Kind::Peer {}, 2..) => peer::run(fabric, job),
        (Kind::Collective(collective), 2..) => {
            let lane = job.lane(None, 1);
            lane.attempt(|| collective::run(fabric, &lane, collective));
        }
        _ => run(fabric, job),
    }
}
