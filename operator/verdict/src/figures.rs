//! The figure of a series, and the range of each metric over a node's GPUs and over a fleet.

use std::collections::HashSet;

use assay_crds::outcome::{Check, Figure};
use assay_report::{Finite, Series, quantile};

use crate::{limits::largest, statistics::median, validity::ValidResult};

/// As many as a status or a report holds.
const MAX_FIGURES: usize = 64;

/// The figures of a node's speed benchmarks, in the order of the plan.
pub fn node_figures(valid: &[ValidResult<'_>], checks: &[Check]) -> Vec<Figure> {
    let checked: &HashSet<_> =
        &checks.iter().map(|check| (&*check.benchmark, &check.metric, &check.dimensions)).collect();
    let each_series = valid.iter().filter(|valid| valid.is_speed()).flat_map(|valid| {
        valid.series.iter().filter_map(move |series| {
            let benchmark = valid.benchmark.name.as_str();
            let median = largest(series)?.summarize()?.median;
            Some(Figure {
                benchmark: benchmark.into(),
                metric: series.metric.clone(),
                variant: series.dimensions.variant.clone(),
                min: median,
                median,
                max: median,
                judged: checked.contains(&(benchmark, &series.metric.name, &series.dimensions)),
            })
        })
    });
    fleet_figures(&each_series.collect::<Vec<Figure>>())
}

/// Merges the figures that are of the same benchmark, metric and variant.
pub fn fleet_figures<'a>(figures: impl IntoIterator<Item = &'a Figure>) -> Vec<Figure> {
    let mut merged: Vec<(Figure, Vec<Finite>)> = Vec::new();
    for figure in figures {
        let same = |other: &Figure| {
            (&other.benchmark, &other.metric, &other.variant) == (&figure.benchmark, &figure.metric, &figure.variant)
        };
        if let Some((all, medians)) = merged.iter_mut().find(|(all, _)| same(all)) {
            (all.min, all.max) = (all.min.min(figure.min), all.max.max(figure.max));
            all.judged &= figure.judged;
            medians.push(figure.median);
        } else if merged.len() < MAX_FIGURES {
            merged.push((figure.clone(), vec![figure.median]));
        }
    }
    let finish = |(all, mut medians): (Figure, Vec<Finite>)| {
        medians.sort_unstable();
        Some(Figure { median: quantile(&medians, 0.5)?, ..all })
    };
    merged.into_iter().filter_map(finish).collect()
}

/// The size and the value that stand for a series. A sweep counts by the middle of its three largest sizes, so that
/// one stalled sample does not fail a node.
pub fn of_series(series: &Series) -> Option<(Option<u64>, f64)> {
    let mut points: Vec<_> = series.points.iter().collect();
    points.sort_by_key(|point| std::cmp::Reverse(point.size));
    let size = points.first()?.size;
    // Sizes are rounded to whole elements, so a quarter of the largest can be a little less.
    let near = points.iter().take(3).filter(|point| point.size >= size.map(|size| size / 5));
    Some((size, median(near.filter_map(|point| Some(point.summarize()?.median.get())))?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{report, sweep};

    #[test]
    fn a_sweep_counts_by_its_largest_sizes_down_to_a_fifth() {
        let of = |sizes: [u64; 3]| {
            let report = report(|report| sweep(report, sizes.into_iter().zip([10.0, 20.0, 90.0])));
            of_series(&report.results[0].measured.series[0]).unwrap().1
        };
        assert_eq!([of([200, 500, 1000]), of([199, 500, 1000])], [20.0, 55.0]);
    }

    #[test]
    fn a_fleets_figure_is_judged_only_if_every_nodes_is() {
        let figure =
            |judged| Figure { judged, ..crate::judge_node(&Default::default(), [&report(|_| ())]).figures.remove(0) };
        assert!(!fleet_figures(&[figure(true), figure(false)])[0].judged);
        let many = Vec::from_iter((0..70).map(|at| Figure { benchmark: at.to_string().into(), ..figure(true) }));
        assert_eq!(fleet_figures(&many).len(), MAX_FIGURES);
    }
}
