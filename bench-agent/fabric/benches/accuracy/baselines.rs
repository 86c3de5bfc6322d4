//! Two other ways to check a fabric.

use std::collections::BTreeSet;

use assay_fabric::{Evidence, Test};
use assay_report::{Finite, fabric::FindingKind};

use crate::{fabric::Fabric, score::Answer};

/// Every pair once, judged as saved logs are.
pub fn all_pairs(fabric: &Fabric) -> Answer {
    let pairs = (0..fabric.size).flat_map(|a| (0..a).map(move |b| [b, a]));
    let test = |ends| Test { ends, rails: vec![fabric.measure(ends, 1).and_then(Finite::new)], ..Test::default() };
    let evidence = Evidence::saved(Default::default(), (0..fabric.size).map(Fabric::name), pairs.map(test).collect());
    Answer::of(&evidence, fabric.size - 1)
}

/// One round of pairs. Each end of a pair that is 25% under the best is then tested with a node of a good pair, and is
/// blamed if that is slow too.
pub fn retest_the_ends(fabric: &Fabric) -> Answer {
    let figure = |ends, round| fabric.measure(ends, round).unwrap_or(0.0);
    let pairs: Vec<[usize; 2]> = (0..fabric.size / 2).map(|pair| [2 * pair, 2 * pair + 1]).collect();
    let limit = 0.75 * pairs.iter().map(|pair| figure(*pair, 1)).fold(0.0, f64::max);
    let (slow, good): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|pair| figure(*pair, 1) < limit);
    let [suspects, good] = [slow.concat(), good.concat()];
    let retests = suspects.iter().zip(good.iter().cycle());
    let blamed = retests.filter(|(suspect, good)| figure([**suspect, **good], 2) < limit);
    let findings = blamed.map(|(suspect, _)| (FindingKind::Node, BTreeSet::from([*suspect]))).collect();
    Answer { rounds: 1 + suspects.len().div_ceil(good.len().max(1)), findings }
}
