//! Recorded machines with no settings: each passes as it is, and fails with each fault planted in it.

use std::{fs, process::Command, sync::LazyLock, thread};

use assay_crds::{
    criteria::Criteria,
    outcome::{Outcome, Reason, Verdict},
};
use assay_e2e::{binary, stand_in::Recording};
use assay_report::{Report, plan::Suite};
use assay_verdict::{PeerGroups, judge_node};
use serde_json::{Value, json};

use crate::machine::{Machine, plan};

static RECORDINGS: LazyLock<Vec<Recording>> = LazyLock::new(|| Recording::all().unwrap());

/// Sampling is kept short, since the speeds are the recording's however long it lasts.
fn replay(recording: &Recording, planted: &str, benchmarks: Value, suite: Option<Suite>) -> Report {
    let changes = json!({"allocation": {"count": recording.gpus()}, "sampling": {"repeats": 1, "warmup": "0s"}});
    Machine::with(&format!("{},{planted}", recording.settings())).measure(&plan(benchmarks, changes).with_suite(suite))
}

/// A replay mostly waits for its pace, so several go at once.
fn on_each<T: Send>(recordings: &[Recording], work: impl Fn(&Recording) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let shares = recordings.chunks(recordings.len().div_ceil(8));
        let threads: Vec<_> = shares.map(|share| scope.spawn(|| share.iter().map(&work).collect::<Vec<T>>())).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

/// Each node's verdict in a run with no criteria, as the operator comes to it.
fn verdicts(reports: &[&Report]) -> Vec<Outcome> {
    let criteria: Criteria = serde_json::from_value(json!({})).unwrap();
    let mut peers = PeerGroups::default();
    reports.iter().enumerate().for_each(|(node, report)| peers.add(&node.to_string(), [*report]));
    let standings = peers.standings(&criteria.outliers);
    let each = reports.iter().enumerate().map(|(node, report)| {
        let mut own = judge_node(&criteria, [*report]);
        standings.get(&node.to_string()).into_iter().for_each(|it| it.apply(&mut own.outcome, &mut own.figures));
        own.outcome
    });
    each.collect()
}

/// By index, address, and serial where the recording has one.
#[track_caller]
fn assert_names_last_gpu(recording: &Recording, outcome: &Outcome, verdict: Verdict, reason: Reason) {
    let gpu = recording.gpus() - 1;
    let serial = recording.value(gpu, "serial").map(|serial| format!("serial {serial})")).unwrap_or_default();
    let name = format!("GPU {gpu} ({}, {serial}", recording.value(gpu, "pci_address").unwrap());
    let is_right = (outcome.verdict, outcome.reason) == (verdict, reason) && outcome.message.contains(&name);
    assert!(is_right, "{}: wanted {reason} of {name}, and got {outcome:?}", recording.name());
}

/// `fault` gives the settings of the last GPU, or nothing for a machine that cannot have it.
#[track_caller]
fn assert_each_fails(benchmark: &str, reason: Reason, fault: impl Fn(&Recording, usize) -> Option<String> + Sync) {
    let is_planted = on_each(&RECORDINGS, |recording| {
        let gpu = recording.gpus() - 1;
        let Some(settings) = fault(recording, gpu) else { return false };
        let planted: Vec<String> = settings.split(',').map(|setting| format!("gpu{gpu}.{setting}")).collect();
        let report = replay(recording, &planted.join(","), json!([benchmark]), None);
        assert_names_last_gpu(recording, &verdicts(&[&report])[0], Verdict::Fail, reason);
        true
    });
    assert!(is_planted.contains(&true), "no recording can have {reason}");
}

fn scaled(recording: &Recording, gpu: usize, key: &str, factor: f64) -> Option<String> {
    Some(format!("{key}={}", factor * recording.value(gpu, key)?.parse::<f64>().unwrap()))
}

#[test]
fn every_machine_passes_alone_and_among_the_others() {
    let reports = on_each(&RECORDINGS, |it| replay(it, "", json!(["peer"]), Some(Suite::Quick)));
    let together = verdicts(&reports.iter().collect::<Vec<&Report>>());
    for ((recording, report), among_others) in RECORDINGS.iter().zip(&reports).zip(together) {
        for outcome in [verdicts(&[report]).remove(0), among_others] {
            assert_eq!(outcome.reason, Reason::Passed, "{}: {}", recording.name(), outcome.message);
        }
        let last = report.environment.gpus.last().unwrap();
        let recorded = |key: &str| recording.value(last.index.into(), key);
        assert_eq!(
            [last.vbios.as_deref(), last.board_part_number.as_deref()],
            ["vbios", "board_part_number"].map(recorded).map(|it| it.filter(|it| it.contains(|c| c != '0')))
        );
        let upload = report.results[2].measured.series[0].points[0].samples[0].get();
        let wanted: f64 = recording.value(0, "speed.upload").unwrap().parse().unwrap();
        assert!((upload / wanted - 1.0).abs() < 0.001, "{}: {upload} for {wanted}", recording.name());
    }
}

#[test]
fn a_fault_from_before_the_run_fails() {
    for (key, value, reason) in [
        ("ecc_errors", "1", Reason::EccErrors),
        ("recovery_action", "2", Reason::RecoveryNeeded),
        ("reset_required", "1", Reason::RecoveryNeeded),
        ("remap_pending", "1", Reason::RowRemap),
        ("retirement_pending", "1", Reason::MemoryRepair),
        ("channel_repair", "1", Reason::MemoryRepair),
        ("fabric", "Not Started", Reason::NvLinkFabricUnhealthy),
    ] {
        let is_read = |recording: &Recording, gpu: usize| match key {
            "reset_required" => true,
            _ => recording.value(gpu, key).is_some(),
        };
        let rest = if key == "reset_required" { ",recovery_action=N/A" } else { "" };
        assert_each_fails("submit", reason, |it, gpu| is_read(it, gpu).then(|| format!("{key}={value}{rest}")));
    }
    assert_each_fails("submit", Reason::NvLinkFabricUnhealthy, |it, gpu| {
        it.value(gpu, "fabric").map(|_| "fabric_health=bad_route".into())
    });
}

#[test]
fn a_fault_during_the_run_fails() {
    let on_card = |it: &Recording, gpu: usize, settings: &str| it.value(gpu, "vgpu").is_none().then(|| settings.into());
    assert_each_fails("submit", Reason::FatalXid, |it, gpu| on_card(it, gpu, "xid=119"));
    assert_each_fails("submit", Reason::PcieReplays, |it, gpu| on_card(it, gpu, "new_replays=500"));
    assert_each_fails("submit", Reason::NvLinkErrors, |it, gpu| {
        it.value(gpu, "nvlinks").map(|_| "new_nvlink_errors=1".into())
    });
}

#[test]
fn a_link_that_is_less_than_its_siblings_fails() {
    let with_siblings = |it: &Recording, key: &str| it.value(0, key).filter(|_| it.gpus() > 1).map(str::to_owned);
    let on_pcie = |it: &Recording| it.value(0, "c2c").is_none().then_some(());
    assert_each_fails("submit", Reason::NvLinkDown, |it, _| {
        with_siblings(it, "nvlinks").map(|_| "nvlinks_down=1".into())
    });
    assert_each_fails("submit", Reason::NvLinkDown, |it, _| {
        with_siblings(it, "nvlinks").map(|all| format!("nvlinks_down={all}"))
    });
    assert_each_fails("transfer", Reason::LinkDegraded, |it, _| {
        on_pcie(it).and(with_siblings(it, "width")).map(|_| "width=4".into())
    });
    assert_each_fails("transfer", Reason::LinkDegraded, |it, _| {
        on_pcie(it).and(with_siblings(it, "generation")).map(|_| "generation=2".into())
    });
}

#[test]
fn a_slow_card_is_below_its_floor() {
    let whole = |it: &Recording, gpu: usize| it.value(gpu, "vgpu").is_none().then_some(());
    assert_each_fails("gemm", Reason::BelowFloor, |it, gpu| whole(it, gpu).and(scaled(it, gpu, "speed.gemm", 0.25)));
    assert_each_fails("memory", Reason::BelowFloor, |it, gpu| whole(it, gpu).and(scaled(it, gpu, "speed.memory", 0.5)));
    let on_pcie = |it: &Recording, gpu: usize| whole(it, gpu).filter(|_| it.value(gpu, "c2c").is_none());
    assert_each_fails("transfer", Reason::BelowFloor, |it, gpu| {
        on_pcie(it, gpu).and(scaled(it, gpu, "speed.upload", 0.15))
    });
}

#[test]
fn a_gpu_that_is_slow_to_every_peer_fails() {
    let slowed = |it: &Recording, gpu: usize| {
        let each = (0..gpu).map(|peer| scaled(it, gpu, &format!("speed.to{peer}"), 0.4).unwrap());
        each.collect::<Vec<String>>().join(",")
    };
    let has_links = |it: &Recording| it.value(0, "nvlinks").is_some();
    assert_each_fails("peer", Reason::BelowFloor, |it, gpu| (gpu > 0 && has_links(it)).then(|| slowed(it, gpu)));
    assert_each_fails("peer", Reason::Outlier, |it, gpu| (gpu > 1 && !has_links(it)).then(|| slowed(it, gpu)));
}

#[test]
fn a_node_that_is_unlike_its_peers_throughout_does_not_pass() {
    let recording = Recording::real_or_example("gcp-a3-highgpu-8g", "nvswitch").unwrap();
    let healthy = replay(&recording, "", json!(["gemm", "transfer"]), None);
    let among_healthy = |settings: &str| {
        let each = (0..recording.gpus()).flat_map(|gpu| settings.split(',').map(move |it| format!("gpu{gpu}.{it}")));
        let odd = replay(&recording, &each.collect::<Vec<String>>().join(","), json!(["gemm", "transfer"]), None);
        assert_eq!(verdicts(&[&odd])[0].verdict, Verdict::Pass, "{settings}");
        let mut all = verdicts(&[&healthy, &healthy, &healthy, &odd]);
        assert!(all[..3].iter().all(|outcome| outcome.verdict == Verdict::Pass), "{all:?}");
        let last = all.remove(3);
        let blamed = if last.reason == Reason::Outlier { "No one card stands out" } else { ", serial " };
        assert!(last.message.contains(blamed), "{last:?}");
        last.reason
    };
    assert_eq!(among_healthy("nvlinks_down=4"), Reason::NvLinkDown);
    assert_eq!(among_healthy("width=8"), Reason::LinkDegraded);
    assert_eq!(among_healthy("speed.gemm=552"), Reason::Outlier);
    assert_eq!(among_healthy("speed.gemm=552,power_limit=450"), Reason::PowerLimited);
}

fn check(recording: &Recording, file: &str, change: impl FnOnce(String) -> String) -> (Option<i32>, Outcome) {
    let machine = Machine::with("");
    fs::write(machine.path(file), change(fs::read_to_string(recording.folder.join(file)).unwrap())).unwrap();
    let mut command = machine.command(binary("kubectl-assay").unwrap());
    let output = command.args(["check", "-o", "json"]).arg(machine.path(file)).output().unwrap();
    let results: Value = serde_json::from_slice(&output.stdout).unwrap();
    (output.status.code(), serde_json::from_value(results["nodes"][0].clone()).unwrap())
}

#[test]
fn no_saved_output_of_a_healthy_machine_fails() {
    for recording in RECORDINGS.iter() {
        let (code, outcome) = check(recording, "nvidia-smi.xml", |xml| xml);
        assert_eq!((code, outcome.reason), (Some(0), Reason::PassedWithoutSpeed), "{}: {outcome:?}", recording.name());
        if recording.folder.join("nvbandwidth.json").exists() {
            let wanted = if recording.gpus() < 4 { Reason::NothingJudged } else { Reason::Passed };
            let (_, outcome) = check(recording, "nvbandwidth.json", |json| json);
            assert_eq!(outcome.reason, wanted, "{}: {outcome:?}", recording.name());
        }
    }
}

#[test]
fn no_saved_output_fails_among_those_of_other_machines() {
    for file in ["nvidia-smi.xml", "nvbandwidth.json"] {
        let files = RECORDINGS.iter().map(|it| it.folder.join(file)).filter(|path| path.exists());
        let output = Command::new(binary("kubectl-assay").unwrap()).arg("check").args(files).output().unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        assert!(said.starts_with("Pass") || said.starts_with("NoVerdict"), "{said}");
    }
}

#[test]
fn a_fault_that_is_planted_in_nvidia_smis_output_fails() {
    for (healthy, faulty, reason) in [
        ("<dram_uncorrectable>0</dram_uncorrectable>", "<dram_uncorrectable>2</dram_uncorrectable>", Reason::EccErrors),
        ("<gpu_recovery_action>None", "<gpu_recovery_action>Drain and Reset", Reason::RecoveryNeeded),
        ("<remapped_row_pending>No", "<remapped_row_pending>Yes", Reason::RowRemap),
        ("<pending_retirement>No", "<pending_retirement>Yes", Reason::MemoryRepair),
        ("<channel_repair_pending>No", "<channel_repair_pending>Yes", Reason::MemoryRepair),
        ("<state>Completed", "<state>Not Started", Reason::NvLinkFabricUnhealthy),
        ("<current_link_width>8x", "<current_link_width>4x", Reason::LinkDegraded),
    ] {
        for recording in RECORDINGS.iter().filter(|it| it.gpus() > 1 || reason != Reason::LinkDegraded) {
            let mut is_planted = false;
            let (_, outcome) = check(recording, "nvidia-smi.xml", |xml| {
                let (others, last) = xml.split_at(xml.rfind("<gpu id=").unwrap());
                is_planted = last.contains(healthy);
                others.to_owned() + &last.replacen(healthy, faulty, 1)
            });
            if is_planted {
                assert_names_last_gpu(recording, &outcome, Verdict::Fail, reason);
            }
        }
    }
}
