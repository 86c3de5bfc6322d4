//! The hardware policy, from NVML to the verdict.

use assay_crds::outcome::{Reason, Verdict::*};
use assay_report::{
    Report,
    hardware::{Admission, Validity},
};
use serde_json::{Value, json};

use crate::machine::*;

fn under(settings: &str, benchmarks: Value, policy: Value) -> Report {
    Machine::with(settings).measure(&plan(benchmarks, json!({"hardware": policy})))
}

fn memory(settings: &str) -> Report {
    measure(settings, json!(["memory"]))
}

#[test]
fn throttling_mid_run_gives_no_verdict_on_every_numbering_of_the_counters() {
    for (driver, reason, words) in [
        ("575.57.08", "power_brake", "1650001) was under power brake for "),
        ("580.65.06", "hardware_thermal", "1650001) was under hardware thermal slowdown for "),
        ("580.95.05", "software_thermal", "1650001) was under software thermal slowdown for "),
        ("570.86.15", "software_thermal", "1650001) was under software thermal slowdown for at least "),
    ] {
        let report = memory(&format!("driver={driver},gpu1.throttle={reason},gpu1.counter_only=1"));
        assert_judged(&report, NoVerdict, Reason::Throttled, words);
    }
}

#[test]
fn throttling_fails_a_burn_in_and_cannot_spoil_correctness() {
    let report = under("gpu0.throttle=power_brake", json!(["memory", "numerics"]), json!({"failOnThrottle": true}));
    assert_judged(&report, Fail, Reason::Throttled, "GPU 0");
    assert_eq!(result(&report, "numerics").validity, Validity::NotApplicable);
}

#[test]
fn a_counter_that_cannot_be_read_is_never_valid() {
    for counter in ["software_thermal", "hardware_thermal", "power_brake"] {
        assert_judged(
            &memory(&format!("gpus=1,gpu0.unreadable={counter}")),
            NoVerdict,
            Reason::ThrottlingUnknown,
            "could not be read",
        );
    }
}

#[test]
fn driver_570_is_sampled() {
    let report = memory("driver=570.86.15");
    assert_eq!(report.results[0].validity, Validity::Sampled);
    assert_passes(&report);
    let strict = under("driver=570.86.15", json!(["memory"]), json!({"requireCounters": true}));
    assert_judged(&strict, NoVerdict, Reason::ThrottlingUnknown, "575");
    assert_judged(&memory("driver=570.86.15,gpu0.throttle=power_brake"), NoVerdict, Reason::Throttled, "polls");
}

#[test]
fn each_reason_that_is_active_at_the_start_refuses() {
    for reason in ["software_thermal", "hardware_thermal", "power_brake"] {
        let report = memory(&format!("gpus=1,gpu0.throttle={reason},gpu0.from_start=1"));
        assert_judged(&report, NoVerdict, Reason::HardwareRefused, &reason.replace('_', " "));
    }
}

#[test]
fn power_capping_is_recorded_and_harmless() {
    let report = memory("gpu0.throttle=power_cap");
    assert_passes(&report);
    let record = report.hardware.unwrap();
    assert!(record.after.gpus[0].slowed_ns.power_cap > record.before.gpus[0].slowed_ns.power_cap);
}

#[test]
fn a_foreign_process_refuses_speed_but_not_correctness() {
    let machine = Machine::with("gpu1.foreign_process=1");
    let report = machine.measure(&plan(json!(["memory"]), json!({})));
    assert_judged(&report, NoVerdict, Reason::HardwareRefused, "1650001) is in use by 1 other process");
    assert!(!machine.gpu_was_used(0) && !machine.gpu_was_used(1));
    assert_passes(&machine.measure(&plan(json!(["numerics"]), json!({}))));
    assert_passes(&machine.measure(&plan(json!(["memory"]), json!({"hardware": {"maxForeignProcesses": 1}}))));
    assert_judged(&memory("gpu0.mps_client=1"), NoVerdict, Reason::HardwareRefused, "1650000) is in use");
}

#[test]
fn a_suppressed_refusal_is_reported_and_the_check_afterwards_stands() {
    let braked = "gpu0.throttle=power_brake,gpu0.from_start=1";
    assert_judged(&memory(braked), NoVerdict, Reason::HardwareRefused, "1650000) is under power brake");
    let report = under(braked, json!(["memory"]), json!({"suppressRefusal": true}));
    assert_warns(&report, "suppressRefusal");
    assert_judged(&report, NoVerdict, Reason::Throttled, "power brake");
}

