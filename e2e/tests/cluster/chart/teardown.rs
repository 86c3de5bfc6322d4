//! However a cluster ends, nothing is left of it. Each test here has a cluster of its own, beside the shared one.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use assay_e2e::objects::pod;
use assay_e2e::{Cluster, NODES, Needs, Run, Test, binary, tool};
use serde_json::json;
use tempfile::TempDir;

/// Where containerd, the kubelet and the network plugins write on an ordinary node.
const HOST_FOLDERS: [&str; 8] = [
    "/etc/cni",
    "/opt/containerd",
    "/run/containerd",
    "/run/netns",
    "/usr/libexec/kubernetes",
    "/var/lib/cni",
    "/var/lib/kubelet",
    "/var/log/containers",
];

/// `local-cluster`, with a temporary folder that holds nothing else.
fn local_cluster(temporary: &TempDir) -> Result<Command> {
    let mut command = tool(binary("local-cluster")?);
    command.env("TMPDIR", temporary.path()).env("ASSAY_CLUSTER", temporary.path().join("link"));
    Ok(command)
}

/// Starts a cluster as a test binary does. It lasts while the child's input is open.
fn start_keeper(temporary: &TempDir) -> Result<(Child, Cluster)> {
    let mut keeper = local_cluster(temporary)?;
    let mut keeper =
        keeper.args(["keep", "--until-input-ends"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let line =
        BufReader::new(keeper.stdout.take().context("no output")?).lines().next().context("it did not start")??;
    let cluster = Cluster::attach(Path::new(line.trim_start_matches("ready: ")))?;
    Ok((keeper, cluster))
}

/// The cluster's state folder has a random name, which its control groups bear too.
fn name_of(cluster: &Cluster) -> Result<String> {
    Ok(cluster.folder().file_name().context("no name")?.display().to_string())
}

fn processes(name: &str) -> Result<Vec<PathBuf>> {
    let is_member =
        |process: &PathBuf| fs::read_to_string(process.join("cgroup")).is_ok_and(|text| text.contains(name));
    Ok(fs::read_dir("/proc")?.flatten().map(|entry| entry.path()).filter(is_member).collect())
}

fn control_groups(name: &str) -> Result<String> {
    // Other clusters' groups come and go meanwhile, which makes `find` complain.
    Ok(String::from_utf8(tool("find").args(["/sys/fs/cgroup", "-name", name]).output()?.stdout)?)
}

fn assert_gone(name: &str, temporary: &TempDir) -> Result<()> {
    assert_eq!(processes(name)?, [] as [PathBuf; 0]);
    assert_eq!(control_groups(name)?, "");
    assert!(!fs::read_to_string("/proc/self/mountinfo")?.contains(name));
    let files: Vec<_> = fs::read_dir(temporary)?.collect();
    assert!(files.is_empty(), "{files:?}");
    Ok(())
}

#[tokio::test]
async fn down_leaves_nothing_of_a_cluster_with_a_running_pod() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let temporary = tempfile::tempdir()?;
    let (mut keeper, cluster) = start_keeper(&temporary)?;
    std::os::unix::fs::symlink(cluster.folder(), temporary.path().join("link"))?;
    let pod = pod("sleeper", NODES[0], "sleep 1d", json!({})).to_string();
    test.eventually("the pod to be admitted", async || cluster.apply(&pod)).await?;
    cluster.kubectl(&["wait", "--for=condition=Ready", "pod/sleeper", "--timeout=2m"])?;
    let name = name_of(&cluster)?;
    assert!(processes(&name)?.len() > 10 && !control_groups(&name)?.is_empty());

    local_cluster(&temporary)?.arg("down").run()?;

    assert_gone(&name, &temporary)?;
    assert!(keeper.wait()?.success());
    // The shared cluster's pods would have made these first, so they must be older than that cluster.
    let first_start = test.cluster.folder().join("lock").metadata()?.modified()?;
    for folder in HOST_FOLDERS {
        let made = fs::metadata(folder).and_then(|folder| folder.created());
        assert!(!made.is_ok_and(|made| made >= first_start), "{folder} was made on the host");
    }
    Ok(())
}

#[tokio::test]
async fn a_cluster_ends_with_a_killed_keeper_or_starter_and_the_next_one_clears_up() -> Result<()> {
    let test = Test::start(Needs::Api).await?;
    let temporary = tempfile::tempdir()?;
    let (mut keeper, first) = start_keeper(&temporary)?;
    let first = name_of(&first)?;
    keeper.kill()?;
    keeper.wait()?;
    test.eventually("the processes to end", async || {
        let left = processes(&first)?;
        ensure!(left.is_empty(), "{left:?}");
        Ok(())
    })
    .await?;

    let (mut keeper, second) = start_keeper(&temporary)?;
    // All that the keeper sees of its starter's death, by any signal, is the end of its input.
    drop(keeper.stdin.take());
    assert!(keeper.wait()?.success());

    assert_gone(&first, &temporary)?;
    assert_gone(&name_of(&second)?, &temporary)
}
