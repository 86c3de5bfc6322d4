//! `compare` and `calibrate`: the paired comparison on files, one for each launch.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use assay_crds::{
    benchmark_report::Step,
    criteria::{Compare, CompareMode},
    outcome::{Calibration, Outcome, Reason, Verdict},
};
use assay_report::{
    decode_text,
    plan::{Launch, Side},
};
use assay_verdict::{Judgement, Pool, judge_pairs};
use serde_json::Value;

use super::input::{self, Input, Rules};
use crate::{
    manifest, output,
    results::{FORMAT_VERSION, Node, Results},
};

const MAX_REPEATS: usize = 256;
/// The JSON of a calibration also holds the changes that it was drawn from.
const MAX_CALIBRATION_BYTES: usize = 256 << 20;

/// Compare a candidate with a reference, from one file for each repeat, paired in order
#[derive(clap::Args, Debug)]
pub struct CompareArgs {
    /// The reference's repeats, at least 3
    #[arg(long, required = true, num_args = 1.., value_name = "FILE")]
    reference: Vec<PathBuf>,
    /// The candidate's repeats, as many
    #[arg(long, required = true, num_args = 1.., value_name = "FILE")]
    candidate: Vec<PathBuf>,
    /// Thresholds saved from `calibrate -o json`
    #[arg(long, value_name = "FILE")]
    calibration: Option<PathBuf>,
    #[command(flatten)]
    input: input::Options,
    #[command(flatten)]
    pub output: output::Options,
}

/// Find thresholds that fit the noise, from repeats of one build; save them with -o json
#[derive(clap::Args, Debug)]
pub struct CalibrateArgs {
    /// The repeats in the order in which they ran, at least 5
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    input: input::Options,
    #[command(flatten)]
    pub output: output::Options,
}

pub fn compare(args: &CompareArgs) -> Result<Results> {
    let read = |path: &PathBuf| read_calibration(path).with_context(|| format!("the calibration {}", path.display()));
    let calibration = args.calibration.as_ref().map(read).transpose()?;
    let sides = [&args.reference[..], &args.candidate];
    sides.into_iter().try_for_each(input::ensure_distinct)?;
    let rules = args.input.rules()?;
    let named = rules.spec.as_ref().and_then(|spec| spec.compare.as_ref()?.calibration.as_ref());
    ensure!(
        named.is_none() || calibration.is_some(),
        "the manifest asks for a calibration: give it with --calibration"
    );
    let node = judge(&rules, CompareMode::Gate, calibration.as_ref(), sides)?;
    let subject = format!("{} candidate files against {} of the reference", args.candidate.len(), args.reference.len());
    Ok(Results::new(subject, node.outcome.clone(), vec![node]))
}

pub fn calibrate(args: &CalibrateArgs) -> Result<Results> {
    input::ensure_distinct(&args.files)?;
    let count = args.files.len();
    // A B B A, as a pod would run them. An odd file out is paired with one of the other side a second time.
    let mut sides: [Vec<PathBuf>; 2] = Default::default();
    args.files.iter().enumerate().for_each(|(at, path)| sides[at.div_ceil(2) % 2].push(path.clone()));
    let shorter = usize::from(sides[1].len() < sides[0].len());
    sides[shorter].extend(sides[shorter].first().cloned().filter(|_| count % 2 == 1));
    let mut node = match count {
        ..5 => Node::new(
            "control",
            Outcome::no_verdict(Reason::TooFewRepeats, format!("a calibration needs 5 files, and has {count}.")).into(),
        ),
        _ => judge(&args.input.rules()?, CompareMode::Control, None, [&sides[0], &sides[1]])?,
    };
    let calibration = node.changes.as_mut().and_then(|changes| changes.calibration.take());
    Ok(Results {
        calibration,
        ..Results::new(format!("{count} repeats of one build"), node.outcome.clone(), vec![node])
    })
}

fn read_calibration(path: &Path) -> Result<Calibration> {
    let text = decode_text(&manifest::read_bounded(path, MAX_CALIBRATION_BYTES)?);
    let mut saved: Value = serde_json::from_str(&text).context("it is not JSON; save it with calibrate -o json")?;
    let version = saved["formatVersion"].as_u64().context("it has no formatVersion; save it with calibrate -o json")?;
    ensure!(
        version <= FORMAT_VERSION.into(),
        "it has format version {version}, and this build reads up to {FORMAT_VERSION}"
    );
    ensure!(
        saved["verdict"] == "Pass" && saved["calibration"].is_object(),
        "it holds no thresholds: only a control that passed has any"
    );
    Ok(serde_json::from_value(saved["calibration"].take())?)
}

struct Loaded<'a> {
    path: &'a Path,
    launch: Launch,
    input: Input,
}

