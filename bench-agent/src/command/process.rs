//! Runs a program to its end or its deadline, and leaves none of its processes behind to hold a GPU.

use std::{
    cell::Cell,
    ffi::{OsStr, OsString},
    future::pending,
    hash::{BuildHasher, RandomState},
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStderr, Command},
    sync::Notify,
    time,
};

/// Marks every descendant: mpirun puts its ranks in process groups of their own.
const MARK_VARIABLE: &str = "ASSAY_COMMAND_ID";
/// How long a program has to stop after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
const KILL_WAIT: Duration = Duration::from_secs(10);
const KILL_INTERVAL: Duration = Duration::from_millis(20);
/// Longer than any environment variable, so that a secret that reaches into the reported tail is seen whole.
const STDERR_BYTES: usize = 256 << 10;

/// The two streams are kept apart, so that a warning cannot land inside a row.
pub struct Finished {
    pub end: End,
    pub stdout: Vec<u8>,
    /// Only its end is kept.
    pub stderr: Vec<u8>,
}

#[derive(Clone, Copy)]
pub enum End {
    Exited(i32),
    Killed(i32),
    TimedOut,
    /// Its caller asked for that.
    Stopped,
    /// It printed more than the limit.
    Flooded,
}

impl End {
    fn of(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Killed(status.signal().unwrap_or_default()), Self::Exited)
    }

    pub fn exit_code(self) -> Option<i32> {
        match self {
            Self::Exited(code) => Some(code),
            Self::Killed(signal) => Some(128 + signal),
            Self::TimedOut | Self::Stopped | Self::Flooded => None,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn supervise(
    mut command: Command,
    timeout: Duration,
    max_stdout: usize,
    stop: &Notify,
) -> io::Result<Finished> {
    let mark = OsString::from(format!("{:x}", RandomState::new().hash_one(std::process::id())));
    command.env(MARK_VARIABLE, &mark).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.process_group(0).spawn()?;
    let pipes = child.stdout.take().zip(child.stderr.take());
    let (stdout_pipe, stderr_pipe) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;

    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let flooded = Notify::new();
    let pipes_are_open = Cell::new(true);
    let read_stdout = async {
        if stdout_pipe.take(max_stdout as u64 + 1).read_to_end(&mut stdout).await.is_ok_and(|read| read > max_stdout) {
            flooded.notify_one();
        }
    };
    let read = async {
        tokio::join!(read_stdout, read_tail(stderr_pipe, &mut stderr));
        pipes_are_open.set(false);
        pending().await
    };
    let run = async {
        let end = run(child, &mark, timeout, &flooded, stop).await;
        // A process in the middle of an exec shows no mark, so the search goes on while anything holds a pipe.
        // One that is stuck in the driver never goes, so the wait has an end.
        let killing = Instant::now();
        while (signal_marked(&mark, Signal::SIGKILL) > 0 || pipes_are_open.get()) && killing.elapsed() < KILL_WAIT {
            time::sleep(KILL_INTERVAL).await;
        }
        end
    };
    let end = tokio::select! { end = run => end?, never = read => never };
    Ok(Finished { end: if stdout.len() > max_stdout { End::Flooded } else { end }, stdout, stderr })
}

/// Waits for the program, stops it if it must, and kills what is left of its process group.
async fn run(mut child: Child, mark: &OsStr, timeout: Duration, flooded: &Notify, stop: &Notify) -> io::Result<End> {
    let group = Pid::from_raw(child.id().ok_or_else(|| io::Error::other("it has no process id"))?.cast_signed());
    let end = tokio::select! {
        status = child.wait() => status.map(End::of),
        () = flooded.notified() => Ok(End::Flooded),
        () = stop.notified() => Ok(End::Stopped),
        () = time::sleep(timeout) => Ok(End::TimedOut),
    };
    if matches!(end, Ok(End::Flooded | End::Stopped | End::TimedOut)) {
        signal_marked(mark, Signal::SIGTERM);
        killpg(group, Signal::SIGTERM).ok();
        time::timeout(GRACE, child.wait()).await.ok();
    }
    // At once, since the id of an empty group can pass to another.
    killpg(group, Signal::SIGKILL).ok();
    end
}

async fn read_tail(mut pipe: ChildStderr, tail: &mut Vec<u8>) {
    while pipe.read_buf(tail).await.is_ok_and(|read| read > 0) {
        if tail.len() > 2 * STDERR_BYTES {
            tail.drain(..tail.len() - STDERR_BYTES);
        }
    }
}

/// Returns how many marked processes were alive. A process that has just ended cannot be signalled, nor need be.
fn signal_marked(mark: &OsStr, signal: Signal) -> usize {
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    processes
        .filter(|process| {
            process.environ().is_ok_and(|all| all.get(OsStr::new(MARK_VARIABLE)).is_some_and(|it| it == mark))
        })
        .filter(|process| kill(Pid::from_raw(process.pid), signal).is_ok())
        .count()
}
