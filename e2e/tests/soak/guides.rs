//! Each guide's manifests and commands as they stand, twice, on nodes with eight stand-in GPUs.

use std::{fs, os::unix::fs::symlink, time::Duration};

use anyhow::{Context, Result, ensure};
use assay_e2e::{Image, Needs, Node, OPERATOR_NAMESPACE, Test, binary, launchers, repository, stand_in};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tempfile::TempDir;

/// A person at a shell, in the operator's namespace. The guides' node `gpu-17` is the test's first.
struct Reader {
    test: Test,
    folder: TempDir,
    page: String,
}

impl Reader {
    async fn open(guide: &str) -> Result<Self> {
        Self::open_with(guide, Needs::WholeCluster).await
    }

    async fn open_with(guide: &str, needs: Needs) -> Result<Self> {
        let test = Test::start(needs).await?;
        let folder = TempDir::new()?;
        symlink(binary("kubectl-assay")?, folder.path().join("kubectl-assay"))?;
        symlink(repository().join("charts"), folder.path().join("charts"))?;
        fs::write(folder.path().join("config"), test.kubectl(&["config", "view", "--flatten"])?)?;
        let page = fs::read_to_string(repository().join(format!("docs/guides/{guide}.md")))?;
        let reader = Self { page: page.replace("gpu-17", test.nodes[0].name), test, folder };
        reader.run(0, &format!("kubectl config set-context --current --namespace {OPERATOR_NAMESPACE}"))?;
        Ok(reader)
    }

    fn blocks(&self, language: &str) -> Vec<&str> {
        let parts = self.page.split("```").skip(1).step_by(2);
        parts.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
    }

    /// The command in a sentence that starts so.
    fn inline(&self, start: &str) -> Result<&str> {
        self.page.split('`').find(|text| text.starts_with(start)).with_context(|| format!("no `{start}`"))
    }

    fn save(&self, file: &str) -> Result<()> {
        Ok(fs::write(self.folder.path().join(file), self.blocks("yaml").join("---\n"))?)
    }

    /// The exit status and what was printed.
    fn attempt(&self, script: &str) -> Result<(Option<i32>, String)> {
        let mut shell = self.test.cluster.command("bash");
        shell.args(["-c", &format!("exec 2>&1; PATH=$PATH:$PWD; {script}")]).current_dir(&self.folder);
        let output = shell.env("KUBECONFIG", self.folder.path().join("config")).output()?;
        Ok((output.status.code(), String::from_utf8(output.stdout)?))
    }

    fn run(&self, code: i32, script: &str) -> Result<String> {
        let (status, printed) = self.attempt(script)?;
        println!("$ {script}\n{printed}");
        ensure!(status == Some(code), "{script} exited with {status:?}:\n{printed}");
        Ok(printed)
    }

    async fn until(&self, script: &str, words: &str) -> Result<()> {
        let check = async || {
            let (_, printed) = self.attempt(script)?;
            ensure!(printed.contains(words), "{printed}");
            Ok(())
        };
        self.test.eventually_within(Duration::from_mins(10), &format!("{script} to say {words}"), check).await
    }

    async fn pool(&self, pool: &str) -> Result<()> {
        for node in &self.test.nodes {
            install(node, "")?;
            node.label("pool", pool).await?;
            node.set_gpus(8).await?;
        }
        Ok(())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        _ = self.attempt(
            "kubectl delete benchmarkschedules,benchmarkruns,nodereleases,nodeverdicts --all --cascade=foreground",
        );
    }
}

fn install(node: &Node, changes: &str) -> Result<()> {
    let machine = node.name.trim_start_matches("node-");
    let peers: String = (0..8).map(|peer| format!("speed.to{peer}=370,")).collect();
    let speeds = format!("speed.gemm=700,speed.memory=2900,speed.upload=55,speed.download=55,{peers}");
    stand_in::install(
        &node.driver_folder.join("lib64"),
        &format!("gpus=8,memory_mib=1,machine={machine},{speeds}{changes}"),
    )
}

