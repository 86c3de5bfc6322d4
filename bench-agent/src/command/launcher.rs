//! How mpirun and torchrun are started across a group, and what their complaints mean.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use assay_report::{
    Cause, Problem, Text,
    plan::{Command, Launcher, VariableSource},
    roster::Member,
};

use super::{Invocation, relay};
use crate::Result;

/// What gloo and NCCL say in a process that outlives its peer.
const PEER_IS_GONE: [&str; 3] = ["Connection closed by peer", "Connection reset by peer", "remote process exited"];

/// Where a command is launched.
pub struct Placement<'a> {
    pub members: &'a [Member],
    pub place: usize,
    /// How many processes each member runs.
    pub processes: usize,
    /// The network interface that has the member's address.
    pub interface: &'a str,
}

/// The launcher and what follows it. Arguments may begin with the launcher itself, to give its path or its flags.
fn program_and_args(command: &Command, launcher: Launcher) -> (&str, &[String]) {
    let names: &[&str] = match launcher {
        Launcher::Mpi => &["mpirun", "mpiexec"],
        Launcher::Torchrun => &["torchrun"],
    };
    let is_named = |first: &str| Path::new(first).file_name().is_some_and(|own| names.iter().any(|name| own == *name));
    match command.args.split_first() {
        Some((first, rest)) if is_named(first) => (first, rest),
        _ => (names[0], &command.args),
    }
}

pub fn check_is_installed(command: &Command, launcher: Launcher) -> Result<()> {
    let own_path = command.env.iter().find_map(|variable| match &variable.source {
        VariableSource::Value(path) if variable.name == "PATH" => Some(OsString::from(path)),
        _ => None,
    });
    let path = own_path.or_else(|| env::var_os("PATH"));
    let (program, _) = program_and_args(command, launcher);
    let shell = (launcher == Launcher::Mpi).then_some("/bin/sh");
    let folder = env::current_dir().unwrap_or_else(|_| PathBuf::from("/"));
    match [program].into_iter().chain(shell).find(|name| which::which_in(name, path.as_ref(), &folder).is_err()) {
        None => Ok(()),
        Some(name) => {
            let package = if launcher == Launcher::Mpi { "Open MPI and a shell" } else { "PyTorch" };
            let message = format!(
                "the image {} has no {name} on its PATH. Install {package} in it, or begin args with the launcher's path.",
                command.image
            );
            Err(Problem::new(Cause::MissingLauncher, message))
        }
    }
}

/// Of the leader. It reaches the others through the agent at `agent`, in place of ssh.
pub fn mpirun(command: &Command, at: &Placement<'_>, agent: &Path) -> Invocation {
    let (program, rest) = program_and_args(command, Launcher::Mpi);
    let hosts: Vec<String> = at.members.iter().map(|member| format!("{}:{}", member.address, at.processes)).collect();
    // A daemon that detached itself would be taken for a stray, and killed.
    let flags = [program, "--host", &hosts.join(","), "--leave-session-attached"].map(str::to_owned);
    let relay = format!("{} {}", agent.display(), relay::SUBCOMMAND);
    // Open MPI 5 and 4 have different names for the same settings.
    let overrides = [
        ("PRTE_MCA_plm_ssh_agent", &*relay),
        ("PRTE_MCA_plm_ssh_no_tree_spawn", "1"),
        ("OMPI_MCA_plm_rsh_agent", &*relay),
        ("OMPI_MCA_plm_rsh_no_tree_spawn", "1"),
    ];
    Invocation { args: [&flags, rest].concat(), overrides: owned(&overrides), ..mpi_member(at) }
}

/// Of every other member: the daemon that mpirun wants started there.
pub fn mpi_daemon(script: String, at: &Placement<'_>) -> Invocation {
    Invocation { args: vec!["/bin/sh".to_owned(), "-c".to_owned(), script], ..mpi_member(at) }
}

/// MPI only starts NCCL's ranks, so its own messages take TCP, which needs no device and no privilege.
fn mpi_member(at: &Placement<'_>) -> Invocation {
    let defaults = [
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "tcp,self"),
        ("OMPI_MCA_coll", "^hcoll,ucc"),
        ("OMPI_MCA_btl_tcp_if_include", at.interface),
        ("OMPI_MCA_oob_tcp_if_include", at.interface),
        ("PRTE_MCA_oob_tcp_if_include", at.interface),
        // A rank that is bound to one core would share it with NCCL's own threads.
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("PRTE_MCA_hwloc_default_binding_policy", "none"),
        // For a network whose pods run as root.
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ];
    Invocation { defaults: owned(&defaults), is_unread: at.place > 0, ..Invocation::default() }
}

