//! Logs of nccl-tests, one for each pair of nodes, as tests of the same shape.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use assay_fabric::{Evidence, Test, components};
use assay_report::{
    Finite, Label, Measured, Metric, Series, Statistic, Text,
    fabric::Settings,
    plan::{Command, Format},
    readers, size_name,
};

/// One recorded fault cost only 28% at this size, and nothing smaller is on record.
const LEAST_SIZE: u64 = 32 << 20;
/// Of a log with no list of ranks, so much is searched for the names of hosts.
const SEARCHED_BYTES: usize = 8 << 10;
/// So many nodes that were tested only with each other are a cluster of their own.
const OWN_CLUSTER: usize = 4;

type Hosts = [String; 2];
/// A test's two hosts, and its bus bandwidth or why it has none.
type Trial = (Hosts, Result<Finite, Text<400>>);

/// What must be alike for two figures to be compared.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    collective: Label,
    dtype: Option<Label>,
    ranks: Option<u32>,
    model: Option<Label>,
    size: u64,
}

/// A file's path, in the three pieces around the names of its hosts.
type Pattern = [String; 3];

struct Failed {
    path: String,
    name: String,
    text: Text<SEARCHED_BYTES>,
    hosts: Option<Hosts>,
    ranks: Option<u32>,
    figures: BTreeMap<Shape, Finite>,
    why: Text<400>,
}

#[derive(Default)]
struct Alike {
    trials: Vec<Trial>,
    hosts: BTreeSet<String>,
    patterns: BTreeSet<Pattern>,
}

#[derive(Default)]
pub struct PairLogs {
    shapes: BTreeMap<Shape, Alike>,
    paths: BTreeSet<PathBuf>,
    failed: Vec<Failed>,
    unusable: Vec<String>,
}

impl PairLogs {
    pub fn add(&mut self, path: &Path, name: &str, text: &str) {
        self.paths.insert(path.to_owned());
        let measured = Command::of_saved(Format::NcclTests).read(text);
        let named: Vec<String> = readers::nccl_hosts(text).into_iter().map(str::to_owned).collect();
        let wrong = measured.answers.iter().find(|answer| !answer.is_right());
        let wrong = wrong.map(|answer| format!("wrong values: {}", answer.finding()));
        let failure = wrong.or(measured.problem.as_ref().map(ToString::to_string));
        let mut figures = figures(&measured);
        let path = path.display().to_string();
        match (Hosts::try_from(named), failure) {
            (Err(named), failure) if named.len() > 2 || failure.is_none() => {
                self.unusable
                    .push(format!("{name} names {} hosts in its list of ranks, and a pair has 2.", named.len()));
            }
            (hosts, Some(why)) => self.failed.push(Failed {
                path,
                name: name.to_owned(),
                text: text.into(),
                hosts: hosts.ok(),
                ranks: measured.execution.and_then(|execution| execution.ranks),
                figures,
                why: format!("{name}: {why}").into(),
            }),
            (hosts, None) => {
                let hosts = hosts.unwrap_or_default();
                figures.retain(|shape, _| shape.size >= LEAST_SIZE);
                let least = size_name(LEAST_SIZE);
                let small =
                    || format!("{name} has no message of {least} or more, and smaller ones hide faults: use -e 1G.");
                self.unusable.extend(figures.is_empty().then(small));
                for (shape, figure) in figures {
                    let alike = self.shapes.entry(shape).or_default();
                    alike.patterns.extend(pattern(&path, &hosts));
                    alike.hosts.extend(hosts.clone());
                    alike.trials.push((hosts.clone(), Ok(figure)));
                }
            }
        }
    }

    /// The tests of each shape with its name, and why each file that is no test is none.
    pub fn finish(mut self, settings: &Settings) -> (Vec<(String, Evidence)>, Vec<String>) {
        let outputs: BTreeSet<PathBuf> =
            self.paths.iter().filter(|path| !is_stderr(path)).map(|path| path.with_extension("")).collect();
        let is_a_launch = |failed: &Failed| {
            let path = Path::new(&failed.path);
            failed.hosts.is_some() || !is_stderr(path) || !outputs.contains(&path.with_extension(""))
        };
        for failed in std::mem::take(&mut self.failed).into_iter().filter(is_a_launch) {
            match failed.hosts.clone().or_else(|| self.hosts_of(&failed)) {
                Some(hosts) => self.add_failure(hosts, failed),
                None => self.unusable.push(format!("{}; and it does not say which two hosts it is of.", failed.why)),
            }
        }
        let each = self.shapes.into_iter().flat_map(|(shape, alike)| clusters(&shape, alike.trials, settings));
        (each.collect(), self.unusable)
    }

