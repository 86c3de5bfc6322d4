//! Runs one benchmark after another, each to its deadline and under watch.

use std::{
    collections::BTreeMap,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use assay_report::{
    BenchmarkResult, Cause, Gpu, Measured, Problem, Report, Sharing, Text, Vendor,
    hardware::{Finding, Validity},
    plan::{Benchmark, Command, Kind, Plan, Sensitivity},
};

use super::{
    child::Child,
    findings::Findings,
    together::Together,
    watch::{POLL_EVERY, Watch},
};
use crate::{
    backend::{Specification, Target},
    command,
    group::Group,
    vendor::amd,
    worker_protocol::{Event, Request, Work},
};

pub struct Session<'a> {
    plan: &'a Plan,
    gpus: &'a [Gpu],
    epoch: Instant,
    /// The GPUs of each worker process.
    targets_by_worker: Vec<Vec<Target>>,
    worker: Option<Child>,
    /// Absent on the fallback.
    watch: Option<Watch>,
    warnings: Vec<Text>,
    specifications: BTreeMap<u16, Specification>,
}

impl<'a> Session<'a> {
    pub fn new(plan: &'a Plan, gpus: &'a [Gpu], watch: Option<Watch>, epoch: Instant) -> Self {
        Self {
            plan,
            gpus,
            epoch,
            targets_by_worker: targets_by_worker(gpus),
            worker: None,
            watch,
            warnings: Vec::new(),
            specifications: BTreeMap::new(),
        }
    }

    pub fn run(&mut self, benchmark: &Benchmark) -> BenchmarkResult {
        if let Some(measured) = self.ruled_out(&benchmark.kind) {
            return BenchmarkResult::unwatched(&benchmark.name, measured);
        }
        self.watch.iter_mut().for_each(Watch::begin_benchmark);
        let limit = benchmark.timeout(&self.plan.sampling);
        let result = match &benchmark.kind {
            Kind::Command(command) => {
                let measured = self.run_command(command, limit);
                self.conclude(benchmark, measured, None)
            }
            built_in => {
                let findings = self.run_built_in(built_in, limit, None);
                let starved_percent = findings.starved_percent();
                self.conclude(benchmark, findings.finish(), starved_percent)
            }
        };
        self.cool_down(&result.measured);
        result
    }

    /// Fails if the group breaks up.
    pub fn run_together(&mut self, benchmark: &Benchmark, group: &mut Group) -> crate::Result<BenchmarkResult> {
        let limit = benchmark.timeout(&self.plan.sampling);
        let network = self.plan.group.as_ref().and_then(|group| group.network.as_ref());
        let refused = self.ruled_out(&benchmark.kind);
        // It also makes all deadlines fall together.
        let is_refused = group.gather(refused.is_some())?.contains(&true);
        let mut together = Together::begin(group, network, self.gpus.len(), limit)?;
        self.watch.iter_mut().for_each(Watch::begin_benchmark);
        let mut starved_percent = None;
        let measured = match &benchmark.kind {
            _ if is_refused => refused.unwrap_or_else(|| stopped().into()),
            Kind::Command(command) => {
                together.run_command(command, || self.watch.iter_mut().for_each(Watch::poll_if_due))?
            }
            built_in => {
                let findings = self.run_built_in(built_in, limit, Some(&mut together));
                starved_percent = findings.starved_percent();
                findings.finish()
            }
        };
        self.watch.iter_mut().for_each(Watch::poll);
        let result = self.conclude(benchmark, measured, starved_percent);
        let measured = together.end(&benchmark.kind, result.measured)?;
        // Not before the end, since the others work on until they hear of it.
        self.cool_down(&measured);
        Ok(BenchmarkResult { measured, ..result })
    }

    fn cool_down(&self, after: &Measured) {
        if after.not_applicable.is_none() {
            thread::sleep(self.plan.sampling.cooldown.get());
        }
    }

    /// Ends the benchmark's watch.
    fn conclude(&mut self, benchmark: &Benchmark, measured: Measured, starved_percent: Option<u8>) -> BenchmarkResult {
        let finding = self.watch.as_mut().map(Watch::end_benchmark);
        let result = BenchmarkResult::unwatched(&benchmark.name, measured);
        if result.measured.not_applicable.is_some() {
            return result;
        }
        let finding = finding.filter(|_| benchmark.kind.sensitivity() == Sensitivity::Speed);
        let Some(Finding { validity, note, heat_unconfirmed }) = finding else { return result };
        let is_believed = matches!(validity, Validity::Valid | Validity::Sampled)
            || (validity == Validity::Unknown && self.plan.hardware.accepts_unknown_throttling());
        match starved_percent.filter(|_| is_believed) {
            Some(percent) => {
                let note = format!("the agent waited for a processor for {percent}% of the time");
                BenchmarkResult { validity: Validity::Starved, validity_note: Some(note.into()), ..result }
            }
            None => BenchmarkResult { validity, validity_note: note, heat_unconfirmed, ..result },
        }
    }

