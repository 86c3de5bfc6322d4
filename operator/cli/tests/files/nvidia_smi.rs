//! `check` on `nvidia-smi -q -x`.

use crate::{Folder, Ran, manifest};

const CARD: &str = "<gpu id=\"00000000:1@:00.0\">
<product_name>Example GPU</product_name><serial>77@</serial><uuid>GPU-@</uuid><vbios_version>1.2</vbios_version>
<gpu_recovery_action>None</gpu_recovery_action>
<gpu_reset_status><reset_required>No</reset_required><drain_and_reset_recommended>N/A</drain_and_reset_recommended></gpu_reset_status>
<pci><pci_bus_id>00000000:1@:00.0</pci_bus_id><replay_counter>140</replay_counter><pci_gpu_link_info>
<pcie_gen><max_link_gen>4</max_link_gen><current_link_gen>4</current_link_gen></pcie_gen>
<link_widths><max_link_width>16x</max_link_width><current_link_width>8x</current_link_width></link_widths>
</pci_gpu_link_info></pci>
<clocks_event_reasons><clocks_event_reason_hw_power_brake_slowdown>Not Active</clocks_event_reason_hw_power_brake_slowdown></clocks_event_reasons>
<fb_memory_usage><total>1024 MiB</total><used>900 MiB</used></fb_memory_usage><utilization><gpu_util>0 %</gpu_util></utilization>
<ecc_errors><volatile><sram_uncorrectable_parity>0</sram_uncorrectable_parity><dram_uncorrectable>0</dram_uncorrectable></volatile>
<aggregate><dram_uncorrectable>31</dram_uncorrectable><sram_threshold_exceeded>No</sram_threshold_exceeded></aggregate>
<tpc_repair_pending>No</tpc_repair_pending><unrepairable_memory>No</unrepairable_memory></ecc_errors>
<remapped_rows><remapped_row_unc>2</remapped_row_unc><remapped_row_pending>No</remapped_row_pending><remapped_row_failure>No</remapped_row_failure></remapped_rows>
<temperature><gpu_temp>40 C</gpu_temp><gpu_temp_tlimit>47 C</gpu_temp_tlimit></temperature>
<fabric><state>Completed</state><status>Success</status><health><summary>Healthy</summary><bandwidth>Full</bandwidth></health></fabric>
</gpu>
";

/// Two cards in use, with errors that were dealt with long ago. The changes are made in the second.
fn log(changes: &[(&str, &str)]) -> String {
    let second = changes.iter().fold(CARD.replace('@', "1"), |card, (from, to)| {
        assert!(card.contains(from), "{from}");
        card.replacen(from, to, 1)
    });
    let head =
        "<?xml version=\"1.0\" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM \"nvsmi_device_v12.dtd\">\n<nvidia_smi_log>\n";
    format!("{head}<attached_gpus>2</attached_gpus>\n{}{second}</nvidia_smi_log>\n", CARD.replace('@', "0"))
}

fn check(text: impl AsRef<[u8]>) -> Ran {
    Folder::new().write("node.xml", text).run("check node.xml")
}

#[test]
fn a_healthy_node_passes_and_says_that_no_speed_was_measured() {
    let ran = check(log(&[])).expect(0, "Pass (PassedWithoutSpeed)").expect(0, "No speed was measured");
    ran.expect(0, "x8 of Gen4 x16").expect(0, "neither the state of NVLinks nor Xid errors").expect(0, "VBIOS 1.2");
}

#[test]
fn each_fault_fails_and_names_the_gpu() {
    for (from, to, reason) in [
        ("parity>0<", "parity>1<", "EccErrors"),
        ("<dram_uncorrectable>0</dram_uncorrectable>", "<dram_uncorrectable>4</dram_uncorrectable>", "EccErrors"),
        ("<remapped_row_failure>No", "<remapped_row_failure>Yes", "RowRemap"),
        ("<tpc_repair_pending>No", "<tpc_repair_pending>Yes", "MemoryRepair"),
        ("<unrepairable_memory>No", "<unrepairable_memory>Yes", "MemoryRepair"),
        ("<sram_threshold_exceeded>No", "<sram_threshold_exceeded>Yes", "MemoryRepair"),
        ("action>None", "action>Recover IMEX Domain", "RecoveryNeeded"),
        ("<reset_required>No", "<reset_required>Yes", "RecoveryNeeded"),
        ("recommended>N/A", "recommended>Yes", "RecoveryNeeded"),
        (">40 C<", ">[GPU requires reset]<", "RecoveryNeeded"),
        (">40 C<", ">GPU is lost<", "MissingGpus"),
        (">Success<", ">Insufficient Resources<", "NvLinkFabricUnhealthy"),
        (">Healthy<", ">Unhealthy<", "NvLinkFabricUnhealthy"),
        (">Full<", ">Degraded<", "NvLinkFabricUnhealthy"),
        (">8x<", ">4x<", "LinkDegraded"),
    ] {
        check(log(&[(from, to)]))
            .expect(1, &format!("Fail ({reason})"))
            .expect(1, "GPU 1 (00000000:11:00.0, serial 771)");
    }
}

