//! What the images and the release are called on a local cluster.

pub const OPERATOR_IMAGE: &str = concat!("localhost/gpu-assay/operator:", env!("CARGO_PKG_VERSION"));
pub const AGENT_IMAGE: &str = concat!("localhost/gpu-assay/bench-agent:", env!("CARGO_PKG_VERSION"));
/// On every node from the start. It sleeps, unless the pod gives it a `command`.
pub const BUSYBOX_IMAGE: &str = "localhost/busybox:1";
/// The Helm release, which also names the operator's Deployment, Service and ServiceAccount.
pub const RELEASE: &str = "gpu-assay";
pub const OPERATOR_NAMESPACE: &str = "gpu-assay";
