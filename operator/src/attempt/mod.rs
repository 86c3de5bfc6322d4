//! A pod's life.

pub mod plan;
pub mod pod;
pub mod resources;
mod steps;
