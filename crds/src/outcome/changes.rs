//! How a candidate differs from its reference, or a node from its baseline.

use assay_report::{Dimensions, Finite, Label, Metric, Statistic};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Calibration;

const MAX_SERIES: usize = 1024;

/// Every key of a comparison, with its change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    /// The series, those with the gravest finding first.
    #[schemars(length(max = 1024))]
    pub series: Vec<ChangedSeries>,
    /// How many further keys were judged and are left out for want of room.
    #[serde(default)]
    pub keys_omitted: u32,
    /// In a Control run that passed: the thresholds that fit this node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Calibration>,
}

/// One metric of one subject, on both sides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedSeries {
    /// The benchmark's name.
    pub benchmark: Label,
    /// What was measured.
    pub metric: Metric,
    #[serde(flatten)]
    pub dimensions: Dimensions,
    /// Which statistic of the samples is compared.
    pub statistic: Statistic,
    /// One key for each size, smallest first.
    #[schemars(length(max = 1024))]
    pub keys: Vec<Change>,
}

/// One key, on both sides. Percentages are of the reference's value; a negative one is a fall.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// The message size in bytes, in a sweep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// What the change amounts to.
    pub finding: Finding,
    /// The reference's or the baseline's value; absent only for a key that was not judged and that it lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<Finite>,
    /// The candidate's value; absent likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub candidate: Option<Finite>,
    /// The change from the one to the other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change_percent: Option<Finite>,
    /// The two ends of the change's 95% confidence interval; absent where a side has a single value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval_percent: Option<[Finite; 2]>,
    /// How many percent worse the key may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold_percent: Option<Finite>,
    /// The reference's and the candidate's value in each pair of launches, where there is room.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub pairs: Vec<[Finite; 2]>,
}

/// What a change amounts to, gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Finding {
    // Part of a regression.
    Regressed,
    // Worse past the threshold and beyond doubt, at one size only.
    Suspect,
    // Perhaps worse past the threshold; the noise is too great to tell.
    Unconfirmed,
    // The reference is too slow for a ratio to mean anything.
    Inconclusive,
    Improved,
    Unchanged,
    Skipped,
    // Too small a size, or too few samples, to be judged.
    Recorded,
}

impl Changes {
    pub fn keys(&self) -> impl Iterator<Item = (&ChangedSeries, &Change)> {
        self.series.iter().flat_map(|series| series.keys.iter().map(move |key| (series, key)))
    }

    /// Fits the JSON into `bytes` and the schema's bounds. The pairs of unchanged keys go first, then all pairs, then
    /// keys from the end.
    pub fn shrink_to(&mut self, bytes: usize) {
        for kept in [Finding::Recorded, Finding::Unconfirmed] {
            self.keys_mut().filter(|key| key.finding > kept).for_each(|key| key.pairs.clear());
            self.keys_mut().flat_map(|key| key.pairs.as_flattened_mut()).for_each(|value| *value = value.rounded(5));
            if self.series.len() <= MAX_SERIES && size(self) <= bytes {
                return;
            }
        }
        self.keys_mut().for_each(|key| key.pairs.clear());
        // The count of omitted keys grows by a few digits.
        let mut excess = (size(self) + 10).saturating_sub(bytes);
        while excess > 0 || self.series.len() > MAX_SERIES {
            let Some(last) = self.series.last_mut() else { return };
            let mildest = (0..last.keys.len()).max_by_key(|at| last.keys[*at].finding);
            let freed = match mildest.filter(|_| last.keys.len() > 1) {
                Some(at) => size(&last.keys.remove(at)),
                None => size(&self.series.pop()).saturating_sub(1),
            };
            excess = excess.saturating_sub(freed);
            self.keys_omitted += 1;
        }
    }

    fn keys_mut(&mut self) -> impl Iterator<Item = &mut Change> {
        self.series.iter_mut().flat_map(|series| &mut series.keys)
    }
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}
