//! Runs one benchmark after another, each to its deadline and under watch.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use assay_report::{
    BenchmarkResult, Cause, Gpu, Measured, Problem, Sharing, Text,
    hardware::Validity,
    plan::{Benchmark, Command, Kind, Plan, Sensitivity},
};

use super::{
    child::Child,
    findings::Findings,
    watch::{POLL_EVERY, Watch},
};
use crate::{
    backend::Target,
    command,
    worker::{Event, Request, Work},
};

pub struct Session<'a> {
    plan: &'a Plan,
    epoch: Instant,
    /// The GPUs of each worker process.
    crews: Vec<Vec<Target>>,
    worker: Option<Child>,
    /// Absent on the fallback.
    watch: Option<Watch>,
    warnings: Vec<Text>,
}

impl<'a> Session<'a> {
    pub fn new(plan: &'a Plan, gpus: &[Gpu], watch: Option<Watch>, epoch: Instant) -> Self {
        Self { plan, epoch, crews: crews(gpus), worker: None, watch, warnings: Vec::new() }
    }

    pub fn run(&mut self, benchmark: &Benchmark) -> BenchmarkResult {
        let (name, is_speed) = (benchmark.name.as_str().into(), benchmark.kind.sensitivity() == Sensitivity::Speed);
        if let Some(measured) = self.ruled_out(&benchmark.kind) {
            return BenchmarkResult { name, validity: Validity::NotApplicable, validity_note: None, measured };
        }
        self.watch.iter_mut().for_each(Watch::begin_benchmark);
        let limit = benchmark.timeout(&self.plan.sampling);
        let measured = match &benchmark.kind {
            Kind::Command(command) => self.run_command(command, limit),
            built_in => self.run_built_in(built_in, limit),
        };
        let ran = measured.not_applicable.is_none();
        let validity = self.watch.as_mut().map(Watch::end_benchmark).filter(|_| is_speed && ran);
        let (validity, validity_note) = validity.unwrap_or((Validity::NotApplicable, None));
        if ran {
            thread::sleep(self.plan.sampling.cooldown.get());
        }
        BenchmarkResult { name, validity, validity_note, measured }
    }

    /// Ends the worker, and hands back the watch and the workers' warnings.
    pub fn finish(self) -> (Option<Watch>, Vec<Text>) {
        drop(self.worker);
        (self.watch, self.warnings)
    }

    fn ruled_out(&self, kind: &Kind) -> Option<Measured> {
        let is_shared = self.plan.allocation.is_some_and(|allocation| allocation.sharing != Sharing::Exclusive);
        if is_shared && matches!(kind, Kind::MemoryTest(_)) {
            let why = "the GPU is shared, and the test would take its neighbours' memory";
            return Some(Measured { not_applicable: Some(why.into()), ..Measured::default() });
        }
        self.watch.as_ref()?.refusal().filter(|_| kind.sensitivity() == Sensitivity::Speed).map(Measured::from)
    }

    fn run_command(&mut self, command: &Command, limit: Duration) -> Measured {
        self.worker = None;
        thread::scope(|scope| {
            let (sender, outcome) = mpsc::channel();
            scope.spawn(move || sender.send(command::run(command, limit)).ok());
            loop {
                match outcome.recv_timeout(POLL_EVERY) {
                    Err(RecvTimeoutError::Timeout) => self.watch.iter_mut().for_each(Watch::poll_if_due),
                    ended => {
                        self.watch.iter_mut().for_each(Watch::poll);
                        break ended.unwrap_or_else(|_| crashed("the agent failed while it ran the command").into());
                    }
                }
            }
        })
    }

    fn run_built_in(&mut self, kind: &Kind, limit: Duration) -> Measured {
        let (mut findings, deadline) = (Findings::default(), Instant::now() + limit);
        for (turn, targets) in (1..).zip(self.crews.clone()) {
            let mut child = match self.worker.take().map_or_else(|| Child::spawn(&targets), Ok) {
                Ok(child) => child,
                Err(error) => {
                    findings.take(Event::Problem(crashed(&format!("cannot start the measuring process: {error}"))));
                    break;
                }
            };
            let sampling = self.plan.sampling.divided(self.crews.len());
            self.watch.iter_mut().for_each(Watch::resume);
            child.send(&Request::Run(
                Work { kind: kind.clone(), sampling, targets, elapsed: self.epoch.elapsed() }.into(),
            ));
            let followed = self.follow(&mut child, &mut findings, deadline);
            self.watch.iter_mut().for_each(Watch::poll);
            match followed {
                Err(RecvTimeoutError::Disconnected) => findings.crashed(&child.exit_status()),
                Err(RecvTimeoutError::Timeout) => findings.timed_out(limit.into(), turn, self.crews.len()),
                Ok(()) => {}
            }
            // After an error a CUDA context stays broken, and NCCL keeps memory and peer access until its process ends.
            if findings.has_problem() {
                findings.add_output(&child.last_words());
                break;
            } else if self.crews.len() == 1 && !matches!(kind, Kind::Collective(_)) {
                self.worker = Some(child);
            }
        }
        findings.finish()
    }

    fn follow(
        &mut self,
        child: &mut Child,
        findings: &mut Findings,
        deadline: Instant,
    ) -> Result<(), RecvTimeoutError> {
        loop {
            let left = deadline.checked_duration_since(Instant::now()).ok_or(RecvTimeoutError::Timeout)?;
            match child.next_event(left.min(POLL_EVERY)) {
                Ok(Event::Done) => return Ok(()),
                Ok(Event::LinkBusy(gpu)) => {
                    self.watch.iter_mut().for_each(|watch| watch.read_link(gpu));
                    child.send(&Request::LinkRead);
                }
                Ok(Event::Warning(warning)) => self.warnings.push(warning),
                Ok(event) => findings.take(event),
                Err(RecvTimeoutError::Timeout) => {}
                Err(ended) => return Err(ended),
            }
            self.watch.iter_mut().for_each(Watch::poll_if_due);
        }
    }
}

/// Whole GPUs share a process. CUDA shows a process only one MIG slice, so each of those takes a turn in its own.
fn crews(gpus: &[Gpu]) -> Vec<Vec<Target>> {
    let target = |gpu: &Gpu| Target { index: gpu.index, uuid: gpu.uuid.to_string(), numa_node: gpu.numa_node };
    let (slices, whole): (Vec<&Gpu>, Vec<&Gpu>) = gpus.iter().partition(|gpu| gpu.mig_profile.is_some());
    let together = (slices.is_empty() || !whole.is_empty()).then(|| whole.into_iter().map(target).collect());
    together.into_iter().chain(slices.into_iter().map(|slice| vec![target(slice)])).collect()
}

fn crashed(message: &str) -> Problem {
    Problem::new(Cause::BenchmarkCrashed, message)
}