    /// A launch that failed lists no ranks. Its file is named as the others are, or mentions two hosts that they have.
    fn hosts_of(&self, failed: &Failed) -> Option<Hosts> {
        let known: BTreeSet<&str> = self.shapes.values().flat_map(|alike| &alike.hosts).map(String::as_str).collect();
        let by_pattern = |[before, between, after]: &Pattern| {
            let both = failed.path.strip_prefix(before)?.strip_suffix(after)?;
            let halves = both.match_indices(between).map(|(at, _)| [&both[..at], &both[at + between.len()..]]);
            let halves = halves.filter(|[a, b]| a != b && !a.is_empty() && !b.is_empty());
            let (count, halves) =
                halves.map(|it| (it.iter().filter(|half| known.contains(*half)).count(), it)).max()?;
            (count > 0).then(|| halves.map(str::to_owned))
        };
        let mentioned = |text: &str| {
            let is_edge = |beside: Option<char>| beside.is_none_or(|beside| !beside.is_alphanumeric());
            let is_word = |at: usize, host: &str| {
                is_edge(text[..at].chars().next_back()) && is_edge(text[at + host.len()..].chars().next())
            };
            let hosts = known.iter().filter(|host| text.match_indices(**host).any(|(at, _)| is_word(at, host)));
            Hosts::try_from(Vec::from_iter(hosts.map(|host| (*host).to_owned()))).ok()
        };
        let mut patterns = self.shapes.values().flat_map(|alike| &alike.patterns);
        mentioned(&failed.name).or_else(|| patterns.find_map(by_pattern)).or_else(|| mentioned(&failed.text))
    }

    /// It failed in the shape that it is most like and has no figure of. The tables that it finished count.
    fn add_failure(&mut self, hosts: Hosts, mut failed: Failed) {
        let own = pattern(&failed.path, &hosts);
        let likeness = |(shape, alike): &(&Shape, &Alike)| {
            let is_sibling = own.as_ref().is_some_and(|own| alike.patterns.contains(own));
            let ends = hosts.iter().filter(|host| alike.hosts.contains(*host)).count();
            let was_begun = failed.figures.keys().any(|begun| begun.collective == shape.collective);
            (
                shape.ranks == failed.ranks,
                is_sibling,
                ends,
                !failed.figures.contains_key(shape),
                was_begun,
                alike.hosts.len(),
            )
        };
        let shape = self.shapes.iter().max_by_key(likeness).map(|(shape, _)| shape.clone()).unwrap_or_default();
        failed.figures.remove(&shape);
        for (shape, figure) in failed.figures {
            self.shapes.entry(shape).and_modify(|alike| alike.trials.push((hosts.clone(), Ok(figure))));
        }
        self.shapes.entry(shape).or_default().trials.push((hosts, Err(failed.why)));
    }
}

/// Batch systems keep a launch's errors in a file beside its output.
fn is_stderr(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "err" || extension == "stderr")
}

/// Each collective's bus bandwidth at its largest size, out of place where it has both.
fn figures(measured: &Measured) -> BTreeMap<Shape, Finite> {
    let execution = measured.execution.clone().unwrap_or_default();
    let mut series: Vec<_> = measured.series.iter().filter(|it| it.metric == Metric::bus_bandwidth()).collect();
    series.sort_by_key(|series| series.dimensions.in_place != Some(true));
    let figure = |series: &Series| {
        let largest = series.points.iter().max_by_key(|point| point.size)?;
        let shape = Shape {
            collective: series.dimensions.variant.clone().unwrap_or_default(),
            dtype: series.dimensions.dtype.clone(),
            ranks: execution.ranks,
            model: execution.gpu_model.clone(),
            size: largest.size?,
        };
        Some((shape, largest.summarize()?.get(Statistic::Median)))
    };
    series.into_iter().filter_map(figure).collect()
}

fn pattern(path: &str, hosts: &Hosts) -> Option<Pattern> {
    let in_order = |[first, second]: [&String; 2]| {
        let (rest, after) = path.rsplit_once(second.as_str())?;
        let (before, between) = rest.rsplit_once(first.as_str())?;
        (!between.is_empty()).then(|| [before, between, after].map(str::to_owned))
    };
    in_order([&hosts[0], &hosts[1]]).or_else(|| in_order([&hosts[1], &hosts[0]]))
}

/// Two clusters with the same GPUs can have quite different networks.
fn clusters(shape: &Shape, trials: Vec<Trial>, settings: &Settings) -> Vec<(String, Evidence)> {
    let hosts = Vec::from_iter(BTreeSet::from_iter(trials.iter().flat_map(|(hosts, _)| hosts)));
    let place = |host: &String| hosts.binary_search(&host).unwrap_or_default();
    let parts = components(hosts.len(), trials.iter().map(|(ends, _)| ends.each_ref().map(place)));
    let (mut parts, small): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| part.len() >= OWN_CLUSTER);
    match &mut parts[..] {
        [only] => only.extend(small.concat()),
        _ => parts.extend(Some(small.concat()).filter(|rest| !rest.is_empty())),
    }
    let is_divided = parts.len() > 1;
    let cluster = |mut part: Vec<usize>| {
        part.sort_unstable();
        let test = |(ends, result): &Trial| {
            let [a, b] = ends.each_ref().map(|end| part.binary_search(&place(end)).ok());
            let rails = vec![result.as_ref().ok().copied()];
            Some(Test { round: 1, ends: [a?, b?], rails, waited_percent: 0, failure: result.clone().err() })
        };
        let names = part.iter().map(|host| hosts[*host].as_str().into());
        let around = if is_divided { format!(" around {}", hosts[part[0]]) } else { String::new() };
        let ranks = shape.ranks.map(|ranks| format!(" on {ranks} ranks")).unwrap_or_default();
        let name = match shape.size {
            0 => "the launches that failed".to_owned(),
            size => format!("{} of {}{ranks}{around}", shape.collective, size_name(size)),
        };
        (name, Evidence::saved(settings.clone(), names, trials.iter().filter_map(test).collect()))
    };
    parts.into_iter().map(cluster).collect()
}
