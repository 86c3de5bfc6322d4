//! The default floors of whole GPUs. They catch a card at half its speed; budgets and peers catch the rest.

use assay_crds::outcome::{Check, CheckKind, Outcome, Reason};
use assay_report::{
    Backend, Dimensions, Finite, Gpu, Series, Sharing, Statistic,
    plan::{Gemm, GemmType, Kind, Numa, Transfer},
};

use crate::{
    key::check_name,
    limits::{hold, largest},
    validity::ValidResult,
};

const SHARE_OF_RATED: f64 = 0.55;
/// Dense bf16 TFLOP/s, by the exact name that the driver gives: the PCIe and NVL cards of a family are rated lower.
const RATED_GEMM: [(&str, f64); 4] = [
    ("NVIDIA A100-SXM4-80GB", 312.0),
    ("NVIDIA H100 80GB HBM3", 989.0),
    ("NVIDIA H200", 989.0),
    ("NVIDIA B200", 2250.0),
];

/// The check of each series that has a floor and to which no budget gave a minimum, or why its miss decides nothing.
pub fn checks(valid: &ValidResult<'_>, budgeted: &[Check]) -> Vec<Result<Check, Outcome>> {
    let name = valid.benchmark.name.as_str();
    let overridden = |series: &Series| {
        let mut minimums = budgeted.iter().filter(|check| check.min.is_some() && check.benchmark == name);
        minimums.any(|check| check.metric == series.metric.name && check.dimensions == series.dimensions)
    };
    let check = |series: &Series| {
        let bounds = [Some(floor(valid, series)?), None];
        hold(CheckKind::Floor, name, series, largest(series)?, Statistic::Median, bounds)
    };
    let weigh = |check: Check| match check.passed {
        true => Ok(check),
        false => unless_capped(valid, unless_crowded(valid, check)?),
    };
    valid.series.iter().filter(|series| !overridden(series)).filter_map(check).map(weigh).collect()
}

fn gpu<'a>(valid: &ValidResult<'a>, dimensions: &Dimensions) -> Option<&'a Gpu> {
    valid.report.environment.gpus.iter().find(|gpu| Some(gpu.index) == dimensions.gpu)
}

/// The lowest median that a healthy GPU gives for this series, in the series' unit, where one is known.
fn floor(valid: &ValidResult<'_>, series: &Series) -> Option<Finite> {
    let ValidResult { report, benchmark, .. } = valid;
    let gpu = gpu(valid, &series.dimensions)?;
    let is_whole =
        gpu.mig_profile.is_none() && report.plan.allocation.unwrap_or_default().sharing == Sharing::Exclusive;
    if !is_whole || report.backend != Some(Backend::Device) {
        return None;
    }
    let went_remote = series.dimensions.variant.as_ref().is_some_and(|name| name.ends_with(Transfer::MISPLACED_SUFFIX));
    let rated = match &benchmark.kind {
        Kind::Gemm(gemm) => rated_gemm(gpu, gemm)?,
        Kind::Memory {} => gpu.memory_gigabytes_per_second?.get(),
        Kind::Transfer(transfer) if transfer.numa == Numa::Local && !went_remote => {
            report.plan.hardware.expected_link(gpu.max_link?).gigabytes_per_second()?
        }
        _ => return None,
    };
    Finite::new(SHARE_OF_RATED * rated).filter(|floor| *floor > Finite::ZERO).map(|floor| floor.rounded(4))
}

fn rated_gemm(gpu: &Gpu, gemm: &Gemm) -> Option<f64> {
    let is_usual = gemm.dtype == GemmType::Bf16 && gemm.size.is_none_or(|size| size == Gemm::DEFAULT_SIZE);
    RATED_GEMM.into_iter().find(|(model, _)| is_usual && gpu.model == *model).map(|(_, rated)| rated)
}

/// A floor that a GPU missed while others used it says nothing of the GPU.
fn unless_crowded(valid: &ValidResult<'_>, missed: Check) -> Result<Check, Outcome> {
    let is_crowded = valid.report.hardware.as_ref().zip(missed.dimensions.gpu).is_some_and(|(record, gpu)| {
        record.before.gpu(gpu).is_some_and(|state| state.is_in_use())
            || record.after.gpu(gpu).is_some_and(|state| state.processes > Some(0))
    });
    if !is_crowded {
        return Ok(missed);
    }
    let subject = check_name(&missed);
    let message =
        format!("{subject} is below the default floor, but others used the GPU. Measure again when it is idle.");
    Err(Outcome::no_verdict(Reason::HardwareRefused, message))
}

