//! The long-running programs of a cluster, each with its log in the current folder.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::credentials::INNER_KUBECONFIG;
use crate::cluster::outage::{outage_file, running_file};
use crate::{Run, tool};

const PATIENCE: Duration = Duration::from_secs(240);

#[derive(Default)]
pub(super) struct Services(Vec<Service>);

struct Service {
    name: String,
    arguments: Vec<OsString>,
    process: Option<Pid>,
    started: Instant,
}

impl Services {
    pub fn start(&mut self, name: &str, command: &Command) -> Result<()> {
        let arguments = [command.get_program()].into_iter().chain(command.get_args()).map(OsString::from).collect();
        let mut service = Service { name: name.to_owned(), arguments, process: None, started: Instant::now() };
        if !Path::new(&outage_file(name)).exists() {
            service.spawn()?;
        }
        self.0.push(service);
        Ok(())
    }

    /// Reaps every process that ends. A service is kept running, or kept down while an outage asks for that.
    pub fn supervise(mut self) -> Result<()> {
        loop {
            while let Some(ended) = waitpid(None, Some(WaitPidFlag::WNOHANG)).ok().and_then(|status| status.pid()) {
                if let Some(service) = self.0.iter_mut().find(|service| service.process == Some(ended)) {
                    service.process = None;
                    fs::remove_file(running_file(&service.name))?;
                }
            }
            for service in &mut self.0 {
                match (service.process, Path::new(&outage_file(&service.name)).exists()) {
                    (Some(process), true) => kill(process, Signal::SIGKILL)?,
                    (None, false) if service.started.elapsed() > Duration::from_secs(1) => service.spawn()?,
                    _ => {}
                }
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Waits until `check` passes for the service `name`. A service that exits meanwhile ends the wait.
    pub fn wait_for<T>(&self, name: &str, check: impl Fn() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            for Service { name, process, .. } in self.0.iter().filter(|service| service.process.is_some()) {
                let status = waitpid(*process, Some(WaitPidFlag::WNOHANG))?;
                ensure!(
                    status == WaitStatus::StillAlive,
                    "{name} ended ({status:?}); its log ends:\n{}",
                    log_tail(name)
                );
            }
            match check() {
                Ok(value) => return Ok(value),
                Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(500)),
                Err(error) => bail!("{name} is not ready: {error:#}\nIts log ends:\n{}", log_tail(name)),
            }
        }
    }
}

impl Service {
    fn spawn(&mut self) -> Result<()> {
        let log = File::options().create(true).append(true).open(format!("{}.log", self.name))?;
        let child = tool(&self.arguments[0]).args(&self.arguments[1..]).stdout(log.try_clone()?).stderr(log).spawn();
        let child = child.with_context(|| format!("cannot start {}; `make tools` installs it", self.name))?;
        (self.process, self.started) = (Some(Pid::from_raw(child.id().try_into()?)), Instant::now());
        Ok(fs::write(running_file(&self.name), "")?)
    }
}

pub(super) fn kubectl(args: &[&str]) -> Result<String> {
    tool("kubectl").args(["--kubeconfig", INNER_KUBECONFIG, "--cache-dir=/run/kubectl"]).args(args).run()
}

fn log_tail(name: &str) -> String {
    let log = fs::read_to_string(format!("{name}.log")).unwrap_or_default();
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}
