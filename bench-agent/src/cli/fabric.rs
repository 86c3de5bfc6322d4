//! `bench-agent fabric`: a fabric check on machines with no Kubernetes.

use std::{
    env,
    io::{self, Write},
    net::{TcpListener, ToSocketAddrs},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use assay_fabric::{Diagnosis, Evidence, State, diagnose, listed};
use assay_report::{
    Duration, Percent, Quantity,
    fabric::{Entry, MAX_NODES, Settings, Survey},
    plan::{BackendPolicy, Fabric, Network, Plan},
    roster::fingerprint,
};

use super::{FAILED, NOT_MEASURED, run::Output};
use crate::{
    fabric::{Destination, Progress, coordinator, member::Member},
    group::Identity,
    supervisor::Scope,
};

const TOKEN_VARIABLE: &str = "ASSAY_FABRIC_TOKEN";

#[derive(clap::Subcommand)]
pub enum Role {
    /// Plan the rounds and judge them. It needs no GPU
    Coordinate(Coordinate),
    /// Test this machine with the others, as the coordinator says
    Join(Join),
}

#[derive(clap::Args)]
#[command(after_help = "All must have the same secret in $ASSAY_FABRIC_TOKEN.\n\
    Exit status: 0 nothing was found; 1 something was; 2 the fabric, or some node, could not be judged.")]
pub struct Coordinate {
    /// The address and port that the members dial
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: String,
    /// How many members will join
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(2..=MAX_NODES as i64))]
    nodes: u16,
    /// How long to wait for them, before beginning with those that have come
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    wait: Duration,
    /// The least that each rail must carry each way, such as "40 GB/s"
    #[arg(long, value_name = "RATE")]
    min_bandwidth: Option<Quantity>,
    /// A test is bad if it is this far under the best class of paths
    #[arg(long, value_name = "PERCENT", default_value_t = Settings::default().max_deviation)]
    max_deviation: Percent,
    /// How long one pair's test may take
    #[arg(long, value_name = "DURATION", default_value_t = Settings::default().test_timeout)]
    test_timeout: Duration,
    /// Decides who is paired with whom; another one each time by default
    #[arg(long)]
    seed: Option<u32>,
    /// The findings for people, or every test for kubectl assay fabric, written as each round ends
    #[arg(short, long, value_enum, default_value_t = Output::Table)]
    output: Output,
}

#[derive(clap::Args)]
#[command(after_help = "All must have the same secret in $ASSAY_FABRIC_TOKEN.\n\
    Exit status: 0 it took part to the end, whatever was found; 2 it could not.")]
pub struct Join {
    /// Where the coordinator listens
    #[arg(value_name = "HOST:PORT")]
    coordinator: String,
    /// This machine's name in the results; its host name by default
    #[arg(long)]
    name: Option<String>,
    /// The name of its nearest switch. It is used only if every member gives one
    #[arg(long, value_name = "NAME")]
    switch: Option<String>,
    /// What NCCL must use, as NCCL_NET names it: IB, Libfabric or Socket. GPUs pass over TCP only with Socket
    #[arg(long, value_name = "NAME", env = "NCCL_NET")]
    transport: Option<String>,
    /// Only these GPUs, by UUID or by the index that nvidia-smi gives
    #[arg(long, value_name = "GPU,...", value_delimiter = ',', env = "CUDA_VISIBLE_DEVICES")]
    gpus: Option<Vec<String>>,
    /// Where there is no GPU, test over TCP from the CPU
    #[arg(long)]
    allow_fallback: bool,
    /// How long to keep dialling the coordinator
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    wait: Duration,
}

pub fn run(role: &Role) -> anyhow::Result<ExitCode> {
    let token = env::var(TOKEN_VARIABLE).unwrap_or_default();
    ensure!(
        !token.trim().is_empty(),
        "set ${TOKEN_VARIABLE} to one secret on all machines, as from: openssl rand -hex 32"
    );
    let identity = Identity::of_token(token.trim())?;
    match role {
        Role::Coordinate(arguments) => coordinate(arguments, identity),
        Role::Join(arguments) => join(arguments, identity),
    }
}

