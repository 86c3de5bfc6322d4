//! Made-up NodeVerdicts of a fleet that has been measured every night for a month, for pictures and benchmarks.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

const NIGHTS: usize = 32;
/// The night from which the slow nodes are slow.
const UPGRADE: usize = 22;
const METRICS: [(&str, &str, &str, f64); 4] = [
    ("gemm", "throughput", "TFLOP/s", 700.0),
    ("memory", "bandwidth", "GB/s", 3000.0),
    ("transfer", "bandwidth", "GB/s", 55.0),
    ("peer", "bandwidth", "GB/s", 370.0),
];

/// The record of the node with this number. One in a hundred has a slow GPU 3, the nodes 400 to 415 are slow
/// throughout, and one in 250 gave a wrong result.
pub fn record(number: usize, name: &str, uid: &str, now: Timestamp) -> Value {
    let night = |night: usize| now - SignedDuration::from_hours(24 * (NIGHTS - night) as i64 - 12);
    let has_slow_gpu = number % 100 == 7;
    let share = |gpu: usize| match number {
        400..416 => 0.93,
        _ if has_slow_gpu && gpu == 3 => 0.84,
        _ => 1.0,
    };
    let card = |gpu: usize| {
        json!({
            "index": gpu, "uuid": format!("GPU-{number:08x}-0000-4000-8000-{gpu:012x}"), "model": "NVIDIA H100 80GB HBM3",
            "pciAddress": format!("00000000:{:02X}:00.0", 0x1a + gpu), "serial": format!("165{number:07}{gpu:03}"),
            "vbios": "96.00.74.00.0D", "powerLimitWatts": 700,
        })
    };
    let failure = match number % 250 {
        _ if has_slow_gpu => Some(("Outlier", 3, "gemm throughput GPU 3 is 16% worse than the median of its peers.")),
        42 => Some(("WrongResult", 5, "gemm computed a wrong result on GPU 5.")),
        _ => None,
    };
    let outcome = |has_failed: bool| match failure.filter(|_| has_failed) {
        Some((reason, _, message)) => json!({"verdict": "Fail", "reason": reason, "message": message}),
        None => json!({"verdict": "Pass", "reason": "Passed", "message": "no regression"}),
    };
    let measurement = |at: usize| {
        let values = METRICS.iter().enumerate().map(|(metric, (name, .., usual))| {
            let value = |gpu: usize| {
                let noise = ((number * 31 + gpu * 17 + at * 7 + metric * 3).pow(2) % 101) as f64 / 5000.0 - 0.01;
                let share = if metric == 0 && at >= UPGRADE { share(gpu) } else { 1.0 };
                (usual * (share + noise) * 10.0).round() / 10.0
            };
            (name.to_string(), (0..8).map(value).collect())
        });
        let outcome = outcome(at >= UPGRADE);
        json!({
            "at": night(at), "run": format!("nightly-{}", night(at).as_second() / 60), "verdict": outcome["verdict"],
            "reason": outcome["reason"], "values": values.collect::<Map<String, Value>>(),
        })
    };
    let metrics = METRICS.map(|(name, metric, unit, _)| {
        let metric = json!({"name": metric, "unit": unit, "better": "Higher"});
        json!({"name": name, "metric": metric, "work": name, "perGpu": true, "siblingsAgree": name == "gemm"})
    });
    let event = |at: usize, kind: &str, message: &str| json!({"at": night(at), "kind": kind, "message": message});
    let mut events = vec![
        event(9, "Rebooted", "the node rebooted"),
        event(UPGRADE, "DriverChanged", "the driver changed from 575.57.08 to 580.95.05"),
        event(UPGRADE, "Rebooted", "the node rebooted"),
    ];
    events.extend(failure.map(|(reason, _, message)| event(UPGRADE, "Failed", &format!("{reason}: {message}"))));
    let origin = json!({"namespace": "platform", "run": "nightly", "report": "nightly", "at": night(NIGHTS - 1)});
    let failures = failure.map(|(_, gpu, _)| {
        json!({"origin": origin, "since": night(UPGRADE), "repeats": 9, "outcome": outcome(true), "gpus": 8, "cards": [card(gpu)]})
    });
    json!({
        "apiVersion": "gpuassay.dev/v1alpha1", "kind": "NodeVerdict", "metadata": {"name": name},
        "nodeUid": uid, "outcome": outcome(true), "latest": origin, "failures": Vec::from_iter(failures),
        "machine": {"driverVersion": "580.95.05", "cards": (0..8).map(card).collect::<Value>()},
        "history": {"metrics": metrics, "measurements": (0..NIGHTS).map(measurement).collect::<Value>(), "events": events},
    })
}
