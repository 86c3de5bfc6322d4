//! `bench-agent step` and `enrol`: what a pod runs.

use std::{
    env, fs,
    io::{self, Write},
    net::IpAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::Context;
use assay_report::{
    Report,
    fabric::{Entry, NODE_VARIABLE, SWITCH_VARIABLE},
    plan::{Benchmark, Plan},
    roster::{ADDRESS_VARIABLE, BROKE_UP, KEY_FOLDER_VARIABLE, ROSTER_VARIABLE},
    transport::{self, PLAN_VARIABLE},
};

use crate::{
    fabric,
    group::{self, Group, Identity},
    supervisor::{self, Scope},
};

/// A member is lost once it has been silent for its benchmark's timeout, kept within these bounds.
const SILENCE: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(30));

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    log: TerminationLog,
    /// In a group: this is the pod's first step, which the other members are known to be running
    #[arg(long)]
    first: bool,
}

#[derive(clap::Args)]
pub struct TerminationLog {
    /// Where to write what the kubelet hands to the operator
    #[arg(long, value_name = "PATH", default_value = "/dev/termination-log")]
    termination_log: PathBuf,
}

/// Fails only if there is no plan to measure, or no way to hand over the report.
pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let plan = env::var(PLAN_VARIABLE).with_context(|| format!("cannot read the plan from ${PLAN_VARIABLE}"))?;
    let plan: Plan = serde_json::from_str(&plan)
        .with_context(|| format!("${PLAN_VARIABLE} is not a plan that this version of the agent can read"))?;
    let scope = Scope { only: None, given: env::var("NVIDIA_VISIBLE_DEVICES").ok() };
    let measured = match plan.group {
        Some(_) => measure_together(&plan, &scope, arguments.first)?,
        None if plan.fabric.is_some() => Ok(check_the_fabric(&plan, &scope)?),
        None => Ok(supervisor::measure(&plan, &scope, announce)),
    };
    match measured {
        Ok(report) => {
            let sealed = transport::seal(&report)?;
            writeln!(io::stdout(), "{}", sealed.log_line).context("cannot print the report")?;
            arguments.log.write(&sealed.termination_message).map(|()| ExitCode::SUCCESS)
        }
        Err(problem) => {
            eprintln!("the group broke up: {problem}");
            arguments.log.write(&serde_json::to_string(&problem)?).map(|()| BROKE_UP.into())
        }
    }
}

/// Installs the agent, makes the member's key, and hands over its public half.
pub fn enrol(folder: &Path, log: &TerminationLog) -> anyhow::Result<()> {
    crate::command::install(folder)?;
    log.write(&Identity::create(folder)?.public_key())
}

fn measure_together(plan: &Plan, scope: &Scope, is_first: bool) -> anyhow::Result<crate::Result<Report>> {
    let (identity, address) = as_member()?;
    let shortest = plan.benchmarks.iter().map(|benchmark| benchmark.timeout(&plan.sampling)).min();
    let silence = shortest.unwrap_or_default().clamp(SILENCE.0, SILENCE.1);
    eprintln!("waiting for the other members");
    let group = Group::meet(identity, address, Path::new(&variable(ROSTER_VARIABLE)?), is_first, silence);
    Ok(group.and_then(|mut group| supervisor::measure_together(plan, scope, &mut group, announce)))
}

fn check_the_fabric(plan: &Plan, scope: &Scope) -> anyhow::Result<Report> {
    let (identity, address) = as_member()?;
    let switch = env::var(SWITCH_VARIABLE).ok().map(Into::into);
    let entry = Entry { switch, ..Entry::of(&variable(NODE_VARIABLE)?) };
    eprintln!("waiting for the other members");
    let roster = group::wait_for_roster(Path::new(&variable(ROSTER_VARIABLE)?));
    Ok(fabric::in_a_pod(plan, scope, identity, (entry, address), roster))
}

fn as_member() -> anyhow::Result<(Identity, IpAddr)> {
    let identity = Identity::load(Path::new(&variable(KEY_FOLDER_VARIABLE)?))?;
    Ok((identity, variable(ADDRESS_VARIABLE)?.parse().with_context(|| format!("${ADDRESS_VARIABLE}"))?))
}

fn variable(name: &str) -> anyhow::Result<String> {
    env::var(name).with_context(|| format!("a member of a group needs ${name}"))
}

fn announce(benchmark: &Benchmark) {
    eprintln!("measuring {}", benchmark.name);
}

impl TerminationLog {
    fn write(&self, message: &str) -> anyhow::Result<()> {
        let path = &self.termination_log;
        fs::write(path, message).with_context(|| format!("cannot write {}", path.display()))
    }
}
