//! The operator at scale, beside baselines: `make bench`. `docs/performance.md` has the method and the figures.

mod cancel;
mod crowd;
mod figures;
mod groups;
mod kubelet;
mod listing;
mod nodes;
mod queue;
mod reports;
mod runs;
mod slos;
mod stage;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use figures::Figures;
use stage::Stage;

/// Measures the operator on the local cluster's API server and scheduler, with simulated nodes.
#[derive(Clone, Parser)]
struct Arguments {
    /// The operator's binary; the debug build by default.
    #[arg(long)]
    operator: Option<PathBuf>,
    /// The binary of kubectl-assay, whose `fleet` is timed last; with none, that is left out.
    #[arg(long)]
    plugin: Option<PathBuf>,
    /// Nodes of 8 GPUs in the run; 0 leaves the run out.
    #[arg(long, default_value_t = 1000)]
    nodes: usize,
    /// TenantSLOs; 0 leaves them out.
    #[arg(long, default_value_t = 1000)]
    slos: usize,
    /// Other pods, among which memory and rest are measured; 0 leaves that out.
    #[arg(long, default_value_t = 20_000)]
    other_pods: usize,
    /// Kueue's Workloads, each with its Job, which are added last; 0 leaves them out.
    #[arg(long, default_value_t = 20_000)]
    workloads: usize,
    /// Leave out the first round at a tenth of the size, and with it the growth of processor time.
    #[arg(long)]
    no_tenth: bool,
    /// Leave out the run that is cancelled as it starts.
    #[arg(long)]
    no_cancel: bool,
    /// Leave out groups, on simulated nodes and on real ones.
    #[arg(long)]
    no_groups: bool,
    /// End with a run that fails on every node, and weigh its reports.
    #[arg(long)]
    failing: bool,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let Arguments { nodes, slos, .. } = arguments;
    let tenth = Arguments {
        nodes: nodes / 10,
        slos: slos / 10,
        other_pods: 0,
        workloads: 0,
        plugin: None,
        no_cancel: true,
        no_groups: true,
        failing: false,
        ..arguments.clone()
    };
    let tenth = if arguments.no_tenth { None } else { Some(measure(tenth).await?) };
    let whole = measure(arguments).await?;
    figures::print_goals(&whole, tenth.as_ref());
    Ok(())
}

/// Each size gets a new cluster. Each part prints its figures as it ends.
async fn measure(arguments: Arguments) -> Result<Figures> {
    let Arguments { operator, plugin, nodes, slos, other_pods, workloads, no_cancel, no_groups, failing, .. } =
        arguments;
    let stage = Stage::set(&operator.map_or_else(|| assay_e2e::binary("assay-operator"), Ok)?).await?;
    let mut figures = Figures::default();
    if !no_groups {
        figures.real_group = Some(groups::on_real_nodes(&stage).await?);
    }
    if slos > 0 {
        figures.slos = Some(slos::compare(&stage, slos).await?);
    }
    if nodes > 0 {
        let fleet = runs::Fleet::create(&stage, nodes).await?;
        let (run, peak_bytes) = fleet.compare().await?;
        figures.run = Some(run);
        figures.peak_bytes = peak_bytes;
        if !no_groups {
            figures.groups = Some(groups::against_single_nodes(&fleet).await?);
        }
        if !no_cancel {
            figures.cancel = Some(stage::in_time("the cancel", cancel::measure(&fleet)).await?);
        }
        if other_pods > 0 {
            figures.crowded = Some(crowd::measure(&stage, &fleet, other_pods).await?);
        }
        if failing {
            fleet.fail_everywhere().await?;
        }
        if let Some(plugin) = plugin {
            figures.listing = Some(listing::measure(&stage, &plugin).await?);
        }
    }
    if workloads > 0 {
        figures.queued = Some(queue::measure(&stage, workloads).await?);
    }
    stage.cluster.stop()?;
    Ok(figures)
}
