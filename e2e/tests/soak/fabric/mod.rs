//! Fabric checks over real TCP that `tc` shapes.

mod in_cluster;
mod namespaces;
