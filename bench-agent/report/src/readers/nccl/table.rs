//! One collective's rows, and the bus bandwidths that follow from them.

use super::super::{Findings, unreadable};
use crate::{Dimensions, Metric, Problem, size_name};

/// A number, and how far rounding can have moved it.
#[derive(Clone, Copy, Debug)]
pub struct Rounded {
    pub value: f64,
    pub slack: f64,
}

/// One half of a printed row: in place or out of place.
#[derive(Clone, Debug)]
pub struct Row {
    pub line: usize,
    pub size: u64,
    pub dtype: String,
    pub redop: String,
    pub root: i64,
    pub in_place: bool,
    /// Absent where the tool printed the CPU's time in its place.
    pub time_us: Option<Rounded>,
    pub algorithm: Rounded,
    pub bus: Rounded,
    /// How many values were wrong; absent if they were not checked.
    pub wrong: Option<f64>,
}

#[derive(Debug, Default)]
pub struct Table {
    pub name: String,
    pub ranks: Option<u32>,
    pub rows: Vec<Row>,
}

impl Rounded {
    fn share(self) -> f64 {
        self.slack / self.value
    }
}

impl Table {
    /// Records wrong values first, so that a bad number in one row cannot hide them.
    pub fn record(&self, findings: &mut Findings) -> Result<(), Problem> {
        self.record_answer(findings);
        // Ranks that are listed can each be alone in a group, and an excerpt lists none.
        let ranks = if self.has_no_bus_bandwidth() { Some(1) } else { self.ranks };
        let known = &mut findings.execution.ranks;
        if let (Some(earlier), Some(ranks), Some(row)) = (*known, ranks, self.rows.first())
            && earlier != ranks
        {
            let cause = format!("this table has {ranks} ranks, and an earlier one {earlier}. Keep them apart.");
            return Err(unreadable(row.line, cause));
        }
        *known = ranks.or(*known);

        let metric = Metric::bus_bandwidth();
        let factor = self.bus_factor();
        self.rows.iter().filter(|row| row.size > 0).try_for_each(|row| {
            let dimensions = Dimensions {
                variant: Some(self.variant(row).into()),
                dtype: Some(row.dtype.as_str().into()),
                in_place: Some(row.in_place),
                ..Dimensions::default()
            };
            findings.add(row.line, &metric, dimensions, Some(row.size), row.bandwidth(factor)?)
        })
    }

    fn record_answer(&self, findings: &mut Findings) {
        let checked = || self.rows.iter().filter_map(|row| Some((row, row.wrong?)));
        let mut wrong = checked().filter(|(_, count)| *count != 0.0);
        if let Some((row, count)) = wrong.next() {
            let found = match count {
                1.0 => "1 wrong value".to_owned(),
                count if count.is_finite() => format!("{count} wrong values"),
                _ => "a value that is not a finite number".to_owned(),
            };
            let place = if row.in_place { "in place" } else { "out of place" };
            let others = match wrong.count() {
                0 => String::new(),
                others => format!(", the first of {} measurements with wrong values", others + 1),
            };
            findings.wrong(row.line, &self.name, count, format!("{found} at {} {place}{others}", size_name(row.size)));
        } else if let Some((row, _)) = checked().next() {
            findings.right(row.line, &self.name);
        }
    }

    /// Records the footer's count of failed checks, unless a row tells more. Before 2022 only the footer knows.
    pub fn record_failed_checks(&self, line: usize, count: f64, findings: &mut Findings) {
        if self.rows.iter().all(|row| row.wrong.is_none_or(|wrong| wrong == 0.0)) {
            findings.wrong(
                line,
                &self.name,
                count,
                format!("the tool found values out of bounds in {count} of its checks"),
            );
        }
    }

    pub fn fastest(&self) -> Option<&Row> {
        self.rows.iter().max_by(|a, b| a.algorithm.value.total_cmp(&b.algorithm.value))
    }

    /// From two ranks up, the bus bandwidth is at least half of the algorithm's.
    fn has_no_bus_bandwidth(&self) -> bool {
        self.fastest().is_some_and(|row| row.algorithm.value >= 0.1 && row.bus.value == 0.0)
    }

    /// The collective, with the operation and the root where they are not the usual ones.
    fn variant(&self, row: &Row) -> String {
        let redop = if matches!(&*row.redop, "" | "sum" | "none") { String::new() } else { format!(" {}", row.redop) };
        let root = if row.root > 0 { format!(" root {}", row.root) } else { String::new() };
        format!("{}{redop}{root}", self.name)
    }

    /// Bus bandwidth over size per time. The printed ratio is rounded, so an exact factor that fits it is preferred.
    fn bus_factor(&self) -> f64 {
        let Some(best) = self.fastest() else { return 1.0 };
        let Row { bus, algorithm, .. } = *best;
        let others = self.ranks.map_or(1.0, |ranks| 1.0 - 1.0 / f64::from(ranks.max(1)));
        let printed = if algorithm.value > 0.0 { bus.value / algorithm.value } else { 1.0 };
        let mut exact = [1.0, others, 2.0 * others];
        let expected = match &*self.name {
            "all_reduce" => 2.0 * others,
            "all_gather" | "reduce_scatter" | "alltoall" | "scatter" | "gather" => others,
            _ => printed,
        };
        exact.sort_by(|a, b| (a - expected).abs().total_cmp(&(b - expected).abs()));
        let fits = |factor: &f64| (bus.value - factor * algorithm.value).abs() <= bus.slack + factor * algorithm.slack;
        // Hypercube, and all-gather in 2019, leave a rank's own share out of the algorithm bandwidth already.
        let share_left_out = best.time_us.is_some_and(|time| {
            let whole = best.size as f64 / time.value / 1e3;
            let gives = |value: f64| (algorithm.value - value).abs() <= algorithm.slack + value * time.share();
            bus.value == algorithm.value && !gives(whole) && gives(whole * others)
        });
        if share_left_out { others } else { exact.into_iter().find(fits).unwrap_or(printed) }
    }
}

impl Row {
    /// In GB/s, from size and time: the printed figure has two decimals, which is nothing at small sizes.
    fn bandwidth(&self, factor: f64) -> Result<f64, Problem> {
        let numbers = [self.time_us, Some(self.algorithm), Some(self.bus)];
        if let Some(bad) = numbers.into_iter().flatten().find(|number| !(0.0..f64::INFINITY).contains(&number.value)) {
            return Err(unreadable(self.line, format!("a time or a bandwidth is {}", bad.value)));
        }
        match self.time_us {
            Some(time) if time.value == 0.0 => Err(unreadable(self.line, "the time is 0")),
            // A time such as 1.6e+07 is the coarser of the two.
            Some(time) if time.share() < self.bus.share().max(0.005) => {
                Ok(significant(factor * self.size as f64 / time.value / 1e3))
            }
            _ => Ok(self.bus.value),
        }
    }
}

/// Seven digits are more than any time has, and keep a report small.
fn significant(value: f64) -> f64 {
    crate::Finite::new(value).map_or(value, |value| value.rounded(7).get())
}
