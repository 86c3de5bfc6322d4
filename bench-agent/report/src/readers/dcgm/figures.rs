//! The numbers that DCGM's tests mention in their notes.

use std::sync::LazyLock;

use regex::Regex;

use super::{super::Findings, shape::TestResult};
use crate::{Better, Dimensions, Metric, Problem};

/// For each of [`metrics`], in their order: the variant if it has one, and the value.
static NOTES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    let direction = "(?<variant>GPU to Host|Host to GPU|bidirectional)";
    let value = r"(?<value>\d+(?:\.\d+)?)";
    [
        format!(r"{direction} bandwidth:\s*{value} GB/s"),
        format!(r"{direction} latency:\s*{value} us"),
        format!(r"approximately {value} gigaflops"),
        format!(r"(?:power average:|average power usage:)\s*{value} ?W"),
    ]
    .map(|text| crate::readers::pattern(&text))
});

pub fn metrics() -> Vec<Metric> {
    vec![
        Metric::new("bandwidth", "GB/s", Better::Higher),
        Metric::new("latency", "us", Better::Lower),
        Metric::new("throughput", "GFLOP/s", Better::Higher),
        Metric::new("power", "W", Better::Higher),
    ]
}

pub fn record(line: usize, result: &TestResult, findings: &mut Findings) -> Result<(), Problem> {
    let [gpu] = result.gpus()[..] else { return Ok(()) };
    for (metric, pattern) in metrics().iter().zip(&*NOTES) {
        for found in result.info.iter().flat_map(|note| pattern.captures_iter(note)) {
            let variant = found.name("variant").map(|direction| direction.as_str().into());
            let dimensions = Dimensions { gpu: Some(gpu), variant, ..Dimensions::default() };
            findings.add(line, metric, dimensions, None, found["value"].parse().unwrap_or(f64::NAN))?;
        }
    }
    Ok(())
}