/// Of every member. The leader's store listens at `port`.
pub fn torchrun(command: &Command, at: &Placement<'_>, port: u16) -> Invocation {
    let (program, rest) = program_and_args(command, Launcher::Torchrun);
    let overrides = [
        ("PET_NNODES", &*at.members.len().to_string()),
        ("PET_NPROC_PER_NODE", &at.processes.to_string()),
        ("PET_NODE_RANK", &at.place.to_string()),
        ("PET_MASTER_ADDR", &at.members[0].address.to_string()),
        ("PET_MASTER_PORT", &port.to_string()),
    ];
    Invocation {
        args: [&[program.to_owned()], rest].concat(),
        // PyTorch asks for the user's name, which the pod's user has not.
        defaults: owned(&[("GLOO_SOCKET_IFNAME", at.interface), ("USER", "gpu-assay")]),
        overrides: owned(&overrides),
        is_unread: at.place > 0,
    }
}

fn owned(variables: &[(&str, &str)]) -> Vec<(String, String)> {
    variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
}

pub fn cause_of_failure(launcher: Option<Launcher>, stderr: &str) -> Cause {
    let has_lost_a_peer =
        launcher == Some(Launcher::Torchrun) && PEER_IS_GONE.iter().any(|words| stderr.contains(words));
    if has_lost_a_peer { Cause::MemberLost } else { Cause::CommandFailed }
}

/// The part of what a program printed that best says why it failed. Both launchers end with a ruled line.
pub fn last_words(launcher: Option<Launcher>, stderr: &str) -> Option<Text<400>> {
    let lines: Vec<&str> = stderr.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let is_error = |line: &&&str| line.contains("Error: ") && !line.contains("ChildFailedError");
    match launcher {
        None => lines.last().map(|line| (*Text::<256>::tail(line)).into()),
        Some(Launcher::Mpi) => {
            let mut boxes = lines.rsplit(|line| line.starts_with("-----")).filter(|text| !text.is_empty());
            boxes.next().map(|text| text.join(" ").into())
        }
        Some(Launcher::Torchrun) => {
            let exit = || lines.iter().rfind(|line| line.starts_with("exitcode"));
            lines.iter().find(is_error).or_else(exit).or(lines.last()).map(|line| (*line).into())
        }
    }
}

/// The text with each member's address replaced by its node's name, since mpirun knows members by address.
pub fn with_node_names(text: &str, members: &[Member]) -> String {
    let named = |word: &str| {
        let address = word.trim_matches(|letter: char| !letter.is_ascii_alphanumeric());
        let member = members.iter().find(|member| member.address.to_string() == address);
        member.map_or_else(|| word.to_owned(), |member| word.replace(address, &member.node))
    };
    text.split(' ').map(named).collect::<Vec<String>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn command(args: &[&str]) -> Command {
        let env = json!([{"name": "PATH", "value": "/nowhere"}]);
        serde_json::from_value(json!({"image": "i", "args": args, "format": "NcclTests", "env": env})).unwrap()
    }

    fn members() -> [Member; 2] {
        [1, 12].map(|last| Member {
            node: format!("node-{last}").into(),
            address: [10, 0, 0, last].into(),
            key: "".into(),
        })
    }

    #[test]
    fn arguments_may_begin_with_the_launcher_and_are_never_split_or_joined() {
        let at = Placement { members: &members(), place: 0, processes: 8, interface: "eth0" };
        let args = |args| mpirun(&command(args), &at, Path::new("/agent")).args.join("|");
        let flags = "--host|10.0.0.1:8,10.0.0.12:8|--leave-session-attached";
        assert_eq!(args(&["perf", "a b; c"]), format!("mpirun|{flags}|perf|a b; c"));
        assert_eq!(args(&["/opt/mpirun", "-x", "A", "perf"]), format!("/opt/mpirun|{flags}|-x|A|perf"));
    }

    #[test]
    fn a_launcher_is_looked_for_on_the_commands_own_path() {
        let problem = check_is_installed(&command(&["train.py"]), Launcher::Torchrun).unwrap_err();
        assert!(problem.cause == Cause::MissingLauncher && problem.message.contains("i has no torchrun"), "{problem}");
    }

    #[test]
    fn a_complaint_is_found_above_its_ruled_line_and_names_the_node() {
        let printed = "noise\n-----\nrank 1 on node\n10.0.0.12, exited\n-----\n";
        let words = last_words(Some(Launcher::Mpi), printed).unwrap();
        assert_eq!(with_node_names(&words, &members()), "rank 1 on node node-12, exited");
        let printed = "ValueError: no data\nerrors.ChildFailedError: \n=====\n  exitcode  : 1 (pid: 9)\n=====\n";
        assert_eq!(last_words(Some(Launcher::Torchrun), printed).unwrap(), "ValueError: no data");
    }
}
