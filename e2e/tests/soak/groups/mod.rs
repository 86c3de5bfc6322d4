//! Groups on four nodes, and on NVIDIA's NCCL.

mod faults;
mod gate;
mod nccl;
