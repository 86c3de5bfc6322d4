//! The commands that judge saved files. They need no cluster.

pub mod check;
pub mod compare;
mod history;
mod input;
mod nvidia_smi;
mod peers;
mod shortfall;
