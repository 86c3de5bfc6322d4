//! Thresholds that fit the noise: how a control finds them, and how a gate looks them up.

use std::collections::BTreeMap;

use assay_crds::outcome::{Calibration, Outcome, Reason, Thresholds};
use assay_report::{
    Finite, Label,
    plan::{Format, Kind},
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{pairs::Pairs, tracks::Track};
use crate::{
    key::{self, Tier},
    statistics::{center_and_spread, coefficient_of_variation},
    validity::ValidResult,
};

/// Names the work and how it is sampled. The number of launches, the images and the variables are no part of it.
fn experiment(pairs: &[Pairs<'_>]) -> Label {
    let each = pairs.iter().map(Pairs::first).map(|one| {
        let sampling = &one.report.plan.sampling;
        let ranks = one.execution().and_then(|run| run.ranks).filter(|_| !is_saved_nvbandwidth(&one));
        // A command samples as its arguments say.
        let built_in = !matches!(one.benchmark.kind, Kind::Command(_));
        let sampling = built_in.then(|| json!([sampling.repeats(), sampling.duration, sampling.warmup]));
        let group = one.report.plan.group.as_ref().map(|group| json!(group));
        Value::from_iter([key::work(one.benchmark), json!(ranks), json!(sampling)].into_iter().chain(group))
    });
    format!("sha256:{}", hex::encode(Sha256::digest(Value::from_iter(each).to_string()))).into()
}

fn hardware(one: &ValidResult<'_>) -> Label {
    key::hardware(one).filter(|_| !is_saved_nvbandwidth(one)).unwrap_or_else(|| "unknown".to_owned()).into()
}

/// Only some of its versions list their GPUs, and stored calibrations of its output name none.
fn is_saved_nvbandwidth(one: &ValidResult<'_>) -> bool {
    let is_its = matches!(&one.benchmark.kind, Kind::Command(command) if command.format == Format::Nvbandwidth);
    is_its && crate::is_saved_output(one.report)
}

/// For each collective and tier: twice a coefficient of variation that hardly any of its keys exceeds.
pub fn derive(pairs: &[Pairs<'_>], tracks: &[Track<'_>]) -> Calibration {
    let mut groups: BTreeMap<_, (ValidResult<'_>, [Vec<f64>; 3])> = BTreeMap::new();
    for track in tracks {
        for (tier, key) in track.keys.iter().filter_map(|key| Some((key.role.ok()?, key))) {
            let group = (track.of.benchmark.name.as_str(), &track.metric.name, &track.dimensions.variant);
            let (_, tiers) = groups.entry(group).or_insert((track.of, Default::default()));
            tiers[tier as usize].extend(coefficient_of_variation(&key.values().concat()));
        }
    }
    let thresholds =
        groups.into_iter().take(Calibration::MAX_THRESHOLDS).map(|((benchmark, metric, variant), (of, cvs))| {
            let [small_percent, medium_percent, large_percent] = [Tier::Small, Tier::Medium, Tier::Large].map(|tier| {
                let (center, spread) = center_and_spread(&cvs[tier as usize])?;
                Finite::new(tier.clamp_percent((2e4 * (center + 3.0 * spread)).round() / 100.0))
            });
            let hardware = hardware(&of);
            let benchmark = benchmark.into();
            let metric = metric.clone();
            let variant = variant.clone();
            Thresholds { hardware, benchmark, metric, variant, small_percent, medium_percent, large_percent }
        });
    Calibration { experiment: experiment(pairs), thresholds: thresholds.collect() }
}

/// Falling back to the wide defaults would pass a drop that the calibration was asked for to catch.
pub fn check_applies(calibration: &Calibration, pairs: &[Pairs<'_>]) -> Result<(), Outcome> {
    let refuse = |cause: String| {
        Err(Outcome::no_verdict(Reason::NoCalibration, format!("the calibration {cause}. Calibrate again.")))
    };
    if calibration.experiment != experiment(pairs) {
        return refuse(
            "is of another experiment: its benchmarks, their sampling, the rank count or the network differ".to_owned(),
        );
    }
    let is_known = |own: &Label| calibration.thresholds.iter().any(|thresholds| thresholds.hardware == *own);
    match pairs.iter().map(|pairs| hardware(&pairs.first())).find(|own| !is_known(own)) {
        Some(own) => refuse(format!("was not made on {own}")),
        None => Ok(()),
    }
}

/// The track's thresholds by tier. A collective that the calibration lacks gets its tightest.
pub fn thresholds_percent(calibration: Option<&Calibration>, track: &Track<'_>) -> [f64; 3] {
    let own = calibration.map(|_| hardware(&track.of));
    let here = || calibration.iter().flat_map(|all| &all.thresholds).filter(|one| Some(&one.hardware) == own.as_ref());
    let exact = here().find(|one| {
        (&*one.benchmark, &one.metric, &one.variant)
            == (&track.of.benchmark.name, &track.metric.name, &track.dimensions.variant)
    });
    [Tier::Small, Tier::Medium, Tier::Large].map(|tier| {
        let of = |one: &Thresholds| [one.small_percent, one.medium_percent, one.large_percent][tier as usize];
        let found = exact.and_then(of).or_else(|| here().filter_map(of).min());
        found.map_or(tier.ceiling_percent(), |percent| tier.clamp_percent(percent.get()))
    })
}
