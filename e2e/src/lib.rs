//! A real Kubernetes on one Linux machine, and the harness that the end-to-end tests run on it.
//!
//! ```text
//! test binary or `local-cluster up`      holds a Cluster: the path of a state folder
//!  └─ local-cluster keep                 on the host: forwards the API port, and cleans up
//!      └─ local-cluster init             process 1 of private PID, network, mount and cgroup namespaces
//!          ├─ etcd, API server, controller manager, scheduler, kube-proxy
//!          └─ for each node: containerd, kubelet, pods
//! ```
//!
//! When process 1 ends, the kernel ends every other process and drops the mounts and the network.

pub mod admission;
mod cluster;
mod deploy;
pub mod doctor;
pub mod dra;
pub mod fabric;
pub mod faults;
mod gang;
mod harness;
mod image;
mod inside;
pub mod launchers;
pub mod monitoring;
mod names;
pub mod objects;
pub mod rate;
mod replicas;
pub mod runs;
pub mod stand_in;
pub mod tenant;
mod tls;
mod tools;
pub mod verdicts;
mod wait;
pub mod workloads;
mod workspace;

pub use cluster::{Cluster, Lifetime, NODE_IP, NODES, Outage, SPARE_NODES, Write, keep};
pub use gang::Gang;
pub use harness::{Afterwards, Needs, Node, Test};
pub use image::Image;
pub use inside::init;
pub use monitoring::Monitoring;
pub use names::{AGENT_IMAGE, BUSYBOX_IMAGE, OPERATOR_IMAGE, OPERATOR_NAMESPACE, RELEASE};
pub use replicas::{Replica, page};
pub use tools::{Background, Run, chromium, installed, is_oldest_kubernetes, tool};
pub use wait::until;
pub use workspace::{binary, repository};