#[test]
fn older_drivers_word_their_errors_otherwise() {
    let volatile = "<sram_uncorrectable_parity>0</sram_uncorrectable_parity><dram_uncorrectable>0</dram_uncorrectable>";
    let counted = |single: u8, double: u8| {
        let counts =
            format!("<single_bit><total>{single}</total></single_bit><double_bit><total>{double}</total></double_bit>");
        check(log(&[(volatile, &counts)]))
    };
    counted(9, 0).expect(0, "Pass");
    counted(0, 1).expect(1, "EccErrors");
}

#[test]
fn a_generation_counts_only_on_a_busy_gpu() {
    let slower = ("<current_link_gen>4", "<current_link_gen>2");
    check(log(&[slower])).expect(0, "Pass");
    check(log(&[slower]).replace(">0 %<", ">99 %<")).expect(1, "has PCIe Gen2 under load");
}

#[test]
fn what_cannot_be_told_is_no_pass() {
    check(log(&[(">Completed<", ">In Progress<")])).expect(2, "has not yet joined its NVLink fabric");
    check(log(&[("pending>No", "pending>Perhaps")])).expect(2, "line 34: ecc_errors/tpc_repair_pending is \"Perhaps\"");
    check(log(&[]).replace("gpus>2<", "gpus>8<")).expect(2, "covers 2 of the node's 8 GPUs");
    check("<nvidia_smi_log><gpu><uuid>a</uuid></gpu></nvidia_smi_log>").expect(2, "could not be checked for faults");
    check("<nvidia_smi_log></nvidia_smi_log>").expect(2, "lists no GPU");
    check(&log(&[])[..2000]).expect(2, "it was cut short");
    check(log(&[]).repeat(2)).expect(2, "more than one output");
    check(log(&[("</pci>", "")])).expect(2, "XML is damaged");
    check("\n==============NVSMI LOG==============\n").expect(2, "save nvidia-smi -q -x instead");
    check("Failed to initialize NVML: Driver/library version mismatch\n").expect(2, "version mismatch");
}

#[test]
fn a_card_that_nvidia_smi_cannot_reach_fails() {
    let line = "Unable to determine the device handle for GPU2: 0000:12:00.0: Unknown Error\n";
    check(line).expect(1, "0000:12:00.0");
    check(line.to_owned() + &log(&[])).expect(1, "Fail (MissingGpus)").expect(1, "numbered by their place");
}

#[test]
fn it_reads_alike_as_people_save_it() {
    let clean = log(&[]);
    let stamped: String = clean.lines().map(|line| format!("2026-01-01T00:00:00Z {line}\n")).collect();
    for saved in
        [format!("$ nvidia-smi -q -x\n{clean}$ "), clean.replace('\n', "\r\n"), format!("\u{feff}{clean}"), stamped]
    {
        check(saved).expect(0, "Pass (PassedWithoutSpeed)");
    }
    check(log(&[(">Not Active<", ">Active<")])).expect(0, "serial 771) is under power brake");
}

#[test]
fn the_manifest_and_the_other_nodes_apply() {
    let folder = Folder::new();
    let under = |spec: &str| folder.write("a", log(&[])).write("run.yaml", manifest(spec)).run("check a -f run.yaml");
    under("hardware: {linkWidth: 16}").expect(1, "has 8 PCIe lanes, and hardware.linkWidth is 16");
    under("gpus: {expected: 4}").expect(1, "MissingGpus");
    under("suite: Quick").expect(2, "lacks gemm");
    folder.write("b", log(&[])).write("c", log(&[]).replace(">8x<", ">4x<"));
    folder
        .run("check a b c")
        .expect(1, "c: GPU 0 (00000000:10:00.0, serial 770) has 4 PCIe lanes, and its like on other nodes has 8");
}