#[test]
fn doubts_warn_and_do_not_refuse() {
    let report = memory("gpu0.hot=1,gpu0.late_process=1,gpu1.hidden_process=1,gpu1.throttle=unexplained");
    assert_passes(&report);
    for words in [
        "1650000) is at 91 °C",
        "began to use GPU 0",
        "1650001) has 500 MiB in use",
        "1650001) shows a hardware slowdown",
    ] {
        assert_warns(&report, words);
    }
    assert_eq!(report.hardware.unwrap().admission, Admission::Warn);
    let gated = under("gpu0.hot=1", json!(["memory"]), json!({"temperatureGate": true}));
    assert_judged(&gated, NoVerdict, Reason::HardwareRefused, "over its ceiling of 87 °C");
}

#[test]
fn a_link_fails_against_its_sibling_or_a_declared_one_and_not_against_its_maximum() {
    let transfer = |settings: &str, policy: Value| under(settings, json!(["transfer"]), policy);
    assert_judged(&transfer("gpu1.width=8", json!({})), Fail, Reason::LinkDegraded, "1650001) has 8 PCIe lanes");
    assert_judged(&transfer("gpu0.generation=3", json!({})), Fail, Reason::LinkDegraded, "1650000) has PCIe Gen3");
    assert_judged(&transfer("gpu1.flapping_link=1", json!({})), Fail, Reason::LinkDegraded, "has 8 PCIe lanes");
    assert_judged(&transfer("width=8", json!({"linkWidth": 16})), Fail, Reason::LinkDegraded, "linkWidth is 16");
    assert_passes(&transfer("gpu1.width=8", json!({"linkWidth": 8})));
    assert_passes(&transfer("gpu1.width=8,gpu1.c2c=1", json!({})));
    let built_so = transfer("width=8", json!({}));
    assert_passes(&built_so);
    assert_warns(&built_so, "Gen5 x8 of Gen5 x16");
}

#[test]
fn counters_that_are_not_supported_or_not_permitted_are_sampled() {
    for settings in ["us_of_software_thermal=N/A", "us_of_power_brake=denied"] {
        let report = memory(settings);
        assert_eq!(report.results[0].validity, Validity::Sampled);
        assert_passes(&report);
    }
}

#[test]
fn software_thermal_time_fails_only_a_card_near_one_of_its_limits() {
    let burn_in = |settings: &str| {
        let counting = format!("gpus=1,throttle=software_thermal,counter_only=1,{settings}");
        under(&counting, json!(["memory"]), json!({"failOnThrottle": true}))
    };
    let cold = burn_in("throttle_percent=0.2");
    assert_passes(&cold);
    assert_eq!(cold.results[0].validity, Validity::Sampled);
    assert_judged(&burn_in(""), NoVerdict, Reason::Throttled, "though it stayed 46 °C under its limit");
    for hot in ["celsius=80", "memory_ceiling=95,memory_celsius=90", "ceiling=N/A,margin=3"] {
        assert_judged(&burn_in(&format!("throttle_percent=0.2,{hot}")), Fail, Reason::Throttled, "software thermal");
    }
}

#[test]
fn the_fabric_is_read_from_each_version_of_its_struct() {
    let on = |settings: &str| measure(&format!("gpus=1,fabric=Completed,{settings}"), json!(["memory"]));
    for settings in [
        "fabric_health=unhealthy",
        "fabric_health=misconfigured",
        "driver=570.86.15,fabric_health=degraded",
        "driver=535.183.01,fabric=Not Started",
        "fabric_status=999",
    ] {
        assert_judged(&on(settings), Fail, Reason::NvLinkFabricUnhealthy, "NVLink fabric");
    }
    assert_judged(&on("fabric=In Progress"), NoVerdict, Reason::HardwareRefused, "nvidia-fabricmanager");
    assert_warns(&on("fabric_health=recovering"), "recovering");
    assert_passes(&on("fabric_status=3"));
}

#[test]
fn an_xid_of_a_program_only_warns_and_a_fatal_one_outlasts_the_card() {
    let report = memory("gpu0.xid=31");
    assert_passes(&report);
    assert_warns(&report, "Xid 31, which a program causes");
    assert_judged(&memory("gpu1.xid=120,gpu1.mute=1"), Fail, Reason::FatalXid, "1650001) raised Xid 120");
}

