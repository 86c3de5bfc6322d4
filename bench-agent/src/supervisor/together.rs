//! Runs this member's part of a group's benchmark, and ends it together with the others.

use std::{
    env,
    net::TcpListener,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use assay_report::{
    Cause, Measured, Problem, Report,
    plan::{Command, Kind, Launcher, Network, SOCKET},
};
use tokio::sync::Notify;

use super::{child::Child, watch::POLL_EVERY};
use crate::{
    Result,
    command::{
        self, Invocation,
        launcher::{self, Placement},
        pair,
        relay::Relay,
    },
    group::{self, Blame, Group, NcclLog, checks, unusable},
    host,
    worker_protocol::{Event, Request},
};

/// How long before a benchmark's deadline its processes are looked at, since the first member to reach it ends them all.
const LAST_LOOK: Duration = Duration::from_millis(500);
const COMMAND_POLL: Duration = Duration::from_millis(20);
/// How long a client is started again and again while its server does not listen, and how often.
const SERVER_PATIENCE: Duration = Duration::from_mins(1);
const REDIAL: Duration = Duration::from_millis(250);

/// Fails, on every member alike, unless all can measure and are alike.
pub fn get_ready(group: &mut Group, report: &Report) -> Result<()> {
    group.agree(check_own(report))?;
    let counts = group.gather(report.environment.gpus.len())?;
    let most = counts.iter().copied().max().unwrap_or_default();
    let own = report.environment.gpus.len();
    let tool = report.environment.vendor().tool();
    let message = format!("its pod sees {own} GPUs, and another member's {most}. Check {tool}.");
    group.agree(if own == most { Ok(()) } else { Err(Problem::new(Cause::NoDevice, message)) })?;
    checks::ports(group)
}

fn check_own(report: &Report) -> Result<()> {
    report.problem.clone().map_or(Ok(()), Err)?;
    if report.environment.gpus.iter().any(|gpu| gpu.mig_profile.is_some()) {
        return Err(Problem::new(Cause::SetupError, "NCCL cannot use MIG slices, so a group needs whole GPUs."));
    }
    for benchmark in &report.plan.benchmarks {
        if let Kind::Command(command @ Command { launcher: Some(launcher), .. }) = &benchmark.kind {
            launcher::check_is_installed(command, *launcher)?;
        }
    }
    report.plan.group.iter().flat_map(|group| &group.network).try_for_each(checks::verbs)
}

/// One benchmark, as one member of a group runs it.
pub struct Together<'a> {
    group: &'a mut Group,
    network: Option<&'a Network>,
    gpus: usize,
    interface: String,
    log: NcclLog,
    limit: Duration,
    deadline: Instant,
    /// The worker has given its part of a gathering, and waits for the others'.
    is_waiting: bool,
    /// What the looks at its processes found, just before the deadline.
    is_stuck: Option<bool>,
    /// The most that it can be blamed for, unless it is stuck.
    most_blame: Blame,
}

impl<'a> Together<'a> {
    pub fn begin(group: &'a mut Group, network: Option<&'a Network>, gpus: usize, limit: Duration) -> Result<Self> {
        let interface = group::interface_of(group.own().address)?;
        let log = NcclLog::new()
            .map_err(|error| Problem::new(Cause::SetupError, format!("cannot keep NCCL's log: {error}")))?;
        let deadline = Instant::now() + limit;
        Ok(Self {
            group,
            network,
            gpus,
            interface,
            log,
            limit,
            deadline,
            is_waiting: false,
            is_stuck: None,
            most_blame: Blame::Own,
        })
    }

    pub fn group(&self) -> &Group {
        self.group
    }

    pub fn worker_variables(&self) -> Vec<(String, String)> {
        self.log.worker_variables(self.network, &self.interface)
    }

    /// The worker's next event. Its gatherings are served on the way.
    pub fn next_event(&mut self, child: &mut Child) -> std::result::Result<Event, RecvTimeoutError> {
        self.listen(if self.is_waiting { POLL_EVERY } else { Duration::ZERO });
        if let Some(values) = self.is_waiting.then(|| self.group.gathered()).flatten() {
            child.send(&Request::Gathered(values));
            self.is_waiting = false;
        }
        let event = child.next_event(if self.is_waiting { Duration::ZERO } else { POLL_EVERY });
        if let Ok(Event::Gives(value)) = &event {
            self.group.give(value.clone());
            self.is_waiting = true;
        }
        event
    }

    fn listen(&mut self, within: Duration) {
        self.group.listen(within);
        let left = self.deadline.saturating_duration_since(Instant::now());
        if is_look_due(self.is_stuck, left, self.group.must_stop()) {
            self.is_stuck = Some(host::has_stuck_descendant());
        }
    }

    /// `meanwhile` is called often.
    pub fn run_command(&mut self, command: &Command, mut meanwhile: impl FnMut()) -> Result<Measured> {
        let mut relay = None;
        let Some(mut invocation) = self.invocation(command, &mut relay, &mut meanwhile)? else {
            return Ok(Measured::default());
        };
        invocation.defaults.push(NcclLog::interface_variable(&self.interface));
        invocation.overrides.extend(self.log.variables(self.network));
        let is_daemon = command.launcher == Some(Launcher::Mpi) && self.group.place() > 0;
        let mut measured = self.supervise(command, &invocation, is_daemon, &mut relay, &mut meanwhile);
        if command.is_client_and_server() {
            let is_client = self.group.place() == 0;
            let patience = self.deadline.min(Instant::now() + SERVER_PATIENCE);
            while is_client && pair::found_no_server(&measured) && !self.group.must_stop() && Instant::now() < patience
            {
                self.listen(REDIAL);
                measured = self.supervise(command, &invocation, false, &mut None, &mut meanwhile);
            }
            if (is_client && pair::found_no_server(&measured)) || pair::failed_between_the_ends(&measured) {
                self.most_blame = Blame::WholeJob;
            }
        }
        // How the job went is for mpirun to say, unless the shell could not even start the daemon.
        let exit_code = measured.execution.as_ref().and_then(|execution| execution.exit_code);
        measured.problem.take_if(|_| is_daemon && !matches!(exit_code, Some(126 | 127)));
        if let Some(problem) = &mut measured.problem {
            problem.message = launcher::with_node_names(&problem.message, self.group.members()).into();
        }
        Ok(measured)
    }