#[tokio::test]
async fn tutorial() -> Result<()> {
    let reader = Reader::open("../tutorial").await?;
    reader.pool("h100").await?;
    install(&reader.test.nodes[1], "gpu2.speed.gemm=510")?;
    let steps = [
        (0, "Nothing is in the way"),
        (0, "1 of 1 nodes passed"),
        (1, "is below the budget of 50000 TFLOP/s"),
        (1, ""),
        (1, "1 failed, 1 healthy"),
        (0, "training"),
        (2, "99% over 30d"),
        (0, "deleted"),
    ];
    assert_eq!(reader.blocks("sh").len(), steps.len());
    for (block, (code, words)) in reader.blocks("sh").into_iter().zip(steps) {
        assert!(reader.run(code, &format!("NODE=node-1\n{block}"))?.contains(words), "{words}");
    }
    Ok(())
}

#[tokio::test]
async fn accept_new_nodes() -> Result<()> {
    let reader = Reader::open("accept-new-nodes").await?;
    reader.save("acceptance.yaml")?;
    for _ in 0..2 {
        reader.run(0, reader.blocks("sh")[0])?;
        reader.run(0, "kubectl rollout status deployment && kubectl apply -f acceptance.yaml")?;
        reader.run(0, "kubectl wait --for=condition=Ready --timeout=2m benchmarkschedule/acceptance")?;
    }
    let taint = reader.blocks("text")[0].trim().trim_start_matches("--register-with-taints=");
    reader.run(0, &format!("kubectl taint nodes --all {taint}"))?;
    reader.pool("h100").await?;
    let second = &reader.test.nodes[1];
    install(second, "gpu2.width=4")?;
    let fleet = reader.inline("kubectl assay fleet")?;
    reader.until(fleet, "1 failed, 1 healthy").await?;
    let taints = "kubectl get nodes -o 'jsonpath={range .items[*]}[{.spec.taints[*].effect}]{end}'";
    reader.until(taints, "[][NoSchedule]").await?;

    install(second, "")?;
    for _ in 0..2 {
        reader.run(0, &reader.inline("kubectl assay recheck")?.replace("NODE", second.name))?;
        reader.until(taints, "[][]").await?;
    }
    reader.run(0, fleet).map(drop)
}

#[tokio::test]
async fn nightly() -> Result<()> {
    let reader = Reader::open("nightly").await?;
    reader.pool("h100").await?;
    reader.save("nightly.yaml")?;
    for minutes in [20, 10] {
        reader.run(0, "kubectl apply -f nightly.yaml")?;
        reader.until(reader.inline("kubectl assay fleet")?, "2 healthy").await?;
        // The test cannot wait for the night, so the schedule is told that it has just missed one.
        let due = Timestamp::now() - SignedDuration::from_mins(minutes);
        let status = json!({"status": {"lastScheduleTime": due - SignedDuration::from_mins(5)}});
        let spec = json!({"spec": {"schedule": due.strftime("%M %H * * *").to_string(), "timeZone": "UTC"}});
        let patch = "kubectl patch benchmarkschedule nightly --type=merge";
        reader.run(0, &format!("{patch} -p '{spec}' && {patch} --subresource=status -p '{status}'"))?;
        let night = format!("benchmarkrun/nightly-{}", due.as_second() / 60);
        reader.run(
            0,
            &format!("kubectl wait --for=create --timeout=2m {night} && kubectl assay report {night} --wait"),
        )?;
        reader.run(0, &reader.inline("kubectl assay recheck")?.replace("NODE", reader.test.nodes[0].name))?;
    }
    Ok(())
}

