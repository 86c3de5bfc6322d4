//! gpu-burn: lines of progress with a cell for each GPU, and a closing list of those that are OK or FAULTY.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::{Findings, Invocation, Tool, Traits, failed, has_any, pattern, unreadable};
use crate::{Better, Cause, Dimensions, Metric, Problem};

pub const TOOL: Tool = Tool {
    name: "gpu-burn",
    detect: |text| {
        has_any(text, &["proc'd:", "Burning for ", "Using compare file", "Initialized device "])
            || TESTED.is_match(text)
    },
    metrics: |_| metrics().into(),
    read,
    traits: Traits { gives_verdict: true, gauges: &["temperature"], ..Traits::NONE },
};

const MAX_GPUS: usize = 256;

static WORK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(-?\d+) +\((\d+) Gflop/s\)"));
static ERRORS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(-?\d+)(?: +\((WARNING|DIED)!\))?"));
static TEMPERATURE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\d+) C|--"));
static MODEL: LazyLock<Regex> = LazyLock::new(|| pattern(r"GPU \d+: ([ -~]+) \(UUID: "));
static STARTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"Initialized device (\d+) [ -~]*using (FLOATS|DOUBLES)(, using Tensor Cores)?"));
static TESTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"Tested (\d+) GPUs:"));
static VERDICT: LazyLock<Regex> = LazyLock::new(|| pattern(r"GPU (\d+): (OK|FAULTY)\s*$"));

fn metrics() -> [Metric; 2] {
    [Metric::new("throughput", "GFLOP/s", Better::Higher), Metric::new("temperature", "C", Better::Lower)]
}

/// One launch.
#[derive(Default)]
struct Burn {
    /// The line on which it first showed.
    began: Option<usize>,
    /// How many GPUs nvidia-smi listed before it.
    listed: usize,
    /// Those that said they had started.
    devices: BTreeSet<u16>,
    arithmetic: Option<String>,
    percent: f64,
    gpus: Vec<Gpu>,
    /// Whether it has begun to stop its processes.
    is_stopping: bool,
    /// The line on which another launch began, before this one had ended.
    interrupted_at: Option<usize>,
    /// From the head of the closing list: how many GPUs it has, and how many of them have been read.
    closing: Option<(usize, usize)>,
}

#[derive(Clone, Default)]
struct Gpu {
    products: i64,
    gigaflops: f64,
    celsius: Option<f64>,
    /// How often its count of products has risen, and how far the burn had come when it last did.
    reports: u32,
    reported_at_percent: f64,
    /// The first line that shows wrong values of it.
    wrong_at: Option<usize>,
    died_at: Option<usize>,
}

fn read(text: &str, _: &Invocation, findings: &mut Findings) -> Result<(), Problem> {
    let mut burn = Burn::default();
    let mut end = Ok(());
    for (content, line) in text.lines().zip(1..) {
        end = end.and(burn.line(line, content, findings));
        if burn.closing.is_some_and(|(count, read)| read == count) {
            end = end.and(std::mem::take(&mut burn).finish(line, findings));
        }
    }
    end.and(burn.finish(text.lines().count(), findings))
}

impl Burn {
    fn line(&mut self, line: usize, content: &str, findings: &mut Findings) -> Result<(), Problem> {
        // The processes' own output can follow a line of progress, which has no end of its own.
        if let Some(started) = STARTED.captures(content) {
            self.devices.extend(started[1].parse::<u16>());
            let cores = if started.get(3).is_some() { " on tensor cores" } else { "" };
            self.arithmetic = Some(format!("{}{cores}", started[2].to_lowercase()));
        }
        self.is_stopping |= content.contains("Killing processes");
        if let Some((before, cells)) = content.split_once("proc'd:") {
            self.began.get_or_insert(line);
            return self.progress(line, before, cells);
        } else if content.contains("Burning for ") {
            self.began.get_or_insert(line);
            // Into a file or a pipe, each process prints this again as it ends, from the buffer that it inherited.
            if !self.is_stopping && !self.gpus.is_empty() {
                self.interrupted_at.get_or_insert(line);
            }
        } else if let Some(model) = MODEL.captures(content) {
            self.listed += 1;
            findings.execution.gpu_model.get_or_insert_with(|| model[1].into());
        } else if let Some(tested) = TESTED.captures(content) {
            self.began.get_or_insert(line);
            let count = tested[1].parse().unwrap_or(usize::MAX);
            self.closing = Some((count, 0));
            return self.expect_gpus(line, count);
        } else if let Some(verdict) = VERDICT.captures(content) {
            return self.verdict(line, &verdict[1], &verdict[2]);
        } else if has_any(content, &["Couldn't init", "Failure during compute", "No clients are alive", "No CUDA"]) {
            return Err(failed(line, content.trim()));
        }
        Ok(())
    }

    fn expect_gpus(&mut self, line: usize, count: usize) -> Result<(), Problem> {
        if self.gpus.is_empty() && count <= MAX_GPUS {
            self.gpus = vec![Gpu::default(); count];
        }
        match self.gpus.len() {
            0 => Err(unreadable(line, format!("it shows {count} GPUs, and must show 1 to {MAX_GPUS}"))),
            known if known != count => {
                Err(unreadable(line, format!("it shows {count} GPUs, and earlier lines {known}")))
            }
            _ => Ok(()),
        }
    }

