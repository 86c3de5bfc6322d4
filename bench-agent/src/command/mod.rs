//! The `command` benchmark: runs a program of the user's, and reads what it prints.

mod install;
pub mod launcher;
pub mod pair;
mod process;
pub mod relay;
mod secrets;
#[cfg(test)]
mod tests;

use std::{ffi::OsString, time::Duration};

use assay_report::{
    Cause, Measured, Problem, Text, decode_text,
    plan::{Command, Format, VariableSource},
    readers,
    transport::PLAN_VARIABLE,
};
pub use install::install;
use nix::sys::signal::Signal;
use process::{End, Finished};
pub use secrets::Secrets;
use tokio::sync::Notify;

/// How one node starts its part of a command.
#[derive(Debug, Default)]
pub struct Invocation {
    pub args: Vec<String>,
    /// Variables that the container's and the command's own replace.
    pub defaults: Vec<(String, String)>,
    /// Variables that replace those.
    pub overrides: Vec<(String, String)>,
    /// Whether another member's output holds the numbers.
    pub is_unread: bool,
}

impl Invocation {
    fn of(command: &Command) -> Self {
        Self { args: command.args.clone(), ..Self::default() }
    }
}

/// Runs the program once. Whatever goes wrong is in the result, beside what was printed until then.
pub fn run(command: &Command, timeout: Duration) -> Measured {
    run_as(command, &Invocation::of(command), timeout, &Notify::new())
}

/// As [`run`], for a member of a group, which may have to `stop` before its time.
pub fn run_as(command: &Command, invocation: &Invocation, timeout: Duration, stop: &Notify) -> Measured {
    run_with(command, invocation, timeout, stop, |name| std::env::var_os(name))
}

/// `inherited` gives the container's variables, among which the kubelet has put the secret ones.
fn run_with(
    command: &Command,
    invocation: &Invocation,
    timeout: Duration,
    stop: &Notify,
    inherited: impl Fn(&str) -> Option<OsString>,
) -> Measured {
    let failed = |message: String| Measured::from(Problem::new(Cause::CommandFailed, message));
    let Some((program, args)) = invocation.args.split_first() else {
        return failed("args names no program".to_owned());
    };
    let mut child = tokio::process::Command::new(program);
    child.args(args).env_remove(PLAN_VARIABLE);
    child.envs(invocation.defaults.iter().filter(|(name, _)| inherited(name).is_none()).cloned());

    let secrets = Secrets::of(command, &inherited);
    for variable in &command.env {
        match (&variable.source, inherited(&variable.name)) {
            (VariableSource::Value(value), _) => child.env(&variable.name, value),
            (VariableSource::SecretKeyRef { .. }, Some(value)) => child.env(&variable.name, value),
            (VariableSource::SecretKeyRef { .. }, None) => {
                return failed(format!("the secret variable {} is not set in the container", variable.name));
            }
        };
    }
    child.envs(invocation.overrides.iter().cloned());
    match process::supervise(child, timeout, readers::MAX_OUTPUT_BYTES, stop) {
        Ok(finished) => measure(command, invocation, timeout, &finished, &secrets),
        Err(error) => failed(format!("{program} could not be run: {error}. Check args against the image.")),
    }
}

fn measure(
    command: &Command,
    invocation: &Invocation,
    timeout: Duration,
    finished: &Finished,
    secrets: &Secrets,
) -> Measured {
    let stdout = decode_text(&finished.stdout);
    let stderr = decode_text(&finished.stderr);
    // A launcher's exit code can be its own, or that of a process whose peer was lost.
    let is_code_the_result = command.format == Format::ExitCode && command.launcher.is_none();
    let mut measured = match finished.end {
        _ if invocation.is_unread => Measured::default(),
        _ if command.format != Format::ExitCode => command.read(&secrets.hide_long(&stdout)),
        End::Exited(code) if code == 0 || is_code_the_result => {
            let printed = if stderr.trim().is_empty() { &stdout } else { &stderr };
            let last_words = launcher::last_words(None, &secrets.hide(printed));
            readers::exited(code, &last_words.map(|words| format!(": {words}")).unwrap_or_default())
        }
        _ => Measured::default(),
    };
    readers::fit_report(&mut measured);
    hide_secrets(&mut measured, secrets);
    let is_explained = |problem: &Problem| problem.cause != Cause::UnreadableOutput;
    let explains_its_exit =
        command.traits().gives_verdict && measured.problem.as_ref().map_or(measured.has_failed(), is_explained);

    let program = &invocation.args[0];
    let last_words = launcher::last_words(command.launcher, &secrets.hide(&stderr));
    let detail = match (&measured.problem, last_words) {
        (Some(problem), _) if problem.cause == Cause::CommandFailed => format!(": {problem}"),
        (_, Some(words)) => format!(": {words}"),
        _ => String::new(),
    };
    let stopped = match finished.end {
        End::Exited(0) => None,
        End::Exited(_) if explains_its_exit => None,
        End::Exited(code) => {
            let cause = launcher::cause_of_failure(command.launcher, &stderr);
            Some(Problem::new(cause, format!("{program} exited with {code}{detail}")))
        }
        End::Stopped => Some(Problem::new(Cause::MemberLost, format!("{program} was stopped"))),
        End::Killed(number) => {
            let signal =
                Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |signal| signal.to_string());
            Some(Problem::new(Cause::BenchmarkCrashed, format!("{program} was ended by {signal}{detail}")))
        }
        End::Flooded => Some(readers::too_large()),
        End::TimedOut => {
            let timeout = assay_report::Duration::from(timeout);
            let message = format!("{program} was stopped after {timeout}. Raise its timeout if it was not hung.");
            Some(Problem::new(Cause::BenchmarkTimedOut, message))
        }
    };
    measured.problem = stopped.or(measured.problem);

    let went_wrong = measured.problem.is_some() || measured.has_failed();
    let execution = measured.execution.get_or_insert_default();
    // The report's environment names the GPUs. A stored baseline has no ranks here, and would differ in them.
    execution.ranks.take_if(|_| command.format == Format::Nvbandwidth);
    execution.exit_code = finished.end.exit_code();
    execution.output_tail = went_wrong.then(|| tail(&secrets.hide(&stdout), &secrets.hide(&stderr)));
    measured
}

/// In all that quotes the output.
fn hide_secrets(measured: &mut Measured, secrets: &Secrets) {
    let problem = measured.problem.iter_mut().map(|problem| &mut problem.message);
    let faults = measured.faults.iter_mut().map(|fault| &mut fault.message);
    for text in problem.chain(faults).chain(&mut measured.warnings) {
        *text = secrets.hide(text).into();
    }
    for detail in measured.answers.iter_mut().filter_map(|answer| answer.detail.as_mut()) {
        *detail = secrets.hide(detail).into();
    }
}

/// The end of both streams, so that neither crowds the other out.
fn tail(stdout: &str, stderr: &str) -> Text<2048> {
    let errors = Text::<1024>::tail(stderr.trim_end());
    Text::tail([&*Text::<2048>::tail(stdout.trim_end()), &errors].join("\n").trim())
}
