//! Names tables. Old versions do not print their collective, and a script may launch one for each size.

use std::collections::BTreeSet;

use super::table::Table;

/// How many of the latest sweeps a table can continue.
const OPEN_SWEEPS: usize = 64;

#[derive(Default)]
pub struct Sweeps {
    /// The one collective that the command line names.
    program: Option<&'static str>,
    seen: Vec<Sweep>,
    unnamed: usize,
}

struct Sweep {
    name: String,
    signs: Signs,
    sizes: BTreeSet<u64>,
}

/// What a table shows of its collective.
#[derive(Clone, Copy)]
struct Signs {
    reduces: bool,
    has_root: bool,
    /// Bus over algorithm bandwidth, where they are printed with enough digits.
    ratio: Option<f64>,
}

impl Sweeps {
    pub fn of(program: Option<&'static str>) -> Self {
        Self { program, ..Self::default() }
    }

    /// The name of a table, whose output may have `printed` one. A table without a name continues the first sweep that
    /// looks like it and lacks its sizes. One that repeats sizes may be of another collective, so it is kept apart.
    pub fn name(&mut self, printed: Option<&'static str>, table: &Table) -> String {
        let Some(signs) = Signs::of(table) else {
            return printed.or(self.program).map_or_else(|| format!("table {}", self.unnamed + 1), str::to_owned);
        };
        let sizes: BTreeSet<u64> = table.rows.iter().map(|row| row.size).filter(|size| *size > 0).collect();
        let is_like_first = self.seen.first().is_none_or(|first| first.signs.are_like(signs));
        let known = printed.or(self.program.filter(|_| is_like_first));
        let continues = |sweep: &&mut Sweep| match known {
            Some(name) => sweep.name == name,
            None => sweep.signs.are_like(signs) && sweep.lacks(&sizes),
        };
        let latest = self.seen.len().saturating_sub(OPEN_SWEEPS);
        if let Some(sweep) = self.seen[latest..].iter_mut().find(continues) {
            sweep.signs.ratio = sweep.signs.ratio.or(signs.ratio);
            sweep.sizes.extend(sizes);
            return sweep.name.clone();
        }
        self.unnamed += usize::from(known.is_none());
        let name = known.map_or_else(|| format!("table {}", self.unnamed), str::to_owned);
        self.seen.push(Sweep { name: name.clone(), signs, sizes });
        name
    }
}

impl Sweep {
    fn lacks(&self, sizes: &BTreeSet<u64>) -> bool {
        sizes.first().zip(sizes.last()).is_some_and(|(least, most)| self.sizes.range(least..=most).next().is_none())
    }
}

impl Signs {
    fn of(table: &Table) -> Option<Self> {
        let row = table.fastest()?;
        Some(Self {
            reduces: !matches!(&*row.redop, "" | "none"),
            has_root: row.root >= 0,
            ratio: (row.algorithm.value >= 1.0).then(|| row.bus.value / row.algorithm.value),
        })
    }

    fn are_like(self, other: Self) -> bool {
        let same_ratio = self.ratio.zip(other.ratio).is_none_or(|(one, other)| (one - other).abs() < 0.04);
        self.reduces == other.reduces && self.has_root == other.has_root && same_ratio
    }
}
