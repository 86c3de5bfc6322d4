//! What simulated nodes hand in: the real agent's report on eight stand-in GPUs, with the speeds of real ones.

use anyhow::{Context, Result};
use assay_e2e::{Run, binary, stand_in, tool};
use assay_report::plan::Plan;
use assay_report::transport::{self, Sealed};
use assay_report::{Duration, Finite, Report};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Nodes share this many different reports among them.
const VARIANTS: usize = 64;

pub fn for_plan(encoded: &str) -> Result<Vec<Sealed>> {
    let measured = measure(&serde_json::from_str(encoded)?)?;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    (0..VARIANTS).map(|_| Ok(transport::seal(&at_real_speed(measured.clone(), &mut random)?)?)).collect()
}

fn measure(plan: &Plan) -> Result<Report> {
    let folder = tempfile::tempdir()?;
    stand_in::install(folder.path(), "gpus=8")?;
    // Every member of a group hands in all the figures, where a real one leaves them to the first.
    let mut patient = Plan { group: None, ..plan.clone() };
    for benchmark in &mut patient.benchmarks {
        benchmark.timeout = Some(Duration::from_secs(1800));
    }
    let digest = folder.path().join("digest");
    let log = tool(binary("bench-agent")?)
        .args(["step", "--termination-log"])
        .arg(&digest)
        .envs([("LD_LIBRARY_PATH", folder.path()), ("TMPDIR", folder.path())])
        .env(transport::PLAN_VARIABLE, transport::encode_plan(&patient)?)
        .run()?;
    let mut report = transport::open(log.as_bytes(), &std::fs::read_to_string(digest)?)?;
    for result in report.results.iter_mut().filter(|_| plan.group.is_some()) {
        result.measured.execution.get_or_insert_default().add_transports(["NET/IB".into()]);
    }
    Ok(Report { plan: plan.clone(), ..report })
}

/// The stand-in computes on the processor, so its own numbers would miss every floor.
fn at_real_speed(mut report: Report, random: &mut ChaCha8Rng) -> Result<Report> {
    for result in &mut report.results {
        for series in &mut result.measured.series {
            let typical = match (&*result.name, &*series.metric.unit) {
                (_, "") => continue,
                (_, "TFLOP/s") => 700.0,
                ("memory", _) => 3000.0,
                ("transfer", _) => 55.0,
                (_, "GB/s") => 350.0,
                (_, "us") => 8.0,
                _ => 1000.0,
            };
            for point in &mut series.points {
                point.summary = None;
                for sample in &mut point.samples {
                    // As many digits as the agent gave it, give or take one.
                    let digits = sample.get().to_string().trim_start_matches(['0', '.']).len().clamp(4, 16) - 1;
                    let value = format!("{:.digits$e}", typical * random.random_range(0.995..1.005));
                    *sample = Finite::new(value.parse()?).context("not finite")?;
                }
            }
        }
    }
    Ok(report)
}
