//! Brings what was read within the bounds of a report's schema. A saved file needs no report, and is judged whole.

use std::cmp::Reverse;

use crate::{Cause, Measured, Point, Problem};

const MAX_POINTS: usize = 4096;
const MAX_SIZES: usize = 1024;

/// Leaves sizes out of sweeps that are too long. Series cannot be left out unnoticed, so too many are a problem.
pub fn fit_report(measured: &mut Measured) {
    let series = &mut measured.series;
    if series.len() > MAX_POINTS {
        let message =
            format!("the output has {} series, and a report holds {MAX_POINTS}. Run fewer tests.", series.len());
        measured.problem.get_or_insert(Problem::new(Cause::UnreadableOutput, message));
        series.truncate(MAX_POINTS);
    }
    let points: usize = series.iter().map(|series| series.points.len()).sum();
    let share = if points > MAX_POINTS { MAX_POINTS / series.len() } else { MAX_SIZES };
    series.iter_mut().for_each(|series| keep_sizes(&mut series.points, share.min(MAX_SIZES)));
}

/// Keeps the largest size, then the powers of two, which budgets name, then an even selection. The choice goes by the
/// sizes alone, so that every node and both sides of a comparison keep the same ones.
fn keep_sizes(points: &mut Vec<Point>, keep: usize) {
    let count = points.len();
    let mut numbered: Vec<(usize, Point)> = points.drain(..).enumerate().collect();
    numbered.sort_by_key(|(at, point)| {
        let power_of_two = point.size.filter(|size| size.is_power_of_two());
        Reverse((at + 1 == count, power_of_two, at.trailing_zeros()))
    });
    numbered.truncate(keep);
    numbered.sort_by_key(|(at, _)| *at);
    points.extend(numbered.into_iter().map(|(_, point)| point));
}