#[tokio::test]
async fn driver_upgrade() -> Result<()> {
    let reader = Reader::open("driver-upgrade").await?;
    let canary = &reader.test.nodes[0];
    canary.label("pool", "canary").await?;
    canary.set_gpus(8).await?;
    reader.save("upgrade.yaml")?;
    let (before, after) = reader.blocks("sh")[0].split_once("# Upgrade").context("no upgrade")?;
    let set_driver = async |version: &str, changes: &str| {
        install(canary, &format!("driver={version},{changes}"))?;
        canary.label("nvidia.com/cuda.driver-version.full", version).await
    };
    for (changes, finding) in [("", "Unchanged"), ("gpu3.speed.gemm=560", "Regressed")] {
        set_driver("575.57.08", "").await?;
        reader.run(0, &format!("set -e\n{before}"))?;
        set_driver("580.95.05", changes).await?;
        // The stand-in's collectives and latencies take this machine's time, so only the GPUs' own speeds are known.
        let (status, printed) = reader.attempt(&format!("set -e\n#{after}"))?;
        assert!(printed.contains("gpu-assay/after-upgrade") && (changes.is_empty() || status == Some(1)), "{printed}");
        let (_, all) = reader.attempt("kubectl assay report after-upgrade --full")?;
        let is_found = |row: &str| row.starts_with("gemm throughput GPU 3") && row.ends_with(finding);
        assert!(all.lines().any(is_found), "{all}");
    }
    Ok(())
}

#[tokio::test]
async fn image_gate() -> Result<()> {
    let reader = Reader::open("image-gate").await?;
    reader.pool("h100").await?;
    reader.save("gate.yaml")?;
    let build = |tag: &str, gigabytes: f64| -> Result<String> {
        let ranks =
            (0..8).map(|rank| format!("#  Rank {rank} Group 0 Pid 1 on host device {rank} [0x00] Example GPU\n"));
        let row = |bytes: u64| {
            let half = format!("{:.3} {gigabytes} {} 0", bytes as f64 / gigabytes / 1e3, gigabytes * 1.75);
            format!("{bytes} {} float sum -1 {half} {half}\n", bytes / 4)
        };
        let log = format!(
            "# Collective test starting: all_reduce_perf\n{}# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n{}\
             # Out of bounds values : 0 OK\n# Avg bus bandwidth : 1\n# {tag}\n",
            ranks.collect::<String>(),
            (10..=32).map(|power| row(1 << power)).collect::<String>(),
        );
        let image =
            Image::new(&format!("example.com/nccl-tests:{tag}"))?.busybox()?.libraries_of(&binary("bench-agent")?)?;
        let image = image.file("/bin/all_reduce_perf", format!("#!/bin/sh\ncat <<END\n{log}END\n"))?;
        reader.test.cluster.import(&image.env("LD_LIBRARY_PATH", "/usr/local/nvidia/lib64"))
    };
    build("2.28", 200.0)?;
    for (gigabytes, code) in [(200.0, 0), (120.0, 1)] {
        build("2.29", gigabytes)?;
        reader.run(code, reader.inline("kubectl assay run")?)?;
    }
    Ok(())
}

/// These nodes have no RDMA, and two cores cannot take 32 ranks through 80 launches.
#[tokio::test]
async fn collective_gate() -> Result<()> {
    let mut reader = Reader::open_with("collective-gate", Needs::FourNodes).await?;
    reader.pool("h100").await?;
    reader.page = reader
        .page
        .replace("network: infiniband", "network: tcp\n  gpus: {count: 1}")
        .replace("  compare:\n", "  compare:\n    repeats: 3\n");
    reader.save("gate.yaml")?;
    for node in &reader.test.nodes {
        install(node, "gpus=1")?;
    }
    let build = |tag: &str, flag: &str| -> Result<String> {
        let mut image = launchers::mpi_image(&format!("example.com/nccl-tests:{tag}"), &[flag])?;
        for collective in ["all_gather", "reduce_scatter", "broadcast", "alltoall"] {
            image = image.file(&format!("/bin/{collective}_perf"), "#!/bin/sh\nexec all_reduce_perf\n")?;
        }
        let image = image.env("LD_LIBRARY_PATH", "/usr/local/nvidia/lib64").env("OMPI_MCA_mpi_yield_when_idle", "1");
        reader.test.cluster.import(&image)
    };
    build("main", "-g0")?;
    for (flag, code) in [("-g1", 0), ("-DSLOW_AT=262144", 1)] {
        build("pr-123", flag)?;
        reader.run(code, reader.inline("kubectl assay run")?)?;
    }
    Ok(())
}

