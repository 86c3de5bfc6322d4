//! `e2e/gpu-check` and the bundle that carries it, with stand-ins for nvidia-smi and PyTorch as well.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Command, Output},
};

use assay_e2e::{Run, binary, repository, stand_in, tool};
use assay_report::transport;

use crate::machine::Machine;

/// Agrees on the name and the link, disagrees on the serial and the power limit, and knows nothing else.
const NVIDIA_SMI: &str = "#!/bin/sh
echo '<nvidia_smi_log><driver_version>580.95.05</driver_version><attached_gpus>1</attached_gpus><gpu>
<product_name>Stand-in GPU</product_name><uuid>GPU-f00d0000-0000-4000-8000-000000000000</uuid><serial>another</serial>
<pci><pci_gpu_link_info><link_widths><max_link_width>16x</max_link_width></link_widths></pci_gpu_link_info></pci>
<gpu_power_readings><current_power_limit>350.00 W</current_power_limit></gpu_power_readings>
<fb_memory_usage><used>N/A</used></fb_memory_usage></gpu></nvidia_smi_log>'
";

/// Every batch takes a tenth of a second, which no processor matches.
const TORCH: &str = "import time
from unittest.mock import MagicMock
bfloat16, cuda, empty, mm, rand = (MagicMock() for _ in range(5))
cuda.get_device_capability.return_value = (9, 0)
cuda.Event.return_value.elapsed_time.return_value = 100.0
cuda.Event.return_value.synchronize = lambda: time.sleep(0.02)
";

const WRONG_PRODUCTS: &str = "gpus=1,gpu0.fault=nan,gpu0.in=gemm,gpu0.always=1";
const SHORT: [&str; 2] = ["--warmup=0s", "--repeats=1"];

fn install(machine: &Machine, program: &str, script: &str) {
    fs::write(machine.path(program), script).unwrap();
    fs::set_permissions(machine.path(program), fs::Permissions::from_mode(0o755)).unwrap();
}

fn command(machine: &Machine, program: PathBuf) -> Command {
    let mut command = machine.command(program);
    command.env("PATH", format!("{}:{}", machine.path("").display(), env::var("PATH").unwrap()));
    command.env("PYTHONPATH", machine.path(""));
    command
}

fn check(machine: &Machine, nvidia_smi: &str, torch: &str) -> Output {
    install(machine, "nvidia-smi", nvidia_smi);
    install(machine, "torch.py", torch);
    command(machine, repository().join("e2e/gpu-check"))
        .arg(binary("bench-agent").unwrap())
        .args(SHORT)
        .output()
        .unwrap()
}

/// Holds the exit status, and words of standard output with their runs of spaces as one.
#[track_caller]
fn assert_says(output: &Output, status: i32, expected: &[&str]) {
    let said = String::from_utf8_lossy(&output.stdout)
        .split(' ')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    let errors = String::from_utf8_lossy(&output.stderr);
    expected.iter().for_each(|words| assert!(said.contains(words), "{words:?} is not in {said}{errors}"));
    assert_eq!(output.status.code(), Some(status), "{said}{errors}");
}

#[test]
fn it_says_what_held_what_did_not_and_what_was_not_checked() {
    let rows = [
        "GPU 0 model Stand-in GPU Stand-in GPU ok",
        "GPU 0 maxLink.width 16 16 ok",
        "another FAILED",
        "GPU 0 powerLimitWatts 700 350 FAILED",
        "GPU 0 usedMib 0 - not checked",
        "peer not applicable - not checked",
        "memory Valid right and believed ok",
        "549.8 FAILED",
    ];
    assert_says(&check(&Machine::with("gpus=1"), NVIDIA_SMI, TORCH), 1, &rows);
}

#[test]
fn a_link_is_not_checked_beside_a_grace_processor_and_fails_where_it_is_unread() {
    for (setting, row) in [("c2c", "maxLink.width - 16 not checked"), ("no_max_link", "maxLink.width - 16 FAILED")] {
        assert_says(&check(&Machine::with(&format!("gpus=1,gpu0.{setting}=1")), NVIDIA_SMI, TORCH), 1, &[row]);
    }
}