/// The GEMM rating holds at the card's default power limit, and speed falls no faster than a lowered limit does. Only
/// the user knows whether that limit is meant, so a miss that it explains neither fails nor passes.
fn unless_capped(valid: &ValidResult<'_>, missed: Check) -> Result<Check, Outcome> {
    let gpu = gpu(valid, &missed.dimensions).filter(|_| matches!(valid.benchmark.kind, Kind::Gemm(_)));
    let limits = gpu.and_then(|gpu| gpu.power_limit_watts.zip(gpu.default_power_limit_watts));
    let (Some((limit, default)), Some(floor)) = (limits.filter(|(limit, default)| limit < default), missed.min) else {
        return Ok(missed);
    };
    let lowered = Finite::new(floor.get() * limit.get() / default.get()).map(|lowered| lowered.rounded(4));
    if Some(missed.observed) < lowered {
        return Ok(Check { min: lowered, ..missed });
    }
    let (subject, observed, unit) = (check_name(&missed), missed.observed.rounded(4), &missed.unit);
    let message = format!(
        "{subject}: {observed} {unit} is below the default floor of {floor} {unit}, at a power limit of {limit} W where the default is {default} W. Raise the limit, or set a budget if it is meant."
    );
    Err(Outcome::no_verdict(Reason::BudgetRequired, message))
}

#[cfg(test)]
mod tests {
    use assay_report::Report;
    use serde_json::{Value, json};

    use super::*;

    /// The floor of a benchmark on an H100, after one value of the report is replaced.
    fn floor_of(benchmark: Value, pointer: &str, value: Value) -> Option<f64> {
        floor_of_variant(benchmark, None, pointer, value)
    }

    fn floor_of_variant(mut benchmark: Value, variant: Option<&str>, pointer: &str, value: Value) -> Option<f64> {
        benchmark["name"] = "a".into();
        let mut report = json!({
            "formatVersion": 1, "agentVersion": "1", "startedAt": "2026-01-01T00:00:00Z", "backend": "Device",
            "plan": {"benchmarks": [benchmark], "allocation": {"count": 1, "sharing": "Exclusive"}, "hardware": {}},
            "environment": {"gpus": [{
                "index": 0, "uuid": "GPU-0", "model": "NVIDIA H100 80GB HBM3", "migProfile": null,
                "powerLimitWatts": 700, "defaultPowerLimitWatts": 700,
                "memoryGigabytesPerSecond": 3352, "maxLink": {"generation": 5, "width": 16},
            }]},
        });
        *report.pointer_mut(pointer).unwrap() = value;
        let report: Report = serde_json::from_value(report).unwrap();
        let benchmark = &report.plan.benchmarks[0];
        let series = json!({"metric": benchmark.kind.metrics()[0], "gpu": 0, "variant": variant, "points": []});
        floor(&ValidResult { report: &report, benchmark, series: &[] }, &serde_json::from_value(series).unwrap())
            .map(Finite::get)
    }

    fn usual(benchmark: Value) -> Option<f64> {
        floor_of(benchmark, "/agentVersion", json!("1"))
    }

    #[test]
    fn an_h100_has_three_floors() {
        assert_eq!(usual(json!({"gemm": {}})), Some(544.0));
        assert_eq!(usual(json!({"gemm": {"size": 8192}})), Some(544.0));
        assert_eq!(usual(json!({"memory": {}})), Some(1844.0));
        assert_eq!(usual(json!({"transfer": {}})), Some(34.65));
    }

    #[test]
    fn what_a_healthy_card_may_do_slowly_has_none() {
        let others = [
            json!({"gemm": {"size": 1024}}),
            json!({"gemm": {"dtype": "fp32"}}),
            json!({"transfer": {"numa": "Remote"}}),
        ];
        assert_eq!(others.map(usual), [None; 3]);
        assert_eq!(floor_of(json!({"gemm": {}}), "/environment/gpus/0/model", json!("NVIDIA H200 NVL")), None);
        assert_eq!(floor_of(json!({"memory": {}}), "/environment/gpus/0/migProfile", json!("1g.10gb")), None);
        assert_eq!(floor_of(json!({"memory": {}}), "/plan/allocation/sharing", json!("MPS")), None);
    }

    #[test]
    fn floors_follow_a_declared_link() {
        assert_eq!(floor_of(json!({"transfer": {}}), "/plan/hardware", json!({"linkWidth": 8})), Some(17.33));
        assert_eq!(floor_of(json!({"transfer": {}}), "/plan/hardware", json!({"linkGeneration": 3})), Some(8.668));
    }

    #[test]
    fn a_transfer_that_got_no_local_memory_has_none() {
        let of = |variant| floor_of_variant(json!({"transfer": {}}), Some(variant), "/agentVersion", json!("1"));
        assert_eq!([of("hostToDevice"), of("hostToDeviceMisplaced")], [Some(34.65), None]);
    }
}