    /// Runs the program once, and stops it when the group has no more use for it.
    fn supervise(
        &mut self,
        command: &Command,
        invocation: &Invocation,
        is_daemon: bool,
        relay: &mut Option<Relay>,
        meanwhile: &mut impl FnMut(),
    ) -> Measured {
        let limit = self.limit;
        let stop = &Notify::new();
        thread::scope(|scope| {
            let (sender, outcome) = mpsc::channel();
            scope.spawn(move || sender.send(command::run_as(command, invocation, limit, stop)).ok());
            loop {
                match outcome.try_recv() {
                    Err(mpsc::TryRecvError::Empty) => self.listen(COMMAND_POLL),
                    ended => {
                        break ended
                            .unwrap_or_else(|_| Problem::new(Cause::BenchmarkCrashed, "the agent failed").into());
                    }
                }
                while let Some((host, script)) = relay.as_mut().and_then(Relay::next_call) {
                    self.group.run_on(host, script);
                }
                if self.group.must_stop() || (is_daemon && self.group.has_leader_ended()) {
                    stop.notify_one();
                }
                meanwhile();
            }
        })
    }

    /// `None` for a member on which mpirun has started nothing by its end.
    fn invocation(
        &mut self,
        command: &Command,
        relay: &mut Option<Relay>,
        meanwhile: &mut impl FnMut(),
    ) -> Result<Option<Invocation>> {
        let members = self.group.members().to_vec();
        let interface = self.interface.clone();
        let processes = command.processes_per_node.map_or(self.gpus.max(1), usize::from);
        let at = Placement { members: &members, place: self.group.place(), processes, interface: &interface };
        match command.launcher {
            None if command.is_client_and_server() => Ok(Some(pair::invocation(command, &members, at.place))),
            None => Err(Problem::new(Cause::MissingLauncher, "a command of a group needs a launcher")),
            Some(Launcher::Torchrun) => {
                let free = TcpListener::bind((self.group.own().address, 0)).and_then(|socket| socket.local_addr());
                let ports = self.group.gather(free.map_err(unusable)?.port())?;
                Ok(Some(launcher::torchrun(command, &at, ports[0])))
            }
            Some(Launcher::Mpi) if at.place == 0 => {
                let mut invocation = launcher::mpirun(command, &at, &env::current_exe().map_err(unusable)?);
                invocation.overrides.push(relay.insert(Relay::open().map_err(unusable)?).variable());
                self.most_blame = Blame::WholeJob;
                Ok(Some(invocation))
            }
            Some(Launcher::Mpi) => loop {
                if let Some(script) = self.group.take_script() {
                    break Ok(Some(launcher::mpi_daemon(script, &at)));
                } else if self.group.has_leader_ended() || self.group.must_stop() || Instant::now() > self.deadline {
                    break Ok(None);
                }
                self.listen(COMMAND_POLL);
                meanwhile();
            },
        }
    }

    /// Waits for the others. What it gives names the member to blame, if that is this one.
    pub fn end(self, kind: &Kind, mut measured: Measured) -> Result<Measured> {
        let secrets = kind.command().map(|command| command::Secrets::of(command, |name| env::var_os(name)));
        self.log.add_to(&mut measured, &secrets.unwrap_or_default());
        if matches!(kind, Kind::Collective(_)) {
            let hosts = self.group.members().len();
            let execution = measured.execution.get_or_insert_default();
            execution.hosts = Some(hosts as u32);
            execution.ranks = Some((hosts * self.gpus.max(1)) as u32);
            execution.add_transports((self.gpus == 0).then(|| format!("NET/{SOCKET}").into()));
        }
        let has_ended_well = measured.problem.is_none() && Instant::now() < self.deadline;
        let blame = match Blame::of(measured.problem.as_ref()) {
            _ if self.is_stuck == Some(true) && !has_ended_well => {
                let limit = assay_report::Duration::from(self.limit);
                let message = format!(
                    "after {limit} one of its processes was stopped, or stuck in the kernel. Look in the kernel log"
                );
                measured.problem = Some(Problem::new(Cause::BenchmarkTimedOut, message));
                Blame::Own
            }
            Blame::TimedOut if self.is_waiting => Blame::Stopped,
            blame => blame.min(self.most_blame),
        };
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        measured.problem = self.group.end(measured.problem, blame, time_left)?;
        Ok(measured)
    }
}

/// A process that only reads a disk looks stuck now and then, so every look must agree.
fn is_look_due(was_stuck: Option<bool>, left: Duration, must_stop: bool) -> bool {
    match was_stuck {
        None => left <= LAST_LOOK,
        Some(was_stuck) => was_stuck && left > LAST_LOOK / 2 && !must_stop,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_looked_stuck_is_looked_at_again_until_shortly_before_the_deadline() {
        let due = |was_stuck| [600, 400, 100].map(|left| is_look_due(was_stuck, Duration::from_millis(left), false));
        assert_eq!(due(None), [false, true, true]);
        assert_eq!(due(Some(true)), [true, true, false]);
        assert_eq!(due(Some(false)), [false; 3]);
        assert!(!is_look_due(Some(true), LAST_LOOK, true));
    }
}