    /// Ends the worker, then the watch, and adds what they found beside the results.
    pub fn finish(self, report: &mut Report) {
        drop(self.worker);
        for gpu in &mut report.environment.gpus {
            let Some(specification) = self.specifications.get(&gpu.index) else { continue };
            gpu.chip = Some(specification.chip);
            gpu.memory_gigabytes_per_second =
                gpu.memory_gigabytes_per_second.or(specification.memory_gigabytes_per_second);
        }
        if let Some(watch) = self.watch {
            watch.finish(report);
        }
        report.warnings.extend(self.warnings);
    }

    fn ruled_out(&self, kind: &Kind) -> Option<Measured> {
        if self.gpus.iter().any(|gpu| gpu.vendor == Vendor::Amd) && !matches!(kind, Kind::Command(_)) {
            return Some(Measured { not_applicable: Some(amd::NO_BUILT_IN.into()), ..Measured::default() });
        }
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

    fn run_built_in(&mut self, kind: &Kind, limit: Duration, mut together: Option<&mut Together<'_>>) -> Findings<'a> {
        let variables = together.as_ref().map(|it| it.worker_variables()).unwrap_or_default();
        let mut findings = Findings::new(self.gpus);
        let deadline = Instant::now() + limit;
        let is_mps = self.plan.allocation.is_some_and(|allocation| allocation.sharing == Sharing::Mps);
        for (turn, targets) in (1..).zip(self.targets_by_worker.clone()) {
            let mut child = match self.worker.take().map_or_else(|| Child::spawn(&targets, &variables), Ok) {
                Ok(child) => child,
                Err(error) => {
                    findings.take(Event::Problem(crashed(&format!("cannot start the measuring process: {error}"))));
                    break;
                }
            };
            let sampling = self.plan.sampling.divided(self.targets_by_worker.len());
            self.watch.iter_mut().for_each(Watch::resume);
            let membership = together.as_ref().map(|it| (it.group().place(), it.group().members().to_vec()));
            let work = Work { kind: kind.clone(), sampling, targets, elapsed: self.epoch.elapsed(), membership };
            child.send(&Request::Run(work.into()));
            let followed = self.follow(&mut child, &mut findings, deadline, together.as_deref_mut());
            self.watch.iter_mut().for_each(Watch::poll);
            match followed {
                Err(RecvTimeoutError::Disconnected) => findings.crashed(&child.exit_status()),
                Err(RecvTimeoutError::Timeout) if is_mps && !findings.has_opened_a_gpu() => {
                    findings.kept_out_by_mps(limit.into())
                }
                Err(RecvTimeoutError::Timeout) => findings.timed_out(limit.into(), turn, self.targets_by_worker.len()),
                Ok(()) => {}
            }
            // After an error a CUDA context stays broken, and NCCL keeps memory and peer access until its process ends.
            if findings.has_problem() {
                findings.add_output(&child.last_words());
                break;
            } else if self.targets_by_worker.len() == 1 && !matches!(kind, Kind::Collective(_)) {
                self.worker = Some(child);
            }
        }
        findings
    }

    fn follow(
        &mut self,
        child: &mut Child,
        findings: &mut Findings<'_>,
        deadline: Instant,
        mut together: Option<&mut Together<'_>>,
    ) -> Result<(), RecvTimeoutError> {
        loop {
            let left = deadline.checked_duration_since(Instant::now()).ok_or(RecvTimeoutError::Timeout)?;
            let event = match &mut together {
                Some(together) if together.group().must_stop() => {
                    findings.take(Event::Problem(stopped()));
                    return Ok(());
                }
                Some(together) => together.next_event(child),
                None => child.next_event(left.min(POLL_EVERY)),
            };
            match event {
                Ok(Event::Done) => return Ok(()),
                Ok(Event::LinkBusy(gpu)) => {
                    self.watch.iter_mut().for_each(|watch| watch.read_link(gpu));
                    child.send(&Request::LinkRead);
                }
                Ok(Event::Warning(warning)) => self.warnings.push(warning),
                Ok(event @ Event::Opened(gpu, specification)) => {
                    self.specifications.insert(gpu, specification);
                    findings.take(event);
                }
                Ok(event) => findings.take(event),
                Err(RecvTimeoutError::Timeout) => {}
                Err(ended) => return Err(ended),
            }
            self.watch.iter_mut().for_each(Watch::poll_if_due);
        }
    }
}

/// Whole GPUs share a process. CUDA shows a process only one MIG slice, so each of those takes a turn in its own.
pub fn targets_by_worker(gpus: &[Gpu]) -> Vec<Vec<Target>> {
    let target = |gpu: &Gpu| Target {
        index: gpu.index,
        uuid: gpu.uuid.to_string(),
        name: gpu.to_string(),
        numa_node: gpu.numa_node,
    };
    let (slices, whole): (Vec<&Gpu>, Vec<&Gpu>) = gpus.iter().partition(|gpu| gpu.mig_profile.is_some());
    let together = (slices.is_empty() || !whole.is_empty()).then(|| whole.into_iter().map(target).collect());
    together.into_iter().chain(slices.into_iter().map(|slice| vec![target(slice)])).collect()
}

fn stopped() -> Problem {
    Problem::new(Cause::MemberLost, "another member could not go on")
}

fn crashed(message: &str) -> Problem {
    Problem::new(Cause::BenchmarkCrashed, message)
}
