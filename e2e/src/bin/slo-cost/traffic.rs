//! Thirty days of a vLLM service's request counters, with the true count beside them.
//!
//! Traffic is ten times higher by day than by night. A few requests always fail, and some pods have an incident at
//! peak, which a mean of ratios would underrate. Pods restart, and an error counter exists only from its first error.
//! One night all pods are down for 20 minutes, and the requests of that time count as failed.

use std::{f64::consts::TAU, io::Write, ops::Range};

use anyhow::Result;

const PODS: i64 = 20;
const KINDS: [(&str, &str); 5] = [
    ("chat/completions", "5xx"),
    ("chat/completions", "2xx"),
    ("chat/completions", "4xx"),
    ("completions", "2xx"),
    ("embeddings", "2xx"),
];
pub const SERIES: usize = PODS as usize * KINDS.len();
pub const REQUESTS: &str = "http_requests_total";
const OUTAGE: Range<i64> = 20 * DAY..20 * DAY + 1200;
const SCRAPE_INTERVAL: usize = 30;
const DAY: i64 = 86_400;

#[derive(Default)]
pub struct Truth {
    pub failed: u64,
    pub total: u64,
}

/// Writes OpenMetrics from `start` to `end`, and counts the requests after `window_start`.
pub fn write(file: &mut dyn Write, start: i64, window_start: i64, end: i64) -> Result<Truth> {
    let mut truth = Truth::default();
    for (pod, (handler, status)) in (0..PODS).flat_map(|pod| KINDS.map(|kind| (pod, kind))) {
        let series =
            format!(r#"{REQUESTS}{{namespace="tenant",pod="{pod}",handler="/v1/{handler}",status="{status}"}}"#);
        let (failing, mut counter, mut fraction) = (status == "5xx", 0, 0.0);
        for time in (start + pod..=end).step_by(SCRAPE_INTERVAL) {
            let age = time - start;
            if (age - pod) % (7 * DAY) == pod * 8 * 3600 {
                counter = 0;
            }
            fraction += requests_per_scrape(age) * if failing { failure_share(pod, age) } else { 1.0 / 3.0 };
            let new = fraction as u64;
            (counter, fraction) = (counter + new, fraction.fract());
            let is_down = OUTAGE.contains(&age);
            // A client's mistake is no event.
            if time > window_start && status != "4xx" {
                truth.total += new;
                truth.failed += if failing || is_down { new } else { 0 };
            }
            if is_down {
                counter = 0;
            } else if counter > 0 || !failing {
                writeln!(file, "{series} {counter} {time}")?;
            }
        }
    }
    (0..PODS).try_for_each(|pod| write_others(file, pod, start, end))?;
    Ok(truth)
}

/// What else the rules read of a pod. The engine's series are there for their cost, and so only at the end.
fn write_others(file: &mut dyn Write, pod: i64, start: i64, end: i64) -> Result<()> {
    let labels = format!(r#"{{namespace="tenant",pod="{pod}"}}"#);
    let scrapes = (start + pod..=end).step_by(SCRAPE_INTERVAL);
    for time in scrapes.clone() {
        writeln!(file, "up{labels} {} {time}", u8::from(!OUTAGE.contains(&(time - start))))?;
    }
    for name in ["num_requests_waiting", "num_requests_running", "prompt_tokens_total", "generation_tokens_total"] {
        for time in scrapes.clone().filter(|time| end - time < 3600) {
            writeln!(file, "vllm:{name}{labels} {} {time}", if name.ends_with("total") { time - start } else { 4 })?;
        }
    }
    Ok(())
}

fn requests_per_scrape(age: i64) -> f64 {
    165.0 - 135.0 * (TAU * (age % DAY) as f64 / DAY as f64).cos()
}

fn failure_share(pod: i64, age: i64) -> f64 {
    let incident = age / DAY % 10 == pod % 5 && (DAY / 2..DAY / 2 + 900).contains(&(age % DAY));
    if incident { 0.15 } else { 0.000_25 }
}
