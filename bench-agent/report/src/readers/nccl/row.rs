//! The header and the rows of a text table. Columns are found by name, since versions differ in which they have.

use super::{
    super::prefix::words,
    table::{Rounded, Row},
};

const MAX_COLUMNS: usize = 64;
const TYPES: [&str; 9] = ["int", "uint", "half", "float", "double", "bf", "f8", "fp", "char"];

/// The names of a table's columns.
pub struct Header(Vec<String>);

pub fn is_header(line: &str) -> bool {
    line.contains("busbw") && Header::find(line).is_some()
}

/// The cells of the row that starts on this line, whatever stands before it.
pub fn cells(line: &str) -> Option<Vec<&str>> {
    let words = words(line);
    let is_whole = |word: &str| word.parse::<u64>().is_ok();
    // A size that fills its column touches the prefix.
    let size = |word| str::rsplit(word, [':', '>', ']', '|', ')']).next().filter(|size| is_whole(size));
    let is_type = |word: &str| TYPES.iter().any(|start| word.starts_with(start));
    let at = words.windows(3).position(|three| is_type(three[2]) && is_whole(three[1]) && size(three[0]).is_some())?;
    Some(size(words[at]).into_iter().chain(words[at + 1..].iter().copied()).collect())
}

impl Header {
    /// The header, and the launcher's prefix before it.
    pub fn find(line: &str) -> Option<(Self, &str)> {
        let (before, _) = line.split_once("size")?;
        let names: Vec<String> = line[before.len()..].split_whitespace().take(MAX_COLUMNS).map(str::to_owned).collect();
        let has = |name: &str| names.iter().any(|other| other == name);
        let prefix = before.trim_end().strip_suffix('#').unwrap_or(before);
        (names.get(1..3)? == ["count", "type"] && has("algbw") && has("busbw")).then_some((Self(names), prefix))
    }

    /// The row's halves, or `None` while it lacks cells: a log line can fall in the middle of a row.
    pub fn read(&self, line: usize, cells: &[String]) -> Result<Option<Vec<Row>>, String> {
        let mut cells: Vec<&str> = cells.iter().map(String::as_str).collect();
        // Old all-to-all tables name redop and leave it blank.
        if let Some(at) = self.position("redop").filter(|at| cells.get(*at).is_some_and(|cell| number(cell).is_ok())) {
            cells.insert(at, "");
        }
        // A timestamp is two cells under one name.
        if cells.len() > self.0.len() + 2 {
            return Err(format!("the row has {} cells under {} columns", cells.len(), self.0.len()));
        }
        if cells.len() < self.position("timestamp").unwrap_or(self.0.len()) {
            return Ok(None);
        }
        let starts = self.0.iter().enumerate().filter(|(_, name)| matches!(name.as_str(), "time" | "cputime"));
        let halves = starts.enumerate().map(|(half, (start, _))| self.half(line, &cells, start, half > 0));
        halves.collect::<Result<Vec<Row>, String>>().map(Some)
    }

    fn half(&self, line: usize, cells: &[&str], start: usize, in_place: bool) -> Result<Row, String> {
        let from = |start: usize, name: &str| {
            cells.get(start + self.0[start..].iter().position(|other| other == name)?).copied()
        };
        let needed = |name: &str| number(from(start, name).ok_or_else(|| format!("the row has no {name}"))?);
        let checked = |name: &str| {
            from(start, name).filter(|cell| *cell != "N/A").map(|cell| number(cell.trim_end_matches('*'))).transpose()
        };
        // The old error column is a distance, whose limit only the footer knows. A NaN slips past that limit.
        let by_distance = checked("error")?.map(|error| if error.value.is_finite() { 0.0 } else { error.value });
        Ok(Row {
            line,
            size: cells[0].parse().map_err(|_| format!("{:?} is not a size", cells[0]))?,
            dtype: cells[2].to_owned(),
            redop: from(0, "redop").unwrap_or_default().to_owned(),
            root: from(0, "root").map_or(Ok(-1), str::parse).map_err(|_| "the root is not a rank")?,
            in_place,
            time_us: (self.0[start] == "time").then(|| needed("time")).transpose()?,
            algorithm: needed("algbw")?,
            bus: needed("busbw")?,
            wrong: checked("#wrong")?.map(|wrong| wrong.value).or(by_distance),
        })
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|other| other == name)
    }
}

pub fn number(cell: &str) -> Result<Rounded, String> {
    let value: f64 = cell.parse().map_err(|_| format!("{cell:?} is not a number"))?;
    let (digits, exponent) = cell.split_once(['e', 'E']).unwrap_or((cell, "0"));
    let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    Ok(Rounded { value, slack: 0.5 * 10_f64.powf(exponent.parse().unwrap_or(0.0) - decimals as f64) })
}