#[test]
fn what_the_machine_lacks_is_not_checked_and_never_passes() {
    let machine = Machine::with("gpus=1").without("libcublasLt.so.12").without("libcublasLt.so.13");
    let agreeing = NVIDIA_SMI.replace("350.00", "700.00").replace("another", "N/A");
    let rows = [
        "gemm: not checked: cannot load libcublasLt",
        "memory GB/s against PyTorch: not checked: the PyTorch of",
        "Quick's seconds: not checked",
        " 0 FAILED, ",
    ];
    assert_says(&check(&machine, &agreeing, "import os\nos.abort()\n"), 2, &rows);
}

/// AMD's own Python package reads the stand-in too.
fn check_amd(settings: &str, torch: &str) -> Output {
    let machine = Machine::with_amd(settings);
    install(&machine, "torch.py", torch);
    let packages = env::join_paths([machine.path(""), stand_in::amd::python_package()]).unwrap();
    let mut check = command(&machine, repository().join("e2e/gpu-check"));
    check.env("PYTHONPATH", packages).env("LOAD_SECONDS", "0").arg(binary("bench-agent").unwrap()).output().unwrap()
}

#[test]
fn on_amd_it_holds_the_agent_against_amds_own_package() {
    let torch = format!("{TORCH}cuda.device_count.return_value = 1\nopen(__file__[:-8] + 'stand-in-gpu0.used', 'w')\n");
    let rows = [
        "GPU 1 uuid GPU-f00d000000000001 GPU-f00d000000000001 ok",
        "GPU 0 xgmiLinks.up 7 7 ok",
        "load Valid right and believed ok",
        "33 ok, 0 FAILED, 0 not checked",
    ];
    assert_says(&check_amd("", &torch), 0, &rows);
    assert_says(&check_amd("gpu0.throttle=socket_heat", &torch), 1, &["load Invalid right and believed FAILED"]);
    let lacks = ["GPU 0 countsThrottling False - not checked", "load CommandFailed - not checked", " 0 FAILED"];
    assert_says(&check_amd("older=1", "raise ImportError"), 2, &lacks);
}

#[test]
fn the_unpacked_bundle_keeps_the_evidence_whichever_step_fails() {
    let packed = tempfile::tempdir().unwrap();
    let archive = packed.path().join("bundle.tar.gz");
    let programs = ["bench-agent", "kubectl-assay"].map(|name| binary(name).unwrap());
    let mut bash = tool("bash");
    bash.env("GZIP", "--fast")
        .arg(repository().join("e2e/release/gpu-bundle.sh"))
        .args(programs)
        .arg(&archive)
        .run()
        .unwrap();
    tool("tar").arg("-xzf").arg(&archive).current_dir(&packed).run().unwrap();
    let run = |machine: &Machine, nvidia_smi: &str, python: &str| {
        install(machine, "nvidia-smi", nvidia_smi);
        install(machine, "torch.py", TORCH);
        let mut run = command(machine, packed.path().join("gpu-bundle/run"));
        let output = run.env("OUT", machine.path("the results")).env("PYTHON", python).args(SHORT).output().unwrap();
        for report in ["quick.json", "standard.json"] {
            let report = transport::decode(&fs::read(machine.path("the results").join(report)).unwrap()).unwrap();
            assert_eq!(report.environment.gpus.len(), 1);
        }
        output
    };
    let saved = |machine: &Machine, name: &str| fs::read_to_string(machine.path("the results").join(name)).unwrap();

    let faulty = Machine::with(WRONG_PRODUCTS);
    assert_says(&run(&faulty, NVIDIA_SMI, "python3"), 1, &["FAILED: gpu-check", "FAILED: the verdict on quick.json"]);
    assert!(saved(&faulty, "verdict-quick.txt").contains("WrongResult"));
    assert!(saved(&faulty, "gpu-check.txt").contains("wrong result"));
    assert!(
        ["before", "after"].iter().all(|when| saved(&faulty, &format!("nvidia-smi-{when}.xml")).contains("<uuid>"))
    );

    let bare = Machine::with(WRONG_PRODUCTS);
    let lacks = ["is not Python 3.8", "since nvidia-smi failed", "FAILED: the agent's Quick suite"];
    assert_says(&run(&bare, "#!/bin/sh\necho no driver; exit 9\n", "/absent/python"), 1, &lacks);
    assert_eq!(saved(&bare, "nvidia-smi-before.txt"), "no driver\n");
}
