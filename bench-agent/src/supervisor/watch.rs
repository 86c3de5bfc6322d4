//! Watches the GPUs from before the first benchmark until after the last.

use std::{
    cmp,
    collections::BTreeMap,
    mem, thread,
    time::{Duration, Instant},
};

use assay_report::{
    Problem, Report, Text,
    hardware::{self, Admitted, Capture, GpuState, Link, Record, Slowdown, Validity, Watched},
    plan::{Kind, Plan},
};

use crate::vendor::nvidia::telemetry::Monitor;

pub const POLL_EVERY: Duration = Duration::from_millis(100);
/// A link that idled is given this many looks to reach its speed.
const LINK_LOOKS: usize = 20;
/// Utilization covers up to the last second, so the step before this one can still show in it.
const SETTLE: Duration = Duration::from_secs(3);

pub struct Watch {
    monitor: Monitor,
    first: Capture,
    admitted: Admitted,
    driver_version: Option<String>,
    expected_links: BTreeMap<u16, Link>,
    links: BTreeMap<u16, Link>,
    current: Watched,
    last_poll: Instant,
    warnings: Vec<Text>,
}

impl Watch {
    /// Must come before anything touches the GPUs.
    pub fn start(mut monitor: Monitor, report: &Report) -> Self {
        let (first, policy) = (settled(&mut monitor), &report.plan.hardware);
        let admitted = hardware::admit(policy, report.plan.allocation.unwrap_or_default().sharing, &first);
        let gpus = report.environment.gpus.iter();
        Self {
            driver_version: report.environment.driver_version.as_deref().map(str::to_owned),
            expected_links: gpus.filter_map(|gpu| Some((gpu.index, policy.expected_link(gpu.max_link?)))).collect(),
            links: BTreeMap::new(),
            current: Watched::default(),
            last_poll: Instant::now(),
            warnings: admitted.concerns().map(Into::into).collect(),
            monitor,
            first,
            admitted,
        }
    }

    pub fn refusal(&self) -> Option<Problem> {
        self.admitted.refusal()
    }

    pub fn begin_benchmark(&mut self) {
        self.current = Watched { before: self.monitor.capture_throttling(), ..Watched::default() };
        self.resume();
    }

    /// For after a time in which nothing was measured, which is no gap in the polling.
    pub fn resume(&mut self) {
        self.last_poll = Instant::now();
        self.poll();
    }

    pub fn poll_if_due(&mut self) {
        if self.last_poll.elapsed() >= POLL_EVERY {
            self.poll();
        }
    }

    /// For while a GPU's link is kept busy.
    pub fn read_link(&mut self, gpu: u16) {
        let Some(expected) = self.expected_links.get(&gpu).copied() else { return };
        for _ in 0..LINK_LOOKS {
            let Some(link) = self.monitor.link(gpu) else { break };
            let best = self.links.entry(gpu).or_insert(link);
            *best = cmp::max_by_key(*best, link, |link| (link.reaches(expected), link.generation, link.width));
            if best.reaches(expected) {
                break;
            }
            thread::sleep(POLL_EVERY);
            self.poll();
        }
    }

    /// The validity that the benchmark has if it measures speed.
    pub fn end_benchmark(&mut self) -> (Validity, Option<Text>) {
        let watched = Watched { after: self.monitor.capture_throttling(), ..mem::take(&mut self.current) };
        for (gpu, _) in watched.polls.iter().filter(|(_, polls)| polls.saw(Slowdown::Unexplained)) {
            self.warnings.push(format!("GPU {gpu} shows a {}", Slowdown::Unexplained).into());
        }
        watched.validity(self.driver_version.as_deref())
    }

    /// Must come after the last of the agent's own processes has left the GPUs.
    pub fn finish(mut self, report: &mut Report) {
        self.warnings.extend(self.unread_links(&report.plan));
        let (before, mut after, gpus) = (self.first, self.monitor.capture(), &report.environment.gpus);
        after.gpus.iter_mut().for_each(|state| state.link_under_load = self.links.get(&state.gpu).copied());
        for (before, after) in before.gpus.iter().zip(&after.gpus) {
            if before.processes.is_some() && after.processes > before.processes {
                self.warnings.push(format!("another process began to use GPU {} during the run", after.gpu).into());
            }
        }
        report.faults.extend(hardware::faults(&report.plan.hardware, gpus, &before, &after));
        // On the last result alone, so that a budget that an earlier benchmark missed still fails the node.
        if let Some(last) = report.results.iter_mut().rfind(|result| result.measured.not_applicable.is_none()) {
            last.measured.problem = last.measured.problem.take().or_else(|| hardware::silence(gpus, &before, &after));
        }
        report.warnings.extend(self.warnings.into_iter().chain(hardware::blind_spots(gpus, &before, &after)));
        report.hardware = Some(Record { admission: self.admitted.admission(), before, after });
    }

    /// A plan of commands alone is one step of a pod, and leaves the links to the step of built-in benchmarks.
    fn unread_links(&self, plan: &Plan) -> Option<Text> {
        let unread = self.expected_links.keys().filter(|gpu| !self.links.contains_key(gpu));
        let names: Vec<String> = unread.map(u16::to_string).collect();
        let has_built_in = plan.benchmarks.iter().any(|benchmark| !matches!(benchmark.kind, Kind::Command(_)));
        (has_built_in && !names.is_empty()).then(|| {
            format!("the PCIe link was not checked on GPU {}; it is read during transfer", names.join(", ")).into()
        })
    }

    pub fn poll(&mut self) {
        for (gpu, slowdowns) in self.monitor.poll() {
            self.current.polls.entry(gpu).or_default().add(slowdowns.as_deref());
        }
        self.current.longest_gap = self.current.longest_gap.max(self.last_poll.elapsed());
        self.last_poll = Instant::now();
    }
}

/// The first capture in which no GPU is busy, or the last that there is time for.
fn settled(monitor: &mut Monitor) -> Capture {
    let start = Instant::now();
    loop {
        let (is_last, capture) = (start.elapsed() >= SETTLE, monitor.capture());
        if is_last || !capture.gpus.iter().any(GpuState::is_busy) {
            return capture;
        }
        thread::sleep(POLL_EVERY);
    }
}
