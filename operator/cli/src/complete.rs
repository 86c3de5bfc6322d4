//! Shell completion. kubectl asks a program named `kubectl_complete-assay`, which can be a link to this one, and reads
//! one candidate a line and then a directive.

use std::time::Duration;

use assay_crds::{BenchmarkRun, tenant_slo::TenantSLO};
use clap::{Arg, Command, ValueHint};

use crate::{cluster, nodes};

pub const PROGRAM: &str = "kubectl_complete-assay";
const WITH_FILES: &str = ":0";
const WITHOUT_FILES: &str = ":4";
/// The shell is blocked meanwhile.
const PATIENCE: Duration = Duration::from_secs(3);

/// `words` follow `kubectl assay`; the last is the one being typed.
pub fn complete(mut root: Command, words: &[String]) -> String {
    root.build();
    let (typed, before) = words.split_last().map_or(("", words), |(typed, before)| (typed.as_str(), before));
    let (candidates, files) = match before.first().map(|name| root.find_subcommand(name)) {
        None => (root.get_subcommands().map(|command| command.get_name().to_owned()).collect(), false),
        Some(Some(command)) => within(command, before, typed),
        Some(None) => (Vec::new(), false),
    };
    let matching = candidates.into_iter().filter(|candidate: &String| candidate.starts_with(typed));
    matching.chain([if files { WITH_FILES } else { WITHOUT_FILES }.to_owned()]).map(|line| line + "\n").collect()
}

/// The candidates, and whether file names are among them.
fn within(command: &Command, before: &[String], typed: &str) -> (Vec<String>, bool) {
    let is_path = |arg: &Arg| arg.get_value_hint() == ValueHint::AnyPath;
    let awaiting = command
        .get_arguments()
        .find(|arg| arg.get_action().takes_values() && before.last().is_some_and(|word| names(arg, word)));
    if let Some(arg) = awaiting {
        return (arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect(), is_path(arg));
    }
    if typed.starts_with('-') {
        return (command.get_arguments().filter_map(|arg| Some(format!("--{}", arg.get_long()?))).collect(), false);
    }
    let takes_a_node =
        command.get_positionals().any(|arg| arg.get_value_names().is_some_and(|names| names == ["NODE"]));
    if !matches!(command.get_name(), "report" | "slo") && !takes_a_node {
        return (Vec::new(), !matches!(command.get_name(), "run" | "fleet"));
    }
    let value = |id: &str| {
        let arg = command.get_arguments().find(|arg| arg.get_id() == id)?;
        let apart = before.windows(2).find(|two| names(arg, &two[0])).map(|two| two[1].clone());
        apart.or_else(|| {
            before
                .iter()
                .filter_map(|word| word.split_once('='))
                .find(|(flag, _)| names(arg, flag))
                .map(|(_, value)| value.to_owned())
        })
    };
    let options = cluster::Options {
        namespace: value("namespace"),
        context: value("context"),
        kubeconfig: value("kubeconfig").map(Into::into),
    };
    let names = async {
        match command.get_name() {
            "report" => options.names::<BenchmarkRun>().await,
            "slo" => options.names::<TenantSLO>().await,
            _ => nodes::names(options).await,
        }
    };
    // An error has nowhere to go in the middle of a command line.
    (cluster::block_on(async { tokio::time::timeout(PATIENCE, names).await? }).unwrap_or_default(), false)
}

fn names(arg: &Arg, word: &str) -> bool {
    arg.get_long().is_some_and(|long| word == format!("--{long}"))
        || arg.get_short().is_some_and(|short| word == format!("-{short}"))
}