#[test]
fn the_record_has_what_was_seen_under_load() {
    let record = memory("gpus=1,loaded_watts=640,loaded_mhz=1700").hardware.unwrap();
    let load = record.after.gpus[0].under_load.unwrap();
    assert_eq!((load.celsius, load.watts, load.clock_mhz), (Some(41), Some(640), Some(1700)));
}

#[test]
fn a_link_that_was_never_under_load_is_warned_of() {
    assert_warns(&memory("gpu0.c2c=1"), "the PCIe link was not seen under load on GPU 1;");
}

#[test]
fn faults_of_memory_fail() {
    let numerics = |settings: &str| measure(settings, json!(["numerics"]));
    assert_judged(&numerics("gpu1.ecc_error=1"), Fail, Reason::EccErrors, "GPU 1");
    assert_judged(&numerics("gpu0.remap_pending=1"), Fail, Reason::RowRemap, "awaits remapping");
    assert_judged(&numerics("gpu0.remap_failed=1"), Fail, Reason::RowRemap, "Replace it");
    for key in ["tpc_repair", "unrepairable", "sram_limit_passed"] {
        assert_judged(&numerics(&format!("gpu1.{key}=1")), Fail, Reason::MemoryRepair, "GPU 1");
    }
    assert_judged(
        &numerics("recovery_action=N/A,gpu1.drain_and_reset=1"),
        Fail,
        Reason::RecoveryNeeded,
        "Drain the node",
    );
}

#[test]
fn right_answers_do_not_pass_a_gpu_that_stopped_answering() {
    let report = measure("gpu1.mute=1", json!(["numerics"]));
    assert_judged(&report, NoVerdict, Reason::DeviceError, "1650001) could not be checked for faults");
    assert_eq!(report.problem, None);
}

#[test]
fn a_missing_gpu_fails_and_the_cpu_does_not_hide_it() {
    let given_three = plan(json!(["numerics"]), json!({"allocation": {"count": 3}, "backendPolicy": "AllowFallback"}));
    for (settings, words) in [("gpus=2", "sees 2"), ("gpus=3,gpu1.absent=1", "sees 2"), ("gpus=0", "sees 0")] {
        assert_judged(&Machine::with(settings).measure(&given_three), Fail, Reason::MissingGpus, words);
    }
    assert_judged(&measure("gpu0.absent=1", json!(["numerics"])), Fail, Reason::MissingGpus, "GPU 0 cannot be reached");
}

#[test]
fn the_cpu_never_stands_in_for_a_gpu_that_was_given() {
    let given = json!({"allocation": {"count": 1, "sharing": "TimeSlicing"}, "backendPolicy": "AllowFallback"});
    let on = |machine: Machine| machine.measure(&plan(json!(["numerics"]), given.clone()));
    assert_judged(&on(Machine::with("gpus=0")), NoVerdict, Reason::NoDevice, "shows no GPU");
    assert_judged(&on(Machine::with("nvml_init_error=9")), NoVerdict, Reason::NoDevice, "module is not loaded");
    assert_judged(&on(Machine::with("").without("libnvidia-ml.so.1")), NoVerdict, Reason::NoDevice, "no NVIDIA driver");
}

#[test]
fn a_card_far_below_its_own_bandwidth_is_below_the_floor() {
    assert_judged(&memory("memory_mhz=2619,memory_bus_bits=5120"), Fail, Reason::BelowFloor, "1844 GB/s");
}

#[test]
fn a_time_sliced_gpu_is_left_alone() {
    // Four replicas of one card, on a node without the labels that would say so.
    let machine = Machine::with("gpus=1");
    let mut step = machine.step_command(&plan(json!(["memoryTest"]), json!({"allocation": {"count": 4}})));
    let report = machine.open(step.env("NVIDIA_VISIBLE_DEVICES", "GPU-f00d0000-0000-4000-8000-000000000000"));
    assert_judged(&report, NoVerdict, Reason::SharedGpu, "shares of the same cards");

    let shared = json!({"allocation": {"count": 1, "sharing": "TimeSlicing"}});
    assert!(machine.measure(&plan(json!(["memoryTest"]), shared.clone())).results[0].measured.not_applicable.is_some());
    assert!(!machine.gpu_was_used(0));
    let beside_a_neighbour = Machine::with("gpus=1,gpu0.foreign_process=1").measure(&plan(json!(["memory"]), shared));
    assert_judged(&beside_a_neighbour, NoVerdict, Reason::NothingJudged, "");
}