fn judge(rules: &Rules, mode: CompareMode, calibration: Option<&Calibration>, sides: [&[PathBuf]; 2]) -> Result<Node> {
    let name = if mode == CompareMode::Gate { "candidate" } else { "control" };
    let repeats = sides[0].len().max(sides[1].len());
    ensure!(repeats <= MAX_REPEATS, "a side has {repeats} files, and may have {MAX_REPEATS}");
    let each = [Side::Reference, Side::Candidate].into_iter().flat_map(|side| {
        sides[side as usize].iter().zip(1..).map(move |(path, repeat)| {
            let input = rules.load(path).map_err(|unread| in_file(path, unread))?;
            Ok(Loaded { path, launch: Launch { side, repeat }, input })
        })
    });
    let files = match each.collect::<Result<Vec<Loaded<'_>>, Outcome>>() {
        Ok(files) => files,
        Err(unread) => return Ok(Node::new(name, unread.into())),
    };
    let objection = damaged(&files).or_else(|| short(&files)).or_else(|| copied(&files, mode));
    let steps: Vec<Step> = files.into_iter().map(step).collect();
    let skip = rules.spec.as_ref().and_then(|spec| spec.compare.as_ref()).map(|compare| compare.skip.clone());
    let compare = Compare { mode, repeats: Some(repeats as u16), skip: skip.unwrap_or_default(), ..Compare::default() };
    let mut judgement = judge_pairs(&rules.criteria, &compare, calibration, 1, &steps);
    let mut pool = Pool::default();
    judgement.paired.iter().for_each(|summary| pool.add(name, summary));
    judgement.warnings.extend(pool.judge(mode, "nodes").warnings.iter().map(|warning| (**warning).into()));
    let is_faulty = judgement.outcome.verdict == Verdict::Fail && !judgement.outcome.reason.is_slowdown();
    let mut node = Node::new(name, objection.filter(|_| !is_faulty).map_or(judgement, Judgement::from));
    steps.iter().for_each(|step| node.describe(&step.report));
    Ok(node)
}

/// A file stands where an image would, and is its own digest: [`copied`] has looked for sameness.
fn step(Loaded { path, launch, input: Input { mut report, .. } }: Loaded<'_>) -> Step {
    report.plan.launch = Some(launch);
    Step { image: path.display().to_string().into(), image_id: format!("{launch:?}").into(), report }
}

fn in_file(path: &Path, outcome: Outcome) -> Outcome {
    outcome.about(path.display())
}

/// A pod may lose one launch, since nobody can run it again in place. A file that is not whole can be replaced.
fn damaged(files: &[Loaded<'_>]) -> Option<Outcome> {
    files.iter().find_map(|Loaded { path, input: Input { report, .. }, .. }| {
        let problem =
            report.results.iter().find_map(|result| result.measured.problem.as_ref()).or(report.problem.as_ref())?;
        Some(in_file(path, Outcome::no_verdict(problem.cause.into(), problem.message.clone())))
    })
}

/// What the reference lacks is no fault of the candidate.
fn short(files: &[Loaded<'_>]) -> Option<Outcome> {
    files.iter().find_map(|file| {
        let outcome = in_file(file.path, file.input.shortfall.clone()?);
        let is_excused = file.launch.side == Side::Reference && outcome.verdict == Verdict::Fail;
        Some(if is_excused { Outcome::no_verdict(Reason::TooFewGpus, outcome.message) } else { outcome })
    })
}

/// A copy is no repeat and no other side.
fn copied(files: &[Loaded<'_>], mode: CompareMode) -> Option<Outcome> {
    let has_numbers = |file: &Loaded<'_>| file.input.report.results.iter().any(|it| !it.measured.series.is_empty());
    if !files.iter().any(has_numbers) {
        return None;
    }
    let all_alike = files.iter().all(|file| file.input.fingerprint == files[0].input.fingerprint);
    let pairs = files.iter().enumerate().flat_map(|(at, a)| files[at + 1..].iter().map(move |b| (a, b)));
    let copies = pairs.filter(|(a, b)| a.input.fingerprint == b.input.fingerprint).filter(|(a, b)| {
        if input::identity(a.path) == input::identity(b.path) {
            mode == CompareMode::Gate
        } else {
            all_alike || !a.input.may_repeat()
        }
    });
    let is_across = |(a, b): &(&Loaded<'_>, &Loaded<'_>)| mode == CompareMode::Gate && a.launch.side != b.launch.side;
    let (a, b) = copies.min_by_key(|pair| !is_across(pair))?;
    let (reason, meaning) = match is_across(&(a, b)) {
        true => (Reason::IdenticalSides, "both sides have the same measurement"),
        false => (Reason::TooFewRepeats, "a copy is not a repeat"),
    };
    Some(Outcome::no_verdict(
        reason,
        format!("{} and {} hold the very same numbers: {meaning}.", a.path.display(), b.path.display()),
    ))
}
