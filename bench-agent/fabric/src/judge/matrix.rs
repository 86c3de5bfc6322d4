//! Every tested pair's figure, in an order in which a cut shows as blocks.

use std::{cmp::Reverse, collections::BTreeMap};

use assay_report::{Finite, fabric::Name};

use crate::{
    Evidence, components,
    picture::Picture,
    scale::{CLASS_SHARE, Grade},
};

#[derive(Clone, Debug)]
pub struct Matrix {
    /// By set, the largest first, and within one by switch or else by class of path.
    pub nodes: Vec<Name>,
    /// By places in `nodes`, the lesser first: the pair's worst figure, `None` if it failed, and whether that is bad.
    pub cells: BTreeMap<[usize; 2], (Option<Finite>, bool)>,
    /// What the best class of paths carries.
    pub reference: Option<Finite>,
}

impl Matrix {
    pub fn of(evidence: &Evidence) -> Self {
        let picture = Picture::of(evidence);
        let scale = &picture.scale;
        let count = evidence.nodes.len();
        let least = scale.best.unwrap_or_default().get() * CLASS_SHARE;
        let fast = evidence.tests.iter().filter(|test| scale.figure(test).is_some_and(|figure| figure.get() >= least));
        let mut order: Vec<usize> = components(count, fast.map(|test| test.ends)).concat();
        order.sort_by_key(|node| (picture.set_of[*node], &evidence.nodes[*node].switch));
        let mut places = vec![0; count];
        order.iter().enumerate().for_each(|(place, node)| places[*node] = place);

        let mut tests: Vec<_> =
            evidence.tests.iter().zip(&picture.grades).filter(|(_, it)| **it != Grade::Void).collect();
        // Of a pair's tests, the last one stays.
        tests.sort_by_key(|(test, _)| Reverse(scale.figure(test)));
        let cells = tests.into_iter().map(|(test, grade)| {
            let [a, b] = test.ends.map(|end| places[end]);
            ([a.min(b), a.max(b)], (scale.figure(test), *grade == Grade::Bad))
        });
        let nodes = order.iter().map(|node| evidence.nodes[*node].name.clone()).collect();
        Self { nodes, cells: cells.collect(), reference: scale.best }
    }
}