    fn progress(&mut self, line: usize, before: &str, cells: &str) -> Result<(), Problem> {
        let damaged = || unreadable(line, "the line of progress lacks some GPU's work, Gflop/s or errors");
        let (work, rest) = cells.split_once("errors:").ok_or_else(damaged)?;
        let (errors, temperatures) = rest.split_once("temps:").ok_or_else(damaged)?;
        let count = WORK.find_iter(work).count();
        if count == 0 || ERRORS.find_iter(errors).count() != count {
            return Err(damaged());
        }
        self.expect_gpus(line, count)?;
        let percent = before.trim_end().strip_suffix('%').and_then(|rest| rest.rsplit([' ', ':', '\t']).next());
        let percent = percent.and_then(|percent| percent.parse().ok()).unwrap_or(self.percent);
        if percent < self.percent {
            self.interrupted_at.get_or_insert(line);
        }
        self.percent = percent;
        let mut temperatures = TEMPERATURE.captures_iter(temperatures).map(|cell| cell.get(1)?.as_str().parse().ok());
        for ((gpu, work), errors) in
            self.gpus.iter_mut().zip(WORK.captures_iter(work)).zip(ERRORS.captures_iter(errors))
        {
            let products = work[1].parse().map_err(|_| damaged())?;
            if products > gpu.products {
                gpu.reports += 1;
                gpu.reported_at_percent = self.percent;
            }
            gpu.products = products;
            gpu.gigaflops = work[2].parse().map_err(|_| damaged())?;
            gpu.celsius = [gpu.celsius, temperatures.next().flatten()].into_iter().flatten().reduce(f64::max);
            // A process that dies reports one error, of -1, and the closing list then calls its GPU FAULTY.
            if products < 0 || errors.get(2).is_some_and(|note| note.as_str() == "DIED") {
                gpu.died_at.get_or_insert(line);
            } else if &errors[1] != "0" {
                gpu.wrong_at.get_or_insert(line);
            }
        }
        Ok(())
    }

    fn verdict(&mut self, line: usize, index: &str, verdict: &str) -> Result<(), Problem> {
        let misplaced = || unreadable(line, format!("GPU {index} is out of its place in a closing list"));
        let (_, read) = self.closing.as_mut().filter(|(_, read)| index.parse() == Ok(*read)).ok_or_else(misplaced)?;
        let gpu = self.gpus.get_mut(*read).ok_or_else(misplaced)?;
        *read += 1;
        if verdict == "FAULTY" && gpu.died_at.is_none() {
            gpu.wrong_at.get_or_insert(line);
        }
        Ok(())
    }

    fn finish(self, line: usize, findings: &mut Findings) -> Result<(), Problem> {
        let Some(began) = self.began else { return Ok(()) };
        // Under -i the one GPU is called GPU 0, whichever it is.
        let chosen = self.devices.first().filter(|_| self.gpus.len() == 1 && self.devices.len() == 1);
        let gpus = || self.gpus.iter().zip(chosen.copied().unwrap_or(0)..=u16::MAX);
        for (wrong_at, index) in gpus().filter_map(|(gpu, index)| Some((gpu.wrong_at?, index))) {
            findings.wrong_on(wrong_at, "the burn", Some(index), "its products differ from each other".to_owned());
        }
        if let Some((died_at, index)) = gpus().find_map(|(gpu, index)| Some((gpu.died_at?, index))) {
            return Err(failed(
                died_at,
                format!("the process of GPU {index} died. Look for Xid errors in the kernel log"),
            ));
        }
        if self.interrupted_at.is_some() || self.closing.is_none_or(|(count, read)| read < count) {
            let cause =
                format!("the burn that began on line {began} has no whole closing list: it hung, crashed or was cut");
            return Err(unreadable(self.interrupted_at.unwrap_or(line), cause));
        }
        findings.execution.ranks = Some(self.gpus.len() as u32);
        if self.listed > self.gpus.len() {
            findings.warn(format!("it burned {} of the {} GPUs that it lists", self.gpus.len(), self.listed));
        }
        gpus().try_for_each(|(gpu, index)| self.record(line, gpu, index, findings))
    }

    fn record(&self, line: usize, gpu: &Gpu, index: u16, findings: &mut Findings) -> Result<(), Problem> {
        let unmeasured =
            |cause: String| Err(Problem::new(Cause::NotMeasured, format!("line {line}: GPU {index} {cause}")));
        if gpu.products <= 0 || gpu.gigaflops == 0.0 {
            return unmeasured("reported no work, so its OK says nothing. Burn for longer.".to_owned());
        }
        // It had reported at least three times in what is now less than half of the burn.
        if gpu.reports >= 3 && gpu.reported_at_percent < self.percent / 2.0 {
            let percent = gpu.reported_at_percent;
            return unmeasured(format!(
                "reported no work after {percent}% of the burn. Look for Xid errors in the kernel log."
            ));
        }
        if gpu.wrong_at.is_none() {
            findings.passed(&format!("the burn of GPU {index}"));
        }
        let [throughput, temperature] = metrics();
        let of_gpu = Dimensions { gpu: Some(index), ..Dimensions::default() };
        let variant = self.arithmetic.as_deref().map(Into::into);
        findings.add(line, &throughput, Dimensions { variant, ..of_gpu.clone() }, None, gpu.gigaflops)?;
        gpu.celsius.map_or(Ok(()), |celsius| findings.add(line, &temperature, of_gpu, None, celsius))
    }
}