/// Four processes on loopback stand in for Slurm's tasks.
#[tokio::test]
async fn slow_fabric() -> Result<()> {
    let reader = Reader::open_with("slow-fabric", Needs::WholeCluster).await?;
    symlink(binary("bench-agent")?, reader.folder.path().join("bench-agent"))?;
    stand_in::install(&reader.folder.path().join("driver"), "rail_megabytes=5")?;
    let slurm = r#"export SLURM_JOB_NUM_NODES=4 LD_LIBRARY_PATH=driver ASSAY_ADDRESS=127.0.0.1
        srun() { for task in 1 2 3 4; do "${@:3}" --name "gpu-$task" & done; }"#;
    let script = reader.blocks("sh")[0].replace("0.0.0.0", "127.0.0.1").replace("$(hostname)", "127.0.0.1");
    // This machine has no RDMA device.
    let script = script.replace("--transport IB", "--transport Socket");
    let printed = reader.run(0, &format!("{slurm}\n{}", script.replace(" -o json", " --max-deviation 60% -o json")))?;
    assert!(printed.contains("round 3: 4 nodes all-to-all") && printed.contains("4 of 4 nodes passed"), "{printed}");
    Ok(())
}

#[tokio::test]
async fn slow_node() -> Result<()> {
    let reader = Reader::open("slow-node").await?;
    let values = assay_crds::yaml::read(reader.inline("nodeActions: ")?.as_bytes())?.remove(0);
    reader.test.cluster.install_chart(&values)?;
    reader.pool("h100").await?;
    reader.save("check.yaml")?;
    let node = &reader.test.nodes[0];
    let [find, look, recheck, release] = reader.blocks("sh")[..] else { anyhow::bail!("the guide has other steps") };
    let taint = format!("kubectl get node {} -o 'jsonpath=[{{.spec.taints[*].key}}]'", node.name);
    for (repair, way_out) in
        [("", recheck), ("", recheck), ("gpu3.speed.gemm=560", release), ("gpu3.speed.gemm=560", release)]
    {
        install(node, "gpu3.speed.gemm=560")?;
        assert!(reader.run(1, find)?.contains("1 failed, 1 healthy"));
        reader.until(&taint, "[gpuassay.dev/verdict]").await?;
        assert!(reader.run(0, look)?.contains("600 TFLOP/s"));
        install(node, repair)?;
        reader.run(0, way_out)?;
        reader.until(&taint, "[]").await?;
    }
    Ok(())
}

#[tokio::test]
async fn gitops() -> Result<()> {
    let reader = Reader::open("gitops").await?;
    reader.pool("h100").await?;
    let chart = reader.folder.path().join("gate");
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: gate, version: 1.0.0}")?;
    let run = json!({
        "apiVersion": "gpuassay.dev/v1alpha1", "kind": "BenchmarkRun", "metadata": {"name": reader.inline("gate-")?},
        "spec": {"nodes": {"selector": {}}},
    });
    fs::write(chart.join("templates/run.yaml"), run.to_string())?;
    for (revision, changes, code) in [(1, "", 0), (2, "gpu2.width=4", 1)] {
        install(&reader.test.nodes[0], changes)?;
        reader.run(code, "helm upgrade --install gate ./gate --wait --timeout=10m")?;
        let waits = reader.blocks("sh")[0].replace("benchmarkrun/gate", &format!("benchmarkrun/gate-{revision}"));
        let (until_finished, is_ready) = waits.split_once('\n').context("no second command")?;
        reader.run(0, until_finished)?;
        reader.run(code, is_ready)?;
    }
    reader.run(0, "helm uninstall gate").map(drop)
}