#[test]
fn gpus_that_were_not_given_are_not_touched() {
    let machine = Machine::with("");
    let given = |count: u16, policy: &str| {
        machine.measure(&plan(json!(["numerics"]), json!({"allocation": {"count": count}, "backendPolicy": policy})))
    };
    assert_judged(&given(0, "RequireDevice"), NoVerdict, Reason::NoDevice, "given no GPU");
    assert_judged(&given(0, "AllowFallback"), Pass, Reason::PassedOnFallback, "");
    assert_judged(&given(1, "AllowFallback"), NoVerdict, Reason::SharedGpu, "given 1 GPU and sees 2");
    assert!(!machine.gpu_was_used(0) && !machine.gpu_was_used(1));
}

#[test]
fn a_command_needs_only_nvml_and_is_watched_like_a_built_in() {
    let command = |script: &str| {
        let args = ["/bin/sh", "-c", &format!(r#"{script}; echo '{{"metrics": {{"speed": 5}}}}'"#)];
        let metrics = json!([{"name": "speed", "better": "Higher"}]);
        json!([{"name": "own", "command": {"image": "any", "args": args, "format": "Json", "metrics": metrics}}])
    };
    let machine = Machine::with("gpu0.throttle=power_brake").without("libcuda.so.1");
    let validity = |script: &str| machine.measure(&plan(command(script), json!({}))).results[0].validity;
    assert_eq!(validity("true"), Validity::Valid);
    assert_eq!(validity(r#": > "$TMPDIR/stand-in-gpu0.used""#), Validity::Invalid);
    assert_judged(&measure("gpu0.foreign_process=1", command("true")), NoVerdict, Reason::HardwareRefused, "GPU 0");
}

#[test]
fn a_gpu_that_stays_busy_with_no_visible_process_is_refused() {
    assert_warns(&memory("gpu1.busy=1"), "reads 100% busy with 0 MiB in use");
    assert_passes(&memory("gpu1.busy=1"));
    assert_judged(
        &memory("gpu1.busy=1,gpu1.hidden_process=1"),
        NoVerdict,
        Reason::HardwareRefused,
        "1650001) is 100% busy",
    );
    assert_eq!(memory("gpu1.was_busy=1").hardware.unwrap().admission, Admission::Proceed);
}

#[test]
fn a_floor_that_is_missed_beside_a_neighbour_neither_fails_nor_passes() {
    let slow = "memory_mhz=2619,memory_bus_bits=5120";
    for neighbour in ["hidden_process", "foreign_process", "late_process"] {
        let settings = format!("{slow},gpus=1,gpu0.{neighbour}=1");
        let report = under(&settings, json!(["memory"]), json!({"maxForeignProcesses": 1}));
        assert_judged(&report, NoVerdict, Reason::HardwareRefused, "others used the GPU");
    }
    assert_judged(&memory(&format!("{slow},gpu0.hidden_process=1")), Fail, Reason::BelowFloor, "GPU 1");
}

#[test]
fn a_pause_in_polling_is_not_sampled() {
    let report = memory("driver=570.86.15,gpus=1,gpu0.stall=1");
    assert_judged(&report, NoVerdict, Reason::ThrottlingUnknown, "polling paused");
}

#[test]
fn a_card_whose_slices_cannot_be_measured_is_named() {
    assert_warns(&memory("gpu1.empty_mig=1"), "GPU 1 is in MIG mode with no visible instance");
    assert_judged(&memory("gpus=1,gpu0.empty_mig=1"), NoVerdict, Reason::NoDevice, "GPU 0 is in MIG mode");
    assert_judged(&memory("slices=1,gpu1.broken_mig=1"), Fail, Reason::MissingGpus, "GPU 1 cannot be reached");
}

#[test]
fn a_check_that_lacks_its_maximum_is_warned_of() {
    let report = memory("memory_mhz=0,gpu0.c2c=1,gpu1.no_max_link=1");
    assert_judged(&report, NoVerdict, Reason::NothingJudged, "memory: speed was recorded");
    assert_warns(&report, "GPU 1 does not give its maximum PCIe link (not supported)");
    assert_eq!(report.warnings.len(), 1);
}
