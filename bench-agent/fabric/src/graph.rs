//! The little that is needed of graphs whose nodes are numbers.

use std::{cmp::Reverse, collections::BTreeSet};

/// The connected parts of so many nodes, each in order, and the largest first.
pub fn components(nodes: usize, edges: impl IntoIterator<Item = [usize; 2]>) -> Vec<Vec<usize>> {
    let mut neighbours = vec![Vec::new(); nodes];
    for [a, b] in edges {
        neighbours[a].push(b);
        neighbours[b].push(a);
    }
    let mut is_seen = vec![false; nodes];
    let mut parts = Vec::new();
    for start in 0..nodes {
        let mut part = Vec::new();
        let mut open = vec![start];
        while let Some(node) = open.pop() {
            if !std::mem::replace(&mut is_seen[node], true) {
                part.push(node);
                open.extend(&neighbours[node]);
            }
        }
        part.sort_unstable();
        parts.extend(Some(part).filter(|part| !part.is_empty()));
    }
    parts.sort_by_key(|part| Reverse(part.len()));
    parts
}

/// Some of these pairs that share no node, and to which no other of them can be added.
pub fn disjoint(pairs: impl IntoIterator<Item = [usize; 2]>) -> Vec<[usize; 2]> {
    let mut taken = BTreeSet::new();
    let is_free = |pair: &[usize; 2]| {
        let is_free = pair.iter().all(|end| !taken.contains(end));
        taken.extend(pair.iter().copied().filter(|_| is_free));
        is_free
    };
    pairs.into_iter().filter(is_free).collect()
}

/// Puts each node on one of two sides, opposite to the neighbour by which it is first reached. Node 0 is on `false`.
pub fn sides(neighbours: &[BTreeSet<usize>]) -> Vec<bool> {
    let mut sides = vec![None; neighbours.len()];
    for start in 0..neighbours.len() {
        let mut open = std::collections::VecDeque::from([(start, false)]);
        while let Some((node, side)) = open.pop_front() {
            if sides[node].is_none() {
                sides[node] = Some(side);
                open.extend(neighbours[node].iter().map(|other| (*other, !side)));
            }
        }
    }
    sides.into_iter().flatten().collect()
}
