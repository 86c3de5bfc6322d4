//! Turns a saved file of any known form into a report.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use assay_crds::{
    BenchmarkRun,
    benchmark_run::BenchmarkRunSpec,
    criteria::Criteria,
    outcome::{Outcome, Reason},
    validate,
};
use assay_report::{
    Report, decode_text,
    plan::{Benchmark, Command, Format, Kind, Plan},
    readers, transport,
};
use serde_json::json;

use super::{nvidia_smi, shortfall};
use crate::manifest;

#[derive(clap::Args, Debug)]
#[group(skip)]
pub struct Options {
    /// A BenchmarkRun to hold the files against
    #[arg(short = 'f', long, value_name = "RUN.yaml")]
    filename: Option<PathBuf>,
    /// The manifest's benchmark that a tool's output is of; only its budgets then apply
    #[arg(long, value_name = "NAME", requires = "filename")]
    benchmark: Option<String>,
}

/// What files are read by and held against.
pub struct Rules {
    pub spec: Option<BenchmarkRunSpec>,
    pub criteria: Criteria,
    benchmark: Option<String>,
}

pub struct Input {
    pub report: Report,
    /// Tells copies of a file from other files.
    pub fingerprint: u64,
    /// What it lacks of the node's GPUs, or of the work that the manifest asks for.
    pub shortfall: Option<Outcome>,
}

impl Input {
    /// Whether it holds so few digits that they can come out the same twice by chance.
    pub fn may_repeat(&self) -> bool {
        let mut commands = self.report.plan.benchmarks.iter().map(|benchmark| benchmark.kind.command());
        commands.all(|command| command.is_some_and(|command| !command.traits().never_repeats))
    }
}

impl Options {
    pub fn rules(&self) -> Result<Rules> {
        let admit = |path: &PathBuf| {
            validate::admit::<BenchmarkRun>(manifest::read_run(path)?).with_context(|| path.display().to_string())
        };
        let mut rules = Rules::of(self.filename.as_ref().map(admit).transpose()?.map(|run| run.spec));
        if let (Some(name), Some(spec)) = (&self.benchmark, &rules.spec) {
            ensure!(
                spec.benchmarks.iter().any(|benchmark| benchmark.name == *name),
                "the manifest has no benchmark named {name:?}"
            );
            rules.criteria.budgets.retain(|budget| *budget.benchmark == *name);
        }
        Ok(Rules { benchmark: self.benchmark.clone(), ..rules })
    }
}

impl Rules {
    /// For all the benchmarks of a manifest, or of none.
    pub fn of(spec: Option<BenchmarkRunSpec>) -> Self {
        let criteria = spec.as_ref().map(|spec| spec.criteria.clone()).unwrap_or_default();
        Self { spec, criteria, benchmark: None }
    }

    /// A file that cannot be read has no verdict. One that is read and not whole has a problem in its report.
    pub fn load(&self, path: &Path) -> Result<Input, Outcome> {
        let input = manifest::read_bounded(path, readers::MAX_OUTPUT_BYTES).and_then(|bytes| self.read(&bytes));
        input.map_err(|error| Outcome::no_verdict(Reason::UnreadableOutput, format!("{error:#}")))
    }

    pub fn read(&self, bytes: &[u8]) -> Result<Input> {
        let text = decode_text(bytes);
        ensure!(!text.trim().is_empty(), "the file is empty");
        let mut report = if text.contains("\"agentVersion\"") {
            agent_report(&text)?
        } else if nvidia_smi::is_its_output(&text) {
            nvidia_smi::read(&text)?
        } else {
            self.tool_output(&text)?
        };
        let lacking_work = self.spec.as_ref().and_then(|spec| self.hold_to(spec, &mut report));
        let shortfall = shortfall::missing_gpus(self.spec.as_ref(), &report).or(lacking_work);
        // Of what was read, so that a copy is still one after its line endings or its prefixes have changed.
        let mut hasher = DefaultHasher::new();
        json!([report.started_at, report.results.iter().map(|result| &result.measured.series).collect::<Vec<_>>()])
            .to_string()
            .hash(&mut hasher);
        Ok(Input { report, fingerprint: hasher.finish(), shortfall })
    }

    /// Puts the report under the manifest's policies, and says what work it lacks.
    fn hold_to(&self, spec: &BenchmarkRunSpec, report: &mut Report) -> Option<Outcome> {
        let mut wanted = shortfall::wanted(spec, report);
        wanted.benchmarks.retain(|benchmark| self.is_chosen(benchmark));
        let Plan { backend_policy, hardware, .. } = &mut report.plan;
        *backend_policy = spec.backend_policy;
        hardware.require_counters |= wanted.hardware.require_counters;
        hardware.allow_unknown_throttling |= wanted.hardware.allow_unknown_throttling;
        hardware.fail_on_throttle = wanted.hardware.fail_on_throttle.or(hardware.fail_on_throttle);
        hardware.link_width = wanted.hardware.link_width.or(hardware.link_width);
        hardware.link_generation = wanted.hardware.link_generation.or(hardware.link_generation);
        hardware.power_limit_watts = wanted.hardware.power_limit_watts.or(hardware.power_limit_watts);
        shortfall::missing_work(&wanted, report).filter(|_| !assay_verdict::is_saved_output(report))
    }

