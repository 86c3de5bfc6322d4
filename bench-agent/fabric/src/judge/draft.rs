//! Gives a finding its figures and its words.

use assay_report::{
    Finite, Text,
    fabric::{Finding, FindingKind},
    quantile,
};

use super::median;
use crate::{listed, picture::Picture, scale::CLASS_SHARE};

/// A finding before it is put into words.
pub struct Draft {
    pub kind: FindingKind,
    pub nodes: Vec<usize>,
    /// The places of the tests that it rests on.
    pub tests: Vec<usize>,
    /// What was seen, as a sentence with no full stop.
    pub claim: String,
    pub advice: &'static str,
    /// What the tests are held against, if not the best class.
    pub reference: Option<Finite>,
}

impl Draft {
    pub fn new(kind: FindingKind, nodes: Vec<usize>, tests: Vec<usize>, claim: String, advice: &'static str) -> Self {
        Self { kind, nodes, tests, claim, advice, reference: None }
    }

    pub fn limit(&self, picture: &Picture<'_>) -> f64 {
        self.reference.map_or(picture.scale.limit, |reference| reference.get() * CLASS_SHARE)
    }
}

pub fn finding(picture: &Picture<'_>, draft: Draft) -> Finding {
    let Picture { evidence, scale, .. } = picture;
    let tests = || draft.tests.iter().map(|test| &evidence.tests[*test]);
    let all_rails = tests().map(|test| test.rails.len()).max().unwrap_or(0);
    let mut rails: Vec<usize> = (0..all_rails).collect();
    let mut bandwidth = median(picture, draft.tests.iter().copied());
    if draft.kind == FindingKind::Rail {
        rails.clone_from(&scale.low_rails);
        let mut figures: Vec<Finite> = tests().filter_map(|test| *test.rails.get(rails[0])?).collect();
        figures.sort_unstable();
        bandwidth = quantile(&figures, 0.5).map(|median| median.rounded(4));
    } else {
        let limit = draft.limit(picture);
        rails.retain(|rail| !scale.low_rails.contains(rail) && tests().all(|test| test.is_under(*rail, limit)));
    }
    rails.truncate(if rails.len() == all_rails { 0 } else { rails.len() });
    let reference = draft.reference.or(scale.best).map(|reference| reference.rounded(4));
    let least =
        evidence.settings.min_bandwidth.as_ref().filter(|least| least.value_in("GB/s") == Finite::new(scale.limit));
    let against = match (least, reference) {
        (Some(least), _) => format!(", and the least is {least}"),
        (None, Some(reference)) => format!(" against {reference} GB/s"),
        (None, None) => String::new(),
    };
    let failed = tests().filter(|test| scale.figure(test).is_none() || draft.kind == FindingKind::Rail);
    let failures: Vec<&Text<400>> = failed.filter_map(|test| test.failure.as_ref()).collect();
    let parts = [
        Some(draft.claim),
        (!rails.is_empty()).then(|| format!(", on rail{} {}", if rails.len() > 1 { "s" } else { "" }, listed(&rails))),
        bandwidth.map(|bandwidth| format!(": {bandwidth} GB/s{against}")),
        Some(format!(". {}", draft.advice)),
        failures.first().map(|why| format!(" Of {} tests {} failed: {why}", draft.tests.len(), failures.len())),
    ];
    Finding {
        kind: draft.kind,
        nodes: draft.nodes.iter().map(|node| evidence.nodes[*node].name.clone()).collect(),
        nodes_omitted: 0,
        rails: rails.into_iter().map(|rail| rail as u16).collect(),
        bad_tests: draft.tests.len() as u32,
        bandwidth,
        reference,
        message: parts.into_iter().flatten().collect::<String>().into(),
    }
}
