//! `bench-agent run`: measures the machine that it is started on.

use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use anyhow::Context;
use assay_report::{Cause, Report, plan::Plan};
use indicatif::{ProgressBar, ProgressStyle};

use super::{FAILED, NOT_MEASURED, outcome::Outcome, plan::Flags, table};
use crate::supervisor::{self, Scope};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 all was measured and right; 1 a wrong result or a hardware fault; \
    2 something could not be measured.\nSpeeds are judged by: kubectl assay check REPORT.json")]
pub struct Arguments {
    /// A table for people, or the whole report
    #[arg(short, long, value_enum, default_value_t = Output::Table)]
    output: Output,
    /// Only these GPUs, by UUID or by the index that nvidia-smi gives
    #[arg(long, value_name = "GPU,...", value_delimiter = ',', env = "CUDA_VISIBLE_DEVICES")]
    gpus: Option<Vec<String>>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    Table,
    Json,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let report = measure(&arguments.flags.plan()?, &Scope { only: arguments.gpus.clone(), given: None })?;
    let printed = match arguments.output {
        Output::Json => writeln!(io::stdout(), "{}", serde_json::to_string(&report)?),
        Output::Table if report.results.is_empty() => Ok(()),
        Output::Table => writeln!(io::stdout(), "{}", table::render(&report)),
    };
    let Outcome { failures, gaps } = Outcome::of(&report);
    report.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    failures.iter().for_each(|failure| eprintln!("failed: {failure}"));
    gaps.iter().for_each(|gap| eprintln!("not measured: {gap}"));
    if report.problem.is_some_and(|problem| problem.cause == Cause::NoDevice)
        && report.environment.driver_version.is_none()
    {
        eprintln!("To try the agent on the CPU instead, add --allow-fallback.");
    }
    if !printed.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        printed.context("cannot print the results")?;
    }
    Ok(if !failures.is_empty() {
        FAILED
    } else if !gaps.is_empty() {
        NOT_MEASURED
    } else {
        0
    }
    .into())
}

/// Shows progress on standard error: a spinner on a terminal, and otherwise a line for each benchmark.
fn measure(plan: &Plan, scope: &Scope) -> anyhow::Result<Report> {
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})")?;
    let spinner = ProgressBar::new_spinner().with_style(style).with_message("looking for GPUs");
    spinner.enable_steady_tick(Duration::from_millis(200));
    let mut number = 0;
    let report = supervisor::measure(plan, scope, |benchmark| {
        number += 1;
        let message = format!("[{number}/{}] {}", plan.benchmarks.len(), benchmark.name);
        if spinner.is_hidden() { eprintln!("{message}") } else { spinner.set_message(message) }
    });
    spinner.finish_and_clear();
    Ok(report)
}