    fn is_chosen(&self, benchmark: &Benchmark) -> bool {
        self.benchmark.as_ref().is_none_or(|name| *name == benchmark.name)
    }

    fn tool_output(&self, text: &str) -> Result<Report> {
        let formats = readers::detect(text);
        let is_in_manifest = |format: &&Format| self.commands(**format).next().is_some();
        // Plain JSON cannot be read without a manifest, so without one any other sign counts for more.
        let format = formats.iter().find(is_in_manifest).or(formats.iter().min_by_key(|it| **it == Format::Json));
        let format = *format.with_context(|| {
            let tools: Vec<&str> = Format::ALL.iter().map(|format| format.tool().name).collect();
            format!("no line has a known form: a bench-agent report, nvidia-smi -q -x, {}", tools.join(", "))
        })?;
        let (name, command) = self.command(format)?;
        let measured = command.read(text);
        Ok(assay_verdict::saved_output(Benchmark { name, timeout: None, kind: Kind::Command(command) }, measured))
    }

    /// The manifest's commands of this format, by name.
    fn commands(&self, format: Format) -> impl Iterator<Item = (&str, &Command)> {
        let chosen = self.spec.iter().flat_map(|spec| &spec.benchmarks).filter(|benchmark| self.is_chosen(benchmark));
        let commands = chosen.filter_map(|benchmark| Some((benchmark.name.as_str(), benchmark.kind.command()?)));
        commands.filter(move |(_, command)| command.format == format)
    }

    /// The benchmark that output of this format stands for: the manifest's command, or else what its budgets name.
    fn command(&self, format: Format) -> Result<(String, Command)> {
        let mut commands = self.commands(format);
        let tool = match (commands.next(), commands.next(), format) {
            (Some((name, command)), None, _) => return Ok((name.to_owned(), command.clone())),
            (Some((a, _)), Some((b, _)), _) => {
                bail!("it could be of the manifest's {a} or {b}: choose with --benchmark")
            }
            (None, _, Format::Json) => bail!(
                "plain JSON does not say which way is better: give -f a run with a command of format Json that lists the metrics"
            ),
            (None, ..) => format.tool().name,
        };
        let command = Command::of_saved(format);
        let budgets = self
            .criteria
            .budgets
            .iter()
            .filter(|budget| command.metrics().iter().any(|metric| metric.name == budget.metric));
        let names: BTreeSet<&str> = budgets.map(|budget| &*budget.benchmark).collect();
        Ok((names.first().filter(|_| names.len() == 1).unwrap_or(&tool).to_string(), command))
    }
}

/// A report alone, or one line of a log: the agent's progress and a launcher's prefix may surround it.
fn agent_report(text: &str) -> Result<Report> {
    ensure!(
        !text.contains("\"BenchmarkReport\""),
        "it is a BenchmarkReport, which has been judged: show it with kubectl assay report"
    );
    let mut lines = text.lines().filter_map(|line| line.find("{\"formatVersion\"").map(|at| &line[at..]));
    let json = match (lines.next(), lines.next()) {
        (Some(_), Some(_)) => bail!("it holds more than one report: save each to a file of its own"),
        (Some(line), None) if line.trim_end().ends_with('}') => line,
        _ => text,
    };
    // An unknown field is passed over, as that of a later agent. This one may have been its faults.
    if let Some((_, line)) = text.lines().zip(1..).find(|(line, _)| has_a_damaged_name(line)) {
        bail!("line {line}: the name of a field holds bytes that are no text");
    }
    Ok(transport::decode(json.as_bytes())?)
}

fn has_a_damaged_name(json: &str) -> bool {
    json.split('"').zip(json.split('"').skip(1)).any(|(quoted, after)| {
        quoted.contains(char::REPLACEMENT_CHARACTER) && !quoted.ends_with('\\') && after.trim_start().starts_with(':')
    })
}

/// Each file's name, with its folder only where the names alone would clash.
pub fn names(paths: &[PathBuf]) -> Vec<String> {
    let short = |path: &PathBuf| path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
    let mut counts: HashMap<String, usize> = HashMap::new();
    paths.iter().for_each(|path| *counts.entry(short(path)).or_default() += 1);
    paths.iter().map(|path| if counts[&short(path)] == 1 { short(path) } else { path.display().to_string() }).collect()
}

/// One path for all the ways of naming a file.
pub fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// A file that is named twice would be its own peer, or its own repeat.
pub fn ensure_distinct(paths: &[PathBuf]) -> Result<()> {
    let mut seen = BTreeSet::new();
    match paths.iter().find(|path| !seen.insert(identity(path))) {
        Some(path) => bail!("{} is named twice", path.display()),
        None => Ok(()),
    }
}
