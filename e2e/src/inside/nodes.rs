//! The nodes: a containerd and a kubelet each, with their state in memory.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::credentials::INNER_KUBECONFIG;
use super::services::{Services, kubectl};
use crate::cluster::{check_takes_pods, outage::outage_file};
use crate::{BUSYBOX_IMAGE, Cluster, Image, NODE_IP, NODES, Run, SPARE_NODES, is_oldest_kubernetes, launchers, tool};

const DEVICE_PLUGIN_SOCKET: &str = "/var/lib/kubelet/device-plugins/kubelet.sock";

pub(super) fn start_runtimes(cluster: &Cluster, services: &mut Services) -> Result<()> {
    fs::create_dir_all(launchers::folder())?;
    for (number, node) in numbered() {
        fs::create_dir_all(cluster.driver_folder(node))?;
        fs::create_dir_all(cluster.cdi_folder(node))?;
        for program in ["containerd", "kubelet"].into_iter().filter(|_| SPARE_NODES.contains(&node)) {
            fs::write(outage_file(&format!("{node}/{program}")), "")?;
        }
        fs::set_permissions(cluster.driver_folder(node), Permissions::from_mode(0o755))?;
        fs::create_dir_all(format!("/run/{node}/cni"))?;
        fs::write(format!("/run/{node}/cni/pods.conflist"), pod_network(number).to_string())?;
        fs::write(format!("/run/{node}/base-spec.json"), base_spec(cluster, node)?.to_string())?;
        let config = format!("{node}/containerd.toml");
        fs::write(&config, containerd_config(cluster, node))?;
        services.start(&format!("{node}/containerd"), tool("containerd").args(["--config", &config]))?;
    }
    for node in NODES {
        services.wait_for(&format!("{node}/containerd"), || cluster.ctr(node).arg("version").run())?;
    }
    cluster.import(&Image::new(BUSYBOX_IMAGE)?.busybox()?.entrypoint(&["/bin/sleep", "365d"]))?;
    Ok(())
}

pub(super) fn start_kubelets(cluster: &Cluster, services: &mut Services) -> Result<()> {
    for (number, node) in numbered() {
        let config = format!("{node}/kubelet.json");
        fs::write(&config, kubelet_config(cluster, node, number).to_string())?;
        let mut kubelet = tool("kubelet");
        kubelet.args(["--config", &config, "--kubeconfig", INNER_KUBECONFIG, "--housekeeping-interval=30s"]);
        kubelet.args(["--hostname-override", node, "--node-ip", NODE_IP]);
        kubelet.args([format!("--root-dir=/run/{node}/kubelet"), format!("--cert-dir=/run/{node}/pki")]);
        services.start(&format!("{node}/kubelet"), &kubelet)?;
        // Each kubelet removes this socket and binds it, and one that is overtaken between the two ends.
        services.wait_for(&format!("{node}/kubelet"), || Ok(fs::metadata(DEVICE_PLUGIN_SOCKET)?))?;
    }
    NODES.iter().try_for_each(|node| services.wait_for(&format!("{node}/kubelet"), || check_takes_pods(node, kubectl)))
}

fn numbered() -> impl Iterator<Item = (u16, &'static str)> {
    (1..).zip(NODES.into_iter().chain(SPARE_NODES))
}

fn pod_network(number: u16) -> Value {
    json!({
        "cniVersion": "1.0.0",
        "name": format!("pods{number}"),
        "plugins": [{
            "type": "bridge",
            "bridge": format!("pods{number}"),
            "isGateway": true,
            "ipam": {"type": "host-local", "subnet": format!("10.201.{number}.0/24"), "routes": [{"dst": "0.0.0.0/0"}]},
        }],
    })
}

/// What every container of the node starts from: containerd's defaults, the driver folder where GKE mounts it, and the
/// launchers.
fn base_spec(cluster: &Cluster, node: &str) -> Result<Value> {
    let mut spec: Value = serde_json::from_str(&tool("ctr").args(["oci", "spec"]).run()?)?;
    spec["process"]["rlimits"] = json!([]);
    let mount = |from: PathBuf, to: PathBuf| json!({"destination": to, "type": "bind", "source": from, "options": ["rbind", "ro"]});
    let driver = mount(cluster.driver_folder(node), "/usr/local/nvidia".into());
    let launchers = mount(launchers::folder(), launchers::folder());
    spec["mounts"].as_array_mut().context("containerd's default spec has no mounts")?.extend([driver, launchers]);
    Ok(spec)
}

fn containerd_config(cluster: &Cluster, node: &str) -> String {
    let socket = json!(cluster.containerd_socket(node));
    let cdi = json!([cluster.cdi_folder(node)]);
    format!(
        r#"version = 2
root = "/run/{node}/containerd/root"
state = "/run/{node}/containerd/state"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = {socket}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX_IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
enable_cdi = true
cdi_spec_dirs = {cdi}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "/run/{node}/base-spec.json"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "/run/{node}/cni"
"#
    )
}

fn kubelet_config(cluster: &Cluster, node: &str, number: u16) -> Value {
    let file = |name| cluster.folder().join(name);
    let mut config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{}", cluster.containerd_socket(node).display()),
        "port": 10250 + number,
        "healthzPort": 0,
        "tlsCertFile": file("server.crt"),
        "tlsPrivateKeyFile": file("server.key"),
        "authentication": {"anonymous": {"enabled": false}, "x509": {"clientCAFile": file("ca.crt")}},
        "authorization": {"mode": "Webhook"},
        "podLogsDir": format!("/run/{node}/logs"),
        "volumePluginDir": format!("/run/{node}/volume-plugins"),
        "resolvConf": "",
        // The machine is not the kubelet's to manage: it has other users, and may have swap or a full disk.
        "oomScoreAdj": 0,
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "evictionHard": {},
        "imageGCHighThresholdPercent": 100,
    });
    if !is_oldest_kubernetes() {
        // Tests kill the operator again and again.
        config["featureGates"] = json!({"KubeletCrashLoopBackOffMax": true});
        config["crashLoopBackOff"] = json!({"maxContainerRestartPeriod": "1s"});
    }
    config
}