fn coordinate(arguments: &Coordinate, identity: Identity) -> anyhow::Result<ExitCode> {
    let Coordinate { ref listen, nodes, wait, max_deviation, test_timeout, .. } = *arguments;
    let settings = Settings { min_bandwidth: arguments.min_bandwidth.clone(), max_deviation, test_timeout };
    settings.check().map_err(anyhow::Error::msg)?;
    let listener = TcpListener::bind(listen).with_context(|| format!("cannot listen at {listen}"))?;
    eprintln!("waiting for {nodes} nodes at {}", listener.local_addr()?);
    let seed = arguments.seed.unwrap_or_else(std::process::id);
    let survey = Survey { settings, seed, expected_nodes: nodes.into(), entries: Vec::new() };
    let is_json = matches!(arguments.output, Output::Json);
    let print = |text: &str| io::stdout().write_all(text.as_bytes()).context("cannot print the results");
    if is_json {
        print(&survey.opening())?;
    }

    let server = coordinator::Server { listener, admitted: vec![fingerprint(&identity.public_key())], identity };
    let mut printed = 0;
    let survey = coordinator::run(server, survey, wait.get(), |survey, news| {
        // What cannot be written now is tried again at the end, where the error shows.
        if is_json && matches!(news, Progress::Began(..)) && print(&survey.lines_from(printed)).is_ok() {
            printed = survey.entries.len();
        }
        eprintln!("{news}");
    })?;
    let diagnosis = diagnose(&Evidence::of(&survey));
    if is_json {
        print(&(survey.lines_from(printed) + &Survey::closing(&diagnosis.findings)))?;
        eprint!("{}", in_words(&diagnosis));
    } else {
        print(&in_words(&diagnosis))?;
    }
    let code = if diagnosis.findings.is_empty() { NOT_MEASURED } else { FAILED };
    Ok(if diagnosis.is_healthy() { 0 } else { code }.into())
}

fn in_words(diagnosis: &Diagnosis) -> String {
    let Diagnosis { findings, doubt, nodes, reference, warnings, .. } = diagnosis;
    let mut lines: Vec<String> = findings.iter().map(|it| format!("{}: {}", it.kind, it.message)).collect();
    lines.extend(doubt.iter().map(|doubt| format!("not judged: {}", doubt.message)));
    let with = |state: State| nodes.iter().filter(move |node| node.state == state).map(|node| &node.name);
    for (state, why) in [(State::Open, "no test was good"), (State::Starved, "the processors were too busy")] {
        let names = listed(with(state));
        lines.extend((!names.is_empty()).then(|| format!("not judged: {names}: {why}")));
    }
    for node in nodes {
        if let State::Absent(problem) = &node.state {
            lines.push(format!("not judged: {}: {problem}", node.name));
        }
        lines.extend(node.warnings.iter().map(|warning| format!("warning: {}: {warning}", node.name)));
    }
    lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
    let speed = reference.map(|best| format!(" The best paths carry {best} GB/s on each rail.")).unwrap_or_default();
    lines.push(format!(
        "Findings: {}. Nodes cleared: {} of {}.{speed}",
        findings.len(),
        with(State::Cleared).count(),
        nodes.len()
    ));
    lines.join("\n") + "\n"
}

fn join(arguments: &Join, identity: Identity) -> anyhow::Result<ExitCode> {
    let coordinator = &arguments.coordinator;
    let addresses = coordinator.to_socket_addrs().with_context(|| format!("cannot look up {coordinator}"))?;
    let name = arguments.name.clone().or_else(crate::host::name).filter(|name| !name.trim().is_empty());
    let name = name.context("this machine needs a name: give --name")?;
    let network = arguments.transport.as_deref().map(|name| Network { name: name.into(), transport: name.into() });
    let plan = Plan {
        backend_policy: if arguments.allow_fallback {
            BackendPolicy::AllowFallback
        } else {
            BackendPolicy::RequireDevice
        },
        fabric: Some(Fabric { network, ..Fabric::default() }.into()),
        ..Plan::default()
    };
    let entry = Entry { switch: arguments.switch.as_deref().map(Into::into), ..Entry::of(&name) };
    let mut member = Member::new(&plan, &Scope { only: arguments.gpus.clone(), given: None }, entry);
    let destination = Destination {
        addresses: addresses.collect(),
        name: "the coordinator".to_owned(),
        key: identity.public_key(),
        patience: arguments.wait.get(),
        refusal: "has another token: $ASSAY_FABRIC_TOKEN must be the same on all machines",
        advice: "Is it running, and is its port open?",
    };
    eprintln!("{name}: joining {coordinator}");
    let end = member.take_part(identity, destination);
    let report = member.end(end);
    let is_mendable = report.problem.as_ref().is_some_and(|problem| problem.cause == assay_report::Cause::NoDevice);
    let hint = if report.environment.driver_version.is_none() && is_mendable {
        "\nTo test over TCP from the CPU instead, add --allow-fallback."
    } else {
        ""
    };
    match report.fabric.and_then(|entry| entry.problem) {
        Some(problem) => anyhow::bail!("{name}: {problem}{hint}"),
        None => Ok(ExitCode::SUCCESS),
    }
}
