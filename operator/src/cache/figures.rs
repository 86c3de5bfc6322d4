//! A node's figures in a tenth of their room. The nodes of a run have the same benchmarks, metrics and units.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
};

use assay_crds::outcome::Figure;
use assay_report::Finite;

/// The reports of one run arrive together, so only the latest lists are worth comparing with.
const RECENT_LISTS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    /// With no values.
    kinds: Arc<[Figure]>,
    /// The lowest, the median and the highest of each.
    values: Box<[[Finite; 3]]>,
}

impl Figures {
    /// The figures, with every value at 0.
    pub fn kinds(&self) -> &[Figure] {
        &self.kinds
    }

    /// The figure of the same benchmark, metric and variant as `kind`.
    pub fn find(&self, kind: &Figure) -> Option<Figure> {
        let is_it =
            |own: &Figure| own.benchmark == kind.benchmark && own.variant == kind.variant && own.metric == kind.metric;
        self.kinds.iter().position(is_it).map(|index| self.at(index))
    }

    pub fn to_vec(&self) -> Vec<Figure> {
        (0..self.values.len()).map(|index| self.at(index)).collect()
    }

    fn at(&self, index: usize) -> Figure {
        let [min, median, max] = self.values[index];
        Figure { min, median, max, ..self.kinds[index].clone() }
    }
}

impl From<Vec<Figure>> for Figures {
    fn from(mut figures: Vec<Figure>) -> Self {
        let take = |figure: &mut Figure| [&mut figure.min, &mut figure.median, &mut figure.max].map(std::mem::take);
        let values = figures.iter_mut().map(take).collect();
        Self { kinds: shared(figures), values }
    }
}

fn shared(kinds: Vec<Figure>) -> Arc<[Figure]> {
    static RECENT: Mutex<VecDeque<Arc<[Figure]>>> = Mutex::new(VecDeque::new());
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    let known = recent.iter().position(|known| **known == *kinds).and_then(|index| recent.remove(index));
    let kinds = known.unwrap_or_else(|| kinds.into());
    recent.truncate(RECENT_LISTS - 1);
    recent.push_front(Arc::clone(&kinds));
    kinds
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn figures(median: u32) -> Vec<Figure> {
        let metric = json!({"name": "bandwidth", "unit": "GB/s", "better": "Higher"});
        let one = |variant, median| json!({"benchmark": "transfer", "metric": metric, "variant": variant, "min": 1, "median": median, "max": 99, "judged": true});
        serde_json::from_value(json!([one("up", median), one("down", median + 1)])).unwrap()
    }

    #[test]
    fn nodes_share_the_names_and_keep_their_own_values() {
        let [slow, fast] = [20, 50].map(|median| Figures::from(figures(median)));
        assert!(Arc::ptr_eq(&slow.kinds, &fast.kinds));
        assert_eq!([slow.to_vec(), fast.to_vec()], [figures(20), figures(50)]);
        assert_eq!(fast.find(&figures(20)[1]), figures(50).pop());
    }
}
